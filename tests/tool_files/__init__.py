"""What the tests that cover every tool need to know about one family of tools.

Each module here may define any of:

COMMANDS      a working command on each line, which tests/robustness runs with bad inputs
fill()        writes the files of those commands, after tests/robustness/workspace.py has
NEEDS         {tool: modules}; its commands skip without them
furnish()     writes the files that the manual's examples use, after tests/support/manual_files.py
PREPARATIONS  {start of a tool's name: function}, called before the example in its --help
FUZZ_KINDS    functions that yield tests.robustness.mutations.Sample objects
"""

import importlib
import pkgutil


def collected(name):
    """The value of this name in each module that has one."""
    names = sorted(each.name for each in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{each}") for each in names)
    return [getattr(module, name) for module in modules if hasattr(module, name)]
