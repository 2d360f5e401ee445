import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.nnet.config import apply_config, config_lines
from nnetkit.nnet.descriptor_text import format_descriptor, parse_descriptor
from tests.support.networks import nnet_from_config

CONFIG = """input-node name=input dim=4
component name=a type=AffineComponent input-dim=8 output-dim=3
component-node name=a component=a input=Append(Offset(input, -1), input)
dim-range-node name=part input-node=a dim-offset=1 dim=2
output-node name=output input=part objective=quadratic
"""


def normal_form(text):
    return format_descriptor(parse_descriptor(text, {"a": 0, "b": 1}), ["a", "b"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Append(a,Append(b, a))", "Append(a, b, a)"),
        ("Offset(Append(a, Offset(b, -2)), 2)", "Append(Offset(a, 2), b)"),
        ("Offset(Sum(a, IfDefined(b)), 0, 1)", "Sum(Offset(a, 0, 1), IfDefined(Offset(b, 0, 1)))"),
        ("Sum(a, b, a)", "Sum(a, Sum(b, a))"),
        ("Sum(Append(a, b), Append(b, a))", "Append(Sum(a, b), Sum(b, a))"),
        ("Scale(2, Offset(Scale(0.25, a), 1))", "Offset(Scale(0.5, a), 1)"),
        ("Scale(-2, Failover(a, Const(1.5, 3)))", "Failover(Scale(-2, a), Const(-3, 3))"),
        ("Round(Switch(a, b), 3)", "Round(Switch(a, b), 3)"),
        (
            "ReplaceIndex(Append(a, b), x, 1)",
            "Append(ReplaceIndex(a, x, 1), ReplaceIndex(b, x, 1))",
        ),
    ],
)
def test_normal_form(text, expected):
    assert normal_form(text) == expected == normal_form(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Apend(a, b)", "did you mean 'Append'"),
        ("Append(a, b", r"expected '\)'.*found its end"),
        ("a b", "expected nothing more"),
        ("c", "is named 'c'"),
        ("Offset(a, 1.5)", "expected an offset"),
        ("Offset(Offset(a, 99999), 99999)", "limit of 100000"),
        ("Round(a, 0)", "a modulus from 1"),
        ("Scale(1e39, a)", "too large"),
        ("Switch(a, IfDefined(b))", "Switch cannot hold"),
        ("Failover(a, b, a)", "two operands"),
        ("Sum(Append(a, b), a)", "same number of terms"),
        pytest.param("IfDefined(" * 50_000 + "a" + ")" * 50_000, "128 deep", id="deep"),
        pytest.param("Sum(" + "a, " * 50_000 + "a)", "128 deep", id="long"),
    ],
)
def test_bad_descriptor(text, message):
    with pytest.raises(NnetkitError, match=message):
        normal_form(text)


def test_untidy_config_gives_the_same_network():
    untidy = "\ufeff# a comment\r\n\r\n" + CONFIG.replace(" dim", "\tdim").replace("\n", " \r\n")
    tidy, other = nnet_from_config(CONFIG), nnet_from_config(untidy.rstrip())
    assert config_lines(other) == config_lines(tidy)
    np.testing.assert_array_equal(other.tensor("a", "weights"), tidy.tensor("a", "weights"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dim=4", "dim=abc", "line 1: bad value 'dim=abc'"),
        ("dim=4", "dmi=3", "line 1: unknown option 'dmi=3'; did you mean 'dim'"),
        ("dim=4", "dim=5", "line 3: dimension mismatch.* 10, but component 'a' takes 8"),
        ("dim=4", "dim=1073741824", "from 1 to 16777216"),
        ("8 output-dim=3", "999999 output-dim=999999", "line 2: .*more than the limit"),
        ("AffineComponent", "AfineComponent", "did you mean 'AffineComponent'"),
        ("dim-offset=1", "dim-offset=2", "line 4: .*does not fit in 'a'"),
        ("name=part", "name=a", "line 4: node 'a' is defined twice"),
        ("name=part", "name=<b>", "cannot be a name"),
        ("output-node", "ouput-node", "did you mean 'output-node'"),
        ("output-node", "# output-node", "no output-node"),
        ("quadratic", "square", "linear or quadratic"),
    ],
)
def test_bad_config(old, new, message):
    with pytest.raises(NnetkitError, match=message):
        nnet_from_config(CONFIG.replace(old, new))


def test_bad_addition_leaves_the_network_alone():
    nnet = nnet_from_config(CONFIG)
    before = config_lines(nnet, with_dims=True)
    with pytest.raises(NnetkitError, match="the model's node 'a'"):
        apply_config(nnet, "input-node name=input dim=5", "more", np.random.default_rng(0))
    assert config_lines(nnet, with_dims=True) == before
