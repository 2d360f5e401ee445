"""Small networks of each family, and the plainest way to compute their output."""

from functools import cache

import numpy as np

from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.context import network_context
from nnetkit.compiler.requests import frames_request
from nnetkit.nnet.config import apply_config, random_generator
from nnetkit.nnet.model_file import StoredModel
from nnetkit.nnet.network import Nnet
from nnetkit.xconfig.expand import expand_xconfig
from tests.support.computer import Computer

DIM, IVECTOR_DIM = 8, 3

_CONV = "height-in=8 height-out=8 num-filters-out=4 time-offsets=-1,0,1 height-offsets=-1,0,1"
_CELL = "cell-dim=12 recurrent-projection-dim=8 non-recurrent-projection-dim=4"
LAYERS = {
    "tdnnf": """relu-batchnorm-layer name=a dim=16 input=Append(-1,0,1)
        tdnnf-layer name=b dim=16 bottleneck-dim=8 time-stride=1
        tdnnf-layer name=c dim=16 bottleneck-dim=8 time-stride=3""",
    "ivector": """relu-batchnorm-layer name=a dim=16 input=Append(-1,0,1,ReplaceIndex(ivector,t,0))
        tdnnf-layer name=b dim=16 bottleneck-dim=8 time-stride=3""",
    "lstm": f"""relu-layer name=a dim=16 input=Append(-2,0,2)
        fast-lstmp-layer name=b {_CELL} delay=-3
        relu-layer name=c dim=16 input=Append(-3,0,3)
        fast-lstm-layer name=d cell-dim=8 delay=-1""",
    "gru": f"fast-opgru-layer name=a {_CELL} delay=-2 input=Append(-1,0,1)",
    "late-recurrence": "fast-lstm-layer name=a cell-dim=8 delay=-9",
    "cnn": f"conv-relu-batchnorm-layer name=a {_CONV}\nconv-relu-layer name=b {_CONV}",
    "padded-cnn": f"""conv-relu-layer name=a {_CONV} required-time-offsets=0
        conv-relu-layer name=b {_CONV} required-time-offsets=0
        relu-layer name=c dim=16 input=Append(-1,0,1)""",
    "attention": """attention-relu-renorm-layer name=a num-heads=2 key-dim=3 value-dim=4 \
        num-left-inputs=3 num-right-inputs=2 time-stride=1""",
    "windowed-stats": """stats-layer name=a config=mean+stddev(-6:1:3:6)
        relu-layer name=b dim=8 input=Append(input,a)""",
    "blstm": """fast-lstm-layer name=forth cell-dim=8 delay=-1
        fast-lstm-layer name=back cell-dim=8 delay=1""",
    "xvector": """relu-batchnorm-layer name=a dim=16 input=Append(-2,0,2)
        relu-layer name=b dim=12 input=Append(-1,0,3)
        stats-layer name=pool config=mean+stddev(0:1:1:10000)
        relu-layer name=c dim=10""",
    "framewise": "relu-layer name=a dim=16",
}


def nnet_from_config(text, source="config", seed=0):
    nnet = Nnet()
    apply_config(nnet, text, source, random_generator(seed))
    return nnet


def xconfig(name):
    ivector = f"input name=ivector dim={IVECTOR_DIM}\n" * (name == "ivector")
    output = "output-layer name=output dim=5 param-stddev=0.5 bias-stddev=0.5"
    return f"{ivector}input name=input dim={DIM}\n{LAYERS[name]}\n{output}\n"


@cache
def small_model(name):
    """In test mode, with batch norm statistics. Callers must not change it."""
    nnet = nnet_from_config(expand_xconfig(xconfig(name), name, None).final)
    rng = np.random.default_rng(1)
    for component in nnet.components:
        if component.type_name == "BatchNormComponent":
            component.count, component.stats_sum = 1.0, rng.random(component.block_dim)
            component.stats_sumsq = 1.5 + rng.random(component.block_dim)
    nnet.set_test_mode(True)
    return StoredModel(nnet)


def frames(count, seed=0, dim=DIM):
    return np.random.default_rng([seed, count]).standard_normal((count, dim), np.float32)


def plainly(nnet, inputs, outputs, features, ivector=None):
    """One request, unoptimized and unfused, in NumPy. Edge frames repeat beyond the ends."""
    computation = compile_computation(nnet, frames_request(nnet, inputs, outputs))
    given = {"input": features[np.clip(inputs, 0, len(features) - 1)]}
    if ivector is not None:
        given["ivector"] = ivector[None]
    return Computer(nnet, computation, "reference", fuse=False).forward(given)["output"]


def one_pass(nnet, features, step=1, ivector=None):
    left, right = network_context(nnet)
    outputs = range(0, len(features), step)
    return plainly(nnet, range(-left, outputs[-1] + right + 1), outputs, features, ivector)
