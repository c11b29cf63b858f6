"""The whole Transformer on our kernels, replayed as a CUDA graph."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import torch
from torch import nn

import phase5_complete as kernels
from final.backends import Backend
from final.transformer.capture import CapturedCall
from final.transformer.embedding import embed, embedding_into
from final.transformer.graphs import GraphCache, Replay
from final.transformer.layers import OptimizedLayerNorm, OptimizedTransformerBlock
from final.transformer.switch import BackendSwitch
from phase1_baseline import Transformer


class OptimizedTransformer(BackendSwitch, Transformer):
    """`phase1_baseline.Transformer`, with its constructor and its state_dict.

    On a GPU, the first call with each shape captures a CUDA graph, and later ones replay it.
    `model.graphs.clear()` frees the graphs, and `model.graphs.capacity = 0` stops new ones.
    """

    block_type = OptimizedTransformerBlock
    norm_type = OptimizedLayerNorm
    bypassed: ClassVar = {"token_embedding": nn.Embedding, "output": nn.Linear}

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
        if not isinstance(ids, torch.Tensor) or not (
            mask is None or isinstance(mask, torch.Tensor)
        ):
            raise TypeError("ids must be a tensor, and mask a tensor or None.")
        graphable = ids.is_cuda and not (torch.compiler.is_compiling() or self.needs_gradients())
        # Only inputs that passed the checks below have a graph, so a replay skips them.
        if graphable and (logits := self.graphs.replay(ids, mask)) is not None:
            return logits

        if not self.runs_kernels():
            return super().forward(ids, mask)
        self._require_inputs(ids, mask)
        x = embed(ids, self.token_embedding.weight, self.position_embedding.weight)
        logits = kernels.linear(self._encode(x, mask), self.output.weight, self.output.bias)
        if graphable and ids.numel() > 0:
            self.graphs.capture(self, ids, mask, partial(self._record, ids, mask))
        return logits

    def _encode(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        x = self.dropout(x)
        allowed = None if mask is None else mask.bool()  # once, and not in each block
        for block in self.blocks:
            x = block(x, allowed)
        return self.final_norm(x)

    def _record(self, ids: torch.Tensor, mask: torch.Tensor | None) -> Replay:
        """A graph of every kernel but the first and the last.

        A graph has fixed addresses, so the ids would have to be copied into it, and the logits out.
        Launched outside, the embedding reads the caller's ids, and the output layer fills a new
        tensor for each caller.
        """
        # Detached, they stay as the graph's other weights do, whatever becomes of the parameters.
        layers = self.token_embedding, self.position_embedding, self.output
        tokens, positions, weight = (layer.weight.detach() for layer in layers)
        bias = None if self.output.bias is None else self.output.bias.detach()
        x, embed_into = embed(ids, tokens, positions), embedding_into(ids.device)
        encode = CapturedCall(partial(self._encode, x), [] if mask is None else [mask])

        def replay(ids: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
            embed_into(ids.long(), tokens, positions, x)
            return kernels.linear(encode.replay([] if mask is None else [mask]), weight, bias)

        return replay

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
