#!/usr/bin/env bash
# Makes this folder's files. Run it here, with Kaldi's programs and a Python with NumPy on PATH.
set -euo pipefail
python - > feats.txt <<'PYTHON'
import numpy as np

random = np.random.default_rng(0)
centres = 3 * random.normal(size=(4, 3))
for key, n_frames in {"a1": 47, "a2": 30, "b1": 61, "b2": 1}.items():
    frames = centres[random.integers(4, size=n_frames)] + random.normal(size=(n_frames, 3))
    print(key, "[", *("\n" + " ".join(f"{x:.2f}" for x in row) for row in frames), "]")
PYTHON
printf 'a a1 a2\nb b1 b2\n' > spk2utt
printf -- '--left-context=1\n--right-context=1\n' > splice.conf
printf -- '--cmn-window=20\n--speaker-frames=10\n--global-frames=5\n' > cmvn.conf
printf -- '--%s\n' cmvn-config=cmvn.conf splice-config=splice.conf lda-matrix=final.mat \
  global-cmvn-stats=global.stats diag-ubm=final.dubm ivector-extractor=final.ie \
  max-remembered-frames=25 > extractor.conf

spliced='ark:splice-feats --config=splice.conf ark:feats.txt ark:- |'
reduced="$spliced transform-feats final.mat ark:- ark:- |"
compute-cmvn-stats ark:feats.txt global.stats
est-pca --dim=4 --normalize-mean=true "$spliced" final.mat
gmm-global-init-from-feats --num-gauss=6 --num-iters=4 "$reduced" final.dubm
gmm-global-to-fgmm final.dubm - | ivector-extractor-init --ivector-dim=3 --use-weights=false - final.ie
gmm-global-get-post final.dubm "$reduced" ark:- |
  ivector-extractor-acc-stats final.ie "$reduced" ark:- - |
  ivector-extractor-est --gaussian-min-count=1 final.ie - final.ie

compute-vad --vad-energy-threshold=0 --vad-frames-context=1 ark:feats.txt ark:vad.ark
apply-cmvn-online --config=cmvn.conf --norm-vars --spk2utt=ark:spk2utt global.stats \
  ark:feats.txt ark:online-cmvn.ark
extract() { ivector-extract-online2 --config=extractor.conf "${@:2}" ark:spk2utt ark:feats.txt "ark:$1.ark"; }
extract plain
extract repeat --repeat --ivector-period=7
extract limited --max-count=1 --online-cmvn-iextractor
extract greedy --greedy-ivector-extractor
extract weighted --frame-weights-rspecifier=ark:vad.ark
