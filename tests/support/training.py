"""Small networks and examples for the tests of training."""

import numpy as np

from nnetkit.fst.acceptor import Acceptor
from nnetkit.io.tables import TableWriter
from nnetkit.nnet.config import apply_config
from nnetkit.nnet.network import Nnet
from nnetkit.nnet.weights import get_weights
from nnetkit.train.egs.example import Example, Supervision, timed_io
from nnetkit.train.egs.formats import CHAIN_EXAMPLE, EXAMPLE
from nnetkit.train.egs.merging import merge
from nnetkit.train.egs.sparse import SparseMatrix

DIM, CLASSES, FRAMES, CONTEXT = 4, 5, 8, 3

TDNNF = (
    "type=RectifiedLinearComponent dim=12 self-repair-scale=1e-3",
    "type=BatchNormComponent dim=12",
    "type=GeneralDropoutComponent dim=12 dropout-proportion=0.2 continuous=true",
    "type=TdnnComponent input-dim=12 output-dim=6 time-offsets=-1,0 use-bias=false "
    "orthonormal-constraint=-1 learning-rate=0.02",
    "type=TdnnComponent input-dim=6 output-dim=12 time-offsets=0,1 learning-rate=0.02 "
    "l2-regularize=0.01 max-change=0.75",
)

# As at the start of a run, it gives all classes the same probability.
MANY_CLASSES = 2328
WIDE_CLASSIFIER = f"""input-node name=input dim={DIM}
component name=affine type=NaturalGradientAffineComponent input-dim={DIM} \
output-dim={MANY_CLASSES} param-stddev=0 bias-stddev=0 learning-rate=0.002
component name=softmax type=LogSoftmaxComponent dim={MANY_CLASSES}
component-node name=affine component=affine input=input
component-node name=softmax component=softmax input=affine
output-node name=output input=softmax
"""


def config(*layers, dim_in=12, dim_out=12):
    """An affine layer, the given components in turn, and a classifier."""
    affine = "type=NaturalGradientAffineComponent learning-rate=0.02 bias-stddev=0.3"
    layers = (
        f"{affine} input-dim={2 * DIM} output-dim={dim_in}",
        *layers,
        f"{affine} input-dim={dim_out} output-dim={CLASSES}",
        f"type=LogSoftmaxComponent dim={CLASSES}",
    )
    lines, source = [f"input-node name=input dim={DIM}"], "Append(Offset(input, -1), input)"
    for number, layer in enumerate(layers):
        lines.append(f"component name=c{number} {layer}")
        lines.append(f"component-node name=c{number} component=c{number} input={source}")
        source = f"c{number}"
    return "\n".join([*lines, f"output-node name=output input={source}", ""])


def network(text):
    nnet = Nnet()
    apply_config(nnet, text, "the test's config", np.random.default_rng(0))
    return nnet


def parameters(nnet):
    return np.concatenate([values.ravel() for values in get_weights(nnet).values()])


def _input(rng):
    return timed_io("input", -CONTEXT, rng.normal(size=(FRAMES + 2 * CONTEXT, DIM)).astype("f4"))


def example(rng, classes=CLASSES):
    """The label of a frame is its largest feature."""
    frames = _input(rng)
    best = frames.values[CONTEXT:-CONTEXT].argmax(1)
    labels = SparseMatrix.from_rows(classes, [[(label, 1.0)] for label in best])
    return Example((frames, timed_io("output", 0, labels)))


def wide_example(rng):
    return example(rng, MANY_CLASSES)


def chain_example(rng, end_to_end=False):
    if end_to_end:
        arcs = [(s - move, s, rng.integers(CLASSES) + 1) for s in (1, 2, 3) for move in (1, 0)]
    else:
        arcs = [(t, t + 1, pdf + 1) for t in range(FRAMES) for pdf in rng.permutation(CLASSES)[:2]]
    finals = [np.inf] * arcs[-1][1] + [0.0]
    graph = Acceptor.from_arcs(0, finals, *np.array(arcs).T, rng.random(len(arcs)))
    rows = timed_io("output", 0, np.zeros((FRAMES, 1))).indexes
    weights = rng.random(FRAMES).astype("f4")
    output = Supervision("output", rows, 0.5, 1, FRAMES, CLASSES, end_to_end, (graph,), weights)
    return Example((_input(rng),), (output,))


def denominator_graph(rng, states=3):
    arcs = [(a, b, rng.integers(CLASSES) + 1) for a in range(states) for b in range(states)]
    return Acceptor.from_arcs(0, np.ones(states), *np.array(arcs).T, 1 + rng.random(len(arcs)))


def minibatches(count, size=6, make=example, seed=0):
    rng = np.random.default_rng(seed)
    return [merge([make(rng) for _ in range(size)]) for _ in range(count)]


def write_examples(wspecifier, examples):
    with TableWriter(wspecifier, CHAIN_EXAMPLE if examples[0].supervisions else EXAMPLE) as writer:
        for number, each in enumerate(examples):
            writer.write(f"eg{number}", each)
