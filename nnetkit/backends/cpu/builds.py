"""Chooses among the builds of the kernel source."""

from __future__ import annotations

import os
from typing import NamedTuple

from nnetkit.backends.cpu._engine import supported_builds
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted

PRECISIONS = ("fp32", "bf16", "int8")


class Build(NamedTuple):
    number: int
    isa: str
    precision: str
    name: str


def available_builds() -> list[Build]:
    """Those that this CPU can run, best first."""
    return [Build(*each) for each in supported_builds()]


def available_isas() -> list[str]:
    """The instruction sets that this CPU can run, best first."""
    return [build.isa for build in available_builds() if build.precision == "fp32"]


def choose_isa(isa: str | None) -> str:
    """The one asked for, else the one that NNETKIT_ISA names, else the best."""
    isas = available_isas()
    wanted = isa or os.environ.get("NNETKIT_ISA") or isas[0]
    if wanted not in isas:
        raise NnetkitError(
            f"{'' if isa else 'NNETKIT_ISA: '}{quoted(wanted)} is not an instruction set that "
            f"this CPU can run; choose from {', '.join(isas)}"
        )
    return wanted


def pairs_rows() -> bool:
    """Winograd's pairs are on, unless someone wants to measure what they save."""
    wanted = os.environ.get("NNETKIT_PAIR_ROWS") or "on"
    if wanted not in ("on", "off"):
        raise NnetkitError(f"NNETKIT_PAIR_ROWS must be on or off, not {quoted(wanted)}")
    return wanted == "on"


def choose_build(isa: str, precision: str) -> Build:
    if precision not in PRECISIONS:
        raise NnetkitError(
            f"unknown precision {quoted(precision)}; choose from {', '.join(PRECISIONS)}"
        )
    for build in available_builds():
        if (build.isa, build.precision) == (isa, precision):
            return build
    log.warn(f"no {precision} instructions with {isa} on this CPU; falling back to fp32")
    return choose_build(isa, "fp32")
