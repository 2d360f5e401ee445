"""From an NnetComputation to a Plan."""

from __future__ import annotations

from dataclasses import replace

from nnetkit.computation.computation import NnetComputation
from nnetkit.lowering.arena import place
from nnetkit.lowering.epilogues import fuse_epilogues
from nnetkit.lowering.forwarding import forward_copies
from nnetkit.lowering.hoisting import Hoister
from nnetkit.lowering.ivectors import multiply_repeated_rows_once
from nnetkit.lowering.liveness import remove_dead_writes
from nnetkit.lowering.pairs import FramePairing
from nnetkit.lowering.splitting import split_buffers
from nnetkit.lowering.stacking import stack_splices
from nnetkit.lowering.translate import CommandTranslator
from nnetkit.nnet.network import Nnet
from nnetkit.plan.plan import Plan, Section
from nnetkit.plan.views import Buffer


def lower(
    nnet: Nnet,
    computation: NnetComputation,
    fuse: bool = True,
    pairing: FramePairing | None = None,
    hoister: Hoister | None = None,
) -> Plan:
    """The plan of a checked computation: a forward section, and a backward one if it has any.

    With `pairing`, a frame's result has the same bits whatever else the plan computes.
    `hoister` is for inference, where there is no backward section.
    """
    translator = CommandTranslator(nnet, computation, pairing, hoister)
    translator.translate(computation.commands)
    buffers, sections = translator.builder.buffers, translator.builder.sections
    last = sections[-1]
    if len(sections) > 1 and not (last.primitives or last.inputs or last.outputs):
        sections.pop()
    return replace(finish(buffers, sections, fuse, hoister), fixed_pairs=pairing is not None)


def finish(
    buffers: list[Buffer],
    sections: list[Section],
    fuse: bool = True,
    hoister: Hoister | None = None,
) -> Plan:
    """Improve the primitives of sections that run in order, and lay out their memory."""
    if fuse:
        improve(buffers, sections, hoister)
    return Plan(buffers, sections, *place(buffers, sections))


def improve(buffers: list[Buffer], sections: list[Section], hoister: Hoister | None = None) -> None:
    for section in sections:
        stack_splices(buffers, section)
    forward_copies(sections)
    if hoister:
        hoister.hoist(buffers, sections[0])
    for section, dying in zip(sections, remove_dead_writes(buffers, sections)):
        fuse_epilogues(section, dying)
        multiply_repeated_rows_once(buffers, section)
    split_buffers(buffers, sections)
