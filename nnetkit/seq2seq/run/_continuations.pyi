from nnetkit.base.arrays import FloatArray, IntArray

def best_continuations(
    log_probs: FloatArray, samples: IntArray, ray_scores: FloatArray, beam: int
) -> tuple[FloatArray, IntArray, IntArray] | None: ...
