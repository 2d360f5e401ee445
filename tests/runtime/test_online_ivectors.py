"""Each chunk takes its own i-vector, as in Kaldi, and no work on it is done twice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nnetkit.plan.primitives import Product
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.engine import Engine
from nnetkit.runtime.inference import ChunkOptions, Inference
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.utterance import UtteranceIo
from tests.support.networks import IVECTOR_DIM, frames, one_pass, small_model

CHUNK = 30  # frames, and also the period of the i-vectors


@pytest.fixture
def batches(monkeypatch):
    """Each batch that runs, with its plan."""
    seen, run = [], Engine.run

    def recording_run(engine, batch):
        seen.append((batch, engine._loaded(batch.shape).plan))
        return run(engine, batch)

    monkeypatch.setattr(Engine, "run", recording_run)
    return seen


def check_chunks(*speakers):
    """An utterance for each list, whose chunks have the i-vectors of these numbers."""
    nnet, table = small_model("ivector").nnet, frames(9, dim=IVECTOR_DIM)
    inference = Inference(nnet, make_backend(nnet), ChunkOptions(3, CHUNK), CompileOptions())
    given = [
        UtteranceIo(str(n), frames(CHUNK * len(each) - 7, n), table[each], CHUNK)
        for n, each in enumerate(speakers)
    ]
    for done, numbers in zip(inference.compute(given, True), speakers, strict=True):
        whole = {n: one_pass(nnet, done.features, 3, table[n]) for n in set(numbers)}
        expected = [whole[n][10 * chunk : 10 * chunk + 10] for chunk, n in enumerate(numbers)]
        assert_allclose(done.output, np.concatenate(expected), atol=1e-4)


def test_chunks_with_the_same_ivector_are_one_piece(batches):
    check_chunks([0, 1, 1, 1, 2, 0, 0], [0, 0], [0])
    pieces = [piece for batch, _ in batches for piece in batch.pieces]
    found = sorted((each.utterance.key, each.first_output, each.outputs) for each in pieces)
    first = [("0", 0, 10), ("0", 10, 30), ("0", 40, 10), ("0", 50, 18)]
    assert found == [*first, ("1", 0, 18), ("2", 0, 8)]


def test_an_ivector_is_multiplied_once_for_its_chunk(batches):
    check_chunks([0, 1, 2, 3, 4, 5])
    ((batch, plan),) = batches
    products = [each for each in plan.sections[0].primitives if type(each) is Product]
    widths = [[segment.rows.view.cols for segment in each.segments] for each in products]
    rows = [each.out.rows for each, cols in zip(products, widths) if IVECTOR_DIM in cols]
    assert rows == [batch.shape.sequences]


def test_the_last_chunks_need_no_plan_of_their_own(batches):
    check_chunks([0, 1] * 12, [2, 3] * 11)
    assert len(batches) == 2 and len({batch.shape for batch, _ in batches}) == 1
