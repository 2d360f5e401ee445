from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from nnetkit.adapt.adaptation import AdaptOptions, adapt
from nnetkit.adapt.corpus import Speech
from nnetkit.adapt.folder_copy import check_destination
from nnetkit.asr.folder import FolderOptions
from nnetkit.asr.layouts import open_folder
from nnetkit.asr.model import SpeechModel
from nnetkit.base import log
from nnetkit.base.cores import usable_cores
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.cli.graph._utterances import Utterances
from nnetkit.cli.tool import tool
from nnetkit.runtime.backends import DeviceOptions

_USEFUL_THREADS = 4  # minibatches are small


@dataclass
class Options:
    channel: int = option(-1, "The channel to use, from 0; -1 mixes all")
    num_threads: int = option(
        0, f"0 is one for each core, up to {_USEFUL_THREADS}; the model is the same for any number"
    )


@tool(
    usage="<model-folder> <data-folder> <new-model-folder>",
    example="nnet-adapt CHAIN_DIR data/calls adapted",
    arguments=3,
    options=[AdaptOptions, Options, FolderOptions],
)
def main(
    arguments: list[str], training: AdaptOptions, options: Options, files: FolderOptions
) -> None:
    """Fine-tune a chain model on some minutes of transcribed audio.

    The data folder has wav.scp, text and perhaps segments. The new folder has the old graph,
    features and i-vector extractor. Some utterances are held out, and their errors are printed for
    the old model and the new one, which never has more. Each utterance that is not used is named.
    """
    model_folder, data_folder, out = map(Path, arguments)
    training.check()
    if options.channel < -1:
        raise UsageError(f"--channel={options.channel} must be -1, or count from 0")
    folder = open_folder(model_folder, files)
    check_destination(out, folder.root)
    speech = _read_speech(data_folder, options.channel)
    threads = options.num_threads or min(usable_cores(), _USEFUL_THREADS)
    model = SpeechModel(folder, device=DeviceOptions(num_threads=threads))
    print("\n".join(adapt(model, speech, out, training)))


def _read_speech(folder: Path, channel: int) -> list[Speech]:
    """All that is wrong with the folder is named at once, before any time goes into training."""
    speech, errors = [], []
    with closing(Utterances(folder, channel)) as data:
        for key in log.progress(data.keys, total=len(data.keys)):
            try:
                transcript = data.transcript(key)
                samples, rate, _ = data.audio(key)
                speech.append(Speech(key, data.text.place(key), transcript, samples, rate))
            except NnetkitError as error:
                errors.append(error)
    for problem in errors[:-1]:
        log.error(str(problem))
    if errors:
        raise errors[-1]
    return speech
