"""The capstones: the optimized Transformer, the spiking network, the electives and the report.

The models are imported on first use, so that rendering a report needs no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from final.cnn import MnistCnn
    from final.snn import SpikingNet
    from final.transformer import (
        OptimizedLayerNorm,
        OptimizedMLP,
        OptimizedMultiHeadAttention,
        OptimizedTransformer,
        OptimizedTransformerBlock,
    )

__all__ = [
    "MnistCnn",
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
    home = {"SpikingNet": "final.snn", "MnistCnn": "final.cnn"}.get(name, "final.transformer")
    return getattr(importlib.import_module(home), name)
