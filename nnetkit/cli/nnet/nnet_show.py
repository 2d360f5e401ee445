from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from nnetkit.base.errors import NnetkitError, UsageError, located, quoted
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.computation.program import Program, read_program
from nnetkit.computation.summary import describe_passes
from nnetkit.io.files import input_name, is_specifier, open_output
from nnetkit.io.text import encode_text
from nnetkit.report.drawing import Drawing


@dataclass
class Options:
    format: str = option(
        "text", "What to write", choices=("text", "stats", "passes", "dot", "svg", "html", "states")
    )
    key: str = option("", "Which lattice of a table to show; by default the first")
    word_symbol_table: str = option("", "A words.txt, to name the words of a lattice")
    acoustic_scale: float = option(1.0, "Multiply a lattice's acoustic costs by this")


@tool(
    usage="<program or lattice-rspecifier>",
    example="nnet-compile final.mdl - | nnet-optimize - - | nnet-show --format=html - > page.html",
    arguments=1,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Describe a program, or a lattice of a table such as ark:1.lats, on standard output.

    text   the matrices and the commands, or the lattice's arcs
    stats  `key: value` lines; of a program, among them commands, matrices, flops, arena-bytes
           (the memory of a run) and peak-bytes (that of a run in Kaldi)
    passes what nnet-optimize logged about each pass
    dot    the network's graph or the lattice, for Graphviz
    svg    the same as a picture; it needs nnetkit[plot]
    html   one offline page: the lattice's picture, or each pass's gain, the matrices' lifetimes
           and the graph, which is a picture with nnetkit[plot] installed and otherwise a table
    states the RnnState record of each back edge of a looped program
    """
    if is_specifier(arguments[0]):
        lines = _lattice_lines(arguments[0], options)
    else:
        program, name = read_program(arguments[0]), input_name(arguments[0])
        with located(name):
            lines = _program_lines(program, name, options.format)
    with open_output("-") as stream:
        stream.writelines(encode_text(f"{line}\n") for line in lines)


def _lattice_lines(rspecifier: str, options: Options) -> Iterable[str]:
    from nnetkit.fst.symbols import read_symbols
    from nnetkit.io.tables import TableReader
    from nnetkit.lattice.edits import scale
    from nnetkit.lattice.files import COMPACT_LATTICE
    from nnetkit.report.lattice import LatticeView

    if options.format in ("passes", "states"):
        raise UsageError(f"--format={options.format} is for programs, not for lattices")
    symbols = read_symbols(options.word_symbol_table) if options.word_symbol_table else None
    with TableReader(rspecifier, COMPACT_LATTICE) as table:
        found = next((entry for entry in table if options.key in ("", entry[0])), None)
    if found is None:
        which = f"no entry for {quoted(options.key)}" if options.key else "no lattice"
        raise NnetkitError(f"{table.name} has {which}")
    key, lattice = found
    with located(f"{table.name}, key {quoted(key)}"):
        view = LatticeView(scale(lattice, acoustic=options.acoustic_scale), symbols)
        if options.format == "text":
            return view.listing()
        if options.format == "stats":
            return [f"{name}: {value}" for name, value in view.stats().items()]
        if options.format == "html":
            return [view.html_page(key)]
        return _picture_lines(view.drawing(), options.format)


def _picture_lines(drawing: Drawing, form: str) -> Iterable[str]:
    return drawing.dot_lines() if form == "dot" else drawing.render("svg").decode().splitlines()


def _program_lines(program: Program, name: str, form: str) -> Iterable[str]:
    if form == "text":
        from nnetkit.computation.listing import listing

        return listing(program.model.nnet, program.computation)
    if form == "stats":
        from nnetkit.report.stats import command_counts, program_stats

        counts = {f"count-of-{kind}": count for kind, count in command_counts(program).items()}
        return [f"{key}: {value}" for key, value in (program_stats(program) | counts).items()]
    if form == "passes":
        return describe_passes(program.passes, program.gain)
    if form == "states":
        from nnetkit.export.loop_states import loop_states

        return map(repr, loop_states(program))
    if form in ("dot", "svg"):
        from nnetkit.report.graph import network_drawing

        return _picture_lines(network_drawing(program.model.nnet), form)
    from nnetkit.report.page import html_page

    return [html_page(program, name)]
