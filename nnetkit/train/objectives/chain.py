"""Lattice-free MMI, the objective of Kaldi's chain models."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import on_device, to_device_of
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.indexes import Indexes
from nnetkit.base.options import ignored_option, option
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.train.egs.example import Example, Supervision
from nnetkit.train.egs.values import dense
from nnetkit.train.objectives.graph_sums import Denominator, aligned_sum, sequence_sums
from nnetkit.train.objectives.objective import Matrices, Score, check_dim, inner

XENT_SUFFIX = "-xent"
LWF_POSTERIORS = "__LWF-posteriors"  # what nnet3-chain-add-post-to-egs adds to the inputs

_OUTPUT_RANGE = 30.0
_BLOCK_VALUES = 1 << 16


@dataclass
class ChainOptions:
    l2_regularize: float = option(0.0, "Weight of a penalty on the squares of the outputs")
    out_of_range_regularize: float = option(0.01, "Weight of a penalty on outputs beyond +-30")
    leaky_hmm_coefficient: float = option(
        1e-5, "Chance of a jump between any two states of the denominator"
    )
    xent_regularize: float = option(
        0.0, "Weight of cross-entropy against the numerator's posteriors, at output-xent"
    )
    apply_deriv_weights: bool = option(True, "Use the examples' weights of each frame's derivative")
    lwf_scale: float = option(
        0.0, "In training, weight of the posteriors from Kaldi's nnet3-chain-add-post-to-egs"
    )
    lwf_den_scale: float = option(
        0.0, "The same for those of --type=den; end to end, the denominator gains this weight too"
    )
    numerator_graph_threads: int = ignored_option(0, "the numerator takes one thread")


class ChainObjective:
    def __init__(self, nnet: Nnet, denominator: Denominator, options: ChainOptions) -> None:
        if not 0 <= options.leaky_hmm_coefficient < 1:
            raise UsageError("--leaky-hmm-coefficient must be at least 0 and less than 1")
        self.nnet, self.denominator, self.options = nnet, denominator, options

    def with_xent_branch(self) -> ChainObjective:
        """It runs that branch too, if there is one, so that its batch norm gets statistics."""
        if not any(name.endswith(XENT_SUFFIX) for name in self.nnet.names_of(NodeKind.OUTPUT)):
            return self
        return ChainObjective(self.nnet, self.denominator, replace(self.options, xent_regularize=1))

    def outputs(self, minibatch: Example) -> dict[str, Indexes]:
        wanted = {}
        for supervision in minibatch.supervisions:
            for suffix in ("", XENT_SUFFIX) if self.options.xent_regularize else ("",):
                check_dim(self.nnet, supervision.name + suffix, supervision.num_pdfs)
                wanted[supervision.name + suffix] = supervision.indexes
        return wanted

    def evaluate(
        self, minibatch: Example, outputs: Matrices, derivs: Matrices, rng: np.random.Generator
    ) -> dict[str, Score]:
        scores: dict[str, Score] = {}
        for supervision in minibatch.supervisions:
            old = self._old_posteriors(minibatch) if derivs else None
            scores |= self._evaluate(supervision, outputs, derivs, old, rng)
        return scores

    def _old_posteriors(self, minibatch: Example) -> FloatArray | None:
        """What learning without forgetting adds to the derivative."""
        options = self.options
        if not (options.lwf_scale or options.lwf_den_scale):
            return None
        found = [io.values for io in minibatch.ios if io.name == LWF_POSTERIORS]
        shapes = [(len(each.indexes), each.num_pdfs) for each in minibatch.supervisions]
        if [values.shape for values in found] != shapes:
            raise NnetkitError(
                f"--lwf-scale and --lwf-den-scale need one output, and '{LWF_POSTERIORS}' of its "
                f"shape {shapes[0]}; Kaldi's nnet3-chain-add-post-to-egs adds that"
            )
        return dense(found[0]) * np.float32(options.lwf_scale + options.lwf_den_scale)

    def _evaluate(
        self,
        supervision: Supervision,
        outputs: Matrices,
        derivs: Matrices,
        old_posteriors: FloatArray | None,
        rng: np.random.Generator,
    ) -> dict[str, Score]:
        options, xent_name = self.options, supervision.name + XENT_SUFFIX
        output, deriv = outputs[supervision.name], derivs.get(supervision.name)
        leak, frames = options.leaky_hmm_coefficient, supervision.weight * len(output)
        den_weight = (
            supervision.weight * (1 + options.lwf_den_scale)
            if supervision.end_to_end
            else supervision.weight
        )
        total = -self.denominator.sum(supervision.num_sequences, output, deriv, -den_weight, leak)
        # With the cross-entropy branch, the numerator's posteriors go to its derivative first,
        # as they are its targets. `_regularize` then adds them to the main derivative.
        xent = None
        if options.xent_regularize:
            xent = derivs[xent_name] if xent_name in derivs else np.empty_like(output, order="C")
            xent[...] = 0
        total += _numerator(supervision, output, deriv if xent is None else xent)
        l2 = supervision.weight * options.l2_regularize
        penalty = -0.5 * l2 * inner(output, output) if l2 else 0.0
        scores = {supervision.name: Score(supervision.weight * total, frames, penalty)}
        if xent is not None:
            scores[xent_name] = Score(inner(outputs[xent_name], xent), frames)
        if deriv is not None and math.isfinite(total):
            if old_posteriors is not None:
                deriv += to_device_of(deriv, old_posteriors)
            # As in Kaldi, half of the minibatches get this penalty, at twice its weight.
            out_of_range_weight = 2 * options.out_of_range_regularize * (rng.random() < 0.5)
            self._regularize(supervision, output, deriv, xent, out_of_range_weight)
        return scores

    def _regularize(
        self,
        supervision: Supervision,
        output: FloatArray,
        deriv: FloatArray,
        xent: FloatArray | None,
        out_of_range_weight: float,
    ) -> None:
        """Add the penalties and the numerator's `xent` to the derivative, and weight its frames.

        A CPU takes a few rows at a time, so that they stay in its cache.
        """
        l2 = supervision.weight * self.options.l2_regularize
        step = len(output) if on_device(output) else _BLOCK_VALUES // supervision.num_pdfs + 1
        weighted = self.options.apply_deriv_weights and (supervision.deriv_weights != 1).any()
        for first in range(0, len(output), step):
            rows = slice(first, first + step)
            values, block = output[rows], deriv[rows]
            if l2:
                block -= l2 * values
            if out_of_range_weight and max(values.max(), -values.min()) > _OUTPUT_RANGE:
                block -= out_of_range_weight * (values - values.clip(-_OUTPUT_RANGE, _OUTPUT_RANGE))
            weights = (
                to_device_of(block, supervision.deriv_weights[rows, None])
                if weighted
                else np.float32(1)
            )
            if xent is not None:
                block += xent[rows]
                xent[rows] *= weights * np.float32(self.options.xent_regularize)
            if weighted:
                block *= weights


def _numerator(
    supervision: Supervision, output: FloatArray, posteriors: FloatArray | None
) -> float:
    if not supervision.end_to_end:
        return aligned_sum(
            supervision.graphs[0], supervision.num_sequences, output, posteriors, supervision.weight
        )
    lengths = [supervision.num_frames] * supervision.num_sequences
    return sequence_sums(supervision.graphs, lengths, output, posteriors, supervision.weight)
