"""Write docs/reference/ for the site: each public name, each command's help, and the changelog."""

import shutil
from importlib import import_module
from pathlib import Path

import click

import causalgcrl
from causalgcrl.cli.main import main

ROOT = Path(__file__).parents[1]
PACKAGES = [
    ".".join(stub.parent.relative_to(ROOT).parts)
    for stub in sorted((ROOT / "causalgcrl").rglob("__init__.pyi"), key=lambda stub: stub.parent)
]


def summary(name):
    return import_module(name).__doc__.splitlines()[0]


def package_page(name):
    """Each public name has one entry, which is at the top level if the name is."""
    package = import_module(name)
    own = [n for n in package.__all__ if package is causalgcrl or not at_top(package, n)]
    page = [f"# {name}", summary(name)]
    if shared := [
        f"[`{n}`](causalgcrl.md#causalgcrl.{n})" for n in package.__all__ if n not in own
    ]:
        page.append(f"Also here: {', '.join(shared)}.")
    return "\n\n".join([*page, *(f"::: {name}.{n}" for n in own)])


def at_top(package, name):
    return name in causalgcrl.__all__ and getattr(causalgcrl, name) is getattr(package, name)


def command_sections(command, name, parent=None):
    settings = command.context_settings | {"terminal_width": 90}
    context = click.Context(command, parent, name, **settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    for subname, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from command_sections(subcommand, subname, context)


if __name__ == "__main__":
    pages = {name: package_page(name) for name in PACKAGES}
    links = (f"- [`{name}`]({name}.md): {summary(name)}" for name in PACKAGES)
    pages["api"] = "\n\n".join(["# Python", *links])
    pages["commands"] = "\n\n".join(["# Commands", *command_sections(main, "causalgcrl")])
    pages["changelog"] = (ROOT / "CHANGELOG.md").read_text("utf-8").replace("](docs/", "](../")
    shutil.rmtree(folder := ROOT / "docs" / "reference", ignore_errors=True)
    folder.mkdir()
    for name, text in pages.items():
        (folder / f"{name}.md").write_text(text, "utf-8")
