#!/usr/bin/env bash
# Times whole nnetkit commands beside Kaldi and other peers, and prints a table with a chart.
# It installs the peers itself. Set KALDI_BIN to use a Kaldi that you have. `--help` lists the jobs.
# With --gpu first, it tests the GPU back end and times it beside PyTorch; see docs/gpu.md.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
. "$here/../common/environment.sh"

python=${PYTHON:-python3}

imports() {
  PYTHONPATH=$nnetkit_root${PYTHONPATH:+:$PYTHONPATH} "$python" -c "import $1" 2>/dev/null
}

can_run_checkout() {
  if imports 'Cython, setuptools'; then # only what has changed is built
    (cd "$nnetkit_root" && "$python" setup.py --quiet build_ext --inplace >&2) || exit
  fi
  imports nnetkit.backends.cpu._engine
}

# A Python that has all the packages is used as it is, so that no network is needed.
prepare_for_gpu() {
  local modules='numpy, yaml, tqdm, pytest' extras=test-core
  if [[ ! " $* " =~ \ (--device[=\ ]cpu|--help|-h)\  ]]; then
    modules+=', cupy' extras+=,gpu
    if ! imports cupy && ! imports 'ctypes; ctypes.CDLL("libcuda.so.1")'; then
      echo "ERROR (benchmark) there is no NVIDIA driver (libcuda.so.1); check nvidia-smi" >&2
      exit 1
    fi
  fi
  if imports "$modules" && can_run_checkout; then
    export PYTHONPATH=$nnetkit_root${PYTHONPATH:+:$PYTHONPATH}
  else
    install_nnetkit "$extras"
    python=python
  fi
}

if [ "${1:-}" = --gpu ]; then
  shift
  prepare_for_gpu "$@"
  exec "$python" -u "$here/gpu.py" "$@"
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
