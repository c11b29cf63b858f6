"""How many blocks apart those run that use the same bursts of DRAM.

It matters to a block that wants only a part of each burst. Whether L2 still holds the rest for the
others depends on how much the grid touches in between.
"""

from collections.abc import Sequence

import numpy as np

from utils.cost.accesses import Access
from utils.cost.requests import BURST_BYTES, IDLE, LINE_BYTES
from utils.emulator import Trace

# Neighbouring lanes that lie so much of a tensor apart are taken to land anywhere.
SCATTERED_SHARE = 1 / 8


def blocks_apart(group: Sequence[Access], trace: Trace, lines: float) -> float:
    """The accesses of `group` go to one tensor, and touch so many `lines` of it in a block."""
    busiest = max(group, key=lambda access: access.requests)
    if (shifts := _shifts(busiest, trace)) is not None:
        grid = np.array(trace.launch.grid)
        strides = np.cumprod(grid) // grid
        return float(min(strides[(grid > 1) & (abs(shifts) < BURST_BYTES)], default=1))
    # The index wraps round, so the grid comes back after each sweep over the tensor.
    size, pitch = busiest.region.bytes, _pitch(busiest)
    return size / (LINE_BYTES if pitch > SCATTERED_SHARE * size else pitch) / lines


def _shifts(access: Access, trace: Trace) -> np.ndarray | None:
    """The bytes by which a step in blockIdx's x, y and z moves the access, if that is constant."""
    blocks, firsts = np.unique(access.kept["block"], return_index=True)
    places = np.array([(*trace.blocks[block], 1) for block in blocks])
    addresses = access.addresses[firsts]
    starts = addresses[np.arange(len(blocks)), (addresses != IDLE).argmax(axis=1)]
    fit = np.linalg.lstsq(places, starts, rcond=None)[0]
    return fit[:3] if np.allclose(places @ fit, starts, rtol=0, atol=1) else None


def _pitch(access: Access) -> float:
    """The usual distance between the lines of neighbouring lanes."""
    lines = access.addresses // LINE_BYTES
    steps = abs(np.diff(lines))[(lines[:, 1:] != IDLE) & (lines[:, :-1] != IDLE)]
    return LINE_BYTES * float(np.median(steps[steps > 0])) if steps.any() else LINE_BYTES
