"""Launches a kernel at the sizes that its task states, which no test could afford to compute.

The emulator runs a few blocks of the grid, over tensors from `emulator.lazy_tensor`. That shows a
grid that the card would refuse, an index that overflows, and work that is left undone or unshared.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from utils import emulator
from utils.cards import unlimited_card, whole_card
from utils.emulator import KernelFault, Launch
from utils.emulator.launches import Reach

# A count of elements that an int cannot hold. It leaves a ragged last block.
PAST_INT32 = 2**31 + 1_000_003
# One so large that an unsigned index leaves over a third of them out.
PAST_UINT32 = 7 * 2**30 + 1_000_003

# Far below what fills a card, so that any grid-stride loop's grid will do.
FEWEST_BLOCKS, FEWEST_THREADS = 16, 2048
# A thread with this many accesses should share them with its warp.
LONG_THREAD, FEWEST_LANES = 128, 3
SHORT_ROW = 8  # one lane may rightly take a row of this many

# An offset that wraps round stays inside its tensor, and shows in that no block gets far into it.
# Blocks that stay at its very start take their work from a counter, which is another matter.
WRAPPED_REACH = 1 / 50, 2 / 3
# Blocks and accesses, as `emulator.sampling` takes them: the last block, and then many as long.
CLOSER_LOOKS = (1, 40_000_000), (32, 8 * 40_000_000)
MOST_PERSISTENT_BLOCKS = 1500  # each block of a grid this small would outlast those

NEEDS_A_LOOP = "A grid that stops growing needs a loop that strides over the rest."


def check_full_size(
    operator: Callable[..., Any],
    *inputs: Any,
    writes: Sequence[torch.Tensor] = (),
    reads: Sequence[torch.Tensor] = (),
    may_be_narrow: bool = False,
    is_persistent: bool = False,
    **options: Any,
) -> list[Launch]:
    """Raises unless the sampled launches of `operator(*inputs, **options)` would serve on a GPU.

    `writes` are the tensors that they must fill, if the operator does not return its output.
    `reads` are those that they must load whole, which matters if the output is small.
    `may_be_narrow` is for a task that lets a few blocks do all the work.
    `is_persistent` is for a Hopper kernel whose given launch has a block for each multiprocessor.
    A sample never reaches those blocks' last tiles, so it also runs with a block for each tile.
    """
    shapes = [list(x.shape) for x in inputs if isinstance(x, torch.Tensor)]
    where = f"At full size, with inputs {', '.join(map(str, shapes))}"
    try:
        with torch.no_grad(), emulator.sampling():
            with whole_card(), emulator.listing_launches() as launches:
                result = operator(*inputs, **options)
            if is_persistent:
                with unlimited_card("h100"):
                    operator(*inputs, **options)
    except KernelFault as fault:
        fault.description = f"{where}:\n{fault.description}"
        raise
    assert launches, f"{where}, no kernel is launched."
    if not may_be_narrow:
        _require_parallelism(launches, where)
    if all(shape[-1] > SHORT_ROW for shape in shapes if shape):
        _require_busy_lanes(launches, where)
    _require_coverage(launches, sum(output.nbytes for output in writes or [result]), where)
    assert sum(launch.most_loaded for launch in launches) >= sum(x.nbytes for x in reads), (
        f"{where}, a grid of {launches[0].grid} leaves part of the input unread. {NEEDS_A_LOOP}"
    )
    _require_reach(launches, lambda: operator(*inputs, **options), where)
    return launches


def _require_reach(launches: Sequence[Launch], run: Callable[[], object], where: str) -> None:
    """A short reach proves nothing until many blocks have run to their end."""
    if any(launch.is_cut_short and launch.blocks < MOST_PERSISTENT_BLOCKS for launch in launches):
        return
    for blocks, accesses in CLOSER_LOOKS:
        if not _short_reaches(launches):
            return
        sampling = emulator.sampling(blocks, accesses)
        try:
            with torch.no_grad(), sampling, whole_card(), emulator.listing_launches() as launches:
                run()
        except KernelFault as fault:
            if fault.kind == "endless":  # on a slow machine, the clock cuts it short
                return
            raise
        if any(launch.is_cut_short for launch in launches):
            return
    for reach in _short_reaches(launches):
        raise AssertionError(
            f"{where}, no block {'reads' if reach.is_read else 'writes'} past the first "
            f"{reach.share:.0%} of {reach.name}. Does an index wrap round at 2^32? blockIdx.x and "
            "its kin are unsigned, so widen one to int64_t before you multiply."
        )


def _short_reaches(launches: Sequence[Launch]) -> list[Reach]:
    reaches = sorted((r for launch in launches for r in launch.reaches), key=lambda r: r.share)
    farthest = {(reach.start, reach.is_read): reach for reach in reaches}
    low, high = WRAPPED_REACH
    return [reach for reach in farthest.values() if low < reach.share < high]


def _traffic(launch: Launch) -> int:
    return launch.blocks * (launch.loaded_bytes + launch.stored_bytes)


def _require_busy_lanes(launches: Sequence[Launch], where: str) -> None:
    most = max(map(_traffic, launches))
    for launch in launches:
        if 10 * _traffic(launch) < most:  # a small kernel may finish up as it likes
            continue
        is_lonely = launch.most_by_a_thread >= LONG_THREAD and launch.busy_lanes < FEWEST_LANES
        assert not is_lonely and not (launch.is_cut_short and math.prod(launch.block) == 1), (
            f"{where}, one thread of {launch.kernel} does most of its warp's work, while the other "
            "lanes idle. Share the work among them."
        )


def _require_parallelism(launches: Sequence[Launch], where: str) -> None:
    busiest = max(launches, key=_traffic)
    blocks = sum(launch.blocks for launch in launches)
    threads = sum(launch.threads for launch in launches)  # there may be a launch for each head
    assert blocks >= FEWEST_BLOCKS and threads >= FEWEST_THREADS, (
        f"{where}, {busiest.kernel} has a grid of {busiest.grid} and blocks of {busiest.block}, "
        "which leave most of a GPU idle. Let the grid grow with the work."
    )


def _require_coverage(launches: Sequence[Launch], output_bytes: int, where: str) -> None:
    assert any(launch.most_loaded or launch.most_stored for launch in launches), (
        f"{where}, no thread finds any work. Is a size held in an int?"
    )
    # The inputs are zeros, and a kernel that adds to its output may have nothing to store.
    stored = sum(launch.most_stored for launch in launches)
    assert stored == 0 or stored >= output_bytes, (
        f"{where}, a grid of {launches[0].grid} leaves part of the output unwritten. {NEEDS_A_LOOP}"
    )


def check_threads_for(count: int, what: str, launches: Sequence[Launch]) -> None:
    """For a task that asks for a thread for each of `count` things. A few to a thread will do."""
    threads = sum(launch.threads for launch in launches)
    assert 4 * threads >= count, (
        f"{threads:,} threads are launched for {count:,} {what}, and each should have its own."
    )
