"""The results, and from the emulator's counts, which part of the hardware did the work."""

from functools import partial

import pytest
import torch

from phase5_complete.hopper import MAX_SIDE, copy, product
from utils import emulator
from utils.cards import HOPPER, acting_as, card_of
from utils.checking import check, check_exact
from utils.testing import contracts
from utils.testing.full_size import check_full_size
from utils.testing.technique import counts_of, graded_rungs

RUNGS = graded_rungs(**{name: name for name in ("wgmma_tile", "tma_pipeline", "specialised_warps")})
M, N, K = 128, 256, 12 * 64  # one tile of 12 steps, whose work is counted
STAGE_BYTES = 2 * (M + N) * 64


@pytest.fixture(autouse=True)
def device(device):
    """Another GPU cannot run these kernels, and the emulator can."""
    if device.type == "cuda" and card_of(device).runs(HOPPER):
        yield device
    else:
        with acting_as("h100"):
            yield torch.device("cpu")


def check_copy(rows, columns, device="cpu"):
    check_exact(copy, torch.clone, torch.randn(rows, columns).half().to(device))


def check_product(rung, M, N, K, device="cpu"):
    x, weight = (torch.randn(rows, K).half().to(device) for rows in (M, N))
    check(partial(product, rung=rung), lambda x, weight: x @ weight.T, x, weight, reduction=K)


@pytest.mark.exercise("tma_copy")
@pytest.mark.parametrize("shape", [(128, 64), (1, 8), (300, 200), (1031, 8), (3, 1032)], ids=str)
def test_copy(shape, device):
    check_copy(*shape, device)


@pytest.mark.emulator
@pytest.mark.exercise("tma_copy")
def test_tma_moves_every_byte():
    counts = counts_of(check_copy, 256, 192)
    for access in ("load", "store"):
        moved = counts[f"bulk_{access}_bytes"]
        assert moved == 2 * 256 * 192, f"TMA {access}s {moved:,} bytes of {2 * 256 * 192:,}."
    for shape in (MAX_SIDE, 1032), (1031, MAX_SIDE):
        check_full_size(copy, emulator.lazy_tensor(shape, torch.float16))


@RUNGS
@pytest.mark.parametrize(
    "sizes",
    [(128, 256, 64), (1, 8, 8), (70, 40, 840), (150, 264, 136), (3, 8, 8200), (1031, 1032, 8)],
    ids=str,
)
def test_product(rung, sizes, device):
    check_product(rung, *sizes, device)


def counted(rung):
    for m, n in (MAX_SIDE, 1032), (1031, MAX_SIDE):
        x, weight = (emulator.lazy_tensor([rows, 1032], torch.float16) for rows in (m, n))
        check_full_size(product, x, weight, rung=rung)
    counts = counts_of(check_product, rung, M, N, K)
    assert counts["tensor_core_flops"] >= 2 * M * N * K, "The tensor cores must do the products."
    return counts


def check_runs_ahead(rung):
    one_step = counts_of(check_product, rung, M, N, 64)
    assert one_step["bulk_bytes_in_flight"] <= STAGE_BYTES, (
        "A copy is started for a step past the last. It could land after its block has ended."
    )
    counts = counted(rung)
    assert counts["bulk_load_bytes"] >= 2 * (M + N) * K, "TMA must load both operands."
    stages = counts["bulk_bytes_in_flight"] / STAGE_BYTES
    assert stages >= 2, (
        f"At most {stages:g} of the stages is on its way at a time, so each step waits for a whole "
        "load. Start later steps' copies before you wait for this one's."
    )
    return counts


@pytest.mark.emulator
@pytest.mark.exercise("wgmma_tile")
def test_wgmma_reads_shared_memory_itself():
    copies = 2 * (M + N) * K // (32 * 16)  # the requests of copy_tile
    assert counted("wgmma_tile")["shared_requests"] <= 1.25 * copies, (
        "The threads load operands from shared memory. Give wgmma their descriptors."
    )


@pytest.mark.emulator
@pytest.mark.exercise("tma_pipeline")
def test_copies_run_ahead():
    check_runs_ahead("tma_pipeline")


@pytest.mark.emulator
@pytest.mark.exercise("specialised_warps")
def test_the_block_meets_only_once():
    counts = check_runs_ahead("specialised_warps")
    assert counts["barriers"] <= 2, (
        f"The block meets {counts['barriers']} times in 12 steps. Free a stage by its `empty`."
    )


@pytest.mark.hopper
@pytest.mark.parametrize("rung", ["wgmma_tile", "tma_pipeline", "specialised_warps"])
def test_more_tiles_than_the_card_holds(rung, device):
    check_product(rung, 4100, 3000, 2056, device)


def test_they_are_well_behaved_operators(device):
    x = torch.randn(24, 16).half().to(device)
    check_exact(copy, torch.clone, x.T)
    contracts.check_registration(torch.ops.phase5_complete.hopper_product, x, x, "wgmma_tile")
    with pytest.raises(ValueError, match="multiple of 8"):
        copy(x[:, :12])
    with pytest.raises(ValueError, match="weight must be"):
        product(x, x[:3])
