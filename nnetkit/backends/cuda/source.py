"""The kernels' source, as one text for NVRTC."""

from __future__ import annotations

from pathlib import Path

OPTIONS = ("--std=c++17",)

_FILES = (
    "common",
    "products",
    "elements",
    "rows",
    "sums",
    "attention",
    "lstm",
    "graphs",
    "pieces",
    "updates",
)


def kernel_source() -> str:
    folder = Path(__file__).with_name("kernels")
    paths = [folder / f"{name}.cu" for name in _FILES]
    return "".join(f'#line 1 "{path.name}"\n{path.read_text()}' for path in paths)
