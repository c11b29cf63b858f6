"""What each of a warp's requests takes: sectors, cache lines, and passes through the banks.

Each function takes an array with a row of 32 addresses for each request, and -1 for an idle lane.
"""

import numpy as np

LANES, BANKS, WORD_BYTES, SECTOR_BYTES, LINE_BYTES = 32, 32, 4, 32, 128
BURST_BYTES = 64  # what L2 fetches from DRAM at once
IDLE = -1


def addresses_of(requests: np.ndarray) -> np.ndarray:
    is_active = requests["lanes"][:, None] >> np.arange(LANES, dtype=np.uint32) & 1
    return np.where(is_active, requests["addresses"], IDLE)


def distinct(addresses: np.ndarray, unit_bytes: int) -> np.ndarray:
    """The units that each row touches, each once, and -1 in the other places."""
    units = np.sort(addresses // unit_bytes, axis=-1)
    units[..., 1:][units[..., 1:] == units[..., :-1]] = IDLE
    return units


def count_distinct(addresses: np.ndarray, unit_bytes: int) -> np.ndarray:
    return (distinct(addresses, unit_bytes) != IDLE).sum(axis=-1)


def conflicts(addresses: np.ndarray, width: int) -> np.ndarray:
    """The passes beyond the fewest that lanes of this width need, as the emulator counts them."""
    return np.maximum(_passes_by_group(addresses, width, _lanes_a_pass(width)) - 1, 0).sum(axis=1)


def passes(addresses: np.ndarray, width: int, joins_pairs: bool) -> np.ndarray:
    """The banks serve 128 bytes a pass: a warp's words, or a quarter of its 16-byte accesses.

    A shared load serves twice as many lanes at once, if they come in pairs with one address.
    """
    group = _lanes_a_pass(width)
    apart = _passes_by_group(addresses, width, group).sum(axis=1)
    if group == LANES or not joins_pairs:
        return apart
    is_paired = np.zeros(len(addresses), dtype=bool)
    for step in (1, 2):
        other = addresses[:, np.arange(LANES) ^ step]
        is_paired |= ((addresses == other) | (addresses == IDLE) | (other == IDLE)).all(axis=1)
    return np.where(is_paired, _passes_by_group(addresses, width, 2 * group).sum(axis=1), apart)


def most_on_one_word(addresses: np.ndarray) -> np.ndarray:
    """An atomic cannot broadcast: lanes that want one word take turns."""
    ordered, place = np.sort(addresses, axis=1), np.arange(LANES)
    starts = np.where(ordered != np.roll(ordered, 1, axis=1), place, 0)
    return ((place + 1 - np.maximum.accumulate(starts, axis=1)) * (ordered != IDLE)).max(axis=1)


def _lanes_a_pass(width: int) -> int:
    return BANKS * WORD_BYTES // max(width, WORD_BYTES)


def _passes_by_group(addresses: np.ndarray, width: int, group: int) -> np.ndarray:
    """For each group of lanes, the most different places that it wants from one bank."""
    slots = _lanes_a_pass(width)
    units = distinct(addresses.reshape(-1, group), max(width, WORD_BYTES))
    rows, _ = np.nonzero(units != IDLE)
    wanted = np.bincount(rows * slots + units[units != IDLE] % slots, minlength=len(units) * slots)
    return wanted.reshape(len(addresses), -1, slots).max(axis=2)
