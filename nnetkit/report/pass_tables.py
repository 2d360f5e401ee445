"""The optimizer's passes on a program's page: what each gains, and what each step changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nnetkit.computation.summary import NOT_MEASURED, Gain, PassEffect, Size
from nnetkit.report.drawing import printable
from nnetkit.report.markup import Markup, element, with_unit


def gains_table(passes: Sequence[PassEffect], in_all: Gain | None) -> Markup:
    titles = ("Pass", "Changes", "Commands", "Matrices", "Memory of a run", "Memory in Kaldi")
    rows = [element("tr", *(element("th", title) for title in titles))]
    for effect in passes:
        if effect.gain:
            cells = list(_gain_cells(effect.gain))
        else:
            why = "not compared" if effect.changes else "no change"
            cells = [element("td", why, colspan=4, class_="idle")]
        name, changes = element("th", printable(effect.name), scope="row"), f"{effect.changes:,}"
        kind = "active" if effect.changes else "idle"
        rows.append(element("tr", name, element("td", changes), *cells, class_=kind))
        if effect.notes:
            items = (element("li", f"It {printable(note)}.") for note in effect.notes)
            notes = element("td", element("ul", *items), colspan=len(titles))
            rows.append(element("tr", notes, class_="notes"))
    if in_all:
        cells = [element("th", "All passes", scope="row"), element("td"), *_gain_cells(in_all)]
        rows.append(element("tr", *cells, class_="total"))
    return element("div", element("table", *rows, class_="gains"), class_="wide")


def _gain_cells(gain: Gain) -> Iterator[Markup]:
    for field, off, on in zip(gain.off._fields, *gain):
        old, new = (with_unit(n, "B") if field.endswith("bytes") else f"{n:,}" for n in (off, on))
        if off == NOT_MEASURED:
            yield element("td", new)
        elif old == new:
            yield element("td", "the same", class_="idle")
        else:
            yield element("td", f"{old} → {new}", class_="up" if on > off else "down")


def steps_table(passes: Sequence[PassEffect]) -> Markup:
    first = passes[0].before
    highest = max(1, first.peak_bytes, *(effect.after.peak_bytes for effect in passes))

    def row(name: str, before: Size, after: Size, kind: str) -> Markup:
        cells = [element("th", printable(name), scope="row")]
        for old, new in zip(before, after):
            change = f"{new - old:+,}" if new != old else ""
            cells.append(element("td", f"{new:,}"))
            cells.append(element("td", change, class_="change " + ("up" if new > old else "down")))
        bar = element("div", class_="bar", style=f"width:{100 * after.peak_bytes / highest:.1f}%")
        return element("tr", *cells, element("td", bar, class_="bars"), class_=kind)

    titles = [element("th", "After")]
    for title in ("Commands", "Matrices", "Peak bytes in Kaldi"):
        titles += [element("th", title), element("td")]
    rows = [element("tr", *titles, element("td")), row("Compiling", first, first, "total")]
    for each in passes:
        rows.append(row(each.name, each.before, each.after, "active" if each.changes else "idle"))
    return element("div", element("table", *rows), class_="wide")
