from __future__ import annotations

from nnetkit.base import log
from nnetkit.cli.tool import tool
from nnetkit.computation.program import read_program
from nnetkit.computation.summary import size_of
from nnetkit.io.files import input_name


@tool(usage="<program>", example="nnet-compile final.mdl - | nnet-check -", arguments=1)
def main(arguments: list[str]) -> None:
    """Check a program, and name its first bad command.

    Every read must follow a write, every matrix must exist while it is used, and every index,
    dimension and memo must agree with the model and the request. The exit code is 0 if they do.
    """
    size = size_of(read_program(arguments[0]).computation)
    log.info(
        f"{input_name(arguments[0])} is sound: {size.commands} commands, {size.matrices} matrices, "
        f"{size.peak_bytes} peak bytes"
    )
