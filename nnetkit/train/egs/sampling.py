"""Random order and random subsets of a stream, in bounded memory."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

T = TypeVar("T")

_WORD = 1 << 32


def _random_words(seed: int) -> Iterator[int]:
    """The 32-bit outputs of std::mt19937, which NumPy's legacy generator seeds alike."""
    twister = np.random.RandomState(seed % _WORD)
    while True:
        yield from twister.randint(0, _WORD, 1024, np.uint32).tolist()


def _random_below(limit: int, words: Iterator[int]) -> int:
    """A uniform number below `limit`, by Lemire's method, as libstdc++ draws it."""
    products = (word * limit for word in words)
    return next(each for each in products if each % _WORD >= _WORD % limit) // _WORD


def shuffle(items: list[T], seed: int) -> None:
    """The order of GNU's std::shuffle with a Mersenne twister, and so Kaldi's for that seed."""
    words, count = _random_words(seed), len(items)
    in_pairs = count * count < _WORD  # then one draw gives the partners of two positions
    position = 1
    while position < count:
        if in_pairs and (count - position) % 2 == 0:
            partners = list(
                divmod(_random_below((position + 1) * (position + 2), words), position + 2)
            )
        else:
            partners = [_random_below(position + 1, words)]
        for other in partners:
            items[position], items[other] = items[other], items[position]
            position += 1


def shuffled(items: Iterable[T], seed: int, buffer_size: int = 0) -> Iterator[T]:
    """With a `buffer_size`, each new item pushes a random one out of a buffer of that size."""
    rng = random.Random(seed)
    held: list[T] = []
    for item in items:
        if not buffer_size or len(held) < buffer_size:
            held.append(item)
        else:
            position = rng.randrange(buffer_size)
            yield held[position]
            held[position] = item
    shuffle(held, seed)
    yield from held


def subset(items: Iterable[T], size: int, seed: int) -> list[T]:
    """A uniform sample, in the order of the stream."""
    rng = random.Random(seed)
    held: list[tuple[int, T]] = []
    for number, item in enumerate(items):
        if number < size:
            held.append((number, item))
        elif (position := rng.randrange(number + 1)) < size:
            held[position] = number, item
    return [item for _, item in sorted(held, key=lambda pair: pair[0])]
