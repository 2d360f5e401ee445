from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from nnetkit.base.errors import located
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.computation.program import Program, read_program
from nnetkit.io.files import input_name, open_output
from nnetkit.io.text import encode_text


@dataclass
class Options:
    format: str = option(
        "text", "What to write", choices=("text", "stats", "dot", "html", "states")
    )


@tool(
    usage="<program>",
    example="nnet-compile final.mdl - | nnet-optimize - - | nnet-show --format=html - > page.html",
    arguments=1,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Describe a program on standard output.

    text   the matrices and the commands
    stats  `key: value` lines, among them commands, matrices, peak-bytes and flops
    dot    the network's graph, for Graphviz
    html   one offline page: each pass's effect, the matrices' lifetimes and the graph,
           which is a picture with nnetkit[plot] installed and otherwise a table
    states the RnnState record of each back edge of a looped program
    """
    program, name = read_program(arguments[0]), input_name(arguments[0])
    with located(name):
        lines = _lines(program, name, options.format)
    with open_output("-") as stream:
        stream.writelines(encode_text(f"{line}\n") for line in lines)


def _lines(program: Program, name: str, form: str) -> Iterable[str]:
    if form == "text":
        from nnetkit.computation.listing import listing

        return listing(program.model.nnet, program.computation)
    if form == "stats":
        from nnetkit.report.stats import command_counts, program_stats

        counts = {f"count-of-{kind}": count for kind, count in command_counts(program).items()}
        return [f"{key}: {value}" for key, value in (program_stats(program) | counts).items()]
    if form == "states":
        from nnetkit.export.loop_states import loop_states

        return map(repr, loop_states(program))
    if form == "dot":
        from nnetkit.report.graph import network_drawing

        return network_drawing(program.model.nnet).dot_lines()
    from nnetkit.report.page import html_page

    return [html_page(program, name)]
