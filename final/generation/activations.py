"""What a fused step keeps between its kernels. It also launches those that are not products."""

import torch

from final.generation import kernels
from final.generation.cache import KVCache
from final.generation.operators import SplitAttention
from final.generation.schedule import Tuning
from final.generation.sequences import Sequences
from final.language import LanguageModel
from utils.build.launcher import Argument
from utils.operators.tensors import new_output


class Activations:
    def __init__(
        self,
        model: LanguageModel,
        sequences: Sequences,
        cache: KVCache,
        overlaps: bool,
        tuning: Tuning,
    ) -> None:
        config, batch, like = model.config, sequences.batch, model.tokens.weight
        self.model, self.sequences, self.cache, self.overlaps = model, sequences, cache, overlaps
        self.x = new_output((batch, config.width), like)  # the residual stream
        self.q = new_output((batch, config.heads * config.head_dim), like)
        self.hidden = new_output((batch, config.hidden), like)
        # RoPE's cosine and sine for each pair of a head, at each sequence's position.
        self.pairs = 0 if config.is_gpt2 else config.head_dim // 2
        self.turns = new_output((batch, self.pairs, 2), like, torch.float32) if self.pairs else None
        self.attention = SplitAttention(config.heads, cache.keys[0], tuning.splits, tuning.grouped)
        self.launchers = {kernels.EMBED, self.attention.launcher}

    def embed(self) -> None:
        """Fills x and the turns."""
        model, sequences = self.model, self.sequences
        tables = model.tokens.weight, None if model.positions is None else model.positions.weight
        inputs = sequences.tokens, sequences.positions, *tables, model.frequencies
        sizes = sequences.capacity, model.config.width, self.pairs
        kernels.EMBED((*inputs, self.x, self.turns, *sizes), sequences.batch, self.overlaps)

    def heads(self, layer: int) -> tuple[Argument, ...]:
        """epilogue.cuh's `Heads`."""
        config, cache, sequences = self.model.config, self.cache, self.sequences
        sizes = config.heads, config.kv_heads, sequences.capacity, config.head_dim
        return cache.keys[layer], cache.values[layer], sequences.positions, self.turns, *sizes

    def attend(self, layer: int) -> None:
        """From q to the attention's splits."""
        keys, values = self.cache.keys[layer], self.cache.values[layer]
        self.attention.attend(self.q, keys, values, self.sequences.positions, self.overlaps)

    def join(self) -> torch.Tensor:
        """From the splits to attention's result, which takes q's place."""
        return self.attention.join_into(self.q, self.overlaps)
