#!/usr/bin/env bash
# Transcribes a data folder, and prints the error rates if it has a text.
# Usage: decode.sh [options] <model-dir> <data-dir> <hypotheses-out>
set -euo pipefail
cmd=nnet-jobs  # runs the job
nj=0           # its threads; 0 is all the cores here, or one in a queue
beam_size=8    # prefixes that the search of a CTC model keeps
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 3 ] || fail "expected <model-dir> <data-dir> <hypotheses-out>"
model=$1 data=$2 hypotheses=$3
[ "$nj" -gt 0 ] || [ "$cmd" = nnet-jobs ] || [ "$cmd" = run.pl ] || nj=1

transcribe() {
  set -- nnet-transcribe --num-threads="$nj" --beam-size="$beam_size" -- "$model"
  if [ -f "$data/segments" ]; then
    extract-segments scp:/dev/fd/3 - ark:- 3<"$data/wav.scp" <"$data/segments" | "$@" ark:-
  else
    "$@" scp:/dev/fd/3 3<"$data/wav.scp"
  fi
}

[ -f "$data/wav.scp" ] || fail "$data/wav.scp is missing"
# $cmd reads its arguments as shell code, so the users' paths reach the job inside a script.
work=$(mktemp -d decode.XXXXXX)
trap 'rm -rf "$work"' EXIT
{
  declare -p model data nj beam_size
  declare -f transcribe
  echo "set -o pipefail; transcribe >$work/hyp"
} >"$work/job.sh"
$cmd --num-threads "$((nj ? nj : 1))" "$work/log" bash "$work/job.sh" || {
  grep -h ^ERROR "$work/log" >&2 || cat "$work/log" >&2
  exit 1
}
grep ^WARNING "$work/log" >&2 || true
mv -- "$work/hyp" "$hypotheses"
[ -f "$data/text" ] || exit 0

# compute-wer compares bytes, as Kaldi's does, so both sides get the same Unicode form first.
composed() {
  python3 -I -c 'import sys, unicodedata
text = sys.stdin.buffer.read().decode("utf-8", "surrogateescape")
sys.stdout.buffer.write(unicodedata.normalize("NFC", text).encode("utf-8", "surrogateescape"))'
}
composed <"$data/text" >"$work/text"
composed <"$hypotheses" | compute-wer --print-args=false --mode=all "ark:$work/text" ark:-
