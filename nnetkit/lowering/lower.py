"""From an NnetComputation to a Plan."""

from __future__ import annotations

from nnetkit.computation.computation import NnetComputation
from nnetkit.lowering.arena import place
from nnetkit.lowering.epilogues import fuse_epilogues
from nnetkit.lowering.forwarding import forward_copies
from nnetkit.lowering.liveness import remove_dead_writes
from nnetkit.lowering.translate import Translator
from nnetkit.nnet.network import Nnet
from nnetkit.plan.plan import Plan, Section
from nnetkit.plan.views import Buffer


def lower(nnet: Nnet, computation: NnetComputation, fuse: bool = True) -> Plan:
    """The plan of a checked computation: a forward section, and a backward one if it has any."""
    translator = Translator(nnet, computation)
    translator.translate(computation.commands)
    buffers, sections = translator.builder.buffers, translator.builder.sections
    last = sections[-1]
    if len(sections) > 1 and not (last.primitives or last.inputs or last.outputs):
        sections.pop()
    return finish(buffers, sections, fuse)


def finish(buffers: list[Buffer], sections: list[Section], fuse: bool = True) -> Plan:
    """Improve the primitives of sections that run in order, and lay out their memory."""
    if fuse:
        forward_copies(sections)
        for section, dying in zip(sections, remove_dead_writes(buffers, sections)):
            fuse_epilogues(section, dying)
    return Plan(buffers, sections, *place(buffers, sections))
