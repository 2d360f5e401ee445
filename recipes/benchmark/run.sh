#!/usr/bin/env bash
# Times whole nnetkit commands beside Kaldi and other peers, and prints a table with a chart.
# It installs the peers itself. Set KALDI_BIN to use a Kaldi that you have. `--help` lists the jobs.
# With --gpu first, it tests the GPU back end and times it beside PyTorch; see docs/gpu.md.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
. "$here/../common/environment.sh"

python=${PYTHON:-python3}

# missing PYTHON MODULE...: prints those that it lacks. Importing them would take seconds.
missing() {
  "$1" -c 'import importlib.util as u, sys; print(*(m for m in sys.argv[1:] if not u.find_spec(m)))' "${@:2}"
}

# A Python that has all the packages is used as it is, so that no network is needed.
prepare_for_gpu() {
  local modules=(numpy yaml tqdm webencodings pytest Cython setuptools) extras=test-core lacking
  if [ -d "$nnetkit_root/../packages/webencodings" ]; then # from pack.sh
    export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$nnetkit_root/../packages
  fi
  if [[ ! " $* " =~ \ --device[=\ ]cpu\  ]]; then
    modules+=(cupy) extras+=,gpu
    if [ -n "$(missing "$python" cupy)" ] &&
      ! "$python" -c 'import ctypes; ctypes.CDLL("libcuda.so.1")' 2>/dev/null; then
      echo "ERROR (benchmark) there is no NVIDIA driver (libcuda.so.1); check nvidia-smi" >&2
      exit 1
    fi
  fi
  if [ -z "${TORCH_PYTHON:-}" ] && [ -z "$(missing "$python" torch)" ]; then
    export TORCH_PYTHON=$python
  fi
  lacking=$(missing "$python" "${modules[@]}")
  if [ -n "$lacking" ]; then
    echo "$python lacks $lacking" >&2
    if PIP_RETRIES=1 install_nnetkit "$extras"; then
      python=python
    else
      echo "WARNING (benchmark) nothing can be installed, so steps that need $lacking will fail" >&2
    fi
  fi
  # PyTorch pins its own CUDA libraries, so it gets an environment of its own.
  if [ -z "${TORCH_PYTHON:-}" ]; then
    export TORCH_PYTHON=$here/exp/torch/bin/python
    [ -x "$TORCH_PYTHON" ] || "$python" -m venv "$here/exp/torch" || true
    "$TORCH_PYTHON" -m pip install --quiet --retries=1 numpy torch ||
      echo "WARNING (benchmark) PyTorch cannot be installed, so the twins will fail" >&2
  fi
}

if [ "${1:-}" = --gpu ]; then
  shift
  [[ " $* " =~ \ (--help|-h)\  ]] || prepare_for_gpu "$@"
  exec "$python" "$here/gpu.py" "$@"
fi

install_nnetkit benchmark

# install_kaldi VARIABLE BLAS: points the variable to a Kaldi on that BLAS, unless it is set.
install_kaldi() {
  local folder=$here/exp/kaldi-$2
  [ -z "${!1:-}" ] || return 0
  export "$1=$folder/bin"
  [ ! -x "$folder/bin/nnet3-compute" ] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "ERROR (benchmark) Kaldi is needed: set $1, or install micromamba" >&2
    exit 1
  fi
  micromamba create -q -y -p "$folder" -c conda-forge 'kaldi=5.5.1172=cpu*' "libblas=*=*$2"
}

install_kaldi KALDI_BIN openblas
if [[ " $* " == *" intel "* ]]; then
  install_kaldi KALDI_MKL_BIN mkl
  python -m pip install --quiet openvino
fi

exec python "$here/benchmark.py" "$@"
