"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from causalgcrl.files import LEDGER, Ledger, minari_folder

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class _Input(click.Path):
    """A path that exists, or the id of a data set that Minari has downloaded."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        folder = None if Path(value).exists() else minari_folder(value)
        return super().convert(folder if folder and folder.is_dir() else value, param, ctx)


INPUT = _Input(exists=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
"""A file to write. `protect_outputs` guards it, and gives its command --force."""
OUTPUT_FOLDER = click.Path(file_okay=False, path_type=Path)
"""The same for a folder, each of whose files is checked as it is written."""


class CommaSeparated(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A comma-separated list of values of one type.

    Parameters
    ----------
    item : type or click.ParamType
        What converts each value.
    """

    name = "list"

    def __init__(self, item: Any = str) -> None:
        self.item = click.types.convert_type(item)

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Any, ...]:
        parts = [part.strip() for part in value.split(",")] if isinstance(value, str) else value
        return tuple(self.item.convert(part, param, ctx) for part in parts)


def _together(*options: Decorator) -> Decorator:
    def add(function: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            function = option(function)
        return function

    return add


log_options = _together(
    click.option("--episode", metavar="COL", help="Which episode a row belongs to."),
    click.option("--state", metavar="COLS", help="What the policy will see."),
    click.option("--action", metavar="COLS", help="The action then taken."),
    click.option("--time", metavar="COL", help="Orders an episode's rows."),
    click.option("--reward", metavar="COL", help="The reward that followed."),
    click.option("--goal", metavar="COLS", help="The achieved goal; by default the whole state."),
    click.option("--propensity", metavar="COL", help="The logged probability of the action taken."),
    click.option("--eligible", metavar="COL", help="Marks the rows where there was a choice."),
    click.option("--cluster", metavar="COL", help="Groups episodes that are not independent."),
    click.option("--weight", metavar="COL", help="Each episode's known sampling weight."),
    click.option("--categorical", metavar="COLS", help="Numbers that are labels."),
    click.option("--continuous", is_flag=True, help="Actions are amounts, though whole numbers."),
    click.option("--next-state", metavar="COLS", help="The next state, in the order of --state."),
    click.option("--terminal", metavar="COL", help="Marks a step that ends the task."),
    click.option("--timeout", metavar="COL", help="Marks a step that cuts its episode short."),
    click.option(
        "--wide/--no-wide",
        default=None,
        help="Whether each row is a whole episode, as in L0, A0, L1. By default, as it looks.",
    ),
    click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read."),
    click.option(
        "--max-steps", type=int, help="Sample whole episodes past this; by default 1,200,000."
    ),
)
"""Adds every keyword of `read_trajectories` but `seed`, under the same names."""

goal_options = _together(
    click.option(
        "--relabel",
        type=click.Choice(["final", "future", "episode", "random", "return"], case_sensitive=False),
        default="future",
        help="How the learner draws goals.",
    ),
    click.option("--target", metavar="VALUES", help="The desired goal: a value a goal column."),
    click.option("--radius", type=float, help="How near counts, in standard deviations."),
    click.option("--tolerance", type=float, help="How near counts, in the goal's own units."),
    click.option(
        "--horizon", type=int, help="The steps allowed; by default the longest episode's."
    ),
)
"""Adds `relabel`, `target`, `radius`, `tolerance` and `horizon`."""


bias_options = _together(
    click.option(
        "--population-success",
        type=float,
        metavar="SHARE",
        help="The success rate before any episodes were dropped from the log.",
    ),
    click.option(
        "--gamma",
        type=float,
        help="Allow the chance of being kept, or treated, to vary this much with what is hidden.",
    ),
)
"""Adds `population_success` and `gamma`."""


def output_format(*others: str) -> Decorator:
    """Add --format, which the command receives as `form`.

    Parameters
    ----------
    *others : str
        The choices besides text and json.
    """
    choices = click.Choice(["text", "json", *others], case_sensitive=False)
    return click.option("--format", "form", type=choices, default="text", help="How to print.")


def refuse_overwrite(output: Path | None, *inputs: Path | None) -> None:
    """Stop before an output replaces one of the command's own inputs.

    Parameters
    ----------
    output : Path or None
        The file to write.
    *inputs : Path or None
        The files to read.
    """
    if output and output.exists() and any(path and output.samefile(path) for path in inputs):
        raise click.UsageError(f"{output} is an input of this command. Name another output file.")


def protect_outputs(command: click.Command, name: str) -> click.Command:
    """Keep a command from replacing its inputs or, without --force, files that it did not write.

    Parameters
    ----------
    command : click.Command
        It is changed in place, if it has an `OUTPUT` or `OUTPUT_FOLDER` parameter.
    name : str
        The name under which its files are recorded.
    """
    run = command.callback
    if not run or not any(param.type in (OUTPUT, OUTPUT_FOLDER) for param in command.params):
        return command

    @wraps(run)
    def guarded(force: bool, **values: Any) -> Any:
        def paths(kind: click.Path) -> list[Path]:
            given = (values.get(str(param.name)) for param in command.params if param.type is kind)
            return [value for value in given if isinstance(value, Path)]

        ledger = Ledger(Path(click.get_app_dir("causalgcrl")) / "written", name, force)
        for output in paths(OUTPUT):
            refuse_overwrite(output, *paths(INPUT))
            ledger.check(output)
        token = LEDGER.set(ledger)
        try:
            return run(**values)
        finally:
            LEDGER.reset(token)

    command.callback = guarded
    explanation = "Replace files that this command did not write, or that were edited since."
    return click.option("--force", is_flag=True, help=explanation)(command)
