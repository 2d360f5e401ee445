#!/usr/bin/env bash
# Trains a CNN-TDNN-F with CTC on takes 5-49 of the Free Spoken Digit Dataset (CC BY-SA 4.0), and
# scores connected strings of takes 0-4. The words go to DIR/hyp-strings.txt.
# A run that was stopped resumes when it is started again.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
corpus=         # a folder with recordings/ and perhaps strings-test.txt; else it is downloaded
url=https://github.com/Jakobovski/free-spoken-digit-dataset/archive/26eb9aaf.tar.gz  # from here
dir=$here/exp   # where everything goes
stage=0         # 0 prepares the data, 1 trains, 2 decodes
stop_stage=2    # the last stage to run
score_on=test   # dev is for choosing settings: it trains on takes 15-49 and scores takes 5-14
model=ctc       # or chain, with phones and a graph; or attention, an encoder and decoder
config=         # the experiment, instead of conf/digits.yaml, digits_chain.yaml or translate_digits.yaml
train_options=  # more options for the trainer, as "--train.epochs=20 --train.jobs=2"
nj=0            # jobs for features and decoding; 0 is one for each core
. "$here/../common/parse_options.sh"
[ $# -eq 0 ] || fail "unexpected argument '$1'; --help lists the options"
plain_paths corpus dir config
[[ $score_on =~ ^(test|dev)$ ]] || fail "bad value '$score_on' for --score-on: expected test or dev"
[[ $model =~ ^(ctc|chain|attention)$ ]] ||
  fail "bad value '$model' for --model: expected ctc, chain or attention"
[ "$model" != chain ] || nnetkit_extras=graph
. "$here/../common/path.sh"
. "$here/../common/cmd.sh"

runs() { [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ]; }

if runs 0; then
  [ -z "$corpus" ] || url=
  python3 "$here/prepare_data.py" --url="$url" --score-on="$score_on" \
    -- "${corpus:-$dir/download}" "$dir/data"
fi

if [ "$model" = attention ]; then
  features() {
    compute-fbank-feats --config="$nnetkit_root/conf/digits_fbank.conf" "scp:$1/wav.scp" ark:-
  }
  if runs 1; then
    features "$dir/data/train" >"$dir/data/train/feats.ark"
    nnet-seq-train $train_options "${config:-$nnetkit_root/conf/translate_digits.yaml}" \
      "ark:$dir/data/train/feats.ark" "$dir/data/train/text" "$dir/attention"
  fi
  if runs 2; then
    for set in isolated strings; do
      echo "== $dir/hyp-$set.txt"
      features "$dir/data/$set" |
        nnet-translate "$dir/attention/final.model" ark:- "$dir/hyp-$set.txt"
      compute-wer --print-args=false "ark:$dir/data/$set/text" "ark:$dir/hyp-$set.txt"
    done
  fi
  exit
fi

experiment=digits.yaml model_option=--task=ctc
[ "$model" != chain ] || experiment=digits_chain.yaml model_option=--lexicon=$here/lexicon.txt

if runs 1; then
  nnet-train-recipe --cmd="$train_cmd" --nj="$nj" "$model_option" $train_options \
    "${config:-$nnetkit_root/conf/$experiment}" "$dir/data/train" "$dir/model"
fi

if runs 2; then
  for set in isolated strings; do
    echo "== $dir/hyp-$set.txt"
    "$here/../common/decode.sh" --cmd "$decode_cmd" --nj "$nj" \
      "$dir/model" "$dir/data/$set" "$dir/hyp-$set.txt"
  done
fi
