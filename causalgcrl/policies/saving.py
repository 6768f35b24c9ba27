"""The one format for saved policies: a safetensors file, whose arrays a JSON header describes.

The header holds `version`, `policy` (see `packing`) and `checksum`, a SHA-256 digest of that
description and of every array. Version 1 held only the deep learners, and had no checksum.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from causalgcrl.arrays import Numbers
from causalgcrl.errors import InputError
from causalgcrl.files import PathLike, replacing
from causalgcrl.policies.packing import pack, saveable_class, unpack

if TYPE_CHECKING:
    from causalgcrl.policies.base import Policy

FORMAT, VERSION = "causalgcrl-policy", 2
DAMAGE = SafetensorError, AttributeError, LookupError, RuntimeError, TypeError, ValueError


def save_policy(policy: Policy, path: PathLike) -> None:
    """Write a policy. A failure leaves the old file.

    Parameters
    ----------
    policy : Policy
        A fitted policy.
    path : path-like
        The file to write.
    """
    described, arrays = pack(policy)
    header = {"version": VERSION, "policy": described, "checksum": _checksum(described, arrays)}
    with replacing(path) as scratch:
        scratch.write_bytes(save(arrays, {FORMAT: json.dumps(header)}))


def load_policy(path: PathLike, *, device: str | None = None) -> Policy:
    """The policy that `save` wrote, ready to act. Nothing in the file is run.

    Parameters
    ----------
    path : path-like
        The file to read.
    device : str, optional
        Where a policy that needs torch runs. By default, a CUDA GPU where there is one.
    """
    try:
        with safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {})[FORMAT])
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (no mapping)
        if header["version"] == 1:
            policy = saveable_class(f"causalgcrl.{header['method']}")._of_version_1(header, arrays)
        elif header["version"] != VERSION:
            raise InputError(
                f"{path} has format version {header['version']}, and this causalgcrl reads up to "
                f"version {VERSION}. Load it with the release that saved it."
            )
        elif header["checksum"] != _checksum(header["policy"], arrays):
            raise ValueError("its checksum does not match")
        else:
            policy = unpack(header["policy"], arrays)
        policy._need_fit()
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot read this file ({error}). Check the path.") from error
    except DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not a saved policy ({error}). Give a file written by `save`."
        ) from error
    if hasattr(policy, "_move"):
        policy._move(device)
    return policy  # type: ignore[no-any-return]


def _checksum(described: Any, arrays: Mapping[str, Numbers]) -> str:
    digest = hashlib.sha256(json.dumps(described).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
