"""`causalgcrl audit`."""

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
@log_options
@goal_options
@bias_options
@click.option("--graph", type=INPUT, help="A causal graph to set beside the checks, and to test.")
@click.option("--seed", type=click.IntRange(0, 2**30), default=0, help="Fixes the folds.")
@output_format()
@click.option("--details", is_flag=True, help="Also print each check's evidence and advice.")
@click.option("--report", "page", type=OUTPUT, help="Also write the report as an HTML page.")
@click.option("--strict", is_flag=True, help="Exit 1 if a check finds a bias.")
def command(
    file: Path, form: str, page: Path | None, details: bool, strict: bool, **options: Any
) -> None:
    """Say whether hindsight would mislead a policy trained on a log.

    FILE is a table (CSV, TSV, Excel, Parquet, JSON Lines) or a Minari, D4RL, d3rlpy, OGBench or
    LeRobot data set; those need no column options. COLS is a comma-separated list that may hold
    wildcards.
    """
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{page} must end in .html.", param_hint="--report")
    from causalgcrl.auditing.run import audit

    report = audit(file, progress=True, **options)
    if form == "json":
        click.echo(json.dumps(report.to_dict(), indent=2))
    else:
        click.echo(report.to_text(details=details))
    if page:
        report.save(page)
    if strict and report.found:
        raise SystemExit(1)
