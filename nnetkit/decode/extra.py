"""The libraries of the `decode` extra, imported when they are first needed."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from nnetkit.base.errors import NnetkitError


def library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise NnetkitError(
            f"decoding needs the package {name.replace('_', '-')} ({error}); "
            "run: pip install 'nnetkit[decode]'"
        ) from None
