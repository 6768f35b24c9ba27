"""The `causalgcrl` command. Each subcommand imports its libraries only when it runs."""

import io
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

from causalgcrl import cli
from causalgcrl.cli.options import protect_outputs
from causalgcrl.errors import InputError


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    """Words the failures of its subcommands."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            raise BadInput(str(error)) from error
        except MemoryError as error:
            raise BadInput("Out of memory. Try fewer steps, columns or workers.") from error


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="causalgcrl")
def main() -> None:
    """Will hindsight mislead a goal-conditioned policy? Check the graph and audit the log."""
    # Formulas hold Σ and ε, which a Windows pipe's own code page cannot carry.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


@main.group()
def reproduce() -> None:
    """Rerun the experiments of the two papers."""


# Each subcommand is `command` in the module of its name.
for module in (info.name for info in iter_modules(cli.__path__)):
    if module != "main" and hasattr(found := import_module(f"{cli.__name__}.{module}"), "command"):
        group = reproduce if module.startswith("reproduce_") else main
        name = module.removeprefix("reproduce_").replace("_", "-")
        whole = name if group is main else f"reproduce {name}"
        group.add_command(protect_outputs(found.command, whole), name)
