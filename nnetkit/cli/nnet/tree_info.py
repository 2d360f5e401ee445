from __future__ import annotations

from nnetkit.cli.tool import tool
from nnetkit.hmm.tree import Tree
from nnetkit.io.tokens import read_object


@tool(usage="<tree>", example="tree-info tree", arguments=1)
def main(arguments: list[str]) -> None:
    """Print a phonetic decision tree's number of pdfs, and the window of phones that it sees."""
    with read_object(arguments[0]) as reader:
        tree = Tree.read(reader)
    print("num-pdfs", tree.num_pdfs)
    print("context-width", tree.width)
    print("central-position", tree.center)
