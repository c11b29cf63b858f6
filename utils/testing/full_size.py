"""Launches a kernel at the sizes that its task states, which no test could afford to compute.

The emulator runs a few blocks of the grid, over tensors from `emulator.lazy_tensor`. That shows a
grid that the card would refuse, an index that overflows, and work that is left undone or unshared.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from utils import emulator
from utils.emulator import KernelFault, Launch

# A count of elements that an int cannot hold. It leaves a ragged last block.
PAST_INT32 = 2**31 + 1_000_003

# Far below what fills a card, so that any grid-stride loop's grid will do.
FEWEST_BLOCKS, FEWEST_THREADS = 16, 2048


def check_full_size(
    operator: Callable[..., Any], *inputs: Any, writes: torch.Tensor | None = None, **options: Any
) -> list[Launch]:
    """Raises unless the sampled launches of `operator(*inputs, **options)` would serve on a GPU.

    `writes` is the tensor that they must fill, if the operator does not return it.
    """
    shapes = ", ".join(str(list(x.shape)) for x in inputs if isinstance(x, torch.Tensor))
    where = f"At full size, with inputs {shapes}"
    try:
        with torch.no_grad(), emulator.sampling(), emulator.listing_launches() as launches:
            result = operator(*inputs, **options)
    except KernelFault as fault:
        fault.description = f"{where}:\n{fault.description}"
        raise
    output = result if writes is None else writes
    assert launches, f"{where}, no kernel is launched."
    widest = max(launches, key=lambda launch: launch.threads)
    assert sum(launch.blocks for launch in launches) >= FEWEST_BLOCKS and (
        widest.threads >= FEWEST_THREADS
    ), (
        f"{where}, {widest.kernel} has a grid of {widest.grid} and blocks of {widest.block}, "
        "which leave most of a GPU idle. Let the grid grow with the work."
    )
    if not any(launch.is_cut_short for launch in launches):
        _require_coverage(launches, output.nbytes, where)
    return launches


def _require_coverage(launches: Sequence[Launch], output_bytes: int, where: str) -> None:
    """As if every block did as much as all of the sample together, which no ragged edge upsets."""
    assert any(launch.loaded_bytes or launch.stored_bytes for launch in launches), (
        f"{where}, no thread finds any work. Is a size held in an int?"
    )
    # The inputs are zeros, and a kernel that adds to its output may have nothing to store.
    stored = sum(launch.stored_bytes * launch.blocks for launch in launches)
    assert stored == 0 or stored >= output_bytes, (
        f"{where}, a grid of {launches[0].grid} leaves most of the output unwritten. "
        "A grid that stops growing needs a loop that strides over the rest."
    )


def check_threads_for(count: int, what: str, launches: Sequence[Launch]) -> None:
    """For a task that asks for a thread for each of `count` things. A few to a thread will do."""
    threads = sum(launch.threads for launch in launches)
    assert 4 * threads >= count, (
        f"{threads:,} threads are launched for {count:,} {what}, and each should have its own."
    )
