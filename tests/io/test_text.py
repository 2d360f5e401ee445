import io

import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.io.text import MAX_LINE_LENGTH, decode_text, encode_text, read_lines, stream_lines


class Trickle(io.BytesIO):
    def read1(self, size):
        return self.read(1)


def lines_of(data, **options):
    lines = list(stream_lines(io.BytesIO(data), "f", **options))
    assert lines == list(stream_lines(Trickle(data), "f", **options))
    assert decode_text(data, "f", **options) == "".join(line + "\n" for line in lines)
    return lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\n", "\r"])
@pytest.mark.parametrize("last", [0, 1])
def test_any_ending_and_encoding(encoding, ending, last):
    lines = ["schön", "", "a\u2028b\x0cc\x85d", "한국어"]
    assert lines_of(("\ufeff" + ending.join(lines) + ending * last).encode(encoding)) == lines


def test_a_stray_carriage_return_is_a_space():
    assert lines_of(b"zwei\rkatzen\nein\rhund\r\n") == ["zwei katzen", "ein hund"]


def test_a_long_file_with_carriage_returns_only():
    data = b"0123456789\r" * (MAX_LINE_LENGTH // 5)
    assert list(stream_lines(io.BytesIO(data), "f")) == ["0123456789"] * (MAX_LINE_LENGTH // 5)


def test_other_encodings_are_refused_by_name(tmp_path):
    (tmp_path / "de").write_bytes("gut\nschön\n".encode("cp1252"))
    with pytest.raises(NnetkitError, match=r"de, line 2: the byte 0xf6 .* Windows-1252"):
        read_lines(str(tmp_path / "de"))


def test_names_keep_their_bytes():
    name = "你好".encode("gbk")
    assert [encode_text(line) for line in lines_of(name + b"\n", keep_bytes=True)] == [name]


def test_cut_utf16_is_refused():
    with pytest.raises(NnetkitError, match="UTF-16 text is cut short"):
        lines_of("abc".encode("utf-16")[:-1])


def test_scoring_refuses_two_encodings_but_takes_any_one(tool, tmp_path):
    for encoding in ("utf-8", "cp1252"):
        (tmp_path / encoding).write_bytes("a sehr schön\n".encode(encoding))
    assert "%WER 0.00" in tool("compute-wer", "ark:cp1252", "ark:cp1252").stdout
    for pair in (["ark:utf-8", "ark:cp1252"], ["ark:cp1252", "ark:utf-8"]):
        assert "'schön' is in Windows-1252" in tool("compute-wer", *pair, code=1).stderr
