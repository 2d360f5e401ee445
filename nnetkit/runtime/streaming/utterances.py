"""Takes whole utterances through a stream, one after another, as the tools do."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import located, quoted
from nnetkit.runtime.inference import checked
from nnetkit.runtime.streaming.stream import StreamNetwork, StreamState, run_ready_steps
from nnetkit.runtime.utterance import UtteranceIo


class _UtteranceStream(StreamState):
    """All its input is there from the start."""

    def __init__(self, network: StreamNetwork, utterance: UtteranceIo) -> None:
        super().__init__(network)
        self._utterance = utterance
        self.frames = utterance.features
        self.ivector = utterance.ivector_at(self.total)

    def next_ivectors(self, chunks: int) -> FloatArray | None:
        """As in Kaldi, a chunk takes the online i-vector of its input's end."""
        if not self._utterance.ivector_period:
            return super().next_ivectors(chunks)
        ends = (self.next_input.stop + n * self.network.layout.chunk for n in range(chunks))
        rows: list[Any] = [self._utterance.ivector_at(min(end, self.total)) for end in ends]
        return np.stack(rows)


def stream_all(
    network: StreamNetwork, utterances: Iterable[UtteranceIo | None]
) -> Iterator[UtteranceIo]:
    for utterance in filter(None, checked(network.nnet, utterances)):
        outputs = -(-len(utterance.features) // network.layout.subsampling)
        utterance.expect(outputs, network.output_dim)
        done = 0
        with located(f"utterance {quoted(utterance.key)}"):
            for _, output in run_ready_steps([_UtteranceStream(network, utterance)], [True]):
                utterance.receive(done, output)
                done += len(output)
        yield utterance
