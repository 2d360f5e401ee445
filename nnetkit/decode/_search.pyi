from typing import Any

from numpy.typing import NDArray

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.fst.fst import Fst, ReachSets

class WholeGraph:
    def __init__(self, fst: Fst) -> None: ...

class Lexicon:
    def __init__(self, hcl: Fst, reach: ReachSets, is_epsilon: NDArray[Any]) -> None: ...

class ComposedGraph:
    def __init__(self, lexicon: Lexicon, grammar: Fst) -> None: ...

class Search:
    def __init__(
        self,
        graph: WholeGraph | ComposedGraph,
        pdf_of_label: NDArray[Any],
        num_pdfs: int,
        options: Any,
        lattice_beam: float,
    ) -> None: ...
    def accept(self, scores: FloatArray) -> bool: ...
    def final_relative_cost(self) -> float: ...
    def best_path(
        self, at_end: bool
    ) -> tuple[list[int], list[int], IntArray, float, bool] | None: ...
    def lattice(self, at_end: bool, arc_type: Any) -> tuple[NDArray[Any], FloatArray] | None: ...
