"""From a call to a kernel: the arguments' checks, the choice of rung, the torch operator."""

from utils.operators.registration import like_first, operator

__all__ = ["like_first", "operator"]
