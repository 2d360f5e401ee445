"""What a release has made public stays. To add to the list: python -m tests.test_public_api"""

import importlib
import inspect
import re
from pathlib import Path

from nnetkit.base.options import FlagSet
from nnetkit.cli.main import load_tool
from nnetkit.cli.registry import tool_modules
from nnetkit.cli.tool import StandardOptions

FROZEN = Path(__file__).with_name("public_api.txt")
MODULES = ["nnetkit", "nnetkit.export", "nnetkit.seq2seq"]
# Members through which the parts of seq2seq talk to each other, or that need private types.
INTERNAL = re.compile(
    r"nnetkit\.seq2seq\.("
    r"(BeamSearch|Training)Decoder\.(carry|in_block|new_state|of_step|pace|require_block|trace)|"
    r"StateCell\.(claim|release|input_names)|Variable\.(__init__|block|detail)|Seq2SeqModel\.\w+|"
    r"Network\.__init__\(\d: (components|complete)"
    r")\b"
)


def _with_parameters(name, value):
    yield name
    if inspect.isfunction(value):
        for place, each in enumerate(inspect.signature(value).parameters.values()):
            position = "" if each.kind is each.KEYWORD_ONLY else f"{place}: "
            default = "" if each.default is each.empty else f"={each.default!r}"
            if each.name not in ("self", "cls") and " at 0x" not in default:
                yield f"{name}({position}{each.name}{default})"


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            yield from _with_parameters(full, value)
            made_by_a_function = name in ("Model", "Stream") and module.__name__ == "nnetkit"
            for member in dir(value) if inspect.isclass(value) else ():
                own = inspect.getattr_static(value, member)
                special = member == "__call__" or (member == "__init__" and not made_by_a_function)
                if (special or member[0] != "_") and not issubclass(value, Exception):
                    yield from _with_parameters(f"{full}.{member}", getattr(own, "__func__", own))


def flags():
    yield from (f"any-tool --{flag}" for flag in FlagSet(StandardOptions()).flags)
    for name in [*tool_modules(), "shims"]:
        yield name
        own = FlagSet(*(make() for make in load_tool(name).options)).flags
        yield from (f"{name} --{flag}" for flag in own)


def current():
    return {name for name in (*python_names(), *flags()) if not INTERNAL.match(name)}


def test_nothing_public_is_lost():
    assert sorted(set(FROZEN.read_text().splitlines()) - current()) == []


def test_everything_public_is_listed():
    assert sorted(current() - set(FROZEN.read_text().splitlines())) == []


if __name__ == "__main__":
    lines = current() | set(FROZEN.read_text().splitlines() if FROZEN.exists() else ())
    FROZEN.write_text("".join(f"{line}\n" for line in sorted(lines)))
