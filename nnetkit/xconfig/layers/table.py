"""Every layer type, by the word that starts its line."""

from __future__ import annotations

from nnetkit.xconfig.layers import (
    attention,
    basic,
    convolution,
    ends,
    factorized,
    fast_gru,
    fast_lstm,
    features,
    gru,
    lstm,
    residual,
    single,
    statistics,
)

LAYER_TYPES = {
    **ends.TYPES,
    **basic.TYPES,
    **factorized.TYPES,
    **single.TYPES,
    **features.TYPES,
    **statistics.TYPES,
    **attention.TYPES,
    **convolution.TYPES,
    **residual.TYPES,
    **lstm.TYPES,
    **fast_lstm.TYPES,
    **gru.TYPES,
    **fast_gru.TYPES,
}
