"""From an NnetComputation to a fused plan in one arena."""
