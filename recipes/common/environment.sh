# Source this to get the tools on PATH. It installs the checkout into its own .venv the first
# time, and again when the native code changes. `extras` names the optional parts to install.

nnetkit_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

install_nnetkit() {
  local extras=${1:-} environment=$nnetkit_root/.venv stamp
  stamp=$environment/installed-${extras:-core}
  [ -x "$environment/bin/python" ] || "${PYTHON:-python3}" -m venv "$environment"
  if [ ! -e "$stamp" ] || [ -n "$(find "$nnetkit_root"/{setup.py,pyproject.toml,nnetkit} \
    \( -name '*.pyx' -o -name '*.pxd' -o -name '*.[ch]' -o -name '*.hpp' \
    -o -name '*.toml' -o -name setup.py \) -newer "$stamp")" ]; then
    echo "Installing nnetkit into $environment" >&2
    "$environment/bin/python" -m pip install --quiet --editable "$nnetkit_root${extras:+[$extras]}" ||
      return
    "$environment/bin/python" -m compileall -q "$nnetkit_root/nnetkit"  # tools start faster
    touch "$stamp"
  fi
  export PATH=$nnetkit_root/bin:$environment/bin:$PATH
}
