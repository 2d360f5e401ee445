from pathlib import Path

import pytest

from nnetkit.computation.program import read_program
from nnetkit.computation.summary import size_of

DATA = Path(__file__).parent.parent / "computation" / "data"


@pytest.fixture
def program(tool):
    tool("nnet-compile", "--training", "--num-frames=12", DATA / "model.raw", "program")
    return "program"


def test_the_tools_chain_through_pipes(shell):
    log = shell(
        f"nnet-compile --training {DATA}/model.config - | nnet-optimize --binary=false - - "
        "| nnet-check -"
    ).stderr
    assert "LOG (nnet-optimize) VariableMerging: " in log
    assert "LOG (nnet-check) standard input is sound" in log


def test_the_checker_passes_a_program_on_unchanged(shell, tool, program, tmp_path):
    tool("nnet-optimize", program, "optimized")
    shell("nnet-check - - < optimized > passed")
    assert (tmp_path / "passed").read_bytes() == (tmp_path / "optimized").read_bytes()


def test_each_pass_is_logged_and_recorded(tool, program):
    log = tool("nnet-optimize", "--check", "--snip-row-ops=false", program, "out").stderr
    result = read_program("out")
    assert all(effect.describe() in log for effect in result.passes)
    assert "SnipRowOps" not in log
    assert not result.options.snip_row_ops
    assert result.passes[0].before == size_of(read_program(program).computation)
    assert result.passes[-1].after == size_of(result.computation)


def test_a_second_run_finishes_the_work_and_keeps_the_limits(tool, error_of, program):
    limit = "--min-deriv-time=3"
    tool("nnet-optimize", limit, program, "full")
    tool("nnet-optimize", limit, "--remove-assignments=false", program, "half")
    tool("nnet-optimize", "half", "half")
    full, second = read_program("full"), read_program("half")
    assert size_of(second.computation).matrices <= size_of(full.computation).matrices
    assert second.options == full.options
    assert "optimized already" in error_of("nnet-optimize", "--min-deriv-time=4", "half", "out")


def test_the_checker_names_the_first_bad_command(error_of, tmp_path):
    text = (DATA / "program.v1.txt").read_text()
    (tmp_path / "bad").write_text(text.replace("kSetConst", "kNoOperation", 1))
    expected = "bad: command c15 (kPropagate): it reads m18(6:7, 6:7), which nothing has written"
    assert error_of("nnet-check", "bad").endswith(expected)
    assert error_of("nnet-check", "bad", "out").endswith(expected)
    assert error_of("nnet-optimize", "bad", "out").endswith(expected)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"", "but this file is empty"),
        (
            (DATA / "model.raw").read_bytes(),
            "nnet-compile makes from a model, but this file is an nnet3",
        ),
        ((DATA / "default.cache").read_bytes(), "a Kaldi computation cache"),
        ((DATA / "program.v1").read_bytes()[:-300], "cut short"),
        (b"<NnetkitProgram> <Version> 3 ", "format version 3, and this nnetkit reads 1 to 2"),
    ],
    ids=["empty", "model", "cache", "cut", "newer"],
)
def test_other_files_are_explained(error_of, tmp_path, content, fault):
    (tmp_path / "file").write_bytes(content)
    assert fault in error_of("nnet-check", "file")


def test_a_cache_for_another_model_is_refused(error_of, tmp_path):
    (tmp_path / "other").write_text(
        (DATA / "model.config").read_text().replace("dim=3", "dim=4").replace("dim=8", "dim=10")
    )
    line = error_of("nnet-compile", f"--from-cache={DATA}/default.cache", "other", "out")
    assert "compiled for another model: command c" in line
    assert "the output dimension of 'tdnn' is 4" in line


def test_options_that_a_cache_overrules_get_a_warning(tool):
    words = f"--from-cache={DATA}/default.cache", "--num-frames=9", DATA / "model.raw", "out"
    assert "the request comes from the cache" in tool("nnet-compile", *words).stderr


def test_the_proportion_is_validated(error_of, program):
    line = error_of("nnet-optimize", "--extend-min-proportion=1.5", program, "out")
    assert "must be above 0 and at most 1" in line
