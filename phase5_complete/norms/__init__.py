"""LayerNorm in one read and one write, alone or fused with a residual or a GELU."""

from phase5_complete.norms.operators import RUNGS, layer_norm, layer_norm_gelu

__all__ = ["RUNGS", "layer_norm", "layer_norm_gelu"]
