"""How a fused product is spread over the card: product.cuh's `Schedule`."""

import dataclasses
from math import ceil
from typing import NamedTuple

import torch

from utils.cards import AMPERE, Card

TILE_ROWS, MOST_SEQUENCES, MOST_WARPS = 16, 8, 16
FIXED_WORK_BYTES = 4 << 20  # as many as arrive in the time of a layer's prologues and epilogues


@dataclasses.dataclass(frozen=True)
class Tuning:
    """The choices that only a measurement can make."""

    # Of one product on a multiprocessor: all that its registers hold, in either kernel.
    resident_warps: int = 24
    resident_overlapped_warps: int = 32
    most_warps: int = MOST_WARPS  # of a block
    ahead_bytes: int = 8 << 20  # of the MLP's weights, which L2 fetches while attention runs
    # Of a layer, by the sequences past the first 8. Beyond it, phase 5's GEMMs are the faster.
    most_reread_bytes: int = 40 << 20
    # Of a batch's attention, which each block of the next product joins. More get their own kernel.
    most_joined_values: int = 4000
    splits: int | None = None  # of attention; by default, enough to fill the card
    grouped: bool | None = None  # whether it takes a KV head's queries together


class Schedule(NamedTuple):
    blocks: int
    warps: int
    slices: int
    sequences: int


def on_tensor_cores(dtype: torch.dtype, card: Card) -> bool:
    return dtype == torch.float16 or (dtype == torch.bfloat16 and card.capability >= AMPERE)


def gains_by_fusing(layer_bytes: int, batch: int, tuning: Tuning) -> bool:
    """Every further 8 sequences read a layer's weights again, and repeat its fixed work."""
    again = ceil(batch / MOST_SEQUENCES) - 1
    return again * (layer_bytes + FIXED_WORK_BYTES) <= tuning.most_reread_bytes


def shared_bytes(columns: int, dtype: torch.dtype, warps: int, sequences: int) -> int:
    """At least what Product::shared_bytes() asks for, less the norm's rows."""
    return 256 + sequences * (128 * warps + (columns + 96) * dtype.itemsize)


def schedule_for(
    shape: tuple[int, int],
    bits: int,
    norm_rows: int,
    batch: int,
    dtype: torch.dtype,
    card: Card,
    tuning: Tuning,
) -> Schedule:
    rows, columns = shape
    room = card.shared_memory - norm_rows * columns * dtype.itemsize
    most = min(batch, MOST_SEQUENCES if on_tensor_cores(dtype, card) else 1)
    while most > 1 and shared_bytes(columns, dtype, MOST_WARPS, most) > room:
        most -= 1
    groups = ceil(batch / most)
    sequences, tiles = ceil(batch / groups), ceil(rows / TILE_ROWS)

    # Few tiles get wide blocks. A tile's columns then go in as few, as even rounds as possible.
    most_warps = min(MOST_WARPS if tiles * groups <= card.multiprocessors else 8, tuning.most_warps)
    row_slices = ceil(columns / (512 // bits if bits else 32))
    rounds = ceil(row_slices / (most_warps * (4 if bits else 8) // dtype.itemsize))
    slices = ceil(row_slices / (rounds * most_warps))
    warps = max(ceil(row_slices / (rounds * slices)), sequences)

    fitting = room // shared_bytes(columns, dtype, warps, sequences)
    resident = card.multiprocessors * max(min(tuning.resident_warps // warps, fitting), 1)
    tiles_each = ceil(tiles / max(resident // groups, 1))
    return Schedule(ceil(tiles / tiles_each), warps, slices, sequences)
