# Source this to get the tools on PATH. An active environment that has nnetkit is used as it is.
# Otherwise the checkout is installed into its own .venv, with the extras in $nnetkit_extras.

. "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

if ! { python3 -c 'import numpy' && nnetkit nnet-run --help; } >/dev/null 2>&1; then
  install_nnetkit "${nnetkit_extras:-}"
fi
