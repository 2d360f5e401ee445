"""Praat's TextGrid, in its long text form."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from nnetkit.asr.results import Word


def textgrid(tiers: Mapping[str, Sequence[Word]], duration: float) -> str:
    span = ["xmin = 0", f"xmax = {_seconds(duration)}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, labels) in enumerate(tiers.items(), 1):
        intervals = list(_without_gaps(labels, duration))
        tier = ['class = "IntervalTier"', f"name = {_string(name)}", *span]
        tier.append(f"intervals: size = {len(intervals)}")
        for position, each in enumerate(intervals, 1):
            tier += [
                f"intervals [{position}]:",
                f"    xmin = {_seconds(each.start)}",
                f"    xmax = {_seconds(each.end)}",
                f"    text = {_string(each.text)}",
            ]
        lines += [f"    item [{number}]:", *(f"        {line}" for line in tier)]
    return "".join(f"{line}\n" for line in lines)


def _without_gaps(labels: Sequence[Word], duration: float) -> Iterator[Word]:
    """A tier covers all the time, and no more. The last frame may reach past the audio."""
    time, duration = 0.0, round(duration, 6)
    for label in labels:
        if label.start > time:
            yield Word("", time, label.start)
        time = min(label.end, duration)
        yield label._replace(end=time)
    if time < duration:
        yield Word("", time, duration)


def _seconds(time: float) -> str:
    return f"{time:.6f}".rstrip("0").rstrip(".")


def _string(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
