"""What the passes do to the memory that a run really takes."""

import pytest

from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.requests import chunk_request
from nnetkit.computation.commands import CommandType
from nnetkit.computation.options import OptimizeOptions
from nnetkit.lowering.lower import lower
from nnetkit.plan.primitives import Compress
from nnetkit.runtime.optimizing import optimize_for_running
from nnetkit.train.training_plan import lower_for_training
from nnetkit.xconfig.expand import expand_xconfig
from tests.support.differential import optimized
from tests.support.networks import nnet_from_config

DIM = 64
LSTM = (
    "fast-lstmp-layer name=lstm{n} cell-dim=16 recurrent-projection-dim=8 "
    "non-recurrent-projection-dim=8 delay=-3"
)


def stack_of(layer, count=3):
    lines = ["input dim=16 name=input", *(layer.format(n=n) for n in range(count))]
    text = "\n".join([*lines, "output-layer name=output dim=16"])
    return nnet_from_config(expand_xconfig(text, "xconfig", None).final)


def plan_of(nnet, training, **options):
    request = chunk_request(nnet, 40, 4, training=training)
    computation = optimized(nnet, compile_computation(nnet, request), OptimizeOptions(**options))
    if training:
        return lower_for_training(nnet, computation, True, frozenset()).plan
    return lower(nnet, computation)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("kind", ["relu-batchnorm", "relu-renorm", "relu", "sigmoid"])
def test_extended_matrices_take_no_more_of_the_arena(kind, training):
    nnet = stack_of(f"{kind}-layer name=layer{{n}} dim={DIM} input=Append(-1,0,1)")
    off, on = (plan_of(nnet, training, extend_matrices=switch) for switch in (False, True))
    assert on.arena_size <= off.arena_size


@pytest.mark.parametrize("kind", ["relu-batchnorm", "relu"])
def test_signs_are_not_kept_beside_a_value_that_waits(kind):
    nnet = stack_of(f"{kind}-layer name=layer{{n}} dim={DIM} input=Append(-1,0,1)")
    off, on = (
        plan_of(nnet, True, memory_compression_level=level, extend_matrices=False)
        for level in (0, 1)
    )
    assert on.arena_size == off.arena_size
    assert not any(type(each) is Compress for each in on.sections[0].primitives)


def test_signs_are_kept_where_they_save_memory():
    nnet = stack_of(
        f"linear-component name=in{{n}} dim={DIM}\nrelu-layer name=side{{n}} dim={DIM}\n"
        f"relu-layer name=main{{n}} dim={DIM} input=in{{n}}\n"
        "no-op-component name=sum{n} input=Sum(side{n}, main{n})"
    )
    off, on = (plan_of(nnet, True, memory_compression_level=level) for level in (0, 1))
    assert on.arena_size < off.arena_size


def test_a_splice_that_must_be_built_is_not_extended_if_that_takes_more_memory():
    nnet = stack_of(
        "batchnorm-component name=norm{n} input=Append(-1,0,1)\nrelu-layer name=layer{n} dim=64"
    )
    nnet.set_test_mode(True)
    off, on = (plan_of(nnet, False, extend_matrices=switch) for switch in (False, True))
    computation = compile_computation(nnet, chunk_request(nnet, 40, 4))
    effects = optimize_for_running(nnet, computation, OptimizeOptions())
    assert lower(nnet, computation).arena_size == off.arena_size < on.arena_size
    (extender,) = (each for each in effects if each.name == "MatrixExtender")
    assert not extender.changes and "more memory" in extender.notes[0]


def test_natural_gradient_does_not_need_a_splice_to_be_built():
    nnet = stack_of(f"relu-batchnorm-layer name=layer{{n}} dim={DIM} input=Append(-1,0,1)")
    forward, *_ = plan_of(nnet, True, extend_matrices=False).sections
    assert max(each.out.col_end for each in forward.primitives) == DIM


def test_a_layers_update_comes_before_the_backward_pass_of_the_layer_below():
    nnet = stack_of(LSTM, count=2)
    request = chunk_request(nnet, 12, 2, training=True)
    computation = optimized(nnet, compile_computation(nnet, request), OptimizeOptions())
    backprops = (CommandType.BACKPROP, CommandType.BACKPROP_NO_MODEL_UPDATE)
    names = [nnet.component_names[c.arg1] for c in computation.commands if c.type in backprops]
    layers = [name.split(".")[0] for name in names if name.startswith("lstm")]
    assert layers == sorted(layers, reverse=True) and set(layers) == {"lstm0", "lstm1"}
