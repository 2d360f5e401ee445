"""The benchmark's networks in PyTorch, and the training of the TDNN-F. gpu_measure.py runs it.

    gpu_twins.py JOB INPUT.npz OUTPUT.npz DEVICE PRECISION ROUNDS

It needs only NumPy and PyTorch. Activations are frames x sequences x columns, and a layer gives
only the frames that later ones need. On a GPU, inference is also timed as one CUDA graph.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_BYPASS, _EPSILON = 0.66, 1e-3
_HALVES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def spliced(x: Tensor, count: int, hop: int = 1) -> list[Tensor]:
    return [x[n * hop : len(x) - (count - 1 - n) * hop] for n in range(count)]


class Twin:
    def __init__(self, tensors: dict[str, Tensor], training: bool = False) -> None:
        self.tensors, self.training = tensors, training
        # On the host, since a capture cannot read the device.
        self.warm_up = 0 if training else tensors["warm_up"].item()  # steps before the outputs
        self.spans = [] if training else tensors["spans"].tolist()  # the frames that are pooled

    def linear(self, name: str, *parts: Tensor) -> Tensor:
        """Narrow parts are joined, and wide ones are read where they lie."""
        weights, bias = self.tensors[f"{name}.weights"], self.tensors.get(f"{name}.bias")
        if len(parts) == 1:
            return functional.linear(parts[0], weights, bias)
        if parts[0].shape[2] < len(weights):
            return functional.linear(torch.cat(parts, 2), weights, bias)
        blocks = weights.chunk(len(parts), 1)
        total = functional.linear(parts[0].flatten(0, 1), blocks[0], bias)
        for part, block in zip(parts[1:], blocks[1:]):
            total = torch.addmm(total, part.flatten(0, 1), block.T)
        return total.unflatten(0, parts[0].shape[:2])

    def norm(self, name: str, x: Tensor) -> Tensor:
        if not self.training:
            return torch.addcmul(self.tensors[f"{name}.offset"], x, self.tensors[f"{name}.scale"])
        rows = functional.batch_norm(x.flatten(0, 1), None, None, training=True, eps=_EPSILON)
        return rows.view(x.shape)

    def layer(self, name: str, *parts: Tensor, norm: str = "batchnorm") -> Tensor:
        return self.norm(f"{name}.{norm}", self.linear(f"{name}.affine", *parts).relu())

    def tdnnf(self, x: Tensor) -> Tensor:
        x = self.layer("tdnn1", *spliced(x, 3))
        for number in range(2, 14):
            name = f"tdnnf{number}"
            if number == 4:  # from here on, every third frame
                thirds = [x[first::3] for first in range(3)]
                narrow = [self.linear(f"{name}.linear", *thirds[n : n + 2]) for n in (0, 1)]
                x = thirds[1]
            elif number == 5:
                narrow = [self.linear(f"{name}.linear", x)]
            else:
                narrow, x = spliced(self.linear(f"{name}.linear", *spliced(x, 2)), 2), x[1:-1]
            x = torch.add(self.layer(name, *narrow), x, alpha=_BYPASS)
        x = self.layer("prefinal", self.linear("prefinal-l", x), norm="batchnorm1")
        x = self.norm("prefinal.batchnorm2", self.linear("prefinal.linear", x))
        return self.linear("output.affine", x)

    def recurrence(self, name: str, x: Tensor) -> Tensor:
        """With peepholes, which cuDNN's LSTM lacks."""
        weights, peepholes = (self.tensors[f"{name}.{n}.weights"] for n in ("W_all", "lstm_nonlin"))
        forward, back = weights[:, : x.shape[2]], weights[:, x.shape[2] :]
        cell, fed = (x.new_zeros(x.shape[1], each.shape[1]) for each in (peepholes, back))
        outputs = []
        for gates in functional.linear(x, forward, self.tensors[f"{name}.W_all.bias"]):
            i, f, g, o = torch.addmm(gates, fed, back.T).chunk(4, 1)
            kept = torch.addcmul(f, cell, peepholes[1]).sigmoid() * cell
            cell = torch.addcmul(kept, torch.addcmul(i, cell, peepholes[0]).sigmoid(), g.tanh())
            output = torch.addcmul(o, cell, peepholes[2]).sigmoid() * cell.tanh()
            outputs.append(self.linear(f"{name}.W_rp", output))
            fed = outputs[-1][:, : back.shape[1]]
        return torch.stack(outputs)

    def lstm(self, x: Tensor) -> Tensor:
        x = self.layer("tdnn1", *spliced(x, 5))
        x = self.recurrence("lstm1", self.layer("tdnn2", *(x[first::3] for first in range(3))))
        x = self.recurrence("lstm2", self.layer("tdnn3", *spliced(x, 3)))
        x = self.recurrence("lstm3", self.layer("tdnn4", *spliced(x, 3)))
        return self.linear("output.affine", x[self.warm_up :])

    def xvector(self, x: Tensor) -> Tensor:
        for number, splice in enumerate([(5, 1), (3, 2), (3, 3), (1, 1), (1, 1)], 1):
            x = self.layer(f"tdnn{number}", *spliced(x, *splice))
        moments = [torch.var_mean(x[start:end], 0, correction=0) for start, end in self.spans]
        variance, mean = map(torch.stack, zip(*moments))
        pooled = torch.cat([mean, variance.clamp(min=1e-10).sqrt()], 2)
        return self.linear("output.affine", self.layer("tdnn6", pooled))


def best_seconds(work: Callable[[], object], rounds: int, device: str) -> float:
    times = []
    for _ in range(rounds + 1):  # the first warms up
        start = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


@torch.no_grad()
def infer(job: str, tensors: dict[str, Tensor], device: str, precision: str, rounds: int) -> dict:
    """`index` lays the features out in sequences, and `rows` picks outputs to compare."""
    if precision in _HALVES:
        tensors = {
            name: values.to(_HALVES[precision]) if values.is_floating_point() else values
            for name, values in tensors.items()
        }
    twin = Twin(tensors)

    def run() -> Tensor:
        return getattr(twin, job)(tensors["features"][tensors["index"]])

    output, seconds = run(), {"eager": best_seconds(run, rounds, device)}
    if device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = run()
        seconds["graph"] = best_seconds(graph.replay, rounds, device)
    return {**seconds, "output": output.flatten(0, 1)[tensors["rows"]].float().cpu()}


def train(tensors: dict[str, Tensor], device: str, rounds: int) -> dict:
    """Cross-entropy with Adam. Each step takes its minibatch from the host, as ours does."""
    features, labels = tensors.pop("features").cpu(), tensors.pop("labels").cpu()
    names = [name for name in tensors if name.endswith((".weights", ".bias"))]
    trained = [tensors[name].requires_grad_() for name in names]
    twin, optimizer = Twin(tensors, True), torch.optim.Adam(trained, 1e-4, fused=device == "cuda")
    scores = []

    def step() -> None:
        optimizer.zero_grad()
        logits = twin.tdnnf(features.to(device)).flatten(0, 1)
        loss = functional.cross_entropy(logits, labels.to(device).flatten(), reduction="sum")
        loss.backward()
        optimizer.step()
        scores.append(-loss.item() / len(logits))

    return {"eager": best_seconds(step, rounds, device), "output": scores[:2]}


def main() -> None:
    job, source, target, device, precision, rounds = sys.argv[1:]
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    tensors = {name: torch.from_numpy(each).to(device) for name, each in np.load(source).items()}
    if job == "training":
        np.savez(target, **train(tensors, device, int(rounds)))
    else:
        np.savez(target, **infer(job, tensors, device, precision, int(rounds)))


if __name__ == "__main__":
    main()
