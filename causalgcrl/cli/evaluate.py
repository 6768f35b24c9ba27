"""`causalgcrl evaluate`."""

import json
from pathlib import Path
from typing import Any

import click

from causalgcrl.cli.options import (
    INPUT,
    OUTPUT,
    bias_options,
    goal_options,
    log_options,
    output_format,
)


@click.command()
@click.argument("file", type=INPUT)
@click.option("--policy", "files", type=INPUT, multiple=True, help="A saved policy. Repeatable.")
@click.option(
    "--always", multiple=True, metavar="ACTION", help="A fixed action, as logged. Repeatable."
)
@log_options
@goal_options
@bias_options
@click.option("--seed", type=click.IntRange(0, 2**30), default=0, help="Fixes every figure.")
@output_format()
@click.option("--plot", type=OUTPUT, help="Also draw the policies against behaviour.")
@click.option("--strict", is_flag=True, help="Exit 1 unless every policy surely improves.")
def command(
    file: Path,
    files: tuple[Path, ...],
    always: tuple[str, ...],
    form: str,
    plot: Path | None,
    strict: bool,
    **options: Any,
) -> None:
    """Estimate how well policies would do, from a log of another.

    FILE is a log, as for `audit`. A policy flatters the episodes that it was fitted on, so give
    others.
    """
    if not files and not always:
        raise click.UsageError("Name a policy with --policy FILE or --always ACTION.")
    from causalgcrl.evaluation.evaluator import evaluate

    policies = {str(path): path for path in files} | {f"Always {x}": x for x in always}
    results = evaluate(policies, file, **options)
    click.echo(json.dumps(results.to_dict(), indent=2) if form == "json" else str(results))
    if plot:
        results.plot(plot)
    if strict and any(result.verdict != "improves" for result in results.values()):
        raise SystemExit(1)
