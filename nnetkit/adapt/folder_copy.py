"""A new folder with all of a model's parts, in which the acoustic model can be replaced."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nnetkit.adapt.folder_contents import contents_of_copy
from nnetkit.asr.layouts import open_folder
from nnetkit.asr.model import SpeechModel
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.io.disk_files import file_output
from nnetkit.io.text import encode_text
from nnetkit.nnet.loading import save_model
from nnetkit.nnet.model_file import StoredModel


def check_destination(out: Path, model_root: Path) -> None:
    if out.resolve().is_relative_to(model_root.resolve()):
        raise NnetkitError(f"{out} is or lies in the model's folder, which is never changed")
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise NnetkitError(f"{out} exists already; name a new folder, or remove that one")


class FolderCopy:
    def __init__(self, model: SpeechModel, root: Path, final_root: Path) -> None:
        """It lies in `root` for now. Configs and messages name its files in `final_root`."""
        self._model, self._root, self._final_root = model, root, final_root
        contents = contents_of_copy(model, final_root)
        # A folder for both Kaldi and Vosk has the model twice.
        self._model_names = [name for name in ("final.mdl", "am/final.mdl") if name in contents]
        for name, source in contents.items():
            self.put(name, source)

    def put(self, name: str, source: Path | list[str]) -> None:
        """A copy of a file, or these lines."""
        (self._root / name).parent.mkdir(parents=True, exist_ok=True)
        with file_output(str(self._root / name), str(self._final_root / name)) as target:
            if isinstance(source, Path):
                with source.open("rb") as stream:
                    shutil.copyfileobj(stream, target)
            else:
                target.write(encode_text("".join(f"{line}\n" for line in source)))

    def put_model(self, model: StoredModel) -> None:
        for name in self._model_names:
            save_model(model, str(self._root / name), binary=True, allow_commands=False)

    def put_old_model(self) -> None:
        for name in self._model_names:
            self.put(name, Path(str(self._model.folder.model)))

    def load(self) -> SpeechModel:
        with log.quiet():
            return SpeechModel(open_folder(self._root), device=self._model.device)


@contextmanager
def new_model_folder(model: SpeechModel, out: Path) -> Iterator[FolderCopy]:
    """The folder gets its name only if the block succeeds."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".tmp", f".{out.name[:50]}.", out.parent) as hidden:
        root = Path(hidden, "model")  # which has the usual permissions, unlike its parent
        yield FolderCopy(model, root, out)
        root.rename(out)
