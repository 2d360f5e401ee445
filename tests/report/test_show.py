import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from nnetkit.computation.program import read_program, write_program
from nnetkit.report import drawing
from nnetkit.report.lifetimes import lifetimes

CONFIG = """input-node name=input dim=4
component name=a type=AffineComponent input-dim=11 output-dim=3
component-node name=a component=a input=Append(Offset(input, -1), input, IfDefined(Offset(t, -1)))
component name=t type=TanhComponent dim=3
component-node name=t component=t input=a
output-node name=output input=t
"""
ODD_NAME = '</title><script>alert(1)</script>"];x[URL="y\\N&amp;\\'


@pytest.fixture
def show(tool):
    Path("config").write_text(CONFIG)
    tool("nnet-compile", "--num-frames=10", "config", "plain")
    tool("nnet-optimize", "plain", "program")
    return lambda form, name="program": tool("nnet-show", f"--format={form}", name).stdout


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text, self.tooltips = set(), set(), "", ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        self.tooltips += dict(attributes).get("xlink:title", "")

    def handle_data(self, data):
        self.text += data


def test_stats_agree_with_the_listing(show):
    stats = {k: int(v) for k, v in (line.split(": ") for line in show("stats").splitlines())}
    lines = show("text").splitlines()
    assert stats["commands"] == sum(line.startswith("c") for line in lines)
    assert stats["matrices"] == sum(line.startswith("m") for line in lines)
    assert (stats["flops"], stats["parameters"]) == (2 * 10 * 11 * 3, 36)


def test_lifetimes_add_up_to_the_peak(show, tool):
    tool("nnet-optimize", "--allocate-from-other=false", "plain", "program")
    computation = read_program("program").computation
    spans, sizes = lifetimes(computation), [4 * m.rows * m.cols for m in computation.matrices]
    live = [
        sum(sizes[matrix] for matrix, start, end in spans if start <= position < end)
        for position in range(len(computation.commands))
    ]
    assert f"peak-bytes: {max(live)}\n" in show("stats")


def test_dot_has_each_arrow_with_its_offsets(show):
    arrows = [line.strip() for line in show("dot").splitlines() if "->" in line]
    assert arrows == [
        'n0 -> n2 [label=" -1,0"];',
        'n4 -> n2 [label=" -1"];',
        "n2 -> n4;",
        "n4 -> n5;",
    ]


def test_page_draws_every_node_and_arrow(show):
    pytest.importorskip("pygraphviz")
    page = show("html")
    assert (page.count('class="node '), page.count('class="edge"')) == (4, 4)


def test_page_lists_the_nodes_without_graphviz(show, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    text = Page(show("html")).text
    assert "pip install 'nnetkit[plot]'" in text and "IfDefined(Offset(t, -1))" in text


def test_page_lists_the_nodes_of_a_network_too_large_to_draw(show, monkeypatch):
    monkeypatch.setattr(drawing, "MAX_NODES", 3)
    text = Page(show("html")).text
    assert "4 nodes and 4 edges is too large" in text and "Tanh, 3" in text


def test_page_shows_the_passes(show):
    page = show("html")
    assert all(effect.name in page for effect in read_program("program").passes)
    assert "has not been optimized" in show("html", "plain")


@pytest.fixture
def odd_program(show):
    """A file can give a component any name, though a config cannot."""
    program = read_program("program")
    program.model.nnet.component_names[0] = ODD_NAME
    write_program(program, "<b>odd")
    return "<b>odd"


def test_names_stay_text_in_the_page(show, odd_program):
    page = Page(show("html", odd_program))
    assert "<script>alert(1)</script>" in page.text + page.tooltips and odd_program in page.text
    assert "script" not in page.tags and not page.attributes & {"src", "href", "xlink:href"}


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_names_stay_text_for_graphviz(show, odd_program, shell):
    Path("g.dot").write_text(show("dot", odd_program))
    elements = list(ElementTree.fromstring(shell("dot -Tsvg g.dot").stdout).iter())
    assert sum(each.get("class", "").startswith("node") for each in elements) == 4
    values = [value for each in elements for value in each.attrib.values()]
    assert any("<script>alert(1)</script>" in value for value in values)
    assert not any(name.endswith("href") for each in elements for name in each.attrib)
