"""Tables whose values are lists of pairs, such as `5 12 ; 7 3`. They are arrays of two columns."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.io.holders import ObjectHolder
from nnetkit.io.numbers import shown
from nnetkit.io.tokens import Reader, Writer


def _holder(read_number: Any, write_number: Any, kind: type) -> ObjectHolder[NDArray[Any]]:
    def read(reader: Reader) -> NDArray[Any]:
        if reader.binary:
            numbers = [read_number(reader) for _ in range(2 * reader.count("a list of pairs"))]
            return np.array(numbers).reshape(-1, 2)
        line = reader.until(b"\n")[0]
        try:
            pairs = (part.split() for part in line.split(b";") if line.strip())
            return np.array([(kind(first), kind(second)) for first, second in pairs]).reshape(-1, 2)
        except ValueError:
            raise reader.error(f"expected pairs like '1 2 ; 3 4', found {shown(line)}") from None

    def write(writer: Writer, pairs: NDArray[Any]) -> None:
        if writer.binary:
            writer.int(len(pairs))
        for position, (first, second) in enumerate(pairs.tolist()):
            if position and not writer.binary:
                writer.token(";")
            write_number(writer, first)
            write_number(writer, second)
        writer.newline()

    return ObjectHolder(read, write)


INT_PAIRS = _holder(Reader.int, Writer.int, int)
FLOAT_PAIRS = _holder(Reader.float, Writer.float, float)
