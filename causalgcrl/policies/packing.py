"""Objects as JSON beside arrays, and back. Only data and the classes in `saveable` pass."""

from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.arrays import Numbers
from causalgcrl.errors import InputError, require
from causalgcrl.policies.saveable import CLASSES


def _tensor(array: Numbers) -> Any:
    require("torch", "deep")
    return import_module("torch").tensor(array)


def _booster(model: Numbers) -> Any:
    return import_module("xgboost").Booster(model_file=bytearray(model))


def _generator(state: dict[str, Any]) -> np.random.Generator:
    rng = np.random.default_rng(0)
    rng.bit_generator.state = state
    return rng


def _sparse(*parts: Any) -> Any:
    matrix = import_module("scipy.sparse").csr_array(parts[:3], shape=parts[3])
    matrix.check_format()
    return matrix


def _spline(knots: Numbers, weights: Numbers, degree: int, extrapolate: Any) -> Any:
    """scipy's own checks refuse the spline that scikit-learn gives a constant column."""
    if degree < 0 or knots.shape != (len(weights) + degree + 1,) or len(weights) <= degree:
        raise ValueError("a spline's knots do not fit its weights")
    spline = import_module("scipy.interpolate").BSpline
    return spline.construct_fast(knots, weights, degree, extrapolate)


def _frame(names: list[Any], columns: list[Numbers], index: list[Any], label: Any) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(columns)), index=pd.Index(index, name=label))
    return frame.set_axis(names, axis=1)


ONLY_FOR_FITTING = "numpy.RandomState", "sklearn.AdamOptimizer", "sklearn.SGDOptimizer"
FOREIGN: dict[str, tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "builtins.tuple": (list, lambda *items: items),
    "builtins.dict": (lambda d: [list(pair) for pair in d.items()], lambda *pairs: dict(pairs)),
    "numpy.ndarray": (
        lambda a: [a.ravel().tolist(), a.shape],
        lambda items, shape: np.fromiter(items, object).reshape(shape),
    ),
    "numpy.Generator": (lambda rng: [rng.bit_generator.state], _generator),
    "pandas.DataFrame": (
        lambda f: [list(f), [c.to_numpy() for _, c in f.items()], list(f.index), f.index.name],
        _frame,
    ),
    "scipy.BSpline": (
        lambda spline: [spline.t, spline.c, spline.k, spline.extrapolate],
        _spline,
    ),
    "scipy.csr_array": (lambda m: [m.data, m.indices, m.indptr, m.shape], _sparse),
    **dict.fromkeys(ONLY_FOR_FITTING, (lambda _: [], lambda: None)),
    "torch.Tensor": (lambda tensor: [tensor.detach().cpu().numpy()], _tensor),
    "xgboost.Booster": (lambda model: [np.frombuffer(model.save_raw(), np.uint8)], _booster),
}
"""For other libraries' types: how to take one apart, and how to build it from those parts."""


def pack(root: object) -> tuple[Any, dict[str, Numbers]]:
    """A JSON value that describes an object, and the arrays that it refers to.

    Parameters
    ----------
    root : object
        What to describe. An object that it holds twice is described once.
    """
    arrays: dict[str, Numbers] = {}
    met: dict[int, tuple[int, object]] = {}  # Holding each object keeps its id its own.

    def packed(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if type(value) is list:
            return [packed(item) for item in value]
        if id(value) in met:
            return {"same": met[id(value)][0]}
        kind = type(value)
        name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            arrays[key := str(len(arrays))] = np.array(value, order="C")
            return {"array": key}
        if name in FOREIGN:
            return {"type": name, "parts": packed(FOREIGN[name][0](value))}
        if name not in CLASSES or kind is not saveable_class(name):
            raise InputError(
                f"This policy holds a {kind.__name__}, which cannot be saved as plain data. "
                'Fit it with a named learner, such as "glm" or "boosting".'
            )
        if isinstance(value, tuple):
            return {"class": name, "fields": packed(list(value))}
        met[id(value)] = number, _ = len(met), value
        state = {key: packed(part) for key, part in _state(value).items()}
        return {"class": name, "number": number, "state": state}

    return packed(root), arrays


def unpack(root: Any, arrays: Mapping[str, Numbers]) -> Any:
    """The inverse of `pack`.

    Parameters
    ----------
    root : JSON value
        The description.
    arrays : mapping
        The arrays that it refers to.
    """
    met: dict[int, object] = {}

    def unpacked(node: Any) -> Any:
        if isinstance(node, list):
            return [unpacked(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return arrays[node["array"]]
        if "same" in node:
            return met[node["same"]]
        if "type" in node:
            return FOREIGN[node["type"]][1](*unpacked(node["parts"]))
        kind = saveable_class(node["class"])
        if issubclass(kind, tuple):
            return kind(*unpacked(node["fields"]))
        value = met[node["number"]] = object.__new__(kind)
        state = {key: unpacked(part) for key, part in node["state"].items()}
        if hasattr(kind, "_restore"):
            value._restore(state)
            return value
        for key, part in state.items():
            if key.startswith("__"):
                raise ValueError(f"{key} is no attribute of {kind.__name__}")
            object.__setattr__(value, key, part)
        return value

    return unpacked(root)


def saveable_class(name: str) -> Any:
    """The listed class of a name.

    Parameters
    ----------
    name : str
        A key of `saveable.CLASSES`.
    """
    return getattr(import_module(CLASSES[name]), name.partition(".")[2])


def _state(value: Any) -> dict[str, Any]:
    """An object's attributes, less those that it can work out again."""
    if hasattr(value, "_saved"):
        return dict(value._saved())
    kind = type(value)
    slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
    names = [*getattr(value, "__dict__", ()), *slots]
    kept = (name for name in names if not isinstance(getattr(kind, name, None), cached_property))
    return {name: getattr(value, name) for name in kept}
