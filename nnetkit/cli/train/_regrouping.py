"""Shuffles, samples and merges plain or chain examples."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import ignored_option, option
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.train.egs.editing import with_language
from nnetkit.train.egs.example import Example
from nnetkit.train.egs.merging import Merger, MinibatchSizes
from nnetkit.train.egs.sampling import shuffled, subset

Entries = Iterable[tuple[str, Example]]
Holder = ObjectHolder[Example]

_KEYS_SHOWN = 5


@dataclass
class ShuffleOptions:
    srand: int = option(0, "Seed for the order")
    buffer_size: int = option(0, "If positive, hold only this many examples, and shuffle in part")


@dataclass
class SubsetOptions:
    srand: int = option(0, "Seed for the choice")
    n: int = option(1000, "How many examples to keep")
    randomize_order: bool = option(True, "Shuffle the examples that are kept")


@dataclass
class MergeOptions:
    minibatch_size: str = option(
        "1:256",
        "Allowed sizes, as 64, 32,64 or 1:64; the largest is used until the input ends. "
        "Or sizes by the nearest number of rows in an example, as 100=64/200=16,32",
    )
    compress: bool = option(False, "Compress dense matrices")
    multilingual_eg: bool = option(
        False, "A chain example whose key has ?lang=X trains output-X, and its minibatch says so"
    )
    measure_output_frames: str = ignored_option("deprecated", "see --minibatch-size")
    discard_partial_minibatches: str = ignored_option("deprecated", "see --minibatch-size")


def _rewrite(arguments: list[str], holder: Holder, change: Callable[[Entries], Entries]) -> None:
    with TableReader(arguments[0], holder) as reader, TableWriter(arguments[1], holder) as writer:
        num_read = written = 0

        def counted() -> Iterator[tuple[str, Example]]:
            nonlocal num_read
            for entry in log.progress(reader, "eg"):
                num_read += 1
                yield entry

        for key, example in change(counted()):
            writer.write(key, example)
            written += 1
        if not num_read:
            raise NnetkitError(f"nothing to write from {reader.name}: it is empty")
    log.info(f"Wrote {written} examples.")


def shuffle_examples(arguments: list[str], holder: Holder, options: ShuffleOptions) -> None:
    if options.buffer_size < 0:
        raise UsageError("--buffer-size cannot be negative")
    _rewrite(
        arguments, holder, lambda entries: shuffled(entries, options.srand, options.buffer_size)
    )


def subset_examples(arguments: list[str], holder: Holder, options: SubsetOptions) -> None:
    if options.n < 0:
        raise UsageError("--n cannot be negative")

    def chosen(entries: Entries) -> Entries:
        kept = subset(entries, options.n, options.srand)
        return shuffled(kept, options.srand) if options.randomize_order else kept

    _rewrite(arguments, holder, chosen)


def merge_examples(arguments: list[str], holder: Holder, options: MergeOptions) -> None:
    for name in ("measure_output_frames", "discard_partial_minibatches"):
        if getattr(options, name) != "deprecated":
            log.warn(f"--{name.replace('_', '-')} has no effect; see --minibatch-size")
    merger = Merger(MinibatchSizes(options.minibatch_size), options.compress)

    def merged(entries: Entries) -> Iterator[tuple[str, Example]]:
        if options.multilingual_eg:
            entries = ((key, with_language(example, key)) for key, example in entries)
        number = -1
        for number, (keys, minibatch) in enumerate(merger.minibatches(entries)):
            key = f"merged-{number}-{len(keys)}"
            if options.multilingual_eg and minibatch.supervisions:
                key += "?lang=" + minibatch.supervisions[0].name.split("-", 1)[-1]
            yield key, minibatch
        if left := merger.discarded:
            named = ", ".join(map(quoted, left[:_KEYS_SHOWN])) + ", ..." * (len(left) > _KEYS_SHOWN)
            message = (
                f"{len(left)} examples fill no minibatch and are left out ({named}); "
                "a range such as --minibatch-size=1:64 keeps all"
            )
            if number < 0:
                raise NnetkitError(message)
            log.warn(message)

    _rewrite(arguments, holder, merged)
