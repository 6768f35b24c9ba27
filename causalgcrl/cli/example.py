"""`causalgcrl example`."""

from pathlib import Path

import click

from causalgcrl.cli.options import OUTPUT


@click.command()
@click.argument("name", required=False)
@click.option("--out", type=OUTPUT, help="Write the graph to this file instead of printing it.")
def command(name: str | None, out: Path | None) -> None:
    """List the built-in graphs, or write out the one called NAME."""
    from causalgcrl.files import replacing
    from causalgcrl.graph.reading.examples import description, example_path, example_paths

    if name is None and out:
        raise click.UsageError("Name the example to write, as in: causalgcrl example figure3a")
    if name is None:
        paths = example_paths()
        width = max(map(len, paths)) + 2
        click.echo("\n".join(key.ljust(width) + description(path) for key, path in paths.items()))
        return
    content = example_path(name).read_bytes()
    if out is None:
        click.echo(content, nl=False)
    else:
        with replacing(out) as scratch:
            scratch.write_bytes(content)
