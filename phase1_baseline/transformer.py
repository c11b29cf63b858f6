"""The Transformer that the course speeds up: learned positions, post-norm blocks, tanh GELU."""

import torch
import torch.nn.functional as F
from torch import nn

from phase1_baseline import operators


class MultiHeadAttention(nn.Module):
    def __init__(self, hidden_size: int = 512, num_heads: int = 8) -> None:
        super().__init__()
        if num_heads < 1 or hidden_size % num_heads != 0:
            raise ValueError(f"num_heads must divide hidden_size {hidden_size}, not {num_heads}.")
        self.num_heads = num_heads
        self.use_sdpa = False
        self.qkv = nn.Linear(hidden_size, 3 * hidden_size)
        self.output = nn.Linear(hidden_size, hidden_size)

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        """x is [B, N, hidden]. The mask broadcasts to [B, H, N, N] and is 0 where blocked."""
        q, k, v = self.split_heads(self.qkv(x))
        allowed = None if mask is None else torch.atleast_2d(mask.bool())
        attend = F.scaled_dot_product_attention if self.use_sdpa else operators.attention
        return self.output(self.merge_heads(attend(q, k, v, allowed)))

    def split_heads(self, qkv: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """[B, N, 3 * hidden] as three views of [B, H, N, D]."""
        return qkv.unflatten(-1, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4).unbind()

    @staticmethod
    def merge_heads(heads: torch.Tensor) -> torch.Tensor:
        """[B, H, N, D] as [B, N, hidden]."""
        return heads.transpose(1, 2).flatten(2)


class LayerNorm(nn.Module):
    def __init__(self, hidden_size: int = 512, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(hidden_size))
        self.bias = nn.Parameter(torch.zeros(hidden_size))

    def forward(self, x: torch.Tensor, residual: torch.Tensor | None = None) -> torch.Tensor:
        return operators.layer_norm(x, self.weight, self.bias, self.eps, residual=residual)


class MLP(nn.Module):
    def __init__(self, hidden_size: int = 512, ff_size: int = 2048) -> None:
        super().__init__()
        self.up = nn.Linear(hidden_size, ff_size)
        self.down = nn.Linear(ff_size, hidden_size)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.down(operators.gelu(self.up(x), "tanh"))


class TransformerBlock(nn.Module):
    # A subclass swaps these for faster layers, and keeps the constructor and the state_dict.
    attention_type = MultiHeadAttention
    norm_type = LayerNorm
    mlp_type = MLP

    def __init__(
        self, hidden_size: int = 512, num_heads: int = 8, ff_size: int = 2048, dropout: float = 0.1
    ) -> None:
        super().__init__()
        self.attention = self.attention_type(hidden_size, num_heads)
        self.attention_norm = self.norm_type(hidden_size)
        self.mlp = self.mlp_type(hidden_size, ff_size)
        self.mlp_norm = self.norm_type(hidden_size)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        x = self.attention_norm(self.dropout(self.attention(x, mask)), residual=x)
        return self.mlp_norm(self.dropout(self.mlp(x)), residual=x)


class Transformer(nn.Module):
    block_type = TransformerBlock
    norm_type = LayerNorm

    def __init__(
        self,
        vocab_size: int = 10000,
        hidden_size: int = 512,
        num_layers: int = 4,
        num_heads: int = 8,
        ff_size: int = 2048,
        max_length: int = 512,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.max_length = max_length
        self.token_embedding = nn.Embedding(vocab_size, hidden_size)
        self.position_embedding = nn.Embedding(max_length, hidden_size)
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.ModuleList(
            self.block_type(hidden_size, num_heads, ff_size, dropout) for _ in range(num_layers)
        )
        self.final_norm = self.norm_type(hidden_size)
        self.output = nn.Linear(hidden_size, vocab_size)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        """Logits [B, N, vocab] for ids [B, N]. The mask is as `MultiHeadAttention` takes it."""
        self.require_ids(ids)
        positions = self.position_embedding.weight[: ids.shape[1]]
        x = self.dropout(self.token_embedding(ids) + positions)
        for block in self.blocks:
            x = block(x, mask)
        return self.output(self.final_norm(x))

    def require_ids(self, ids: torch.Tensor) -> None:
        if ids.dtype not in (torch.int64, torch.int32):
            raise TypeError(f"ids must be int64 or int32, not {ids.dtype}.")
        if ids.dim() != 2:
            raise ValueError(f"ids must be [batch, length], not {list(ids.shape)}.")
        if ids.shape[1] > self.max_length:
            raise ValueError(f"ids has length {ids.shape[1]}, but max_length is {self.max_length}.")

    def with_sdpa(self) -> "Transformer":
        """Switches this model to PyTorch's own fused attention: the strongest eager peer."""
        for module in self.modules():
            if isinstance(module, MultiHeadAttention):
                module.use_sdpa = True
        return self
