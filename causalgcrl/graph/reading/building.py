"""Build a graph from edge strings, unrolling it over time. Every reader ends here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice, pairwise, repeat
from typing import Any
from unicodedata import normalize

import networkx as nx

from causalgcrl.errors import suggest
from causalgcrl.graph.names import (
    Term,
    clip,
    fault,
    node_at,
    term_of,
    variable_and_step,
    with_step,
)
from causalgcrl.graph.reading.edges import MAX_EDGES, WrittenEdge, listed, parse_edges
from causalgcrl.graph.reading.marks import FLAGS, add_hidden_cause, check_indicator
from causalgcrl.graph.separation import CycleError, Names, topological_order

MAX_HORIZON, MAX_NODES, MAX_NAME = 200_000, 1_000_000, 200
ROLES = {"state": "S", "action": "A", "reward": "R"}


def build_graph(
    edges: Iterable[Any] = (),
    *,
    horizon: int | str | None = None,
    nodes: Names = (),
    latent: Names = (),
    selection: Names = (),
    external: Names = (),
    missing: Mapping[str, str] | None = None,
    queries: Names = (),
    roles: Mapping[str, Names] | None = None,
    noise: object = None,
    standardized: object = None,
    keep: str | None = None,
) -> nx.DiGraph:
    """The graph that a YAML file with these keys describes.

    A variable with the index t exists at every step from 1 to `horizon`, and edges that leave that
    range are dropped. Where a key takes names, a variable without its index means every step.

    Parameters
    ----------
    edges : iterable
        Each is a string such as "S[t], A[t] -> S[t+1]", a mapping from such a string to its
        coefficient, or a pair of names. `X <-> Y` adds a latent parent of both, named `X<->Y`.
    horizon : int, optional
        The number of steps, for a graph over time.
    nodes : str or iterable of str
        Nodes without edges, and any two whose names differ only in letter case or spacing.
    latent : str or iterable of str
        Nodes that no data measure.
    selection : str or iterable of str
        Nodes that must all be 1 for a row to be kept.
    external : str or iterable of str
        Nodes whose joint distribution is also known for the whole population.
    missing : mapping of str to str, optional
        Each partly observed variable with its indicator, the node that is 1 where it is seen.
    queries : str or iterable of str
        What to ask by default, such as "P(Y | do(X))".
    roles : mapping, optional
        The variables that are the "state", "action" and "reward". By default S, A and R.
    noise : number, str or mapping, optional
        In a linear model, the variance of every node's noise, or of each named node's.
    standardized : bool, optional
        In a linear model, whether every node has variance 1.
    keep : str, optional
        In a linear model, the threshold by which `selection` keeps rows, such as "top 25%".

    Returns
    -------
    networkx.DiGraph
        Its nodes carry the attributes `latent`, `selection`, `external`, `missing` and `noise`.
    """
    parsed = list(parse_edges(edges))
    named = [(term_of(name), name) for name in listed(nodes)]
    terms = named + [(term, edge.written) for edge in parsed for term in edge[:2]]
    _refuse_slips(terms, {term.variable for term, _ in named})
    steps = _horizon(horizon, terms)
    graph = nx.DiGraph(horizon=steps or None, notes=[])
    timeline = _add_nodes(graph, terms, steps)
    _add_edges(graph, parsed, timeline, steps)
    for flag, names in {"latent": latent, "selection": selection, "external": external}.items():
        for name in listed(names):
            for _, node in _expand(graph, name, timeline):
                _mark(graph, node, flag, name)
    _add_indicators(graph, missing or {}, timeline)
    variances = noise if isinstance(noise, Mapping) else {}
    if noise is not None and noise is not variances:
        variances = dict.fromkeys(graph, noise)
    for name, value in variances.items():
        for t, node in _expand(graph, name, timeline):
            graph.nodes[node]["noise"] = _at_step(value, t, steps)
    if standardized is not None:
        graph.graph["standardized"] = standardized
    if keep is not None:
        if not listed(selection):
            cure = "Add an edge such as R[T] -> G, and `selection: G`."
            raise fault(keep, f"keep says how rows are selected, but no node selects. {cure}")
        graph.graph["keep"] = keep
    graph.graph["roles"] = _roles(roles or {}, graph)
    graph.graph["queries"] = listed(queries)
    return graph


def roles_of(graph: nx.DiGraph) -> dict[str, list[str]]:
    """The variables that are the state, the action and the reward, in any graph."""
    roles = ROLES | graph.graph.get("roles", {})
    return {
        role: [names] if isinstance(names, str) else list(names) for role, names in roles.items()
    }


def _refuse_slips(terms: list[tuple[Term, str]], declared: set[str]) -> None:
    """Refuse two names that differ only in letter case or spacing, unless both are declared."""
    first_uses: dict[str, str] = {}
    for term, written in terms:
        first_uses.setdefault(term.variable, written)
    spellings: dict[str, str] = {}
    for name, written in first_uses.items():
        other = spellings.setdefault("".join(normalize("NFC", name).casefold().split()), name)
        if other != name and not declared >= {name, other}:
            raise fault(
                written,
                f"{clip(name)} and {clip(other)} differ only in letter case or spacing. Spell them"
                " alike or, if they are two variables, declare both as nodes.",
            )


def _horizon(horizon: int | str | None, terms: list[tuple[Term, str]]) -> int:
    """The number of steps, or 0 for a graph that is not over time."""
    if horizon is None:
        for term, written in terms:
            if term.anchor:
                cure = "Add a line such as `horizon: 5`, or pass --horizon."
                raise fault(written, f"{clip(written)} runs over time, with no horizon. {cure}")
        return 0
    digits = str(horizon).removesuffix(".0").replace("_", "")
    if not (digits.isdecimal() and len(digits) < 10 and 1 <= int(digits) <= MAX_HORIZON):
        wanted = f"a whole number from 1 to {MAX_HORIZON:,}"
        raise fault(horizon, f"the horizon must be {wanted}, not {clip(horizon)}.")
    return int(digits) if any(term.anchor is not None for term, _ in terms) else 0


def _add_nodes(
    graph: nx.DiGraph, terms: list[tuple[Term, str]], steps: int
) -> dict[str, list[str]]:
    """Add every node, and return those of each variable that exists at all steps."""
    running = {term.variable: written for term, written in terms if term.anchor == "t"}
    for term, written in terms:
        if not (0 < len(term.variable) <= MAX_NAME and term.variable.isprintable()):
            wanted = f"1 to {MAX_NAME} printable characters"
            raise fault(written, f"the name {clip(term.variable)} must be {wanted}.")
        if term.anchor is None and term.variable in running:
            cure = f"Write {term.variable}[t] here too, or give this node another name."
            raise fault(written, f"{term.variable} has a step elsewhere, but not here. {cure}")
    fixed = {term.node(0, steps): None for term, _ in terms if _is_node(term, steps)}
    if len(running) * steps + len(fixed) > MAX_NODES:
        cure = "Lower the horizon."
        raise fault(terms[-1][1], f"the graph is past the limit of {MAX_NODES:,} nodes. {cure}")
    timeline = {name: [node_at(name, t) for t in range(1, steps + 1)] for name in running}
    graph.add_nodes_from(node for step in zip(*timeline.values(), strict=True) for node in step)
    graph.add_nodes_from(fixed)
    return timeline


def _is_node(term: Term, steps: int) -> bool:
    """Whether the term names one node, within the horizon."""
    if term.anchor is None or not steps:
        return True
    return term.anchor != "t" and 1 <= term.step(0, steps) <= steps


def _add_edges(
    graph: nx.DiGraph, edges: list[WrittenEdge], timeline: dict[str, list[str]], steps: int
) -> None:
    def unrolled(edge: WrittenEdge) -> tuple[range, Iterable[tuple[str, str]]]:
        ends = edge.tail, edge.head
        if not all(end.anchor == "t" or _is_node(end, steps) for end in ends):
            return range(0), ()
        offsets = [end.offset for end in ends if end.anchor == "t"]
        times = range(1 - min([0, *offsets]), steps + 1 - max([0, *offsets]) if offsets else 2)
        tails, heads = (
            map(timeline[end.variable].__getitem__, range(times.start + end.offset - 1, steps))
            if end.anchor == "t"
            else repeat(end.node(0, steps))
            for end in ends
        )
        return times, islice(zip(tails, heads, strict=False), len(times))

    if sum(len(unrolled(edge)[0]) * (1 + edge.bidirected) for edge in edges) > MAX_EDGES:
        cure = "Lower the horizon."
        raise fault(
            edges[-1].written, f"the graph is past the limit of {MAX_EDGES:,} edges. {cure}"
        )
    for edge in edges:
        times, pairs = unrolled(edge)
        if not times and not all(end.anchor in ("t", None) for end in edge[:2]):
            _dropped(graph, edge, steps)
        if edge.bidirected:
            for t, pair in zip(times, pairs, strict=True):
                add_hidden_cause(graph, pair, _at_step(edge.coefficient, t, steps))
        elif edge.coefficient is None:
            graph.add_edges_from(pairs)
        else:
            for t, pair in zip(times, pairs, strict=True):
                graph.add_edge(*pair, coefficient=_at_step(edge.coefficient, t, steps))
    try:
        topological_order(graph)
    except CycleError as error:
        cycle = set(pairwise(error.cycle))
        closing = next(edge for edge in reversed(edges) if not cycle.isdisjoint(unrolled(edge)[1]))
        raise fault(closing.written, str(error)) from None


def _dropped(graph: nx.DiGraph, edge: WrittenEdge, steps: int) -> None:
    note = f"{clip(edge.written)} leaves the steps 1 to {steps}, so an edge of it was dropped."
    graph.graph["notes"].append(str(fault(edge.written, note)))


def _at_step(value: object, t: int, steps: int) -> object:
    return with_step(value, t, steps) if isinstance(value, str) and steps else value


def _expand(graph: nx.DiGraph, name: str, timeline: dict[str, list[str]]) -> list[tuple[int, str]]:
    """The nodes that a name stands for, each with its value of t."""
    term, steps = term_of(name), graph.graph["horizon"] or 0
    if term.variable in timeline and term.anchor in ("t", None):
        found = enumerate(timeline[term.variable], start=1 - term.offset)
        return [(t, node) for t, node in found if 1 <= t <= steps]
    if (node := term.node(0, steps)) in graph and term.anchor != "t":
        return [(term.step(0, steps), node)]
    if term.anchor in ("t", None):
        parts = ((node, *variable_and_step(node)) for node in graph)
        if fixed := [(step or 0, node) for node, base, step in parts if base == term.variable]:
            return fixed
    within = f" Steps run from 1 to {steps}." if term.variable in timeline else ""
    cure = suggest(name, [*timeline, *islice(graph, 5_000), *list(graph)[-100:]])
    raise fault(name, f"{clip(name)} is in no edge and not under nodes.{within} {cure}")


def _mark(graph: nx.DiGraph, node: str, flag: str, name: str) -> None:
    marks = graph.nodes[node]
    for other in set(FLAGS) - {flag}:
        if marks.get(other):
            raise fault(name, f"{node} is marked both {other} and {flag}. Keep one mark.")
    if flag == "selection" and graph.graph["notes"] and not graph.pred[node]:
        raise fault(name, f"no edge into {node} is left. {graph.graph['notes'][-1]} Use T.")
    marks[flag] = True


def _add_indicators(
    graph: nx.DiGraph, missing: Mapping[str, str], timeline: dict[str, list[str]]
) -> None:
    """Give each partly observed node the attribute `missing`: the name of its indicator."""
    if not isinstance(missing, Mapping):
        cure = "Write missing as {Y: R}, where Y is seen only if R is 1."
        raise fault(listed(missing)[0], f"each missing variable needs its indicator. {cure}")
    for name, indicator in missing.items():
        if not isinstance(indicator, str):
            raise fault(
                name, f"{clip(name)} needs one indicator: the node that is 1 if it is seen."
            )
        for node, source in _indicator_pairs(graph, listed(name)[0], indicator, timeline):
            if (other := graph.nodes[node].setdefault("missing", source)) != source:
                raise fault(name, f"{node} has two indicators, {other} and {source}. Keep one.")
    for name in missing:
        for _, node in _expand(graph, name, timeline):
            check_indicator(graph, node, name)


def _indicator_pairs(
    graph: nx.DiGraph, name: str, indicator: str, timeline: dict[str, list[str]]
) -> list[tuple[str, str]]:
    """Each node of `name` with its indicator. If that is out of range, the node is always seen."""
    hidden, sources = _expand(graph, name, timeline), dict(_expand(graph, indicator, timeline))
    term = term_of(indicator)
    if indicator in graph or term.anchor not in ("t", None):
        return [(node, source) for _, node in hidden for source in sources.values()]
    if name in graph or term_of(name).anchor not in ("t", None):
        cure = f"Give its step, as in {term.variable}[T]."
        raise fault(name, f"{clip(name)} is one node, but its indicator is at every step. {cure}")
    return [(node, sources[t]) for t, node in hidden if t in sources]


def _roles(roles: Mapping[str, Names], graph: nx.DiGraph) -> dict[str, list[str]]:
    """The variables that hold the state, the action and the reward."""
    if not isinstance(roles, Mapping):
        raise fault(listed(roles)[0], "write roles as {state: S, action: A, reward: R}.")
    chosen = {role: [variable] for role, variable in ROLES.items()}
    variables = {variable_and_step(node)[0] for node in graph} if roles else set()
    for role, names in roles.items():
        if role.lower() not in ROLES:
            raise fault(role, f"{clip(role)} is not a role. {suggest(role, ROLES)}")
        chosen[role.lower()] = [term_of(name).variable for name in listed(names)]
        for name in set(chosen[role.lower()]) - variables:
            raise fault(role, f"{clip(name)} is in no edge. {suggest(name, sorted(variables))}")
    return chosen
