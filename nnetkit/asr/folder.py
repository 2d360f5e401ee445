"""Finds the parts of a recognizer in the folder layouts of Kaldi and Vosk."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from nnetkit.base.errors import NnetkitError, UsageError, located, quoted
from nnetkit.base.options import FlagSet, option, split_flag
from nnetkit.io.text import read_lines

T = TypeVar("T")

# The options of an extractor's config, with the names that its files usually have.
_EXTRACTOR_FILES = {
    "lda-matrix": ("final.mat",),
    "global-cmvn-stats": ("global_cmvn.stats",),
    "cmvn-config": ("online_cmvn.conf",),
    "splice-config": ("splice.conf", "splice_opts"),
    "diag-ubm": ("final.dubm",),
    "ivector-extractor": ("final.ie",),
}
_FEATURE_CONFIGS = ("mfcc_hires.conf", "mfcc.conf", "fbank_hires.conf", "fbank.conf")
_SETTINGS = ("online.conf", "model.conf")


@dataclass
class FolderOptions:
    model: str = option("", "The acoustic model, if it is not the folder's final.mdl")
    graph: str = option("", "The decoding graph, if the folder has no HCLG.fst or several")
    word_symbol_table: str = option("", "The words, if they are not in words.txt beside the graph")
    word_boundary: str = option("", "word_boundary.int or phones.txt, if not beside the graph")
    mfcc_config: str = option("", "The options of MFCC features, in place of the folder's")
    fbank_config: str = option("", "The options of filterbank features, in place of the folder's")
    ivector_extractor: str = option("", "An extractor's folder, or its ivector_extractor.conf")


class Settings(NamedTuple):
    """Options by name, without the dashes, and the file that gave them."""

    values: dict[str, str]
    source: str

    def applied_to(self, options: T, only_known: bool = False) -> T:
        flags = FlagSet(options)
        with located(self.source):
            for name, value in self.values.items():
                if name in flags.flags or not only_known:
                    flags.set(f"--{name}={value}")
        return options


class Normalization(NamedTuple):
    """CMVN of the network's input: online if there are global statistics, else by utterance."""

    options: Settings
    global_stats: str | None


def read_settings(path: str | Path, one_line: bool = False) -> Settings:
    """A .conf file, or with `one_line` a file such as cmvn_opts, whose options share a line."""
    values = {}
    for number, line in enumerate(read_lines(str(path), allow_commands=False, keep_bytes=True), 1):
        content = line.partition("#")[0].strip()
        for word in content.split() if one_line or not content else [content]:
            if not word.startswith("--"):
                raise NnetkitError(f"{path}, line {number}: expected an option, not {quoted(word)}")
            name, value = split_flag(word)
            values[name] = "true" if value is None else value
    return Settings(values, str(path))


def stated_subsampling_factor(folder: Path) -> int | None:
    path = folder / "frame_subsampling_factor"
    if not path.is_file():
        return None
    text = " ".join(read_lines(str(path))).strip()
    if not (text.isdecimal() and len(text) < 5 and int(text)):
        raise NnetkitError(f"{path}: expected a positive integer, found {quoted(text)}")
    return int(text)


def phone_places_near(*folders: Path) -> str | None:
    names = ("phones/word_boundary.int", "word_boundary.int", "phones.txt")
    paths = (folder / name for folder in folders for name in names)
    return next((str(path) for path in paths if path.is_file()), None)


@dataclass
class ModelFolder:
    """Each method finds one part. One that fails returns None, and notes what is `missing`."""

    root: Path
    options: FolderOptions = field(default_factory=FolderOptions)

    def __post_init__(self) -> None:
        if not self.root.is_dir():
            problem = "is a file" if self.root.exists() else "does not exist"
            raise NnetkitError(f"expected a model's folder, but {self.root} {problem}")
        if self.options.mfcc_config and self.options.fbank_config:
            raise UsageError("give --mfcc-config or --fbank-config, not both")
        self.missing: list[str] = []
        patterns = ("final.mdl", "am/final.mdl", "exp/chain*/*/final.mdl", "exp/nnet3*/*/final.mdl")
        self.model = self.options.model or self._find("--model", [self.root], patterns)
        self._home = Path(self.model).parent if self.model else self.root
        self._near = list(dict.fromkeys([self.root, self._home]))
        # The model's folder may lie in a recipe, whose conf/ and exp/ hold the other parts.
        recipes = [each.parent for each in self._home.resolve().parents if each.name == "exp"]
        self._recipe = recipes[:1]
        self.settings = Settings({}, "")
        for path in (each / "conf" / name for each in self._near for name in _SETTINGS):
            if path.is_file():
                self.settings = read_settings(path)
                break

    def check_complete(self) -> None:
        if self.missing:
            raise NnetkitError(f"{self.root} lacks {'; '.join(self.missing)}")

    def _find(
        self, flag: str, folders: Sequence[Path], patterns: Sequence[str], required: bool = True
    ) -> str | None:
        for folder in folders:
            for pattern in patterns:
                found = sorted(str(path) for path in folder.glob(pattern) if path.is_file())
                if len(found) > 1:
                    raise NnetkitError(f"{flag} must choose among {', '.join(found)}")
                if found:
                    return found[0]
        if required:
            self.missing.append(f"{' or '.join(patterns[:2])} ({flag} names another)")
        return None

    def _relocated(self, stated: str, config: str) -> str:
        """Configs hold the paths of the machine that trained the model."""
        parts = Path(stated).parts[Path(stated).is_absolute() :]
        folders = [*self._near, Path(config).parent, *self._recipe]
        for first in range(len(parts)):
            if 0 < first == len(parts) - 1 and Path(stated).is_file():
                break  # a file of the same name alone may be another one
            for folder in folders:
                if (path := folder.joinpath(*parts[first:])).is_file():
                    return str(path)
        if not Path(stated).is_file():
            self.missing.append(f"{stated}, which {config} names")
        return stated

    def _stated(self, name: str) -> str | None:
        path = self.settings.values.get(name)
        return self._relocated(path, self.settings.source) if path else None

    def subsampling_factor(self) -> int | None:
        return stated_subsampling_factor(self._home) or stated_subsampling_factor(self.root)

    def graph(self) -> str | None:
        patterns = ("HCLG.fst", "graph*/HCLG.fst")
        found = self.options.graph or self._find("--graph", self._near, patterns, required=False)
        if not found and self._find("--graph", self._near, ("HCLr.fst", "graph/HCLr.fst"), False):
            raise NnetkitError(
                f"{self.root} has HCLr.fst and Gr.fst, which Vosk composes as it decodes; nnetkit "
                "needs a whole HCLG.fst: use a model that has one, or name one with --graph"
            )
        siblings = ("../tree*/graph*/HCLG.fst",) if self._recipe else ()
        return found or self._find("--graph", [self._home], (*patterns, *siblings))

    def words(self, graph: str | None, required: bool) -> str | None:
        folders = [Path(graph).parent, *self._near] if graph else self._near
        flag = "--word-symbol-table"
        return self.options.word_symbol_table or self._find(flag, folders, ["words.txt"], required)

    def phone_places(self, graph: str) -> str | None:
        return self.options.word_boundary or phone_places_near(Path(graph).parent, *self._near)

    def features(self) -> tuple[str, str] | None:
        """`mfcc` or `fbank`, and the file of their options."""
        options, stated = self.options, self.settings.values
        kind = stated.get("feature-type", "mfcc")
        has_pitch = stated.get("add-pitch", "false").lower() in ("true", "t", "1", "")
        if kind not in ("mfcc", "fbank") or has_pitch or (self.root / "conf/pitch.conf").exists():
            what = "pitch" if kind in ("mfcc", "fbank") else quoted(kind)
            raise NnetkitError(
                f"{self.root}: the model takes {what} features, which nnetkit does not compute; "
                "make them with Kaldi, and use nnet-compute and nnet-decode"
            )
        if options.mfcc_config or options.fbank_config:
            kind = "mfcc" if options.mfcc_config else "fbank"
            return kind, options.mfcc_config or options.fbank_config
        if found := self._stated(f"{kind}-config"):
            return kind, found
        patterns = [prefix + name for name in _FEATURE_CONFIGS for prefix in ("", "conf/")]
        if found := self._find("--mfcc-config", self._near + self._recipe, patterns, False):
            return "mfcc" if Path(found).name.startswith("mfcc") else "fbank", found
        self.missing.append("mfcc.conf or conf/mfcc.conf (--mfcc-config names another)")
        return None

    def normalization(self) -> Normalization | None:
        if config := self._stated("cmvn-config"):
            stats = self._stated("global-cmvn-stats") or self._global_stats()
            return Normalization(read_settings(config), stats)
        if (self.root / "am/global_cmvn.stats").is_file():
            return Normalization(Settings({}, ""), str(self.root / "am/global_cmvn.stats"))
        if (self._home / "cmvn_opts").is_file():
            options = read_settings(self._home / "cmvn_opts", one_line=True)
            is_online = (self._home / "online_cmvn").exists()
            return Normalization(options, self._global_stats() if is_online else None)
        return None

    def _global_stats(self) -> str:
        path = self._home / "global_cmvn.stats"
        if not path.is_file():
            self.missing.append("global_cmvn.stats, for the online CMVN that it asks for")
        return str(path)

    def extractor(self) -> Settings | None:
        """The options of `ivector-extract-online2`, with paths that exist here."""
        flag, nearby = "--ivector-extractor", ("ivector*/final.ie", "extractor/final.ie")
        found = (
            self.options.ivector_extractor
            or self._stated("ivector-extraction-config")
            or self._find(flag, self._near, ["conf/ivector_extractor.conf", *nearby], False)
            or self._find(flag, self._recipe, ["exp/nnet3*/extractor*/final.ie"], False)
        )
        if not found:
            self.missing.append(
                f"ivector/final.ie, as the model takes i-vectors ({flag} names one)"
            )
            return None
        if Path(found).is_dir() or found.endswith(".ie"):
            return self._extractor_in(Path(found) if Path(found).is_dir() else Path(found).parent)
        self.check_complete()
        settings = read_settings(found)
        for name in _EXTRACTOR_FILES.keys() & settings.values.keys():
            settings.values[name] = self._relocated(settings.values[name], found)
        return settings

    def _extractor_in(self, folder: Path) -> Settings:
        # Vosk limits the count, and Kaldi's scripts do not.
        values = {"max-count": "100" if folder.name == "ivector" else "0"}
        if (folder / "online_cmvn_iextractor").exists():
            values["online-cmvn-iextractor"] = "true"
        for key, names in _EXTRACTOR_FILES.items():
            paths = [folder / name for name in names if (folder / name).is_file()]
            if paths:
                values[key] = str(paths[0])
            else:
                self.missing.append(str(folder / names[0]))
        return Settings(values, str(folder))
