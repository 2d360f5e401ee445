#!/usr/bin/env bash
# Makes this folder's files. Run it here, with Kaldi's programs and a Python with NumPy on PATH.
set -euo pipefail
python - <<'PYTHON'
import wave
import numpy as np

# A faint hum, and three loud stretches of a voice that glides, in a little noise.
time = np.arange(14321) / 8000
phase = 2 * np.pi * np.cumsum(170 + 70 * np.sin(5 * time)) / 8000
voice = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 7))
loudness = 150 + 4000 * np.sin(10 * time - 2.5).clip(0) * (time > 0.25)
samples = voice * loudness + 100 * np.random.default_rng(0).normal(size=len(time))
with wave.open("voice.wav", "wb") as file:
    file.setparams((1, 2, 8000, 0, "NONE", ""))
    file.writeframes(samples.astype("<i2"))
PYTHON
while read -r name command; do
  $command --sample-frequency=8000 "scp:echo $name voice.wav |" ark:-
done < cases.txt > kaldi.ark
