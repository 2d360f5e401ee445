"""Encoder-decoder models. Each name is imported when it is first used."""

from importlib import import_module
from typing import Any

_NAMES_IN_MODULE = {
    "errors": "SequenceError",
    "network": "Network",
    "functions": "attention cross_entropy dropout log_softmax relu sigmoid softmax tanh",
    "policy": "BeamSearchPolicy LOG_LIKELIHOODS PROBABILITIES",
    "sequences": "fill_like lengths_of reverse step_at",
    "variables": "Variable concat data",
    "run.session": "Session",
    "decoders.arrays": "array_length array_read array_write create_array fill_constant",
    "decoders.beam": "BeamSearchDecoder",
    "decoders.cell": "InitState StateCell",
    "decoders.training": "TrainingDecoder",
    "models.encoders": "Encoder LSTMEncoder NnetEncoder",
    "models.model": "Seq2SeqModel",
    "models.model_file": "load_model save_model",
    "models.parts": "Embedder LSTMDecoder MultiplicativeAttention Projection",
    "models.translator": "Translator",
}
_MODULE_OF = {name: module for module, names in _NAMES_IN_MODULE.items() for name in names.split()}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
