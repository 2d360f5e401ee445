"""Pictures of directed graphs. We write Graphviz's dot language, and Graphviz lays it out."""

from __future__ import annotations

from collections.abc import Mapping

from nnetkit.base.errors import NnetkitError
from nnetkit.base.extras import import_extra

MAX_NODES, MAX_EDGES = 1000, 3000  # beyond these a layout takes minutes, and cannot be read

_FONT = "sans-serif"


class Drawing:
    """Numbered nodes and the edges between them. Keyword arguments are Graphviz's attributes.

    Their values are plain text, in which only a line break has a meaning.
    """

    def __init__(self, name: str, **attributes: object) -> None:
        self._name = name
        self._num_nodes = self._num_edges = 0
        self._statements = [
            "graph" + _attribute_list(attributes) if attributes else "",
            f'node [fontname="{_FONT}"]',
            f'edge [fontname="{_FONT}", fontsize=10]',
        ]

    def node(self, number: int, **attributes: object) -> None:
        self._num_nodes += 1
        self._statements.append(f"n{number}{_attribute_list(attributes)}")

    def edge(self, source: int, target: int, **attributes: object) -> None:
        self._num_edges += 1
        self._statements.append(f"n{source} -> n{target}{_attribute_list(attributes)}")

    def dot_lines(self) -> list[str]:
        """The drawing in the dot language. This needs no library."""
        statements = [f"  {statement};" for statement in self._statements if statement]
        return [f"digraph {self._name} {{", *statements, "}"]

    def render(self, file_type: str) -> bytes:
        """The picture as a file of a type that Graphviz writes, such as svg, png or pdf."""
        if self._num_nodes > MAX_NODES or self._num_edges > MAX_EDGES:
            raise NnetkitError(
                f"a graph of {self._num_nodes} nodes and {self._num_edges} edges is too large to "
                f"draw; the limits are {MAX_NODES} and {MAX_EDGES}"
            )
        graph = import_extra("pygraphviz", "plot").AGraph(string="\n".join(self.dot_lines()))
        return bytes(graph.draw(format=file_type, prog="dot"))


def printable(text: str) -> str:
    """A name from a file, with anything invisible or undecodable spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _attribute_list(attributes: Mapping[str, object]) -> str:
    """An underscore at the end of a name is dropped, as in `class_`."""
    pairs = [f"{name.rstrip('_')}={_quoted(str(value))}" for name, value in attributes.items()]
    return f" [{', '.join(pairs)}]" if pairs else ""


def _quoted(text: str) -> str:
    """Graphviz gives meaning to backslashes and to HTML entities, even in quotes."""
    for char, entity in (("&", "&amp;"), ('"', "&quot;"), ("<", "&lt;"), (">", "&gt;")):
        text = text.replace(char, entity)
    lines = [printable(line).replace("\\", "\\\\") for line in text.split("\n")]
    return '"' + "\\n".join(lines) + '"'
