"""The pitch tools."""

import numpy as np

from nnetkit import TableWriter

COMMANDS = """\
compute-kaldi-pitch-feats --sample-frequency=8000 scp:wav.scp ark:out
compute-and-process-kaldi-pitch-feats --sample-frequency=8000 scp:wav.scp ark:out
process-kaldi-pitch-feats ark:pitch.ark ark:out
"""


def fill():
    with TableWriter("pitch.ark") as writer:
        writer["a1"] = np.linspace([0.1, 100], [0.9, 200], 20, dtype=np.float32)
