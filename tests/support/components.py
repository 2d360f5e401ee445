"""Config lines that cover every component, and a way to run one on its own in float64."""

import io

import numpy as np

from nnetkit.backends.reference import ReferenceBackend
from nnetkit.base import indexes as ix
from nnetkit.io.tokens import Reader, Writer
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.registry import new_component
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.builder import Builder
from nnetkit.plan.plan import Section
from nnetkit.plan.views import Role
from tests.support.plans import plan_of

_IMAGE = "input-x-dim=4 input-y-dim=3 input-z-dim=2"
_FILTERS = f"{_IMAGE} filt-x-dim=2 filt-y-dim=2 filt-x-step=2 filt-y-step=1 num-filters=2"
_CONV = "TimeHeightConvolution num-filters-in=2 num-filters-out=3 bias-stddev=1"
_ATTENTION = "RestrictedAttention key-dim=2 value-dim=3 num-left-inputs=2 num-right-inputs=1"
_TRAINING = "learning-rate=0.01 learning-rate-factor=0.5 max-change=0.75 l2-regularize=0.02"
_ESTIMATORS = "rank-in=2 rank-out=3 alpha=3 update-period=2"

EXAMPLES = {
    "sigmoid": "Sigmoid dim=4 self-repair-scale=1e-5 self-repair-lower-threshold=0.1",
    "tanh": "Tanh dim=4",
    "relu": "RectifiedLinear dim=6",
    "relu-blocks": "RectifiedLinear dim=6 block-dim=3 self-repair-upper-threshold=0.9",
    "softmax": "Softmax dim=4",
    "log-softmax": "LogSoftmax dim=4",
    "pnorm": "Pnorm input-dim=6 output-dim=2",
    "product": "ElementwiseProduct input-dim=6 output-dim=2",
    "normalize": "Normalize dim=6 target-rms=0.5",
    "normalize-log": "Normalize input-dim=6 block-dim=3 target-rms=2 add-log-stddev=true",
    "batch-norm": "BatchNorm dim=4",
    "batch-norm-blocks": "BatchNorm dim=6 block-dim=2 target-rms=0.5 epsilon=0.01",
    "affine": f"Affine input-dim=4 output-dim=3 orthonormal-constraint=1 {_TRAINING}",
    "natural-affine": "NaturalGradientAffine input-dim=5 output-dim=3 bias-mean=1",
    "natural-affine-set": "NaturalGradientAffine input-dim=4 output-dim=4"
    f" {_ESTIMATORS} num-samples-history=100 orthonormal-constraint=-1",
    "fixed-affine": "FixedAffine input-dim=4 output-dim=3",
    "linear": "Linear input-dim=4 output-dim=3",
    "linear-set": f"Linear input-dim=4 output-dim=4 {_ESTIMATORS} use-natural-gradient=false"
    " orthonormal-constraint=2",
    "block-affine": "BlockAffine input-dim=6 output-dim=4 num-blocks=2",
    "repeated-affine": "RepeatedAffine input-dim=6 output-dim=4 num-repeats=2 bias-stddev=1",
    "natural-repeated": "NaturalGradientRepeatedAffine input-dim=6 output-dim=9 num-repeats=3",
    "tdnn": "Tdnn input-dim=3 output-dim=2 time-offsets=-1,0,1 alpha-in=2",
    "tdnn-linear": "Tdnn input-dim=3 output-dim=2 time-offsets=3,-3 use-bias=false"
    " use-natural-gradient=false orthonormal-constraint=-1",
    "tdnn-single": "Tdnn input-dim=3 output-dim=2 time-offsets=2",
    "scale": "PerElementScale dim=4 param-stddev=1",
    "natural-scale": "NaturalGradientPerElementScale dim=4 param-stddev=1 rank=2",
    "offset": "PerElementOffset dim=6 block-dim=2 param-stddev=1",
    "scale-and-offset": "ScaleAndOffset dim=6 block-dim=3 rank=2 learning-rate=0.3",
    "fixed-scale": "FixedScale dim=4",
    "fixed-bias": "FixedBias dim=4",
    "no-op": "NoOp dim=4",
    "sum-group": "SumGroup sizes=1,3,2",
    "sum-block": "SumBlock input-dim=6 output-dim=2 scale=0.5",
    "permute": "Permute column-map=2,0,3,1,6,5,4",
    "distribute": "Distribute input-dim=6 output-dim=2",
    "composite": "Composite num-components=4 max-rows-process=4"
    " component1='type=LinearComponent input-dim=3 output-dim=4'"
    " component2='type=TanhComponent dim=4'"
    " component3='type=BlockAffineComponent input-dim=4 output-dim=4 num-blocks=2'"
    " component4='type=SigmoidComponent dim=4'",
    "composite-fixed": "Composite num-components=2 component1='type=NormalizeComponent dim=4'"
    " component2='type=SumBlockComponent input-dim=4 output-dim=2'",
    "constant": "Constant output-dim=3 output-stddev=1",
    "constant-function": "ConstantFunction input-dim=3 output-dim=3 output-stddev=1",
    "constant-fixed": "ConstantFunction input-dim=2 output-dim=3 output-mean=2 is-updatable=false",
    "convolution-zyx": f"Convolution {_FILTERS}",
    "convolution-yzx": f"Convolution {_FILTERS} input-vectorization-order=yzx",
    "maxpooling": f"Maxpooling {_IMAGE} pool-x-size=2 pool-y-size=2 pool-z-size=1"
    " pool-x-step=2 pool-y-step=1 pool-z-step=1",
    "conv": f"{_CONV} height-in=4 height-out=4 height-offsets=-1,0,1 time-offsets=-1,0,1",
    "conv-subsampled": f"{_CONV} height-in=5 height-out=2 height-subsample-out=2"
    " height-offsets=0,1,2 time-offsets=-2,0,2 required-time-offsets=0",
    "conv-irregular": f"{_CONV} height-in=3 height-out=3 offsets=0,1;-1,-1;0,-1;0,2;3,0"
    " use-natural-gradient=false max-memory-mb=0.001",
    "conv-pointwise": f"{_CONV} height-in=2 height-out=2 height-offsets=0 time-offsets=0",
    "attention": f"{_ATTENTION} num-heads=2",
    "attention-padded": f"{_ATTENTION} time-stride=2 output-context=false key-scale=0.3"
    " num-left-inputs-required=0 num-right-inputs-required=0",
    "extraction": "StatisticsExtraction input-dim=2 output-period=3",
    "extraction-mean": "StatisticsExtraction input-dim=2 include-variance=false",
    "pooling": "StatisticsPooling input-dim=5 left-context=3 right-context=6 input-period=3"
    " output-stddevs=true",
    "pooling-counts": "StatisticsPooling input-dim=3 left-context=2 right-context=0"
    " num-log-count-features=2",
    "dropout": "Dropout dim=4 dropout-proportion=0.3",
    "dropout-frames": "Dropout dim=4 dropout-proportion=0.3 dropout-per-frame=true",
    "dropout-mask": "DropoutMask output-dim=3 dropout-proportion=0.2",
    "dropout-mask-continuous": "DropoutMask output-dim=4 continuous=true",
    "general-dropout": "GeneralDropout dim=6 block-dim=2 time-period=2 dropout-proportion=0.3",
    "general-continuous": "GeneralDropout dim=4 continuous=true dropout-proportion=0.1",
    "frequency-mask": "GeneralDropout dim=8 specaugment-max-proportion=0.5"
    " specaugment-max-regions=2",
    "time-mask": "SpecAugmentTimeMask dim=3 zeroed-proportion=0.3 time-mask-max-frames=3",
    "lstm": "LstmNonlinearity cell-dim=2",
    "lstm-dropout": "LstmNonlinearity cell-dim=2 use-dropout=true self-repair-scale=0",
    "gru": "GruNonlinearity cell-dim=3",
    "gru-projected": f"GruNonlinearity cell-dim=4 recurrent-dim=3 {_ESTIMATORS}",
    "output-gru": "OutputGruNonlinearity cell-dim=3 rank=2",
    "clip": "ClipGradient dim=4 clipping-threshold=100",
    "clip-norm": "ClipGradient dim=4 clipping-threshold=100 norm-based-clipping=true",
    "truncation": "BackpropTruncation dim=4 scale=0.8 zeroing-interval=3 recurrence-interval=2",
}


def config_of(example):
    return "type=" + example.replace(" ", "Component ", 1)


def make(example, seed=0):
    return new_component(ConfigLine(config_of(example)), np.random.default_rng(seed))


def serialized(thing, binary=True):
    stream = io.BytesIO()
    thing.write(Writer(stream, binary))
    return stream.getvalue()


def reader_of(data, binary=False):
    data = data.encode() if isinstance(data, str) else data
    return Reader(io.BytesIO(data), binary, "test")


class Harness:
    """One component's two passes for a set of outputs, with `available` or else all inputs."""

    def __init__(self, component, outputs, available=None, in_place=False, backend=None):
        self.component, flags = component, component.properties
        inputs = component.dependencies(outputs)
        if available is not None:
            inputs = inputs[ix.contains(available, inputs)]
        self.inputs, self.outputs = component.reorder(inputs, outputs)
        self.precomputed = component.precompute(self.inputs, self.outputs, True)
        b = Builder(self._tensor_of)
        self._x = x = b.temporary(len(self.inputs), component.input_dim)
        self._y = y = b.temporary(len(self.outputs), component.output_dim)
        self._dx, self._dy = dx, dy = b.like(x), b.like(y)

        shared = in_place and Property.PROPAGATE_IN_PLACE in flags
        memo = component.forward(b, b.copy(y, x) if shared else x, y, self.precomputed)
        memo = memo if Property.USES_MEMO in flags else None
        if Property.STORES_STATS in flags:
            component.store_stats(b, None if shared else x, y, memo)
        b.sections.append(Section())
        self.shares_derivs = in_place and Property.BACKPROP_IN_PLACE in flags
        step = Backward(
            x if Property.BACKPROP_NEEDS_INPUT in flags else None,
            y if Property.BACKPROP_NEEDS_OUTPUT in flags else None,
            b.copy(dx, dy) if self.shares_derivs else dy,
            dx if x.rows else None,
            self.precomputed,
            memo,
            True,
        )
        component.backward(b, step)
        self.plan = plan_of(b)
        self._backend = backend(self._tensor_of) if backend else self._reference()
        self._executable = self._backend.load(self.plan)

    def _reference(self):
        return ReferenceBackend(self._tensor_of, np.float64)

    def _tensor_of(self, owner, name):
        return self.component.tensor(name)

    def _run(self, section, given, values, result, adds):
        """What is added to starts as 7, and what should be overwritten as NaN."""
        array = self._executable.array
        if given.rows:
            array(given)[:] = values
        if result.rows:
            array(result)[:] = 7 if adds else np.nan
        self._executable.run(section)
        return array(result) - 7 * adds if result.rows else np.zeros((0, result.cols))

    def forward(self, x, seed=0):
        self._backend.refresh()
        for view, _, sample in self.plan.sections[0].noise:
            self._executable.array(view)[:] = sample(np.random.default_rng(seed))
        adds = Property.PROPAGATE_ADDS in self.component.properties
        return self._run(0, self._x, x, self._y, adds)

    def backward(self, dy):
        adds = Property.BACKPROP_ADDS in self.component.properties and not self.shares_derivs
        return self._run(1, self._dy, dy, self._dx, adds)

    def _sums(self, wanted):
        sums = self._executable.sums.items()
        return {name: values.copy() for (role, _, name), values in sums if role == wanted}

    @property
    def gradients(self):
        return self._sums(Role.GRADIENT)

    @property
    def statistics(self):
        return self._sums(Role.STATISTIC)

    def random_input(self, rng):
        x = rng.standard_normal((self._x.rows, self._x.cols))
        if self.component.type_name == "StatisticsPoolingComponent":
            x[:, 0] = 3
            x[:, 1 + x.shape[1] // 2 :] += 30  # the squares must leave a variance
        x[ix.is_blank(self.inputs)] = 0
        return x


def on_rows(component, count, **options):
    """A harness for the first `count` frames of one sequence."""
    return Harness(component, ix.grid(range(count)), **options)
