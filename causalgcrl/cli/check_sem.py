"""`causalgcrl check-sem`."""

import json
from pathlib import Path

import click

from causalgcrl.cli.options import INPUT, OUTPUT, CommaSeparated, output_format
from causalgcrl.errors import InputError
from causalgcrl.files import replacing

PICTURES = (".png", ".svg", ".pdf")


@click.command()
@click.argument("file", type=INPUT)
@click.option("--query", "queries", multiple=True, help='Such as "P(R[T] | do(A[2]), S[2])".')
@click.option("--data", type=INPUT, help="Fit the coefficients to this table.")
@click.option("--episode", metavar="COL", help="In a long table, which episode a row belongs to.")
@click.option("--time", metavar="COL", help="In a long table, which step a row is.")
@click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read.")
@click.option("--keep", metavar="RULE", help='Select rows by a threshold: "top 25% of R[T]".')
@click.option("--horizon", type=click.IntRange(min=1), help="Steps, in place of the file's.")
@click.option(
    "--set", "values", multiple=True, metavar="NAME=VALUE", help="Fix a free coefficient."
)
@click.option(
    "--standardized/--no-standardized",
    default=None,
    help="Give every node variance 1. By default, as the file says.",
)
@click.option(
    "--paths", type=click.IntRange(0, 10_000), default=8, help="The most open paths to list."
)
@click.option("--plot", type=OUTPUT, help="Draw where the signs disagree: PNG, SVG or PDF.")
@click.option("--over", type=CommaSeparated(), metavar="A,B", help="The plot's two coefficients.")
@click.option("--limits", type=(float, float), metavar="LOW HIGH", help="The range of its axes.")
@output_format("latex")
@click.option("--strict", is_flag=True, help="Exit 1 if a slope differs from the causal effect.")
def command(
    file: Path,
    queries: tuple[str, ...],
    data: Path | None,
    episode: str | None,
    time: str | None,
    sheet: str | None,
    keep: str | None,
    horizon: int | None,
    values: tuple[str, ...],
    standardized: bool | None,
    paths: int,
    plot: Path | None,
    over: tuple[str, ...] | None,
    limits: tuple[float, float] | None,
    form: str,
    strict: bool,
) -> None:
    """Compare causal effects with regression slopes in FILE's linear model, exact or fitted."""
    if bool(plot) != bool(over) or (limits and not plot):
        raise click.UsageError("To plot, give both --plot FILE and --over A,B.")
    if plot and plot.suffix.lower() not in PICTURES:
        raise click.UsageError(f"--plot must end in one of {', '.join(PICTURES)}.")
    if not all("=" in value for value in values):
        raise click.UsageError("Write each --set as NAME=VALUE, such as --set beta=0.5.")
    if data and (standardized or plot):
        cure = "Leave out --standardized and --plot."
        raise click.UsageError(f"--data fits every coefficient, in the data's own units. {cure}")
    if not data and (episode or time or sheet):
        raise click.UsageError("--episode, --time and --sheet describe a table. Give it as --data.")

    from causalgcrl.graph.reading.files import read_graph
    from causalgcrl.sem.model import LinearSEM
    from causalgcrl.sem.report import check_sem

    graph = read_graph(file, horizon)
    for note in graph.graph.get("notes", ()):
        click.echo(f"Note: {note}", err=True)
    try:
        model = LinearSEM(graph, False if data else standardized)
        model = model.subs(dict(value.split("=", 1) for value in values))
        if data:
            from causalgcrl.sem.fitting import fit_sem

            model = fit_sem(model, data, episode=episode, time=time, sheet=sheet)
            for note in model.notes:
                click.echo(f"Note: {note}", err=True)
        report = check_sem(model, queries, paths=paths, keep=keep)
        figure = report.plot(over, limits) if over else None
    except InputError as error:
        sources = [str(path) for path in (file, data) if path]
        if any(source in str(error) for source in sources):
            raise
        raise InputError(f"{' and '.join(sources)}: {error}") from None
    if plot and figure:
        with replacing(plot) as scratch:
            figure.savefig(scratch, dpi=150)
    if form == "json":
        click.echo(json.dumps(report.to_dict(), indent=2, ensure_ascii=False))
    else:
        click.echo(report.latex() if form == "latex" else report)
    if strict and report.biased:
        raise SystemExit(1)
