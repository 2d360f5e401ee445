import numpy as np
import pytest

from nnetkit import seq2seq as s2s
from nnetkit.seq2seq import array_length, array_read, array_write, create_array, fill_constant
from tests.support.decoders import check_gradients, sequences


def new_decoder():
    return s2s.TrainingDecoder(s2s.StateCell({}, {"h": s2s.InitState(np.zeros((1, 1)))}, "h"))


def columns(*outputs):
    results = s2s.Session(outputs).forward({})
    return [[np.ravel(each).tolist() for each in result] for result in results]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_a_write_at_ten(dtype):
    ten = fill_constant([1], "int64", 10)
    array = array_write(fill_constant([3, 2], dtype, 5), i=ten)
    length, read = np.asarray(array_length(array)), np.asarray(array_read(array, ten))
    assert (length.tolist(), length.dtype) == ([11], np.int64)
    assert (read.tolist(), read.dtype) == ([[5, 5]] * 3, dtype)


def test_slots_hold_copies_of_any_shape():
    x = np.ones(2, np.float32)
    array = create_array("float32", [x, np.ones((2, 3))])
    x[:] = 7
    array_read(array, 0)[:] = 8
    assert array_read(array, 0).tolist() == [1, 1]
    assert array_write(x, 1, array) is array
    assert (array_read(array, 1).tolist(), array_length(array)) == ([7, 7], 2)
    assert array_length(create_array("int64")) == 0


@pytest.mark.parametrize(
    ("index", "kind", "message"),
    [
        (1, IndexError, "slot 1 of the array is empty"),
        (3, IndexError, "past the end of an array of length 3"),
        (-1, IndexError, "negative"),
        ([2, 2], IndexError, r"shape \[1\]"),
        (2.0, TypeError, "integer"),
        (True, TypeError, "integer"),
    ],
)
def test_bad_indexes(index, kind, message):
    with pytest.raises(kind, match=message):
        array_read(array_write(np.ones(1), 2), index)


def test_other_misuse():
    with pytest.raises(TypeError, match="expected a tensor array"):
        array_read(0, create_array("int64"))
    with pytest.raises(TypeError, match="cannot hold values of float64"):
        array_write([0.5], 0, create_array("int64"))
    with pytest.raises(TypeError, match="float16"):
        create_array("float16")
    with pytest.raises(ValueError, match="shape"):
        fill_constant([-1, 2], "int64", 0)


def test_steps_read_what_earlier_steps_wrote():
    pair, total = create_array("float32", [[[1]], [[1]]]), create_array("float32", [[[100]]])
    decoder = new_decoder()
    with decoder.block():
        x, t = decoder.step_input([[0, 0, 0, 0], [10, 20]]), decoder.step_index
        array_write(array_read(pair, t) + array_read(pair, t + 1) + x, t + 2, pair)
        array_write(array_read(total, 0) + x, 0, total)
        decoder.output(array_read(pair, t + 2))
    assert columns(decoder(), array_length(pair), array_read(pair, 3), array_read(total, 0)) == [
        [[2, 3, 5, 8], [12, 33]],
        [[6], [4]],
        [[3], [33]],
        [[100], [130]],
    ]
    with pytest.raises(IndexError, match="sample 1 has 2 steps"):
        np.asarray(array_read(pair, 4))


def test_steps_read_along_a_filled_array():
    def read_along(steps):
        array, decoder = create_array("float32", [[[0]], [[1], [2]], [[3]]]), new_decoder()
        with decoder.block():
            decoder.output(decoder.step_input(steps) + array_read(array, decoder.step_index + 1))
        return columns(decoder())[0]

    assert read_along([[10], [20, 30]]) == [[11], [22, 33]]
    with pytest.raises(IndexError, match="3 steps read an array's 2 slots"):
        read_along([[10], [20, 30, 40]])


def test_a_step_cannot_read_ahead():
    array, decoder = create_array("float32", [[[0]], [[0]]]), new_decoder()
    with pytest.raises(IndexError, match="read ahead"), decoder.block():
        x, t = decoder.step_input([[1]]), decoder.step_index
        array_write(x + array_read(array, t + 1), t, array)
    with pytest.raises(IndexError, match="its own decoder's block"):
        array_read(array, t)


def test_gradients_through_arrays():
    network, x, first = s2s.Network(), s2s.data("x", 2, sequence=True), s2s.data("first", 2)
    history = create_array("float32", [first, s2s.tanh(first)])
    kept = array_write(network.affine(first, 2, "kept"), 3)
    filled = create_array("float32", [first * (step + 1.0) for step in range(4)])
    decoder = new_decoder()
    with decoder.block():
        step, t = decoder.step_input(x), decoder.step_index
        local = array_write(step * array_read(filled, t), fill_constant([1], "int64", 10))
        parts = [array_read(local, 10), array_read(history, t), array_read(kept, 3)]
        array_write(s2s.tanh(network.affine(parts, 2, "mix")), t + 2, history)
        array_write(array_read(history, t + 1) * step, 3, kept)
        decoder.output(array_read(history, t + 2))
    outputs = [decoder(), array_read(history, 3), array_read(kept, 3)]
    feed = {x: sequences([2, 4, 3], 2), first: sequences([3], 2, 1)[0]}
    check_gradients(network, outputs, feed, [x, first])
