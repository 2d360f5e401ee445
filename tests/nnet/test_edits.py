import copy

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import chunk_request
from nnetkit.nnet.collapse import collapse
from nnetkit.nnet.config import config_lines
from nnetkit.nnet.edits import apply_edits, matches
from nnetkit.nnet.network import NodeKind
from nnetkit.nnet.surgery import with_output
from nnetkit.nnet.unsharing import without_repeats
from nnetkit.nnet.validation import check_has_input_and_output, check_node
from tests.support.computer import Computer
from tests.support.networks import nnet_from_config

CONFIG = """input-node name=input dim=4
component name=lda type=FixedAffineComponent input-dim=8 output-dim=8
component-node name=lda component=lda input=Append(Offset(input, -1), input)
component name=a type=NaturalGradientAffineComponent input-dim=16 output-dim=12 max-change=2
component-node name=a component=a input=Append(Offset(lda, -2), Offset(lda, 1))
component name=drop type=DropoutComponent dim=6 dropout-proportion=0
dim-range-node name=half input-node=a dim-offset=6 dim=6
component-node name=drop component=drop input=half
component name=b type=AffineComponent input-dim=6 output-dim=5
component-node name=b component=b input=drop
component name=scale type=FixedScaleComponent dim=5
component-node name=scale component=scale input=b
output-node name=output input=scale
"""


def output_of(nnet):
    for index, node in enumerate(nnet.nodes):
        if node.kind is not NodeKind.COMPONENT_INPUT:
            check_node(nnet, index)
    check_has_input_and_output(nnet)
    nnet.set_test_mode(True)
    request = chunk_request(nnet, 5, 1, 1)
    features = np.random.default_rng(0).normal(size=(request.inputs[0].indexes.size, 4))
    computer = Computer(nnet, compile_computation(nnet, request), "reference64")
    return computer.forward({"input": features})["output"]


def edited(text, config=CONFIG):
    nnet = nnet_from_config(config)
    apply_edits(nnet, text)
    return nnet


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("*", True), ("a*.*b", True), ("ab.ab*", True), ("ab.a*ab", False), ("ab?ab", False)],
)
def test_patterns(pattern, expected):
    assert matches("ab.ab", pattern) is expected


def test_svd_is_the_best_approximation_and_agrees_with_reduce_rank():
    values = np.linalg.svd(edited("").tensor("a", "weights"), compute_uv=False)
    reduced = edited("reduce-rank name=a rank=3")
    kept = np.linalg.svd(reduced.tensor("a", "weights"), compute_uv=False)
    np.testing.assert_allclose(kept, values * (np.arange(12) < 3), atol=1e-5)
    split = edited("apply-svd name=a bottleneck-dim=3")
    assert split.component_names == ["lda", "drop", "b", "scale", "a_a", "a_b"]
    assert [each.max_change for each in split.components[-2:]] == [2, 2]
    np.testing.assert_allclose(output_of(split), output_of(reduced), atol=1e-4)


def test_svd_thresholds():
    squares = np.linalg.svd(edited("").tensor("a", "weights"), compute_uv=False) ** 2
    rank = len(edited("apply-svd name=a energy-threshold=0.6").tensor("a_a", "weights"))
    assert squares[: rank - 1].sum() < 0.6 * squares.sum() <= squares[:rank].sum()
    svd = "apply-svd name=a bottleneck-dim=3 shrinkage-threshold="  # 84 weights of 192
    assert "a" in edited(svd + "0.43").component_names
    assert "a_a" in edited(svd + "0.44").component_names


def test_fixing_and_renaming_keep_the_output():
    nnet = edited("convert-to-fixed-affine name=a\nrename-node old-name=a new-name=first")
    assert nnet.components[1].type_name == "FixedAffineComponent"
    assert nnet.node_index("first_input") + 1 == nnet.node_index("first")
    np.testing.assert_array_equal(output_of(nnet), output_of(edited("")))


def test_settings():
    nnet = edited(
        """set-learning-rate-factor name=a learning-rate-factor=0.5
        set-learning-rate learning-rate=0.25
        set-dropout-proportion proportion=0.125"""
    )
    _, a, drop, b, _ = nnet.components
    assert (a.learning_rate, b.learning_rate, drop.dropout_proportion) == (0.125, 0.25, 0.125)


def test_orphans():
    spare = "input-node name=x dim=1\ninput-node name=y dim=1\noutput-node name=early input=lda\n"
    config, removal = spare + CONFIG, "remove-output-nodes name=out*\n"
    nnet = edited(removal + "remove-orphan-nodes", config)
    assert [node.name for node in nnet.nodes] == ["x", "y", "early", "input", "lda_input", "lda"]
    assert len(nnet.components) == 5
    apply_edits(nnet, "remove-orphan-components")
    assert nnet.component_names == ["lda"]
    nnet = edited(removal + "remove-orphans remove-orphan-inputs=true", config)
    assert (nnet.names_of(NodeKind.INPUT), nnet.component_names) == (["input"], ["lda"])
    assert "input=lda " in config_lines(nnet)[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("remove-orphan", "did you mean 'remove-orphans'"),
        ("remove-orphans name=a", "unknown option 'name=a'"),
        ("set-learning-rate name=a", "'learning-rate' is missing"),
        ("remove-output-nodes name=*", "every output"),
        ("rename-node old-name=a new-name=b", "already has a node named 'b'"),
        ("rename-node old-name=outptu new-name=c", "did you mean 'output'"),
        ("apply-svd name=a", "bottleneck-dim"),
    ],
)
def test_bad_directive(text, message):
    with pytest.raises(NnetkitError, match=f"edits, line 1: .*{message}"):
        edited(text)


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("Offset(lda, 1)", ["drop", "lda.a", "b.scale"]),
        ("Scale(2, lda)", ["lda", "a", "drop", "b.scale"]),
    ],
)
def test_collapsing_keeps_the_output(source, names):
    nnet = nnet_from_config(CONFIG.replace("Offset(lda, 1)", source))
    collapsed = copy.deepcopy(nnet)
    collapse(collapsed)
    assert collapsed.component_names == names
    np.testing.assert_allclose(output_of(collapsed), output_of(nnet), atol=1e-4)


def test_any_node_can_be_the_output():
    nnet = edited("")
    before = config_lines(nnet)
    inner = with_output(nnet, "b")
    assert inner.components[3] is nnet.components[3] and config_lines(nnet) == before
    np.testing.assert_allclose(output_of(inner) * nnet.tensor("scale", "scales"), output_of(nnet))
    np.testing.assert_array_equal(output_of(with_output(nnet, "output")), output_of(nnet))
    renamed = edited(
        "rename-node old-name=output new-name=z\nrename-node old-name=a new-name=output"
    )
    np.testing.assert_array_equal(output_of(with_output(renamed, "b")), output_of(inner))


def test_repeated_to_block_keeps_the_output():
    repeated = "type=RepeatedAffineComponent input-dim=16 output-dim=12 num-repeats=4 bias-stddev=1"
    old = "NaturalGradientAffineComponent input-dim=16 output-dim=12"
    nnet = edited(
        "", CONFIG.replace(old, f"CompositeComponent num-components=1 component1='{repeated}' #")
    )
    expected = output_of(nnet)
    nnet.components = list(map(without_repeats, nnet.components))
    assert nnet.components[1].components[0].type_name == "BlockAffineComponent"
    np.testing.assert_allclose(output_of(nnet), expected)


def test_an_output_pattern_that_matches_nothing_is_warned_of(capsys):
    edited("remove-output-nodes name=outptu")
    assert "no output's name matches 'outptu'; did you mean 'output'?" in capsys.readouterr().err
