from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.cli.lattice._common import (
    FormOptions,
)
from nnetkit.cli.tool import tool
from nnetkit.io.files import input_name
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.io.text import read_lines
from nnetkit.lattice.files import (
    UNSORTED_COMPACT_LATTICE,
    UNSORTED_LATTICE,
)


@dataclass
class Options:
    include: str = option("", "Copy only the keys that start the lines of this file")
    exclude: str = option("", "Leave out the keys that start the lines of this file")
    ignore_missing: bool = option(False, "Succeed even if no lattice is copied")


@tool(
    usage="<lattice-rspecifier> <lattice-wspecifier>",
    example='lattice-copy "ark:gunzip -c lat.1.gz |" ark,t:-',
    arguments=2,
    options=[Options, FormOptions],
)
def main(arguments: list[str], options: Options, form: FormOptions) -> None:
    """Copy lattices, between text and binary, and between the compact and the state-level form."""
    if options.include and options.exclude:
        raise UsageError("give only one of --include and --exclude")
    key_file = options.include or options.exclude
    lines = read_lines(key_file, keep_bytes=True) if key_file else []
    listed = {key for line in lines for key in line.split()[:1]}
    holder: ObjectHolder[Any] = UNSORTED_COMPACT_LATTICE if form.write_compact else UNSORTED_LATTICE

    total = copied = 0
    with TableReader(arguments[0], holder) as reader, TableWriter(arguments[1], holder) as writer:
        for key, lattice in log.progress(reader):
            total += 1
            if (key in listed) == bool(options.include):
                writer.write(key, lattice)
                copied += 1
        if not copied and not options.ignore_missing:
            cause = f"{input_name(key_file)} leaves none of its keys" if total else "it is empty"
            raise NnetkitError(f"nothing to write from {reader.name}: {cause}")
    log.info(f"Done copying {copied} lattices, of {total}.")
