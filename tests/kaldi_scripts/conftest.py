"""A recipe's folder, in which Kaldi's scripts find our launchers and none of Kaldi's programs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nnetkit.cli.main import run
from tests.support import toy_recognizer as toy

SPEAKERS, UTTERANCES = ("ann", "bob"), 6
SCRIPTS = {"steps": "egs/wsj/s5/steps", "utils": "egs/wsj/s5/utils", "sid": "egs/sre08/v1/sid"}


class Recipe:
    def __init__(self, folder):
        self.folder = folder

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, text):
        toy.write_text(self / name, text)

    def run(self, line):
        environment = {"PATH": "/usr/bin:/bin", "NNETKIT_CACHE": os.environ["NNETKIT_CACHE"]}
        earlier_logs = set(self.folder.rglob("*.log"))
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", f". ./path.sh; {line}"],
            cwd=self.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        # Some scripts go on after a job has failed, so the jobs' logs are read too.
        logs = [
            path.read_text(errors="replace")
            for path in set(self.folder.rglob("*.log")) - earlier_logs
        ]
        failed = [text for text in logs if "ERROR" in text or "not found" in text]
        assert not (done.returncode or failed), "\n".join([done.stdout, done.stderr, *failed])
        assert "not found" not in done.stderr and "Traceback" not in done.stdout + done.stderr
        return done.stdout


def _write_data(recipe):
    rng, lines = np.random.default_rng(0), {"wav.scp": "", "utt2spk": "", "text": ""}
    for speaker in SPEAKERS:
        for number in range(UTTERANCES):
            key, words = f"{speaker}-{number}", " ".join(rng.choice(["low", "high"], 2))
            toy.write_audio(recipe / f"{key}.wav", words)
            for name, value in (("wav.scp", f"{key}.wav"), ("utt2spk", speaker), ("text", words)):
                lines[name] += f"{key} {value}\n"
    for name, text in lines.items():
        recipe.write(f"data/train/{name}", text)
    recipe.write("conf/mfcc.conf", "--sample-frequency=8000\n--num-ceps=6\n")
    recipe.write("conf/pitch.conf", "--sample-frequency=8000\n")
    recipe.write("conf/vad.conf", "--vad-energy-threshold=5.5\n")


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """It has `data/train`, with features and CMVN statistics from Kaldi's scripts."""
    root = os.environ.get("KALDI_ROOT")
    if not root:
        pytest.skip("needs Kaldi's scripts: set KALDI_ROOT to a checkout, which need not be built")
    recipe = Recipe(tmp_path_factory.mktemp("recipe"))
    for name, path in SCRIPTS.items():
        (recipe / name).symlink_to(Path(root, path).resolve())
    assert run("shims", ["--all", "--verbose=-1", str(recipe / "shims")]) == 0
    for name in ("python", "python3"):
        (recipe / "shims" / name).symlink_to(sys.executable)
    recipe.write("path.sh", "export PATH=$PWD/shims:$PWD/utils:$PATH LC_ALL=C\n")
    _write_data(recipe)
    recipe.run(
        "utils/utt2spk_to_spk2utt.pl data/train/utt2spk > data/train/spk2utt; "
        "steps/make_mfcc.sh --nj 2 data/train; steps/compute_cmvn_stats.sh data/train"
    )
    return recipe
