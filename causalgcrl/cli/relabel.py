"""`causalgcrl relabel`."""

import json
from pathlib import Path
from typing import Any

import click

from causalgcrl.cli.options import INPUT, OUTPUT, goal_options, log_options, output_format


@click.command()
@click.argument("log", type=INPUT)
@click.option("--out", type=OUTPUT, required=True, help="The .parquet file to write.")
@log_options
@goal_options
@click.option("--copies", type=click.IntRange(0), default=4, help="Goals borrowed for each step.")
@click.option(
    "--discount",
    type=float,
    help="For the imitation weights.  [default: 1 - 1 / horizon, and at least 0.9]",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Fixes the goals and weights.")
@output_format()
def command(log: Path, out: Path, form: str, **options: Any) -> None:
    """Write rows with goals and weights that do not mislead your own learner."""
    from causalgcrl.relabelling.run import relabel

    rows = relabel(log, **options)
    rows.save(out)
    click.echo(json.dumps(rows.to_dict(), indent=2) if form == "json" else str(rows))
    click.echo(f"Wrote {out}.", err=True)
