from typing import Any

from numpy.typing import NDArray

def find_records(
    data: Any, most: int, head: int, count_bytes: int, item: int, tail: int
) -> tuple[NDArray[Any], int]: ...
def index_vector_states(data: Any, starts: NDArray[Any], states: Any) -> None: ...
def check_arcs(states: Any, arc_bytes: Any, arc_step: int) -> tuple[int, int]: ...
def number_distinct(data: Any, starts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]: ...
def fill_ngram_arcs(
    child_starts: NDArray[Any],
    context_words: NDArray[Any],
    backoff_costs: NDArray[Any],
    future_starts: NDArray[Any],
    future_words: NDArray[Any],
    future_costs: NDArray[Any],
    arcs: Any,
) -> None: ...
