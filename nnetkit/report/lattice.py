"""A lattice as a list of arcs, as figures and as a picture."""

from __future__ import annotations

from typing import Any

import numpy as np

from nnetkit.fst.symbols import Symbols
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.paths import best_path
from nnetkit.lattice.times import depth_per_frame, state_times
from nnetkit.report.drawing import Drawing, printable
from nnetkit.report.markup import Markup, element

_ON_BEST_PATH = {"color": "#c2410c", "fontcolor": "#c2410c", "penwidth": 2.5, "weight": 10}


class LatticeView:
    def __init__(self, lattice: CompactLattice, symbols: Symbols | None) -> None:
        self._lattice, self._symbols = lattice, symbols
        self._times = state_times(lattice).tolist()
        self._final_states = np.flatnonzero(np.isfinite(lattice.finals["graph_cost"])).tolist()

    def _name(self, word: int) -> str:
        if not word:
            return "<eps>"
        return printable(self._symbols.look_up([word])[0]) if self._symbols else str(word)

    def listing(self) -> list[str]:
        def line(source: int, target: object, name: str, weight: Any) -> str:
            start = self._times[source]
            frames = f"{start}-{start + weight['length']}"
            costs = f"{weight['graph_cost']:g}\t{weight['acoustic_cost']:g}"
            return f"{source}\t{target}\t{name}\t{frames}\t{costs}"

        arcs, finals = self._lattice.arcs, self._lattice.finals
        return [
            "from\tto\tword\tframes\tgraph\tacoustic",
            *(line(arc["source"], arc["target"], self._name(arc["word"]), arc) for arc in arcs),
            *(line(state, "end", "", finals[state]) for state in self._final_states),
        ]

    def stats(self) -> dict[str, object]:
        depths, best = depth_per_frame(self._lattice), best_path(self._lattice)
        return {
            "states": self._lattice.num_states,
            "arcs": len(self._lattice.arcs),
            "frames": len(depths),
            "depth": f"{depths.sum() / max(len(depths), 1):.2f}",
            "best-path": " ".join(map(self._name, best.words)) if best else "",
            "best-cost": f"{best.graph_cost + best.acoustic_cost:g}" if best else "inf",
        }

    def drawing(self) -> Drawing:
        """A state shows its frame, and an arc its word and its cost. The best path stands out."""
        drawing = Drawing("lattice", rankdir="LR")
        final_costs = {state: _cost(self._lattice.finals[state]) for state in self._final_states}
        for state, time in enumerate(self._times):
            if state in final_costs:
                drawing.node(state, label=f"{time}\n{final_costs[state]}", shape="doublecircle")
            else:
                drawing.node(state, label=time, shape="circle")
        best_arcs = self._best_arcs()
        for number, arc in enumerate(self._lattice.arcs):
            style = _ON_BEST_PATH if number in best_arcs else {}
            label = f"{self._name(arc['word'])} / {_cost(arc)}"
            drawing.edge(arc["source"], arc["target"], label=label, **style)
        return drawing

    def _best_arcs(self) -> set[int]:
        """With each arc's number as its word, the words of the best path are its arcs."""
        arcs = self._lattice.arcs.copy()
        arcs["word"] = np.arange(len(arcs)) + 1
        best = best_path(self._lattice._replace(arcs=arcs))
        return {word - 1 for word in best.words} if best else set()

    def html_page(self, key: str) -> str:
        svg_file = self.drawing().render("svg").decode()
        picture = Markup(svg_file[svg_file.index("<svg") :])  # without the XML declarations
        figures = "; ".join(f"{name}: {value}" for name, value in self.stats().items())
        head = element("head", Markup('<meta charset="utf-8">'), element("title", printable(key)))
        body = element("body", element("h1", printable(key)), element("p", figures), picture)
        return f"<!DOCTYPE html>\n{element('html', head, body, lang='en')}"


def _cost(weight: Any) -> str:
    return f"{float(weight['graph_cost']) + float(weight['acoustic_cost']):.1f}"
