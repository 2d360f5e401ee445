import numpy as np
import pytest

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import chunk_request
from nnetkit.computation.commands import COMPRESSIONS, Compression
from nnetkit.computation.commands import CommandType as Type
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.summary import size_of
from nnetkit.optimize.passes.consolidate_io import consolidate_io
from nnetkit.optimize.passes.merge_variables import merge_variables
from nnetkit.optimize.pipeline import optimize
from tests.support.computations import Sketch, commands_of
from tests.support.differential import (
    PASS_OF_SWITCH,
    difference,
    optimized,
    random_data,
    results,
    without,
)
from tests.support.random_networks import network_of

RECURRENT = """
input-node name=input dim=3
component name=first type=AffineComponent input-dim=3 output-dim=4
component-node name=first component=first input=input
component name=relu type=RectifiedLinearComponent dim=4
component-node name=relu component=relu input=first
component name=norm type=NormalizeComponent dim=4
component-node name=norm component=norm input=relu
component name=loop type=AffineComponent input-dim=6 output-dim=2
component-node name=loop component=loop input=Append(norm, IfDefined(Offset(state, -1)))
component name=state type=TanhComponent dim=2
component-node name=state component=state input=loop
output-node name=output input=state
"""
SIGNS_ONLY = RECURRENT.replace("NormalizeComponent", "BatchNormComponent")


def compiled(config=RECURRENT, frames=8):
    nnet = network_of(config)
    request = chunk_request(nnet, frames, 2, training=True, input_derivs=True)
    return nnet, request, compile_computation(nnet, request)


def changes_by_pass(options):
    nnet, _, computation = compiled(SIGNS_ONLY)
    return {effect.name: effect.changes for effect in optimize(nnet, computation, options)}


@pytest.mark.parametrize("switch", [each for each in PASS_OF_SWITCH if "_merge" not in each])
def test_a_switch_stops_its_pass_or_its_share_of_merging(switch):
    name = PASS_OF_SWITCH[switch]
    on, off = (
        changes_by_pass(OptimizeOptions()),
        changes_by_pass(without(OptimizeOptions(), switch)),
    )
    if name == "VariableMerging":
        assert 0 < off[name] < on[name]
    else:
        assert on.keys() - off.keys() == {name}


def test_two_passes_ignore_the_master_switch():
    names = list(changes_by_pass(OptimizeOptions(optimize=False)))
    assert names == ["ConsolidateIoOperations", "OptimizeMemoryCompression"]


def test_a_computation_grows_in_proportion_to_its_frames():
    def size(frames):
        computation = compiled(frames=frames)[2]
        lists = computation.indexes + computation.indexes_multi + computation.indexes_ranges
        return len(computation.commands) + sum(each.size for each in lists)

    assert size(200) <= 11 * size(20)


def test_a_recurrent_component_is_updated_once():
    nnet, _, computation = compiled()
    loop = nnet.component_names.index("loop")
    for switch, updates in ((True, 1), (False, 8)):
        result = optimized(nnet, computation, OptimizeOptions(consolidate_model_update=switch))
        assert [each.arg1 for each in commands_of(result, Type.BACKPROP)].count(loop) == updates


@pytest.mark.parametrize(
    ("limit", "first", "last"),
    [
        ({"min_deriv_time": 3}, 3, 7),
        ({"max_deriv_time": 4}, 0, 4),
        ({"min_deriv_time": 2, "max_deriv_time": 1, "max_deriv_time_relative": -2}, 2, 5),
        ({"min_deriv_time": -5, "max_deriv_time": 50}, 0, 7),
    ],
)
def test_derivative_limits(limit, first, last):
    """Derivatives flow back in time here, so the limits are masks on the two ends of backprop."""
    nnet, request, computation = compiled()
    inputs, derivs = random_data(nnet, request)
    times = ix.t_of(request.outputs[0].indexes)[:, None]
    masked = results(nnet, computation, (inputs, {"output": derivs["output"] * (times <= last)}))
    limited = optimized(nnet, computation, OptimizeOptions(**limit))
    found = results(nnet, limited, (inputs, derivs))
    name = "the derivative at input"
    np.testing.assert_allclose(found[name], masked[name] * (times >= first), atol=1e-12)
    assert bool(difference(masked, found, 1e-9)) == (first > 0)
    unlimited = optimized(nnet, computation, OptimizeOptions())
    assert (size_of(limited).peak_bytes < size_of(unlimited).peak_bytes) == (last - first < 7)


def test_an_empty_range_of_derivative_times_is_refused():
    nnet, _, computation = compiled()
    with pytest.raises(
        NnetkitError, match="--min-deriv-time=9 is after the last derivative time, 8"
    ):
        optimize(nnet, computation, OptimizeOptions(min_deriv_time=9, max_deriv_time_relative=1))


def test_compression_levels():
    nnet, request, computation = compiled(SIGNS_ONLY, frames=30)
    levels = [
        optimized(nnet, computation, OptimizeOptions(memory_compression_level=n)) for n in range(3)
    ]
    formats = [{c.arg2 for c in commands_of(each, Type.COMPRESS_MATRIX)} for each in levels]
    assert formats == [set(), {Compression.UINT8}, {Compression.UINT8, Compression.INT16}]
    assert (
        size_of(levels[0]).peak_bytes
        > size_of(levels[1]).peak_bytes
        > size_of(levels[2]).peak_bytes
    )
    exact, signs, rounded = (results(nnet, each, random_data(nnet, request)) for each in levels)
    assert not difference(exact, signs, 0)
    assert difference(exact, rounded, 1e-7)
    assert not difference(exact, rounded, 1e-2)


def test_signs_are_not_enough_if_another_component_reads_the_values():
    nnet, _, computation = compiled(RECURRENT)
    assert not commands_of(optimized(nnet, computation, OptimizeOptions()), *COMPRESSIONS)


def test_inputs_and_outputs_move_to_the_ends_of_their_segment():
    sketch = Sketch()
    work, marker = Type.NO_OPERATION_PERMANENT, Type.NO_OPERATION_MARKER
    accept, provide = Type.ACCEPT_INPUT, Type.PROVIDE_OUTPUT
    matrix = sketch.matrix(1, 1, zeroed=False)
    for kind in (provide, work, accept, marker, work, provide, accept, work):
        sketch.add(kind, matrix)
    order = [command.type for command in sketch.after(consolidate_io)[1].commands]
    assert order == [accept, work, provide, marker, accept, work, work, provide]


@pytest.mark.parametrize(
    ("later", "options", "merges"),
    [
        ([], {}, 1),
        ([("read", "source"), ("write", "target")], {}, 1),
        ([("write", "target"), ("read", "source")], {}, 0),
        ([("write", "source")], {}, 0),
        ([], {"allow_left_merge": False}, 1),
        ([], {"allow_right_merge": False}, 0),  # the target is not a whole matrix
        ([], {"remove_assignments": False}, 0),
    ],
)
def test_a_copy_is_merged_only_while_both_sides_stay_equal(later, options, merges):
    sketch = Sketch()
    source, wide, sink = sketch.matrix(3, 2), sketch.matrix(3, 4), sketch.matrix(3, 2)
    sides = {"source": source, "target": sketch.part(wide, col=2)}
    sketch.add(Type.SET_CONST, source, alpha=1.0)
    sketch.add(Type.MATRIX_COPY, sides["target"], source)
    for action, side in later:
        operands = (sink, sides[side]) if action == "read" else (sides[side], sink)
        sketch.add(Type.MATRIX_ADD, *operands)
    changes, result = sketch.after(merge_variables, **options)
    assert (changes, len(result.matrices) - 1) == (merges, 3 - merges)
