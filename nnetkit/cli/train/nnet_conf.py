from __future__ import annotations

from pathlib import Path

from nnetkit.base.errors import NnetkitError, quoted, suggestion
from nnetkit.base.stock import stock_file, stock_names
from nnetkit.cli.tool import tool
from nnetkit.io.files import open_output


@tool(usage="[<name>]", example="nnet-conf tdnnf.xconfig", arguments=(0, 1))
def main(arguments: list[str]) -> None:
    """List the stock networks, experiments and feature configs, or print one to make it your own.

    The tools that take such a file also take the name of a stock one.
    """
    if not arguments:
        contents = "".join(f"{name}\n" for name in stock_names()).encode()
    elif path := stock_file(arguments[0]):
        contents = Path(path).read_bytes()
    else:
        nearest = suggestion(arguments[0], stock_names())
        raise NnetkitError(f"no stock file is called {quoted(arguments[0])}{nearest}")
    with open_output("-") as stream:
        stream.write(contents)
