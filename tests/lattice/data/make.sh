#!/bin/sh
# Kaldi's copies of typed.txt in each form. Needs Kaldi's lattice-copy on the PATH.
set -e
lattice-copy ark:typed.txt ark:compact.ark
lattice-copy ark:typed.txt ark,t:compact.txt
lattice-copy --write-compact=false ark:typed.txt ark:frames.ark
lattice-copy --write-compact=false ark:typed.txt ark,t:frames.txt
lattice-copy ark:frames.ark ark,t:joined.txt
