"""The whole Transformer on our kernels, replayed as a CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch

import phase5_complete as kernels
from final.backends import Backend
from final.transformer.embedding import embed
from final.transformer.graphs import GraphCache
from final.transformer.layers import OptimizedLayerNorm, OptimizedTransformerBlock
from final.transformer.switch import BackendSwitch
from phase1_baseline import Transformer

# A result must outlive the next call, and a graph writes to the same addresses every time. Up to
# this many logits are copied out of the graph. More would take longer to copy than a launch takes,
# so their projection stays outside the graph and writes straight into a new tensor.
MAX_COPIED_LOGITS = 4_000_000


class OptimizedTransformer(BackendSwitch, Transformer):
    """`phase1_baseline.Transformer`, with its constructor and its state_dict.

    On a GPU, the first call with each shape captures a CUDA graph, and later ones replay it.
    `model.graphs.clear()` frees the graphs, and `model.graphs.capacity = 0` stops new ones.
    """

    block_type = OptimizedTransformerBlock
    norm_type = OptimizedLayerNorm

    def __init__(
        self,
        vocab_size: int = 10000,
        hidden_size: int = 512,
        num_layers: int = 4,
        num_heads: int = 8,
        ff_size: int = 2048,
        max_length: int = 512,
        dropout: float = 0.1,
        backend: Backend = "auto",
    ) -> None:
        super().__init__(
            vocab_size, hidden_size, num_layers, num_heads, ff_size, max_length, dropout
        )
        self.backend = backend
        self.graphs = GraphCache()

    def forward(self, ids: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        """Logits [B, N, vocab] for ids [B, N]. The mask broadcasts to [B, H, N, N]; 0 blocks.

        On a GPU, an id outside the vocabulary turns the logits of its sequence into NaN.
        """
        inputs = (ids,) if mask is None else (ids, mask)
        if not all(isinstance(tensor, torch.Tensor) for tensor in inputs):
            raise TypeError("ids must be a tensor, and mask a tensor or None.")
        graphable = ids.is_cuda and not torch.compiler.is_compiling()
        # Only inputs that passed the checks below have a graph, so a replay skips them.
        if graphable and (logits := self.graphs.replay(inputs, self._finish)) is not None:
            return logits

        if not self.runs_kernels():
            return super().forward(ids, mask)
        self._require_inputs(ids, mask)
        logits = self._project(self._encode(ids, mask))
        if graphable and ids.numel() > 0 and not self.needs_gradients():
            self.graphs.capture(self, inputs, self._graphed_part)
        return logits

    def _encode(self, ids: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        x = self.dropout(embed(ids, self.token_embedding.weight, self.position_embedding.weight))
        allowed = None if mask is None else mask.bool()  # once, and not in each block
        for block in self.blocks:
            x = block(x, allowed)
        return self.final_norm(x)

    def _project(self, hidden: torch.Tensor) -> torch.Tensor:
        return kernels.linear(hidden, self.output.weight, self.output.bias)

    def _graphed_part(self, ids: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        hidden = self._encode(ids, mask)
        return self._project(hidden) if self._copies_logits(ids) else hidden

    def _finish(self, graph_output: torch.Tensor) -> torch.Tensor:
        copies = self._copies_logits(graph_output)
        return graph_output.clone() if copies else self._project(graph_output)

    def _copies_logits(self, tokens: torch.Tensor) -> bool:
        return tokens.shape[:2].numel() * self.output.out_features <= MAX_COPIED_LOGITS

    def _require_inputs(self, ids: torch.Tensor, mask: torch.Tensor | None) -> None:
        self.require_ids(ids)
        device = self.output.weight.device
        for name, tensor in (("ids", ids), ("mask", mask)):
            if tensor is not None and tensor.device != device:
                raise ValueError(f"{name} is on {tensor.device}, but the model on {device}.")
        if not ids.is_cuda and not torch.compiler.is_compiling():
            vocabulary = self.token_embedding.num_embeddings
            if len(unknown := ids[(ids < 0) | (ids >= vocabulary)]) > 0:
                raise IndexError(f"ids holds {unknown[0]}, outside the vocabulary of {vocabulary}.")

    def _apply(self, fn: Callable[..., Any], recurse: bool = True) -> "OptimizedTransformer":
        """`.to()`, `.half()` and their kin: the graphs would keep the old weights on the GPU."""
        self.graphs.clear()
        return super()._apply(fn, recurse)
