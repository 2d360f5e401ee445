from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.arrays import single_precision
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Skip, Tally
from nnetkit.cli.tool import tool
from nnetkit.features.segments import TO_THE_END, SegmentsLine, read_segments
from nnetkit.io.audio import WAVE, Wave
from nnetkit.io.files import input_name
from nnetkit.io.tables import RandomAccessReader, TableWriter


@dataclass
class Options:
    min_segment_length: float = option(0.1, "Skip segments that are shorter than this, in seconds")
    max_overshoot: float = option(
        0.5, "Seconds that a segment may run past its recording and be cut; further, it is skipped"
    )


def cut(wave: Wave, segment: SegmentsLine, options: Options) -> Wave:
    start, end, length = segment.start, segment.end, single_precision(wave.duration)
    if start < 0 or (end <= start and end != TO_THE_END):
        raise Skip(f"it runs from {start:g} to {end:g} seconds")
    if start > length or end > single_precision(length + single_precision(options.max_overshoot)):
        raise Skip(f"{start:g} to {end:g} seconds is outside its recording of {length:g}")
    end = length if end == TO_THE_END else min(end, length)
    if end - start < single_precision(options.min_segment_length):
        raise Skip(f"its {end - start:g} seconds are less than --min-segment-length")
    channels, channel = len(wave.samples), segment.channel or 0
    if segment.channel is None and channels > 1:
        raise NnetkitError(f"the recording has {channels} channels; name one in a fifth column")
    if channel >= channels:
        raise Skip(f"channel {channel} counts from 0, and its recording has {channels}")
    first, last = (int(time * wave.rate + 0.5) for time in (start, end))
    return Wave(wave.samples[channel : channel + 1, first:last], wave.rate)


@tool(
    usage="<wav-rspecifier> <segments-rxfilename> <wav-wspecifier>",
    example="extract-segments scp:wav.scp segments ark:- | compute-mfcc-feats ark:- ark:feats.ark",
    arguments=3,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Cut recordings into utterances.

    Each line of the segments file is 'utterance recording start end [channel]'. Times are in
    seconds, and an end of -1 is the end of the recording.
    """
    source, segments, target = arguments
    with RandomAccessReader(source, WAVE) as recordings, TableWriter(target, WAVE) as writer:
        tally = Tally(input_name(segments))
        for segment in log.progress(read_segments(segments)):
            with tally.entry(segment.key):
                wave = recordings.get(segment.recording)
                if wave is None:
                    raise Skip(f"{recordings.name} has no recording {quoted(segment.recording)}")
                writer.write(segment.key, cut(wave, segment, options))
        tally.finish(may_be_empty=True)
