"""Which tile the Hopper kernels use for a shape."""

import math
from typing import NamedTuple


class PersistentTile(NamedTuple):
    """A TileShape that gemm_wgmma.cu builds."""

    rows: int
    columns: int
    teams: int
    cluster: int
    stages: int


class SplitTile(NamedTuple):
    """A SplitShape that gemm_split_k.cu builds."""

    rows: int
    columns: int
    splits: int
    stages: int


def is_small(m: int, n: int, k: int, multiprocessors: int) -> bool:
    return math.ceil(m / 128) * math.ceil(n / 128) < multiprocessors / 4


def persistent_tile(m: int, n: int, k: int, multiprocessors: int) -> PersistentTile:
    if k >= 2048 and m * n >= 128 * 256 * multiprocessors:
        return PersistentTile(128, 256, 1, 2, 4)
    return PersistentTile(128, 128, 2, 2, 5)


def split_tile(m: int, n: int, k: int, multiprocessors: int) -> SplitTile:
    return SplitTile(64, 32, 4 if k >= 2048 and m <= 128 else 1, 8)


PERSISTENT_TILES = (PersistentTile(128, 256, 1, 2, 4), PersistentTile(128, 128, 2, 2, 5))
SPLIT_TILES = (SplitTile(64, 32, 1, 8), SplitTile(64, 32, 4, 8))
