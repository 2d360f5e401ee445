"""Says what a file really is from its first bytes, for error messages."""

from __future__ import annotations

import re

HEAD_BYTES = 512
LFS_POINTER = b"version https://git-lfs."  # it would pass for text, or for a table

_FILES = [
    (rb"(RIFF|RIFX|RF64)....WAVE", "WAV audio"),
    (rb"fLaC", "FLAC audio"),
    (rb"OggS", "Ogg audio"),
    (rb"ID3[\x02-\x04]", "MP3 audio"),
    (rb"\0...ftyp", "MP4 audio"),
    (rb"\x1a\x45\xdf\xa3", "WebM audio"),
    (rb"#!AMR", "AMR audio"),
    (rb"FORM....AIF", "AIFF audio"),
    (rb"caff\0\x01", "CAF audio"),
    (rb"\.snd\0", "Sun audio"),
    (rb"riff\x2e\x91\xcf\x11", "Wave64 audio"),
    (rb"wvpk|TTA1|MAC .\x0f|MPCK|\.SoX|Creative Voice File|ajkg", "encoded audio"),
    (rb"RIFF....AVI |FLV\x01|\0\0\x01\xba|\0...(moov|mdat|wide)", "a video with audio"),
    (rb"G[\0-\x5f].[\x10-\x3f].{184}G...{185}G", "an MPEG stream with audio"),
    (rb"\x30\x26\xb2\x75\x8e\x66", "WMA audio"),
    (rb"#EXTM3U|ffconcat |\[playlist\]|(<\?xml[^>]*>\s*)?<MPD", "a playlist (name its files)"),
    (rb"NIST_1A\n", "SPHERE audio"),
    (rb"\x1f\x8b", "gzip data (read it through a pipe: 'gunzip -c FILE |')"),
    (rb"PK\x03\x04", "a zip file"),
    (rb"\x93NUMPY", "a NumPy file"),
    (rb"\x89HDF", "an HDF5 file"),
    (rb"\xd6\xfd\xb2\x7e....vector....(compact)?lattice", "a lattice"),
    (rb"\xd6\xfd\xb2\x7e", "an OpenFst graph"),
    (rb"version https://git-lfs", "a Git LFS pointer (run 'git lfs pull' to get the file)"),
    (rb"\s*<(!DOCTYPE|!doctype|html)", "a web page (a download failed?)"),
    (rb"\xff\xfe|\xfe\xff", "UTF-16 text (convert it to UTF-8)"),
]
_OBJECTS = [
    (rb"\0B[FD]M |\0BCM[23]? |\s*\[[ \r]*\n", "a matrix"),
    (rb"\0B[FD]V |\s*\[ [-\d][^\n]*\]", "a vector"),
    (rb"\0BSM |rows=\d", "a sparse matrix"),
    (rb"(\0B)?<Nnet3Eg>", "an nnet3 training example"),
    (rb"(\0B)?<Nnet3ChainEg>", "a chain training example"),
    (rb"(\0B)?<NnetExample>", "an nnet2 training example"),
    (rb"(\0B)?<Nnet3>", "an nnet3 network"),
    (rb"(\0B)?<Nnet>", "an nnet1 or nnet2 network"),
    (rb"(\0B)?<TransitionModel>", "an acoustic model"),
    (rb"(\0B)?<(Diag|Full)GMM", "a GMM"),
    (rb"(\0B)?<IvectorExtractor>", "an i-vector extractor"),
    (rb"(\0B)?<NnetkitProgram>", "a program"),
    (rb"(\0B)?<NnetkitSeq2Seq>", "an encoder-decoder model, which nnet-translate runs"),
    (rb"(\0B)?<NnetkitTrainingState>", "a training state, which --read-state takes"),
    (rb"(\0B)?<NnetOptimizeOptions>", "a Kaldi computation cache"),
    (rb"(\0B)?ContextDependency ", "a decision tree"),
    (rb"\0B\x04....\x04....\x04....\x04....\x04", "an integer vector or a posterior"),
    (rb"\0B\x04", "an integer or an integer vector"),
]
_SCRIPT_LINE = rb"[ \t]*[^\r\n\0]*(:\d+(\[[\d:,]*\])?|\||\.(wav|flac|sph|mat|ark))[ \t\r]*(\n|$)"


def _first_match(patterns: list[tuple[bytes, str]], head: bytes) -> str | None:
    return next((name for pattern, name in patterns if re.match(pattern, head, re.DOTALL)), None)


def identify_value(head: bytes) -> str | None:
    """What a single object or file is, or None."""
    return _first_match(_FILES, head) or _first_match(_OBJECTS, head)


def identify(head: bytes) -> str | None:
    """A phrase such as 'FLAC audio' or 'an archive (its first entry is a matrix)', or None."""
    head = head[:HEAD_BYTES]
    if not head:
        return "empty"
    if single := identify_value(head):
        return single
    key = re.match(rb"[^\s\0]+[ \t]", head)
    if key is None:
        return None
    if value := identify_value(head[key.end() :]):
        return f"an archive (its first entry is {value})"
    return "a script (scp) file" if re.match(_SCRIPT_LINE, head[key.end() :]) else None
