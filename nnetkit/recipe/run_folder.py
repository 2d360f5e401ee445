"""An experiment's folder: which files a run owns in it, and the settings that it was begun with."""

from __future__ import annotations

import fcntl
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from nnetkit.base.errors import NnetkitError
from nnetkit.recipe.checkpoints import Checkpoints
from nnetkit.recipe.records import Record, read_versioned, write_versioned

GRAPH_FILES = [
    *("HCLG.fst", "words.txt", "phones.txt", "num_pdfs"),
    *("phones/silence.csl", "phones/optional_silence.txt", "phones/optional_silence.int"),
    *("phones/word_boundary.int", "phones/align_lexicon.int"),
]
_ACOUSTIC_FILES = [
    "checkpoints/latest.json",
    "checkpoints",
    "last_good.raw",
    "0.raw",
    "fbank.conf",
    "mfcc.conf",
    "frame_subsampling_factor",
    "utterances.jsonl",
    "features/wav.*.scp",
    "features/segments.*",
    "features/feats.*.ark",
    "log/features.*.log",
    "log/train.*.log",
    "metrics.jsonl",
    "curves.png",
    "decode",
]
# All that each task writes, so that a restart removes it and leaves the user's own files alone.
# The final model comes first: a removal that is interrupted must not leave a "finished" run.
_FILES_OF_TASK = {
    "ctc": ["final.raw", "final.epoch*.raw", *_ACOUSTIC_FILES, "units.txt"],
    "chain": [
        *("final.mdl", "final.epoch*.mdl", "am/final.mdl"),
        *_ACOUSTIC_FILES,
        *("phones.txt", "lexicon.txt", "tree", "0.trans_mdl", "den.fst", "normalization.fst"),
        *("G.fst", "cmvn_opts", "conf/model.conf", "conf/fbank.conf", "conf/mfcc.conf"),
        *(f"graph/{name}" for name in GRAPH_FILES),
    ],
    "translation": [
        "final.model",
        "final.epoch*.model",
        "checkpoints/latest.json",
        "checkpoints",
        "metrics.jsonl",
        "curves.png",
    ],
}


def plain_path(name: str | Path) -> Path:
    """The path in a form that no tool takes for a pipe or an option, whatever it is called."""
    path = Path(name)
    return path.absolute() if str(path).startswith(("|", "-", " ")) else path


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = plain_path(path)
        if self.path.is_file():
            raise NnetkitError(f"expected a folder for the run, but {self} is a file")

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @cached_property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.path)

    def read_settings(self) -> Record:
        """Those of the run that was begun here, or none."""
        if (self / "settings.json").exists():
            return {"task": "ctc", **read_versioned(self / "settings.json")}  # version 1 names none
        if (self / "checkpoints/latest.json").exists():  # only CTC had settings.json in version 1
            return {"task": "translation", "version": 1}
        return {}

    def write_settings(self, settings: Record) -> None:
        write_versioned(self / "settings.json", settings)

    def final_model(self, task: str) -> Path:
        return self / _FILES_OF_TASK[task][0]

    def files_of(self, task: str, inputs: Collection[Path]) -> list[Path]:
        """What is here of the files that this task writes, apart from those that it reads."""
        kept = {path.resolve() for path in inputs}
        patterns = _FILES_OF_TASK.get(task, [])
        found = [path for pattern in patterns for path in self.path.glob(pattern)]
        return [path for path in found if path.resolve() not in kept]

    def discard_run(self, task: str, inputs: Collection[Path]) -> None:
        """Make room for a new run of `task`. The run that is here may be of another, or damaged."""
        tasks = [task]
        with suppress(NnetkitError):
            tasks.insert(0, str(self.read_settings().get("task")))
        for path in (path for name in tasks for path in self.files_of(name, inputs)):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        self.checkpoints = Checkpoints(self.path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second run out. The lock ends with the process, even a killed one."""
        self.path.mkdir(parents=True, exist_ok=True)
        with open(self / ".lock", "w") as stream:
            try:
                fcntl.lockf(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise NnetkitError(f"another run is training in {self}; wait for it") from None
            except OSError:
                pass  # some network file systems have no locks
            yield
