"""Runs a general rung: builds the variant that `tiling.py` chooses, and sizes its scratch."""

from dataclasses import dataclass
from math import ceil

import torch

from phase5_complete.flash_attention.general.tiling import Schedule, schedule_for
from phase5_complete.flash_attention.kernel import Kernel
from utils.attention.arguments import AttentionInputs, unexpanded
from utils.build.launcher import Launcher
from utils.cards import card_of
from utils.operators import Plan

WORDS_OF_BITS = 4  # for one row and one block of keys
PARTIAL_EXTRAS = 4  # beside a share's output: its reference, its sum, and padding


@dataclass(frozen=True)
class GeneralKernel(Kernel):
    schedule: Schedule | None = None  # overrides the choice, for a test or a profile

    def schedule_for(self, inputs: AttentionInputs) -> Schedule:
        capability = self.launcher.capability
        card = card_of(inputs.q.device, capability)
        return self.schedule or schedule_for(inputs, card, capability)

    def launcher_for(self, inputs: AttentionInputs) -> Launcher:
        return self.launcher.specialized(*self.schedule_for(inputs).tiling)

    def plan(self, inputs: AttentionInputs, inner: bool) -> Plan[torch.Tensor]:
        schedule = self.schedule_for(inputs)
        launcher = self.launcher.specialized(*schedule.tiling)
        native = launcher.operator("general_attention", inputs.q.device)
        numbers = [inputs.diagonal, schedule.packing, schedule.splits, schedule.team]
        options = inputs.scale, inner, _scratch(inputs, schedule), numbers
        return lambda q, k, v, mask, *_, levels=None: native(q, k, v, mask, levels, *options)

    def own_mask(self, inputs: AttentionInputs) -> torch.Tensor | None:
        if inputs.mask is None:
            return None
        mask = unexpanded(inputs.mask).expand(-1, -1, -1, inputs.k.shape[2])
        return mask if mask.stride(3) == 1 else mask.contiguous()

    def takes_mask_as_given(self, mask: torch.Tensor | None, keys: int, lower_right: bool) -> bool:
        if mask is None:
            return True
        whole_rows = mask.dim() == 4 and mask.shape[3] == keys and mask.stride(3) == 1
        return whole_rows and unexpanded(mask).shape == mask.shape


def _scratch(inputs: AttentionInputs, schedule: Schedule) -> list[int]:
    """How many sights, bits and partials `Problem` in work.cuh has."""
    batches, heads, queries, keys = inputs.scores_shape
    sights = bits = partials = 0
    if inputs.mask is not None and schedule.surveys:
        blocks, kv_heads = ceil(keys / schedule.tiling.keys), inputs.k.shape[1]
        mask_batches, mask_heads, mask_queries, _ = inputs.mask.shape
        packs = kv_heads * ceil(heads // kv_heads / 2**schedule.packing) if mask_heads > 1 else 1
        tiles = ceil(mask_queries / (schedule.tiling.rows >> schedule.packing))
        sights = mask_batches * packs * tiles * blocks
        if inputs.mask.dtype == torch.bool:
            bits = mask_batches * mask_heads * mask_queries * blocks * WORDS_OF_BITS
    if schedule.splits > 1:
        rows = batches * heads * queries
        partials = rows * schedule.splits * (inputs.v.shape[3] + PARTIAL_EXTRAS)
    return [sights, bits, partials]
