#!/usr/bin/env bash
# Trains a chain model from nothing on CMU's AN4 (github.com/cmusphinx/an4), with its dictionary,
# and scores the test set with its language model. The model's folder is DIR/model.
# A run that was stopped resumes when it is started again.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
corpus=         # a copy of that repository: the folder with etc/ and wav/
dir=$here/exp   # where everything goes
stage=0         # 0 prepares the data, 1 trains, 2 decodes
stop_stage=2    # the last stage to run
score_on=test   # dev is for choosing settings: it holds out a fifth of the training speakers
config=         # the experiment, instead of conf/an4.yaml
train_options=  # more options for the trainer, as "--train.epochs=20"
nj=0            # jobs for features and decoding; 0 is one for each core
. "$here/../common/parse_options.sh"
[ $# -eq 0 ] || fail "unexpected argument '$1'; --help lists the options"
plain_paths corpus dir config
[ -n "$corpus" ] || fail "--corpus must name a copy of github.com/cmusphinx/an4"
[[ $score_on =~ ^(test|dev)$ ]] || fail "bad value '$score_on' for --score-on: expected test or dev"
nnetkit_extras=graph
. "$here/../common/path.sh"
. "$here/../common/cmd.sh"

runs() { [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ]; }

if runs 0; then
  python3 "$here/prepare_data.py" --score-on="$score_on" -- "$corpus" "$dir/data"
fi

if runs 1; then
  nnet-train-recipe --cmd="$train_cmd" --nj="$nj" \
    --lexicon="$dir/data/lexicon.txt" --lm="$corpus/etc/an4.lm" $train_options \
    "${config:-$nnetkit_root/conf/an4.yaml}" "$dir/data/train" "$dir/model"
fi

if runs 2; then
  echo "== $dir/hyp-$score_on.txt"
  "$here/../common/decode.sh" --cmd "$decode_cmd" --nj "$nj" \
    "$dir/model" "$dir/data/$score_on" "$dir/hyp-$score_on.txt"
fi
