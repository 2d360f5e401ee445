from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import located
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.computation.program import read_program, write_program
from nnetkit.io.files import input_name
from nnetkit.report.costs import cost_of


@dataclass
class Options:
    binary: bool = option(True, "Write the program in binary")


@tool(
    usage="<program-in> [<program-out>]",
    example="nnet-compile final.mdl - | nnet-check - - | nnet-optimize - program",
    arguments=(1, 2),
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Check a program, and name its first bad command. A sound one can be passed on.

    Every read must follow a write, every matrix must exist while it is used, and every index,
    dimension and memo must agree with the model and the request. The exit code is 0 if they do.
    Otherwise nothing is written.
    """
    program, name = read_program(arguments[0]), input_name(arguments[0])
    with located(name):
        cost = cost_of(program)
    log.info(
        f"{name} is sound: {cost.commands} commands, {cost.matrices} matrices, "
        f"{cost.arena_bytes} arena bytes, {cost.peak_bytes} peak bytes"
    )
    if len(arguments) == 2:
        write_program(program, arguments[1], options.binary)
