"""The grammars of Graphviz's DOT and of dagitty, which grew out of it.

Both tools cut some unquoted names in two, such as `a-1` and `2nd`. Here a name must end at a space
or a symbol, so such text is refused.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

from lark import Lark, Tree, UnexpectedInput

from causalgcrl.errors import InputError
from causalgcrl.graph.names import clip

_COMMENT = r"\/\/[^\n]*|#[^\n]*|\/\*[\s\S]*?\*\/"
HEADER = re.compile(
    rf"(?:\s|{_COMMENT})*+(?:strict\b(?:\s|{_COMMENT})*+)?(digraph|graph|dag|pdag|mag|pag)\b"
    rf'(?:\s|{_COMMENT})*+(?:"[^"]*"|<[^{{>]*>|[^\s{{\[<>#/]++)?(?:\s|{_COMMENT})*+\{{',
    re.IGNORECASE,
)

# Graphviz takes anything beyond ASCII for a letter. Here arrows and curly quotes are not letters.
_LETTER = r"(?:\w|(?=[\xa1-\U0010ffff])[^\s\u2000-\u2bff])"
_ENDED = rf"(?!{_LETTER}|\.|-[\w.])"
_SHARED = rf"""
setting: id "=" id
attributes: "[" (attribute _SEPARATOR?)* "]"
%ignore /\s+|{_COMMENT}/
"""
_GRAPHVIZ = rf"""
start: STRICT? (DIGRAPH | GRAPH) id? body
body: "{{" ((chain | defaults | setting) ";"?)* "}}"
defaults: (GRAPH | NODE | EDGE) attributes+
chain: _end (ARROW _end)* attributes*
_end: nodes | group
nodes: node ("," node)*
node: id (":" id (":" id)?)?
group: ("subgraph"i id?)? body
attribute: id "=" id
id: NAME | (QUOTED | HTML) ("+" (QUOTED | HTML))*
STRICT: "strict"i
DIGRAPH: "digraph"i
GRAPH: "graph"i
NODE: "node"i
EDGE: "edge"i
ARROW: "->" | "--"
NAME: /(?:(?![0-9]){_LETTER}++|-?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?+)){_ENDED}/
QUOTED: /"(?:\\.|[^"\\])*+"/s
HTML: /<(?:[^<>]|<(?:[^<>]|<[^<>]*+>)*+>)*+>/
""" + _SHARED.replace("_SEPARATOR", '(";" | ",")')
_DAGITTY = rf"""
start: id+ body
bare: (chain | setting)*
body: "{{" (chain | setting)* "}}"
chain: nodes attributes? | group | _end (ARROW _end)+ attributes?
_end: nodes | group
nodes: node
node: id
group: body
attribute: id ("=" id)?
id: NAME | QUOTED ("+" QUOTED)*
ARROW: /<->|->|<-@|<-|--@|--|@->|@-@|@--|[→←↔]/
NAME: /-?(?:{_LETTER}|\.)++(?:\[(?:[0-9]+|[tT](?:[-+][0-9]+)?)\])?+{_ENDED}/
QUOTED: /"(?:\\["\n]|[^"\n])*+"/
%ignore ";"
""" + _SHARED.replace("_SEPARATOR", '","')
_QUOTE = 'put a name with spaces or symbols in "double quotes".'
_CURES = {
    True: f"Check its arrows and brackets, give each attribute a value, and {_QUOTE}",
    False: f"Check its arrows and brackets, list nodes as {{A B}} without commas, and {_QUOTE}",
}


@cache
def _parser(graphviz: bool) -> Lark:
    if graphviz:
        return Lark(_GRAPHVIZ, parser="lalr", lexer="basic")
    return Lark(
        _DAGITTY, parser="lalr", lexer="basic", start=["start", "bare"], propagate_positions=True
    )


def parse_tree(text: str, source: str, kind: str) -> tuple[Tree[Any], bool]:
    """The text's tree, and whether Graphviz's grammar made it. `kind` is its header's word."""
    graphviz = kind in ("digraph", "graph")
    try:
        tree = _parser(graphviz).parse(text, start="start" if kind else "bare")
    except UnexpectedInput as error:
        if graphviz:
            with suppress(UnexpectedInput):  # dagitty reads these headers too.
                return _parser(False).parse(text, start="start"), False
        line = error.line if error.line > 0 else text.count("\n") + 1
        raise _unreadable(text, source, line, _cure(error, graphviz)) from None
    if not kind:
        _refuse_stray_words(tree, text, source)
    return tree, graphviz


def _cure(error: UnexpectedInput, graphviz: bool) -> str:
    if getattr(error, "expected", None) == {"$END"}:
        return "It follows the graph's closing }. Keep one graph."
    return _CURES[graphviz]


def _refuse_stray_words(tree: Tree[Any], text: str, source: str) -> None:
    """Text without a header may never have seen dagitty, so a lone word is likely a slip."""
    for before, after in pairwise(tree.children):
        around = text[before.meta.end_pos - 1 : after.meta.start_pos + 1]
        if re.fullmatch(r"\w[ \t]+\w", around):
            cure = f"Give each edge a line of its own, and {_QUOTE}"
            raise _unreadable(text, source, after.meta.line, cure)
        if len(before.children) == 1 and re.fullmatch(r"\w\s*\{", around):
            raise _unreadable(text, source, before.meta.line, "Begin with dag { or digraph {.")


def _unreadable(text: str, source: str, line: int, cure: str) -> InputError:
    near = text.split("\n")[line - 1].strip()
    return InputError(f"{source}, line {line}: cannot read {clip(near)}. {cure}")
