"""The baseline's layers, with the same constructors and weights, on phase 5's kernels."""

from typing import ClassVar

import torch
from torch import nn

import phase5_complete as kernels
from final.backends import Backend
from final.transformer.switch import BackendSwitch
from phase1_baseline import MLP, LayerNorm, MultiHeadAttention, TransformerBlock


class OptimizedMultiHeadAttention(BackendSwitch, MultiHeadAttention):
    bypassed: ClassVar = {"qkv": nn.Linear, "output": nn.Linear}

    def __init__(
        self, hidden_size: int = 512, num_heads: int = 8, backend: Backend = "auto"
    ) -> None:
        super().__init__(hidden_size, num_heads)
        self.backend = backend

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        if not self.runs_kernels(x):
            return super().forward(x, mask)
        # BEGIN SOLUTION transformer_layers: Compute what MultiHeadAttention.forward does, in three
        #   calls of `kernels` and with no copy of Q, K or V. The mask may have any dtype, and is 0
        #   where a key is blocked.
        q, k, v = self.split_heads(kernels.linear(x, self.qkv.weight, self.qkv.bias))
        heads = kernels.attention(q, k, v, None if mask is None else mask.bool())
        return kernels.linear(self.merge_heads(heads), self.output.weight, self.output.bias)
        # END SOLUTION


class OptimizedLayerNorm(BackendSwitch, LayerNorm):
    def __init__(
        self, hidden_size: int = 512, eps: float = 1e-5, backend: Backend = "auto"
    ) -> None:
        super().__init__(hidden_size, eps)
        self.backend = backend

    def forward(self, x: torch.Tensor, residual: torch.Tensor | None = None) -> torch.Tensor:
        if not self.runs_kernels(x, residual):
            return super().forward(x, residual)
        # BEGIN SOLUTION transformer_layers: Add the residual and normalise, in one kernel.
        return kernels.layer_norm(x, self.weight, self.bias, self.eps, residual=residual)
        # END SOLUTION


class OptimizedMLP(BackendSwitch, MLP):
    bypassed: ClassVar = {"up": nn.Linear, "down": nn.Linear}

    def __init__(
        self, hidden_size: int = 512, ff_size: int = 2048, backend: Backend = "auto"
    ) -> None:
        super().__init__(hidden_size, ff_size)
        self.backend = backend

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.runs_kernels(x):
            return super().forward(x)
        # BEGIN SOLUTION transformer_layers: Compute what MLP.forward does, with no kernel of its
        #   own for a bias or for the GELU.
        return kernels.mlp(x, self.up.weight, self.up.bias, self.down.weight, self.down.bias)
        # END SOLUTION


class OptimizedTransformerBlock(BackendSwitch, TransformerBlock):
    attention_type = OptimizedMultiHeadAttention
    norm_type = OptimizedLayerNorm
    mlp_type = OptimizedMLP

    def __init__(
        self,
        hidden_size: int = 512,
        num_heads: int = 8,
        ff_size: int = 2048,
        dropout: float = 0.1,
        backend: Backend = "auto",
    ) -> None:
        super().__init__(hidden_size, num_heads, ff_size, dropout)
        self.backend = backend
