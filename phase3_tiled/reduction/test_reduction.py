"""Sums of small whole numbers are exact in any order, so one lost value shows."""

from functools import partial

import pytest
import torch

from phase3_tiled.reduction import TILES, total
from utils import emulator
from utils.checking import check, check_exact
from utils.testing import contracts
from utils.testing.full_size import PAST_UINT32, check_full_size
from utils.testing.technique import assert_coalesced, counts_of, graded_rungs


def check_sum(rung, count, device="cpu"):
    x = torch.randint(1, 100, (count,)).float().to(device)
    check_exact(partial(total, rung=rung), torch.sum, x)


@graded_rungs(packed_tree="reduction_tree", shuffled_sum="reduction_shuffles", divergent_tree=None)
@pytest.mark.parametrize("count", [256, 1, 1000, 8192, 70_001])
def test_sum(rung, count, device):
    check_sum(rung, count, device)
    check(partial(total, rung=rung), torch.sum, torch.rand(count // 8 + 1).to(device), reduction=64)


@pytest.mark.emulator
@pytest.mark.exercise("reduction_tree")
def test_whole_warps_fall_idle():
    counts = counts_of(check_sum, "packed_tree", TILES["packed_tree"])
    assert counts["atomics"] == 0, "Atomics on one address take turns. Add in a tree."
    assert counts["shared_requests"] <= 64, (
        f"A block makes {counts['shared_requests']} requests of shared memory, and 45 would do. "
        "A warp makes a whole request even for one lane, so fill the warps that work."
    )
    assert counts["bank_conflicts"] == 0, (
        f"A block has {counts['bank_conflicts']} bank conflicts. Keep the values side by side too."
    )


@pytest.mark.emulator
@graded_rungs(packed_tree="reduction_tree", shuffled_sum="reduction_shuffles")
def test_full_size(rung):
    x = emulator.lazy_tensor([PAST_UINT32])
    check_full_size(total, x, reads=[x], rung=rung)


@pytest.mark.emulator
@pytest.mark.exercise("reduction_shuffles")
def test_warps_meet_once():
    counts = counts_of(check_sum, "shuffled_sum", TILES["shuffled_sum"])
    assert counts["shuffles"] >= 8, "Each warp should combine its lanes' sums by shuffles."
    assert counts["shuffles"] <= 160, "Add a thread's own values in a register before any shuffle."
    assert counts["barriers"] <= 2, f"A block has {counts['barriers']} barriers, and one will do."
    assert_coalesced(counts, "load")


def test_is_a_well_behaved_operator(device):
    x = torch.randint(9, (200,)).float().to(device)
    for view in (x[1::2], x[:0]):
        check_exact(total, torch.sum, view)
    contracts.check_registration(torch.ops.phase3_tiled.total, x, None)
    with pytest.raises(ValueError, match="one dimension"):
        total(x.view(2, -1))
