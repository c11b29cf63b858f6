"""A Transformer's feed-forward layers, fused: `mlp` and `swiglu`."""

from phase5_complete.feed_forward.mlp_operator import mlp
from phase5_complete.feed_forward.swiglu_operator import swiglu

__all__ = ["mlp", "swiglu"]
