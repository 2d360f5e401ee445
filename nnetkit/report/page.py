"""One HTML page about a program. It has no scripts, and loads nothing."""

from __future__ import annotations

from importlib.resources import files
from itertools import islice

from nnetkit.base.errors import NnetkitError
from nnetkit.computation.listing import listing
from nnetkit.computation.program import Program
from nnetkit.nnet.network import Nnet
from nnetkit.report.drawing import printable
from nnetkit.report.graph import network_boxes, network_drawing
from nnetkit.report.lifetimes import lifetime_chart
from nnetkit.report.markup import Markup, element, with_unit
from nnetkit.report.pass_tables import gains_table, steps_table
from nnetkit.report.stats import program_stats

_MOST_LINES = 5000
_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


def html_page(program: Program, name: str) -> str:
    nnet, name, stats = program.model.nnet, printable(name), program_stats(program)
    style = Markup(files("nnetkit.report").joinpath("page.css").read_text("utf-8"))
    body = element(
        "body",
        element("h1", name),
        _figures(stats),
        _section("Optimizer passes", *_passes(program)),
        _section(
            "Matrix lifetimes",
            _note(
                "The bytes that Kaldi holds after each command, with a dashed line at the memory "
                "of a run here. Below them, a bar from each allocation to its release."
            ),
            _legend(value="values", deriv="derivatives"),
            lifetime_chart(nnet, program.computation, stats["arena-bytes"]),
        ),
        _section("Network", *_network(nnet)),
        _section("Computation", _listing(program)),
    )
    head = element("head", _HEAD, element("title", f"{name} - nnetkit"), element("style", style))
    return f"<!DOCTYPE html>\n{element('html', head, body, lang='en')}"


def _section(title: str, *parts: Markup) -> Markup:
    return element("section", element("h2", title), *parts)


def _note(text: str) -> Markup:
    return element("p", text, class_="note")


def _legend(**labels: str) -> Markup:
    keys = [element("span", text, class_=f"key {kind}") for kind, text in labels.items()]
    return element("p", *keys, class_="note")


def _network(nnet: Nnet) -> list[Markup]:
    """Its picture, or else the reason why there is none and a table of its nodes."""
    try:
        svg_file = network_drawing(nnet).render("svg").decode()
    except NnetkitError as reason:
        rows = [
            element("tr", *(element("td", text) for text in (box.name, box.caption, box.detail)))
            for box in network_boxes(nnet)
        ]
        table = element("table", *rows, class_="nodes")
        return [_note(f"There is no picture: {reason}"), element("div", table, class_="panel")]
    picture = Markup(svg_file[svg_file.index("<svg") :])  # without the XML declarations
    return [
        _note("Arrows carry offsets in time. Point at a box to see what it reads."),
        _legend(input="input", trained="trainable", fixed="fixed", output="output"),
        element("div", picture, class_="panel network", tabindex=0),
    ]


def _figures(stats: dict[str, int]) -> Markup:
    figures = {
        "commands": f"{stats['commands']:,}",
        "matrices": f"{stats['matrices']:,}",
        "memory of a run": with_unit(stats["arena-bytes"], "B"),
        "memory in Kaldi": with_unit(stats["peak-bytes"], "B"),
        "in matrix products": with_unit(stats["flops"], "FLOP"),
        "parameters": f"{stats['parameters']:,}",
        "output rows": f"{stats['output-rows']:,}",
    }
    cards = [
        element("div", element("b", value), element("span", label))
        for label, value in figures.items()
    ]
    return element("div", *cards, class_="figures")


def _passes(program: Program) -> list[Markup]:
    if not program.passes:
        return [_note("This program has not been optimized. Pipe it through nnet-optimize.")]
    steps = element("summary", "Step by step"), steps_table(program.passes)
    return [
        _note(
            "What the optimizer ends with when a pass is off → when it is on. A run's memory is "
            "its arena, beside the model. Kaldi builds each splice and gives each matrix its own "
            "memory, so there a pass can save more."
        ),
        gains_table(program.passes, program.gain),
        element("details", *steps),
    ]


def _listing(program: Program) -> Markup:
    lines = list(islice(listing(program.model.nnet, program.computation), _MOST_LINES + 1))
    if len(lines) > _MOST_LINES:
        lines[-1] = "... nnet-show --format=text lists the rest"
    text = element("pre", "\n".join(map(printable, lines)), class_="panel")
    return element("details", element("summary", "Matrices and commands"), text)
