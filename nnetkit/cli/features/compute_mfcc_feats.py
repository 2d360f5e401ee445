from __future__ import annotations

from nnetkit.cli.features._spectral import AudioOptions, compute_features
from nnetkit.cli.tool import tool
from nnetkit.features.spectral import Mfcc, MfccOptions
from nnetkit.io.htk_sphinx import HTK_C0, HTK_ENERGY, HTK_MFCC


@tool(
    usage="<wav-rspecifier> <features-wspecifier>",
    example="compute-mfcc-feats --config=conf/mfcc.conf scp:wav.scp ark:feats.ark",
    arguments=2,
    options=[MfccOptions, AudioOptions],
)
def main(arguments: list[str], mfcc: MfccOptions, audio: AudioOptions) -> None:
    """Compute mel-frequency cepstral coefficients from audio."""
    htk_kind = HTK_MFCC | (HTK_ENERGY if mfcc.use_energy else HTK_C0)
    compute_features(arguments, audio, Mfcc(mfcc), htk_kind)
