#!/usr/bin/env bash
# Trains a digits model that has never heard one speaker, fine-tunes it on a few of his recordings,
# and scores his test strings with both. `run.sh --stop-stage 0` makes the data.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
dir=$here/exp     # the folder of run.sh
speaker=nicolas   # who is held out
takes=5           # how many of his takes of each digit to fine-tune on
stage=1           # 1 trains without him, 2 fine-tunes, 3 decodes
epochs=15         # of the training without him
config=           # its experiment, instead of conf/digits.yaml
finetune_config=  # the fine-tuning, instead of conf/digits_finetune.yaml
restart=false     # true discards a model that was fine-tuned with other options
. "$here/../common/parse_options.sh"
[ $# -eq 0 ] || fail "unexpected argument '$1'; --help lists the options"
plain_paths dir config finetune_config
. "$here/../common/path.sh"
. "$here/../common/cmd.sh"
train=$dir/data/train strings=$dir/data/strings out=$dir/finetune-$speaker
[ -f "$train/utt2spk" ] || fail "$train is missing; run.sh --stop-stage 0 makes it"
cut -d ' ' -f 2 "$train/utt2spk" | grep -xF -- "$speaker" >/dev/null ||
  fail "$train has no speaker '$speaker'"

# subset <from> <to> <condition>: awk's condition on a line of utt2spk, where his are in take order.
subset() {
  mkdir -p "$2"
  awk -v speaker="$speaker" -v count=$((10 * takes)) "$3" "$1/utt2spk" >"$2/utt2spk"
  for table in wav.scp text; do
    awk 'NR == FNR { kept[$1]; next } $1 in kept' "$2/utt2spk" "$1/$table" >"$2/$table"
  done
}
subset "$train" "$out/others" '$2 != speaker'
subset "$train" "$out/own" '$2 == speaker && seen++ < count'
subset "$strings" "$out/strings" '$2 == speaker'

if [ "$stage" -le 1 ]; then
  nnet-train-recipe --cmd="$train_cmd" --train.epochs="$epochs" --train.average-epochs=2 \
    "${config:-$nnetkit_root/conf/digits.yaml}" "$out/others" "$out/base"
fi

if [ "$stage" -le 2 ]; then
  nnet-train-recipe --cmd="$train_cmd" --restart="$restart" --init.model="$out/base/final.raw" \
    "${finetune_config:-$nnetkit_root/conf/digits_finetune.yaml}" "$out/own" "$out/tuned"
fi

for model in base tuned; do
  echo "== $speaker with $out/$model"
  "$here/../common/decode.sh" --cmd "$decode_cmd" "$out/$model" "$out/strings" "$out/hyp-$model.txt"
done
