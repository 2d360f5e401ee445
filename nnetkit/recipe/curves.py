"""Learning curves, from the metrics of one or more runs."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.extras import import_extra
from nnetkit.io.files import open_output
from nnetkit.recipe.records import Record

FORMATS = ("png", "svg", "pdf")

_SETS = ("train", "valid")

Curve = list[tuple[float, float]]


def _as_float(name: str, value: float) -> float:
    try:
        return float(value)
    except OverflowError:
        raise NnetkitError(
            f"a value of {quoted(name)} is too large to draw; are the metrics damaged?"
        ) from None


def _panels(runs: Mapping[str, Sequence[Record]]) -> dict[str, dict[str, Curve]]:
    """`train_x` and `valid_x` are two curves in the panel `x`. The horizontal axis is `epoch`."""
    panels: dict[str, dict[str, Curve]] = defaultdict(lambda: defaultdict(list))
    for run, records in runs.items():
        for record in records:
            numbers = {
                name: _as_float(name, value)
                for name, value in record.items()
                if isinstance(value, int | float)
            }
            if "epoch" not in numbers:
                continue
            for name, value in numbers.items():
                data_set, _, measure = name.partition("_")
                if name == "learning_rate":
                    panels[name][run or "train"].append((numbers["epoch"], value))
                elif data_set in _SETS and measure:
                    panels[measure][f"{run} {data_set}".strip()].append((numbers["epoch"], value))
    return dict(sorted(panels.items(), key=lambda panel: panel[0] == "learning_rate"))


def draw_curves(runs: Mapping[str, Sequence[Record]], path: Path) -> None:
    kind, panels = path.suffix[1:].lower(), _panels(runs)
    if kind not in FORMATS:
        raise NnetkitError(f"cannot write {path}: its name must end in {', '.join(FORMATS)}")
    if not panels:
        raise NnetkitError(
            "there is nothing to draw: no line has epoch and a train_ or valid_ value"
        )
    figure = import_extra("matplotlib.figure", "plot").Figure((4.2 * len(panels), 3.4))
    figure.set_layout_engine("constrained")
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (measure, curves) in zip(all_axes, panels.items()):
        for label, points in curves.items():
            axes.plot(*zip(*points), marker=".", label=label.replace("$", r"\$"))
        values = [value for points in curves.values() for _, value in points]
        if min(values) > 0:
            axes.set_yscale("log")
        axes.set(xlabel="epoch", title=measure.replace("_", " ").replace("$", r"\$"))
        axes.grid(alpha=0.3)
        axes.legend()
    with open_output(os.fspath(path), False) as stream:
        figure.savefig(stream, format=kind, dpi=110)
