"""Counts are exact, so they must equal PyTorch's."""

from functools import partial

import pytest
import torch

from phase2_naive.histogram import MAX_BINS, MAX_IDS, histogram
from utils import emulator
from utils.checking import check_exact, compare_exact
from utils.testing import contracts
from utils.testing.full_size import check_full_size
from utils.testing.technique import assert_coalesced, counts_of, graded_rungs

GRADED = graded_rungs(global_atomics="histogram_atomics", private_copies="histogram_private")


def reference(ids, bins):
    return torch.bincount(ids[(ids >= 0) & (ids < bins)], minlength=bins).int()


def check_ids(rung, count, bins, device="cpu"):
    ids = torch.randint(bins, (count,), dtype=torch.int32).to(device)
    check_exact(partial(histogram, rung=rung), reference, ids, bins)


@GRADED
@pytest.mark.parametrize(
    ("count", "bins"), [(1024, 8), (1, 5), (1000, 1), (5003, 257), (100_003, MAX_BINS)]
)
def test_counts(rung, count, bins, device):
    check_ids(rung, count, bins, device)


@GRADED
@pytest.mark.parametrize("bins", [7, MAX_BINS])
def test_other_ids_are_skipped(rung, bins, device):
    ids = torch.randint(-2, 3, (3000,), dtype=torch.int32) + bins * torch.randint(2, (3000,))
    check_exact(partial(histogram, rung=rung), reference, ids.int().to(device), bins)


@GRADED
@pytest.mark.emulator
def test_full_size(rung):
    ids = emulator.lazy_tensor([MAX_IDS], torch.int32)
    check_full_size(histogram, ids, 64, reads=[ids], rung=rung)
    # A sample judges no count. These outgrow 16 bits in a block, and a float's 24 in all.
    ids = torch.ones(22_000_003, dtype=torch.int32)
    ids[::1001] = 2
    wanted = ids.bincount(minlength=64).int()  # `reference` would pass an autograder's memory
    compare_exact(histogram(ids, 64, rung=rung), wanted)


@pytest.mark.emulator
@pytest.mark.exercise("histogram_atomics")
def test_each_id_is_loaded_once():
    counts = counts_of(check_ids, "global_atomics", 2**14, 64)
    times = counts["global_load_bytes"] / 2**16
    assert times <= 4, f"Each id is loaded {times:.0f} times. Share out the ids, and not the bins."
    assert_coalesced(counts, "load")


@pytest.mark.emulator
@pytest.mark.exercise("histogram_private")
def test_few_atomics_reach_global_memory():
    counts = counts_of(check_ids, "private_copies", 2**18, 16)
    share = counts["global_atomics"] / 2**18
    assert share <= 1 / 8, (
        f"An id costs {share:.2f} atomics on global memory. Count in shared memory, and give "
        "each block many ids."
    )
    assert counts["global_load_bytes"] <= 4 * 2**20, "Share out the ids, and not the bins."
    assert_coalesced(counts, "load")


def test_is_a_well_behaved_operator(device):
    ids = torch.randint(9, (200,), dtype=torch.int32).to(device)
    for view in (ids[1::2], ids[:0]):
        check_exact(histogram, reference, view, 9)
    contracts.check_registration(torch.ops.phase2_naive.histogram, ids, 9, None)
    with pytest.raises(ValueError, match="bins must be"):
        histogram(ids, MAX_BINS + 1)
    with pytest.raises(TypeError, match="ids must be int32"):
        histogram(ids.long(), 9)
