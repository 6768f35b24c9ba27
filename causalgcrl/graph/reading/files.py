"""Read a graph from a file, or from its text."""

from __future__ import annotations

import re
from os.path import isfile
from pathlib import Path
from typing import Any

import networkx as nx

from causalgcrl.errors import InputError
from causalgcrl.files import PathLike, decode
from causalgcrl.graph.reading.building import build_graph

MAX_BYTES = 8_000_000
_BY_SUFFIX = {".gml": "gml", ".bif": "bif"}
_BY_SUFFIX |= dict.fromkeys((".yaml", ".yml", ".json"), "yaml")
_BY_SUFFIX |= dict.fromkeys((".dot", ".gv", ".dagitty"), "dot")
# For any other suffix, such as .txt, a line that only one format has. DOT and dagitty are the rest.
_BY_CONTENT = {
    "dot": r"^ *(strict +)?((di)?graph|dag)\b[^\n\[:>]*\{",
    "yaml": r"""^[ {]*["']?(edges|nodes|horizon)["']? *:""",
    "gml": r"\A(.*\n){0,9} *graph\s*\[(?![^\]\[]*=)",
    "bif": r"^ *network\b.*\s*\{",
}
_SIGNS_OF_TEXT = r"\n|->|<-|[{→←↔]|\A\s*graph\s*\["


def read_graph(path: PathLike, horizon: int | None = None) -> nx.DiGraph:
    """Read a graph written in YAML, dagitty, DOT, GML or BIF.

    Parameters
    ----------
    path : str or path
        The file, or the graph's text. A string is text if it names no file and holds a line
        break, an arrow, a brace or GML's `graph [`.
    horizon : int, optional
        The number of steps, in place of the file's.

    Returns
    -------
    networkx.DiGraph
        Its nodes are marked as by `build_graph`. Its own attributes hold the `horizon`, `roles`,
        `queries`, and `notes` on anything in the file that was not applied.
    """
    if isinstance(path, str) and re.search(_SIGNS_OF_TEXT, path) and not isfile(path):  # noqa: PTH113
        text, source = path, "the graph's text"
    else:
        text, source = _file_text(path), str(path)
    if len(text) > MAX_BYTES:
        raise InputError(f"{source}: is past the limit of {MAX_BYTES:,} characters.")
    text = re.sub(r"\r\n?", "\n", text).replace("\xa0", " ").removeprefix("\ufeff")
    keywords = _parse(text, source) if text.strip() else {}
    notes = keywords.pop("notes", [])
    if horizon is not None:
        keywords["horizon"] = horizon
    graph = build_graph(**keywords)
    if not graph:
        raise InputError(f"{source}, line 1: the file holds no graph. List edges such as X -> Y.")
    graph.graph["notes"] += notes
    graph.graph["source"] = source
    return graph


def _file_text(path: PathLike) -> str:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a graph file.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: is past the limit of {MAX_BYTES:,} bytes for a graph file.")
    return decode(content, path)


def _parse(text: str, source: str) -> dict[str, Any]:
    """Each reader is imported only for its own files."""
    found = (
        form for form, sign in _BY_CONTENT.items() if re.search(sign, text[:9_999], re.M | re.I)
    )
    match _BY_SUFFIX.get(Path(source).suffix.lower()) or next(found, "dot"):
        case "yaml":
            from causalgcrl.graph.reading.yaml_format import parse_yaml as parse
        case "gml":
            from causalgcrl.graph.reading.network_formats import parse_gml as parse
        case "bif":
            from causalgcrl.graph.reading.network_formats import parse_bif as parse
        case _:
            from causalgcrl.graph.reading.dot_format import parse_dot as parse
    return parse(text, source)
