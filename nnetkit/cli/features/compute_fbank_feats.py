from __future__ import annotations

from nnetkit.cli.features._spectral import AudioOptions, compute_features
from nnetkit.cli.tool import tool
from nnetkit.features.spectral import Fbank, FbankOptions
from nnetkit.io.htk_sphinx import HTK_C0, HTK_ENERGY, HTK_FBANK


@tool(
    usage="<wav-rspecifier> <features-wspecifier>",
    example="compute-fbank-feats --num-mel-bins=40 scp:wav.scp ark:feats.ark",
    arguments=2,
    options=[FbankOptions, AudioOptions],
)
def main(arguments: list[str], fbank: FbankOptions, audio: AudioOptions) -> None:
    """Compute mel filterbank features from audio."""
    htk_kind = HTK_FBANK | (HTK_ENERGY if fbank.use_energy else HTK_C0)
    compute_features(arguments, audio, Fbank(fbank), htk_kind)
