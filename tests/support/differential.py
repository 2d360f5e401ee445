"""Runs one request in many ways, and says which pass is to blame if the results differ."""

from copy import copy
from dataclasses import replace

import numpy as np

from nnetkit.compiler.compile import compile_computation
from nnetkit.computation.checker import check_computation
from nnetkit.computation.options import OptimizeOptions
from nnetkit.optimize.pipeline import PASSES, optimize
from nnetkit.runtime.backends import make_backend
from tests.support.computer import Computer

PASS_OF_SWITCH = {
    **{switch: each.name for each in PASSES[1:] for switch in each.switches},
    "allow_left_merge": "VariableMerging",
    "allow_right_merge": "VariableMerging",
}
TOLERANCE = {"reference64": 1e-9, "cpu": 1e-3}


def without(options, *switches):
    return replace(options, **{name: type(getattr(options, name))() for name in switches})


def optimized(nnet, computation, options, check=True):
    result = copy(computation)
    optimize(nnet, result, options, check=check)
    return result


def random_data(nnet, request, seed=0):
    """Values for the inputs, and derivatives for the outputs that take one."""
    rng = np.random.default_rng(seed)

    def matrices(specs):
        shapes = {s.name: (s.indexes.size, nnet.node_dim(nnet.node_index(s.name))) for s in specs}
        return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    return matrices(request.inputs), matrices(s for s in request.outputs if s.has_deriv)


def results(nnet, computation, data, backend="reference64", fuse=True):
    return _run(Computer(nnet, computation, backend, fuse), data)


def _on(backend, computer):
    """The same plan on another back end, which saves lowering it again."""
    other = copy(computer)
    other.backend = make_backend(computer.nnet, backend)
    other.executable = other.backend.load(computer.plan)
    return other


def _run(computer, data):
    found = {f"the value of {name}": each for name, each in computer.forward(data[0]).items()}
    if data[1]:
        found |= {f"the derivative at {k}": v for k, v in computer.backward(data[1]).items()}
        found |= {f"the gradient of {'.'.join(k)}": v for k, v in computer.gradients.items()}
    return found


def difference(expected, found, tolerance):
    """The first result that differs, or nothing. An absent gradient is zero."""
    for name in sorted(expected.keys() | found.keys()):
        want, got = expected.get(name, 0.0), found.get(name, 0.0)
        error = np.abs(want - got).max()
        if not error <= tolerance * max(1.0, np.abs(want).max()):
            return f"{name} is off by {error:.3g}"
    return ""


class Trial:
    """The oracle is the unoptimized computation, unfused, in float64."""

    def __init__(self, nnet, request, options=None):
        self.nnet, self.request, self.options = nnet, request, options or OptimizeOptions()
        self.compiled = compile_computation(nnet, request)
        check_computation(nnet, self.compiled, request)
        self.data = random_data(nnet, request)
        self.plain = replace(self.options, optimize=False, memory_compression_level=0)
        self.expected = results(
            nnet, optimized(nnet, self.compiled, self.plain), self.data, fuse=False
        )

    def fault_of(self, computation, backend, fuse=True):
        found = results(self.nnet, computation, self.data, backend, fuse)
        return difference(self.expected, found, TOLERANCE[backend])

    def _culprit(self, options, backend):
        """The first pass that spoils the result when the passes are switched on in order."""
        for number, each in enumerate(PASSES):
            later = [switch for rest in PASSES[number + 1 :] for switch in rest.switches]
            computation = optimized(self.nnet, self.compiled, without(options, *later))
            if self.fault_of(computation, "reference64", fuse=False):
                return f"pass {each.name}"
        return "fusion" if self.fault_of(computation, "reference64") else f"back end {backend}"

    def run(self):
        """Raises AssertionError; a pass that breaks a rule of the checker is named by it."""
        settings = {"unoptimized": self.plain, "optimized": self.options}
        settings |= {f"{name} off": without(self.options, name) for name in PASS_OF_SWITCH}
        seen = set()
        for name, options in settings.items():
            computation = optimized(self.nnet, self.compiled, options, check=name == "optimized")
            identity = (*computation.commands, *computation.submatrices)
            if identity in seen:
                continue
            seen.add(identity)
            check_computation(self.nnet, computation, self.request, options.extend_min_proportion)
            reference = Computer(self.nnet, computation, "reference64")
            for backend, computer in (("reference64", reference), ("cpu", _on("cpu", reference))):
                if fault := difference(
                    self.expected, _run(computer, self.data), TOLERANCE[backend]
                ):
                    culprit = self._culprit(options, backend)
                    raise AssertionError(f"{name}, on {backend}: {fault}; blame {culprit}")

    def run_twice(self):
        once = optimized(self.nnet, self.compiled, self.options, check=False)
        twice = optimized(self.nnet, once, OptimizeOptions())
        fault = self.fault_of(twice, "reference64")
        assert not fault, f"optimized twice: {fault}"
