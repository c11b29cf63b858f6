"""How much of a block's global traffic gets past L1, and how much of that past L2.

A block's warps are taken to move in step, and each block that is resident gets an equal share of a
cache. A sector is still there if, since its last use, the block has touched less than that share.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from utils.cost import requests
from utils.cost.accesses import Access
from utils.cost.neighbours import blocks_apart
from utils.cost.requests import BURST_BYTES, IDLE, LINE_BYTES, SECTOR_BYTES
from utils.emulator import Trace
from utils.emulator.traces import Kind, Region

STRETCH_BYTES = 256  # however little of one is wanted, DRAM takes some time for it
LEAST_SECTORS = 2  # L2 takes as long for one sector of a line as for two

_READS = (Kind.LOAD, Kind.ATOMIC, Kind.BULK_LOAD)


@dataclasses.dataclass
class Traffic:
    """Of one access, for the mean block."""

    l2_sectors: float = 0
    dram_bytes: float = 0
    dram_stretches: float = 0
    l2_share: float = 0  # of its requests, those that wait for L2 or for DRAM
    dram_share: float = 0  # those that wait for DRAM


def traffic_of(
    trace: Trace, accesses: Sequence[Access], l1_bytes: float, l2_bytes: float, at_once: float
) -> dict[Access, Traffic]:
    """`l1_bytes` is one block's share. `l2_bytes` serve the blocks that run `at_once`."""
    traffic = {access: Traffic() for access in accesses if not access.is_shared}
    seen = [access for access in traffic if len(access.kept)]
    first: dict[Access, Traffic] = {}  # the part of its DRAM traffic that no cache could spare
    lost: dict[Region, float] = {}
    if seen:
        uses = _Uses(seen)
        in_l1, in_l2 = uses.lifetimes(l1_bytes, l2_bytes / at_once)
        _count_l2(uses, traffic, in_l1)
        first = _count_dram(uses, traffic, max(in_l1, in_l2))
        lost = _lost_between_blocks(uses, trace, l2_bytes)
    for access, its in traffic.items():
        if access.kind in (Kind.BULK_LOAD, Kind.BULK_STORE):
            its.l2_sectors = access.lanes / SECTOR_BYTES
            first[access] = Traffic(dram_bytes=access.lanes)
    _share_among_blocks(first, traffic, trace.launch.blocks, lost)
    return traffic


class _Uses:
    """One entry for each sector of each kept request."""

    def __init__(self, accesses: Sequence[Access]) -> None:
        self.accesses = accesses
        regions = {region: n for n, region in enumerate({a.region: None for a in accesses})}
        kept = np.concatenate([access.kept[["block", "clock"]] for access in accesses])
        self.owners = np.repeat(np.arange(len(accesses)), [len(a.kept) for a in accesses])
        sectors = np.concatenate([requests.distinct(a.addresses, SECTOR_BYTES) for a in accesses])
        self.request, _ = np.nonzero(sectors != IDLE)
        self.owner, self.clock = self.owners[self.request], kept["clock"][self.request]
        region = np.array([regions[access.region] for access in accesses])[self.owner]
        space = kept["block"][self.request].astype(np.int64) * len(regions) + region
        self.address = (space << 42) + sectors[sectors != IDLE] * SECTOR_BYTES
        self.weight = np.array([access.weight for access in accesses])[self.owner]
        self.is_read = np.array([access.kind in _READS for access in accesses])[self.owner]
        self.duration = sum(access.most_requests for access in accesses)

    def gaps(self, unit_bytes: int, apart: np.ndarray | int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The time since each use's unit was last used, with and without this moment's uses."""
        units = self.address // unit_bytes * 2 + apart
        order = np.lexsort((self.clock, units))
        gaps = np.diff(self.clock[order], prepend=0).astype(float)
        gaps[np.diff(units[order], prepend=-1) != 0] = np.inf
        leaders = np.maximum.accumulate(np.where(gaps > 0, np.arange(len(gaps)), 0))
        found = np.empty((2, len(gaps)))
        found[:, order] = gaps, gaps[leaders]
        return found[0], found[1]

    def lifetimes(self, *capacities: float) -> list[float]:
        """The time in which the block touches so many bytes of different cache lines."""
        lengths, which = np.unique(self.gaps(LINE_BYTES)[0], return_inverse=True)
        rates = np.bincount(which, self.weight) * LINE_BYTES / self.duration

        def lifetime(capacity: float) -> float:
            if rates[-1] * self.duration <= capacity:  # all that it ever touches
                return self.duration
            time = self.duration
            while time > 0.01 and rates @ np.minimum(lengths, time) > capacity:
                time *= 0.9
            return time

        return [*map(lifetime, capacities)]

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, self.weight * values, len(self.accesses))

    def share_of_requests(self, chances: np.ndarray) -> np.ndarray:
        has_any = np.minimum(np.bincount(self.request, chances, len(self.owners)), 1)
        counted = np.concatenate([_of_busiest_warps(access) for access in self.accesses])
        return np.bincount(self.owners, has_any * counted) / np.bincount(self.owners, counted)


def _of_busiest_warps(access: Access) -> np.ndarray:
    """Which requests are theirs. A block lasts as long as those warps do."""
    uses = np.bincount(access.kept["warp"])
    return uses[access.kept["warp"]] == uses.max()


def _chance_of_a_miss(gaps: np.ndarray, lifetime: float) -> np.ndarray:
    """Warps drift apart, so a cache that is half the size it should be still catches half."""
    return 1 - lifetime / np.maximum(gaps, lifetime)


def _count_l2(uses: _Uses, traffic: dict[Access, Traffic], lifetime: float) -> None:
    gaps, waits = uses.gaps(SECTOR_BYTES)
    is_cached = np.array([access.kind == Kind.LOAD for access in uses.accesses])[uses.owner]
    misses = np.maximum(~is_cached, _chance_of_a_miss(gaps, lifetime))
    # A request's sectors are in order, so those of one line are neighbours.
    lines = np.diff(uses.address // LINE_BYTES, prepend=-1) | np.diff(uses.request, prepend=-1)
    line = np.cumsum(lines != 0)
    together = np.maximum(np.bincount(line, misses)[line], 1)
    sectors = uses.total(misses * np.maximum(1, LEAST_SECTORS / together))
    shares = uses.share_of_requests(np.maximum(~is_cached, _chance_of_a_miss(waits, lifetime)))
    for access, count, share in zip(uses.accesses, sectors, shares, strict=True):
        traffic[access].l2_sectors, traffic[access].l2_share = count, share


def _count_dram(
    uses: _Uses, traffic: dict[Access, Traffic], lifetime: float
) -> dict[Access, Traffic]:
    """Adds what the block moves again to `traffic`, and returns what it touches first."""
    bursts, waits = uses.gaps(BURST_BYTES, uses.is_read)
    gaps = np.where(uses.is_read, bursts, uses.gaps(SECTOR_BYTES, uses.is_read)[0])
    size = np.where(uses.is_read, BURST_BYTES, SECTOR_BYTES)

    def first_and_again(gaps: np.ndarray, amount: np.ndarray | int) -> np.ndarray:
        """A sector that is pushed out half written must be fetched to be finished."""
        again = np.isfinite(gaps) * _chance_of_a_miss(gaps, lifetime) * (2 - uses.is_read)
        return np.stack([uses.total(amount * np.isinf(gaps)), uses.total(amount * again)], axis=1)

    moved = first_and_again(gaps, size)
    stretches = first_and_again(uses.gaps(STRETCH_BYTES, uses.is_read)[0], 1)
    shares = uses.share_of_requests(_chance_of_a_miss(waits, lifetime))
    first = {}
    for n, access in enumerate(uses.accesses):
        its = traffic[access]
        its.dram_bytes, its.dram_stretches = moved[n, 1], stretches[n, 1]
        first[access] = Traffic(0, moved[n, 0], stretches[n, 0], 0, min(shares[n], its.l2_share))
    return first


def _lost_between_blocks(uses: _Uses, trace: Trace, l2_bytes: float) -> dict[Region, float]:
    """Of a tensor whose bursts a block mostly leaves to others: the chance that L2 drops them."""
    lines, bursts = (uses.total(np.isinf(uses.gaps(unit)[0])) for unit in (LINE_BYTES, BURST_BYTES))
    lost = {}
    for region in {access.region for access in uses.accesses}:
        own = [n for n, access in enumerate(uses.accesses) if access.region == region]
        group = [uses.accesses[n] for n in own]
        if sum(a.lanes * a.width for a in group) <= bursts[own].sum() * BURST_BYTES / 2:
            between = blocks_apart(group, trace, lines[own].sum()) * lines.sum() * LINE_BYTES
            lost[region] = 1 - l2_bytes / max(between, l2_bytes)
    return lost


def _share_among_blocks(
    first: dict[Access, Traffic],
    traffic: dict[Access, Traffic],
    blocks: int,
    lost: dict[Region, float],
) -> None:
    """Together the blocks move a tensor once, and again what L2 has `lost` between them."""
    groups: dict[tuple[Region, bool], list[Access]] = defaultdict(list)
    for access in first:
        groups[access.region, access.kind in _READS].append(access)
    for (region, is_read), group in groups.items():
        room = region.bytes / blocks
        touched = sum(first[access].dram_bytes for access in group)
        stretches = sum(first[access].dram_stretches for access in group)
        own_share, own_stretches = (
            1 - (1 - min(1, fits)) * (1 - lost.get(region, 0))
            for fits in (room / max(touched, 1e-9), room / STRETCH_BYTES / max(stretches, 1e-9))
        )
        # A sector that is not written whole must be read first.
        written = sum(access.lanes * max(access.width, 1) for access in group)
        is_partial = (
            not is_read and written < 0.9 * touched * own_share and (region, True) not in groups
        )
        for access in group:
            its, once = traffic[access], first[access]
            its.dram_bytes += once.dram_bytes * own_share * (1 + is_partial)
            its.dram_stretches += once.dram_stretches * own_stretches * (1 + is_partial)
            its.dram_share = once.dram_share * min(1, 2 * own_share)
