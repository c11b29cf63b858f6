"""Each kernel is graded alone, on what PyTorch computes for the steps before it."""

import pytest
import torch
import torch.nn.functional as F

from phase3_tiled.sort import DIGITS, MAX_KEYS, TILE, argsort, count_digits, scatter_by_digit
from utils import emulator
from utils.checking import check_exact
from utils.emulator.counts import SECTOR_BYTES
from utils.testing import contracts
from utils.testing.full_size import check_full_size
from utils.testing.technique import assert_coalesced, counts_of

# Keys, the largest of them, and the shift. In the third case, all have one digit.
CASES = pytest.mark.parametrize(
    ("count", "most", "shift"),
    [(64, 15, 0), (1, 15, 0), (1100, 15, 4), (5 * TILE + 37, 2**31 - 1, 12)],
)


def draw(count, most, device="cpu"):
    return torch.randint(most + 1, (count,)).int().to(device)


def counted(keys, shift):
    marks = F.one_hot((keys.long() >> shift) % DIGITS, DIGITS)
    return torch.stack([tile.sum(0) for tile in marks.split(TILE)], dim=1).int()


def scattered(keys, order, shift, starts):
    places = ((keys >> shift) % DIGITS).argsort(stable=True)
    return torch.stack([keys[places], order[places]])


def check_scatter(keys, shift):
    counts = counted(keys, shift).flatten()
    starts = (counts.cumsum(0) - counts).int()
    order = (MAX_KEYS - 1 - torch.randperm(len(keys))).int().to(keys.device)
    check_exact(
        lambda *inputs: torch.stack(scatter_by_digit(*inputs)),
        scattered,
        keys,
        order,
        shift,
        starts,
    )


def check_the_most_keys():
    """The last tile ends just short of 2^31, where an index one tile further overflows."""
    keys, order = (emulator.lazy_tensor([MAX_KEYS], torch.int32) for _ in range(2))
    starts = emulator.lazy_tensor([DIGITS * -(-MAX_KEYS // TILE)], torch.int32)
    counting = check_full_size(count_digits, keys, 0, reads=[keys])
    with emulator.sampling(), emulator.listing_launches() as scattering:
        scatter_by_digit(keys, order, 0, starts)
    for launch in *counting, *scattering:
        shares = [r.share for r in launch.reaches if r.is_read and r.start == keys.data_ptr()]
        assert 1 in shares, (
            f"Of {MAX_KEYS:,} keys, {launch.kernel} never reads the last. Does the end of the last "
            "tile overflow an int?"
        )


@CASES
@pytest.mark.exercise("radix_sort_pass")
def test_counts(count, most, shift, device):
    check_exact(count_digits, counted, draw(count, most, device), shift)


@CASES
@pytest.mark.exercise("radix_sort_pass")
def test_scatter(count, most, shift, device):
    """Row 0 of the result is the keys, and row 1 their entries of `order`."""
    check_scatter(draw(count, most, device), shift)


@pytest.mark.emulator
@pytest.mark.exercise("radix_sort_pass")
def test_keys_leave_in_long_runs():
    keys = draw(4 * TILE, 15)
    counts = counts_of(check_scatter, keys, 0)
    loads = counts["global_load_requests"] / (len(keys) / 32)
    assert loads <= 6, f"A warp makes {loads:.0f} loads for 32 keys, and 2 would do."
    assert_coalesced(counts, "load", at_least=0.5)
    used = counts["global_store_bytes"] / max(SECTOR_BYTES * counts["global_store_sectors"], 1)
    assert used >= 0.5, (
        f"The stores use {used:.0%} of the sectors that they touch. Group the tile in shared "
        "memory, and then store it in that order."
    )
    check_the_most_keys()


@pytest.mark.parametrize(("count", "bits"), [(3000, 4), (3000, 31), (500, 6), (0, 31)])
def test_the_whole_sort(count, bits, device):
    keys = draw(2 * count, 2**bits - 1, device)[::2]
    check_exact(argsort, lambda keys, bits: keys.argsort(stable=True).int(), keys, bits)


def test_is_a_well_behaved_operator(device):
    keys = draw(200, 15, device)
    contracts.check_registration(torch.ops.phase3_tiled.argsort, keys, 4)
    with pytest.raises(ValueError, match="bits must be"):
        argsort(keys, 32)
