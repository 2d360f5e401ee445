"""The manual's examples run, and its links and its reference are current."""

import os
import re
import shutil
import textwrap
from collections import ChainMap
from importlib.util import find_spec
from pathlib import Path

import pytest

from nnetkit.backends.cpu.builds import available_isas
from nnetkit.base import log
from nnetkit.base.options import FlagSet
from nnetkit.cli.main import reference
from nnetkit.cli.registry import load_tool, tool_modules
from nnetkit.cli.tool import StandardOptions
from tests.support import manual_files
from tests.tool_files import collected

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_PAGES = [page for page in PAGES if "```python" in page.read_text()]
TUTORIAL = ROOT / "docs/tutorial.md"
REFERENCE = ROOT / "docs/tools.md"
NOT_CODE = ("text", "yaml")

# Commands that match are left out of their page's script. Their options are still checked.
CANNOT_RUN = {
    r"^(pip|apt-get) install": "it downloads and installs",
    r"^tests/run.sh|pytest ": "it runs these tests",
    r"sanitized.sh": "it rebuilds the tree, and fuzzes for 20 minutes",
    r"^recipes/benchmark/": "a benchmark",
    r"^recipes/(quickstart|digits)/": "a full recipe; tests/recipes runs it",
    r"^recipes/translate/": "a full recipe, which needs its corpus",
    r"--use-gpu=(yes|wait)": "it needs a GPU",
    r"^arecord": "it needs a microphone",
    r"^nnet-serve (?!--check)": "it never ends; tests/server runs it",
    r"--scheduler": "it needs a cluster",
}
KALDI_PROGRAMS = ("nnet3-train",)
KALDI = os.environ.get("KALDI_BIN")
# These run only where the machine has what they need.
RUN_IF = {
    "|".join(KALDI_PROGRAMS): KALDI,
    r"\.onnx": find_spec("onnx"),
    r"\.safetensors": find_spec("safetensors"),
    "nnet-make-graph|GRAPH_DIR|exp/lfmmi": find_spec("kaldifst"),
    "chain-make-den-fst|compile-train-graphs|e2e-get-egs|normalize-egs": find_spec("kaldifst"),
    "nnet-plot-metrics": find_spec("matplotlib"),
    "NNETKIT_ISA=avx2": "avx2" in available_isas(),
}
LEFT_OUT = "|".join([*CANNOT_RUN, *(pattern for pattern, met in RUN_IF.items() if not met)])


def page_name(page):
    return page.name


def blocks(page, language):
    """A block that is only indented counts as `sh`."""
    found = re.findall(
        r"^```(\w*)\n((?s:.*?))^```|(?<=\n\n)((?:    .*\n)+)", page.read_text(), re.M
    )
    return "".join(
        fenced or textwrap.dedent(indented)
        for tag, fenced, indented in found
        if (tag or "sh") == language
    )


def commands(page):
    """Each with the lines that continue it."""
    return re.findall(r"^(?:.*[\\|]\n)*.+", blocks(page, "sh"), re.MULTILINE)


SHELL_PAGES = [page for page in PAGES if any(not re.search(LEFT_OUT, c) for c in commands(page))]
HELP_EXAMPLES = {name: load_tool(name).example for name in [*tool_modules(), "shims"]}


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        manual_files.furnish()
    return folder


@pytest.fixture
def files(furnished, tmp_path, monkeypatch):
    """A copy of them is the working folder and the home."""
    shutil.copytree(furnished, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    yield
    log.configure("nnetkit", -1)


def test_the_tutorial_runs_in_an_empty_folder(shell):
    output = shell(blocks(TUTORIAL, "sh")).stdout
    without, extended = map(int, re.findall(r"peak-bytes: (\d+)", output))
    assert "tone 33" in output
    assert extended < without
    without, extended = map(int, re.findall(r"arena-bytes: (\d+)", output))
    assert extended <= without


@pytest.mark.parametrize("page", [page for page in SHELL_PAGES if page != TUTORIAL], ids=page_name)
def test_shell_examples_run(files, shell, page):
    # Kaldi stays off PATH, since many of its programs have the names of ours.
    kaldi = [f'{name}() {{ "$KALDI_BIN/{name}" "$@"; }}' for name in KALDI_PROGRAMS]
    shell("\n".join(kaldi + [each for each in commands(page) if not re.search(LEFT_OUT, each)]))


@pytest.mark.parametrize("name", HELP_EXAMPLES)
def test_the_example_in_a_tools_help_runs(files, shell, name):
    if re.search(LEFT_OUT, HELP_EXAMPLES[name]):
        pytest.skip("needs an extra")
    for start, prepare in ChainMap(manual_files.PREPARATIONS, *collected("PREPARATIONS")).items():
        if name.startswith(start):
            prepare()
    shell(f"exec < raw.ark; {HELP_EXAMPLES[name]}")


@pytest.mark.parametrize("pattern", [*CANNOT_RUN, *RUN_IF])
def test_every_exception_is_still_needed(pattern):
    examples = [*HELP_EXAMPLES.values(), *(each for page in PAGES for each in commands(page))]
    assert any(re.search(pattern, each) for each in examples)


@pytest.mark.parametrize("page", [page for page in PAGES if page != REFERENCE], ids=page_name)
def test_no_command_hides_in_a_block_that_is_not_run(page):
    assert set(re.findall(r"^ *```(.*)", page.read_text(), re.M)) <= {"", "sh", "python", *NOT_CODE}
    for language in NOT_CODE:
        for word in re.findall(r"^(\S+) ", blocks(page, language), re.MULTILINE):
            assert word not in HELP_EXAMPLES and not word.endswith(".sh"), "tag its block as sh"


@pytest.mark.parametrize("page", PYTHON_PAGES, ids=page_name)
def test_python_examples_run(files, page):
    exec(compile(blocks(page, "python"), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_commands_use_options_that_exist(page):
    text = page.read_text().replace('="', '= "')  # a quoted value may be a command itself
    for name, words in re.findall(r"(?<![\w/-])([a-z0-9-]+)((?: +--[\w.-]+\S*)+)", text):
        if name in tool_modules() and name != "nnet-jobs":
            known = FlagSet(StandardOptions(), *(make() for make in load_tool(name).options)).flags
            used = {flag.rstrip(".") for flag in re.findall(r" --([\w.-]+)", words)}
            assert used <= known.keys(), name


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]


def test_the_tool_reference_is_current():
    assert REFERENCE.read_text() == reference(), "nnetkit --reference > docs/tools.md"


def test_every_tool_has_a_launcher():
    assert {path.name for path in (ROOT / "bin").iterdir()} == {"nnetkit", *tool_modules()}
