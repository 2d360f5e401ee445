from pathlib import Path

import numpy as np
import pytest

from nnetkit.nnet.loading import load_model, load_model_or_config

WITH_LDA = """\
input name=input dim=4
fixed-affine-layer name=lda input=Append(-2,0,1) affine-transform-file=configs/lda.mat
relu-layer name=tdnn dim=8 input=Append(-3,0,3)
output-layer name=output dim=5
"""
WITH_IDCT = """\
input name=input dim=4
idct-layer name=idct affine-transform-file="my configs/idct.mat"
output name=output
"""
ALWAYS = {"final.config", "ref.config", "ref.raw", "vars"}
ALWAYS |= {"xconfig", "xconfig.expanded.1", "xconfig.expanded.2"}


@pytest.fixture
def xconfig(tmp_path):
    def write(text):
        (tmp_path / "net.xconfig").write_text(text)
        return "net.xconfig"

    return write


def names_in(folder):
    return {path.name for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    "words",
    [
        ["net.xconfig", "configs"],
        ["--xconfig-file", "net.xconfig", "--config-dir", "configs/", "--nnet-edits", ""],
        ["--config-dir=configs", "--xconfig-file=net.xconfig"],
    ],
)
def test_writes_kaldis_files(tool, xconfig, words):
    xconfig(WITH_LDA)
    tool("nnet-xconfig", *words)
    assert names_in("configs") == ALWAYS | {"init.config", "init.raw"}
    assert Path("configs/vars").read_text() == "model_left_context=5\nmodel_right_context=4\n"
    assert "FixedAffineComponent matrix=configs/lda.mat" in Path("configs/final.config").read_text()
    assert "FixedAffineComponent input-dim=12 " in Path("configs/ref.config").read_text()
    assert Path("configs/init.config").read_text().splitlines()[2:] == [
        "input-node name=input dim=4",
        "output-node name=output input=Append(Offset(input, -2), input, Offset(input, 1))",
    ]


def test_an_old_init_config_is_removed_and_side_files_are_written(tool, xconfig):
    tool("nnet-xconfig", xconfig(WITH_LDA), "my configs")
    tool("nnet-xconfig", xconfig(WITH_IDCT), "my configs")
    assert names_in("my configs") == ALWAYS | {"idct.mat"}


def test_nnet_init_needs_and_leaves_no_side_file(tool, xconfig):
    tool("nnet-init", xconfig(WITH_IDCT), "direct.raw")
    assert names_in(".") == {"net.xconfig", "direct.raw"}
    tool("nnet-xconfig", "net.xconfig", "my configs")
    tool("nnet-init", "my configs/final.config", "expanded.raw")
    assert Path("direct.raw").read_bytes() == Path("expanded.raw").read_bytes()


def test_a_transform_is_read_from_its_file(tool, error_of, xconfig, capsys):
    assert "line 2: the transform 'configs/lda.mat'" in error_of(
        "nnet-init", xconfig(WITH_LDA), "a.raw"
    )
    assert load_model_or_config("net.xconfig").nnet.tensor("lda", "weights").shape == (12, 12)
    assert "using a random one" in capsys.readouterr().err
    Path("configs").mkdir()
    np.savetxt("configs/lda.mat", np.eye(12, 13), header="[", footer="]", comments="")
    tool("nnet-init", "net.xconfig", "a.raw")
    np.testing.assert_array_equal(load_model("a.raw").nnet.tensor("lda", "weights"), np.eye(12))


def test_layers_read_an_existing_model(tool, xconfig):
    tool("nnet-xconfig", xconfig(WITH_LDA), "old")
    xconfig(
        "relu-layer name=new input=Append(tdnn.relu, tdnn.relu@2) dim=6\n"
        "output-layer name=output dim=3"
    )
    tool("nnet-xconfig", "--existing-model", "old/ref.raw", "net.xconfig", "new")
    assert "input-dim=16 output-dim=6" in Path("new/final.config").read_text()
    assert Path("new/vars").read_text() == "model_left_context=5\nmodel_right_context=6\n"
    tool("nnet-init", "old/ref.raw", "net.xconfig", "grown.raw")
    assert Path("grown.raw").read_bytes() == Path("new/ref.raw").read_bytes()


def test_edits_name_the_output_for_the_context_only(tool, error_of, xconfig):
    xconfig(WITH_LDA.replace("name=output", "name=output-0"))
    edit = "rename-node old-name=output-0 new-name=output"
    assert edit in error_of("nnet-xconfig", "net.xconfig", "configs")
    tool("nnet-xconfig", "--nnet-edits", edit, "net.xconfig", "configs")
    assert "model_left_context=5" in Path("configs/vars").read_text()
    assert load_model("configs/ref.raw").nnet.find_node("output") is None


def test_a_components_error_names_the_xconfig_line(error_of, xconfig):
    xconfig(WITH_LDA.replace("dim=8", 'dim=8 ng-affine-options="rank-inn=2"'))
    line = error_of("nnet-xconfig", "net.xconfig", "configs")
    assert "net.xconfig, line 3" in line and "did you mean 'rank-in'?" in line
    assert not Path("configs").exists()


def test_the_transform_may_not_need_more_context_than_the_network(tool, error_of, xconfig):
    delayed = WITH_LDA.replace("dim=5", "dim=5 output-delay=5").replace("(-3,0,3)", "(0)")
    assert "a delay equal to" in error_of("nnet-xconfig", xconfig(delayed), "configs")
    tool("nnet-xconfig", xconfig(delayed.replace("name=lda", "name=lda delay=5")), "configs")
    assert Path("configs/vars").read_text() == "model_left_context=0\nmodel_right_context=6\n"


def test_usage_mistakes(error_of, xconfig):
    assert "one xconfig and one folder" in error_of("nnet-xconfig", xconfig(WITH_LDA))
    assert "needs a value" in error_of(
        "nnet-xconfig", "--config-dir", "--xconfig-file", "net.xconfig"
    )
    assert "cannot write the folder" in error_of("nnet-xconfig", "net.xconfig", "net.xconfig")
