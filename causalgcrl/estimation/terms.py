"""One mean of a query, in one study: its plan, and then its estimate or its bounds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np

from causalgcrl.arrays import Floats, Ints
from causalgcrl.errors import InputError, brief
from causalgcrl.estimation import bounds
from causalgcrl.estimation.bounds import Range
from causalgcrl.estimation.contrasts import Mean
from causalgcrl.estimation.doubly_robust import doubly_robust, stage_weights
from causalgcrl.estimation.events import with_events
from causalgcrl.estimation.inference import Linearized
from causalgcrl.estimation.nuisances import Learners
from causalgcrl.estimation.overlap import Overlap, effective_size
from causalgcrl.estimation.plans import Plan, Planner
from causalgcrl.estimation.study import Study
from causalgcrl.estimation.weighting import Cohort, outcome_values
from causalgcrl.graph.diagram import Diagram
from causalgcrl.graph.verdicts.recoverability import Result, check_recoverability, require_measured


@dataclass(frozen=True, eq=False)
class Setting:
    """What the means of one query share, their fitted models included."""

    graph: nx.DiGraph
    study: Study
    external: Study | None
    learners: Learners
    kept: float | None
    """The share of the population that was selected, if the user knows it."""
    outcome_range: Range | None

    def __post_init__(self) -> None:
        if self.kept and (self.nested or not self.selection):
            raise InputError(
                "kept is for a graph with selection, and a table of only the kept rows."
            )

    @cached_property
    def selection(self) -> list[str]:
        return [node for node, marked in self.graph.nodes(data="selection") if marked]

    @cached_property
    def nested(self) -> bool:
        """Whether the table also has the rows that were not selected."""
        return not self.study.all_one(self.selection).all()

    @cached_property
    def has_population(self) -> bool:
        """Whether the external nodes are known for everyone: from a second table, or from this."""
        marked = (node for node, on in self.graph.nodes(data="external") if on)
        filled = self.nested and not any(np.isnan(self.study.values[n]).any() for n in marked)
        return bool(self.external) or filled

    @cached_property
    def share_in_table(self) -> float:
        """The least share of the population that the table is known to hold."""
        return 1.0 if self.nested or not self.selection else self.kept or 0.0

    @cached_property
    def count(self) -> Floats:
        """How many independent units stand behind each cluster, and then each external row."""
        count = np.ones((self.external or self.study).cluster.max() + 1)
        if self.external:
            count[self.external.cluster] = self.external.count
        return count

    def linearized(self, value: float, influence: Floats, cluster: Ints) -> Linearized:
        """An estimate, with the units' influence summed by cluster."""
        summed = np.bincount(cluster, influence, len(self.count)).astype(float)
        return Linearized(value, summed, self.count)


class Term:
    """A mean, with its `overlaps` and its units' `weight` once it has been weighted."""

    def __init__(self, setting: Setting, mean: Mean, earlier: Term | None = None) -> None:
        self.setting, self.mean = setting, mean
        require_measured(Diagram.of(setting.graph), mean.query, str(mean))
        self.graph, self.study, self.events = with_events(
            setting.graph, setting.study, mean.outcome
        )
        self.outcome = outcome_values(self.study, mean)
        self.known = self.outcome[~np.isnan(self.outcome)]
        if not len(self.known):
            raise InputError(f"{self.study.source}: no row has a value of {mean.outcome}.")
        self.is_share = bool(np.isin(self.known, (0, 1)).all())
        self.planner = Planner(self.graph, mean, setting.has_population)
        self.twin = earlier if earlier and earlier.mean.query == mean.query else None
        self.plan: Plan | None = self.twin.plan if self.twin else self.planner.exact()
        self.cohort: Cohort | None = None
        self.overlaps: list[Overlap] = []
        self.weight: Floats | None = None
        self.reach: dict[str, float] = {}

    @cached_property
    def checked(self) -> Result:
        """The checker's verdict, on the data that are at hand."""
        if self.twin:
            return self.twin.checked
        graph = self.graph
        if not self.setting.has_population:
            graph = graph.copy()
            nx.set_node_attributes(graph, False, "external")
        return check_recoverability(graph, self.mean.query)

    @cached_property
    def relaxed(self) -> Plan | None:
        return self.twin.relaxed if self.twin else self.planner.relaxed()

    @cached_property
    def limits(self) -> Range:
        """The least and the greatest value that the outcome can have."""
        seen = float(self.known.min()), float(self.known.max())
        stated = None if self.mean.event else self.setting.outcome_range
        if stated and not stated[0] <= seen[0] <= seen[1] <= stated[1]:
            raise InputError(
                f"{self.mean.outcome} runs from {seen[0]:g} to {seen[1]:g}, outside the outcome's"
                f" range of {stated[0]:g} to {stated[1]:g}."
            )
        return stated or ((0.0, 1.0) if self.is_share else seen)

    def _cohort(self, plan: Plan) -> Cohort:
        twin, setting = self.twin, self.setting
        if twin and twin.cohort and twin.mean.given == self.mean.given:
            self.cohort = twin.cohort
        else:
            self.cohort = Cohort(plan, self.mean, self.study, setting.external, setting.learners)
        return self.cohort

    def estimate(self, plan: Plan) -> tuple[Linearized, Floats]:
        """The doubly robust estimate, and each unit's weight in it."""
        mean, cohort = self.mean, self._cohort(plan)
        passages = cohort.passages(plan, mean, self.events)
        weights = stage_weights(cohort, passages, mean)
        self.overlaps = cohort.overlaps(plan, mean, passages)
        self.reach = {c.step.node: c.reach for passage in passages for c in passage.chances}
        self.weight = cohort.weight * (weights[-1] if weights else 1)
        stacked = cohort.reweighting.models.study if cohort.reweighting else cohort.units

        def average(values: Floats) -> Linearized:
            value, influence = doubly_robust(cohort, passages, weights, mean, values, plan.basis)
            return self.setting.linearized(value, influence, stacked.cluster)

        outcome = outcome_values(cohort.units, mean)
        if plan.subgroup == set(mean.given):
            found = average(outcome)
        elif (inside := 1.0 * cohort.units.matching(mean.given)) @ self.weight:
            found = average(outcome * inside).over(average(inside))
            self.weight = self.weight * inside
        else:
            raise InputError(f"{self.study.source}: no row meets the conditions of {mean}.")
        if self.is_share:
            found = found.as_share(effective_size(self.weight))
        return found, self.weight

    def crude(self) -> Linearized | None:
        """The plain mean of the complete units that have the query's values, if there are some."""
        study, mean = self.study, self.mean
        complete = study.all_one(self.setting.selection) & ~np.isnan(self.outcome)
        complete &= study.matching(mean.given)
        complete &= bounds.following(self.graph, study, mean, self.events, self.reach)
        rows = np.flatnonzero(complete)
        if not len(rows) or not np.ptp(study.cluster[rows]):
            return None
        weight = study.weight[rows] / study.weight[rows].sum()
        value = float(weight @ self.outcome[rows])
        influence = weight * (self.outcome[rows] - value) / np.sqrt(1 - weight)
        found = self.setting.linearized(value, influence, study.cluster[rows])
        return found.as_share(effective_size(weight)) if self.is_share else found

    def free_bounds(self) -> Range:
        """The bounds that assume nothing."""
        share = self.setting.share_in_table
        return bounds.free_bounds(
            self.graph, self.study, self.mean, self.events, self.limits, share
        )

    def bounds(self) -> tuple[Range, Callable[[float], Range] | None]:
        """The bounds with no limit on hidden bias and, if it can be limited, those for each Γ."""
        widest, plan = self.free_bounds(), self.relaxed
        if not plan:
            return widest, None
        cohort = self._cohort(plan)
        treatments = {step.node for step in plan.steps if not step.is_indicator}
        if not treatments <= cohort.models.levels.keys():
            return widest, None
        passages = cohort.passages(plan, self.mean, self.events)
        self.overlaps = cohort.overlaps(plan, self.mean, passages)
        outcome = outcome_values(cohort.units, self.mean)
        adjusts = plan.basis or self.setting.selection or plan.leaks < len(plan.steps)
        if adjusts and not plan.keeping_leaks:
            adjusted = bounds.adjusted_bounds(cohort, passages, outcome, self.limits)
            widest = bounds.narrowed(widest, adjusted)
        if not (limited := bounds.gamma_bounds(plan, cohort, passages, outcome)):
            return widest, None
        return widest, lambda gamma: bounds.narrowed(widest, limited(gamma))

    def explanations(self, gamma: float | None, narrows: bool) -> list[str]:
        """Why there are only bounds, what would help, and what the bounds assume."""
        setting, checked = self.setting, self.checked
        notes = [checked.reason, *checked.advice] if checked.verdict != "recoverable" else []
        marked = [node for node, on in setting.graph.nodes(data="external") if on]
        if marked and setting.selection and not setting.has_population:
            notes.append(
                f"No external data on {brief(marked)} were given: see external (--external)."
            )
        if not setting.share_in_table:
            notes.append("If you know the share of rows that were kept, give it as kept (--kept).")
        if not self.is_share and not setting.outcome_range:
            notes.append(
                f"The bounds take {self.mean.outcome} to lie from {self.limits[0]:g} to"
                f" {self.limits[1]:g}, as it does where it was seen (--outcome-range)."
            )
        if not narrows or not self.relaxed:
            return notes + ["Γ cannot narrow these bounds: no weights lead to the query."] * bool(
                gamma
            )
        leaking = [step for step in self.relaxed.steps if step.leaks]
        kept = [*sorted(self.relaxed.kept, key=str)] if self.relaxed.keeping_leaks else []
        if seen := kept + [step.node for step in leaking if step.is_indicator]:
            notes.append(
                f"For {brief(seen)}, Γ lets a unit's weight be multiplied by anything from 1 to Γ"
                " (Aronow and Lee)."
            )
        if treated := [step.node for step in leaking if not step.is_indicator]:
            notes.append(
                f"For {brief(treated)}, Γ lets what is hidden multiply or divide the odds of"
                " treatment by Γ (the marginal sensitivity model)."
            )
        if (biases := self.relaxed.leaks) > 2:
            notes.append(f"Γ applies {biases} times over, so even a small Γ gives wide bounds.")
        return notes
