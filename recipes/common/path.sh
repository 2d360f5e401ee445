# Source this to get the tools on PATH. An active environment that has nnetkit is used as it is.
# Otherwise the checkout is installed into its own .venv, with the extras in $nnetkit_extras.

. "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

if command -v nnetkit >/dev/null && python3 -c 'import numpy, yaml' 2>/dev/null &&
  [ "$(command -v python3)" != "$nnetkit_root/.venv/bin/python3" ] &&
  nnetkit nnet-run --help >/dev/null 2>&1; then
  :
else
  install_nnetkit "${nnetkit_extras:-}"
fi
