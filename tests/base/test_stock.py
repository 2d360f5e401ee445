"""The files of conf/ are used by name, from any folder."""

from pathlib import Path

from nnetkit.nnet.loading import load_model_or_config
from nnetkit.recipe.acoustic.settings import AcousticExperiment, read_experiment
from tests.support.processes import ROOT


def input_dim(name):
    nnet = load_model_or_config(name).nnet
    return nnet.node_dim(nnet.node_index("input"))


def test_the_stock_files_are_listed_and_printed(tool, error_of):
    assert tool("nnet-conf").stdout.split() == sorted(p.name for p in (ROOT / "conf").iterdir())
    assert tool("nnet-conf", "lstm.xconfig").stdout == (ROOT / "conf/lstm.xconfig").read_text()
    assert "lstm.xconfig" in error_of("nnet-conf", "lstm.xconfg")


def test_a_stock_network_is_used_unless_the_user_has_that_file(tool):
    assert "stock file" in tool("nnet-init", "conf/lstm.xconfig", "stock.raw").stderr
    tool("nnet-xconfig", "lstm.xconfig", "configs")
    assert input_dim("lstm.xconfig") == input_dim("stock.raw") == 40
    Path("lstm.xconfig").write_text("input name=input dim=3\noutput-layer name=output dim=2\n")
    assert input_dim("lstm.xconfig") == 3


def test_experiments_and_what_they_name_may_be_stock_files(tool):
    Path("own.yaml").write_text("network: morse.xconfig\n")
    Path("morse").mkdir()  # such as the folder of an earlier run
    for name in ("morse", "morse.yaml", "conf/morse.yaml", "own.yaml"):
        experiment = AcousticExperiment()
        read_experiment(name, experiment)
        assert Path(experiment.network).samefile(ROOT / "conf/morse.xconfig")


def test_a_flag_may_name_a_stock_file(error_of):
    said = error_of("nnet-train-recipe", "--network=digits.xconfig", "morse", "no-data", "exp")
    assert "no-data is no folder" in said
