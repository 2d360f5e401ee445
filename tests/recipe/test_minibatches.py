import numpy as np
import pytest

from nnetkit.decode.ctc import Units
from nnetkit.recipe.acoustic.corpus import TrainingUtterance
from nnetkit.recipe.acoustic.minibatches import Minibatches
from nnetkit.recipe.acoustic.settings import AcousticExperiment, AcousticTraining
from nnetkit.recipe.acoustic.task import JobOptions
from nnetkit.recipe.augment import AugmentSettings, augmented, stretched
from nnetkit.recipe.settings_file import SettingsFile
from nnetkit.recipe.tasks.ctc import CtcTask


class Tight:
    """Utterances of many lengths, with hardly more frames than their labels need."""

    def __init__(self):
        self.train = self.valid = [
            TrainingUtterance(f"u{n}", f"s{n % 3}", 6 * n - 5, [2] * n, "", "")
            for n in range(1, 60)
        ]

    def features(self, utterance):
        return np.zeros((utterance.frames, 2), np.float32)

    def ivector(self, utterance):
        return None


@pytest.mark.parametrize("join", [0, 200])
@pytest.mark.parametrize("spelled", [False, True])
def test_an_epoch_has_every_utterance_in_few_shapes(join, spelled):
    train = AcousticTraining(minibatch_frames=900, join_frames=join)
    experiment = AcousticExperiment(train=train, augment=AugmentSettings(stretch=0.3, trim=0.2))
    task = CtcTask(experiment, SettingsFile(experiment), JobOptions())
    task.units = Units.of_words("ab", spelled)
    minibatches = Minibatches(Tight(), experiment, task, (2, 2))
    batches = minibatches.of_epoch(0)
    rows = [row for batch in batches for row in batch.rows]
    assert {each.key for row in rows for each, _, _ in row} == {each.key for each in Tight().train}
    assert all(len({each.speaker for each, _, _ in row}) == 1 for row in rows)
    assert (max(map(len, rows)) > 1) == bool(join)
    shares = [(kept.stop - kept.start) / each.frames for row in rows for each, kept, _ in row]
    assert 0.6 <= min(shares) < 0.8
    for batch in batches:
        assert minibatches.load(batch)[1].num_sequences == 900 // batch.frames
    assert minibatches.of_epoch(1) != batches == minibatches.of_epoch(0)
    validated = [u.key for b in minibatches.for_validation() for row in b.rows for u, _, _ in row]
    assert sorted(validated) == sorted(each.key for each in Tight().valid)


def test_stretching_interpolates():
    ramp = np.arange(3, dtype=np.float32)[:, None]
    assert stretched(ramp, 5).ravel().tolist() == [0, 0.5, 1, 1.5, 2]


def test_augmentation_stays_within_its_limits():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50, 20)).astype(np.float32)
    assert (augmented(features, AugmentSettings(), rng) == features).all()
    gains = [augmented(features, AugmentSettings(gain=10), rng) - features for _ in range(200)]
    assert 2.2 < np.abs(gains).max() < np.log(10) + 1e-5 and np.ptp(gains[0]) < 1e-5
    masks = [augmented(features, AugmentSettings(time_mask=0.2), rng) for _ in range(200)]
    assert max((each != features).any(axis=1).sum() for each in masks) == 10


def test_schedule():
    train = AcousticTraining(initial_rate=1.0, final_rate=0.01, warmup=0.5, jobs=2)
    assert [train.learning_rate(x) for x in (0.25, 0.5, 1)] == pytest.approx([0.1**0.5, 0.2, 0.02])
