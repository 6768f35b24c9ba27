"""Read a graph from a file."""

from __future__ import annotations

import re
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
    "yaml": r"^(edges|nodes|horizon) *:",
    "gml": r"\A(.*\n){0,9} *graph\s*\[(?![^\]\[]*=)",
    "bif": r"^network\b.*\s*\{",
}


def read_graph(path: PathLike, horizon: int | None = None) -> nx.DiGraph:
    """Read a YAML, dagitty, DOT, GML or BIF file. `horizon` overrides the file's.

    Nodes carry the flags `latent`, `selection` and `external`. The graph's attributes hold its
    `horizon`, `roles`, `queries`, and `notes` on anything in the file that was not applied.
    """
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a graph file.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: is past the limit of {MAX_BYTES:,} bytes for a graph file.")
    text = re.sub(r"\r\n?", "\n", decode(content, path)).replace("\xa0", " ")
    keywords = _parse(text, Path(path)) if text.strip() else {}
    notes = keywords.pop("notes", [])
    if horizon is not None:
        keywords["horizon"] = horizon
    graph = build_graph(**keywords)
    if not graph:
        raise InputError(f"{path}, line 1: the file holds no graph. List edges such as X -> Y.")
    graph.graph["notes"] += notes
    graph.graph["source"] = str(path)
    return graph


def _parse(text: str, path: Path) -> dict[str, Any]:
    """Each reader is imported only for its own files."""
    found = (
        form for form, sign in _BY_CONTENT.items() if re.search(sign, text[:9_999], re.M | re.I)
    )
    match _BY_SUFFIX.get(path.suffix.lower()) or next(found, "dot"):
        case "yaml":
            from causalgcrl.graph.reading.yaml_format import parse_yaml as parse
        case "gml":
            from causalgcrl.graph.reading.network_formats import parse_gml as parse
        case "bif":
            from causalgcrl.graph.reading.network_formats import parse_bif as parse
        case _:
            from causalgcrl.graph.reading.dot_format import parse_dot as parse
    return parse(text, str(path))
