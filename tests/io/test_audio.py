import struct
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.io.audio import DURATION, WAVE, Wave
from nnetkit.io.scripts import read_value
from nnetkit.io.tables import TableReader, TableWriter
from tests.support.audio_files import encoded, write_wav

SAMPLES = (np.random.default_rng(0).integers(-128, 128, (2, 101)) * 256).astype(np.int16)


def read_audio(name):
    return read_value(name, WAVE)


@pytest.fixture
def plain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav("plain.wav", SAMPLES.T, 8000)
    return Path("plain.wav").read_bytes()


@pytest.mark.parametrize("coding", ["u8", "s16le", "s24le", "s32le", "f32le", "f64le"])
@pytest.mark.parametrize("rf64", ["never", "always"])
def test_every_coding_gives_the_16_bit_scale(plain, coding, rf64):
    Path("x").write_bytes(encoded(SAMPLES, 8000, "wav", f"pcm_{coding}", rf64=rf64))
    for name in ("x", "cat x |"):
        np.testing.assert_equal(read_audio(name), (SAMPLES, 8000))


def test_big_endian_24_bits(plain):
    data = b"".join(struct.pack(">hx", sample) for sample in SAMPLES.T.ravel())
    fields = (
        b"RIFX",
        36 + len(data),
        b"WAVEfmt ",
        16,
        1,
        2,
        8000,
        48000,
        6,
        24,
        b"data",
        len(data),
    )
    Path("x").write_bytes(struct.pack(">4sI8sIHHIIHH4sI", *fields) + data)
    np.testing.assert_equal(read_audio("x"), (SAMPLES, 8000))


@pytest.mark.parametrize("piped", [False, True])
def test_mu_law(plain, piped):
    levels = [[0, 8, -132, 924, 32124, -32124]]  # which G.711 holds exactly
    Path("x.ark").write_bytes(b"a " + encoded(levels, 8000, "wav", "pcm_mulaw", piped))
    assert dict(TableReader("ark:x.ark", WAVE))["a"].samples.tolist() == levels


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_sizes_that_a_pipe_left_open(plain, size):
    word = struct.pack("<I", size)
    Path("x.wav").write_bytes(plain[:4] + word + plain[8:40] + word + plain[44:])
    np.testing.assert_equal(read_audio("x.wav").samples, SAMPLES)
    with pytest.raises(NnetkitError, match="must be last"):
        list(TableReader('ark:for k in a b; do printf "$k "; cat x.wav; done |', WAVE))


@pytest.mark.parametrize("padding", [b"\0", b""])
def test_chunks_around_the_data(plain, padding):
    body = plain[8:36] + b"note\3\0\0\0abc" + padding + plain[36:] + b"LIST\4\0\0\0INFO"
    wav = b"RIFF" + struct.pack("<I", len(body)) + body
    Path("x.ark").write_bytes(b"a " + wav + b"b " + wav)
    wave = (SAMPLES, 8000)
    np.testing.assert_equal(dict(TableReader("ark:x.ark", WAVE)), {"a": wave, "b": wave})


def test_writing_gives_a_plain_wav_and_clips(plain, capsys):
    with TableWriter("ark,scp:x.ark,x.scp", WAVE) as writer:
        writer.write("a", read_audio("plain.wav"))
        writer.write("b", Wave(np.array([[1e6, -1e6, -1.9]]), 8000))
    assert Path("x.ark").read_bytes().startswith(b"a " + plain)
    assert dict(TableReader("scp:x.scp", WAVE))["b"].samples.tolist() == [[32767, -32768, -1]]
    assert "2 of 3 samples are clipped" in capsys.readouterr().err


def test_a_short_file_is_an_error_and_a_short_pipe_a_warning(plain, capsys):
    Path("x.wav").write_bytes(plain[:-4])
    with pytest.raises(NnetkitError, match=r"400 of 404 bytes.*cut short"):
        read_audio("x.wav")
    with pytest.raises(NnetkitError, match=r"400 of 404 bytes"):
        read_value("x.wav", DURATION)
    np.testing.assert_equal(read_audio("cat x.wav |").samples, SAMPLES[:, :-1])
    assert "shorter than its header says" in capsys.readouterr().err


@pytest.mark.parametrize(("content", "kind"), [(b"", "empty"), (b"\0BFM \4", "a matrix")])
def test_other_files_are_named(plain, content, kind):
    Path("x.wav").write_bytes(content)
    with pytest.raises(NnetkitError, match=f"x.wav: expected audio, but this is {kind}"):
        read_audio("x.wav")
