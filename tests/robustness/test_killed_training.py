"""Training that is killed between any two changes to its folder resumes to the same model."""

import os
import random
import signal
import sys
from pathlib import Path

import pytest

from nnetkit.cli.main import run
from nnetkit.recipe import driver
from tests.robustness.test_kills import KILLS
from tests.support.tones import write_task

CHANGES = {"replace", "rename", "unlink", "mkdir", "rmdir", "link", "symlink", "fsync", "chmod"}
RECIPE = "nnet-train-recipe --features.type=existing --features.config= --augment.gain=0"
COMMANDS = {
    f"{RECIPE} --train.epochs=2 task.yaml data": "final.raw",
    "nnet-seq-train seq.yaml words words": "final.model",
}


def exit_code(words, last_change):
    """Run a tool in a child that kills itself just before its nth change to the file system."""
    if not (child := os.fork()):
        code, changes = 1, iter(range(1, sys.maxsize))

        def counted(function):
            def call(*arguments, **options):
                if next(changes) == last_change:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*arguments, **options)

            return call

        try:
            for name in CHANGES:
                setattr(os, name, counted(getattr(os, name)))
            code = run(words[0], words[1:])
        finally:
            os._exit(code)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.split()[0])
def test_killed_training_ends_as_unbroken_training(tool, tmp_path, monkeypatch, line):
    monkeypatch.setattr(driver, "draw_curves", lambda runs, path: None)
    write_task(tmp_path, count=12)
    table = "ark,scp:feats.ark,data/feats.scp"
    tool("compute-fbank-feats", "--config=fbank.conf", "scp:data/wav.scp", table)
    Path("words").write_text("a b\nb\nc a\n" * 4)
    sizes = "embedding-dim: 4, encoder-units: 4, decoder-units: 4"
    Path("seq.yaml").write_text(f"model: {{{sizes}}}\ntrain: {{epochs: 3}}")
    tool(*line.split(), "whole")
    chance, kills, runs = random.Random(line), 0, 0
    while kills < KILLS:
        runs += 1
        words = [*line.split(), f"killed{runs}"]
        for attempt in range(100):  # the reach grows, since a resumed run repeats some changes
            code = exit_code(words, chance.randint(1, 16 + 4 * attempt))
            if code != -signal.SIGKILL:
                break
            kills += 1
        assert code == 0 and runs <= 10 * KILLS
        model = COMMANDS[line]
        assert Path(words[-1], model).read_bytes() == Path("whole", model).read_bytes()
