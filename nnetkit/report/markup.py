"""HTML and SVG elements in which every plain string is escaped."""

from __future__ import annotations

from html import escape


class Markup(str):
    """Text that is markup already."""


def element(tag: str, *children: object, **attributes: object) -> Markup:
    """In an attribute's name, `_` stands for `-`, and one at the end is dropped."""
    pairs = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(_text(value))}"'
        for name, value in attributes.items()
    )
    inner = "".join(each if isinstance(each, Markup) else escape(_text(each)) for each in children)
    return Markup(f"<{tag}{pairs}>{inner}</{tag}>")


def svg(
    width: float, height: float, label: str, /, *children: Markup, **attributes: object
) -> Markup:
    box = f"0 0 {width:g} {height:g}"
    return element("svg", *children, viewBox=box, role="img", aria_label=label, **attributes)


def _text(value: object) -> str:
    return f"{round(value, 2):g}" if isinstance(value, float) else str(value)


def with_unit(value: float, unit: str) -> str:
    """As in 1.51 MB."""
    for prefix in ("", "k", "M", "G", "T"):
        if value < 999.5 or prefix == "T":
            break
        value /= 1000
    return f"{value:.3g} {prefix}{unit}"
