from __future__ import annotations

from nnetkit.cli.features._pitch import compute_pitch
from nnetkit.cli.tool import tool
from nnetkit.features.pitch.options import PitchOptions


@tool(
    usage="<wav-rspecifier> <features-wspecifier>",
    example="compute-kaldi-pitch-feats --max-f0=500 scp:wav.scp ark:pitch.ark",
    arguments=2,
    options=[PitchOptions],
)
def main(arguments: list[str], options: PitchOptions) -> None:
    """Track the pitch of audio.

    Each frame gets its NCCF, which is near 1 where there is a voice, and its pitch in Hz.
    process-kaldi-pitch-feats makes a network's input of these.
    """
    compute_pitch(arguments, options)
