"""Self-attention over a window of frames, among the other steps that the name lists."""

from __future__ import annotations

import math

from nnetkit.xconfig.components import affine, component
from nnetkit.xconfig.layer import Layer, family
from nnetkit.xconfig.layers.basic import STEP_OPTIONS, plain_step
from nnetkit.xconfig.options import SIZE, UNSET, flag, integer, number, positive
from nnetkit.xconfig.signals import Signal

# In the order that the component's line has them.
_ATTENTION_OPTIONS = {
    "value-dim": SIZE,
    "key-dim": SIZE,
    "num-left-inputs": integer(None, low=0),
    "num-right-inputs": integer(None, low=0),
    "num-left-inputs-required": integer(UNSET),
    "num-right-inputs-required": integer(UNSET),
    "output-context": flag(True),
    "time-stride": integer(1, low=1),
    "num-heads": integer(1, low=1),
    "key-scale": number(0.0),
}
_OPTIONS = {
    **STEP_OPTIONS,
    **_ATTENTION_OPTIONS,
    "learning-rate-factor": positive(1.0),
    "l2-regularize": number(0.0),
}


def _attention(layer: Layer) -> Signal:
    options, x = layer.options, layer.input
    heads, key, value = options["num-heads"], options["key-dim"], options["value-dim"]
    window = options["num-left-inputs"] + 1 + options["num-right-inputs"]
    query = key + window  # it also scores each position of the window
    options.values["key-scale"] = options["key-scale"] or 1 / math.sqrt(key)
    projection = affine(
        x.dim,
        heads * (key + value + query),
        options.pairs("max-change"),
        options["ng-affine-options"],
        options.if_changed("learning-rate-factor"),
        options.if_changed("l2-regularize"),
    )
    output_dim = heads * (value + (window if options["output-context"] else 0))
    attention = component("RestrictedAttention", output_dim, options.pairs(*_ATTENTION_OPTIONS))
    x = layer.add("affine", projection, x)
    for step in layer.steps:
        x = layer.add(
            step, attention if step == "attention" else plain_step(step, x.dim, options), x
        )
    return x


TYPES = family(
    "attention-renorm attention-relu-renorm attention-relu-batchnorm relu-renorm-attention",
    _attention,
    _OPTIONS,
)
