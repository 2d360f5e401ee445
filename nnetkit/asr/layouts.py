"""Tells which program a model's folder was made for, and reads what that program reads.

Folders often hold files left over from training. The layout decides which files count, and only
a part that is missing from its place is looked for elsewhere.
"""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

from nnetkit.asr.folder import (
    NO_OPTIONS,
    CmvnFiles,
    FeatureConfig,
    FolderOptions,
    ModelFolder,
    options_of,
)
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.options import FlagSet, option, split_flag
from nnetkit.io.conf_file import ConfFile

# What Vosk's recognizer does with any model.
_VOSK = (
    "--do-endpointing=true",
    "--ivector-silence-weighting.silence-weight=0.001",
    "--decode-mbr=true",
    "--lm-scale=0.9",
)
# What its model.conf starts from, and what it takes for a flat folder, which has none.
_VOSK_DEFAULTS = ("--beam=16", "--max-active=2147483647", "--lattice-beam=10")
_VOSK_FLAT = (
    "--beam=13",
    "--max-active=7000",
    "--lattice-beam=6",
    "--endpoint.silence-phones=1:2:3:4:5:6:7:8:9:10",
)
_KALDI_SETTINGS = ("frame_subsampling_factor", "cmvn_opts", "conf/online.conf", "conf/model.conf")


class VoskFolder(ModelFolder):
    """am/, conf/, graph/ and ivector/."""

    layout = "a Vosk folder"
    model_patterns = ("am/final.mdl",)
    keeps_state = True
    _am, _conf, _graph = "am", "conf", "graph"

    def settings(self) -> list[ConfFile]:
        defaults = options_of(self.root, *_VOSK, *_VOSK_DEFAULTS)
        return [defaults, ConfFile.read(str(self.root / "conf/model.conf"))]

    def graph(self) -> str | None:
        own = self.find("", [self.root / self._graph], ("HCLG.fst", "HCLr.fst"))
        return self.options.graph or own or super().graph()

    def words(self, graph: str | None, graph_has_words: bool) -> str | None:
        if graph_has_words:
            return self.options.word_symbol_table or None
        return super().words(graph, graph_has_words)

    def own_feature_configs(self) -> list[FeatureConfig]:
        for kind in ("mfcc", "fbank"):
            if (path := self.root / self._conf / f"{kind}.conf").is_file():
                return [FeatureConfig(kind, str(path))]
        return super().own_feature_configs()

    def pitch(self, is_needed: bool) -> ConfFile | None:
        path = self.root / self._conf / "pitch.conf"
        return ConfFile.read(str(path)) if is_needed and path.is_file() else None

    def cmvn(self) -> CmvnFiles | None:
        path = self.root / self._am / "global_cmvn.stats"
        return CmvnFiles(NO_OPTIONS, str(path)) if path.is_file() else None

    def own_extractor(self) -> str | None:
        return self.find("", [self.root], ["ivector/final.ie"]) or super().own_extractor()


class FlatVoskFolder(VoskFolder):
    """Vosk's older layout, in which all but the extractor lies side by side."""

    layout = "a flat Vosk folder"
    model_patterns = ("final.mdl",)
    _am = _conf = _graph = ""

    def settings(self) -> list[ConfFile]:
        return [options_of(self.root, *_VOSK, *_VOSK_FLAT)]


@dataclass
class _OnlineFeatureOptions:
    """The lines of online.conf that describe the features."""

    feature_type: str = option("mfcc", "")
    mfcc_config: str = option("", "")
    fbank_config: str = option("", "")
    plp_config: str = option("", "")
    add_pitch: bool = option(False, "")
    online_pitch_config: str = option("", "")
    cmvn_config: str = option("", "")
    global_cmvn_stats: str = option("", "")
    ivector_extraction_config: str = option("", "")


class OnlineFolder(ModelFolder):
    """What prepare_online_decoding.sh writes for Kaldi's online2 programs."""

    layout = "a folder for Kaldi's online decoders"
    keeps_state = True

    def __init__(self, root: Path, options: FolderOptions, conf: str) -> None:
        super().__init__(root, options)
        self.conf = ConfFile.read(conf)
        self._stated = self.conf.fill(_OnlineFeatureOptions(), skip_unknown=True)

    def _here(self, stated: str) -> str:
        return self.relocated(stated, self.conf.source)

    def _read(self, stated: str) -> ConfFile:
        path = self._here(stated)
        self.check_complete()
        return ConfFile.read(path)

    def settings(self) -> list[ConfFile]:
        of_features = FlagSet(self._stated).flags
        rest = [each for each in self.conf.settings if split_flag(each.word)[0] not in of_features]
        defaults = options_of(self.root, "--lattice-beam=6")
        return [defaults, *super().settings(), ConfFile(rest, self.conf.source)]

    def own_feature_configs(self) -> list[FeatureConfig]:
        kind = self._stated.feature_type
        if kind not in ("mfcc", "fbank"):
            raise NnetkitError(
                f"{self.conf.source}: the model takes {quoted(kind)} features, which nnetkit "
                "does not compute; make them with Kaldi, and use nnet-compute and nnet-decode"
            )
        if stated := getattr(self._stated, f"{kind}_config"):
            return [FeatureConfig(kind, self._here(stated))]
        found = super().own_feature_configs()
        return [each for each in found if each.kind == kind] or found

    def pitch(self, is_needed: bool) -> ConfFile | None:
        if not self._stated.add_pitch:
            return None
        stated = self._stated.online_pitch_config
        return self._read(stated) if stated else options_of(Path(self.conf.source))

    def cmvn(self) -> CmvnFiles | None:
        if not self._stated.cmvn_config:
            return None
        stats = self._here(self._stated.global_cmvn_stats or "global_cmvn.stats")
        return CmvnFiles(self._read(self._stated.cmvn_config), stats)

    def own_extractor(self) -> str | None:
        stated = self._stated.ivector_extraction_config
        return self._here(stated) if stated else super().own_extractor()


class CtcFolder(ModelFolder):
    """What nnet-train-recipe writes for a CTC model. It has units in the place of a graph."""

    layout = "a CTC experiment"
    model_patterns = ("final.raw",)
    keeps_state = True

    def own_feature_configs(self) -> list[FeatureConfig]:
        """The config of a discarded run may lie beside the right one, so the settings decide."""
        kinds = ["fbank", "mfcc"]
        if stated := _stated_feature_type(self.root):
            kinds = [stated]
        paths = ((kind, self.root / f"{kind}.conf") for kind in kinds)
        found = [FeatureConfig(kind, str(path)) for kind, path in paths if path.is_file()]
        if not found:
            raise NnetkitError(
                f"{self.root} has no fbank.conf or mfcc.conf: if it was trained on existing "
                "features, make them in the same way and use nnet-compute and nnet-ctc-decode"
            )
        return found

    def pitch(self, is_needed: bool) -> ConfFile | None:
        return None

    def cmvn(self) -> CmvnFiles | None:
        return None


def _stated_feature_type(root: Path) -> str | None:
    path = root / "settings.json"
    if not path.is_file():
        return None
    try:
        return str(json.loads(path.read_bytes()).get("features.type") or "")
    except (ValueError, AttributeError, RecursionError):
        raise NnetkitError(f"{path} is damaged: expected the settings of a run") from None


def open_folder(root: Path, options: FolderOptions | None = None) -> ModelFolder:
    """The folder in its layout. An archive's one top folder is looked into."""
    if not root.is_dir():
        problem = "is a file" if root.exists() else "does not exist"
        raise NnetkitError(f"expected a model's folder, but {root} {problem}")
    options = options or FolderOptions()
    folder = _in_its_layout(root, options)
    if not folder.model:
        patterns = ("final.mdl", "am/final.mdl", "final.raw")
        inner = sorted(
            each for each in root.iterdir() if any(os.path.isfile(each / name) for name in patterns)
        )
        if len(inner) > 1:
            raise NnetkitError(f"{root} holds several models: {', '.join(map(str, inner))}")
        if inner:
            log.info(f"The model is in {inner[0]}")
            return _in_its_layout(inner[0], options)
    return folder


def _in_its_layout(root: Path, options: FolderOptions) -> ModelFolder:
    def has(*names: str) -> bool:
        return all((root / name).is_file() for name in names)

    if has("am/final.mdl", "conf/model.conf"):
        return VoskFolder(root, options)
    if has("final.mdl", "mfcc.conf") and not any(map(has, _KALDI_SETTINGS)):
        return FlatVoskFolder(root, options)
    if has("units.txt") and not has("final.mdl"):
        return CtcFolder(root, options)
    plain = ModelFolder(root, options)
    online_conf = plain.find("", plain.nearby, ["conf/online.conf"])
    return OnlineFolder(root, options, online_conf) if online_conf else plain
