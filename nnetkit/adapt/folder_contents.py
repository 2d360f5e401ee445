"""Lists the files of a folder that stands alone, and recognizes as a given model's folder does.

A Vosk folder keeps its layout. The parts of any other may be spread over a recipe, so they are
gathered side by side, where Kaldi's scripts and Vosk's flat layout both look for them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path

from nnetkit.asr.folder import EXTRACTOR_FILES, ModelFolder
from nnetkit.asr.frontend import fitting_features
from nnetkit.asr.graph_loading import grammar_beside
from nnetkit.asr.layouts import FlatVoskFolder, OnlineFolder, VoskFolder
from nnetkit.asr.model import SpeechModel
from nnetkit.base.options import split_flag
from nnetkit.io.conf_file import ConfFile

Contents = dict[str, Path | list[str]]  # for each name in the folder, a file to copy or its lines

_VOSK_SUBFOLDERS = ("am", "conf", "graph", "phones", "ivector", "rescore", "rnnlm", "extra")
_LEFT_BY_TRAINING = ("*.mdl", "*.raw", "cache.*", "*.*egs", "*.gz", ".*")
# Of these, a copy gets only those that are in use, as a stray one might be taken in their place.
_GRAPH_FILES = ("HCL*.fst", "Gr.fst", "disambig_tid.int", "words.txt", "word_boundary.int")
_FEATURE_FILES = ("mfcc*.conf", "fbank*.conf", "pitch.conf", "global_cmvn.stats", "online_cmvn")


def contents_of_copy(model: SpeechModel, root: Path) -> Contents:
    """`root` is where the copy will lie. Kaldi's configs name other files by whole paths."""
    folder = model.folder
    return (
        _in_vosk_layout(model, root) if isinstance(folder, VoskFolder) else _gathered(model, root)
    )


def _in_vosk_layout(model: SpeechModel, root: Path) -> Contents:
    folder, given = model.folder, model.folder.options
    is_flat = isinstance(folder, FlatVoskFolder)
    am, conf, graph = ("", "", "") if is_flat else ("am/", "conf/", "graph/")
    contents = _files_in(folder.root)
    for name in _VOSK_SUBFOLDERS:
        contents |= _files_under(folder.root / name, name)
    contents[f"{am}final.mdl"] = Path(str(folder.model))

    # A part that a flag names, or that lies elsewhere, takes the place of the folder's own.
    is_elsewhere = Path(str(folder.graph())).parent != folder.root / graph
    if is_elsewhere or given.graph or given.word_symbol_table or given.word_boundary:
        contents = _without(contents, [graph + name for name in (*_GRAPH_FILES, "phones*")])
        contents |= {graph + name: source for name, source in _graph(folder).items()}
    contents = _without(contents, [f"{conf}mfcc.conf", f"{conf}fbank.conf"])
    contents |= {conf + name: source for name, source in _spectral_config(model).items()}
    if given.ivector_extractor or "ivector/final.ie" not in contents:
        contents |= _extractor(model, root)
    return contents


def _gathered(model: SpeechModel, root: Path) -> Contents:
    folder = model.folder
    contents: Contents = {}
    places = [folder.model_folder] if folder.recipe else folder.nearby
    for place in (*places, Path(str(folder.graph())).parent):
        contents |= _without(_files_in(place), _LEFT_BY_TRAINING + _GRAPH_FILES + _FEATURE_FILES)
    contents["final.mdl"] = Path(str(folder.model))
    # This file also tells nnet-transcribe to follow Kaldi's settings, and not Vosk's.
    contents["frame_subsampling_factor"] = [str(model.options.frame_subsampling_factor)]
    if settings := folder.find("", folder.nearby, ["conf/model.conf"]):
        contents["conf/model.conf"] = Path(settings)
    if rescoring := folder.rescoring():
        contents |= _files_under(rescoring, "rescore")
    contents |= _graph(folder) | _spectral_config(model) | _extractor(model, root)
    if pitch := folder.pitch(is_needed=model.pipeline.pitch is not None):
        contents["pitch.conf"] = _lines(pitch)
    if cmvn := folder.cmvn():
        contents["cmvn_opts"] = [" ".join(_lines(cmvn.options))]
        if cmvn.global_stats:
            contents |= {"global_cmvn.stats": Path(cmvn.global_stats), "online_cmvn": []}
            contents["conf/online_cmvn.conf"] = _lines(cmvn.options)
    if isinstance(folder, OnlineFolder):
        names = {
            "mfcc-config": "mfcc.conf",
            "fbank-config": "fbank.conf",
            "online-pitch-config": "pitch.conf",
            "cmvn-config": "conf/online_cmvn.conf",
            "global-cmvn-stats": "global_cmvn.stats",
            "ivector-extraction-config": "conf/ivector_extractor.conf",
        }
        paths = {flag: root / name if name in contents else None for flag, name in names.items()}
        contents["conf/online.conf"] = _lines(folder.conf, paths)
    return contents


def _graph(folder: ModelFolder) -> Contents:
    path = Path(str(folder.graph()))
    contents = _files_under(path.parent / "phones", "phones")
    if path.name in ("HCLr.fst", "HCL.fst"):
        contents |= {"HCLr.fst": path, "Gr.fst": grammar_beside(path)}
        contents["disambig_tid.int"] = path.with_name("disambig_tid.int")
    else:
        contents["HCLG.fst"] = path
    if words := ModelFolder.words(folder, str(path), graph_has_words=True):
        contents["words.txt"] = Path(words)
    if boundaries := folder.word_boundaries(str(path)):
        are_phones = boundaries.endswith(".txt")
        names = ["phones.txt"] if are_phones else ["word_boundary.int", "phones/word_boundary.int"]
        contents |= dict.fromkeys(names, Path(boundaries))
    return contents


def _spectral_config(model: SpeechModel) -> Contents:
    configs = model.folder.feature_configs()
    used = fitting_features(configs, model.pipeline.dim).source
    return {f"{kind}.conf": Path(path) for kind, path in configs if path == used}


def _extractor(model: SpeechModel, root: Path) -> Contents:
    if not model.pipeline.extractor or not (conf := model.folder.extractor()):
        return {}
    names = {flag: f"ivector/{usual[0]}" for flag, usual in EXTRACTOR_FILES.items()}
    contents: Contents = {name: Path(conf.values[flag]) for flag, name in names.items()}
    # A recipe's splice_opts has both options on one line, which Kaldi's programs do not read.
    splicing = ConfFile.read(conf.values["splice-config"], shared_lines=True)
    contents[names["splice-config"]] = _lines(splicing)
    if (identity := Path(conf.values["ivector-extractor"] + ".id")).is_file():
        contents["ivector/final.ie.id"] = identity
    paths = {flag: root / name for flag, name in names.items()}
    contents["conf/ivector_extractor.conf"] = _lines(conf, paths)
    return contents


def _lines(conf: ConfFile, paths: Mapping[str, Path | None] | None = None) -> list[str]:
    """Its options. Those in `paths` get the value there, or are left out if that is None."""
    paths = paths or {}
    kept = [each.word for each in conf.settings if split_flag(each.word)[0] not in paths]
    return kept + [f"--{flag}={path}" for flag, path in paths.items() if path]


def _files_in(folder: Path) -> Contents:
    return {path.name: path for path in folder.iterdir() if path.is_file()}


def _files_under(folder: Path, name: str) -> Contents:
    """Nothing if the folder is not there."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {f"{name}/{path.relative_to(folder)}": path for path in paths}


def _without(contents: Contents, patterns: Sequence[str]) -> Contents:
    unwanted = {name for name in contents for pattern in patterns if fnmatch(name, pattern)}
    return {name: source for name, source in contents.items() if name not in unwanted}
