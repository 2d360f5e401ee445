from nnetkit.base.arrays import FloatArray, IntArray

_Graph = tuple[IntArray, IntArray, IntArray, FloatArray, FloatArray]

SEQUENCES_AT_ONCE: int

def denominator(
    in_starts: IntArray,
    in_arcs: IntArray,
    out_starts: IntArray,
    out_arcs: IntArray,
    initial: FloatArray,
    leak: float,
    scores: FloatArray,
    deriv: FloatArray | None,
    sequences: int,
    weight: float,
    first: int,
) -> float: ...
def bundle(
    graph: _Graph,
    sequence_of: IntArray,
    starts: IntArray,
    lengths: IntArray,
    first: int,
    scores: FloatArray,
    posteriors: FloatArray | None,
    sequences: int,
    weight: float,
) -> float: ...
def aligned(
    graph: _Graph, scores: FloatArray, posteriors: FloatArray | None, sequences: int, weight: float
) -> float | None: ...
