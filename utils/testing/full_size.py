"""Launches a kernel at the sizes that its task states, which no test could afford to compute.

The emulator runs a few blocks of the grid, over tensors from `emulator.lazy_tensor`. That shows a
grid that the card would refuse, an index that overflows, and work that is left undone or unshared.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from utils import emulator
from utils.cards import unlimited_card, whole_card
from utils.emulator import KernelFault, Launch

# A count of elements that an int cannot hold. It leaves a ragged last block.
PAST_INT32 = 2**31 + 1_000_003

# Far below what fills a card, so that any grid-stride loop's grid will do.
FEWEST_BLOCKS, FEWEST_THREADS = 16, 2048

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
    shapes = ", ".join(str(list(x.shape)) for x in inputs if isinstance(x, torch.Tensor))
    where = f"At full size, with inputs {shapes}"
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
    _require_coverage(launches, sum(output.nbytes for output in writes or [result]), where)
    assert sum(launch.most_loaded for launch in launches) >= sum(x.nbytes for x in reads), (
        f"{where}, a grid of {launches[0].grid} leaves part of the input unread. {NEEDS_A_LOOP}"
    )
    return launches


def _require_parallelism(launches: Sequence[Launch], where: str) -> None:
    widest = max(launches, key=lambda launch: launch.threads)
    blocks = sum(launch.blocks for launch in launches)
    threads = sum(launch.threads for launch in launches)  # there may be a launch for each head
    assert blocks >= FEWEST_BLOCKS and threads >= FEWEST_THREADS, (
        f"{where}, {widest.kernel} has a grid of {widest.grid} and blocks of {widest.block}, "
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
