"""`causalgcrl check-sem`."""

import json
from pathlib import Path

import click

from causalgcrl.cli.options import INPUT, OUTPUT, CommaSeparated, output_format, refuse_overwrite
from causalgcrl.errors import InputError
from causalgcrl.files import replacing

PICTURES = (".png", ".svg", ".pdf")


@click.command()
@click.argument("file", type=INPUT)
@click.option("--query", "queries", multiple=True, help='Such as "P(R[T] | do(A[2]), S[2])".')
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
    """Compare causal effects with regression slopes, exactly, in the linear model in FILE."""
    if bool(plot) != bool(over) or (limits and not plot):
        raise click.UsageError("To plot, give both --plot FILE and --over A,B.")
    if plot and plot.suffix.lower() not in PICTURES:
        raise click.UsageError(f"--plot must end in one of {', '.join(PICTURES)}.")
    if not all("=" in value for value in values):
        raise click.UsageError("Write each --set as NAME=VALUE, such as --set beta=0.5.")
    refuse_overwrite(plot, file)

    from causalgcrl.graph.reading.files import read_graph
    from causalgcrl.sem.model import LinearSEM
    from causalgcrl.sem.report import check_sem

    graph = read_graph(file, horizon)
    for note in graph.graph.get("notes", ()):
        click.echo(f"Note: {note}", err=True)
    try:
        model = LinearSEM(graph, standardized).subs(dict(v.split("=", 1) for v in values))
        report = check_sem(model, queries, paths=paths)
        figure = report.plot(over, limits) if over else None
    except InputError as error:
        raise error if str(file) in str(error) else InputError(f"{file}: {error}") from None
    if plot and figure:
        with replacing(plot) as scratch:
            figure.savefig(scratch, dpi=150)
    if form == "json":
        click.echo(json.dumps(report.to_dict(), indent=2, ensure_ascii=False))
    else:
        click.echo(report.latex() if form == "latex" else report)
    if strict and report.biased:
        raise SystemExit(1)
