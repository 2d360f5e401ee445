"""Random order and random subsets of a stream, in bounded memory."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_WORD = 1 << 32
_STATE_WORDS = 624


def _twister(seed: int) -> random.Random:
    """In the state of std::mt19937(seed). Python has that generator, but seeds it another way."""
    state = [seed % _WORD]
    for position in range(1, _STATE_WORDS):
        state.append((1812433253 * (state[-1] ^ state[-1] >> 30) + position) % _WORD)
    twister = random.Random(0)
    twister.setstate((twister.VERSION, (*state, _STATE_WORDS), None))
    return twister


def _random_below(limit: int, twister: random.Random) -> int:
    """A uniform number below `limit`, by Lemire's method, as libstdc++ draws it."""
    while (product := twister.getrandbits(32) * limit) % _WORD < _WORD % limit:
        pass
    return product // _WORD


def shuffle(items: list[T], seed: int) -> None:
    """The order of GNU's std::shuffle with a Mersenne twister, and so Kaldi's for that seed."""
    twister, count = _twister(seed), len(items)
    in_pairs = count * count < _WORD  # then one draw gives the partners of two positions
    position = 1
    while position < count:
        if in_pairs and (count - position) % 2 == 0:
            partners = list(
                divmod(_random_below((position + 1) * (position + 2), twister), position + 2)
            )
        else:
            partners = [_random_below(position + 1, twister)]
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
