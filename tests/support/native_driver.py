"""Runs a Case through tests/backends/native/driver.c, for builds that Python cannot load."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from nnetkit.plan import primitives as prim
from nnetkit.plan.views import Role, View

ROOT = Path(__file__).resolve().parents[2]
NATIVE = ROOT / "nnetkit/backends/cpu/native"
STEP_VIEWS = 7  # as in engine.h
VARIANTS = ("op", "axis", "kind", "log", "transposed", "scatter", "mix")


def build_driver(folder, compiler, *flags):
    def compile_one(source):
        target = folder / f"{source.stem}.o"
        common = ["-fno-math-errno", "-Wall", "-Werror", f"-I{NATIVE}"]
        subprocess.run([compiler, *flags, *common, "-c", source, "-o", target], check=True)
        return target

    sources = [*NATIVE.glob("build_*.c"), ROOT / "tests/backends/native/driver.c"]
    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(compile_one, sources))
    subprocess.run([compiler, *flags, *objects, "-lm", "-o", folder / "driver"], check=True)
    return folder / "driver"


def driver_results(case, command):
    """What `case.results` gives, from the driver's command line."""
    buffers = case.builder.buffers
    matrices = [
        case.tensor_of(each.owner, each.name).reshape(each[:2])
        if each.role == Role.PARAMETER
        else case.contents.get(View(n, 0, each.rows, 0, each.cols), np.zeros(each[:2], np.float32))
        for n, each in enumerate(buffers)
    ]
    primitives = case.builder.sections[0].primitives
    message = [_numbers(len(matrices)), *(_numbers(m.nbytes) + m.tobytes() for m in matrices)]
    message += [_numbers(len(primitives)), *(_step(each, buffers) for each in primitives)]
    done = subprocess.run(list(map(str, command)), input=b"".join(message), capture_output=True)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode()
    after = np.split(np.frombuffer(done.stdout, np.float32), np.cumsum([m.size for m in matrices]))
    return {v.buffer: after[v.buffer].reshape(v.rows, v.cols) for v in case.contents}


def _numbers(*values):
    return np.array(values, np.float64).tobytes()


def _index(index):
    return _numbers(-1) if index is None else _numbers(index.size) + np.int32(index).tobytes()


def _view(view, buffers):
    if not isinstance(view, View):
        return _numbers(*[0] * 7)
    stride = buffers[view.buffer].cols
    start = view.row * stride + view.col if view.height else 0
    shape = view.height, view.cols, view.blocks
    return _numbers(view.buffer, *shape, start, view.step * stride, view.hop)


def _step(p, buffers):
    fields = p._asdict()
    index, segments = fields.get("index", fields.get("ranges")), fields.get("segments", ())
    if type(p) is prim.Product:
        bypass, index = p.bypass or (None, None)
        operands = [p.weights, p.bias, p.scale, p.offset, bypass]
    else:
        operands = fields.get("operands") or [x for x in p[1:] if x is None or type(x) is View]
    operands = [*operands, *[None] * STEP_VIEWS][:STEP_VIEWS]
    head = _numbers(
        prim.Primitive.__args__.index(type(p)),
        sum(fields.get(name, 0) for name in VARIANTS),
        *(fields.get(name, 0) for name in ("accumulate", "relu", "alpha", "bypass_scale")),
        *(each if type(each) is float else 0 for each in operands[:3]),
        fields.get("limit", 0),
        len(segments),
    )
    parts = [head, *(_view(each, buffers) for each in [p.out, *operands]), _index(index)]
    parts.append(_index(fields.get("pairs")))
    for (view, picks), col in segments:
        parts += [_view(view, buffers), _index(picks), _numbers(col)]
    return b"".join(parts)
