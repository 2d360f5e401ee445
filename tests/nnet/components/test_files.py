"""Configs and files: round trips, older layouts, and bad input."""

import re

import numpy as np
import pytest

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError
from nnetkit.nnet.components.registry import read_component, read_precomputed
from nnetkit.plan.builder import Builder
from nnetkit.plan.checker import check_plan
from tests.support.components import EXAMPLES, Harness, make, reader_of, serialized
from tests.support.plans import plan_of


def text_of(component):
    return " ".join(serialized(component, False).decode().split())


def tagged(name, fields):
    return f"<{name}Component> {fields} </{name}Component>"


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", EXAMPLES)
def test_round_trip(name, binary):
    component = make(EXAMPLES[name])
    data = serialized(component, binary)
    copy = read_component(reader_of(data, binary))
    assert serialized(copy, binary) == data
    assert (copy.properties, copy.input_dim) == (component.properties, component.input_dim)


_AFFINE = "<LearningRate> 0.5 <LinearParams> [ 1 2 ] <BiasParams> [ 3 ]"
_NATURAL = f"{_AFFINE} <RankIn> 1 <RankOut> 1 <UpdatePeriod> 4 <NumSamplesHistory> 9 <Alpha> 4"
_AVERAGES = "<Dim> 2 <ValueAvg> [ 1 2 ] <DerivAvg> [ 3 4 ] <Count> 5"
_TDNN = (
    "<LearningRate> 1 <TimeOffsets> [ 0 ] <LinearParams> [ 1 ] <BiasParams> [ ]"
    " <OrthonormalConstraint> 0 <UseNaturalGradient> T <NumSamplesHistory> 9 {} <RankInOut> 1 1"
)
_SCALE = (
    "<LearningRate> 1 <Params> [ 2 ] <IsGradient> F <Rank> 8 <UpdatePeriod> 2"
    " <NumSamplesHistory> 9 <Alpha> 4"
)
_CLIP = "<Dim> 2 <ClippingThreshold> 3 <NormBasedClipping> T"
_TRUNCATION = (
    "<ClippingThreshold> 3 <ZeroingThreshold> 2 <ZeroingInterval> 9 <RecurrenceInterval> 1"
    " <NumElementsClipped> 0 <NumElementsZeroed> 0 <NumElementsProcessed> 0"
    " <NumZeroingBoundaries> 0"
)
OLDER_LAYOUTS = [
    ("Affine", f"{_AFFINE} <IsGradient> T", f"<IsGradient> T {_AFFINE}"),
    (
        "NaturalGradientAffine",
        f"{_NATURAL} <MaxChangePerSample> 0.1 <IsGradient> F <UpdateCount> 1"
        " <ActiveScalingCount> 2 <MaxChangeScaleStats> 3",
        _NATURAL,
    ),
    (
        "NoOp",
        f"{_AVERAGES} <NumDimsSelfRepaired> 0 <NumDimsProcessed> 0",
        "<Dim> 2 <BackpropScale> 1",
    ),
    ("Normalize", _AVERAGES, "<InputDim> 2 <TargetRms> 1 <AddLogStddev> F"),
    (
        "Tanh",
        _AVERAGES,
        f"{_AVERAGES} <OderivRms> [ ] <OderivCount> 0 <NumDimsSelfRepaired> 0 <NumDimsProcessed> 0",
    ),
    ("Tdnn", _TDNN.format("<Alpha> 3"), _TDNN.format("<AlphaInOut> 3 3")),
    ("NaturalGradientPerElementScale", f"{_SCALE} <MaxChangePerMinibatch> 1", _SCALE),
    (
        "PerElementOffset",
        "<LearningRate> 1 <Offsets> [ 1 2 ] <IsGradient> F",
        "<LearningRate> 1 <Offsets> [ 1 2 ] <Dim> 2 <UseNaturalGradient> T",
    ),
    (
        "Dropout",
        "<Dim> 2 <DropoutProportion> 0.5",
        "<Dim> 2 <DropoutProportion> 0.5 <DropoutPerFrame> F <TestMode> F",
    ),
    (
        "ClipGradient",
        f"{_CLIP} <NumElementsClipped> 1 <NumElementsProcessed> 2",
        f"{_CLIP} <SelfRepairClippedProportionThreshold> 1 <SelfRepairTarget> 0 <SelfRepairScale> 0"
        " <NumElementsClipped> 1 <NumElementsProcessed> 2 <NumSelfRepaired> 0 <NumBackpropped> 0",
    ),
    ("BackpropTruncation", f"<Dim> 2 {_TRUNCATION}", f"<Dim> 2 <Scale> 1 {_TRUNCATION}"),
]


@pytest.mark.parametrize(("name", "old", "new"), OLDER_LAYOUTS, ids=[x[0] for x in OLDER_LAYOUTS])
def test_older_layouts_become_todays(name, old, new):
    assert text_of(read_component(reader_of(tagged(name, old)))) == tagged(name, new)


def test_the_opening_tag_may_close_an_older_file():
    text = "<SumGroupComponent> <Sizes> [ 1 2 ] <SumGroupComponent>"
    assert read_component(reader_of(text)).input_dim == 3


def test_an_older_column_map_holds_floats():
    columns = b"FV \4\3\0\0\0" + np.array([1, 0, 2], "<f4").tobytes()
    data = b"<PermuteComponent> <ColumnMap> " + columns + b"</PermuteComponent> "
    assert read_component(reader_of(data, True)).column_map.tolist() == [1, 0, 2]


def test_parameters_come_from_a_file(tmp_path):
    path = tmp_path / "matrix"
    path.write_text("[ 1 2 3\n 4 5 6 ]\n")
    for name in ("Affine", "NaturalGradientAffine", "FixedAffine"):
        component = make(f"{name} matrix={path}")
        assert (component.weights.tolist(), component.bias.tolist()) == ([[1, 2], [4, 5]], [3, 6])
    assert make(f"Linear matrix={path}").input_dim == 3
    with pytest.raises(NnetkitError, match=r"input-dim=3.*2, to match the file"):
        make(f"Affine matrix={path} input-dim=3")


_CONV = "TimeHeightConvolution num-filters-in=2 num-filters-out=2 height-in=3"


@pytest.mark.parametrize(
    ("example", "message"),
    [
        ("Sigmoid dim=abc", "bad value 'dim=abc'"),
        ("Sigmoid dmi=3", "unknown option 'dmi=3'; did you mean 'dim'"),
        ("Sigmod dim=3", "did you mean 'SigmoidComponent'"),
        ("Pnorm input-dim=5 output-dim=2", "input-dim 5 is not a multiple of output-dim 2"),
        ("BatchNorm dim=4 epsilon=0", "epsilon is 0"),
        ("Permute column-map=0,0,1", "each of 0 to 2 once"),
        ("Tdnn input-dim=2 output-dim=2 time-offsets=1,1", "a value twice"),
        ("Affine input-dim=100000 output-dim=100000", "more than the limit"),
        ("Dropout dim=2 dropout-proportion=1.5", "at most 1"),
        ("BlockAffine input-dim=4 output-dim=3 num-blocks=2", "not a multiple of num-blocks"),
        ("GruNonlinearity cell-dim=2 recurrent-dim=3", "from 1 to 2"),
        ("StatisticsPooling input-dim=4 left-context=1 right-context=0 output-stddevs=t", "odd"),
        (f"{_CONV} height-out=5 offsets=0,0", "output height 3 reads no required input"),
        (f"{_CONV} height-out=3 offsets=0,0;1", "time,height pairs"),
        (f"{_CONV} height-out=3 offsets=0,0 required-time-offsets=1", "some of the time offsets"),
        (f"{_CONV} height-out=3 offsets=1,0 init-unit=true", "needs the offset 0,0"),
        (
            "Composite num-components=1 component1='type=DropoutMaskComponent output-dim=2'",
            "component1 (DropoutMaskComponent) is random or not row-wise",
        ),
    ],
)
def test_bad_configs_are_explained(example, message):
    with pytest.raises(NnetkitError, match=re.escape(message)):
        make(example)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (tagged("Affine", _AFFINE.replace("[ 3 ]", "[ 3 4 ]")), "<BiasParams> has 2 values"),
        (tagged("Affine", f"{_AFFINE} <Novelty> 1"), "found '<Novelty>'"),
        (tagged("Future", "<Dim> 1"), "unknown component type 'FutureComponent'"),
        (tagged("Tanh", "<Dim> -1"), "<Dim> is -1"),
    ],
)
def test_bad_files_are_explained(text, message):
    with pytest.raises(NnetkitError, match=re.escape(message)):
        read_component(reader_of(text))


def with_one_number_changed(text):
    """The text with each of its first whole numbers replaced in turn."""
    for found in list(re.finditer(r"(?<=[ ,])-?\d+(?=[ ,])", text))[:16]:
        for number in (-1, 0, 7, 2**31 - 1):
            yield f"{text[: found.start()]}{number}{text[found.end() :]}"


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_damaged_component_is_refused_or_usable(name):
    refused = 0
    text = serialized(make(EXAMPLES[name]), False).decode()
    Harness(read_component(reader_of(text)), ix.grid([0, 21]))  # the undamaged one is usable
    for damaged in [*with_one_number_changed(text), text[: len(text) // 2]]:
        try:
            component = read_component(reader_of(damaged))
            assert component.info() and serialized(component)
            Harness(component, ix.grid([0, 21]))
        except NnetkitError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    "name", ["tdnn", "conv", "attention", "pooling", "distribute", "time-mask"]
)
def test_damaged_precomputed_indexes_are_refused_or_in_bounds(name):
    component, refused = make(EXAMPLES[name]), 0
    good = Harness(component, ix.grid([0, 3]))
    text = serialized(good.precomputed, False).decode()
    for damaged in [*with_one_number_changed(text), text]:
        b = Builder(lambda owner, tensor: component.tensor(tensor))
        x = b.temporary(len(good.inputs), component.input_dim)
        y = b.temporary(len(good.outputs), component.output_dim)
        try:
            component.forward(b, x, y, read_precomputed(reader_of(damaged)))
        except NnetkitError:
            assert damaged is not text
            refused += 1
        else:
            check_plan(plan_of(b))
    assert refused
