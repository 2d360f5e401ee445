"""A damaged table either loads or raises NnetkitError. NNETKIT_FUZZ_ROUNDS makes the run longer."""

import os
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.io import holders
from nnetkit.io.audio import WAVE, Wave
from nnetkit.io.compressed import compress
from nnetkit.io.foreign import SPHINX, htk_holder
from nnetkit.io.tables import TableReader, TableWriter

ROUNDS = int(os.environ.get("NNETKIT_FUZZ_ROUNDS", 200))
GRID = np.arange(39, dtype="f4").reshape(3, 13)
MATRICES = [GRID, GRID.astype("f8"), *(compress(GRID.T, method) for method in (2, 3, 5))]
TABLES = {
    "matrix": (holders.MATRIX, "b", MATRICES),
    "matrix text": (holders.MATRIX, "t", MATRICES[:2]),
    "script": (holders.MATRIX, "b", MATRICES),
    "vector": (holders.VECTOR, "b", GRID),
    "integers": (holders.INT_VECTOR, "b", GRID.astype(int)),
    "integers text": (holders.INT_VECTOR, "t", GRID.astype(int)),
    "posterior": (holders.POSTERIOR, "b", [[[(1, 0.5), (2, 0.5)], []]] * 2),
    "posterior text": (holders.POSTERIOR, "t", [[[(1, 0.5), (2, 0.5)], []]] * 2),
    "audio": (WAVE, "b", [Wave(GRID[:2], 8000)] * 2),
    "htk": (htk_holder(), "b", [GRID] * 2),
    "sphinx": (SPHINX, "b", [GRID] * 2),
}
SPLICES = [b"", b"\xff\xff\xff\x7f", b"\xff" * 4, bytes(4), b"\n", b"]", b"[", b"9" * 30, b"\3"]


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at, new = chance.randrange(len(data) + 1), chance.choice([*SPLICES, chance.randbytes(1)])
        data[at : at + chance.choice([0, len(new), len(new), 3, len(data)])] = new
    return data


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", TABLES)
def test_damaged_tables(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    holder, mode, values = TABLES[name]
    with TableWriter(f"ark,scp,{mode}:a.ark,a.scp", holder) as writer:
        for number, value in enumerate(values):
            writer.write(f"k{number}", value)
    kind, data = "ark", Path("a.ark").read_bytes()
    if name == "script":
        kind, data = "scp", Path("a.scp").read_bytes().replace(b"\n", b"[0:1,1:2]\n")
    chance, loaded = random.Random(name), 0
    for _ in range(ROUNDS):
        Path("x").write_bytes(mutated(data, chance))
        with (
            suppress(NnetkitError),
            TableReader(f"{kind}:x", holder, allow_commands=False) as table,
        ):
            for _, value in table:
                if holder is holders.MATRIX:
                    compress(value, 2)
            loaded += 1
    assert 0 < loaded < ROUNDS
