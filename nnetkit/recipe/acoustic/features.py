"""The features of a run: checked against the audio, and computed by the feature tools."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from nnetkit.base.errors import located
from nnetkit.features.pipeline import FeatureToolOptions, spectral_features
from nnetkit.io.conf_file import ConfFile
from nnetkit.io.holders import MATRIX
from nnetkit.io.scripts import ScriptLine, ValueLoader
from nnetkit.io.tables import TableReader
from nnetkit.io.text import read_text
from nnetkit.jobs.launch import PIPE, launch
from nnetkit.recipe.acoustic.settings import FeatureSettings
from nnetkit.recipe.data_folder import DataFolder
from nnetkit.recipe.records import write_text


def check_features(settings: FeatureSettings, data: DataFolder) -> int:
    """Returns their dimension. Raises if the config is bad, or refuses a recording's rate."""
    if settings.type == "existing":
        with closing(ValueLoader(MATRIX, str(data.sources.path), True)) as loader:
            dims = (loader.load(line).shape[1] for line in data.sources.lines.values())
            return int(next((dim for dim in dims if dim), 0))  # an empty matrix has none
    conf = ConfFile.read(settings.config) if settings.config else ConfFile([], "features.config")
    extractor = spectral_features(settings.type, conf, FeatureToolOptions())
    recording_with_rate = {audio.rate: key for key, audio in reversed(data.audio.items())}
    for rate, key in recording_with_rate.items():
        with located(data.sources.place(key)):
            extractor(np.zeros(1, np.float32), rate)
    return extractor.dim


def compute_features(
    settings: FeatureSettings, data: DataFolder, run_folder: Path, cmd: str, jobs: int
) -> dict[str, ScriptLine]:
    """Run the feature tools over parts of the data. Returns where in the folder each result is."""
    config = run_folder.absolute() / f"{settings.type}.conf"
    write_text(
        config, read_text(settings.config, False, keep_bytes=True) if settings.config else ""
    )
    folder = run_folder.absolute() / "features"
    folder.mkdir(exist_ok=True)
    keys = sorted(data.keys, key=data.source_of)
    jobs = min(jobs, len(keys))
    for job in range(jobs):
        part = keys[job * len(keys) // jobs : (job + 1) * len(keys) // jobs]
        recordings = dict.fromkeys(map(data.source_of, part))
        write_text(folder / f"wav.{job + 1}.scp", data.sources.subset(recordings))
        if data.segments:
            write_text(folder / f"segments.{job + 1}", data.segments.subset(part))

    def log_and_command(job: str) -> tuple[Path, list[str]]:
        audio, command = f"scp:{folder}/wav.{job}.scp", []
        if data.segments:
            command = ["extract-segments", audio, f"{folder}/segments.{job}", "ark:-", PIPE]
            audio = "ark:-"
        archive = f"ark:{folder}/feats.{job}.ark"  # `ark,scp:` cannot name a folder with a comma
        command += [f"compute-{settings.type}-feats", f"--config={config}", audio, archive]
        return run_folder / "log" / f"features.{job}.log", command

    launch(cmd, jobs, log_and_command)
    archives = [f"features/feats.{job + 1}.ark" for job in range(jobs)]
    return {line.key: line for name in archives for line in _places_in(run_folder, name)}


def _places_in(run_folder: Path, archive: str) -> Iterator[ScriptLine]:
    with TableReader(f"ark:{run_folder / archive}", MATRIX, allow_commands=False) as reader:
        for number, (key, _) in enumerate(reader, 1):
            yield ScriptLine(key, f"{archive}:{reader.offset}", number)
