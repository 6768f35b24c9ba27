"""Find the regressions that give a mean, and prove by d-separation that they do.

A *step* is a treatment to set, or an indicator to hold at 1. Covariates enter just before the first
step that needs them, as in the sequential back door of Pearl and Robins [1]_. Each plan is checked
by the rules of do-calculus: rule 3 for every covariate that enters, and rule 2 for every step. So
a plan without `leaks` is a proof that the mean is recoverable.

References
----------
.. [1] Pearl and Robins (1995). Probabilistic evaluation of sequential plans from causal models
   with hidden variables. UAI.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import networkx as nx

from causalgcrl.errors import InputError
from causalgcrl.estimation.contrasts import Mean, settings
from causalgcrl.graph.names import spell
from causalgcrl.graph.separation import Dag

MAX_STEPS = 200
Nodes = frozenset[str]
NONE: Nodes = frozenset()


class Step(NamedTuple):
    """A node, the nodes that its propensity depends on, and whether something hidden biases it."""

    node: str
    predictors: tuple[str, ...]
    is_indicator: bool
    leaks: bool


class Stage(NamedTuple):
    """The covariates that enter, the steps after them, and what the outcome then depends on."""

    covariates: tuple[str, ...]
    steps: tuple[Step, ...]
    predictors: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Plan:
    """How one mean is estimated.

    Only units whose `kept` nodes are 1, and that match the query in `subgroup`, go through the
    `stages`. They stand for the population once they are reweighted to its distribution of `basis`.
    """

    stages: tuple[Stage, ...]
    subgroup: Nodes
    kept: Nodes
    basis: tuple[str, ...] = ()
    within: Nodes = NONE
    """The kept nodes that need no reweighting: the population is the units where they are 1."""
    weighted_fits: bool = False
    """Whether the stages hold only in the reweighted units."""
    keeping_leaks: bool = False
    to_external: bool = False
    """Whether `basis` comes from the external data, and not from the study's incomplete units."""

    @property
    def steps(self) -> list[Step]:
        return [step for stage in self.stages for step in stage.steps]

    @property
    def covariates(self) -> Nodes:
        return frozenset(node for stage in self.stages for node in stage.covariates)

    @property
    def leaks(self) -> int:
        return self.keeping_leaks + sum(step.leaks for step in self.steps)

    def formula(self, mean: Mean) -> str:
        """The mean as nested regressions."""
        held = {node: mean.given[node] for node in mean.given if node in self.subgroup}
        held |= dict.fromkeys(sorted(self.kept, key=str), "1")
        event = ", ".join(settings({n: v for n, v in mean.given.items() if n not in held}))
        text = f"{mean.subject} · 1({event})" if event else mean.subject
        for stage in reversed(self.stages):
            fixed = {step.node: "1" for step in stage.steps if step.is_indicator}
            fixed |= {node: mean.do[node] for node in stage.predictors if node in mean.do}
            free = [spell([node]) for node in stage.predictors if node not in fixed]
            text = _expectation(text, free + settings(fixed | held))
        if self.covariates or self.basis or not self.stages:
            text = _expectation(text, settings(held))
        if event:
            text += f", over the same for 1({event})"
        if self.basis:
            basis, kept = spell(self.basis), dict.fromkeys(sorted(self.kept, key=str), "1")
            text += f", with rows weighted by P({basis}) / P({basis} | {', '.join(settings(kept))})"
        return text


def _expectation(inside: str, conditions: list[str]) -> str:
    return f"E[{inside} | {', '.join(conditions)}]" if conditions else f"E[{inside}]"


class Planner:
    """The plans for one mean. `external` says whether the population's data are at hand."""

    def __init__(self, graph: nx.DiGraph, mean: Mean, external: bool) -> None:
        self.graph, self.dag, self.mean = graph, Dag.of(graph), mean
        self.position = {node: i for i, node in enumerate(sorted(graph, key=str))}
        self.selection, latent, marked = (
            frozenset(node for node, on in graph.nodes(data=flag) if on)
            for flag in ("selection", "latent", "external")
        )
        self.indicator = {node: hider for node, hider in graph.nodes(data="missing") if hider}
        self.measured = frozenset(graph) - latent - self.selection - set(self.indicator.values())
        self.external = marked - set(self.indicator) if external and self.selection else NONE
        self.asked = frozenset([mean.outcome, *mean.given])
        # Setting what has no path to the query changes nothing, by rule 3.
        self.do = frozenset(mean.do) & self.dag.cut(into=set(mean.do)).ancestors(self.asked)
        if len(self.do) > MAX_STEPS:
            raise InputError(f"a query may set at most {MAX_STEPS} nodes. Use coarser steps.")

    def exact(self) -> Plan | None:
        """The first plan that is proved right, trying those that drop the fewest units first."""
        for subgroup, (pool, needed) in product(self._subgroups(), self._pools()):
            of_outcome = self._with_earlier({self.indicator.get(self.mean.outcome)})
            for dropped in dict.fromkeys([NONE, needed - of_outcome, needed]):
                dropped |= self._hiders(subgroup)
                for plan in self._forms(subgroup, pool, needed - dropped, dropped):
                    if not plan.leaks:
                        return plan
        return None

    def relaxed(self) -> Plan | None:
        """The plan with the fewest leaks: what would be right, but for some hidden bias."""
        subgroup = frozenset(self.mean.given)
        if not subgroup.isdisjoint(self.dag.descendants(self.do)):
            return None
        plans = []
        for complete, (pool, needed) in product((False, True), self._pools()):
            dropped = needed if complete else self._hiders(subgroup)
            held = needed - dropped
            # A limit on a step's odds means something only if the steps are in causal order.
            if any(
                self.indicator.get(node) in held & self.dag.descendants([node]) for node in self.do
            ):
                continue
            if plan := self._stages(subgroup, pool, held, NONE):
                kept = self.selection | dropped
                plans.append(self._reweighted(plan, kept, NONE, self.external))
        return min(plans, key=lambda plan: plan.leaks, default=None)

    def _subgroups(self) -> Iterable[Nodes]:
        """The conditions as a subgroup, or else within the outcome, for a ratio of two means."""
        return dict.fromkeys([frozenset(self.mean.given), NONE])

    def _hiders(self, nodes: Iterable[str]) -> Nodes:
        return frozenset(self.indicator[node] for node in nodes if node in self.indicator)

    def _with_earlier(self, indicators: Set[str | None]) -> Nodes:
        """The indicators, and those that cause them, as earlier dropout causes later."""
        ancestors = self.dag.ancestors(node for node in indicators if node)
        return frozenset(ancestors.intersection(self.indicator.values()))

    def _pools(self) -> list[tuple[Nodes, Nodes]]:
        """Sets of covariates worth trying, each with the indicators that it needs."""
        named = self.asked | self.do
        required = self._with_earlier(self._hiders(named))
        pools = []
        for ends in (named | required | self.selection, named | required, named):
            every = self.measured.intersection(self.dag.ancestors(ends)) - self.do
            seen = frozenset(node for node in every if self._hiders([node]) <= required)
            hiders = self._with_earlier(self._hiders(every))
            wider = every | self.measured.intersection(self.dag.ancestors(hiders)) - self.do
            pools += [(seen, required), (wider, required | self._hiders(wider)), (every, hiders)]
        pools.append((NONE, self._hiders(named)))
        return list(dict.fromkeys((p, needed | self._hiders(named)) for p, needed in pools))

    def _forms(self, subgroup: Nodes, pool: Nodes, held: Nodes, dropped: Nodes) -> Iterator[Plan]:
        """Plans in which the indicators `held` are steps, and those `dropped` select units."""
        kept, outcomes = self.selection | dropped, self.asked - subgroup
        acting = self.dag.cut(into=self.do | held)
        known = subgroup | self.do | held
        if acting.separated(outcomes, kept, known):
            if plan := self._stages(subgroup, pool, held, kept):
                yield replace(plan, kept=kept)
        elif subgroup <= (baseline := self.external - self.dag.descendants(self.do | held)):
            baseline &= self.dag.ancestors(self.asked | kept)
            basis = self._boundary(acting, outcomes, baseline | known) & (baseline - subgroup)
            ignorable = acting.separated(outcomes - basis, kept, basis | known)
            if ignorable and (plan := self._stages(subgroup, pool, held, kept, basis)):
                yield replace(plan, kept=kept, basis=self._sorted(basis), to_external=True)
        if self.external and (plan := self._stages(subgroup, pool, held, NONE)):
            yield self._reweighted(plan, kept, NONE, self.external)
        ignorable = acting.separated(outcomes, self.selection, known)
        if dropped and ignorable and (plan := self._stages(subgroup, pool, held, self.selection)):
            yield self._reweighted(plan, kept, self.selection, self.measured - set(self.indicator))

    def _reweighted(self, plan: Plan, kept: Nodes, within: Nodes, available: Nodes) -> Plan:
        """Undo the keeping by weights on `available` nodes, for all that the plan reads."""
        used = self.asked | plan.covariates | {step.node for step in plan.steps}
        undone, known = kept - within, within | plan.subgroup
        # A subgroup that the population's data cannot pick out is not reweighted.
        available = available - known if plan.subgroup <= available else NONE
        available &= self.dag.ancestors(used | kept)
        basis = self._boundary(self.dag, undone, available | known) & available
        leaks = not self.dag.separated(used - basis - known, undone, basis | known)
        return replace(
            plan,
            kept=kept,
            basis=self._sorted(basis),
            within=within,
            weighted_fits=True,
            keeping_leaks=leaks,
            to_external=bool(self.selection - within),
        )

    def _stages(
        self, subgroup: Nodes, pool: Nodes, held: Nodes, context: Nodes, first: Nodes = NONE
    ) -> Plan | None:
        """The stages, in units where `context` is 1, without covariates that only add noise."""
        order = self._order(held)
        if order is None:
            return None
        plan = self._checked(order, subgroup, pool, context, first)
        if plan is None:
            return None
        relevant = pool.intersection(node for stage in plan.stages for node in stage.predictors)
        if plan.covariates <= relevant | first:
            return plan
        lean = self._checked(order, subgroup, relevant, context, first)
        return lean if lean and lean.leaks <= plan.leaks else plan

    def _order(self, held: Nodes) -> list[str] | None:
        """The steps in causal order, each indicator as early as it can be."""
        acting = self.dag.cut(into=self.do)
        if not (held - self.do).isdisjoint(acting.ancestors(self.asked)):
            return None  # Holding such an indicator at 1 would change the answer.
        ordered = nx.DiGraph(self.graph.edges)
        ordered.add_nodes_from(self.graph)
        for node, indicator in self.indicator.items():
            if indicator in held and not nx.has_path(ordered, node, indicator):
                ordered.add_edge(indicator, node)
        nodes = nx.lexicographical_topological_sort(
            ordered, key=lambda node: (node in self.do, self.position[node])
        )
        steps = [node for node in nodes if node in held or node in self.do]
        # A treatment must be seen before it can be followed, even if it causes its own indicator.
        seen_first = (step for node in steps for step in (self.indicator.get(node, node), node))
        return [step for step in dict.fromkeys(seen_first) if step in held or step in self.do]

    def _checked(
        self, order: Sequence[str], subgroup: Nodes, pool: Nodes, context: Nodes, first: Nodes
    ) -> Plan | None:
        """The stages for steps in this order, or None if a covariate or a step has no place."""
        fixed = subgroup | context
        known = fixed | first
        indicators = frozenset(order).intersection(self.indicator.values())
        stages: list[Stage] = []
        for position, node in enumerate(order):
            ahead, later = frozenset(order[position:]), frozenset(order[position + 1 :])
            if node in known:
                return None
            cut = self.dag.cut(into=later, out_of={node})
            useful = pool.intersection(cut.ancestors(self.asked | known | {node}))
            entering = useful - known - self.dag.descendants(ahead)
            entering = frozenset(v for v in entering if self.indicator.get(v) not in ahead)
            unmoved = self.dag.cut(into=ahead - self.dag.ancestors(known))
            if not unmoved.separated(entering, ahead, known):
                return None
            known |= entering
            leaks = not cut.separated(self.asked - known, {node}, known | later)
            causes = self._boundary(self.dag, {node}, known) - fixed - indicators
            steps: tuple[Step, ...] = (Step(node, self._sorted(causes), node in indicators, leaks),)
            known |= {node}
            covariates = self._sorted(entering if stages else entering | first)
            if stages and not entering:
                covariates, before, _ = stages.pop()
                steps = before + steps
            boundary = self._boundary(self.dag.cut(into=later), self.asked - fixed, known | later)
            stages.append(
                Stage(covariates, steps, self._sorted(boundary - later - fixed - indicators))
            )
        return Plan(tuple(stages), subgroup, NONE)

    @staticmethod
    def _boundary(dag: Dag[str], nodes: Set[str], known: Nodes) -> Nodes:
        """The part of `known` that the nodes depend on, given the rest of it."""
        return known & (dag.connected(nodes - known, known) | nodes)

    def _sorted(self, nodes: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(nodes, key=self.position.__getitem__))
