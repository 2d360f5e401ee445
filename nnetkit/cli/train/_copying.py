"""Copies plain or chain examples, with changes, to one or several archives."""

from __future__ import annotations

import random
import re
from contextlib import ExitStack
from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Skip, Tally, found_in, optional_lookup
from nnetkit.io.holders import FLOAT, TOKEN, ObjectHolder
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.train.egs import editing
from nnetkit.train.egs.example import Example


@dataclass
class CopyOptions:
    random: bool = option(False, "Pick each example's output archive at random, not in turn")
    srand: int = option(0, "Seed for the random choices")
    keep_proportion: float = option(1.0, "Expected copies of each example; may be above 1")
    frame_shift: int = option(0, "Add this to the times of all but the i-vector")
    left_context: int = option(-1, "If not -1, cut the input's left context down to this")
    right_context: int = option(-1, "If not -1, cut the input's right context down to this")
    weights: str = option("", "Rspecifier of a factor for each example's supervision")
    outputs: str = option("", "Rspecifier of a new name for each example's output")


class _Editor:
    def __init__(self, options: CopyOptions, frame: str, rng: random.Random) -> None:
        if not re.fullmatch(r"|random|[+-]?[0-9]{1,9}", frame):
            raise UsageError(f"bad --frame {quoted(frame)}: expected an integer or 'random'")
        self.options, self.frame, self.rng = options, frame, rng
        self._has_warned = False

    def edited(self, example: Example) -> Example:
        shift = self.options.frame_shift
        if example.supervisions:  # the shift changes a chain example's context, so it is first
            return self._selected(editing.shifted(example, shift) if shift else example)
        example = self._selected(example)
        return editing.shifted(example, shift) if shift else example

    def _selected(self, example: Example) -> Example:
        """With only the output frame and the input context that the options ask for."""
        left, right = self.options.left_context, self.options.right_context
        if not self.frame and left == right == -1:
            return example
        outputs = editing.times_of(example, "output")
        if self.frame:
            time = self.rng.choice(outputs) if self.frame == "random" else int(self.frame)
            if time not in outputs:
                raise Skip(f"it has no frame {time}")
            example, outputs = editing.cropped(example, "output", time, time), [time]
        inputs = editing.times_of(example, "input")
        start = inputs[0] if left == -1 else outputs[0] - left
        end = inputs[-1] if right == -1 else outputs[-1] + right
        if (start < inputs[0] or end > inputs[-1]) and not self._has_warned:
            self._has_warned = True
            context = f"{outputs[0] - inputs[0]}, {inputs[-1] - outputs[-1]}"
            log.warn(f"an example has only the context {context}")
        return editing.cropped(example, "input", start, end)


def copy_examples(
    arguments: list[str], holder: ObjectHolder[Example], options: CopyOptions, frame: str = ""
) -> None:
    if not 0 <= options.keep_proportion <= 1e6:
        raise UsageError("--keep-proportion must be from 0 to a million")
    rng, written = random.Random(options.srand), 0
    editor = _Editor(options, frame, rng)
    with (
        TableReader(arguments[0], holder) as reader,
        optional_lookup(options.weights, FLOAT) as weights,
        optional_lookup(options.outputs, TOKEN) as names,
        ExitStack() as stack,
    ):
        writers = [stack.enter_context(TableWriter(each, holder)) for each in arguments[1:]]
        tally = Tally(reader)
        for key, example in log.progress(reader, "eg"):
            with tally.entry(key):
                if weights is not None:
                    example = editing.with_weight(example, found_in(weights, key))
                for _ in range(int(options.keep_proportion + rng.random())):
                    copy = editor.edited(example)
                    if names is not None:
                        copy = editing.with_output_name(copy, found_in(names, key))
                    number = rng.randrange(len(writers)) if options.random else written
                    writers[number % len(writers)].write(key, copy)
                    written += 1
        tally.finish()
        if not written:
            raise NnetkitError(f"--keep-proportion left none of {tally.done} examples")
    log.info(f"Wrote {written} examples.")
