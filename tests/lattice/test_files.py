import struct
from pathlib import Path

import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.lattice.edits import to_compact
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
    LATTICE,
    UNSORTED_COMPACT_LATTICE,
    UNSORTED_LATTICE,
)
from tests.support.lattices import (
    all_paths,
    assert_same_paths,
    from_bytes,
    from_text,
    random_lattice,
    to_bytes,
)

DATA = Path(__file__).parent / "data"


def copied(source, holder, target, form):
    with TableWriter(f"{form}:{target}", holder) as writer:
        for key, lattice in TableReader(f"ark:{source}", holder):
            writer.write(key, lattice)
    return target.read_bytes()


@pytest.mark.parametrize(
    ("source", "holder", "expected"),
    [
        ("typed.txt", UNSORTED_COMPACT_LATTICE, "compact.txt"),
        ("compact.ark", UNSORTED_COMPACT_LATTICE, "compact.txt"),
        ("compact.ark", UNSORTED_LATTICE, "frames.txt"),
        ("frames.ark", UNSORTED_LATTICE, "frames.txt"),
        ("frames.txt", UNSORTED_LATTICE, "frames.txt"),
        ("frames.ark", UNSORTED_COMPACT_LATTICE, "joined.txt"),
    ],
)
def test_text_is_kaldis(tmp_path, source, holder, expected):
    assert copied(DATA / source, holder, tmp_path / "x", "ark,t") == (DATA / expected).read_bytes()


@pytest.mark.parametrize(
    ("holder", "name"),
    [(UNSORTED_COMPACT_LATTICE, "compact.ark"), (UNSORTED_LATTICE, "frames.ark")],
)
def test_binary_is_kaldis_but_for_the_hints_in_the_header(tmp_path, holder, name):
    def without_properties(data):
        return [part[10:] for part in data.split(b"4\2\0\0\0\0\0")[1:]]

    ours = copied(DATA / "typed.txt", holder, tmp_path / "x", "ark")
    assert len(without_properties(ours)) == 3
    assert without_properties(ours) == without_properties((DATA / name).read_bytes())


@pytest.mark.parametrize("holder", [LATTICE, COMPACT_LATTICE])
@pytest.mark.parametrize("binary", [True, False])
def test_each_kind_is_read_as_either(holder, binary):
    lattice = random_lattice(3, frames=4)
    for written in (lattice, to_compact(lattice)):
        read = from_bytes(to_bytes(written, binary), holder)
        assert (read.arcs["source"] < read.arcs["target"]).all()
        assert_same_paths(all_paths(read), all_paths(lattice))


def test_a_lattice_longer_than_the_read_buffer():
    lattice = from_text("0 1 5 1,2," + "_".join(["7"] * 50_000) + ";1")
    assert from_bytes(to_bytes(lattice, True)).transitions.tolist() == [7] * 50_000


def test_costs_in_double_precision():
    header = to_bytes(from_text("0 1,2,"), True)[:-20].replace(b"lattice44", b"lattice84")
    assert all_paths(from_bytes(header + struct.pack("<ddiiq", 1.5, 2, 1, 9, 0))) == [
        (3.5, (), (9,), 1.5)
    ]


def test_text_as_typed(tmp_path):
    """With a byte order mark, CRLF, another start state and no empty line at the end."""
    (tmp_path / "x").write_bytes(b"\xef\xbb\xbfa\r\n7  3\t5 1,2,3_4\r\n3\r\n\r\n\r\nb \r\n0")
    lattices = dict(TableReader(f"ark:{tmp_path}/x", COMPACT_LATTICE))
    assert all_paths(lattices["a"]) == [(3, (5,), (3, 4), 1)]
    assert all_paths(lattices["b"]) == [(0, (), (), 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 5;1 0 5;1", "a cycle through state 0"),
        ("0 0 5;0", "a cycle"),
        ("0 1 5 nan,0,;1", "line 2: expected an arc or a final state"),
        ("0 1 -5;1", "expected an arc"),
        ("0 1 5 1,2,3_x;1", "expected an arc"),
        ("0 1 5 1,2,3;1 2 3 4 1,2", "line 3: expected an arc"),
        ("0 2000000000 5;0", "too high"),
    ],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(NnetkitError, match=message):
        from_text(text)


def test_a_cut_or_damaged_lattice_is_refused():
    data = to_bytes(from_text("0 1 5 1,2,3_4;1"), True)
    for size in range(len(data)):
        with pytest.raises(NnetkitError):
            from_bytes(data[:size])
    with pytest.raises(NnetkitError, match="has 2 states, but an arc at state 9"):
        from_bytes(data[:-24] + b"\x09" + data[-23:])
    with pytest.raises(NnetkitError, match="cut short"):
        from_bytes(b"\n0 1 5 1,2,3_")
