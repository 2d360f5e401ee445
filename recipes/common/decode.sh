#!/usr/bin/env bash
# Decodes a data folder with a model of nnet-train-recipe, and prints the error rates.
# Usage: decode.sh [options] <exp-dir> <data-dir> <hypotheses-out>
set -euo pipefail
cmd=nnet-jobs  # runs the jobs
nj=1           # how many jobs
beam_size=8    # prefixes that the search keeps
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 3 ] || fail "expected <exp-dir> <data-dir> <hypotheses-out>"
exp=$1 data=$2 hypotheses=$3

for file in "$exp/final.raw" "$data/wav.scp"; do
  [ -f "$file" ] || fail "$file is missing"
done
type=fbank && [ -f "$exp/fbank.conf" ] || type=mfcc
[ -f "$exp/$type.conf" ] || fail "$exp was trained on existing features; use nnet-ctc-decode"

work=$exp/decode/$(basename "$(cd "$data" && pwd)")
rm -rf "$work" && mkdir -p "$work"
nnet-compile --frame-subsampling-factor="$(cat "$exp/frame_subsampling_factor")" \
  "$exp/final.raw" - 2>"$work/compile.log" |
  nnet-optimize - "$work/program" 2>"$work/optimize.log" ||
  fail "$(grep -h ^ERROR "$work"/{compile,optimize}.log | head -n 1)"

table=$data/wav.scp && [ ! -f "$data/segments" ] || table=$data/segments
lines=$(grep -c '[^[:space:]]' "$table") || fail "$table is empty"
nj=$((nj < lines ? nj : lines))
for job in $(seq "$nj"); do
  grep '[^[:space:]]' "$table" |
    sed -n "$(((job - 1) * lines / nj + 1)),$((job * lines / nj))p" >"$work/part.$job"
done

# The job is a script, so that no path has to survive the quoting of $cmd.
{
  echo 'set -euo pipefail'
  printf 'exp=%q data=%q work=%q type=%q beam_size=%q\n' "$exp" "$data" "$work" "$type" "$beam_size"
  cat <<'SCRIPT'
if [ -f "$data/segments" ]; then
  extract-segments "scp:$data/wav.scp" "$work/part.$1" ark:- |
    "compute-$type-feats" --config="$exp/$type.conf" ark:- ark:-
else
  "compute-$type-feats" --config="$exp/$type.conf" "scp:$work/part.$1" ark:-
fi |
  nnet-run "$work/program" ark:- ark:- |
  nnet-ctc-decode --beam-size="$beam_size" "$exp/units.txt" ark:- "ark,t:$work/hyp.$1"
SCRIPT
} >"$work/job.sh"
$cmd JOB=1:"$nj" "$work/decode.JOB.log" bash "$work/job.sh" JOB

for job in $(seq "$nj"); do cat "$work/hyp.$job"; done >"$work/hyp"
mv "$work/hyp" "$hypotheses"
if [ -f "$data/text" ]; then
  compute-wer --print-args=false --mode=all "ark:$data/text" "ark:$hypotheses" | tee "$work/wer"
fi
