import numpy as np
import pytest

from nnetkit import seq2seq as s2s
from nnetkit.base.errors import NnetkitError
from tests.support.decoders import TinyModel, check_gradients, sequences

TARGETS = [[2, 0, 1], [1], [3, 3, 4, 2, 0, 1], [4, 1], [2, 2, 2, 1]]
SOURCES = sequences([2, 7, 1, 5, 4], 3)


def summing_cell(first=None, **options):
    first = np.zeros((1, 1)) if first is None else first
    cell = s2s.StateCell({"x": None}, {"sum": s2s.InitState(first, **options)}, "sum")

    @cell.state_updater
    def update(cell):
        cell.set_state("sum", cell.get_state("sum") + cell.get_input("x"))

    return cell


def test_gradients_through_the_decoder_and_attention():
    model = TinyModel()
    feed = model.feed([each.copy() for each in SOURCES], TARGETS)
    check_gradients(model.network, [model.loss, model.weights], feed, [model.source])


def test_gradients_with_tied_weights_smoothing_dropout_and_many_steps():
    network, ids = s2s.Network(), s2s.data("ids", 1, True, "int64")
    bias = s2s.data("bias", 3)
    cell = s2s.StateCell({}, {"h": s2s.InitState(s2s.tanh(bias))}, "h")
    decoder = s2s.TrainingDecoder(cell)
    with decoder.block():
        word = s2s.dropout(network.embedding(decoder.step_input(ids), 6, 3, "table"), 0.2)
        mixed = network.affine([word * decoder.static_input(bias), cell.get_state("h")], 3, "a")
        cell.set_state("h", s2s.softmax(network.affine([s2s.dropout(mixed, 0.3), bias], 3, "a")))
        cell.update_states()
        decoder.output(cell.out_state() - word)
    loss = s2s.cross_entropy(network.tied_projection(decoder(), "table"), ids, smoothing=0.2)
    feed = {ids: [np.arange(37) % 6, [5, 5]], bias: sequences([2], 3)[0]}
    check_gradients(network, [loss], feed, [bias])


def test_a_result_does_not_depend_on_its_batch():
    model = TinyModel()
    session = s2s.Session([model.loss, model.weights])
    losses, weights = session.forward(model.feed(SOURCES, TARGETS))
    for number, (source, target) in enumerate(zip(SOURCES, TARGETS)):
        (loss,), (alone,) = session.forward(model.feed([source], [target]))
        np.testing.assert_allclose(losses[number], loss, 1e-5)
        np.testing.assert_allclose(weights[number][:, : len(source)], alone[:, : len(source)], 1e-5)
        np.testing.assert_allclose(weights[number][:, : len(source)].sum(1), 1, 1e-5)


def test_a_batch_has_the_summed_gradients_of_its_sentences():
    model = TinyModel()
    session = s2s.Session([model.loss], training=True)

    def gradients(sources, targets):
        session.forward(model.feed(sources, targets))
        session.backward({model.loss: 1})
        return {key: values.copy() for key, values in session.gradients.items()}

    alone = [gradients([source], [target]) for source, target in zip(SOURCES, TARGETS)]
    for key, values in gradients(SOURCES, TARGETS).items():
        np.testing.assert_allclose(values, sum(each[key] for each in alone), 1e-4, 1e-5)


@pytest.mark.parametrize(("update", "wanted"), [(True, [21, 23, 26]), (False, [21, 22, 23])])
def test_results_keep_the_callers_order_and_states_move_only_when_updated(update, wanted):
    cell = summing_cell(np.array([[10.0], [20], [30], [40]]), need_reorder=True)
    decoder = s2s.TrainingDecoder(cell)
    with decoder.block():
        cell.compute_state({"x": decoder.step_input([[1], [1, 2, 3], [], [5]])})
        if update:
            cell.update_states()
        decoder.output(cell.out_state())
    (result,) = s2s.Session([decoder()]).forward({})
    assert [each[:, 0].tolist() for each in result] == [[11], wanted, [], [45]]
    assert np.asarray(decoder())[:, 0].tolist() == [11, *wanted, 45]
    assert (decoder.type, decoder.status) == (1, decoder.AFTER_DECODER)


def test_the_step_holds_no_embedding_and_no_projection(tool, tmp_path):
    model = TinyModel()
    session = s2s.Session([model.loss], training=True)
    session.forward(model.feed(SOURCES, TARGETS))
    listings = {path: tool("nnet-show", path).stdout for path in session.write_programs("shown")}
    step = listings.pop("shown/training-decoder.program")
    assert "backprop lstm(" in step and "MemoryWeights" in step
    for name in ("embedding", "projection"):
        assert name not in step and f"propagate {name}(" in "".join(listings.values())


def test_sessions_see_changed_weights():
    network = s2s.Network()
    session = s2s.Session([network.affine(np.ones((1, 2)), 1, "a")])
    session.forward({})
    network.parameters()["a", "weights"][:] = [[2, 3]]
    network.changed()
    assert session.forward({})[0].tolist() == [[5]]


def test_misuse_of_a_cell():
    with pytest.raises(ValueError, match="init_boot"):
        s2s.InitState(shape=[-1, 3])
    with pytest.raises(ValueError, match="must be an InitState"):
        s2s.StateCell({}, {"h": np.zeros((1, 2))}, "h")
    with pytest.raises(ValueError, match="no state 'g'"):
        s2s.StateCell({}, {"h": s2s.InitState(np.zeros((1, 2)))}, "g")
    cell = summing_cell()
    with pytest.raises(ValueError, match="only inside the block"):
        cell.update_states()
    decoder = s2s.TrainingDecoder(cell)
    with pytest.raises(ValueError, match="still belongs to"):
        s2s.TrainingDecoder(cell)
    with decoder.block():
        for call, message in [
            (lambda: cell.get_input("x"), "has no value"),
            (lambda: cell.get_input("y"), "no input 'y'"),
            (lambda: cell.compute_state({"y": 1}), "no input 'y'"),
            (lambda: cell.get_state("sums"), "did you mean 'sum'"),
        ]:
            with pytest.raises(ValueError, match=message):
                call()
        cell.set_state("sum", np.zeros((1, 2)))
        with pytest.raises(ValueError, match="state 'sum' has dim 1"):
            cell.update_states()
    assert s2s.TrainingDecoder(cell).status == decoder.BEFORE_DECODER


def test_misuse_of_a_decoder():
    x, cell = s2s.data("x", sequence=True), summing_cell(need_reorder=True)
    decoder = s2s.TrainingDecoder(cell)

    def check_outside():
        calls = decoder.step_input, decoder.static_input, decoder.output
        for call in (*calls, lambda _: decoder.state_cell):
            with pytest.raises(ValueError, match="only inside the block"):
                call(x)

    check_outside()
    with decoder.block():
        with pytest.raises(RuntimeError, match="after the first step_input"):
            decoder.static_input(x)
        with pytest.raises(RuntimeError, match="need_reorder"):
            cell.get_state("sum")
        with pytest.raises(ValueError, match="after its block"):
            decoder()
        step = decoder.dynamic_rnn.step_input(x)
        with pytest.raises(ValueError, match="through step_input or attention"):
            step + x
    check_outside()
    with pytest.raises(ValueError, match="used once"), decoder.block():
        pass
    with pytest.raises(ValueError, match="no output"):
        decoder()
    with pytest.raises(NnetkitError, match="only in its block"):
        s2s.Session([step])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("previous", [[1, 5]], "id 5 is not a whole number from 0 to 4"),
        ("target", [[-1, 1]], "id -1"),
        ("target", [[0.5, 1]], "id 0.5"),
        ("target", [[1]], "lengths differ"),
        ("source", [np.zeros((2, 4))], "expected 3 columns"),
        ("source", SOURCES[:2], "2 rows, but the batch has 1"),
        ("source", "text", "list of matrices"),
    ],
)
def test_bad_data(name, value, message):
    model = TinyModel()
    feed = model.feed(SOURCES[:1], [[2, 1]]) | {getattr(model, name): value}
    with pytest.raises(s2s.SequenceError, match=message):
        s2s.Session([model.loss]).forward(feed)


def test_weights_that_were_just_asked_for_may_be_changed():
    network = s2s.Network()
    session = s2s.Session([network.affine(np.ones((1, 2)), 1, "a")])
    session.forward({})
    network.parameters()["a", "weights"][:] = [[2, 3]]
    assert session.forward({})[0].tolist() == [[5]]


def test_a_row_that_is_made_from_a_constant_serves_every_sample():
    x = s2s.data("x", 2)
    (result,) = s2s.Session([x - np.array([[1.0, 2.0]])]).forward({x: [[1, 1], [5, 5]]})
    assert result.tolist() == [[0, -1], [4, 3]]


def test_a_layer_that_no_derivative_reaches_has_a_zero_gradient():
    network = s2s.Network()
    a, b = (network.affine(np.ones((1, 2)), 1, name) for name in "ab")
    session = s2s.Session([a, b], training=True)
    for derivs in ({a: 1, b: 1}, {a: 3}):
        session.forward({})
        session.backward(derivs)
    assert [session.gradients[name, "bias"].tolist() for name in "ab"] == [[3], [0]]


def test_moved_rows_are_a_computation_too(tool):
    x = s2s.data("x", 2, sequence=True)
    session = s2s.Session([s2s.reverse(x)], training=True, derivs_at=[x])
    session.forward({x: sequences([2, 3], 2)})
    (path,) = session.write_programs("shown")
    assert "backprop GatherRows-2(" in tool("nnet-show", path).stdout


def test_a_static_input_that_is_also_an_output_gets_both_derivatives():
    static, decoder = s2s.data("static"), s2s.TrainingDecoder(summing_cell())
    with decoder.block():
        decoder.output(static, decoder.step_input([[2.0, 3.0]]) * static)
    session = s2s.Session(decoder(), training=True, derivs_at=[static])
    session.forward({static: [[1.0]]})
    derivs = session.backward(dict.fromkeys(decoder(), 1.0))
    assert derivs[static].tolist() == [[(1 + 1) + (2 + 3)]]
