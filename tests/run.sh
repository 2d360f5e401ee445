#!/usr/bin/env bash
# Installs nnetkit into .venv and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
. recipes/common/environment.sh
install_nnetkit test
python -m pytest "$@"
