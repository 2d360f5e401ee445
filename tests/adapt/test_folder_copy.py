"""The new folder stands alone, and recognizes as the old one does, whatever its layout."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from nnetkit.asr.alignment import network_input
from nnetkit.asr.folder import FolderOptions
from nnetkit.asr.layouts import open_folder
from nnetkit.asr.model import SpeechModel
from nnetkit.base.options import FlagSet
from tests.support import chain_toy
from tests.support import speech_folders as layouts
from tests.support import toy_recognizer as toy


def flat_vosk(root):
    toy.write_folder(root)
    (root / "fbank.conf").unlink()
    toy.write_text(root / "mfcc.conf", toy.FBANK_CONF + "--num-ceps=3\n")
    return root


def whole_recipe(root):
    layouts.recipe_layout(root)
    return root


def with_recording_cmvn(root):
    toy.write_folder(root)
    toy.write_text(root / "cmvn_opts", "--config=conf/cmvn.conf --norm-means=true\n")
    toy.write_text(root / "conf/cmvn.conf", "--norm-vars=true\n")
    toy.write_text(root / "conf/model.conf", "--beam=9\n")
    return root


def online_with_cmvn(root):
    layouts.online_layout(root)
    toy.write_text(
        root / "conf/cmvn.conf", "--cmn-window=50\n--speaker-frames=50\n--global-frames=9\n"
    )
    with (root / "conf/online.conf").open("a") as file:
        file.write(
            "--cmvn-config=conf/cmvn.conf\n--global-cmvn-stats=ie/global_cmvn.stats\n--beam=9"
        )
    return root


def behaviour(root, options=None):
    """The network's input and all that decides the search."""
    model = SpeechModel(open_folder(root, options))
    inputs = network_input(model, "", layouts.tones("low high").astype(np.float32), 8000)
    return (
        inputs.features.tobytes(),
        inputs.ivectors is None or inputs.ivectors.tobytes(),
        {name: flag.default for name, flag in FlagSet(model.options).flags.items()},
        model.files_run_as_streams,
        model.decoder.timer.is_exact,
        model.decoder.words.look_up([1, 2]),
        Path(model.folder.graph()).read_bytes(),
    )


@pytest.mark.parametrize(
    "layout",
    [
        layouts.vosk_layout,
        layouts.lookahead_layout,
        layouts.online_layout,
        layouts.recipe_layout,
        flat_vosk,
        whole_recipe,
        with_recording_cmvn,
        online_with_cmvn,
    ],
)
def test_every_layout_is_copied_whole(tool, layout):
    folder = layout(Path("old"))
    chain_toy.make_chain("old")
    chain_toy.write_data("d", count=2)
    expected = behaviour(folder)
    tool("nnet-adapt", "--steps=1", folder, "d", "out")
    shutil.rmtree("old")
    Path("out").rename("moved")
    assert behaviour(Path("moved")) == expected


@pytest.mark.parametrize("layout", [layouts.lookahead_layout, layouts.recipe_layout])
def test_parts_that_flags_name_replace_the_folders_own(tool, layout):
    folder = layout(Path("old"))
    chain_toy.make_chain("old")
    chain_toy.write_data("d", count=2)
    toy.write_graph(Path("new/small.fst"), text=toy.GRAPH.replace(" 3\n", " 4\n"))
    toy.write_text(Path("new/words.txt"), toy.WORDS.upper())
    toy.write_text(Path("new/bank.conf"), toy.FBANK_CONF + "--low-freq=100\n")
    expected = behaviour(folder, FolderOptions(graph="new/small.fst", fbank_config="new/bank.conf"))
    flags = "--graph=new/small.fst", "--fbank-config=new/bank.conf"
    tool("nnet-adapt", "--steps=1", *flags, folder, "d", "out")
    assert behaviour(Path("out")) == expected


def test_links_become_files_and_what_training_left_stays_behind(tool):
    folder = chain_toy.write_folder("old")
    chain_toy.write_data("d", count=2)
    (folder / "final.mdl").rename(folder / "40.mdl")
    (folder / "final.mdl").symlink_to("40.mdl")
    old_model = (folder / "40.mdl").read_bytes()
    for name in ("tree", "README", "cache.3", "egs/cegs.1.ark"):
        toy.write_text(folder / name, name)
    Path("out").mkdir()
    tool("nnet-adapt", "--steps=1", folder, "d", "out")
    assert (folder / "40.mdl").read_bytes() == old_model != Path("out/final.mdl").read_bytes()
    assert {path.name for path in Path("out").iterdir() if not path.is_symlink()} == {
        *("final.mdl", "HCLG.fst", "words.txt", "phones.txt", "fbank.conf", "tree", "README"),
        *("frame_subsampling_factor", "adaptation.txt"),
    }


def test_a_folder_that_has_its_model_twice_gets_the_new_one_twice(tool):
    chain_toy.make_chain(folder := layouts.vosk_layout(Path("old")))
    shutil.copy(folder / "am/final.mdl", folder)
    chain_toy.write_data("d", count=2)
    tool("nnet-adapt", "--steps=1", folder, "d", "out")
    top, inner, old = (Path(at, "final.mdl").read_bytes() for at in ("out", "out/am", "old"))
    assert top == inner != old
