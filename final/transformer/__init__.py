"""The baseline Transformer on the course's kernels."""

from final.transformer.layers import (
    OptimizedLayerNorm,
    OptimizedMLP,
    OptimizedMultiHeadAttention,
    OptimizedTransformerBlock,
)
from final.transformer.model import OptimizedTransformer

__all__ = [
    "OptimizedLayerNorm",
    "OptimizedMLP",
    "OptimizedMultiHeadAttention",
    "OptimizedTransformer",
    "OptimizedTransformerBlock",
]
