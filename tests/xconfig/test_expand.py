import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.nnet.from_xconfig import apply_expansion
from nnetkit.nnet.network import Nnet
from nnetkit.xconfig.detect import is_xconfig
from nnetkit.xconfig.expand import expand_xconfig
from nnetkit.xconfig.layer import Config
from nnetkit.xconfig.layers.table import LAYER_TYPES

DATA = Path(__file__).parent / "data"
LAYERS = (DATA / "layers.xconfig").read_text()
KALDIS = (DATA / "layers.config").read_text()


def network(line):
    return f"input name=input dim=24\n{line}\noutput-layer name=output dim=10\n"


def test_every_layer_type_expands_as_in_kaldi():
    assert {line.split()[0] for line in LAYERS.splitlines()[1:]} == set(LAYER_TYPES)
    assert len(LAYER_TYPES) == 70
    assert expand_xconfig(LAYERS).final.splitlines() == KALDIS.splitlines()


def test_every_layer_has_the_dimensions_of_its_components():
    expansion, nnet = expand_xconfig(LAYERS), Nnet()
    apply_expansion(nnet, expansion, Config.REF, "layers")
    for _, layer, _ in expansion.layers:
        for name, signal in layer.nodes.items():
            assert nnet.node_dim(nnet.node_index(name)) == signal.dim, name


def test_idct_matrix_is_kaldis():
    ours, kaldis = (
        np.loadtxt(text.strip("[ ]\n").splitlines())
        for text in (expand_xconfig(LAYERS).files["idct.mat"], (DATA / "idct.mat").read_text())
    )
    np.testing.assert_allclose(ours, kaldis, atol=1e-14)


@pytest.mark.parametrize("full_inputs", [False, True])
def test_stating_the_defaults_changes_nothing(full_inputs, capsys):
    stated = expand_xconfig(LAYERS).with_defaults(full_inputs)
    assert expand_xconfig(stated).final == KALDIS
    assert not capsys.readouterr().err


def test_untidy_text_expands_like_tidy_text():
    untidy = "\ufeff" + LAYERS.replace(" ", " \t").replace("\n", " # why\r\n\r\n").rstrip()
    assert is_xconfig(untidy)
    assert expand_xconfig(untidy).final == KALDIS


def test_detection_survives_a_typo_in_the_first_line():
    assert is_xconfig("inptu name=input dim=3\nrelu-layer name=a")
    assert not is_xconfig("input-nod name=input dim=3\noutput-node name=output input=input")
    assert not is_xconfig(KALDIS)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Append(-1,0,+1)", "Append(Offset(a.relu, -1), a.relu, Offset(a.relu, 1))"),
        ("[-2]@3", "Offset(input, 3)"),
        ("[-1].affine@0", "a.affine"),
        ("Sum(Scale(2,a),Const(.5,8))", "Sum(Scale(2.0, a.relu), Const(0.5, 8))"),
        ("Round( Offset(input,1,2) , 3 )", "Round(Offset(input, 1, 2), 3)"),
    ],
)
def test_input_shorthands(typed, meant):
    final = expand_xconfig(
        network(f"relu-layer name=a dim=8\noutput name=b input={typed}\nrelu-layer name=c input=a")
    ).final
    assert f"output-node name=b input={meant} objective=linear\n" in final


def test_default_projections_are_whole_numbers():
    final = expand_xconfig(network("fast-lstmp-layer name=a cell-dim=18")).final
    assert "a.W_rp type=NaturalGradientAffineComponent input-dim=18 output-dim=8 " in final


def test_quoted_options_reach_the_component():
    final = expand_xconfig(
        network('affine-layer name=a ng-affine-options="rank-in=2 alpha=1"')
    ).final
    assert " l2-regularize=0.0 rank-in=2 alpha=1\n" in final


def test_an_option_without_effect_is_reported(capsys):
    expand_xconfig(network("relu-layer name=a dropout-proportion=0.1"), "x")
    assert "x, line 2: option 'dropout-proportion' has no effect" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("relu-batchnrom-layer name=a", "did you mean 'relu-batchnorm-layer'?"),
        ("relu-layer name=a dim=abc", "bad value 'dim=abc': expected an integer"),
        ("linear-component name=a dmi=3", "unknown option 'dmi=3'; did you mean 'dim'?"),
        ("linear-component name=a", "option 'dim' must be given"),
        ("relu-layer dim=3", "option 'name' must be given"),
        ("relu-layer name=a dim=3 dim=4", "'dim' is given twice"),
        ("relu-layer name=a dim=$dim", "shell variable"),
        ("relu-layer name=input", "already a layer named 'input'"),
        ("relu-layer name=a input=inptu", "named 'inptu'; did you mean 'input'?"),
        ("relu-layer name=a input=[-2]", "no layer 2 above"),
        ("relu-layer name=a input=Apend(0,1)", "did you mean 'Append'?"),
        ("relu-layer name=a input=Append(0,1", "expected ')', but found the end"),
        ("relu-layer name=a input=Sum(0,Append(0,1))", "operands of dimension 24 and 48"),
        ("relu-layer name=a input=" + "Sum(" * 5000, "nested more than"),
        ("relu-layer name=a input=" + "Sum(" * 50_000, "limited to"),
        ("tdnnf-layer name=a dim=32 bottleneck-dim=4", "24, unless bypass-scale=0"),
        ("lstm-layer name=a delay=-3 decay-time=2", "more than the delay"),
        ("lstmp-layer name=a cell-dim=3", "to hold the two projections"),
        ("res-block name=a height=7", "a divisor of the input's dimension, 24"),
        ("stats-layer name=a config=mean(-5:1:3:0)", "divides both ends"),
        ("delta-layer name=a input=input@1", "put a no-op-component before it"),
        ("fixed-affine-layer name=a affine-transform-file=cat x |", "cannot run commands"),
    ],
    ids=lambda text: text[:50],
)
def test_mistakes_are_named_with_their_line(line, message):
    with pytest.raises(NnetkitError, match=r"^net\.xconfig, line 2: ") as caught:
        expand_xconfig(network(line), "net.xconfig")
    assert message in str(caught.value)


def test_an_output_cannot_be_read():
    with pytest.raises(NnetkitError, match=r"line 4.*'output\.affine'"):
        expand_xconfig(network("") + "relu-layer name=late")


def mutated(rng):
    words = rng.choice(LAYERS.splitlines()).split()
    known = LAYER_TYPES.get(words[0], LAYER_TYPES["input"]).options or ["input"]
    odd = ["0", "-1", "1", "2", "", "1e-320", "1e308", "nan", "16777216", '"', "[-1]", "(", "true"]
    for _ in range(rng.randint(1, 3)):
        if rng.random() < 0.7:
            key = rng.choice(list(known))
            words = [word for word in words if not word.startswith(f"{key}=")]
            words.append(f"{key}={rng.choice(odd)}")
        else:
            text = " ".join(words)
            at = rng.randrange(len(text) + 1)
            words = (text[:at] + rng.choice([*odd, *"=,)@ é"]) + text[at + 1 :]).split()
    return network(" ".join(words))


def test_mutations_expand_or_get_a_plain_error():
    rng, accepted = random.Random(0), 0
    for _ in range(3000):
        with suppress(NnetkitError):
            accepted += bool(expand_xconfig(mutated(rng)).final)
    assert 100 < accepted < 2900
