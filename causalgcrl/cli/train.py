"""`causalgcrl train`."""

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
@click.option("--out", type=OUTPUT, default="policy.safetensors", help="Where to save the policy.")
@log_options
@goal_options
@bias_options
@click.option("--learner", metavar="NAME", help="Train this candidate alone.")
@click.option(
    "--minutes", type=click.FloatRange(0, min_open=True), help="Finish in about this long."
)
@click.option(
    "--jobs",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for each candidate's result. A rerun resumes from it.",
)
@click.option(
    "--workers", type=click.IntRange(1, 1024), help="Fits at a time.  [default: one a core]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Fit the candidates on this Dask scheduler.")
@click.option("--seed", type=click.IntRange(0, 2**30), default=0, help="Fixes every fit.")
@output_format()
@click.option("--strict", is_flag=True, help="Exit 1 unless the policy surely improves.")
def command(file: Path, out: Path, form: str, strict: bool, **options: Any) -> None:
    """Learn a policy from a log, and say honestly how well it will do.

    FILE is a log, as for `audit`. Several learners are tried. If none is surely better than the
    behaviour policy, a clone of that is saved.
    """
    from causalgcrl.evaluation.training import train

    policy = train(file, progress=True, **options)
    policy.save(out)
    click.echo(json.dumps(policy.to_dict(), indent=2) if form == "json" else str(policy))
    click.echo(f"Saved the policy to {out}.", err=True)
    if strict and policy.evaluation.verdict != "improves":
        raise SystemExit(1)
