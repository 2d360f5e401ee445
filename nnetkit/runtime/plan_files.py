"""Keeps plans on disk, so that the many processes of a recipe compile each shape once.

The cache only saves time: whatever goes wrong with it, the plan is compiled anew.
"""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

import nnetkit
from nnetkit.nnet.config import config_lines
from nnetkit.nnet.network import Nnet
from nnetkit.plan.plan import Plan

MAX_BYTES = 256 << 20
_SUFFIX = ".plan"
_CODE_THAT_SHAPES_PLANS = (
    "compiler computation lowering nnet/components optimize optimize/passes plan runtime "
    "runtime/streaming train"
)


def cache_folder() -> str | None:
    chosen = os.environ.get("NNETKIT_CACHE")
    if chosen is not None:
        return None if chosen in ("", "off") else chosen
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(home, "nnetkit", "plans") if os.path.isabs(home) else None


@cache
def _code_version() -> str:
    """A checkout changes without a new version number, so the files' times count too."""
    root = os.path.dirname(nnetkit.__file__)
    times = [
        entry.stat().st_mtime_ns
        for folder in _CODE_THAT_SHAPES_PLANS.split()
        for entry in os.scandir(os.path.join(root, folder))
        if entry.is_file()
    ]
    return f"{nnetkit.__version__} {sum(times)}"


def _structure(value: Any) -> Any:
    """All that a component holds, but for the values that training changes.

    No plan has the values of tensors. The plan of a forward pass, which is all that is stored,
    asks of statistics and of the learning rate at most whether they are zero.
    """
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes() if value.dtype.kind != "f" else None
    if isinstance(value, list | tuple):
        return [_structure(each) for each in value]
    if isinstance(value, dict):
        return [(key, _structure(each)) for key, each in value.items()]
    if hasattr(value, "__dict__") and not isinstance(value, int):
        changing = ("learning_rate", *getattr(value, "statistic_names", ()))
        held = {
            name: bool(np.any(each)) if name in changing else each
            for name, each in vars(value).items()
        }
        return type(value).__name__, _structure(held)
    return value


def _digest(value: object) -> str:
    try:
        from _blake2 import blake2b  # hashlib's own, without the 3 ms of loading OpenSSL
    except ImportError:
        from hashlib import blake2b

    return blake2b(repr(value).encode(), digest_size=20).hexdigest()


def network_digest(nnet: Nnet) -> str:
    described = [config_lines(nnet), nnet.component_names, _structure(nnet.components)]
    return _digest([_code_version(), described])


def _path(folder: str, key: object) -> str:
    return os.path.join(folder, _digest(key) + _SUFFIX)


def load_plan(key: object) -> Plan | None:
    folder = cache_folder()
    if folder:
        with suppress(OSError), open(_path(folder, key), "rb") as file:
            from nnetkit.plan.encoding import decode_plan

            return decode_plan(file.read())
    return None


def store_plan(key: object, plan: Plan) -> None:
    folder = cache_folder()
    if not folder or any(section.noise for section in plan.sections):
        return
    from nnetkit.plan.encoding import encode_plan

    path = _path(folder, key)
    unfinished = f"{path}.{os.urandom(6).hex()}{_SUFFIX}"
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        with open(unfinished, "xb") as file:
            file.write(encode_plan(plan))
        os.replace(unfinished, path)
        _prune(folder)
    except OSError:
        with suppress(OSError):
            os.unlink(unfinished)


def _prune(folder: str) -> None:
    plans = [entry for entry in os.scandir(folder) if entry.name.endswith(_SUFFIX)]
    size = 0
    for entry in sorted(plans, key=lambda entry: -entry.stat().st_mtime):
        size += entry.stat().st_size
        if size > MAX_BYTES:
            os.unlink(entry.path)
