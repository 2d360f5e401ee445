import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from nnetkit.cli.forked_tools import _stages
from nnetkit.cli.launchers import launcher
from nnetkit.cli.registry import load_tool, tool_modules


def test_a_shim_runs_with_nothing_of_ours_on_the_path(tool, model_file, tmp_path):
    tool("shims", "my shims")
    tool("shims", "--all", "my shims")
    (tmp_path / "numpy.py").write_text("raise SystemExit('a file of the recipe was imported')")
    environment = {"PATH": f"{tmp_path}/my shims:/usr/bin:/bin"}
    info = subprocess.check_output(["nnet3-info", model_file("tdnnf")], env=environment, text=True)
    assert "left-context: 5" in info
    assert {"nnet3-compute", "copy-feats"} <= set(os.listdir("my shims"))


def test_kaldis_own_programs_are_not_overwritten(error_of, tmp_path):
    (tmp_path / "nnet3-train").write_bytes(b"\x7fELF")
    assert "nnet3-train exists" in error_of("shims", ".")
    assert os.listdir() == ["nnet3-train"]


def test_every_name_that_a_tool_declares_gets_a_launcher(tool):
    tool("shims", "shims")
    tools = {name: load_tool(name) for name in tool_modules()}
    declared = {
        each.kaldi_name + ending: launcher(name)
        for name, each in tools.items()
        for ending in ("", *each.kaldi_variants)
        if each.kaldi_name
    }
    assert {path.name: path.read_bytes() for path in Path("shims").iterdir()} == declared


@pytest.fixture
def shims(tool, tmp_path, monkeypatch):
    tool("shims", "--all", "shims")
    monkeypatch.setenv("PATH", f"{tmp_path}/shims:/usr/bin:/bin")
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    Path("a b.txt").write_text("u [ 1 2\n 3 4 ]\n")


def test_only_plain_pipelines_of_our_launchers_are_forked(shims):
    plain = """ copy-feats --x='$a|b' "ark:a b" ark:-|\tnnet3-info - """
    assert _stages(plain) == [
        ("copy-feats", ["--x=$a|b", "ark:a b", "ark:-"]),
        ("nnet-info", ["-"]),
    ]
    rests = ["| cat", "|| copy-feats", "; copy-feats", "\ncopy-feats", "|", "> x", "&", "# x"]
    for rest in [*rests, "$HOME", '"$HOME"', "`date`", "*.ark", "~/x", "a\\ b", "'open", "{a,b}"]:
        assert _stages(f"copy-feats {rest}") is None, rest
    assert _stages("A=1 copy-feats") is None and not _stages("")
    Path("shims/copy-feats").write_bytes(launcher("copy-feats").replace(b"exec", b"exec nice"))
    assert _stages("copy-feats") is None


def copy_from(command, **more):
    """In a process that can start no shell."""
    code = "import sys; sys.modules['subprocess'] = None; from nnetkit.cli.main import main; main()"
    words = [sys.executable, "-c", code, "copy-feats", f"ark:{command} |", "ark,t:out"]
    return subprocess.Popen(words, stderr=subprocess.PIPE, text=True, **more)


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="tools fork only on Linux")


@on_linux
def test_forked_tools_pass_on_data_and_keep_their_own_files(shims):
    stages = "copy-feats --write-num-frames=ark,t:frames ark:- ark:- | copy-matrix --scale=2"
    with open("a b.txt") as stdin:
        process = copy_from(f"{stages} ark:- ark:-", stdin=stdin)
    log = process.communicate()[1]
    assert process.returncode == 0, log
    assert Path("out").read_text().split() == ["u", "[", "2", "4", "6", "8", "]"]
    assert Path("frames").read_text().split() == ["u", "2"]
    assert log.count("LOG (copy-feats)") == 2 and log.count("LOG (copy-matrix)") == 1


@on_linux
@pytest.mark.parametrize("closed", [0, 1])
def test_a_forked_tool_forks_its_own_pipe(shims, closed):
    shutil.copy("a b.txt", "in")
    inner = "copy-matrix --scale=2 ark:in ark:- | copy-matrix --scale=3 ark:- ark:- |"
    process = copy_from(f"copy-feats 'ark:{inner}' ark:-", preexec_fn=lambda: os.close(closed))
    log = process.communicate()[1]
    assert process.returncode == 0, log
    assert Path("out").read_text().split() == ["u", "[", "6", "12", "18", "24", "]"]


@on_linux
def test_a_forked_tool_that_fails_fails_its_reader(shims):
    Path("cut.txt").write_text("u [ 1 2 ]\nv [ 3")
    process = copy_from("copy-matrix ark:cut.txt ark:-")
    log = process.communicate()[1]
    assert process.returncode == 1 and not Path("out").exists()
    assert "ERROR (copy-matrix) key 'v'" in log and "failed with exit status 1" in log


@on_linux
def test_a_reader_that_is_stopped_leaves_no_fork_and_no_file(shims):
    os.mkfifo("fifo")
    process = copy_from("copy-feats ark:fifo ark:- | copy-feats ark:- ark:-")
    with open("fifo", "wb", buffering=0) as fifo:
        # More than all the pipes hold, so each process is at work when this returns.
        for _ in range(100):
            fifo.write(b"u [" + b" 1" * 5000 + b" ]\n")
        process.terminate()
    log = process.communicate()[1]  # it ends once no process holds standard error
    assert process.returncode == 128 + signal.SIGTERM and "Traceback" not in log
    assert sorted(os.listdir()) == ["a b.txt", "fifo", "shims"]
