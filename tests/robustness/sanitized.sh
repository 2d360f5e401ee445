#!/usr/bin/env bash
# Fuzzes under the address and undefined-behaviour sanitizers, in a copy of the tree.
# Usage: sanitized.sh <scratch folder> [arguments of fuzz.py]
# Needs gcc, and a `python` with Cython, setuptools and nnetkit's dependencies.
set -euo pipefail
mkdir -p "${1:?usage: sanitized.sh <scratch folder> [arguments of fuzz.py]}"
copy=$(realpath "$1")
shift
cd "$(dirname "$0")/../.."
tar -c --exclude='*.so' --exclude=__pycache__ nnetkit tests setup.py pyproject.toml README.md |
  tar -x -C "$copy"
cd "$copy"

# Python's own flags include -fwrapv, which would hide signed overflow.
sanitizers='-fsanitize=address,undefined -fno-sanitize-recover=all -fno-wrapv'
NNETKIT_DEBUG_BUILD=1 CC=gcc CFLAGS=$sanitizers LDFLAGS=$sanitizers \
  python setup.py --quiet build_ext --inplace --parallel 1

# NumPy's arrays have guard zones. PYTHONMALLOC=malloc gives small objects some too, at half speed.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=1024
ASAN_OPTIONS+=:malloc_context_size=0:quarantine_size_mb=4
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
  OPENBLAS_NUM_THREADS=1 exec python -m tests.robustness.fuzz "$@"
