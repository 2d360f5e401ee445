import io
import os
import struct
import weakref
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.io import holders
from nnetkit.io.compressed import compress
from nnetkit.io.holders import MATRIX, TOKEN, TOKEN_VECTOR
from nnetkit.io.publishing import outputs_withheld
from nnetkit.io.tables import RandomAccessReader, TableReader, TableWriter

GRID = np.arange(60, dtype=np.float32).reshape(12, 5)


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("ark,scp:a.ark,a.scp", {"a": GRID, "b": GRID[:2], "c": -GRID})


def write(wspecifier, entries, holder=MATRIX):
    with TableWriter(wspecifier, holder) as writer:
        for key, value in entries.items():
            writer.write(key, value)


def read(rspecifier, holder=MATRIX, **options):
    with TableReader(rspecifier, holder, **options) as reader:
        return dict(reader)


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("MATRIX", np.array([[1, 2.5], [3, 4]], "f4"), " [\n  1 2.5 \n  3 4 ]\n"),
        ("VECTOR", np.array([1, -0.5], "f4"), " [ 1 -0.5 ]\n"),
        ("INT", 7, "7 \n"),
        ("FLOAT", 0.25, "0.25 \n"),
        ("INT_VECTOR", np.array([3, -1]), "3 -1 \n"),
        ("INT_VECTOR", np.array([], int), "\n"),
        ("POSTERIOR", [[(1, 0.5), (2, 0.25)], []], "[ 1 0.5 2 0.25 ] [ ] \n"),
        ("TOKEN", "sprecher", "sprecher\n"),
        ("TOKEN_VECTOR", ["zwölf", "a\u00a0b"], "zwölf a\u00a0b \n"),
    ],
)
@pytest.mark.parametrize("mode", "bt")
def test_values_survive_archives_and_scripts(name, value, text, mode):
    holder, entries = getattr(holders, name), {"één": value, "two": value}
    write(f"ark,{mode},scp:x.ark,x.scp", entries, holder)
    if mode == "t":
        assert Path("x.ark").read_text("utf-8") == f"één {text}two {text}"
    for table in ("ark:x.ark", "scp:x.scp", "ark:cat x.ark |"):
        np.testing.assert_equal(read(table, holder), entries)


def test_an_archive_mixes_forms_across_buffer_ends():
    random = np.random.default_rng(0)
    entries, expected = {}, {}
    for number in range(200):
        matrix = random.normal(size=(random.integers(1, 700), 13)).astype("f4")
        packed = compress(matrix, (2, 3, 5)[number % 3])
        entries[f"k{number}"] = packed if number % 4 else matrix
        expected[f"k{number}"] = packed.to_dense() if number % 4 else matrix
    write("ark,scp:x.ark,x.scp", entries)
    for table in ("ark:x.ark", "scp:x.scp", "scp:tac x.scp |"):
        np.testing.assert_equal(read(table), expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_untidy_script(encoding, ending):
    Path("a.ark").rename("my feats.ark")
    text = "  één\tmy feats.ark:2  \n\n \t\nb   my feats.ark:2[0:1]".replace("\n", ending)
    Path("x.scp").write_bytes(text.encode(encoding))
    np.testing.assert_equal(read("scp:x.scp"), {"één": GRID, "b": GRID[:2]})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_untidy_text(encoding, ending):
    text = "a\tone  two \n\nsilent\n b three\nlast".replace("\n", ending)
    Path("text").write_bytes(text.encode(encoding))
    expected = {"a": ["one", "two"], "silent": [], "b": ["three"], "last": []}
    assert read("ark:text", TOKEN_VECTOR) == expected
    with RandomAccessReader("ark:text", TOKEN_VECTOR) as table:
        assert {key: table[key] for key in reversed(expected)} == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("0:9", GRID[:10]), (":,1:2", GRID[:, 1:3]), ("3:3,4:4", [[19]]), ("10:14", GRID[10:])],
)
def test_ranges_include_their_end(text, expected):
    Path("x.scp").write_text(f"k a.ark:2[{text}]\n")
    np.testing.assert_array_equal(read("scp:x.scp")["k"], expected)


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("a.ark:2[12:13]", "starts past the end: there are 12 rows"),
        ("a.ark:2[0:15]", "ends past the end"),
        ("a.ark:2[:,0:5]", "there are 5 columns"),
        ("a.ark:2[3:2]", "ends before it starts"),
        ("a.ark:2[1-2]", "bad range"),
        ("a.ark:99999", "has no byte 99999"),
        ("a.ark", "found an archive"),
        ("gone.mat", "cannot read gone.mat"),
        ("exit 3 |", "'exit 3' failed with exit status 3"),
    ],
)
def test_bad_script_line(place, message, capsys):
    Path("x.scp").write_text(f"good a.ark:2\nk {place}\n")
    with pytest.raises(NnetkitError, match=f"x.scp, line 2, key 'k': .*{message}"):
        read("scp:x.scp")
    assert list(read("scp,p:x.scp")) == ["good"]
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"RIFF\x24\0\0\0WAVEfmt ", "this is WAV audio"),
        (b"k \0BFV \4\1\0\0\0\0\0\0\0", "expected a matrix, found a vector"),
        (b"k \0B<Nnet3Eg> <NumIo> ", "found an nnet3 training example"),
        (b"k a.ark:2\n", "read it with 'scp:'"),
        (b"k [ 1 2\n 3 ]", "row 1 .* has 1 values"),
        (b"k [ 1 1_0 ]", "expected a number, found '1_0'"),
        (b"k \0BFM " + struct.pack("<BiBi", 4, 2**30, 4, 1), "outside the limits"),
        (b"k \0BFM " + struct.pack("<BiBi", 4, 2**28, 4, 4), "cut short"),
        (b"k" * 5000 + b" [ ]", "longer than 4096"),
    ],
    ids=range(9),
)
def test_wrong_archive_says_what_it_is(content, message):
    Path("x.ark").write_bytes(content)
    with pytest.raises(NnetkitError, match=f"x.ark.*{message}"):
        read("ark:x.ark")


def test_every_cut_inside_an_entry_is_noticed():
    write("ark,scp:x.ark,x.scp", {"one": GRID[:1], "two": compress(GRID)})
    data = Path("x.ark").read_bytes()
    for size in set(range(1, len(data))) - {data.index(b"two")}:
        Path("cut.ark").write_bytes(data[:size])
        with pytest.raises(NnetkitError):
            read("ark:cut.ark")


@pytest.mark.parametrize("table", ["ark:a.ark", "scp:a.scp", "ark,o:cat a.ark |", "ark,s:a.ark"])
def test_lookup_in_any_order(table):
    with RandomAccessReader(table, MATRIX) as reader:
        assert "c" in reader and "bb" not in reader and reader.get("z") is None
        np.testing.assert_equal([reader[key] for key in "cab"], [-GRID, GRID, GRID[:2]])


def test_lookup_by_speaker():
    write("ark:utt2spk", {"u1": "c", "u2": "x"}, TOKEN)
    with RandomAccessReader("scp:a.scp", MATRIX, "ark:utt2spk") as reader:
        np.testing.assert_equal(reader["u1"], -GRID)
        with pytest.raises(NnetkitError, match="no entry for 'x', the speaker of 'u2'"):
            reader["u2"]
        with pytest.raises(NnetkitError, match="utt2spk has no entry for 'u3'"):
            reader.get("u3")


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        ("ark,s,cs:a.ark", "ba", "option 'cs'"),
        ("ark,s:printf 'b [ ]\na [ ]' |", "c", "option 's'"),
        ("ark:cat a.ark a.ark |", "z", "twice"),
        ("scp:cat a.scp a.scp |", "a", "also on line 1"),
    ],
)
def test_broken_promises_about_keys(table, keys, message):
    with pytest.raises(NnetkitError, match=message), RandomAccessReader(table, MATRIX) as reader:
        for key in keys:
            reader.get(key)


def test_a_failed_pipe_leaves_the_old_output():
    before = Path("a.ark").read_bytes()
    with (
        pytest.raises(NnetkitError, match="exit status 2"),
        TableReader("ark:echo 'k [ 1 ]'; exit 2 |", MATRIX) as reader,
        TableWriter("ark,scp:a.ark,new.scp", MATRIX) as writer,
    ):
        for key, value in reader:
            writer.write(key, value)
    assert Path("a.ark").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["a.ark", "a.scp"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_the_script_withholds_the_archive():
    with pytest.raises(NnetkitError, match="No space left"):
        write("ark,scp:x.ark,/dev/full", {"k": GRID})
    assert not Path("x.ark").exists()


def test_a_piped_script_waits_for_its_archive():
    write("ark,scp:x.ark,| read line && cp x.ark seen.ark", {"k": GRID})
    np.testing.assert_equal(read("ark:seen.ark"), {"k": GRID})


@pytest.fixture
def fifo():
    """The reading end of a named pipe, which never waits."""
    os.mkfifo("fifo")
    with open(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as stream:
        yield stream


def test_a_named_pipe_gets_each_entry_at_once(fifo):
    with TableWriter("ark:fifo", TOKEN) as writer:
        writer.write("k", "word")
        assert fifo.read() == b"k word\n"


def test_a_script_in_a_named_pipe_waits_for_its_archive(fifo):
    with outputs_withheld():
        write("ark,scp:x.ark,fifo", {"k": GRID})
        assert fifo.read() == b"k x.ark:2\n" and Path("x.ark").exists()


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("MATRIX", GRID, GRID[0]),
        ("INT", 7, 2.5),
        ("INT_VECTOR", [1], [2**31]),
        ("POSTERIOR", [[(1, 0.5)]], [[(1, 0.5)], [(2**31, 0.5)]]),
        ("TOKEN_VECTOR", ["a"], ["a", "b c"]),
        ("TOKEN_VECTOR", ["a"], "word"),
    ],
)
@pytest.mark.parametrize("mode", "bt")
def test_a_refused_value_leaves_no_trace(name, good, bad, mode):
    holder = getattr(holders, name)
    with TableWriter(f"ark,scp,{mode}:x.ark,x.scp", holder) as writer:
        with pytest.raises(NnetkitError, match="key 'bad'"):
            writer.write("bad", bad)
        writer.write("good", good)
    for table in ("ark:x.ark", "scp:x.scp"):
        np.testing.assert_equal(read(table, holder), {"good": good})


def test_keys_asked_for_in_order_let_a_pipes_values_go():
    with RandomAccessReader("ark,cs:cat a.ark |", MATRIX) as reader:
        first = weakref.ref(reader["a"])
        np.testing.assert_equal([reader["c"], reader["c"]], [-GRID, -GRID])
        assert first() is None


def test_commands_can_be_turned_off(monkeypatch):
    Path("x.scp").write_text("k touch ran |\n")
    with pytest.raises(NnetkitError, match="allow_commands"):
        read("scp:x.scp", allow_commands=False)
    monkeypatch.setenv("NNETKIT_NO_COMMANDS", "1")
    for table in ("scp:x.scp", "ark:touch ran |"):
        with pytest.raises(NnetkitError, match="NNETKIT_NO_COMMANDS"):
            read(table)
    with pytest.raises(NnetkitError, match="NNETKIT_NO_COMMANDS"):
        write("ark:| touch ran", {})
    assert not Path("ran").exists()


def test_an_archive_is_read_as_it_is_needed(monkeypatch):
    stream = io.BufferedReader(io.BytesIO(Path("a.ark").read_bytes() * 5000))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(stream))
    with TableReader("ark:-", MATRIX) as reader:
        assert next(reader)[0] == "a"
    assert stream.tell() < 200_000


@pytest.mark.parametrize("key", ["", "a b", "a\n"])
def test_bad_key(key):
    with pytest.raises(NnetkitError, match="cannot be a key"):
        write("ark:x.ark", {key: GRID})
