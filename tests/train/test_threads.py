"""Training writes the same files with any number of threads."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from nnetkit.fst.acceptor_file import save_acceptor
from nnetkit.nnet.loading import save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.train.objectives import graph_sums
from nnetkit.train.updates import updaters
from tests.support import training as make

# Wide enough for products, sums and element-wise steps to be shared out.
WIDE = make.config(
    "type=RectifiedLinearComponent dim=200 self-repair-scale=1e-3",
    "type=BatchNormComponent dim=200",
    "type=GeneralDropoutComponent dim=200 dropout-proportion=0.2 continuous=true",
    "type=TdnnComponent input-dim=200 output-dim=64 time-offsets=-1,0 orthonormal-constraint=-1",
    "type=TdnnComponent input-dim=64 output-dim=200 time-offsets=0,1 l2-regularize=0.01",
    dim_in=200,
    dim_out=200,
)


@pytest.mark.parametrize(
    ("command", "example"),
    [
        (["nnet-train", "--optimizer=adam", "0.raw"], make.example),
        (["nnet-chain-train", "0.raw", "den.fst"], make.chain_example),
        (["nnet-chain-train", "0.raw", "den.fst"], partial(make.chain_example, end_to_end=True)),
    ],
)
def test_the_model_and_the_state_are_the_same(tool, command, example, monkeypatch):
    monkeypatch.setattr(graph_sums, "_BUNDLE_CELLS", 500)
    monkeypatch.setattr(updaters, "_FEWEST_SHARED_VALUES", 0)
    save_model(StoredModel(make.network(WIDE)), "0.raw", True)
    save_acceptor(make.denominator_graph(np.random.default_rng(0)), "den.fst")
    make.write_examples("ark:egs", make.minibatches(3, 50, example))
    name, *words = command
    for threads in (1, 2, 3):
        options = f"--num-threads={threads}", f"--write-state={threads}.state"
        tool(name, *options, *words, "ark:egs", f"{threads}.raw")
    assert Path("1.raw").read_bytes() != Path("0.raw").read_bytes()
    for ending in ("raw", "state"):
        assert len({Path(f"{threads}.{ending}").read_bytes() for threads in (1, 2, 3)}) == 1


def test_no_threads_are_refused(error_of):
    save_model(StoredModel(make.network(make.config())), "0.raw", True)
    assert "must be from 1" in error_of("nnet-train", "--num-threads=0", "0.raw", "ark:egs", "x")
