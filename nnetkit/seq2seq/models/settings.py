"""The shape of an encoder-decoder model, as its file and an experiment's YAML file give it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option

_RANGES = {
    "source_subwords": (0, 1 << 20),
    "target_subwords": (0, 1 << 20),
    "min_count": (0, 1 << 20),
    "embedding_dim": (1, 1 << 14),
    "subsampling": (1, 1 << 14),
    "encoder_layers": (0, 64),
    "encoder_units": (1, 1 << 14),
    "decoder_layers": (1, 64),
    "decoder_units": (1, 1 << 14),
    "max_length": (1, 1 << 14),
}


@dataclass
class ModelSettings:
    source_subwords: int = option(0, "How many subwords to learn; 0 for whole words")
    target_subwords: int = option(0, "The same for the target")
    min_count: int = option(1, "Whole words that are rarer become <unk>")
    embedding_dim: int = option(256, "Of both embeddings, and of the attention vector")
    tie_projection: bool = option(True, "Use the target's embedding as the projection")
    network: str = option("", "A config, xconfig or model that reads the source's features")
    subsampling: int = option(1, "Keep every n-th frame of that network's output")
    encoder_layers: int = option(1, "Of LSTMs; may be 0 after a network")
    encoder_units: int = option(128, "In each direction")
    bidirectional: bool = option(True, "Whether the encoder also reads backwards")
    decoder_layers: int = option(1, "Of LSTMs")
    decoder_units: int = option(256, "In each layer")
    max_length: int = option(200, "Longest source or target, in tokens or subsampled frames")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        """The name of each field that has a bad value, and what is expected instead."""
        for name, (low, high) in _RANGES.items():
            if not low <= getattr(self, name) <= high:
                yield name, f"{low} to {high}"
        if not self.network and self.encoder_layers == 0:
            yield "encoder_layers", "at least 1"
        if not self.network and self.subsampling != 1:
            yield "subsampling", "1 for text"

    def check(self) -> None:
        for name, expected in self.mistakes():
            raise NnetkitError(f"bad value {getattr(self, name)} for {name}: expected {expected}")
