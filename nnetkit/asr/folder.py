"""Where the parts of a recognizer lie in a folder that Kaldi's training scripts wrote.

The same rules serve a folder that was put together by hand. layouts.py has the other kinds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nnetkit.asr import kaldi_files
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.io.conf_file import ConfFile, Setting

NO_OPTIONS = ConfFile([], "")

# The options of an extractor's config that name files, with the names that those usually have.
EXTRACTOR_FILES = {
    "lda-matrix": ("final.mat",),
    "global-cmvn-stats": ("global_cmvn.stats",),
    "cmvn-config": ("online_cmvn.conf",),
    "splice-config": ("splice.conf", "splice_opts"),
    "diag-ubm": ("final.dubm",),
    "ivector-extractor": ("final.ie",),
}
_FEATURE_CONFIGS = (
    *("mfcc.conf", "mfcc_hires.conf", "conf/mfcc_hires.conf", "conf/mfcc.conf"),
    *("fbank_hires.conf", "conf/fbank_hires.conf", "fbank.conf", "conf/fbank.conf"),
)


@dataclass
class FolderOptions:
    model: str = option("", "The acoustic model, if it is not the folder's final.mdl")
    graph: str = option("", "HCLG.fst or HCLr.fst, if the folder has none or several")
    word_symbol_table: str = option("", "The words, if they are not in words.txt beside the graph")
    word_boundary: str = option("", "word_boundary.int or phones.txt, if not beside the graph")
    mfcc_config: str = option("", "The options of MFCC features, in place of the folder's")
    fbank_config: str = option("", "The options of filterbank features, in place of the folder's")
    ivector_extractor: str = option("", "An extractor's folder, or its ivector_extractor.conf")


class FeatureConfig(NamedTuple):
    kind: str  # mfcc or fbank
    path: str


class CmvnFiles(NamedTuple):
    """CMVN of the network's input: online if there are global statistics, else by recording."""

    options: ConfFile
    global_stats: str | None


def options_of(source: Path, *words: str) -> ConfFile:
    """Options that follow from a folder without being written in it."""
    return ConfFile([Setting(word, str(source)) for word in words], str(source))


class ModelFolder:
    """Each method finds one part. One that fails returns None, and notes what is `missing`."""

    layout = "a Kaldi folder"
    model_patterns: Sequence[str] = (
        *("final.mdl", "am/final.mdl"),
        *("exp/chain*/*/final.mdl", "exp/nnet3*/*/final.mdl"),
    )
    keeps_state = False  # whether its maker carries a recurrence through a whole recording

    def __init__(self, root: Path, options: FolderOptions) -> None:
        if options.mfcc_config and options.fbank_config:
            raise UsageError("give --mfcc-config or --fbank-config, not both")
        self.root, self.options = root, options
        self.missing: list[str] = []
        self.model = options.model or self.find("--model", [root], self.model_patterns)
        if not self.model:
            self.missing.append(f"{' or '.join(self.model_patterns[:2])} (--model names another)")
        self.model_folder = Path(self.model).parent if self.model else root
        self.nearby = list(dict.fromkeys([root, self.model_folder]))
        # The model may lie in a recipe, whose conf/ and exp/ hold the other parts.
        parents = self.model_folder.resolve().parents
        self.recipe = [each.parent for each in parents if each.name == "exp"][:1]

    def check_complete(self) -> None:
        if self.missing:
            raise NnetkitError(f"{self.root} lacks {'; '.join(self.missing)}")

    def find(self, flag: str, folders: Sequence[Path], patterns: Sequence[str]) -> str | None:
        for folder in folders:
            for pattern in patterns:
                found = sorted(str(path) for path in folder.glob(pattern) if path.is_file())
                if len(found) > 1:
                    raise NnetkitError(f"{flag} must choose among {', '.join(found)}")
                if found:
                    return found[0]
        return None

    def relocated(self, stated: str, config: str) -> str:
        """Configs hold the paths of the machine that trained the model, so their tails count."""
        parts = Path(stated).parts[Path(stated).is_absolute() :]
        folders = [*self.nearby, Path(config).parent, *self.recipe]
        for first in range(len(parts)):
            if 0 < first == len(parts) - 1 and Path(stated).is_file():
                break  # a file of the same name alone may be another one
            for folder in folders:
                if (path := folder.joinpath(*parts[first:])).is_file():
                    return str(path)
        if not Path(stated).is_file():
            self.missing.append(f"{stated}, which {config} names")
        return stated

    def settings(self) -> list[ConfFile]:
        """Options of the search and the network. Later ones beat earlier ones."""
        found = []
        for folder in self.nearby:
            if factor := kaldi_files.stated_subsampling_factor(folder):
                found.append(options_of(folder, f"--frame-subsampling-factor={factor}"))
        if path := self.find("", self.nearby, ["conf/model.conf"]):
            found.append(ConfFile.read(path))
        return found

    def graph(self) -> str | None:
        """HCLG.fst, or HCLr.fst with Gr.fst and disambig_tid.int beside it."""
        patterns = ("HCLG.fst", "graph*/HCLG.fst", "HCLr.fst", "graph*/HCLr.fst")
        siblings = ("../tree*/graph*/HCLG.fst", "../tree*/graph*/HCLr.fst") if self.recipe else ()
        found = (
            self.options.graph
            or self.find("--graph", self.nearby, patterns)
            or self.find("--graph", [self.model_folder], siblings)
        )
        if not found:
            self.missing.append("HCLG.fst, or HCLr.fst and Gr.fst (--graph names another)")
        return found

    def words(self, graph: str | None, graph_has_words: bool) -> str | None:
        """None if the graph's own symbols count."""
        folders = [Path(graph).parent, *self.nearby] if graph else self.nearby
        found = self.options.word_symbol_table or self.find("", folders, ["words.txt"])
        if not (found or graph_has_words):
            self.missing.append("words.txt (--word-symbol-table names another)")
        return found

    def word_boundaries(self, graph: str) -> str | None:
        given = self.options.word_boundary
        return given or kaldi_files.word_boundaries_near(Path(graph).parent, *self.nearby)

    def rescoring(self) -> Path | None:
        """The folder with G.carpa, and the G.fst that it replaces."""
        path = self.root / "rescore"
        if not (path / "G.carpa").is_file():
            return None
        if not (path / "G.fst").is_file():
            self.missing.append("rescore/G.fst, the language model that rescore/G.carpa replaces")
        return path

    def feature_configs(self) -> list[FeatureConfig]:
        """The candidates, likeliest first. The network's dimension chooses among them."""
        if self.options.mfcc_config:
            return [FeatureConfig("mfcc", self.options.mfcc_config)]
        if self.options.fbank_config:
            return [FeatureConfig("fbank", self.options.fbank_config)]
        found = self.own_feature_configs()
        if not found:
            self.missing.append("mfcc.conf or conf/mfcc.conf (--mfcc-config names another)")
        return found

    def own_feature_configs(self) -> list[FeatureConfig]:
        paths = (each / name for each in self.nearby + self.recipe for name in _FEATURE_CONFIGS)
        return [
            FeatureConfig("mfcc" if path.name.startswith("mfcc") else "fbank", str(path))
            for path in paths
            if path.is_file()
        ]

    def pitch(self, is_needed: bool) -> ConfFile | None:
        """Many recipes ship a pitch.conf that they do not use, so the network must need it."""
        names = ("pitch.conf", "conf/online_pitch.conf", "conf/pitch.conf")
        path = self.find("", self.nearby + self.recipe, names) if is_needed else None
        return ConfFile.read(path) if path else None

    def cmvn(self) -> CmvnFiles | None:
        stats, options = self.model_folder / "global_cmvn.stats", None
        if (self.model_folder / "cmvn_opts").is_file():
            options = self._read_cmvn_opts(self.model_folder / "cmvn_opts")
        if (self.model_folder / "online_cmvn").exists() and not stats.is_file():
            self.missing.append("global_cmvn.stats, for the online CMVN that it asks for")
        if stats.is_file() and (not options or (self.model_folder / "online_cmvn").exists()):
            return CmvnFiles(options or NO_OPTIONS, str(stats))
        return CmvnFiles(options, None) if options else None

    def _read_cmvn_opts(self, path: Path) -> ConfFile:
        """It is a part of a command line, so it may name a config, which its flags then beat."""
        own = ConfFile.read(str(path), shared_lines=True)
        named = NO_OPTIONS
        if config := own.values.get("config"):
            config = self.relocated(config, str(path))
            self.check_complete()
            named = ConfFile.read(config)
        flags = [each for each in own.settings if not each.word.startswith("--config=")]
        return ConfFile(named.settings + flags, own.source)

    def extractor(self) -> ConfFile | None:
        """The options of ivector-extract-online2, with paths that exist here."""
        found = self.options.ivector_extractor or self.own_extractor()
        if not found:
            self.missing.append(
                "ivector/final.ie, as the model takes i-vectors (--ivector-extractor names one)"
            )
            return None
        if Path(found).is_dir() or found.endswith(".ie"):
            return self.extractor_in(Path(found) if Path(found).is_dir() else Path(found).parent)
        self.check_complete()
        conf = ConfFile.read(found)
        paths = [
            f"--{name}={self.relocated(stated, found)}"
            for name, stated in conf.values.items()
            if name in EXTRACTOR_FILES
        ]
        return ConfFile(conf.settings + options_of(Path(found), *paths).settings, found)

    def own_extractor(self) -> str | None:
        flag, in_recipe = "--ivector-extractor", "exp/nnet3*/extractor*/final.ie"
        patterns = ("conf/ivector_extractor.conf", "ivector*/final.ie", "extractor/final.ie")
        if found := self.find(flag, self.nearby, patterns):
            return found
        for path in sorted(path for recipe in self.recipe for path in recipe.glob(in_recipe)):
            if kaldi_files.trained_with(self.model_folder, path):
                return str(path)
        return self.find(flag, self.recipe, [in_recipe])

    def extractor_in(self, folder: Path) -> ConfFile:
        # Vosk, whose name for the folder this is, limits the count. Kaldi's scripts do not.
        words = ["--max-count=100"] if folder.name == "ivector" else []
        if (folder / "online_cmvn_iextractor").exists():
            words.append("--online-cmvn-iextractor=true")
        for option_name, names in EXTRACTOR_FILES.items():
            if path := self.find("", [folder], names):
                words.append(f"--{option_name}={path}")
            else:
                self.missing.append(str(folder / names[0]))
        return options_of(folder, *words)
