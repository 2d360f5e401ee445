#!/usr/bin/env bash
# Packs this checkout, and Kaldi's recorded cases if they are there, for a GPU machine that has no
# network. See docs/gpu.md.
#
# Usage: pack.sh [<archive.tar.gz> [<shared-folder>]]
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
archive=${1:-$root/recipes/benchmark/exp/nnetkit-gpu.tar.gz}
shared=${2:-$root/../shared}

if [[ $archive == -* ]] || [ $# -gt 2 ]; then
  sed -n '2,5s/^# \?//p' "$0"
  exit 1
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/nnetkit" "$(dirname "$archive")"
git -C "$root" ls-files -z --cached --others --exclude-standard |
  tar -C "$root" --null --ignore-failed-read --files-from=- -cf - | tar -C "$stage/nnetkit" -xf -

# The small dependencies that a machine with CuPy and PyTorch may still lack. They run on any Python.
"${PYTHON:-python3}" -m pip install --quiet --no-compile --no-deps --target="$stage/packages" \
  tqdm webencodings

if [ -d "$shared/kaldi-cases" ]; then
  mkdir "$stage/shared"
  tar -C "$shared" -chf - --mode=u+w tools/conformance kaldi-cases/{core,training,chain} |
    tar -C "$stage/shared" -xf -
elif [ $# -eq 2 ]; then
  echo "ERROR (pack) $shared has no kaldi-cases" >&2
  exit 1
else
  echo "WARNING (pack) $shared has no kaldi-cases, so the run will skip them" >&2
fi

(cd "$stage" && tar -czf - -- *) >"$archive.part"
mv "$archive.part" "$archive"
du -h "$archive"
echo "There, run: tar -xzf $(basename "$archive") && nnetkit/recipes/benchmark/run.sh --gpu --out=results"
