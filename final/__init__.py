"""The capstones: the optimized Transformer, the spiking network, and the report.

The models are imported on first use, so that rendering a report needs no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from final.snn import SpikingNet
    from final.transformer import (
        OptimizedLayerNorm,
        OptimizedMLP,
        OptimizedMultiHeadAttention,
        OptimizedTransformer,
        OptimizedTransformerBlock,
    )

__all__ = [
    "OptimizedLayerNorm",
    "OptimizedMLP",
    "OptimizedMultiHeadAttention",
    "OptimizedTransformer",
    "OptimizedTransformerBlock",
    "SpikingNet",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'final' has no attribute {name!r}")
    home = "final.snn" if name == "SpikingNet" else "final.transformer"
    return getattr(importlib.import_module(home), name)
