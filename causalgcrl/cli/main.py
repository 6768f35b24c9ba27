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
    """Lists its subcommands, and words their failures."""

    group_class = type

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Wrap each command's summary, where click would cut it short."""
        with formatter.section("Commands"):
            commands = sorted(self.commands.items())
            formatter.write_dl([(name, c.get_short_help_str(200)) for name, c in commands])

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
    """Will hindsight mislead your policy? Check the graph, audit the log, repair the learner."""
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
