"""The cost model: a launch's time on a card with a cold L2 cache. docs/cost_model.md explains it.

Each block queues for the parts of the card in turn, and between them waits for latencies. With many
blocks resident the time is that of the busiest part, and with one it is the sum of them all.
"""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from utils.cost import work
from utils.cost.accesses import Access
from utils.cost.caches import Traffic, traffic_of
from utils.cost.constants import Constants
from utils.cost.frequencies import Flow, frequencies
from utils.cost.latency import Misses, path_cycles
from utils.cost.lines import Profile
from utils.cost.machine_code import kernel_of
from utils.cost.occupancy import Occupancy, occupancy_of
from utils.cost.requests import LANES
from utils.cost.terms import Term, Unit
from utils.cost.work import ByLine
from utils.emulator.source_lines import Line
from utils.emulator.traces import Kind

_IN_A_MULTIPROCESSOR = (Term.L1, Term.ARITHMETIC, Term.TENSOR_CORES)  # these work side by side
_OUTSIDE = (Term.DRAM, Term.L2, Term.ATOMICS, Term.STARTING_BLOCKS)


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    profile: Profile
    card: Constants
    seconds: float
    terms: dict[Term, ByLine]  # the seconds that each would take by itself
    occupancy: Occupancy
    registers: int
    spilled_bytes: int
    instructions: float  # of warps
    flops: float
    dram_bytes: float
    busiest_units: dict[Line | None, Unit]

    @property
    def is_cut_short(self) -> bool:
        return self.profile.trace.launch.is_cut_short

    def seconds_of(self, term: Term) -> float:
        return sum(self.terms[term].values())

    @property
    def longest_term(self) -> Term:
        return max(self.terms, key=self.seconds_of)

    @property
    def bound(self) -> Term:
        longest = self.longest_term
        each = self.profile.trace.launch.blocks / self.card.multiprocessors
        if longest == Term.LATENCY and each <= self.occupancy.blocks / 2:
            return Term.TOO_FEW_BLOCKS
        is_local = longest in (*_IN_A_MULTIPROCESSOR, Term.L2)
        return Term.TOO_FEW_BLOCKS if is_local and each <= 1 / 2 else longest

    @property
    def costliest_line(self) -> tuple[Line, Term] | None:
        """The line that adds most to the longest term, of those terms that lines have a part in."""
        for term in sorted(self.terms, key=self.seconds_of, reverse=True):
            if costs := {line: cost for line, cost in self.terms[term].items() if line and cost}:
                return max(costs, key=costs.__getitem__), term
        return None

    def seconds_at(self, line: Line) -> float:
        """The line's longest term."""
        return max(lines.get(line, 0) for lines in self.terms.values())


def estimate(profile: Profile, card: Constants) -> Estimate:
    trace, accesses = profile.trace, profile.accesses
    launch, kernel = trace.launch, kernel_of(trace.launch)
    blocks, warps = launch.blocks, math.ceil(math.prod(launch.block) / LANES)
    shared_bytes = kernel.shared_bytes + trace.dynamic_shared_bytes
    occupancy = occupancy_of(launch.build.card, warps, kernel.registers, shared_bytes)
    if not occupancy.blocks:
        raise ValueError(
            f"{launch.kernel} cannot launch: {warps * LANES} threads of {kernel.registers} "
            f"registers, with {shared_bytes} bytes of shared memory, do not fit a multiprocessor."
        )
    turns = math.ceil(blocks / card.multiprocessors)  # the blocks of the busiest multiprocessor
    resident = min(turns, occupancy.blocks)
    waves = math.ceil(turns / resident)

    flow, barriers = Flow(kernel), trace.counts["barriers"] / len(trace.blocks)
    runs = frequencies(flow, accesses, profile.runs, barriers, warps)
    executed = [
        (each, n) for block, n in zip(flow.blocks, runs, strict=True) if n for each in block
    ]
    # Each half of L2 keeps its own copy of what its multiprocessors read.
    l2_bytes, at_once = card.l2_capacity / 2, min(blocks, resident * card.multiprocessors)
    traffic = traffic_of(trace, accesses, occupancy.l1_bytes / resident, l2_bytes, at_once)
    flops = trace.counts["tensor_core_flops"] / len(trace.blocks)
    loads, stores = (work.l2_seconds(traffic, which, blocks, card) for which in (True, False))
    terms: dict[Term, ByLine] = {
        Term.DRAM: _times(work.dram_seconds(traffic, blocks, card), blocks),
        Term.L2: _longest(loads, stores),  # which travel in opposite directions
        Term.L1: _times(work.bank_cycles(executed, accesses, card), turns / card.hertz),
        Term.ARITHMETIC: _times(work.arithmetic_cycles(executed, card), turns / card.hertz),
        Term.TENSOR_CORES: _times(work.tensor_cycles(executed, flops, card), turns / card.hertz),
        Term.ATOMICS: work.atomic_seconds(executed, accesses, blocks, card),
        Term.STARTING_BLOCKS: {None: card.block_cycles * turns / card.hertz},
    }
    each_block = {term: sum(lines.values()) / turns for term, lines in terms.items()}
    # Loads and stores leave a multiprocessor in order, so a store that L2 holds up delays the rest.
    in_order = sum(max(seconds, stores.get(line, 0)) for line, seconds in terms[Term.L1].items())
    inside = max(in_order / turns, *(each_block[term] for term in _IN_A_MULTIPROCESSOR))

    busiest = frequencies(flow, accesses, profile.runs, barriers, None)
    waiting, working = path_cycles(flow.blocks, busiest, _misses_by_line(traffic), card)
    # While one warp waits for its own results, the block's others keep the multiprocessor busy.
    exposed = max(0, 1 - inside * card.hertz / max(sum(working.values()), 1))
    path: ByLine = defaultdict(float, waiting)
    for line, cycles in working.items():
        path[line] += exposed * cycles
    path[None] += card.block_latency - card.block_cycles
    terms[Term.LATENCY] = _times(path, waves / card.hertz)

    # A block's warps queue as one, unless they have time to drift apart between barriers.
    round_trips = sum(waiting.values()) / card.dram_latency
    parts = max(1, min(warps, round(round_trips / (barriers + 1))))
    if any(each.name in ("LDGSTS", "UTMALDG", "UBLKCP") for each, _ in executed):
        parts = warps  # asynchronous copies keep all parts of the card busy at once
    services = [seconds / parts for seconds in (inside, *(each_block[t] for t in _OUTSIDE))]
    latency = sum(path.values()) / card.hertz
    full_waves, rest = divmod(turns, resident)
    seconds = full_waves * wave_seconds(resident * parts, latency, services)
    seconds += wave_seconds(rest * parts, latency, services)

    whole = _whole_over_sampled(profile)
    return Estimate(
        profile,
        card,
        card.launch_seconds + seconds * whole,
        {term: _times(lines, whole) for term, lines in terms.items()},
        occupancy,
        kernel.registers,
        kernel.spilled_bytes,
        sum(count for _, count in executed) * blocks * whole,
        (work.flops_of(executed) + flops) * blocks * whole,
        sum(its.dram_bytes for its in traffic.values()) * blocks * whole,
        work.busiest_units(executed, card),
    )


def wave_seconds(customers: int, latency: float, services: Sequence[float]) -> float:
    """The time in which each customer gets each service once: mean value analysis.

    Whoever arrives at a queue finds it as long as it would be, on average, without them.
    """
    seconds, queues = 0.0, [0.0] * len(services)
    for present in range(1, customers + 1):
        stays = [service * (1 + queue) for service, queue in zip(services, queues, strict=True)]
        seconds = latency + sum(stays)
        queues = [present * stay / seconds for stay in stays]
    return seconds


def _misses_by_line(traffic: Mapping[Access, Traffic]) -> dict[Line | None, Misses]:
    loads: dict[Line | None, list[Access]] = defaultdict(list)
    for access in traffic:
        if access.kind in (Kind.LOAD, Kind.ATOMIC):
            loads[access.line].append(access)
    found = {}
    for line, group in loads.items():
        fresh = [(traffic[access], access.requests * access.fresh_share) for access in group]
        total = sum(count for _, count in fresh) or 1
        found[line] = Misses(
            sum(its.l2_share * count for its, count in fresh) / total,
            sum(its.dram_share * count for its, count in fresh) / total,
        )
    return found


def _whole_over_sampled(profile: Profile) -> float:
    """A block that was cut short is taken to go on until the grid has covered its largest input."""
    launch = profile.trace.launch
    others = [access for access in profile.accesses if not access.is_shared]
    if not (launch.is_cut_short and others):
        return 1
    largest = max((access.region for access in others), key=lambda region: region.bytes)
    moved = sum(a.lanes * max(a.width, 1) for a in others if a.region == largest)
    return max(1, largest.bytes / (moved * launch.blocks))


def _times(lines: Mapping[Line | None, float], factor: float) -> ByLine:
    return {line: amount * factor for line, amount in lines.items()}


def _longest(*terms: ByLine) -> ByLine:
    return max(terms, key=lambda lines: sum(lines.values()))
