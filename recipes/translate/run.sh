#!/usr/bin/env bash
# Trains German to English on Multi30k, writes DIR/final.model, prints BLEU on the validation and
# test sets, and draws one attention map. Text is lower-cased and tokenized, as in the corpus.
# A run that was stopped resumes when it is started again.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
corpus=                # a folder with train, val and the test set, as NAME.lc.norm.tok.{de,en}
dir=$here/exp          # where everything goes
stage=0                # 0 trains, 1 translates and scores
test=test_2016_flickr  # the test set; val is for choosing settings, and scores nothing else
beam=5                 # hypotheses that the search keeps
config=                # the experiment, instead of conf/translate.yaml
train_options=         # more options for nnet-seq-train, as "--train.epochs=20"
. "$here/../common/parse_options.sh"
[ $# -eq 0 ] || fail "unexpected argument '$1'; --help lists the options"
plain_paths corpus dir config
[ -n "$corpus" ] || fail "--corpus is needed: the folder data/task1/tok of github.com/multi30k/dataset"

text() { echo "$corpus/$1.lc.norm.tok.$2"; }

sets=(val)
[ "$test" = val ] || sets+=("$test")
for set in train "${sets[@]}"; do
  for language in de en; do
    [ -f "$(text "$set" $language)" ] || fail "$(text "$set" $language) is missing"
  done
done

nnetkit_extras=translate
. "$here/../common/path.sh"
python3 -c 'import sacrebleu, sentencepiece' 2>/dev/null || install_nnetkit translate

if [ "$stage" -le 0 ]; then
  nnet-seq-train --valid-source="$(text val de)" --valid-target="$(text val en)" $train_options \
    "${config:-$nnetkit_root/conf/translate.yaml}" "$(text train de)" "$(text train en)" "$dir"
fi

for set in "${sets[@]}"; do
  nnet-translate --beam="$beam" "$dir/final.model" "$(text "$set" de)" "$dir/$set.en"
done
nnet-translate --print-args=false --beam="$beam" --attention="$dir/attention.svg" \
  "$dir/final.model" <(head -n 1 "$(text val de)") - 2>"$dir/attention.log" ||
  fail "$(grep ^ERROR "$dir/attention.log")"
echo "Its attention map is $dir/attention.svg"
for set in "${sets[@]}"; do
  score=$(python3 -m sacrebleu "$(text "$set" en)" -i "$dir/$set.en" -tok none --force -b -w 2)
  echo "BLEU on $set: $score"
done | tee "$dir/bleu.txt"
