"""Trains a network in place, one minibatch at a time."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnetkit.backends.interface import as_device
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError, located, quoted
from nnetkit.base.options import option, option_group
from nnetkit.base.threads import share_out
from nnetkit.nnet.network import Nnet
from nnetkit.train.egs.example import Example
from nnetkit.train.evaluation import Minibatches, Totals, evaluate
from nnetkit.train.gradients import Gradients
from nnetkit.train.members import Key, is_batch_norm, member_of, members
from nnetkit.train.objectives.objective import Objective, Score
from nnetkit.train.runner import Runner, RunOptions, in_row_order, take_statistics
from nnetkit.train.self_repair import SelfRepair
from nnetkit.train.updates.natural_gradient import NotFinite
from nnetkit.train.updates.orthonormal import constrain_orthonormal
from nnetkit.train.updates.state import State, prefixed, stored_like, within
from nnetkit.train.updates.updaters import Group, UpdateOptions, make_updater

_CONSTRAINT_CHANCE = 0.25  # as in Kaldi, a layer is made more orthonormal after one step in four


class Diverged(NnetkitError):
    """Too many minibatches in a row had NaN or infinity."""


@dataclass
class TrainOptions:
    update: UpdateOptions = option_group(UpdateOptions)
    run: RunOptions = option_group(RunOptions)
    srand: int = option(0, "Seed for dropout and the other random choices")
    l2_regularize_factor: float = option(1.0, "Multiplies each component's l2-regularize")
    backstitch_training_scale: float = option(
        0.0, "If positive, step this far backwards first, and then forwards from there"
    )
    backstitch_training_interval: int = option(1, "Use backstitch on one minibatch in this many")
    batchnorm_stats_scale: float = option(0.8, "Decay of batch norm's statistics per minibatch")
    store_component_stats: bool = option(True, "Keep statistics of batch norm and nonlinearities")
    zero_component_stats: bool = option(True, "Forget the model's statistics before training")
    max_skipped: int = option(20, "Stop after this many minibatches in a row with NaN or infinity")

    def validate(self) -> None:
        if self.backstitch_training_scale < 0 or self.backstitch_training_interval < 1:
            raise UsageError("backstitch needs a scale of at least 0 and an interval of at least 1")
        if self.backstitch_training_scale and (self.update.momentum or not self.is_natural):
            raise UsageError("backstitch cannot be used with momentum or Adam")
        if not 0 <= self.batchnorm_stats_scale <= 1:
            raise UsageError("--batchnorm-stats-scale must be from 0 to 1")

    @property
    def is_natural(self) -> bool:
        return self.update.optimizer == "sgd"


class Trainer:
    """Between steps the caller may change learning rates, dropout, and the values of parameters.

    `totals` sums the scores of all steps, and `steps` counts them, skipped or not.
    """

    def __init__(
        self, nnet: Nnet, objective: Objective, options: TrainOptions | None = None
    ) -> None:
        self.nnet, self.objective = nnet, objective
        self.options = options = options or TrainOptions()
        options.validate()
        self.updater = make_updater(options.update)
        self.totals, self.steps = Totals(), 0
        self._skipped_in_a_row = 0
        self._members = members(nnet)
        self._own_copies: dict[Key, FloatArray] = {}
        self._repair = SelfRepair(nnet)
        self._gradients = Gradients(nnet, options.is_natural)
        self.runner = Runner(nnet, options.run, options.is_natural, self._repair.values)
        if options.zero_component_stats:
            for component in nnet.components:
                component.zero_stats()

    def set_learning_rate(self, rate: float) -> None:
        """Each component gets this times its learning-rate-factor."""
        for component in self.nnet.components:
            if hasattr(component, "set_learning_rate"):
                component.set_learning_rate(rate)

    def holding(self) -> AbstractContextManager[None]:
        """A block of steps between which a GPU keeps the parameters, instead of copying them.

        The network has their values only after the block.
        """
        return self.runner.resident.holding(self.runner.backend)

    def evaluate(self, minibatches: Minibatches) -> Totals:
        """The scores of named minibatches in test mode. It has no effect on training."""
        return evaluate(self.runner, self.objective, minibatches)

    def step(self, minibatch: Example, name: str = "") -> dict[str, Score]:
        """Learn from a minibatch, and return its scores from before that.

        With NaN or infinity it is named in a warning, nothing changes, and the result is empty.
        """
        with self.holding():
            return self._step(minibatch, name or str(self.steps))

    def _step(self, minibatch: Example, name: str) -> dict[str, Score]:
        rng = np.random.default_rng([self.options.srand % 2**32, self.steps])
        # What a minibatch with NaN may change before that is noticed, and so must be put back.
        estimates, statistics = dict(self._gradients.estimates), self._statistics()
        try:
            with located(f"minibatch {quoted(name, 200)}"), np.errstate(all="ignore"):
                scores = self._learn(in_row_order(minibatch), rng)
            self._skipped_in_a_row = 0
        except NotFinite as reason:
            self._gradients.estimates, scores = estimates, {}
            self._restore_statistics(statistics)
            for loaded in self.runner.plans.entries():
                for sums in loaded.executable.sums.values():
                    sums[...] = 0
            self.totals.skip(name, reason)
            self._skipped_in_a_row += 1
        self.steps += 1
        self.totals.add(scores)
        if self._skipped_in_a_row >= max(1, self.options.max_skipped):
            raise Diverged(
                f"training diverged: the last {self._skipped_in_a_row} minibatches had NaN or "
                "infinity; check the features, or lower the learning rate or --max-param-change"
            )
        return scores

    def _learn(self, minibatch: Example, rng: np.random.Generator) -> dict[str, Score]:
        options, seed = self.options, int(rng.integers(2**62))
        groups = self._groups(minibatch.num_sequences * options.l2_regularize_factor)
        backstitch_is_due = (self.steps - options.srand) % options.backstitch_training_interval == 0
        if options.backstitch_training_scale and backstitch_is_due:
            scores = self._backstitch(minibatch, groups, seed, rng)
        else:
            scores = self._gradient_step(minibatch, groups, seed)
            self._constrain_orthonormal(rng)
        for member in self._members.values():
            if is_batch_norm(member) and not member.test_mode:
                member.scale(options.batchnorm_stats_scale)
        return scores

    def _backstitch(
        self, minibatch: Example, groups: list[Group], seed: int, rng: np.random.Generator
    ) -> dict[str, Score]:
        """A small step against the gradient, and then a larger one along the gradient there."""
        back = self.options.backstitch_training_scale
        before = [(each, each.copy()) for group in groups for each in group.parameters.values()]
        scores = self._gradient_step(
            minibatch, [group._replace(l2=0) for group in groups], seed, -back
        )
        self._constrain_orthonormal(rng)
        groups = [group._replace(l2=group.l2 / (1 + back)) for group in groups]
        try:
            second = self._gradient_step(minibatch, groups, seed, 1 + back)
        except NotFinite:
            for values, old in before:
                values[...] = old
            raise
        return scores | {f"{name}_backstitch": score for name, score in second.items()}

    def _gradient_step(
        self, minibatch: Example, groups: list[Group], seed: int, factor: float = 1.0
    ) -> dict[str, Score]:
        """The forward pass, the backward pass and `factor` times the usual update."""
        runner = self.runner
        runner.backend.refresh()  # it packs the weights, which have changed
        loaded = runner.load(minibatch, self.objective, True, self.options.store_component_stats)
        scores, statistics = runner.forward(loaded, minibatch, self.objective, seed)
        runner.absorb(statistics)
        self._repair.prepare(np.random.default_rng([seed, 1]))
        if as_device(runner.backend):  # a GPU has only copies of the self-repair values
            runner.backend.refresh()
        gradients = self._gradients.backward(
            loaded.plan, loaded.executable, seed, frozen=factor < 0
        )
        statistics = take_statistics(loaded.executable)
        runner.absorb(statistics)
        for key, sums in statistics.items():
            self._repair.count(key, float(np.sum(sums.get("count", 0))))
        self._apply_member_rates(gradients)
        self.updater.step(groups, gradients, factor)
        return scores

    def _groups(self, l2_scale: float) -> list[Group]:
        """The parameters of each component that learns, as the updater takes them."""
        groups = []
        component: Any
        for name, component in zip(self.nnet.component_names, self.nnet.components):
            if not component.is_trained:
                continue
            tensors = {
                (name, tensor): self._writable(name, tensor, component)
                for tensor in component.parameter_names
            }
            l2 = l2_scale * component.l2_regularize
            groups.append(Group(name, tensors, component.learning_rate, component.max_change, l2))
        if not groups:
            raise NnetkitError("no component of the network has parameters and a learning rate")
        return groups

    def _writable(self, name: str, tensor: str, component: Any) -> FloatArray:
        """An array from elsewhere may be shared or read-only, so it is replaced by a copy."""
        if component.tensor(tensor) is not self._own_copies.get((name, tensor)):
            self._own_copies[name, tensor] = np.array(
                component.tensor(tensor), np.float32, order="C"
            )
            component.set_tensor(tensor, self._own_copies[name, tensor])
        return self.runner.resident.to_train(self.runner.backend, name, tensor)

    def _apply_member_rates(self, gradients: dict[Key, FloatArray]) -> None:
        """The members of a CompositeComponent have learning rates of their own."""
        for (owner, tensor), values in gradients.items():
            if "." in tensor:
                whole: Any = self.nnet.components[self.nnet.component_names.index(owner)]
                member = self._members[member_of(owner, tensor)[0]]
                values *= member.learning_rate / whole.learning_rate

    def _constrain_orthonormal(self, rng: np.random.Generator) -> None:
        """As in Kaldi, the parts of a CompositeComponent are left alone."""
        due = []
        for (name, prefix), member in self._members.items():
            scale = 0 if prefix else getattr(member, "orthonormal_constraint", 0)
            if scale and rng.random() < _CONSTRAINT_CHANCE and member.is_trained:
                due.append((self.runner.resident.tensor(name, "weights"), scale))
        share_out(lambda each: constrain_orthonormal(*each), due)

    def _statistics(self) -> dict[tuple[Key, str], Any]:
        """By member and name. Components replace these values whole, so this is a snapshot."""
        return {
            (key, name): getattr(member, name)
            for key, member in self._members.items()
            for name in getattr(member, "statistic_names", ())
        }

    def _restore_statistics(self, statistics: dict[tuple[Key, str], Any]) -> None:
        for (key, name), value in statistics.items():
            setattr(self._members[key], name, value)

    def state(self) -> State:
        """What a model file lacks, or holds only rounded, of all that later steps depend on."""
        statistics = {
            f"{owner} {prefix}{name}": np.asarray(value, np.float64)
            for ((owner, prefix), name), value in self._statistics().items()
        }
        return {
            "steps": np.array(self.steps),
            **prefixed("updater", self.updater.state()),
            **prefixed("natural", self._gradients.state()),
            **prefixed("statistics", statistics),
        }

    def restore(self, state: State) -> None:
        """Go on from a `state()`, with the model that was saved along with it."""
        self.steps = int(stored_like(state, "steps", np.array(0)))
        self.updater.restore(within("updater", state))
        self._gradients.restore(within("natural", state))
        for (key, name), old in self._statistics().items():
            stored = f"statistics/{key[0]} {key[1]}{name}"
            if np.size(old) and np.size(state.get(stored, 0)):
                value = stored_like(state, stored, np.asarray(old, np.float64))
                setattr(self._members[key], name, value.copy() if value.ndim else float(value))
