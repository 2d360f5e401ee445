"""The models that a checkpoint keeps beside the latest: the one before it, and an average.

The one before is what a run that diverges falls back on. The average becomes the final model.
"""

from __future__ import annotations

import math
import shutil
from pathlib import Path

from nnetkit.base.errors import NnetkitError
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.acoustic.learner import MODEL, read_nnet, write_nnet
from nnetkit.recipe.acoustic.settings import AcousticExperiment
from nnetkit.recipe.acoustic.starting_model import thaw
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.task import Iteration
from nnetkit.train.combining import add_to_average
from nnetkit.train.objectives.objective import Score

_AVERAGE, _PREVIOUS = "average.raw", "previous.raw"
_DIVERGED_LOSS = 20  # times that of guessing


class KeptModels:
    def __init__(self, folder: RunFolder, experiment: AcousticExperiment, untrained: Nnet) -> None:
        self._folder, self._checkpoints = folder, folder.checkpoints
        self._untrained, self._frozen = untrained, experiment.init.freeze
        # If epochs were added to the run, the earlier ones' models are gone and cannot be averaged.
        added_at, train = folder.read_settings().get("epochs-added-at", 0), experiment.train
        self._first_averaged_epoch = max(added_at, train.epochs - train.average_epochs)

    def carry_over(self, iteration: Iteration, checkpoint: Path) -> None:
        """From the latest checkpoint to the new one, which has its own model already."""
        shutil.copyfile(self._checkpoints.latest / MODEL, checkpoint / _PREVIOUS)
        epochs_averaged = iteration.epoch - self._first_averaged_epoch
        if iteration.ends_epoch and epochs_averaged == 0:
            shutil.copyfile(checkpoint / MODEL, checkpoint / _AVERAGE)
        elif iteration.ends_epoch and epochs_averaged > 0:
            average = self.average()
            add_to_average(average, read_nnet(checkpoint / MODEL), epochs_averaged + 1)
            write_nnet(average, checkpoint / _AVERAGE)
        elif epochs_averaged > 0:
            shutil.copyfile(self._checkpoints.latest / _AVERAGE, checkpoint / _AVERAGE)

    def average(self) -> Nnet:
        return read_nnet(self._checkpoints.latest / _AVERAGE)

    def check_loss(self, epoch: int, score: Score) -> None:
        outputs = self._untrained.node_dim(self._untrained.node_index("output"))
        if -score.mean > _DIVERGED_LOSS * math.log(outputs):
            raise self.diverged(epoch, f"the loss per frame rose to {-score.mean:.3g}")

    def diverged(self, epoch: int, reason: str) -> NnetkitError:
        """Saves the last good model, and returns the error that says so.

        The latest model may be the broken one, but the one before it has trained well.
        """
        name = _PREVIOUS if self._checkpoints.number else MODEL
        nnet, kept = read_nnet(self._checkpoints.latest / name), self._folder / "last_good.raw"
        thaw(nnet, self._frozen, self._untrained)
        write_nnet(nnet, kept)
        return NnetkitError(
            f"training diverged in epoch {epoch}: {reason}; the last good model is {kept}; "
            "check the features, or lower train.initial-rate or train.max-param-change"
        )
