"""What the manual of a release has shown stays.

To add to the list: python -m tests.test_public_api
"""

import importlib
import inspect
import re
from pathlib import Path

from nnetkit.base.options import FlagSet
from nnetkit.cli.registry import load_tool, tool_modules
from nnetkit.cli.tool import StandardOptions

FROZEN = Path(__file__).with_name("public_api.txt")
DOCS = Path(__file__).parents[1] / "docs"
# Each public module, and the pages that show its names.
PAGES = {
    "nnetkit": ["python.md", "streaming.md", "gpu.md"],
    "nnetkit.export": ["export.md"],
    "nnetkit.seq2seq": ["seq2seq.md"],
    "nnetkit.vosk": ["vosk.md"],
}
# The manual gets objects of these classes from functions, and never calls the class.
NOT_CONSTRUCTED = ("Model", "Stream", "Variable", "Seq2SeqModel")


def words_in_code(pages):
    text = "".join((DOCS / page).read_text() for page in pages)
    code = re.findall(r"```.*?```|`.*?`", text, re.DOTALL)
    return {*re.findall(r"\w+", " ".join(code)), "__init__", "__call__"}


def with_parameters(name, value, shown):
    yield name
    if inspect.isfunction(value):
        for place, each in enumerate(inspect.signature(value).parameters.values()):
            position = "" if each.kind is each.KEYWORD_ONLY else f"{place}: "
            default = "" if each.default is each.empty else f"={each.default!r}"
            if each.name in shown - {"self", "cls"} and " at 0x" not in default:
                yield f"{name}({position}{each.name}{default})"


def members(name, cls, shown):
    for member in shown.intersection(dir(cls)):
        own = inspect.getattr_static(cls, member)
        if member != "__init__" or cls.__name__ not in NOT_CONSTRUCTED:
            yield from with_parameters(f"{name}.{member}", getattr(own, "__func__", own), shown)


def python_names():
    for module_name, pages in PAGES.items():
        module, shown = importlib.import_module(module_name), words_in_code(pages)
        for name in shown.intersection(module.__all__):
            value, full_name = getattr(module, name), f"{module_name}.{name}"
            yield from with_parameters(full_name, value, shown)
            if inspect.isclass(value) and not issubclass(value, Exception):
                yield from members(full_name, value, shown)


def flags():
    yield from (f"any-tool --{flag}" for flag in FlagSet(StandardOptions()).flags)
    for name in [*tool_modules(), "shims"]:
        yield name
        own = FlagSet(*(make() for make in load_tool(name).options)).flags
        yield from (f"{name} --{flag}" for flag in own)


def current():
    return {*python_names(), *flags()}


def test_nothing_public_is_lost():
    assert sorted(set(FROZEN.read_text().splitlines()) - current()) == []


def test_everything_public_is_listed():
    assert sorted(current() - set(FROZEN.read_text().splitlines())) == []


if __name__ == "__main__":
    lines = current() | set(FROZEN.read_text().splitlines())
    FROZEN.write_text("".join(f"{line}\n" for line in sorted(lines)))
