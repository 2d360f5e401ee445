"""What the tools say about the passes is what a run with and without them shows."""

import re

import pytest

from nnetkit.computation.program import read_program
from nnetkit.nnet.loading import save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.program_runner import ProgramRunner
from nnetkit.train.training_plan import lower_for_training
from tests.optimize.test_extend_matrices import append_tdnn


@pytest.fixture
def optimize(tool):
    """Optimizes a training step of three Append layers, and returns the log."""
    save_model(StoredModel(append_tdnn(layers=3, dim=32)), "net.raw", True)
    tool("nnet-compile", "--training", "--num-frames=40", "net.raw", "plain")
    return lambda name, *flags: tool("nnet-optimize", *flags, "plain", name).stderr


def stats(tool, name):
    lines = tool("nnet-show", "--format=stats", name).stdout.splitlines()
    return {key: int(value) for key, value in (line.split(": ") for line in lines)}


def gains(name):
    return {effect.name: effect.gain for effect in read_program(name).passes if effect.gain}


@pytest.mark.parametrize(
    ("name", "switch"),
    [
        ("MatrixExtender", "--extend-matrices=false"),
        ("MoveSizingCommands", "--move-sizing-commands=false"),
        ("OptimizeMemoryCompression", "--memory-compression-level=0"),
    ],
)
def test_a_gain_is_the_difference_that_the_switch_makes(tool, optimize, name, switch):
    optimize("on")
    optimize("off", switch)
    keys = "commands", "matrices", "arena-bytes", "peak-bytes"
    off, on = (tuple(map(stats(tool, each).get, keys)) for each in ("off", "on"))
    assert gains("on")[name] == (off, on) and off != on


def test_every_report_gives_the_arena_that_training_takes(tool, optimize):
    log = optimize("on")
    program = read_program("on")
    plan = lower_for_training(program.model.nnet, program.computation, True, frozenset()).plan
    used = 4 * plan.arena_size
    assert stats(tool, "on")["arena-bytes"] == used
    assert re.search(rf"In all: .*arena bytes \d+ -> {used},", log)
    assert f"{used} arena bytes" in tool("nnet-check", "on").stderr


@pytest.mark.parametrize("network", ["tdnnf", "lstm"])
def test_stats_give_the_arena_that_nnet_run_takes(tool, model_file, network):
    tool("nnet-compile", "--num-frames=30", "--num-sequences=4", model_file(network), "plain")
    tool("nnet-optimize", "--compare-up-to=0", "plain", "on")
    program = read_program("on")
    runner = ProgramRunner(program, make_backend(program.model.nnet, "cpu", "fp32"))
    assert stats(tool, "on")["arena-bytes"] == 4 * runner.plan.arena_size


@pytest.mark.parametrize("form", [None, "passes", "html"])
def test_the_extender_says_what_it_made_possible(tool, optimize, form):
    said = optimize("on")
    if form:
        said = tool("nnet-show", f"--format={form}", "on").stdout
    off, on = gains("on")["MatrixExtender"]
    assert re.search(rf"MatrixExtender.*?{off.commands} (->|→) {on.commands}", said)
    assert "made 2 more merges possible" in said
    assert "extended affine2_input from 40 to 42 rows to hold norm1" in said
    assert "columns: the derivative of norm0, the derivative of norm1" in said


def test_a_large_program_is_compared_for_the_extender_only(optimize):
    log = optimize("on", "--compare-up-to=10")
    assert f"arena bytes {read_program('on').gain.on.arena_bytes}, peak" in log.splitlines()[-1]
    assert list(gains("on")) == ["MatrixExtender"]


def test_a_loop_has_its_memory_too(tool, optimize):
    tool("nnet-compile", "--looped", "net.raw", "plain")
    assert "WARNING" not in optimize("on")  # its batch norms have no statistics
    assert stats(tool, "on")["arena-bytes"] == read_program("on").gain.on.arena_bytes > 0
    assert "memory of a run" in tool("nnet-show", "--format=html", "on").stdout
