"""The manual's examples run, and its links and its reference are current."""

import re
from pathlib import Path

import pytest

from nnetkit.base.options import FlagSet
from nnetkit.cli.main import load_tool, reference
from nnetkit.cli.registry import tool_modules
from nnetkit.cli.tool import StandardOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_PAGES = [page for page in PAGES if "```python" in page.read_text()]


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


def test_the_tutorial_runs(shell):
    output = shell(blocks(ROOT / "docs/tutorial.md", "sh")).stdout
    without, extended = map(int, re.findall(r"peak-bytes: (\d+)", output))
    assert "tone 33" in output
    assert extended < without


@pytest.mark.parametrize("page", PYTHON_PAGES, ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf").symlink_to(ROOT / "conf")
    exec(compile(blocks(page, "python"), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_use_options_that_exist(page):
    text = page.read_text().replace('="', '= "')  # a quoted value may be a command itself
    for name, words in re.findall(r"(?<![\w/-])([a-z0-9-]+)((?: +--[\w.-]+\S*)+)", text):
        if name in tool_modules() and name != "nnet-jobs":
            known = FlagSet(StandardOptions(), *(make() for make in load_tool(name).options)).flags
            used = {flag.rstrip(".") for flag in re.findall(r" --([\w.-]+)", words)}
            assert used <= known.keys(), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]


def test_the_tool_reference_is_current():
    assert (ROOT / "docs/tools.md").read_text() == reference(), (
        "nnetkit --reference > docs/tools.md"
    )


def test_every_tool_has_a_launcher():
    assert {path.name for path in (ROOT / "bin").iterdir()} == {"nnetkit", *tool_modules()}
