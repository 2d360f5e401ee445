from __future__ import annotations

from nnetkit.cli.features._pitch import compute_pitch
from nnetkit.cli.tool import tool
from nnetkit.features.pitch.options import PitchOptions, ProcessPitchOptions


@tool(
    usage="<wav-rspecifier> <features-wspecifier>",
    example="compute-and-process-kaldi-pitch-feats --frames-per-chunk=10 "
    "--simulate-first-pass-online=true scp:wav.scp ark:pitch.ark",
    arguments=2,
    options=[PitchOptions, ProcessPitchOptions],
)
def main(arguments: list[str], options: PitchOptions, processing: ProcessPitchOptions) -> None:
    """Track pitch and make features of it, also as a live decoder would."""
    compute_pitch(arguments, options, processing)
