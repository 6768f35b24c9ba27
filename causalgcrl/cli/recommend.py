"""`causalgcrl recommend`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from causalgcrl.cli.options import INPUT, OUTPUT, log_options, output_format


@click.command()
@click.argument("policy", type=INPUT)
@click.argument("log", type=INPUT)
@log_options
@click.option("--target", metavar="VALUES", help="The goal; by default the policy's own.")
@click.option("--horizon", type=int, help="The steps in a whole episode.")
@click.option("--out", type=OUTPUT, help="Write a .csv, .tsv or .parquet file.")
@output_format("csv")
@click.option("--strict", is_flag=True, help="Exit with 1 if some action is not supported.")
def command(
    policy: Path, log: Path, out: Path | None, form: str, strict: bool, **options: Any
) -> None:
    """Give each episode in LOG its next action, by a saved POLICY."""
    from causalgcrl.envs.logs import write_log
    from causalgcrl.policies.recommending import recommend

    table = recommend(policy, log, **options)
    # A spreadsheet would run a label that begins like a formula.
    inert = table.replace(r"^(?=[=@\t\r]|[+-](?![\d.]+$))", "'", regex=True)
    if out:
        write_log(table if out.suffix.lower() == ".parquet" else inert, out)
        click.echo(f"Wrote {len(table):,} episodes to {out}.", err=True)
    elif form == "json":
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        click.echo(json.dumps({"version": 1, "recommendations": rows}, indent=2))
    elif form == "csv":
        inert.to_csv(sys.stdout, index=False, lineterminator="\n")
    else:
        click.echo(table.astype(object).fillna("").to_string(index=False))
    if strict and (table.iloc[:, 2].notna() & ~table.iloc[:, -2]).any():
        sys.exit(1)
