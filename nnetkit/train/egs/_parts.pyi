from collections.abc import Callable

from nnetkit.base.indexes import Indexes
from nnetkit.train.egs.example import Example, NnetIo

_Decode = Callable[[bytes], Indexes | None]

def read_io(decode_indexes: _Decode, buffer: bytes, start: int) -> tuple[NnetIo, int] | None: ...
def read_plain_example(
    decode_indexes: _Decode, buffer: bytes, start: int
) -> tuple[Example, int] | None: ...
