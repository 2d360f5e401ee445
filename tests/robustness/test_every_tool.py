"""What must hold for each tool, whichever of its inputs is untidy, wrong or failing."""

import codecs
import re
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from nnetkit.io.holders import MATRIX
from tests.robustness.workspace import COMMANDS, TEXTS, commands_with, write_table

pytestmark = pytest.mark.usefixtures("files")

TYPED = [*TEXTS, "feats.scp", "wav.scp", "extractor.conf", "cmvn.conf", "splice.conf"]
WRITERS = [line for line in COMMANDS if re.search(r"[ :]out(\.\w+)?$", line)]
PASS_FEATURES_ON = ("copy-", "paste-", "feat-to-")


def outputs():
    """Temporary files included."""
    return {path.name: path.read_bytes() for path in Path().glob("*out*")}


def result_of(tool, line):
    stdout, written = tool(*line.split()).stdout, outputs()
    for name in written:
        Path(name).unlink()
    return stdout, None if "out.npz" in written else written  # a zip file holds the time


def inputs_of(words):
    """The position, prefix and file of each word that names an input."""
    for at, word in enumerate(words):
        prefix, name = re.fullmatch(r"((?:--[\w-]+=)?(?:ark:|scp:)?)(.*)", word).groups()
        if at and Path(name).is_file():
            yield at, prefix, name


def replaced(words, at, word):
    return [*words[:at], word, *words[at + 1 :]]


@pytest.mark.parametrize("line", COMMANDS)
def test_untidy_files_give_the_same_result(tool, line):
    expected = result_of(tool, line)
    for name in TYPED:
        lines = [each.replace(" ", "\t", 1) for each in Path(name).read_text("utf-8").splitlines()]
        Path(name).write_bytes(codecs.BOM_UTF8 + " \t\r\n\r\n".join(lines).encode())
    assert result_of(tool, line) == expected


def test_keys_and_paths_survive_an_ascii_locale(shell):
    plain = "export LC_ALL=C PYTHONUTF8=0 PYTHONCOERCECLOCALE=0; "
    done = shell(
        plain + "wav-copy scp:wav.scp ark,scp:ø.ark,ø.scp; wav-to-duration scp:ø.scp ark,t:-"
    )
    assert done.stdout.split() == ["a1", "0.3", "é2", "0.3"]


@pytest.mark.parametrize("line", COMMANDS)
def test_a_pipe_that_fails_at_its_end_is_named_and_leaves_no_output(error_of, line):
    words = line.split()
    for at, prefix, name in inputs_of(words):
        error = error_of(*replaced(words, at, f"{prefix}cat {name}; exit 3 |"))
        assert f"'cat {name}; exit 3' failed with exit status 3" in error
        assert not outputs(), name


@pytest.mark.parametrize("line", COMMANDS)
def test_commands_can_be_turned_off_for_every_input(error_of, line):
    words = [line.split()[0], "--no-commands", *line.split()[1:]]
    for at, prefix, name in inputs_of(words):
        error = error_of(*replaced(words, at, f"{prefix}touch ran; cat {name} |"))
        assert "--no-commands" in error and not Path("ran").exists()


def test_the_switch_covers_script_lines_and_ends_with_its_tool(tool, error_of):
    Path("a.scp").write_text("a touch ran; cat cmvn.mat |\n")
    Path("safe.conf").write_text("--no-commands\n")
    assert "line 1" in error_of("copy-matrix", "--config=safe.conf", "scp:a.scp", "ark:out")
    assert not Path("ran").exists()
    tool("copy-matrix", "scp:a.scp", "ark:out")
    assert Path("ran").exists()


@pytest.mark.parametrize("line", COMMANDS)
def test_a_git_lfs_pointer_is_named_in_place_of_any_input(error_of, line):
    Path("pointer").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    words = line.split()
    for at, prefix, name in inputs_of(words):
        if name not in TYPED:
            error = error_of(*replaced(words, at, prefix + "pointer"))
            assert re.search(r"pointer\b.*git lfs pull", error), name


@pytest.mark.parametrize("line", commands_with("scp:feats.scp"))
def test_wrong_features_are_named_once_for_what_they_are(error_of, line):
    Path("whole.scp").write_text("a1 feats.ark\n")
    Path("late.scp").write_text("a1 feats.ark:3[24:30]\n")
    write_table("ark:nan.ark", MATRIX, np.ones((24, 3), "f4"), np.full((24, 3), np.nan, "f4"))
    mistakes = {
        "scp:wav.scp": "found WAV audio",
        "ark:vad.ark": "found a vector",
        "ark:egs.ark": "found an nnet3 training example",
        "scp:whole.scp": "found an archive .* FILE:OFFSET",
        "scp:late.scp": "starts past the end",
        "ark:feats.scp": "read it with 'scp:'",
        "scp:post.ark": "read it with 'ark:'",
    }
    if not line.startswith(PASS_FEATURES_ON):
        mistakes["ark:nan.ark"] = "'é2'.*(nan|NaN)"
    for rspecifier, cause in mistakes.items():
        error = error_of(*line.replace("scp:feats.scp", rspecifier).split())
        assert re.search(cause, error) and error.count(rspecifier[4:]) == 1, error
        assert not outputs()


@contextmanager
def room_for(size):
    """Writes beyond this size fail, as on a full disk."""
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk_leaves_the_old_output(error_of, line):
    name = re.split("[ :]", line)[-1]
    Path(name).write_bytes(b"old")
    with room_for(8):
        error = error_of(*line.split())
    assert f"cannot write {name}: File too large" in error
    assert outputs() == {name: b"old"}


@pytest.mark.parametrize("line", [line for line in WRITERS if line.endswith("out")])
def test_the_output_may_be_any_of_the_inputs(tool, line):
    expected = result_of(tool, line)[1]["out"]
    names = [name for _, _, name in inputs_of(line.split())]
    for path in map(Path, names + ["my data/feats.ark"] * ("feats.scp" in names)):
        before = path.read_bytes()
        *words, target = line.split()
        tool(*words, target.replace("out", str(path)))
        assert path.read_bytes() == expected, path
        path.write_bytes(before)


def test_an_overflow_is_one_warning_line(shell):
    write_table("ark:huge.ark", MATRIX, np.full((2, 3), 3e38, "f4"))
    lines = shell("transform-feats --print-args=false cmvn.mat ark:huge.ark ark:out").stderr
    assert [line.split()[0] for line in lines.splitlines()] == ["WARNING", "LOG"]
