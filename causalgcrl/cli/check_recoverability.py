"""`causalgcrl check-recoverability`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import click

from causalgcrl.cli.options import INPUT, OUTPUT, OUTPUT_FOLDER, output_format


@click.command()
@click.argument("file", type=INPUT)
@click.option("--query", "queries", multiple=True, help='Such as "P(Y | do(X), Z)". May repeat.')
@click.option("--horizon", type=click.IntRange(min=1), help="Overrides the file's number of steps.")
@click.option("--later", is_flag=True, help="Theorem 1's table with every later reward and state.")
@output_format()
@click.option("--strict", is_flag=True, help="Exit 1 unless every query is shown recoverable.")
@click.option("--plot", type=OUTPUT, help="Draw the graph and its open path (PNG, SVG or PDF).")
@click.option(
    "--counterexample",
    type=OUTPUT_FOLDER,
    help="Write two BIF models that disagree on the first query that is not recoverable.",
)
@click.option("--data", type=INPUT, help="Estimate or bound from these rows, a column per node.")
@click.option("--external", type=INPUT, help="Rows of the whole population, for external nodes.")
@click.option("--weights", metavar="COL", help="The column of each row's weight.")
@click.option("--counts", metavar="COL", help="The column of how many rows each stands for.")
@click.option(
    "--bootstrap", type=click.IntRange(min=0), default=0, help="Resamples for 95% intervals."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed of the bootstrap.")
@click.option(
    "--kept",
    type=click.FloatRange(0, 1, min_open=True),
    help="For bounds: the share of the population selected.",
)
@click.option(
    "--gamma",
    type=click.FloatRange(min=1),
    help="For bounds: the limit on hidden bias.",
)
def command(
    file: Path,
    queries: tuple[str, ...],
    horizon: int | None,
    later: bool,
    form: str,
    strict: bool,
    plot: Path | None,
    counterexample: Path | None,
    data: Path | None,
    external: Path | None,
    kept: float | None,
    gamma: float | None,
    **estimation: Any,
) -> None:
    """Say which quantities survive selection and missing values, and why.

    FILE is a graph in YAML, dagitty, DOT, GML or BIF; `causalgcrl example` has some. Without
    --query it answers the file's queries, or else gives Theorem 1's table for every step.
    """
    if any(estimation.values()) and not (data or external):
        raise click.UsageError("--weights, --counts, --bootstrap and --seed need --data FILE.")
    if (kept, gamma) != (None, None) and not data:
        raise click.UsageError("--kept and --gamma need --data FILE.")

    from causalgcrl.graph.reading.files import read_graph
    from causalgcrl.graph.verdicts.report import RecoverabilityReport
    from causalgcrl.graph.verdicts.table import check_graph

    graph = read_graph(file, horizon)
    report = RecoverabilityReport(graph, check_graph(graph, queries, later=later))
    if data or external:
        rows = _read(data, report.remarks)
        report.estimate(rows, external=_read(external, report.remarks), **estimation)
    if data:
        from causalgcrl.estimation.run import bound_cells

        columns = {key: estimation[key] for key in ("weights", "counts")}
        report.bound(partial(bound_cells, graph, data=rows, kept=kept, gamma=gamma, **columns))
    if plot:
        report.plot(plot)
    if counterexample:
        report.write_counterexample(counterexample)
        if not report.model_files:
            click.echo("No query is shown not recoverable, so no model was written.", err=True)
    click.echo(json.dumps(report.to_dict()) if form == "json" else str(report))
    if strict and report.most_telling.verdict != "recoverable":
        raise click.exceptions.Exit(1)


def _read(path: Path | None, remarks: list[str]) -> Any:
    from causalgcrl.data.layouts import named_table

    if path is None:
        return None
    table = named_table(path, str(path))
    remarks.extend(f"{path}: {note}" for note in table.attrs["notes"])
    return table
