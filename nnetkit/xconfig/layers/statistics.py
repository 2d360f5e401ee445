"""The layer that pools means and standard deviations over a window of frames."""

from __future__ import annotations

import re

from nnetkit.xconfig.components import boolean, component
from nnetkit.xconfig.layer import Layer, LayerType
from nnetkit.xconfig.options import OPTIONAL_SIZE, Option
from nnetkit.xconfig.signals import Signal, call

_FRAMES = r"(-?[0-9]{1,9})"
_WINDOW = re.compile(rf"mean(\+stddev)?(\+count)?\({_FRAMES}:{_FRAMES}:{_FRAMES}:{_FRAMES}\)")
_CONFIG = Option(
    None,
    "mean[+stddev][+count](first:input-period:stats-period:last), as in mean+stddev(-99:3:9:99)",
    lambda text: text if _WINDOW.fullmatch(text) else None,
)


def _stats(layer: Layer) -> Signal:
    options, x = layer.options, layer.input
    stddev, count, *numbers = _WINDOW.findall(options["config"])[0]
    first, step, period, last = map(int, numbers)
    options.require(first <= 0 <= last, "config", "a window from at most 0 to at least 0")
    options.require(
        step > 0 and period > 0 and not (period % step or first % period or last % period),
        "config",
        "an input period that divides the stats period, which divides both ends of the window",
    )
    moments = x.dim * (2 if stddev else 1)
    dim = moments + bool(count)
    options.require(options.size("dim", dim) == dim, "dim", f"{dim}, for these statistics")
    extraction = component(
        "StatisticsExtraction",
        moments + 1,
        f"input-dim={x.dim} input-period={step} output-period={period}",
        boolean("include-variance", stddev),
    )
    pooling = component(
        "StatisticsPooling",
        dim,
        f"input-dim={moments + 1} input-period={period} left-context={-first} right-context={last}",
        f"num-log-count-features={dim - moments}",
        boolean("output-stddevs", stddev),
    )
    x = layer.add_named(f"{layer.name}-extraction-{-first}-{last}", extraction, x)
    x = layer.add_named(f"{layer.name}-pooling-{-first}-{last}", pooling, x)
    return call("Round", dim, x, period)


TYPES = {"stats-layer": LayerType(_stats, {"dim": OPTIONAL_SIZE, "config": _CONFIG})}
