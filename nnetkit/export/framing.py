"""What stands around the network in an exported graph: edge padding, and a stream's counters."""

from __future__ import annotations

import math
from typing import NamedTuple

from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.context import network_context
from nnetkit.compiler.looped import StreamLayout, stream_layout
from nnetkit.export.graph import FLOAT, INT64, OnnxGraph
from nnetkit.export.network import CarriedState, NetworkEvaluator
from nnetkit.export.nodes import NodeValues, ReadAt
from nnetkit.export.timeline import Grid, Timeline
from nnetkit.nnet.network import Nnet

_COUNTER_LIMIT = 2**23  # float32 counts exactly up to twice this


class Framed(NamedTuple):
    """A graph from `input` and perhaps `ivector` to `output`."""

    graph: OnnxGraph
    carried: list[CarriedState]
    lookahead: int = 0
    end_input: bool = False  # whether it also takes `padding_frames`


def _input_grid(timeline: Timeline) -> Grid:
    grid = timeline.grids.get((timeline.nnet.node_index("input"), 0))
    if grid is None:
        raise NnetkitError("cannot export a network whose output does not read 'input'")
    return grid


def _over_utterance(g: OnnxGraph, timeline: Timeline, context: tuple[int, int], frames: str) -> str:
    last_frame = g("Sub", g.height(frames), 1)
    last_output = _rounded_down(g, last_frame, timeline.step)
    network = NetworkEvaluator(g, timeline, last_output, g.constant(0))
    times = network.times(ReadAt(_input_grid(timeline), 0))
    inside = g("Equal", times, g("Clip", times, -context[0], g("Add", last_output, context[1])))
    padded = g("Gather", frames, g("Clip", times, 0, last_frame))
    return network.compute(NodeValues(padded, g.column(inside)))


def whole_utterance(nnet: Nnet, step: int) -> Framed:
    g, context = OnnxGraph(), network_context(nnet)
    output = _over_utterance(g, Timeline(nnet, step, context, False), context, "input")
    g("Identity", output, named="output")
    return Framed(g, [])


def embedding(nnet: Nnet, min_frames: int) -> Framed:
    """The output at t=0, with no padding but that of a short input."""
    g = OnnxGraph()
    count = g.height("input")
    length = g("Max", count, min_frames)
    rows = g("Sub", g("Range", 0, length, 1), g("Div", g("Sub", length, count), 2))
    padded = g("Gather", "input", g("Clip", rows, 0, g("Sub", count, 1)))
    output = _over_utterance(g, Timeline(nnet, 1, (0, 0), False), (0, 0), padded)
    g("Gather", output, [0], named="output")
    return Framed(g, [])


def stream(nnet: Nnet, step: int, end_input: bool) -> Framed:
    """Takes any number of frames, and gives the outputs that they complete.

    Zeros are the start state: the first run puts copies of its first frame in front. Frames short
    of a whole step wait in a state. Each run computes one more step, so no tensor is empty.

    With `end_input`, `padding_frames` says how many of the frames so far lie past the end.
    """
    g, layout = OnnxGraph(), stream_layout(nnet, 1, step)
    timeline = Timeline(nnet, step, (0, 0), True)
    grid, dim = _input_grid(timeline), nnet.node_dim(nnet.node_index("input"))
    # Enough frames before time 0 to fill every state, in whole steps.
    earliest = min(each.start for each in timeline.grids.values())
    lead_in = layout.left + grid.last - earliest + step
    lead_in += -(lead_in + grid.first) % step
    # nnet-compute's input ends with the context of the last output. Whether a frame is within
    # that is known only a step later.
    delay = step if end_input and step > 1 else 0

    seen = _scalar(g, "frames_seen")
    total = g("Add", seen, g.height("input"))
    # This run's part of the lead-in and the frames, in whole steps. The first starts at 0.
    before, after = g("Mul", g("Min", seen, 1), g("Add", seen, lead_in)), g("Add", total, lead_in)
    begin, end = _rounded_down(g, before, step), _rounded_down(g, after, step)
    origin = g("Sub", begin, lead_in + grid.first + delay)
    network = NetworkEvaluator(g, timeline, g("Sub", end, begin), origin)

    carried, frames = [CarriedState("frames_seen", "frames_seen.next", 1, 1, False)], "input"
    waiting = step - 1 + delay
    if waiting:
        frames = g.concat(["waiting_frames", "input"], 0)
        kept = g("Identity", g.rows(frames, -waiting), named="waiting_frames.next")
        carried.append(CarriedState("waiting_frames", kept, waiting, dim, False))
    times = network.times(ReadAt(grid, 0))
    rows = g("Sub", g("Clip", times, 0, g("Sub", total, 1)), g("Sub", seen, waiting))
    inside = g("GreaterOrEqual", times, -layout.left)
    if end_input:
        inside = g("And", inside, _before_the_end(g, times, total, layout))
    output = network.compute(NodeValues(g("Gather", frames, rows), g.column(inside)))
    first_real = g("Unsqueeze", g("Div", g("Max", g("Neg", origin), 0), step), [0])
    g("Slice", output, first_real, [-1], [0], named="output")
    _count_frames(g, nnet, step, total)
    return Framed(g, carried + network.carried, max(grid.last, 0) + delay, end_input)


def _scalar(g: OnnxGraph, name: str) -> str:
    """The integer in a float input of 1 x 1."""
    return g("Cast", g("Reshape", name, []), to=INT64)


def _rounded_down(g: OnnxGraph, value: str, step: int) -> str:
    return g("Sub", value, g("Mod", value, step))


def _before_the_end(g: OnnxGraph, times: str, total: str, layout: StreamLayout) -> str:
    """Which times nnet-compute would have an input for: all, until the utterance has ended."""
    padding = _scalar(g, "padding_frames")
    last_frame = g("Sub", g("Sub", total, padding), 1)
    last_output = _rounded_down(g, last_frame, layout.subsampling)
    is_needed = g("LessOrEqual", times, g("Add", last_output, layout.required_right))
    return g("Or", g("Equal", padding, 0), is_needed)


def _count_frames(g: OnnxGraph, nnet: Nnet, step: int, total: str) -> None:
    """Store the count as a float. Before that loses precision, it goes back by whole periods."""
    names = ("input_period", "output_period")
    periods = (getattr(each, name, 1) for each in nnet.components for name in names)
    unit = math.lcm(step, nnet.modulus, *periods)
    earlier = g("Sub", total, _COUNTER_LIMIT // 2 // unit * unit)
    counter = g("Where", g("Greater", total, _COUNTER_LIMIT), earlier, total)
    g("Reshape", g("Cast", counter, to=FLOAT), [1, 1], named="frames_seen.next")
