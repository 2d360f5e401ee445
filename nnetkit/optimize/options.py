"""The optimizer's options, which live with the files that record them."""

from nnetkit.computation.options import OptimizeOptions

__all__ = ["OptimizeOptions"]
