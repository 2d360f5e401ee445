import http.server
import io
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.io.audio import DURATION, WAVE, audio_pieces, is_audio_file
from nnetkit.io.scripts import read_value
from nnetkit.io.tokens import Reader
from tests.support.audio_files import encoded, write_wav

RATE = 16000


def sweep(seconds, rate=RATE):
    """A rising tone, so that no stretch of it is like another."""
    time = np.arange(int(seconds * rate)) / rate
    return np.rint(8000 * np.sin(2 * np.pi * (200 + 200 * time / seconds) * time)).astype(np.int16)


SOUND = sweep(4)
FORMATS = {
    "mp3": ("mp3", "libmp3lame", {}),
    "mp3 without a length": ("mp3", "libmp3lame", {"piped": True}),
    "flac": ("flac", "flac", {}),
    "flac from a pipe": ("flac", "flac", {"piped": True}),
    "opus": ("ogg", "libopus", {}),
    "ogg flac": ("ogg", "flac", {}),
    "m4a": ("ipod", "aac", {}),
    "alac": ("ipod", "alac", {}),
    "fragmented mp4": ("mp4", "aac", {"movflags": "empty_moov", "frag_duration": "500000"}),
    "webm": ("webm", "libopus", {}),
    "webm from a browser": ("webm", "libopus", {"piped": True}),
    "aiff": ("aiff", "pcm_s16be", {}),
}


def file_of(name, samples=SOUND, rate=RATE):
    container, codec, options = FORMATS[name]
    return encoded(samples, rate, container, codec, **options)


class Pipe:
    """Gives few bytes at a time, and cannot seek."""

    def __init__(self, data, size=700):
        self.data, self.size = io.BytesIO(data), size

    def read(self, count):
        return self.data.read(min(count, self.size))

    def readinto(self, buffer):
        return self.data.readinto(buffer[: self.size])


def read(data, size=1 << 16):
    return WAVE.read_file(Reader(Pipe(data, size), False, "x"))


def assert_holds(samples, sound):
    """Every 20 ms of `sound` is there, after the delay of a codec."""
    start = sound[:8000].astype(float)
    delay = np.correlate(samples[:11000], start).argmax()
    error = (samples[delay : delay + len(sound)] - sound).reshape(-1, 320)
    assert error[1:-1].std(axis=1).max() < 0.3 * sound.std()
    assert len(samples) < len(sound) + 3000


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_all_its_samples(name):
    data = file_of(name)
    wave = read(data)
    assert wave.rate == (48000 if "webm" in name else RATE)
    assert_holds(wave.samples[0, :: int(wave.rate) // RATE], SOUND)
    if FORMATS[name][1] in ("flac", "alac", "pcm_s16be"):
        np.testing.assert_array_equal(wave.samples[0], SOUND)
    np.testing.assert_equal(read(data, 61), wave)
    assert DURATION.read_file(Reader(Pipe(data), False, "x")) == wave.duration


@pytest.mark.parametrize("name", FORMATS)
def test_joined_files_give_every_part(name):
    first, second = file_of(name), file_of(name, sweep(1))
    expected = np.hstack([read(part).samples for part in (first, second, first)])
    for size in (61, 1 << 16):
        np.testing.assert_array_equal(read(first + second + first, size).samples, expected)


@pytest.mark.parametrize("name", ["mp3", "ogg flac", "flac"])
def test_later_parts_take_the_rate_and_channels_of_the_first(name):
    stereo = np.stack([2 * sweep(4, 48000), np.zeros(4 * 48000)])
    wave = read(file_of(name, sweep(1)) + file_of(name, stereo, 48000))
    assert wave.rate == RATE and len(wave.samples) == 1
    assert_holds(wave.samples[0, RATE:], SOUND)


@pytest.mark.parametrize(("container", "codec"), [("flac", "flac"), ("wv", "wavpack")])
def test_eight_channels(container, codec):
    samples = np.arange(8)[:, None] + SOUND[:999]
    np.testing.assert_array_equal(read(encoded(samples, RATE, container, codec)).samples, samples)


def test_a_long_mp3_has_no_bad_stretch():
    assert_holds(read(file_of("mp3", sweep(12, 48000), 48000)).samples[0, ::3], sweep(12))


def test_an_mp3_whose_bit_rate_falls_is_not_cut_short():
    """Its length cannot be told from its size and its first frames."""
    bare = {"piped": True, "id3v2_version": "0"}
    parts = [encoded(SOUND, RATE, "mp3", "libmp3lame", bit_rate=r, **bare) for r in (160000, 16000)]
    assert 8 <= read(b"".join(parts)).duration < 8.3


def test_tags_around_an_mp3_are_not_audio():
    data = file_of("mp3 without a length")
    picture = b"APIC" + np.random.default_rng(0).bytes(5000) + data[200:3000]
    tag = b"ID3\3\0\0\0\0" + bytes(divmod(len(picture), 128)) + picture + bytes(9)
    tagged = tag + data + b"APETAGEX\xd0\x07\0\0" + bytes(20) + b"TAG" + b" " * 125
    np.testing.assert_array_equal(read(tagged + tagged).samples, np.tile(read(data).samples, 2))


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "mp3 without a length"])
@pytest.mark.parametrize("share", [0.31, 0.9])
def test_a_cut_file_is_an_error(name, share):
    data = file_of(name)
    with pytest.raises(NnetkitError, match=r"^x: .*(cut short|if the file is whole)"):
        read(data[: int(len(data) * share)])


@pytest.mark.parametrize("name", [n for n in FORMATS if n not in ("aiff", "fragmented mp4")])
def test_a_damaged_file_is_an_error(name):
    data = bytearray(file_of(name))
    middle = len(data) * 2 // 3
    data[middle : middle + 1500] = np.random.default_rng(0).bytes(1500)
    with pytest.raises(NnetkitError, match="cut short or damaged after"):
        read(bytes(data))


def test_damage_in_one_thread_is_not_blamed_on_another():
    good = file_of("webm from a browser")

    def is_whole(data):
        try:
            return read(data).duration >= 4
        except NnetkitError:
            return None

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(is_whole, [good, good[:-999]] * 8)) == [True, None] * 8


def test_the_pauses_of_amr_keep_their_length():
    speech, comfort_noise, nothing = b"\x3c" + bytes(range(31)), b"\x44" + bytes(5), b"\x7c"
    wave = read(b"#!AMR\n" + 10 * speech + comfort_noise + 7 * nothing + 10 * speech)
    assert wave.rate == 8000 and wave.samples.shape == (1, 28 * 160)
    assert wave.samples[0, :1600].any() and not wave.samples[0, 1600:2880].any()


def sphere(coding, count, data):
    fields = (
        f"NIST_1A\n   1024\nsample_count -i {count}\nsample_n_bytes -i 2\nchannel_count -i 1\n"
        f"sample_byte_format -s2 01\nsample_rate -i {RATE}\n"
        f"sample_coding -s{len(coding)} {coding}\nend_head\n"
    )
    return fields.encode().ljust(1024) + data


def shorten(samples):
    """Shorten's simplest stream: blocks of 256 differences, in Rice codes."""

    def rice(value, width):
        return "0" * (value >> width) + "1" + f"{value:032b}"[32 - width :]

    def long(value):
        return rice(value.bit_length(), 2) + rice(value, value.bit_length())

    # 16-bit little-endian, one channel, the block size, no LPC, no means, no bytes to skip
    bits = "".join(map(long, (5, 1, 256, 0, 0, 0)))
    for block in np.diff(samples.astype(int), prepend=0).reshape(-1, 256).tolist():
        bits += rice(1, 2) + rice(9, 3)  # first differences, and their width less one
        bits += "".join(rice(2 * step if step >= 0 else -2 * step - 1, 10) for step in block)
    bits += rice(4, 2)  # the end
    bits += "0" * (-len(bits) % 32)
    return b"ajkg\2" + int(bits, 2).to_bytes(len(bits) // 8, "big")


@pytest.mark.parametrize("coding", ["pcm", "pcm,embedded-shorten-v2.00"])
def test_sphere(coding):
    data = sphere(coding, len(SOUND), SOUND.tobytes() if coding == "pcm" else shorten(SOUND))
    np.testing.assert_equal(read(data), (SOUND[None], RATE))
    with pytest.raises(NnetkitError, match="cut short"):
        read(data[: len(data) // 2])


STREAMED = [name for name in FORMATS if name not in ("m4a", "alac", "aiff")]


@pytest.mark.parametrize("name", [*STREAMED, "pcm_s24le", "pcm_mulaw"])
def test_pieces_come_before_the_stream_ends(name):
    noise = np.random.default_rng(0).integers(-999, 999, 20 * RATE)
    data = file_of(name, noise) if name in FORMATS else encoded(noise, RATE, "wav", name, True)
    reader = Reader(pipe := Pipe(data), False, "x")
    assert is_audio_file(reader)
    pieces = audio_pieces(reader)
    first = next(pieces)
    assert pipe.data.tell() < len(data) / 4
    samples = np.hstack([first.samples, *(piece.samples for piece in pieces)])
    whole = read(data).samples
    np.testing.assert_array_equal(samples[:, : whole.shape[1]], whole)


def test_raw_samples_are_told_from_mp3_frames():
    frames = encoded(SOUND, RATE, "mp3", "libmp3lame", piped=True, id3v2_version="0")
    assert is_audio_file(Reader(Pipe(frames), False, "x"))
    for raw in (b"", SOUND.tobytes(), frames[:4] + SOUND.tobytes()):
        assert not is_audio_file(Reader(Pipe(raw), False, "x"))


@pytest.fixture
def server():
    """A web server of our own that notes what it is asked for."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{httpd.server_port}", requests
        httpd.shutdown()


PLAYLISTS = {
    "list.ffconcat": "ffconcat version 1.0\nfile {}\n",
    "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n",
    "list.mpd": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static"><Period>'
    '<AdaptationSet contentType="audio"><Representation id="1"><BaseURL>{}</BaseURL>'
    "</Representation></AdaptationSet></Period></MPD>",
}


@pytest.mark.parametrize("name", PLAYLISTS)
def test_a_playlist_opens_nothing(name, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address, requests = server
    write_wav("other.wav", SOUND, RATE)
    for target in ("other.wav", f"{address}/other.wav"):
        (tmp_path / name).write_text(PLAYLISTS[name].format(target))
        with pytest.raises(NnetkitError, match="this is a playlist"):
            read_value(name, WAVE)
    assert not requests


def test_a_movie_that_keeps_its_samples_elsewhere_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = encoded(SOUND, RATE, "mov", "pcm_s16le")
    (tmp_path / "other.mov").write_bytes(data)
    path = b"/other.mov"
    alias = b"alis" + bytes(4 + 130) + b"\0\1\0\1" + bytes(16) + b"\0\2\0\x0a" + path + b"\xff" * 2
    own = data.rindex(b"\0\0\0\x0curl ")
    movie = bytearray(data[:own] + struct.pack(">I", 4 + len(alias)) + alias + data[own + 12 :])
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        at = data.rindex(box) - 4
        struct.pack_into(">I", movie, at, struct.unpack_from(">I", data, at)[0] + len(alias) - 8)
    (tmp_path / "x.mov").write_bytes(movie)
    with pytest.raises(NnetkitError, match=r"0\.00 of its 4\.00 s"):
        read_value("x.mov", WAVE)


def test_plain_wav_does_not_load_ffmpeg(tmp_path):
    write_wav(tmp_path / "x.wav", SOUND, RATE)
    code = (
        "import sys; from nnetkit.io import audio, scripts; "
        "scripts.read_value(sys.argv[1], audio.WAVE); sys.exit('av' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "x.wav"], check=True)


SIZED = [("caf", "pcm_s16be"), ("caf", "alac"), ("w64", "pcm_s16le")]


@pytest.mark.parametrize(("container", "codec"), SIZED)
def test_a_file_is_held_to_the_size_that_it_states(container, codec):
    data = encoded(SOUND, RATE, container, codec)
    np.testing.assert_array_equal(read(data).samples[0], SOUND)
    for damaged in (data[: len(data) // 2], data[:5000] + data[6000:]):
        with pytest.raises(NnetkitError, match=r"cut short|if the file is whole"):
            read(damaged)
    if codec == "pcm_s16be":  # FFmpeg cannot write the others to a pipe and read them back
        piped = encoded(SOUND, RATE, container, codec, piped=True)
        np.testing.assert_array_equal(read(piped).samples[0], SOUND)


@pytest.mark.parametrize(
    ("container", "codec"),
    [*SIZED, ("wav", "pcm_s16le"), ("wav", "pcm_u8"), ("wav", "pcm_mulaw"), ("asf", "wmav2")],
)
def test_joined_files_that_state_their_size_give_every_part(container, codec, tmp_path):
    first, second = (
        encoded(each, RATE, container, codec, bit_rate=64000) for each in (SOUND[:9001], SOUND)
    )
    expected = np.hstack([read(first).samples, read(second).samples])
    np.testing.assert_array_equal(read(first + second).samples, expected)
    pieces = audio_pieces(Reader(Pipe(first + second), False, "x"))
    np.testing.assert_array_equal(np.hstack([piece.samples for piece in pieces]), expected)
    (path := tmp_path / "joined").write_bytes(first + second)
    assert read_value(str(path), DURATION) == pytest.approx(expected.shape[1] / RATE)


def test_joined_wav_files_must_have_one_rate():
    with pytest.raises(NnetkitError, match="at 8000 Hz is joined to one of 1 at 16000 Hz"):
        read(b"".join(encoded(SOUND, rate, "wav", "pcm_s16le") for rate in (RATE, 8000)))


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        *(("mpegts", "aac"), ("mpeg", "mp2"), ("flv", "aac"), ("avi", "pcm_s16le")),
        *(("ac3", "ac3"), ("wv", "wavpack"), ("w64", "pcm_s16le"), ("mov", "aac")),
    ],
)
def test_no_container_passes_for_raw_samples(container, codec):
    data = encoded(sweep(1, 48000), 48000, container, codec)
    assert is_audio_file(Reader(Pipe(data), False, "x"))


def test_a_failed_download_does_not_pass_for_raw_samples():
    reader = Reader(Pipe(b"<!DOCTYPE html><title>404</title>"), False, "x")
    assert is_audio_file(reader)
    with pytest.raises(NnetkitError, match="this is a web page"):
        next(audio_pieces(reader))
    for level in (0, 71, -257, 0x4747):
        assert not is_audio_file(Reader(Pipe(np.full(9999, level, "<i2").tobytes()), False, "x"))


def test_samples_beyond_a_stale_wav_header_are_not_passed_over():
    def pieces(rest):
        data = encoded(SOUND, RATE, "wav", "pcm_s16le") + rest
        return np.hstack([each.samples for each in audio_pieces(Reader(Pipe(data), False, "x"))])

    with pytest.raises(NnetkitError, match="but the file goes on"):
        pieces(SOUND.tobytes())
    for rest in (bytes(9999), b"ID3\3" + b"x" * 9999, b"LIST\x0f\x27\0\0" + b"x" * 9999, b"junk"):
        np.testing.assert_array_equal(pieces(rest)[0], SOUND)


@pytest.mark.parametrize("channels", [1, 2])
def test_a_short_flac_file_needs_no_container(monkeypatch, channels):
    sound = np.stack([SOUND, SOUND[::-1]])[:channels]
    data = file_of("flac", sound)
    monkeypatch.setattr("av.open", None)
    np.testing.assert_equal(tuple(read(data)), (sound, RATE))


def test_a_small_flac_file_of_long_silence_comes_in_pieces():
    data = file_of("flac", np.zeros(200 * RATE, np.int16))
    sizes = [each.samples.size for each in audio_pieces(Reader(Pipe(data), False, "x"), False)]
    assert sum(sizes) == 200 * RATE and max(sizes) < RATE
