"""Kaldi's computation cache: the optimizer's options, and then requests with their computations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.formats import fields
from nnetkit.computation.formats.kaldi_computation import read_computation, write_computation
from nnetkit.computation.formats.kaldi_request import read_request, write_request
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.request import ComputationRequest
from nnetkit.io.tokens import Reader, Writer

OPTIONS_TAG = "<NnetOptimizeOptions>"

# In the file's order. Older files lack some.
_OPTIONS = {
    f"<{name.title().replace('_', '')}>": name
    for name in (
        "optimize",
        "consolidate_model_update",
        "propagate_in_place",
        "backprop_in_place",
        "optimize_row_ops",
        "split_row_ops",
        "extend_matrices",
        "convert_addition",
        "remove_assignments",
        "allow_left_merge",
        "allow_right_merge",
        "initialize_undefined",
        "move_sizing_commands",
        "allocate_from_other",
        "min_deriv_time",
        "max_deriv_time",
        "max_deriv_time_relative",
        "snip_row_ops",
        "memory_compression_level",
    )
}


class Cache(NamedTuple):
    options: OptimizeOptions
    entries: Sequence[tuple[ComputationRequest, NnetComputation]]


def read_options(reader: Reader) -> OptimizeOptions:
    reader.expect(OPTIONS_TAG)
    options = OptimizeOptions()
    for tag, name in _OPTIONS.items():
        if reader.accept(tag):
            is_switch = isinstance(getattr(options, name), bool)
            setattr(options, name, reader.bool() if is_switch else reader.int())
    reader.expect("</NnetOptimizeOptions>")
    return options


def write_options(writer: Writer, options: OptimizeOptions) -> None:
    writer.token(OPTIONS_TAG)
    for tag, name in _OPTIONS.items():
        value = getattr(options, name)
        (fields.write_bool if isinstance(value, bool) else fields.write_int)(writer, tag, value)
    writer.token("</NnetOptimizeOptions>")


def read_cache(reader: Reader) -> Cache:
    options = read_options(reader)
    reader.expect("<ComputationCacheSize>")
    count = reader.count("the cache")
    reader.expect("<ComputationCache>")
    return Cache(options, [(read_request(reader), read_computation(reader)) for _ in range(count)])


def write_cache(writer: Writer, cache: Cache) -> None:
    write_options(writer, cache.options)
    fields.write_int(writer, "<ComputationCacheSize>", len(cache.entries))
    writer.token("<ComputationCache>")
    for request, computation in cache.entries:
        write_request(writer, request)
        write_computation(writer, computation)
