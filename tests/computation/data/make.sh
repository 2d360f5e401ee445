#!/usr/bin/env bash
# Remakes Kaldi's files here; its programs must be on PATH. The frozen programs are not remade:
# they show that files of each format version stay readable.
set -euo pipefail
cd "$(dirname "$0")"
nnet3-init model.config model.raw
features='ark:printf "a [\n 1 2\n -1 0.5\n 0 -2\n 3 1 ]\nb [\n 0 1\n 2 2\n -1 -1\n 0.5 1 ]\n" |'
targets='ark:printf "a [ 0 1 ] [ 1 1 ] [ 1 1 ] [ 0 1 ]\nb [ 1 1 ] [ 1 1 ] [ 0 1 ] [ 0 1 ]\n" |'
nnet3-get-egs --num-pdfs=2 --left-context=2 --right-context=0 --num-frames=4 --compress=false \
    "$features" "$targets" ark:- | nnet3-merge-egs --minibatch-size=2 ark:- ark:egs.ark
train() { nnet3-train --use-gpu=no "$@" model.raw ark:egs.ark /dev/null; }
train --optimization.optimize=false --write-cache=unoptimized.cache
train --write-cache=default.cache
train --write-cache=default.txt --binary-write-cache=false
