from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from nnetkit.asr.folder import FolderOptions
from nnetkit.asr.layouts import open_folder
from nnetkit.asr.model import SpeechModel
from nnetkit.asr.options import RecognizerOptions
from nnetkit.base import log
from nnetkit.base.cores import usable_cores
from nnetkit.base.extras import import_extra
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.runtime.backends import DeviceOptions
from nnetkit.server.options import ServerOptions

_USEFUL_THREADS = 4  # a part of each step holds the GIL


@dataclass
class Options:
    check: bool = option(False, "Load the model and try it, and end without listening")


@dataclass
class ServerDeviceOptions(DeviceOptions):
    num_threads: int = option(0, "Threads that recognize; 0 is one for each core, up to 4")


@tool(
    usage="<model-folder>",
    example="nnet-serve --port=2700 exp/chain/tdnn_online",
    arguments=1,
    options=[Options, ServerOptions, FolderOptions, RecognizerOptions, ServerDeviceOptions],
)
def main(
    arguments: list[str],
    options: Options,
    server: ServerOptions,
    files: FolderOptions,
    decoding: RecognizerOptions,
    device: ServerDeviceOptions,
) -> None:
    """Recognize the speech of many callers with one model, in the protocol of vosk-server.

    The same port has a page that transcribes the microphone or a file. The model's folder and its
    options are those of nnet-transcribe. Ctrl-C stops it. It needs nnetkit[server].
    """
    server.check()
    import_extra("websockets.asyncio.server", "server")
    from nnetkit.server.batching import warm_up
    from nnetkit.server.serving import serve_until_signal

    device.num_threads = device.num_threads or min(usable_cores(), _USEFUL_THREADS)
    model = SpeechModel(open_folder(Path(arguments[0]), files), decoding, device)
    model.check_runs_live()
    warm_up(model, server.max_batch)
    if options.check:
        log.info("The model can be served")
    else:
        serve_until_signal(model, server, device.num_threads)
