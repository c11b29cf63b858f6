"""Chooses how a product is cut up: the tile, the cluster, and the parts of the last wave.

It takes the schedule whose modelled time is least. Tiles run in waves, a multiprocessor each, and a
step of a wave lasts as long as the slowest of three things: the tensor cores, the bytes that one
multiprocessor can pull in, and the rows that L2 must deliver to all of them.
"""

import functools
from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from utils.cards import Card
from utils.operators.rungs import slower_of

# Fitted to an H100 and an H200, in microseconds.
MULTIPROCESSOR_FLOPS, MULTIPROCESSOR_BYTES = 7.9e6, 1.1e5  # in one
L2_BYTES, MEMORY_BYTES, SHARE_BYTES = 1.4e7, 2.1e6, 6.2e6  # for the whole card
EPILOGUE_OUTPUTS = 1.2e4  # that a multiprocessor finishes
CLUSTER_TIME = 0.45  # for its blocks to start together
ADDING_TIME = 2.7  # the second kernel's, without its bytes
LOAD_LATENCY = 0.85

STEP = 64  # values of K, which are a line of 128 bytes
FEW_ROWS = 16
FEW_ROWS_WAVE = 7  # blocks of four warps that a multiprocessor has the registers for
MOST_PARTS = 32  # of a split tile
PANEL_BYTES = 2048  # a warp's way out for 16 x 64 outputs


class Product(NamedTuple):
    """[m, k] times [k, n]. An operand that is `transposed` has K as its first dimension."""

    m: int
    n: int
    k: int
    has_activation: bool = False
    x_transposed: bool = False
    weight_transposed: bool = False
    may_split: bool = True


class Tile(NamedTuple):
    """A cluster is `down` x `across` blocks. With two `teams`, they play ping-pong."""

    rows: int
    columns: int
    down: int = 1
    across: int = 1
    teams: int = 1

    def template_arguments(self, card: Card) -> tuple[int, ...]:
        """Of TileShape. The stages leave each warp two panels, unless that costs the fourth."""
        warps = 8 if self.teams > 1 or self.rows == 256 else self.rows // 16
        stage_bytes, room = 2 * STEP * (self.rows + self.columns), card.shared_memory - 1024
        with_two, with_one = ((room - n * warps * PANEL_BYTES) // stage_bytes for n in (2, 1))
        stages = min(with_two if with_two >= 4 else with_one, 8 if self.teams == 1 else 5)
        return self.rows, self.columns, self.teams, self.down * self.across, stages, self.across


# Each is a build of its own, so a tile is here only if it is the best by a margin for some product.
TILES = (
    *(Tile(64, 64), Tile(64, 64, 2, 2), Tile(64, 128), Tile(64, 128, 2, 1), Tile(64, 128, 2, 2)),
    *(Tile(64, 160, 2, 1), Tile(64, 192), Tile(128, 128, 2, 1), Tile(128, 128, 2, 2)),
    *(Tile(128, 128, 1, 2, teams=2), Tile(128, 160, 2, 1), Tile(128, 192, 2, 1)),
    *(Tile(128, 192, 2, 2), Tile(128, 224, 2, 1), Tile(128, 256, 2, 1), Tile(192, 128, 1, 2)),
    *(Tile(192, 160, 1, 2), Tile(192, 192, 2, 1), Tile(256, 160, 1, 2)),
)


class Schedule(NamedTuple):
    tile: Tile
    clusters: int  # that run at a time
    split_tiles: int = 0  # the last so many of the clusters' tiles
    parts: int = 1

    def share_floats(self) -> int:
        rows, columns, down, across, _ = self.tile
        return self.split_tiles * self.parts * down * across * rows * columns


@functools.lru_cache(4096)
def best_schedule(product: Product, card: Card) -> tuple[float, Schedule]:
    return min((modelled_time(product, each), each) for each in schedules(product, card))


def schedules(product: Product, card: Card) -> Iterator[Schedule]:
    for tile in TILES:
        if product.weight_transposed and tile.columns % STEP:
            continue
        # A cluster must lie within one group of multiprocessors, so large ones leave some unused.
        blocks = tile.down * tile.across
        clusters = max(int(card.multiprocessors * (1 if blocks <= 2 else 0.91)) // blocks, 1)
        yield Schedule(tile, clusters)
        down, across = _grid(product, tile)
        last_wave = down * across % clusters
        if last_wave and tile.teams == 1 and product.may_split:
            most = min(ceil(product.k / STEP), MOST_PARTS)
            # As many parts as fill one wave, or two.
            for parts in {min(waves * clusters // last_wave, most) for waves in (1, 2)}:
                if parts > 1:
                    yield Schedule(tile, clusters, last_wave, parts)


def modelled_time(product: Product, schedule: Schedule) -> float:
    """In microseconds, without the launch, from a cold L2."""
    m, n, k = product[:3]
    tile, clusters, split_tiles, parts = schedule
    down, across = _grid(product, tile)
    whole, steps = down * across - split_tiles, ceil(k / STEP)

    products = 2 * tile.rows * tile.columns * STEP / MULTIPROCESSOR_FLOPS
    pulling = 2 * (tile.rows + tile.columns) * STEP / MULTIPROCESSOR_BYTES
    x_lines = m / down * _straddling(m if product.x_transposed else k)
    weight_lines = n / across * _straddling(n if product.weight_transposed else k)
    delivering = 2 * STEP * (x_lines + weight_lines) / L2_BYTES  # to one cluster

    def waves_of(pieces: int, steps: int) -> float:
        full, rest = divmod(pieces, clusters)
        last = slower_of(products, pulling, rest * delivering) if rest else 0
        return steps * (full * slower_of(products, pulling, clusters * delivering) + last)

    epilogue = tile.rows * tile.columns / EPILOGUE_OUTPUTS * (2 if product.has_activation else 1)
    epilogues = epilogue * (1 if tile.teams > 1 else ceil(whole / clusters))
    busy = waves_of(whole, steps) + waves_of(split_tiles * parts, ceil(steps / parts)) + epilogues
    share_bytes = 8 * schedule.share_floats() * min(m / tile.rows, 1)
    adding = ADDING_TIME + share_bytes / SHARE_BYTES if split_tiles else 0
    starting = CLUSTER_TIME if tile.down * tile.across > 1 else 0
    return starting + slower_of(busy, 2 * (m * k + n * k + m * n) / MEMORY_BYTES) + adding


def few_rows_block(n: int, k: int, card: Card) -> tuple[int, int]:
    """A block's groups of 8 columns, and its warps: enough to cover K, or to fill the card."""
    groups, turn = (4, 64) if k <= 512 else (1, 128)
    blocks = ceil(n / (8 * groups))
    # A wave's last few blocks run alone, at the latency's pace. Twice the warps halve their time.
    if blocks > FEW_ROWS_WAVE * card.multiprocessors and k >= 16 * turn:
        return groups, 8
    room = 16 * card.multiprocessors / blocks
    return groups, next(w for w in (4, 8, 16) if w == 16 or w * turn >= k or 2 * w > room)


def few_rows_time(product: Product, card: Card) -> float:
    """Comparable with `modelled_time`. It starts a microsecond sooner, having nothing to set up."""
    m, n, k = product[:3]
    groups, warps = few_rows_block(n, k, card)
    waiting = LOAD_LATENCY * ceil(k * groups / 128 / warps / (2 if groups > 1 else 1))
    pulling = 2 * (m + 8 * groups) * k / (0.65 * MULTIPROCESSOR_BYTES)
    return slower_of(waiting, pulling, 2 * n * k / MEMORY_BYTES) - 1


def _grid(product: Product, tile: Tile) -> tuple[int, int]:
    """How many clusters' tiles lie down the output, and across it."""
    return ceil(product.m / (tile.rows * tile.down)), ceil(product.n / (tile.columns * tile.across))


def _straddling(row_length: int) -> float:
    """What a line costs L2 if such rows start inside a sector, or inside a pair of sectors."""
    return 1.8 if row_length % 16 else 1.35 if row_length % 32 else 1.0
