import struct
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.nnet.loading import load_model, load_model_or_config
from nnetkit.nnet.transition_file import load_transitions

CONFIG = """input-node name=input dim=2
component name=a type=AffineComponent input-dim=4 output-dim=5
component-node name=a component=a input=Append(Offset(input, -2), Offset(input, 1))
output-node name=output input=a
"""
TOPOLOGY = """<Topology> <TopologyEntry> <ForPhones> 1 2 </ForPhones>
<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.75 <Transition> 1 0.25 </State>
<State> 1 </State> </TopologyEntry> </Topology>"""
# Both pdfs of phone 1 depend on whether phone 1 comes before it.
TREE = """ContextDependency 2 1 ToPdf TE 1 3 ( NULL
SE -1 [ 0 ] { SE 0 [ 1 ] { CE 0 CE 1 } SE 0 [ 0 2 ] { CE 3 CE 2 } } CE 4 )
EndContextDependency
"""


@pytest.fixture
def models(tool):
    for name, text in (("config", CONFIG), ("topo", TOPOLOGY), ("tree", TREE)):
        Path(name).write_text(text)
    tool("nnet-init", "config", "0.raw")
    tool("nnet-init", "--srand=1", "config", "1.raw")
    tool("nnet-am-init", "tree", "topo", "0.raw", "0.mdl")


def weights(name):
    return load_model(name).nnet.tensor("a", "weights")


def test_transition_model_from_a_tree(models):
    transitions = load_transitions("0.mdl")
    assert transitions.tuples.tolist() == [[1, 0, 0, 2], [1, 0, 1, 3], [2, 0, 4, 4]]
    assert transitions.pdf_of_transition[1:].tolist() == [2, 0, 3, 1, 4, 4]
    np.testing.assert_allclose(np.exp(transitions.log_probs), [1] + [0.75, 0.25] * 3)
    assert load_model("0.mdl").acoustic.context == (2, 1)


def test_kaldi_makes_the_same_acoustic_model(models, kaldi):
    kaldi("nnet3-am-init tree topo 0.raw kaldi.mdl")
    assert Path("kaldi.mdl").read_bytes() == Path("0.mdl").read_bytes()


def test_priors_and_info(models, tool, error_of):
    Path("counts").write_text("[ 4 2 1 1 0 ]")
    tool("nnet-am-adjust-priors", "--prior-floor=1e-6", "0.mdl", "counts", "0.mdl")
    assert tool("nnet-am-info", "0.mdl").stdout.startswith(
        "input-dim: 2\nivector-dim: -1\nnum-pdfs: 5\nprior-dimension: 5\nprior-sum: 1\n"
        "prior-min: 1e-06\nprior-max: 0.5\n# Nnet info follows.\n"
        "left-context: 2\nright-context: 1\nnum-parameters: 25\nmodulus: 1\n"
    )
    Path("wider").write_text(CONFIG.replace("output-dim=5", "output-dim=6"))
    assert (
        "dropping the 5 priors"
        in tool("nnet-am-copy", "--nnet-config=wider", "0.mdl", "1.mdl").stderr
    )
    assert "has 5 values, but the model has 6" in error_of(
        "nnet-am-adjust-priors", "1.mdl", "counts", "x"
    )
    assert "nnet-am-init adds one" in error_of("nnet-am-copy", "0.raw", "x")


def test_average(models, tool, error_of):
    sources = ("0.raw", "1.raw", "0.mdl", "1.raw")
    tool("nnet-average", "--weights=1:2:3:4", "--num-threads=2", *sources, "mean.raw")
    expected = 0.4 * weights("0.raw") + 0.6 * weights("1.raw")
    np.testing.assert_allclose(weights("mean.raw"), expected, atol=1e-6)
    assert "expected 4 numbers" in error_of("nnet-average", "--weights=1:2", *sources, "x")
    Path("config").write_text(CONFIG.replace("output-dim=5", "output-dim=1"))
    tool("nnet-init", "config", "2.raw")
    assert "2.raw: component 'a' is" in error_of("nnet-average", "0.raw", "2.raw", "x")


def test_text_model_from_windows_and_copy_onto_itself(models, tool):
    tool("nnet-am-copy", "--binary=false", "0.mdl", "text.mdl")
    tidy = Path("text.mdl").read_bytes()
    Path("text.mdl").write_bytes(b"\xef\xbb\xbf" + tidy.replace(b"\n", b"\r\n"))
    tool("nnet-am-copy", "--binary=false", "text.mdl", "text.mdl")
    assert Path("text.mdl").read_bytes() == tidy


def transitions_of(data):
    return data[: data.index(b"<Nnet3>")]


def with_huge_matrix(data):
    at = data.index(b"FM \4") + 4
    return data[:at] + struct.pack("<i", 2**30) + data[at + 4 :]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "this file is empty"),
        (lambda data: data[:-90], "cut short"),
        (transitions_of, "only a transition model"),
        (lambda data: transitions_of(data) + b"<DIMENSION> ", "a GMM model"),
        (lambda data: transitions_of(data) + b"<Nnet> <NumComponents> ", "an nnet2 model"),
        (lambda data: b"<Nnet> \n<AffineTransform> 3 4", "an nnet1 model"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda data: data.replace(b"\n", b"\r\n"), "line endings"),
        (lambda data: CONFIG.encode(), "nnet-init makes a model"),
        (lambda data: data.replace(b"<AffineC", b"<FutureC"), "type 'FutureComponent'"),
        (with_huge_matrix, "1073741824"),
        (
            lambda data: data.replace(
                b"input-node",
                b"component name=b type=FixedAffineComponent matrix='touch ran |'\ninput-node",
            ),
            "cannot hold a component's config line",
        ),
    ],
)
def test_wrong_file_is_named_for_what_it_is(models, error_of, change, message):
    Path("bad.mdl").write_bytes(change(Path("0.mdl").read_bytes()))
    line = error_of("nnet-copy", "bad.mdl", "out.raw")
    assert "bad.mdl" in line and message in line
    assert not Path("out.raw").exists() and not Path("ran").exists()


@pytest.mark.parametrize("binary", ["true", "false"])
def test_every_cut_is_refused(models, tool, binary):
    tool("nnet-am-copy", f"--binary={binary}", "0.mdl", "whole.mdl")
    whole = Path("whole.mdl").read_bytes().rstrip(b"\n")
    for size in range(len(whole)):
        Path("cut.mdl").write_bytes(whole[:size])
        with pytest.raises(NnetkitError, match=r"cut\.mdl"):
            load_model("cut.mdl")


def test_config_runs_a_command_only_if_allowed(models):
    Path("m").write_text("[ 1 2 3 4 5 ]")
    Path("config").write_text(CONFIG.replace("output-dim=5", "matrix='touch ran; cat m |'"))
    with pytest.raises(NnetkitError, match=r"line 2: .*commands are turned off"):
        load_model_or_config("config", allow_commands=False)
    assert not Path("ran").exists()
    assert load_model_or_config("config").nnet.tensor("a", "bias").tolist() == [5]
