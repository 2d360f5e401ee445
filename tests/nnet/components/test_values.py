"""Results worked out on paper, statistics, and the behaviour of the random components."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nnetkit.base import indexes as ix
from tests.support.components import EXAMPLES, Harness, make, on_rows


def output_of(example, rows):
    return on_rows(make(example), len(rows)).forward(np.array(rows, float))


@pytest.mark.parametrize(
    ("example", "row", "expected"),
    [
        ("RectifiedLinear dim=2", [-1, 2], [0, 2]),
        ("Softmax dim=2", [0, -1000], [1, 1e-20]),
        ("LogSoftmax dim=2", [1000, 1000], [-np.log(2)] * 2),
        ("Pnorm input-dim=4 output-dim=2", [3, 4, 0, 0], [5, 0]),
        ("ElementwiseProduct input-dim=4 output-dim=2", [1, 2, 3, 4], [3, 8]),
        ("SumBlock input-dim=4 output-dim=2 scale=2", [1, 2, 3, 4], [8, 12]),
        ("SumGroup sizes=3,1", [1, 2, 3, 4], [6, 4]),
        ("Permute column-map=2,0,1", [1, 2, 3], [3, 1, 2]),
        ("Normalize dim=2 target-rms=3 add-log-stddev=true", [2, -2], [3, -3, np.log(2)]),
        ("Normalize dim=2", [0, 0], [0, 0]),
        ("Dropout dim=1 dropout-proportion=0.25 test-mode=true", [4], [3]),
        ("GeneralDropout dim=1 test-mode=true", [4], [4]),
        ("GruNonlinearity cell-dim=1 param-stddev=0", [0.25, 1, 0, 8], [0, 2]),
        ("LstmNonlinearity cell-dim=1 param-stddev=0", [0, 0, 0, 0, 2], [1, np.tanh(1) / 2]),
    ],
)
def test_known_outputs(example, row, expected):
    assert_allclose(output_of(example, [row]), [expected], 1e-9)


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ("NoOp dim=2 backprop-scale=0.5", [1.5, -2]),
        ("ClipGradient dim=2 clipping-threshold=3.5", [3, -3.5]),
        ("ClipGradient dim=2 clipping-threshold=1 norm-based-clipping=true", [0.6, -0.8]),
        ("ClipGradient dim=2 clipping-threshold=0", [0, 0]),
        ("Pnorm input-dim=2 output-dim=2", [0, 0]),
    ],
)
def test_known_derivatives(example, expected):
    harness = on_rows(make(example), 1)
    harness.forward(np.zeros((1, 2)))
    assert_allclose(harness.backward(np.array([[3.0, -4]])), [expected])


def test_truncation_clips_everywhere_and_zeroes_at_boundaries():
    component = make(
        "BackpropTruncation dim=1 clipping-threshold=5 zeroing-threshold=2 zeroing-interval=2"
    )
    harness = on_rows(component, 4)
    assert_allclose(harness.backward(np.array([[3.0], [-9], [1], [3]])), [[0], [-5], [1], [3]])
    component.absorb_stats(harness.statistics)
    assert (component.num_clipped, component.count) == (1, 4)
    assert (component.num_zeroed, component.count_zeroing_boundaries) == (1, 2)


def test_batch_norm_in_test_mode_repeats_the_batch_that_it_saw():
    component, x = make("BatchNorm dim=2 block-dim=1 epsilon=5"), np.array([[1.0, 5], [5, 1]])
    harness = on_rows(component, 2)
    assert_allclose(harness.forward(x), (x - 3) / 3)
    component.absorb_stats(harness.statistics)
    component.set_test_mode(True)
    component.zero_stats()
    assert component.count == 4
    assert_allclose(on_rows(component, 2).forward(x), (x - 3) / 3, 1e-6)


def test_batch_norm_without_statistics_takes_mean_0_and_variance_1():
    assert_allclose(output_of("BatchNorm dim=1 epsilon=3 test-mode=true", [[4]]), [[2]])


def test_statistics_are_stored_scaled_added_and_forgotten():
    component, total = make("RectifiedLinear dim=2"), make("RectifiedLinear dim=2")
    harness = on_rows(component, 2)
    harness.forward(np.array([[1.0, -1], [3, 2]]))
    harness.backward(np.full((2, 2), 3.0))
    component.absorb_stats(harness.statistics)
    total.add(3, component)
    total.scale(0.5)
    assert (total.count, total.oderiv_count) == (3, 3)
    assert_allclose(
        [total.value_sum, total.deriv_sum, total.oderiv_sumsq], [[6, 3], [3, 1.5], [27, 27]]
    )
    total.zero_stats()
    assert not total.count and not total.value_sum.any()


def test_attention_with_equal_scores_averages_its_window():
    component = make(
        "RestrictedAttention key-dim=1 value-dim=1 num-left-inputs=1 num-right-inputs=0"
    )
    harness, x = on_rows(component, 2), np.zeros((3, 5))
    x[:, 1] = [2, 4, 8]
    assert_allclose(harness.forward(x), [[3, 0.5, 0.5], [6, 0.5, 0.5]])
    component.absorb_stats(harness.statistics)
    assert "entropy=0.693147, posterior-stats[0]=0.5,0.5, stats-count=2" in component.info()


def test_a_unit_convolution_changes_nothing():
    example = (
        "TimeHeightConvolution num-filters-in=2 num-filters-out=2 height-in=2 height-out=2"
        " time-offsets=0 height-offsets=-1,0,1 init-unit=true"
    )
    assert_allclose(output_of(example, [[1, 2, 3, 4]]), [[1, 2, 3, 4]])


def test_pooling_uses_the_frames_that_exist():
    component = make(
        "StatisticsPooling input-dim=3 left-context=0 right-context=10000"
        " num-log-count-features=1 output-stddevs=true"
    )
    available = ix.grid([0, 1])
    assert component.computable(ix.grid([-10001, -10000, 1, 2]), available).tolist() == [0, 1, 1, 0]
    y = Harness(component, ix.grid([0]), available).forward(np.array([[1.0, 1, 1], [1, 5, 25]]))
    assert_allclose(y, [[np.log(2), 3, 2]])


def test_a_scale_of_zero_is_moved_away_from_zero():
    component = make("ScaleAndOffset dim=3")
    component.scales = np.array([0, -1e-9, 2])
    assert_allclose(on_rows(component, 1).forward(np.ones((1, 3))), [[1e-4, -1e-4, 2]])


def test_a_composite_passes_changes_to_its_members():
    component = make(EXAMPLES["composite"])
    first, before = component.components[0], component.components[0].weights
    component.set_learning_rate(0.25)
    component.scale(2)
    component.add(-1, make(EXAMPLES["composite"]))
    assert first.learning_rate == 0.25
    assert_allclose(first.weights, before)
    assert component.num_parameters == 12 + 8 + 4


def mask_of(component, frames, sequences):
    harness = Harness(component, ix.grid(range(frames), sequences))
    mask = harness.forward(np.ones((len(harness.inputs), component.input_dim)))
    return mask.reshape(frames, sequences, -1)


@pytest.mark.parametrize(
    ("name", "mean"),
    [
        ("dropout", 0.7),
        ("dropout-frames", 0.7),
        ("dropout-mask", 0.8),
        ("dropout-mask-continuous", 1),
        ("general-dropout", 1),
        ("general-continuous", 1),
        ("frequency-mask", 0.75),
        ("time-mask", 2 / 3),  # stretches of 1 to 7 kept frames, and of 1 to 3 zeroed ones
    ],
)
def test_masks_have_the_stated_mean(name, mean):
    mask = mask_of(make(EXAMPLES[name]), 60, 200)
    assert mask.mean() == pytest.approx(mean, abs=0.04)
    assert mask.std() > 0.1


def test_a_general_mask_is_shared_by_blocks_and_by_a_period():
    mask = mask_of(make(EXAMPLES["general-dropout"]), 4, 20)
    assert (mask[0] == mask[1]).all() and (mask[1] != mask[2]).any()
    assert (mask[..., :2] == mask[..., 4:]).all()


def test_a_mask_never_closes_both_of_its_first_gates():
    assert mask_of(make(EXAMPLES["dropout-mask"]), 500, 1)[..., :2].any(axis=-1).all()


def test_a_plan_follows_a_changed_proportion():
    component = make(EXAMPLES["dropout"])
    harness, x = on_rows(component, 20), np.ones((20, 4))
    assert not harness.forward(x).all()
    component.dropout_proportion = 0.0
    assert harness.forward(x).all()
