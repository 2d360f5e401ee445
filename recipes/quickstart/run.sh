#!/usr/bin/env bash
# A whole experiment with no download: it makes noisy Morse audio, trains an Append TDNN on it,
# decodes new audio, and shows what the optimizer saves. It installs nnetkit if need be.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
dir=$here/exp  # where everything goes
stage=0        # 0 makes the audio, 1 trains, 2 decodes, 3 compares the optimizer's settings
messages=900   # training messages, of one or two words
epochs=6       # passes over them
restart=false  # true discards a model that was trained with other options
. "$here/../common/parse_options.sh"
[ $# -eq 0 ] || fail "unexpected argument '$1'; --help lists the options"
plain_paths dir
. "$here/../common/path.sh"
. "$here/../common/cmd.sh"
mkdir -p "$dir/log"

if [ "$stage" -le 0 ]; then
  echo "== Making Morse audio in $dir/data"
  python3 "$here/make_morse.py" --count "$messages" --seed 1 "$dir/data/train"
  python3 "$here/make_morse.py" --count 100 --seed 2 --first "hello world" "$dir/data/test"
fi

if [ "$stage" -le 1 ]; then
  echo "== Training"
  nnet-train-recipe --print-args=false --restart="$restart" --cmd="$train_cmd" --nj=1 \
    --train.epochs="$epochs" "$nnetkit_root/conf/morse.yaml" "$dir/data/train" "$dir/model"
fi

if [ "$stage" -le 2 ]; then
  echo "== Decoding 100 new messages"
  {
    nnet-compile --frame-subsampling-factor=3 "$dir/model/final.raw" - |
      nnet-optimize - "$dir/program" &&
      compute-fbank-feats --config="$dir/model/fbank.conf" "scp:$dir/data/test/wav.scp" ark:- |
      nnet-run "$dir/program" ark:- ark:- |
        nnet-ctc-decode "$dir/model/units.txt" ark:- "ark,t:$dir/hyp.txt"
  } 2>"$dir/log/decode.log" || fail "$(grep -m 1 ERROR "$dir/log/decode.log")"
  echo "Sent:  $(head -n 1 "$dir/data/test/text" | cut -d ' ' -f 2-)"
  echo "Heard: $(head -n 1 "$dir/hyp.txt" | cut -d ' ' -f 2-)"
  compute-wer --print-args=false "ark:$dir/data/test/text" "ark:$dir/hyp.txt"
fi

if [ "$stage" -le 3 ]; then
  echo "== What the optimizer does to a training step of this network"
  nnet-compile --print-args=false --verbose=-1 --training --num-sequences=8 --num-frames=450 \
    --frame-subsampling-factor=3 "$dir/model/final.raw" "$dir/training.program"
  nnet-optimize "$dir/training.program" "$dir/optimized.program" 2>"$dir/log/optimize.log" ||
    fail "$(grep -m 1 ERROR "$dir/log/optimize.log")"
  nnet-show --print-args=false --format=passes "$dir/optimized.program" |
    grep -E '^(MatrixExtender|In all)' | sed 's/; at this step.*//'
  echo "Arena bytes are the memory of a run here, and peak bytes that of a run in Kaldi."
fi
