"""`causalgcrl estimate`."""

import json
from pathlib import Path
from typing import Any

import click

from causalgcrl.cli.options import INPUT, OUTPUT, CommaSeparated, output_format


@click.command()
@click.argument("file", type=INPUT)
@click.option("--query", required=True, help='Such as "E[Y | do(X=1)] - E[Y | do(X=0)]".')
@click.option("--data", type=INPUT, required=True, help="The study: a table, wide or long.")
@click.option("--external", type=INPUT, help="A sample or census of the whole population.")
@click.option("--horizon", type=click.IntRange(min=1), help="Overrides the file's number of steps.")
@click.option("--episode", metavar="COL", help="In a long table, whose row it is.")
@click.option("--time", metavar="COL", help="In a long table, when the row was recorded.")
@click.option("--cluster", metavar="COL", help="Groups units that are not independent.")
@click.option("--weights", metavar="COL", help="Each row's sampling weight.")
@click.option("--counts", metavar="COL", help="How many equal rows each stands for.")
@click.option("--categorical", metavar="COLS", help="Numbers that are labels.")
@click.option("--sheet", metavar="NAME", help="Which sheet of a workbook holds the study.")
@click.option("--learner", default="auto", help="auto, glm, gam, boosting, super_learner or mlp.")
@click.option("--propensity-learner", metavar="NAME", help="Another learner for the propensities.")
@click.option("--folds", type=int, default=5, help="Folds of the cross-fitting.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seeds the folds and learners.")
@click.option("--gamma", type=float, help="For bounds: the limit on hidden bias, from 1 up.")
@click.option("--kept", type=float, help="For bounds: the share of rows that selection kept.")
@click.option(
    "--outcome-range",
    type=CommaSeparated(float),
    metavar="LOW,HIGH",
    help="For bounds: the outcome's possible values; by default those seen.",
)
@click.option("--plot", type=OUTPUT, help="Draw the overlap (PNG, SVG or PDF).")
@output_format()
@click.option("--strict", is_flag=True, help="Exit 1 if there are only bounds, or overlap is poor.")
def command(
    file: Path, horizon: int | None, plot: Path | None, form: str, strict: bool, **options: Any
) -> None:
    """Estimate an effect from a graph and a study, or bound it.

    FILE is a graph, as for check-recoverability. A query that the graph proves recoverable gets an
    estimate with a 95% interval, and any other gets bounds.
    """
    from causalgcrl.estimation.run import estimate
    from causalgcrl.graph.reading.files import read_graph

    if plot:
        from causalgcrl.graph.drawing.figure import picture_format

        picture_format(plot)
    effect = estimate(read_graph(file, horizon), **options)
    click.echo(json.dumps(effect.to_dict()) if form == "json" else str(effect))
    if plot and effect.overlap:
        effect.plot(plot)
    elif plot:
        click.echo("No propensity was fitted, so no overlap was drawn.", err=True)
    if strict and (effect.value is None or effect.warnings):
        raise click.exceptions.Exit(1)
