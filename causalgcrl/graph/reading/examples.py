"""The built-in graph files."""

from pathlib import Path

from causalgcrl.errors import InputError, suggest

_PACKAGE = Path(__file__).parents[2]


def example_paths() -> dict[str, Path]:
    """Each example by name. A wheel holds them in the package, and a checkout beside it."""
    folder = (
        _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent / "examples"
    )
    return {path.stem: path for path in sorted(folder.glob("*.yaml"), key=lambda path: path.stem)}


def example_path(name: str) -> Path:
    """The file of a built-in graph.

    Parameters
    ----------
    name : str
        One of those that `causalgcrl example` lists, such as "figure3a".

    Returns
    -------
    pathlib.Path
    """
    paths = example_paths()
    if (key := name.lower().removesuffix(".yaml")) not in paths:
        raise InputError(f"there is no example {name!r}. {suggest(name, paths)}")
    return paths[key]


def description(path: Path) -> str:
    """The comment on the file's first line."""
    return path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
