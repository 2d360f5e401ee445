"""The model of conf/translate.yaml in PyTorch, for seq2seq_twin.py.

It takes the usual savings: the embedding and the projection lie outside the loop,
padding is not projected, and a search steps only the rays that are alive.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from nnetkit.seq2seq import Seq2SeqModel
from nnetkit.seq2seq.models.model import Pair
from nnetkit.seq2seq.models.vocabulary import END

Memory = tuple[Tensor, Tensor, Tensor]  # keys, values, and offsets that hide the padding


def _padded(sequences: list[np.ndarray]) -> tuple[Tensor, Tensor]:
    tensors = [torch.from_numpy(each) for each in sequences]
    return pad_sequence(tensors, batch_first=True), torch.tensor(list(map(len, sequences)))


class Twin(nn.Module):
    def __init__(self, model: Seq2SeqModel) -> None:
        super().__init__()
        s, ours = model.settings, model.network.parameters()
        dim, units, self.longest = s.embedding_dim, s.decoder_units, s.max_length + 1
        self.source = nn.Embedding(len(model.source_vocabulary), dim)
        self.target = nn.Embedding(len(model.target_vocabulary), dim)
        self.encoder = nn.LSTM(dim, s.encoder_units, batch_first=True, bidirectional=True)
        self.decoder = nn.LSTMCell(2 * dim, units)
        self.keys = nn.Linear(units, units, bias=False)
        self.output = nn.Linear(2 * units, dim, bias=False)
        self.scale = dim**0.5
        # Each of our tensors is these of the twin, side by side.
        self.parts = {
            ("source", "weights"): [self.source.weight],
            ("target", "weights"): [self.target.weight],
            ("attention.keys", "weights"): [self.keys.weight],
            ("attention.output", "weights"): [self.output.weight],
        }
        for name, lstm, ending in (
            ("encoder.0.forward", self.encoder, "_l0"),
            ("encoder.0.backward", self.encoder, "_l0_reverse"),
            ("decoder.0", self.decoder, ""),
        ):
            self.parts[name, "weights"] = [getattr(lstm, f"weight_{x}h{ending}") for x in "ih"]
            self.parts[name, "bias"] = [getattr(lstm, f"bias_ih{ending}")]
            getattr(lstm, f"bias_hh{ending}").requires_grad_(False).zero_()
        if ours.keys() != self.parts.keys():
            raise SystemExit("ERROR (seq2seq_twin.py) the twin has conf/translate.yaml's layers")
        for key, parts in self.parts.items():
            pieces = torch.tensor(ours[key]).split([each.shape[-1] for each in parts], -1)
            for part, piece in zip(parts, pieces):
                part.data.copy_(piece)

    def gradients(self) -> dict[tuple[str, str], np.ndarray]:
        return {
            k: torch.cat([p.grad for p in parts], -1).numpy() for k, parts in self.parts.items()
        }

    def _encode(self, sources: list[np.ndarray], drop: float) -> tuple[Memory, list[Tensor]]:
        ids, lengths = _padded(sources)
        words = functional.dropout(self.source(ids) * self.scale, drop)
        packed, last = self.encoder(pack_padded_sequence(words, lengths, True, False))
        values = functional.dropout(pad_packed_sequence(packed, True)[0], drop).contiguous()
        offsets = (torch.arange(ids.shape[1]) >= lengths[:, None])[:, None] * -1e30
        states = [torch.cat(tuple(each), 1) for each in last]
        return (self.keys(values), values, offsets), [*states, torch.zeros_like(words[:, 0])]

    def _step(self, word: Tensor, states: list[Tensor], memory: Memory) -> list[Tensor]:
        (hidden, cell, vector), (keys, values, offsets) = states, memory
        hidden, cell = self.decoder(torch.cat([word, vector], 1), (hidden, cell))
        weights = torch.baddbmm(offsets, hidden[:, None], keys.transpose(1, 2)).softmax(2)
        context = torch.bmm(weights, values)[:, 0]
        return [hidden, cell, torch.tanh(self.output(torch.cat([hidden, context], 1)))]

    def loss(self, pairs: list[Pair], drop: float, smoothing: float) -> Tensor:
        """Summed over all tokens."""
        memory, states = self._encode([source for source, _ in pairs], drop)
        targets, lengths = _padded([target for _, target in pairs])
        previous = functional.pad(targets[:, :-1], (1, 0), value=END)
        vectors = []
        for word in functional.dropout(self.target(previous) * self.scale, drop).unbind(1):
            states = self._step(word, states, memory)
            vectors.append(states[2])
        real = torch.arange(targets.shape[1]) < lengths[:, None]
        outputs = functional.dropout(torch.stack(vectors, 1)[real], drop)
        logits = functional.linear(outputs, self.target.weight)
        return functional.cross_entropy(
            logits, targets[real], reduction="sum", label_smoothing=smoothing
        )

    @torch.inference_mode()
    def search(self, sources: list[np.ndarray], beam: int) -> list[list[int]]:
        """Hypotheses are ranked by their log-probability divided by their length."""
        whole, states = self._encode(sources, 0)
        count = len(sources)
        limits = torch.tensor([min(2 * len(each) + 10, self.longest) for each in sources])[:, None]
        samples, rays, bound = torch.arange(count), torch.zeros(count, dtype=torch.long), None
        paths, scores = torch.full((count, 1), END), torch.zeros(count)
        bars, best = torch.full((count, 1), -torch.inf), [[] for _ in sources]
        while len(samples):
            if bound is None or not torch.equal(samples, bound):
                memory, bound = tuple(each.index_select(0, samples) for each in whole), samples
            states = self._step(self.target(paths[:, -1]) * self.scale, states, memory)
            gains, ids = functional.linear(states[2], self.target.weight).log_softmax(1).topk(beam)
            totals = torch.full((count, beam, beam), -torch.inf)
            totals[samples, rays] = scores[:, None] + gains
            row_of = torch.zeros((count, beam), dtype=torch.long)
            row_of[samples, rays] = torch.arange(len(samples))
            totals, options = totals.view(count, -1).topk(beam)
            rows, length = row_of.gather(1, options // beam), paths.shape[1]
            words = ids[rows, options % beam]
            ends = (words == END) | (length >= limits)
            ranks, places = totals.masked_fill(~ends, -torch.inf).div(length).max(1, keepdim=True)
            for sample in (ranks > bars).nonzero()[:, 0].tolist():
                at = sample, int(places[sample])
                best[sample] = [*paths[rows[at], 1:].tolist(), int(words[at])]
            bars = torch.maximum(bars, ranks)
            samples, rays = (~ends & (totals / limits > bars)).nonzero().unbind(1)
            parents, scores = rows[samples, rays], totals[samples, rays]
            paths = torch.cat([paths[parents], words[samples, rays, None]], 1)
            states = [each.index_select(0, parents) for each in states]
        return best
