"""From one segment of a loop to a Plan."""

from __future__ import annotations

from dataclasses import replace

from nnetkit.computation.commands import Command
from nnetkit.computation.computation import NnetComputation
from nnetkit.lowering.hoisting import Hoister
from nnetkit.lowering.joining import join_buffers
from nnetkit.lowering.lower import finish
from nnetkit.lowering.pairs import FramePairing
from nnetkit.lowering.translate import CommandTranslator
from nnetkit.nnet.network import Nnet
from nnetkit.plan.plan import Plan


def state_name(matrix: int) -> str:
    """No node has a space in its name."""
    return f"state {matrix}"


def lower_segment(
    nnet: Nnet,
    computation: NnetComputation,
    commands: list[Command],
    taken: list[int],
    given: list[int],
    pairing: FramePairing,
    hoister: Hoister,
) -> Plan:
    """The matrices that the segment takes and gives are inputs and outputs."""
    translator = CommandTranslator(nnet, computation, pairing, hoister)
    buffers, section = translator.builder.buffers, translator.builder.sections[0]
    section.inputs.update({state_name(matrix): translator.fresh(matrix) for matrix in taken})
    translator.translate(commands)
    section.outputs.update({state_name(matrix): translator.bound[matrix] for matrix in given})
    join_buffers(buffers, section)
    return replace(finish(buffers, [section], hoister=hoister), fixed_pairs=True)
