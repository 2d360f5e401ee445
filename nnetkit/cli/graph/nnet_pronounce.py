from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from nnetkit.asr.folder import FolderOptions
from nnetkit.asr.layouts import open_folder
from nnetkit.asr.lookahead_folder import LookaheadGraph
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.options import option
from nnetkit.cli.graph._inputs import (
    InputOptions,
    deployed_phones,
    lookahead_file,
    pause_of,
    read_model,
)
from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.graph.recovery import pronunciations_in
from nnetkit.io.text import encode_text


@dataclass
class Options:
    model: str = option("", "The acoustic model, if it is not the folder's final.mdl")
    phones: str = option("", "The model's phones.txt, if it is not in the folder")


@tool(
    usage="<model-folder> <word> [<word> ...]",
    example="nnet-pronounce VOSK_MODEL low high",
    arguments=(2, ANY_NUMBER),
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Print how a lookahead model pronounces words that it knows, as lines of a lexicon.

    Deployed models come without a lexicon. These lines show how to spell new words for
    nnet-make-graph --extra-lexicon.
    """
    folder = open_folder(Path(arguments[0]), FolderOptions(options.model))
    model, inputs = read_model(folder), InputOptions(phones=options.phones)
    if not (hcl_file := lookahead_file(folder)):
        raise NnetkitError(f"{folder.root} lacks HCLr.fst, the only graph that is read back")
    graph, phones = LookaheadGraph(hcl_file, folder), deployed_phones(folder, inputs, model)
    pause, unknown = pause_of(folder, inputs, phones).phone, []
    for word in arguments[1:]:
        if not (number := graph.find(word)):
            unknown.append(quoted(word))
            continue
        for spoken in pronunciations_in(graph.hcl, model, graph.label_of(number), pause):
            sys.stdout.buffer.write(
                encode_text(f"{word} {' '.join(map(phones.base_of, spoken))}\n")
            )
    if unknown:
        raise NnetkitError(f"{hcl_file} lacks {', '.join(unknown)}")
