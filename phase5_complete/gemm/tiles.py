"""Which tile gemm_wgmma.cu and gemm_split_k.cu use for an M x N x K product.

A small product is bound by latency, and by the bytes that one multiprocessor can pull in, so it
takes the smallest tile that still gives each multiprocessor at most one. A large one is bound by
the tensor cores, so it takes a tile that keeps them busy.
"""

import math
from typing import NamedTuple


class PersistentTile(NamedTuple):
    """A TileShape that gemm_wgmma.cu builds."""

    rows: int
    columns: int
    teams: int
    cluster: int
    stages: int

    def __str__(self) -> str:
        extras = ", ping-pong" * (self.teams > 1) + ", multicast" * (self.cluster > 1)
        return f"{self.rows} x {self.columns}{extras}"


class SplitTile(NamedTuple):
    """A SplitShape that gemm_split_k.cu builds. It has SPLIT_ROWS rows."""

    columns: int
    splits: int
    stages: int


ONE_WAVE_TILES = (
    PersistentTile(64, 64, 1, 1, 8),
    PersistentTile(64, 128, 1, 1, 8),
    PersistentTile(64, 192, 1, 1, 6),
    PersistentTile(128, 128, 1, 1, 6),
    PersistentTile(128, 192, 1, 1, 4),
)
PING_PONG = PersistentTile(128, 128, 2, 1, 5)  # hides the epilogue, which matters when K is short
WIDE = PersistentTile(128, 256, 1, 2, 4)  # the fewest bytes for each FLOP
PERSISTENT_TILES = (*ONE_WAVE_TILES, PING_PONG, WIDE)
LONG_K = 2048

SPLIT_ROWS = 64
SPLIT_TILES = (SplitTile(64, 4, 8), SplitTile(64, 2, 8))
SHORTEST_K_TO_SPLIT, LONGEST_K_TO_SPLIT = 1024, 4096  # a longer one wants more than four parts


def persistent_tile(m: int, n: int, k: int, multiprocessors: int) -> PersistentTile:
    def waves(tile: PersistentTile) -> int:
        return math.ceil(_count(m, n, tile.rows, tile.columns) / multiprocessors)

    for tile in ONE_WAVE_TILES:
        if waves(tile) == 1:
            # Over a long K, one warpgroup measures faster on this tile than two that share it.
            return PING_PONG if k >= LONG_K and tile[:2] == PING_PONG[:2] else tile
    wastes_no_more = 2 * waves(WIDE) <= 1.03 * waves(PING_PONG)
    return WIDE if k >= LONG_K and wastes_no_more else PING_PONG


def is_small(m: int, n: int, k: int, multiprocessors: int) -> bool:
    """Whether one wave of the smallest tile is over so soon that no other cut could gain."""
    rows, columns = ONE_WAVE_TILES[0][:2]
    most = multiprocessors if m >= rows else multiprocessors // 2  # rows of zeros slow every tile
    return k < SHORTEST_K_TO_SPLIT and _count(m, n, rows, columns) <= most


def should_split(m: int, n: int, k: int, multiprocessors: int) -> bool:
    return SHORTEST_K_TO_SPLIT <= k <= LONGEST_K_TO_SPLIT and _fits(
        SPLIT_TILES[0], m, n, multiprocessors
    )


def split_tile(m: int, n: int, k: int, multiprocessors: int) -> SplitTile:
    fitting = (tile for tile in SPLIT_TILES if _fits(tile, m, n, multiprocessors))
    return next(fitting, SPLIT_TILES[-1])


def _fits(tile: SplitTile, m: int, n: int, multiprocessors: int) -> bool:
    # A cluster must lie within one group of multiprocessors, so large ones leave some unused.
    usable = multiprocessors if tile.splits == 2 else 0.9 * multiprocessors
    return _count(m, n, SPLIT_ROWS, tile.columns) * tile.splits <= usable


def _count(m: int, n: int, rows: int, columns: int) -> int:
    return math.ceil(m / rows) * math.ceil(n / columns)
