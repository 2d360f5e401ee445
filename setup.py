"""Builds the extensions and lists the commands; pyproject.toml has the rest."""

import os
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# NNETKIT_DEBUG_BUILD=1 turns on Cython's bounds checks, and turns off the C optimizer.
DEBUG = os.environ.get("NNETKIT_DEBUG_BUILD") == "1"


def extension(source: str) -> Extension:
    """A .pyx file, with the C files in the `native` folder beside it that it names.

    Those called build_*.c are compiled by themselves, since each picks its own instruction set.
    A file that starts with `# distutils: language = c++` is C++17.
    """
    native = os.path.join(os.path.dirname(source), "native")
    builds = sorted(glob(os.path.join(native, "build_*.c")))
    level = "-O2" if builds else "-O3"  # these are vectorized by hand; -O3 only builds slower
    is_cpp = Path(source).read_text().startswith("# distutils: language = c++")
    flags = ["-fno-math-errno", *(["-O0", "-g1"] if DEBUG else [level, "-g0"])]
    return Extension(
        source.removesuffix(".pyx").replace(os.sep, "."),
        [source, *builds],
        include_dirs=[native, os.path.join("nnetkit", "fst", "native")],
        depends=sorted(glob(os.path.join(native, "*"))),
        extra_compile_args=[*flags, "-std=c++17"] if is_cpp else flags,
    )


# A tool is a module in a group under cli/: copy-feats is tables/copy_feats.py.
tools = [Path(path).stem.replace("_", "-") for path in sorted(glob("nnetkit/cli/*/[!_]*.py"))]

setup(
    ext_modules=cythonize(
        [extension(source) for source in sorted(glob("nnetkit/**/*.pyx", recursive=True))],
        build_dir="build",
        compiler_directives={"language_level": 3, "boundscheck": DEBUG, "wraparound": False},
    ),
    entry_points={
        "console_scripts": [f"{name} = nnetkit.cli.main:main" for name in ["nnetkit", *tools]]
    },
    options={"build_ext": {"parallel": os.cpu_count()}},
)
