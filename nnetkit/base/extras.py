"""Libraries that only some tools need."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from nnetkit.base.errors import NnetkitError


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise NnetkitError(
            f"this needs {module}, which cannot be imported ({error}); "
            f"run: pip install 'nnetkit[{extra}]'"
        ) from None
