#!/usr/bin/env bash
# Installs nnetkit into .venv and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
. recipes/common/environment.sh
install_nnetkit test || {
  echo "Some optional packages cannot be installed here, so their tests will skip" >&2
  install_nnetkit test-core
}
python -m pytest "$@"
