"""Whatever users call a policy, as one function of encoded histories."""

import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from causalgcrl.arrays import Floats, Numbers
from causalgcrl.data.goal import Goal
from causalgcrl.data.history import History
from causalgcrl.data.schema import Schema
from causalgcrl.errors import InputError, brief
from causalgcrl.policies.base import Policy
from causalgcrl.policies.saving import load_policy

Act = Callable[[History, Floats | None, int], Floats]
"""From encoded histories, encoded goals and the steps that remain, to encoded actions."""


def actor(policy: Any, schema: Schema, goal: Goal, *, sampled: bool = False) -> Act:
    """Adapt a policy. It sees states and goals, and gives actions, as the log spelled them."""
    if isinstance(policy, os.PathLike) or str(policy).endswith(".safetensors"):
        policy = load_policy(policy)
    if hasattr(policy, "act"):
        if not _takes(policy.act, None, goal=None, remaining=None):
            raise InputError(
                "The policy's act does not take (history, goal, remaining). Pass a function of "
                "the states, or of the states and the goals, in its place."
            )
        choose = _acting(policy, schema)
    elif hasattr(policy, "predict"):
        choose = _predicting(policy, schema, sampled)
    elif callable(policy):
        choose = _calling(policy, schema, sampled)
    else:
        fixed = policy.split(",") if isinstance(policy, str) else policy
        choose = lambda history, *_: np.tile(np.array(fixed, object), (len(history), 1))  # noqa: E731

    def act(history: History, goals: Floats | None, remaining: int) -> Floats:
        states = history.states[:, :, : len(schema.state_names)]
        spelled = None if goals is None else schema.decode(goals, goal.names)
        return _checked(
            choose(History(states, history.actions), spelled, remaining), schema, len(states)
        )

    return act


def _acting(policy: Any, schema: Schema) -> Callable[..., Any]:
    """Our own policies know their columns by name, whatever order this log has them in."""
    own = policy.schema_ if isinstance(policy, Policy) and hasattr(policy, "schema_") else schema
    names = (own.state_names, schema.state_names), (own.action_names, schema.action_names)
    if missing := [name for wanted, present in names for name in wanted if name not in present]:
        raise InputError(f"The log lacks {brief(missing)}, which the policy was fitted on.")
    states, actions = (slice(None) if a == b else [b.index(name) for name in a] for a, b in names)
    own_goal = getattr(policy, "goal_", None)

    def choose(history: History, goals: Numbers | None, remaining: int) -> Any:
        spelled = History(
            schema.decode(history.states[:, :, states], own.state_names),
            schema.decode(history.actions[:, :, actions], own.action_names),
        )
        if isinstance(own_goal, Goal) and goals is not None:
            asked = ("return",) if goals.shape[1] != len(schema.goal_names) else schema.goal_names
            if set(own_goal.names) == set(asked):
                goals = goals[:, [asked.index(name) for name in own_goal.names]]
        chosen = np.asarray(policy.act(spelled, goal=goals, remaining=remaining))
        return chosen if isinstance(actions, slice) else chosen[:, np.argsort(actions)]

    return choose


def _predicting(model: Any, schema: Schema, sampled: bool) -> Callable[..., Any]:
    """Stable-Baselines3's models have an observation space. d3rlpy's and others take arrays."""
    space = getattr(model, "observation_space", None)

    def choose(history: History, goals: Numbers | None, _: int) -> Any:
        states = _current(history, schema)
        if space is None:
            method = (
                model.sample_action
                if sampled and hasattr(model, "sample_action")
                else model.predict
            )
            return method(states if states.dtype == object else states.astype(np.float32))
        return model.predict(_observed(space, states, goals, schema), deterministic=not sampled)[0]

    return choose


def _observed(space: Any, states: Numbers, goals: Numbers | None, schema: Schema) -> Any:
    """States in the shape of a Gymnasium space. A dictionary's keys are found in column names."""

    def shaped(part: Any, values: Numbers | None, key: str) -> Numbers:
        if values is None or values.shape[1] != int(np.prod(part.shape)):
            raise InputError(f"The log's columns do not fit the model's {key}, {part}.")
        return values.reshape(len(values), *part.shape).astype(part.dtype)

    if not hasattr(space, "keys"):
        return shaped(space, states, "observations")
    names, parts = schema.state_names, {}
    for key, part in space.items():
        named = [j for j, name in enumerate(names) if key in name.split(".")]
        if not named and key == "achieved_goal":
            named = [names.index(name) for name in schema.goal_names if name in names]
        values = goals if key == "desired_goal" else states[:, named] if named else states
        parts[key] = shaped(part, values, key)
    return parts


def _calling(function: Any, schema: Schema, sampled: bool) -> Callable[..., Any]:
    """A torch module gets a tensor. One score for each discrete action is taken for its logit."""
    torch, table, rng = sys.modules.get("torch"), schema.action_table, np.random.default_rng(0)
    is_module = bool(torch and isinstance(function, torch.nn.Module))
    declared = function.forward if is_module else function
    count = next((n for n in (1, 2, 3) if _takes(declared, *[None] * n)), 1)

    def choose(history: History, goals: Numbers | None, remaining: int) -> Any:
        states = _current(history, schema)
        if count > 1 and goals is None:
            raise InputError("The policy takes a goal, and this log has none. Give a target.")
        inputs = [states, goals, np.full((len(states), 1), remaining)][:count]
        chosen = _forward(function, inputs, sampled) if is_module else np.asarray(function(*inputs))
        if table is None or chosen.shape[1:] != (len(table),) or len(table) == table.shape[1]:
            return chosen
        if sampled:
            shares = np.allclose(chosen.sum(axis=1), 1) and (chosen >= 0).all()
            chosen = (np.log(chosen + 1e-300) if shares else chosen) + rng.gumbel(size=chosen.shape)
        return schema.decode(table[chosen.argmax(axis=1)], schema.action_names)

    return choose


def _takes(function: Any, *arguments: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except (TypeError, ValueError):
        return False
    return True


def _forward(module: Any, inputs: list[Any], sampled: bool) -> Any:
    """A torch module's output. A distribution gives its logits, or else its mean or a draw."""
    import torch

    like = next(module.parameters(), torch.zeros(0))
    try:
        with torch.no_grad():
            found = module(*(torch.tensor(values).to(like) for values in inputs))
    except RuntimeError as error:
        raise InputError(
            f"The policy failed on inputs of shape {brief(x.shape for x in inputs)}: {error}. To"
            " be given the goal too, write its forward(states, goals)."
        ) from error
    if isinstance(found, torch.distributions.Categorical):
        found = found.logits
    elif isinstance(found, torch.distributions.Distribution):
        found = found.sample() if sampled else found.mean
    return found.cpu().numpy()


def _current(history: History, schema: Schema) -> Numbers:
    return schema.decode(history.states[:, -1].copy(), schema.state_names)


def _checked(chosen: Any, schema: Schema, n: int) -> Floats:
    names, given = schema.action_names, np.asarray(chosen)
    if given.size != n * len(names) or given.shape[0] != n:
        raise InputError(
            f"The policy gave actions of shape {given.shape} for {n} states. Give a value for "
            f"{brief(names)} in each of {n} rows."
        )
    actions = schema.encode(given.reshape(n, len(names)), names, strict=True)
    if not np.isfinite(actions).all():
        raise InputError("The policy gave an action that is not a finite number.")
    if schema.action_table is not None:  # Single precision must not make a dose a stranger.
        for j, levels in enumerate(map(np.unique, schema.action_table.T)):
            nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, actions[:, j])]
            snapped = np.where(np.isclose(nearest, actions[:, j], 1e-6, 0), nearest, actions[:, j])
            actions = np.column_stack([actions[:, :j], snapped, actions[:, j + 1 :]])
    return actions
