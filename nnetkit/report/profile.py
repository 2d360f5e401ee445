"""A table of where a plan's time went."""

from __future__ import annotations

from nnetkit.base.arrays import FloatArray
from nnetkit.plan.flops import flops
from nnetkit.plan.plan import Section


def profile_lines(section: Section, seconds: FloatArray, runs: int) -> list[str]:
    """One line for each component. What is fused into a product counts towards that product."""
    totals: dict[str, list[float]] = {}
    for primitive, label, time in zip(section.primitives, section.labels, seconds.tolist()):
        total = totals.setdefault(label, [0.0, 0.0])
        total[0] += time
        total[1] += runs * flops(primitive)
    whole = [sum(total[column] for total in totals.values()) for column in (0, 1)]
    width = max(map(len, ["layer", *totals]))
    lines = [f"{'layer':<{width}}  {'ms':>10}  {'share':>6}  {'GFLOP/s':>8}"]
    for label, (time, count) in [*totals.items(), ("total", whole)]:
        share = time / whole[0] if time else 0.0
        rate = f"{count / time / 1e9:.1f}" if count and time else "-"
        lines.append(f"{label:<{width}}  {time * 1e3:>10.3f}  {share:>6.1%}  {rate:>8}")
    return lines
