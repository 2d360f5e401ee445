from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("command", "given", "expected"),
    [
        ("copy-matrix --scale=2 --apply-power=2", "k [ 1 -2 ]", "k [ 4 16 ]"),
        ("copy-matrix --apply-softmax-per-row", "k [ 900 900 ]", "k [ 0.5 0.5 ]"),
        ("copy-matrix --apply-log", "k [ 1 0 ]", "k [ 0 -46.0517 ]"),
        ("copy-vector --change_dim=3 --scale=2", "k [ 1 2 ]", "k [ 2 4 0 ]"),
        ("copy-vector --change-dim=1", "k [ 1 2 ]", "k [ 1 ]"),
        ("copy-int-vector", "k 1 2\nnone\n", "k 1 2 none"),
        ("copy-post --scale=0.5", "k [ 3 1 ] [ ]", "k [ 3 0.5 ] [ ]"),
        ("copy-post --scale=0", "k [ 3 1 ]", "k [ ]"),
        ("copy-feats --compress --compression-method=6", "k [ 1.2 300 ]", "k [ 1 255 ]"),
        ("feat-to-len", "k [ 1 2 3\n 4 5 6 ]", "k 2"),
        ("feat-to-dim", "k [ 1 2 3\n 4 5 6 ]", "k 3"),
    ],
)
def test_results(tool, command, given, expected):
    Path("in").write_text(given)
    assert tool(*command.split(), "ark:in", "ark,t:-").stdout.split() == expected.split()


def test_the_output_may_be_the_input(tool):
    Path("x").write_text("k [ 1 2 ]\n" * 20_000)
    tool("copy-matrix", "--scale=2", "ark:x", "ark,t:x")
    assert Path("x").read_text() == "k  [\n  2 4 ]\n" * 20_000


def test_single_files(tool):
    Path("in").write_text("[ 1 2 ]")
    for name in ("copy-int-vector", "copy-vector", "copy-matrix", "copy-feats"):
        tool(name, "in", "binary")
        assert tool(name, "--binary=false", "binary", "-").stdout.split() == ["[", "1", "2", "]"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("copy-feats ark:in out", "'out' is a single file"),
        ("feat-to-len feats.scp", "as in 'scp:feats.scp'"),
        ("copy-feats ark,z:in ark:out", "unknown table option 'z'"),
        ("copy-feats ark:in scp,ark:a,out", "in that order"),
        ("copy-feats ark:/dev/null ark:out", "it is empty"),
        ("copy-feats --compress ark:in ark:out", "in, key 'k': cannot compress"),
    ],
)
def test_mistakes(error_of, words, message):
    Path("in").write_text("k [ nan ]")
    assert message in error_of(*words.split())
    assert not Path("out").exists()


def test_entries_that_the_option_p_skips_are_counted(tool, error_of):
    Path("m").write_text("[ 1 ]")
    Path("some.scp").write_text("a gone\nb m\n")
    Path("none.scp").write_text("a gone\n")
    assert "Done 1 entries, skipped 1." in tool("copy-feats", "scp,p:some.scp", "ark:out").stderr
    assert "all 1 entries were skipped" in error_of("copy-feats", "scp,p:none.scp", "ark:out")


def test_a_closed_pipe_is_quiet(shell):
    done = shell("yes 'k [ 1 ]' | copy-feats --print-args=false ark:- ark,t:- | head -1", code=141)
    assert (done.stdout, done.stderr) == ("k  [\n", "")
