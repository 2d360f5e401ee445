"""Options that choose an objective and a device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nnetkit.base.errors import located
from nnetkit.base.options import option
from nnetkit.io.files import input_name
from nnetkit.nnet.network import Nnet
from nnetkit.train.objectives.frames import FrameObjective
from nnetkit.train.objectives.objective import Objective

if TYPE_CHECKING:
    from nnetkit.train.objectives.chain import ChainOptions


@dataclass
class ObjectiveOptions:
    objective: str = option(
        "frames",
        "frames is each output node's own, linear or quadratic; ctc is for nnet-get-ctc-egs",
        choices=("frames", "ctc"),
    )

    def make(self, nnet: Nnet) -> Objective:
        if self.objective == "frames":
            return FrameObjective(nnet)
        from nnetkit.train.objectives.ctc import CtcObjective

        return CtcObjective(nnet)


def chain_objectives(rxfilename: str, options: ChainOptions) -> Callable[[Nnet], Objective]:
    from nnetkit.fst.acceptor_file import load_acceptor
    from nnetkit.train.objectives.chain import ChainObjective
    from nnetkit.train.objectives.graph_sums import Denominator

    graph = load_acceptor(rxfilename)
    with located(input_name(rxfilename)):
        denominator = Denominator(graph)
    return lambda nnet: ChainObjective(nnet, denominator, options)
