"""GELU and Swish, at the speed of a copy."""

from phase5_complete.activations.operators import RUNGS, gelu, swish

__all__ = ["RUNGS", "gelu", "swish"]
