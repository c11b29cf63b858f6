"""Chooses how a general rung cuts up a call: its tile, packing, splits and team.

It takes the schedule whose modelled time is least. The model has one idea: jobs run in rounds of as
many as the card holds, unless memory takes longer to deliver the keys and values.
"""

import functools
from collections.abc import Iterator
from itertools import product
from math import ceil
from typing import NamedTuple

import torch

from utils.attention.arguments import AttentionInputs
from utils.build.variants import c_type
from utils.cards import HOPPER, Card, card_of
from utils.operators.rungs import slower_of

# Fitted to an H100, in microseconds. The choice depends on their ratios, which other cards share.
MEMORY_BYTES = 2.3e6  # that the whole card reads in one
MERGE_TIME = 3.0
MULTIPROCESSOR_BYTES, MULTIPROCESSOR_FLOPS, SOFTMAX_SCORES = 8.6e4, 7.1e6, 1.3e4  # with wgmma
JOB_TIME = 1.8  # to fetch a job's queries and store its rows
WARP_BYTES, WARP_FLOPS, COPY_LATENCY = 6.3e4, 1.4e6, 0.65  # with mma
SURVEY_PAYS_FROM = 50.0  # a shorter call applies a bias without looking for tiles to skip
REREADING_PAYS_UP_TO = 40.0  # the time that memory would take to give each tile its own keys

SPLITS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32)  # up to kMostSplits in results.cuh
WARP_ROWS, WARPGROUP_ROWS = 16, 64
TEAM_KEYS, LARGEST_TEAM = 32, 8  # kLargestTeam in work.cuh
RESIDENT_WARPS = {WARP_ROWS: 16, WARPGROUP_ROWS: 8}  # that the registers hold, by the tile's height
MOST_KEYS = 128  # a lane's bits of a bool mask fill one word
MOST_STAGES = 6
MOST_SPLIT_JOBS = 2500  # past a few rounds, the last one hardly counts


class Tiling(NamedTuple):
    """The arguments of `Tiling` in work.cuh. Each is a build of its own."""

    element: str
    mask: str
    head_dim: int
    value_dim: int
    rows: int
    keys: int
    stages: int

    def shared_bytes(self) -> int:
        head, value = (2 * _round_up(size, 64) for size in (self.head_dim, self.value_dim))
        bias = {"bool": 0, "float": 4 * self.keys + 16}.get(self.mask, 2 * self.keys + 16)
        barriers = 1024
        return self.rows * (head + bias) + self.stages * self.keys * (head + value) + barriers

    def accumulators(self) -> int:
        """A lane's registers for the output, the scores, and the weights that they become."""
        return self.value_dim // 2 + 3 * self.keys // 4


class Schedule(NamedTuple):
    tiling: Tiling
    packing: int  # a tile holds 2^packing heads
    splits: int
    team: int = 1  # warps that split a job's keys once more
    surveys: bool = True


def schedule_for(inputs: AttentionInputs, card: Card, capability: int) -> Schedule:
    one_warp = capability != HOPPER and has_few_rows(inputs, card)
    time, best = min(
        (modelled_time(inputs, schedule, card, capability), schedule)
        for schedule in schedules(inputs, card, capability)
        if (schedule.tiling.rows == WARP_ROWS) == one_warp
    )
    return best._replace(surveys=best.tiling.mask == "bool" or time >= SURVEY_PAYS_FROM)


def has_few_rows(inputs: AttentionInputs, card: Card) -> bool:
    """Whether tiles of one warp's height serve best. Each reads all of its KV head's keys, so a
    group has several only in a short call, whose taller tiles would leave the card half idle."""
    (batches, heads, queries, keys), kv_heads = inputs.scores_shape, inputs.k.shape[1]
    tiles_each = ceil(heads // max(kv_heads, 1) * queries / WARP_ROWS)
    tiles = batches * kv_heads * tiles_each
    is_short = tiles * keys * _key_bytes(inputs) / MEMORY_BYTES <= REREADING_PAYS_UP_TO
    fills_two_rounds = tiles > 2 * card.multiprocessors
    return tiles_each <= 1 or (queries <= MOST_KEYS < keys and is_short and not fills_two_rounds)


def gains_from_generality(inputs: AttentionInputs) -> bool:
    """Whether a general rung is ahead of its plain one, on a call that both can take."""
    batches, heads, queries, keys = inputs.scores_shape
    if keys <= 4 * MOST_KEYS:
        return False
    idles = batches * heads * ceil(queries / 128) < card_of(inputs.q.device).multiprocessors
    padded = 64 < inputs.q.shape[3] <= 96
    return inputs.mask is not None or queries <= 256 or idles or padded


def schedules(inputs: AttentionInputs, card: Card, capability: int) -> Iterator[Schedule]:
    batches, heads, queries, keys = inputs.scores_shape
    group = heads // inputs.k.shape[1]
    mask = torch.bool if inputs.mask is None else inputs.mask.dtype
    sizes = (max(64, _round_up(x.shape[3], 32)) for x in (inputs.q, inputs.v))
    types = c_type(inputs.q.dtype), c_type(mask)
    for tiling in tilings(*types, *sizes, capability, card.shared_memory):
        packing = _packing(group, queries, tiling.rows)
        tiles = batches * inputs.k.shape[1] * _tiles(group, queries, tiling.rows, packing)
        for team, splits in product(_teams(tiling, card), SPLITS):
            is_too_many = (
                splits > ceil(keys / tiling.keys / team) or tiles * splits > MOST_SPLIT_JOBS
            )
            if splits == 1 or not is_too_many:
                yield Schedule(tiling, packing, splits, team)


@functools.cache
def tilings(
    element: str, mask: str, head_dim: int, value_dim: int, capability: int, shared_bytes: int
) -> list[Tiling]:
    """For each height, the longest block of keys that registers and shared memory hold."""

    def fitting(rows: int, keys: int, stages: int, accumulators: int) -> list[Tiling]:
        each = (
            Tiling(element, mask, head_dim, value_dim, rows, fewer, stages)
            for fewer in range(keys, 31, -16 if capability == HOPPER else -32)
        )
        return [
            t for t in each if t.shared_bytes() <= shared_bytes and t.accumulators() <= accumulators
        ]

    if capability != HOPPER:
        return [
            fitting(*size, 1, 152)[0] for size in ((WARPGROUP_ROWS, 64), (WARP_ROWS, TEAM_KEYS))
        ]
    tall = fitting(2 * WARPGROUP_ROWS, MOST_KEYS, 2, 188)[:1]
    if value_dim <= 64:  # softmax takes as long as the products, and a third consumer hides it
        tall += fitting(3 * WARPGROUP_ROWS, MOST_KEYS, 3, 104)[:1]
    # One consumer mostly waits for memory, so it gets all the stages that fit.
    short = (fitting(WARPGROUP_ROWS, MOST_KEYS, 3, 188) or fitting(WARPGROUP_ROWS, 64, 2, 188))[0]
    deeper = (short._replace(stages=stages) for stages in range(MOST_STAGES, 1, -1))
    return [*tall, next(t for t in deeper if t.shared_bytes() <= shared_bytes)]


def modelled_time(
    inputs: AttentionInputs, schedule: Schedule, card: Card, capability: int
) -> float:
    """In microseconds, without the launch. It ranks schedules, and takes a mask to hide nothing."""
    (batches, heads, queries, keys), kv_heads = inputs.scores_shape, inputs.k.shape[1]
    tiling, packing, splits, team, _ = schedule
    jobs = batches * kv_heads * _tiles(heads // kv_heads, queries, tiling.rows, packing) * splits
    seen = min(keys, (queries + tiling.rows) // 2) if inputs.is_causal else keys
    steps = ceil(ceil(seen / tiling.keys) / splits / team)
    key_bytes = _key_bytes(inputs)

    if capability == HOPPER:
        resident, step = 1, _wgmma_step(tiling, key_bytes)
    else:
        fitting = card.shared_memory // tiling.shared_bytes()
        resident = min(fitting, RESIDENT_WARPS[tiling.rows] * WARP_ROWS // tiling.rows) // team
        step = _mma_step(tiling, key_bytes)
    rounds = ceil(jobs / (resident * card.multiprocessors))
    memory = batches * kv_heads * seen * key_bytes / MEMORY_BYTES
    share_bytes = 8 * batches * heads * queries * inputs.v.shape[3]  # written, and read
    merge = MERGE_TIME + splits * share_bytes / MEMORY_BYTES if splits > 1 else 0
    return slower_of(rounds * (JOB_TIME + steps * step), memory) + merge


def _wgmma_step(tiling: Tiling, key_bytes: int) -> float:
    scores = tiling.rows * tiling.keys
    products = 2 * scores * (tiling.head_dim + tiling.value_dim) / MULTIPROCESSOR_FLOPS
    softmax = scores / SOFTMAX_SCORES * (1 if tiling.mask == "bool" else 2)
    # The more consumers take turns, the more of the shorter part they hide.
    exposed = min(products, softmax) / (tiling.rows / WARPGROUP_ROWS) ** 2
    return max(max(products, softmax) + exposed, tiling.keys * key_bytes / MULTIPROCESSOR_BYTES)


def _mma_step(tiling: Tiling, key_bytes: int) -> float:
    """A warp starts its part of the copies, waits for them, and computes, one after the other."""
    flops = 2 * WARP_ROWS * tiling.keys * (tiling.head_dim + tiling.value_dim)
    copies = tiling.keys * key_bytes / (tiling.rows // WARP_ROWS) / WARP_BYTES
    waits = 1 if tiling.rows == WARP_ROWS else 2  # a warp by itself asks for K and V together
    return copies + waits * COPY_LATENCY + flops / WARP_FLOPS * (1 if tiling.mask == "bool" else 2)


def _key_bytes(inputs: AttentionInputs) -> int:
    """Of one key and its value."""
    return 2 * (inputs.q.shape[3] + inputs.v.shape[3])


def _teams(tiling: Tiling, card: Card) -> list[int]:
    largest = card.shared_memory // tiling.shared_bytes() if tiling.rows == WARP_ROWS else 1
    return sorted({min(team, largest) for team in (1, 2, 4, LARGEST_TEAM)})


def _packing(group: int, queries: int, rows: int) -> int:
    """The most heads, among the choices that need the fewest tiles."""
    choices = range(min((group - 1).bit_length(), (rows & -rows).bit_length() - 1), -1, -1)
    return min(choices, key=lambda packing: _tiles(group, queries, rows, packing))


def _tiles(group: int, queries: int, rows: int, packing: int) -> int:
    return ceil(group / 2**packing) * ceil(queries / (rows >> packing))


def _round_up(size: int, step: int) -> int:
    return ceil(size / step) * step
