#!/usr/bin/env bash
# Makes the files here with the OpenFst programs of Kaldi's conda package, which must be on PATH
# (and its lib/fst on LD_LIBRARY_PATH). The transitions are those of tests/support/toy_recognizer.py.
set -euo pipefail
cd "$(dirname "$0")"
trap 'rm -f relabel words.txt' EXIT

# low is L, high is H, and "both" is L H. Label 7 tells "low high" from "both".
fstcompile <<END | fstarcsort --sort_type=olabel |
0 1 2 0 0.7
1 1 1 0 0.1
1 0 8 0
0 2 4 0 0.5
2 2 3 0 0.1
2 0 7 2
2 3 6 4 0.2
0 3 6 3 0.5
3 3 5 0 0.1
3 0 8 0
0
END
  fstconvert --fst_type=olabel_lookahead --save_relabel_opairs=relabel > HCLr.fst
printf '7\n8\n' > disambig_tid.int
printf '<eps> 0\n<s> 9\nlow 2\nhigh 3\nboth 4\n' |
  awk 'NR == FNR { new[$1] = $2; next } { print $1, ($2 in new) ? new[$2] : $2 }' relabel - > words.txt

# A trigram model. State 0 is the sentence start, 1 has no history, and 4 is "low high".
fstcompile --acceptor --isymbols=words.txt --keep_isymbols <<END | fstarcsort > G.fst
0 1 <eps> 0.9
0 2 low 0.4
1 2 low 1.2
1 3 high 1.1
1 1 both 1.6
1 2.3
2 1 <eps> 0.3
2 4 high 0.6
2 2 low 1.5
3 1 <eps> -0.1
3 1 both 0.8
3 1.0
4 3 <eps> 0.2
4 2 low 0.1
4 0.5
END
fstsymbols --osymbols=words.txt G.fst G.fst
fstconvert --fst_type=ngram G.fst > Gr.fst
fstconvert --fst_type=vector Gr.fst > G.fst
fstcompose HCLr.fst Gr.fst | fstrmsymbols disambig_tid.int |
  fstconvert --fst_type=const --fst_align - HCLG.fst
