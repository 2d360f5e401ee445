"""A tiny model with a cell of its own, and a check of gradients by finite differences."""

import numpy as np

from nnetkit import seq2seq as s2s


class TinyModel:
    """A GRU under an LSTM, which attends to the memory of a two-way encoder."""

    END = 1

    def __init__(self, words=5, seed=0):
        self.words, self.network = words, s2s.Network(seed)
        self.source = s2s.data("source", 3, sequence=True)
        encoder = s2s.LSTMEncoder(2, bidirectional=True)
        self.memory, (hidden, state) = encoder.add_to_model(self.network, None, self.source)
        states = {
            "gru": s2s.InitState(shape=[-1, 3], value=0.5, init_boot=self.source),
            "h": s2s.InitState(hidden, need_reorder=True),
            "c": s2s.InitState(state),
            "context": s2s.InitState(shape=[4], init_boot=hidden),
        }
        self.cell = s2s.StateCell({"word": None, "memory": None}, states, "context")
        self.cell.state_updater(self._update)

        self.previous, self.target = (s2s.data(name, 1, True, "int64") for name in "pt")
        decoder = s2s.TrainingDecoder(self.cell)
        with decoder.block():
            word = self.network.embedding(decoder.step_input(self.previous), words, 4, "embedding")
            self.cell.compute_state({"word": word, "memory": decoder.static_input(self.memory)})
            logits = self.network.affine(self.cell.out_state(), words, "projection")
            decoder.state_cell.update_states()
            decoder.output(logits, self.cell.get_state("weights"))
        logits, self.weights = decoder()
        self.loss = s2s.cross_entropy(logits, self.target)
        for values in self.network.parameters().values():
            values *= 3  # so that the choice of words is far from even

    def _update(self, cell):
        network, state = self.network, cell.get_state
        low = network.gru([cell.get_input("word"), state("context")], state("gru"), "gru")
        hidden, memory_cell = network.lstm(low, state("h"), state("c"), "lstm")
        context, weights = s2s.attention(hidden, cell.get_input("memory"))
        new = {"gru": low, "h": hidden, "c": memory_cell, "weights": weights}
        for name, value in {**new, "context": s2s.tanh(context + hidden)}.items():
            cell.set_state(name, value)

    def feed(self, sources, targets):
        previous = [[self.END, *target[:-1]] for target in targets]
        return {self.source: sources, self.previous: previous, self.target: targets}

    def beam_decoder(self, **options):
        ids, scores = s2s.fill_like(self.source, 1, self.END, "int64"), np.zeros((1, 1))
        extra = {"memory": self.memory}
        return s2s.BeamSearchDecoder(
            self.cell, ids, scores, self.words, 4, extra, network=self.network, **options
        )

    def search(self, sources, **options):
        """(ids, score) for each hypothesis."""
        decoder = self.beam_decoder(**options)
        decoder.decode()
        ids, scores = s2s.Session(decoder()).forward({self.source: sources})
        return [(a[:, 0].tolist(), b[-1, 0]) for a, b in zip(ids, scores)]


def sequences(lengths, dim, seed=0):
    random = np.random.default_rng(seed)
    return [random.standard_normal((length, dim)) for length in lengths]


def check_gradients(network, outputs, feed, inputs=()):
    """Along a random direction in each parameter and input, in float64; and then the CPU's."""
    random = np.random.default_rng(1)
    fast = s2s.Session(outputs, True, inputs)
    exact = s2s.Session(outputs, True, inputs, backend="reference64")
    for (name, tensor), values in network.parameters().items():
        network.components[name].set_tensor(tensor, values.astype(np.float64))

    def parts(value):
        return value if isinstance(value, list) else [value]

    def like(value):
        drawn = [random.standard_normal(each.shape) for each in parts(value)]
        return drawn if isinstance(value, list) else drawn[0]

    def dot(a, b):
        return sum(np.vdot(x, y) for x, y in zip(parts(a), parts(b), strict=True))

    weights = [like(each) for each in exact.forward(feed)]
    found = exact.backward(dict(zip(outputs, weights))) | exact.gradients
    fast.forward(feed)
    found_fast = fast.backward(dict(zip(outputs, weights))) | fast.gradients
    changed = network.parameters() | {each: feed[each] for each in inputs}
    assert found.keys() == changed.keys()
    for key, values in changed.items():
        direction, objectives = like(values), []
        for amount in (1e-6, -2e-6, 1e-6):
            for part, step in zip(parts(values), parts(direction)):
                part += amount * step
            objectives.append(sum(map(dot, exact.forward(feed), weights)))
        slope = (objectives[0] - objectives[1]) / 2e-6
        assert abs(slope) > 1e-5, key
        np.testing.assert_allclose(dot(found[key], direction), slope, 1e-5, 1e-7, err_msg=str(key))
        for a, b in zip(parts(found_fast[key]), parts(found[key]), strict=True):
            np.testing.assert_allclose(a, b, 1e-3, 1e-4, err_msg=str(key))
