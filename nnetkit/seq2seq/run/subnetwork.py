"""Runs a user's nnet3 network, with its context, over sequences of frames."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.compiler.context import network_context
from nnetkit.compiler.requests import frames_request
from nnetkit.plan.plan import Plan
from nnetkit.runtime.sizes import rounded_up
from nnetkit.runtime.steps.padded_runs import PaddedRunner
from nnetkit.runtime.steps.workspace import Workspace
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.nodes import SeqNode, Subnetwork
from nnetkit.seq2seq.graph.values import Value
from nnetkit.seq2seq.run.computations import Computation, Derivs, InputDerivs, Values
from nnetkit.seq2seq.run.gather import RowGather


class SubnetworkComputation(Computation):
    """One gather pads each sample with its first and last frames, and one drops the padding.

    Between them the samples run in buckets of one padded length. In training there is only one,
    as batch norm needs. Otherwise a sample's bucket follows from its own length, so its result
    does not depend on the batch, even in a network that looks ahead without bound.
    """

    def __init__(
        self,
        workspace: Workspace,
        gather: RowGather,
        node: SeqNode,
        with_derivs: Collection[SeqNode],
    ) -> None:
        assert isinstance(node.origin, Subnetwork)
        self._nnet, self._subsampling = node.origin.nnet, node.origin.subsampling
        self._left, self._right = network_context(self._nnet)
        self._node, self._has_input_deriv = node, node.inputs[0] in with_derivs
        self._workspace, self._name = workspace, workspace.unique_name("network")
        self._gather, self._runner = gather, PaddedRunner(workspace)

    def forward(self, values: Values, seed: int) -> Values:
        rows, lengths = values[self._node.inputs[0]]
        assert lengths is not None
        if not lengths.all():
            raise SequenceError(f"sample {lengths.argmin()} has no frames")
        self._nnet.set_test_mode(not self._workspace.training)
        output_lengths = -(-lengths // self._subsampling)
        buckets = self._buckets(output_lengths)

        # The network's rows are time-major: the first frames of a bucket's samples come first.
        starts, input_rows = lengths.cumsum() - lengths, []
        for steps, samples in buckets:
            times = np.array(self._input_times(steps))[:, None]
            input_rows.append((starts[samples] + times.clip(0, lengths[samples] - 1)).reshape(-1))
        self._padding = np.concatenate(input_rows), len(rows)
        padded = self._gather.forward(rows, self._padding[0])

        outputs: list[NDArray[Any]] = []
        output_rows: dict[int, IntArray] = {}  # of each sample, in all buckets' outputs together
        for (steps, samples), numbers in zip(buckets, input_rows):
            start = sum(map(len, outputs))
            for column, sample in enumerate(samples):
                own = start + column + len(samples) * np.arange(output_lengths[sample])
                output_rows.setdefault(sample, own)
            outputs.append(self._run(padded[: len(numbers)], steps, len(samples), seed))
            padded = padded[len(numbers) :]
        wanted = np.concatenate([output_rows[sample] for sample in range(len(lengths))])
        self._unpadding = wanted, sum(map(len, outputs))
        result = self._gather.forward(np.concatenate(outputs), wanted)
        return {self._node: Value(result, output_lengths)}

    def backward(self, derivs: Derivs) -> InputDerivs:
        output_deriv = self._gather.backward(derivs[self._node], *self._unpadding)
        results = self._runner.backward({"output": output_deriv})
        if not self._has_input_deriv:
            return []
        return [(self._node.inputs[0], self._gather.backward(results["input"], *self._padding))]

    def _buckets(self, output_lengths: IntArray) -> list[tuple[int, IntArray]]:
        """The output steps and the samples of each. Samples repeat to fill a rounded size."""
        steps = np.array([rounded_up(length, 4) for length in output_lengths.tolist()])
        if self._workspace.training:
            return [(int(steps.max()), np.arange(len(steps)))]
        buckets: list[tuple[int, IntArray]] = []
        for own_steps in np.unique(steps).tolist():
            samples = np.flatnonzero(steps == own_steps)
            buckets.append((own_steps, np.resize(samples, rounded_up(len(samples), 2))))
        return buckets

    def _input_times(self, steps: int) -> range:
        return range(-self._left, (steps - 1) * self._subsampling + self._right + 1)

    def _run(self, frames: NDArray[Any], steps: int, samples: int, seed: int) -> NDArray[Any]:
        def compile() -> Plan:
            output_times = range(0, steps * self._subsampling, self._subsampling)
            request = frames_request(self._nnet, self._input_times(steps), output_times, samples)
            training = self._workspace.training
            request.need_model_derivative = request.store_component_stats = training
            request.inputs[0].has_deriv = self._has_input_deriv
            request.outputs[0].has_deriv = training
            return self._workspace.plan(self._name, self._nnet, request)

        results = self._runner.forward((steps, samples), compile, {"input": frames}, seed)
        return results["output"].copy()
