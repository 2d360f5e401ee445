"""What must hold for each tool, whichever of its inputs is untidy, wrong or failing."""

import codecs
import gzip
import re
import resource
import signal
import tempfile
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.io.holders import MATRIX
from nnetkit.nnet.loading import load_model
from tests.robustness.workspace import (
    EXISTING,
    SENTENCES,
    TEXTS,
    command_lines,
    commands,
    write_table,
)

pytestmark = pytest.mark.usefixtures("files")

TYPED = [*TEXTS, "feats.scp", "wav.scp", "extractor.conf", "cmvn.conf", "splice.conf"]
OUTPUT = r"(?<=[ :])out(\.png|\.npz)?(?= |$)"
# These hold the time, or a copy or a digest of an input.
UNSTEADY = r"\.(npz|log)$|metrics|/(xconfig|fbank.conf|(settings|position).json)$"
NEVER_PIPED = (
    r"nnet-transcribe .*talk|nnet-(plot-metrics|make-graph|prepare-lang|align)|--model.network"
)
PIPED = commands(f"^(?!.*({NEVER_PIPED}))")
PASS_FEATURES_ON = ("copy-", "paste-", "feat-to-")
RUN_OPENFST = ("chain-make-den", "compile-train", "nnet-chain-e2e", "nnet-chain-normalize")


def outputs():
    """Temporary files included."""
    paths = (path for top in Path().glob("*out*") for path in (top, *top.rglob("*")))
    return {
        str(path): path.read_bytes() for path in paths if path.is_file() and path.name != ".lock"
    }


def result_of(tool, line):
    stdout, written = tool(*line.split()).stdout, outputs()
    for name in written:
        Path(name).unlink()
    return stdout, {name: data for name, data in written.items() if not re.search(UNSTEADY, name)}


def inputs_of(words):
    """The position, prefix and file of each word that names an input."""
    for at, word in enumerate(words):
        prefix, name = re.fullmatch(r"((?:--[\w.-]+=)?(?:ark:|scp:)?)(.*)", word).groups()
        if at and Path(name).is_file():
            yield at, prefix, name


def replaced(words, at, word):
    return [*words[:at], word, *words[at + 1 :]]


def test_the_inputs_of_a_command_are_found():
    """The tests below loop over these, and would pass on none."""
    words = ["nnet-compute", "net.raw", "ark:feats.ark", "ark:out"]
    assert list(inputs_of(words)) == [(1, "", "net.raw"), (2, "ark:", "feats.ark")]


def test_every_tool_has_a_command():
    tools = {path.name for path in (Path(__file__).parents[2] / "bin").iterdir()}
    tools.remove("cuda-compiled")  # it has no input, and fails without CuPy
    assert {line.split()[0] for line in command_lines()} == tools, "add it in tests/tool_files"


@pytest.mark.parametrize("line", commands())
def test_untidy_files_give_the_same_result(tool, line):
    expected = result_of(tool, line)
    for name in TYPED:
        lines = [each.replace(" ", "\t", 1) for each in Path(name).read_text("utf-8").splitlines()]
        Path(name).write_bytes(codecs.BOM_UTF8 + " \t\r\n\r\n".join(lines).encode())
    for name in SENTENCES:  # here a blank line counts
        text = Path(name).read_text("utf-8").strip().replace(" ", "\t").replace("\n", " \r\n")
        Path(name).write_bytes(codecs.BOM_UTF8 + text.encode())
    assert result_of(tool, line) == expected


def test_keys_and_paths_survive_an_ascii_locale(shell):
    plain = "export LC_ALL=C PYTHONUTF8=0 PYTHONCOERCECLOCALE=0; "
    done = shell(
        plain + "wav-copy scp:wav.scp ark,scp:ø.ark,ø.scp; wav-to-duration scp:ø.scp ark,t:-"
    )
    assert done.stdout.split() == ["a1", "0.3", "é2", "0.3"]
    shell(plain + "nnet-train-recipe --nj=1 --train.valid-share=0.5 recipe.yaml data out")
    assert "één" in Path("out/units.txt").read_text("utf-8")


@pytest.mark.parametrize("line", commands("^(?!nnet-jobs)"))
def test_an_option_after_the_arguments_is_not_taken_for_a_file(error_of, line):
    assert "'--verbose=1' must come before" in error_of(*line.split(), "--verbose=1")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nnet-info text-run/final.model", "an encoder-decoder model, which nnet-translate runs"),
        ("nnet-info 1.state", "a training state"),
        ("nnet-translate crlf.model source.txt out", "converted to CRLF"),
        ("nnet-copy-egs ark:egs.ark ark:out ark:./out", "named as an output 2 times"),
        ("wav-copy scp:no-bar.scp ark:out", "a command must end with '|'"),
        ("nnet-jobs JOB=1-2 log/JOB.log true", "bad job range 'JOB=1-2'"),
        ("nnet-seq-train seq.yaml source.txt target.txt text", "but text is a file"),
        ("nnet-seq-train tab.yaml source.txt target.txt out", "line 2 has a tab"),
        ("nnet-seq-train pasted.yaml source.txt target.txt out", "line 2 has a no-break space"),
    ],
)
def test_a_slip_is_named(tool, error_of, line, cause):
    tool("nnet-train", "--write-state=1.state", "net.raw", "ark:egs.ark", "/dev/null")
    Path("tab.yaml").write_text("train:\n\tepochs: 1\n  seed: 1\n")
    Path("pasted.yaml").write_text("train:\n  epochs:\xa01\n  seed: 1\n", "utf-8")
    Path("no-bar.scp").write_text("a sox talk.wav -t wav -\n")
    Path("crlf.model").write_bytes(
        Path("text-run/final.model").read_bytes().replace(b"\n", b"\r\n")
    )
    assert cause in error_of(*line.split())
    assert not outputs()


@pytest.mark.parametrize("binary", ["true", "false"])
@pytest.mark.parametrize("copying", ["nnet-copy net.raw", "nnet-am-copy final.mdl"])
def test_a_model_that_is_cut_anywhere_is_said_to_be(tool, copying, binary):
    name, model = copying.split()
    tool(name, f"--binary={binary}", model, "whole")
    whole = Path("whole").read_bytes().rstrip()
    for size in range(20, len(whole), 3):
        Path("cut").write_bytes(whole[:size])
        with pytest.raises(NnetkitError, match="cut short"):
            load_model("cut")


@pytest.mark.parametrize("line", PIPED)
def test_a_pipe_that_fails_at_its_end_is_named_and_leaves_no_output(error_of, line):
    words = line.split()
    for at, prefix, name in inputs_of(words):
        error = error_of(*replaced(words, at, f"{prefix}cat {name}; exit 3 |"))
        assert f"'cat {name}; exit 3' failed with exit status 3" in error
        assert not outputs(), name


@pytest.mark.parametrize("line", PIPED)
def test_commands_can_be_turned_off_for_every_input(error_of, line):
    words = [line.split()[0], "--no-commands", *line.split()[1:]]
    for at, prefix, name in inputs_of(words):
        error = error_of(*replaced(words, at, f"{prefix}touch ran; cat {name} |"))
        assert "--no-commands" in error and not Path("ran").exists()


@pytest.mark.parametrize("line", commands(NEVER_PIPED))
def test_an_input_that_takes_no_pipe_refuses_one(error_of, line):
    words = line.split()
    for at, prefix, name in inputs_of(words):
        if prefix.startswith("--") or name == "metrics.jsonl":
            error = error_of(*replaced(words, at, f"{prefix}touch ran; cat {name} |"))
            assert re.search("give a file|expected a file", error) and not Path("ran").exists()


def test_the_switch_covers_script_lines_and_ends_with_its_tool(tool, error_of):
    Path("a.scp").write_text("a touch ran; cat cmvn.mat |\n")
    Path("safe.conf").write_text("--no-commands\n")
    assert "line 1" in error_of("copy-matrix", "--config=safe.conf", "scp:a.scp", "ark:out")
    assert not Path("ran").exists()
    tool("copy-matrix", "scp:a.scp", "ark:out")
    assert Path("ran").exists()


@pytest.mark.parametrize("line", commands())
def test_a_wrong_file_is_named_in_place_of_any_input(error_of, line):
    Path("pointer").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    Path("packed").write_bytes(gzip.compress(b"text", mtime=0))
    causes = {"pointer": "git lfs pull", "packed": "gunzip", "absent": "No such file|that exists"}
    words = line.split()
    for (at, prefix, name), (wrong, cause) in product(inputs_of(words), causes.items()):
        error = error_of(*replaced(words, at, prefix + wrong))
        assert re.search(rf"{wrong}\b.*({cause})", error), name
        assert not outputs(), name


@pytest.mark.parametrize("line", commands("spk2utt|--output=|nnet-plot|seq-train .*scp"))
def test_an_empty_list_of_work_is_named(error_of, line):
    (name,) = {"spk2utt", "wav.scp", "metrics.jsonl", "text"} & set(re.split("[ :]", line))
    Path(name).write_text("")
    assert name in error_of(*line.split())


@pytest.mark.parametrize("name", ["text", "feats.scp"])
def test_a_key_that_comes_twice_in_a_corpus_is_not_dropped(error_of, name):
    Path(name).write_bytes(Path(name).read_bytes() * 2)
    words = "--model.network=encoder.xconfig seq.yaml scp:feats.scp text out"
    assert f"{name} has the key 'a1' twice" in error_of("nnet-seq-train", *words.split())


@pytest.mark.parametrize("line", commands("scp:feats.scp"))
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
    tempfile.gettempdir()  # its first call tries writing there
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("line", commands(OUTPUT))
def test_a_full_disk_leaves_the_old_output(error_of, line):
    name = re.search(OUTPUT, line)[0]
    Path(name).write_bytes(b"old")
    with room_for(8):
        error = error_of(*line.split())
    first_written = "a temporary file in .*" if line.startswith(RUN_OPENFST) else name
    assert re.search(f"cannot write {first_written}: File too large", error)
    assert outputs() == {name: b"old"}


@pytest.mark.parametrize("line", commands("out/"))
def test_a_full_disk_leaves_no_part_of_a_file_in_a_folder(error_of, line):
    line = line.replace("--nj=1 recipe.yaml data", f"{EXISTING} recipe.yaml .")  # starts no job
    with room_for(8):
        error = error_of(*line.split())
    assert re.search("cannot write .*out/.*: File too large", error)
    assert all(len(data) < 8 for data in outputs().values())


@pytest.mark.parametrize("line", commands("out$"))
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
