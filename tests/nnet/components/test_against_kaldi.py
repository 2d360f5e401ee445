"""A network of every example, against what Kaldi made of it (data/make.py)."""

from pathlib import Path

import numpy as np
import pytest

from nnetkit.compiler.compile import compile_computation
from nnetkit.computation.program import program_from_cache
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableReader
from nnetkit.nnet.components.registry import read_precomputed
from nnetkit.nnet.loading import load_model
from tests.support.components import EXAMPLES, make, reader_of, serialized

DATA = Path(__file__).parent / "data"


@pytest.fixture(scope="module")
def model():
    return load_model(str(DATA / "trained.raw"))


def test_a_copy_is_kaldis_byte_for_byte(tool, tmp_path):
    tool("nnet-copy", DATA / "trained.raw", "copy.raw")
    assert (tmp_path / "copy.raw").read_bytes() == (DATA / "copied.raw").read_bytes()


def test_info_is_kaldis(model):
    named = zip(model.nnet.component_names, model.nnet.components)
    lines = [f"component name={name} type={each.info()}" for name, each in named]
    assert lines == (DATA / "info.txt").read_text().splitlines()


def test_configs_give_kaldis_settings(model):
    assert len(EXAMPLES.keys() & set(model.nnet.component_names)) > len(EXAMPLES) / 2
    for name, trained in zip(model.nnet.component_names, model.nnet.components):
        if name in EXAMPLES:
            for key, value in vars(make(EXAMPLES[name])).items():
                is_statistic = key in getattr(trained, "statistic_names", ())
                if isinstance(value, int | float) and not is_statistic:
                    assert getattr(trained, key) == pytest.approx(value), (name, key)


def test_outputs_are_kaldis(tool):
    features = f"ark:{DATA}/features.ark"
    tool("nnet-compute", "--frames-per-chunk=6", DATA / "trained.raw", features, "ark:output.ark")
    with TableReader("ark:output.ark", MATRIX) as ours:
        ((_, found),) = ours
    with TableReader(f"ark:{DATA}/output.ark", MATRIX) as kaldis:
        ((_, expected),) = kaldis
    np.testing.assert_allclose(found, expected, 1e-4, 1e-4)


def test_precomputed_indexes_are_kaldis(model):
    program = program_from_cache(model, str(DATA / "training.cache"))
    ours = compile_computation(model.nnet, program.request)
    found, expected = (
        [each.data for each in computation.precomputed if each.data]
        for computation in (ours, program.computation)
    )
    assert len({type(each) for each in found}) == 9
    assert sorted(map(serialized, found)) == sorted(map(serialized, expected))
    cache = (DATA / "training.cache").read_bytes()
    for data in found:
        assert serialized(data) in cache
        assert serialized(read_precomputed(reader_of(serialized(data, False)))) == serialized(data)
