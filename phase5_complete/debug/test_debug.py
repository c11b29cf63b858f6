"""Each graded case fails on the faulty kernel, so a plain copy of it earns nothing."""

import pytest
import torch

from phase5_complete.debug import gather, mixture, plain_mixture, transpose
from utils import emulator
from utils.checking import check, check_exact
from utils.testing.full_size import check_full_size
from utils.testing.technique import assert_coalesced, counts_of


def check_gather(width, device="cpu", rows=9, count=20):
    table, ids = torch.randn(rows, width).half(), torch.randint(rows, (count,), dtype=torch.int32)
    check_exact(gather, lambda table, ids: table[ids], table.to(device), ids.to(device))


def check_transpose(rows, columns, device="cpu"):
    check_exact(transpose, torch.t, torch.randn(rows, columns).half().to(device))


def check_mixture(tokens, experts, width, device="cpu"):
    outputs, gates = torch.randn(tokens, experts, width).half(), torch.rand(tokens, experts)
    check(mixture, plain_mixture, outputs.to(device), gates.to(device), reduction=experts)


def assert_loads_packs(counts, values):
    each = values / (32 * counts["global_load_requests"])
    assert each > 2.5, (
        f"A thread gets {each:.1f} values for each load that it makes. Load packs of 16 bytes "
        "wherever they are aligned."
    )


@pytest.mark.emulator
@pytest.mark.exercise("debug_gather")
def test_gather_takes_any_width_and_keeps_its_packs():
    for width in (12, 1, 1031, 24):
        check_gather(width)
    assert_loads_packs(counts_of(check_gather, 4096), 20 * 4096)


@pytest.mark.emulator
@pytest.mark.exercise("debug_gather")
def test_gather_past_32_bits():
    check_gather(16)
    check_gather(16, rows=70_001, count=1031)
    table = emulator.lazy_tensor([1_800_000, 4096], torch.float16)
    check_full_size(gather, table, torch.full([1_800_000], 1_799_999, dtype=torch.int32))


@pytest.mark.emulator
@pytest.mark.exercise("debug_transpose")
def test_transpose_has_no_wasted_passes():
    check_transpose(1, 3)
    check_transpose(131, 77)
    check_transpose(1031, 5)
    check_transpose(5, 1063)
    check_full_size(transpose, emulator.lazy_tensor([90_000, 90_000], torch.float16))
    counts = counts_of(check_transpose, 128, 192)
    assert_coalesced(counts)
    assert counts["bank_conflicts"] == 0, (
        f"{counts['shared_requests']:,} requests of shared memory take "
        f"{counts['bank_conflicts']:,} extra passes."
    )


@pytest.mark.emulator
@pytest.mark.exercise("debug_mixture")
def test_mixture_stores_once():
    check_mixture(3, 1, 8)
    check_mixture(2, 5, 2072)
    check_mixture(1031, 2, 8)
    check_mixture(2, 1031, 8)
    outputs = emulator.lazy_tensor([3_500_000, 8, 2048], torch.float16)
    check_full_size(mixture, outputs, emulator.lazy_tensor(outputs.shape[:2]))
    times = counts_of(check_mixture, 4, 8, 2048)["global_store_bytes"] / (4 * 4 * 2048)
    assert times == 1, f"Each result is stored {times:.0f} times."


@pytest.mark.emulator
@pytest.mark.exercise("debug_mixture")
def test_mixture_loads_packs():
    check_mixture(2, 3, 2072)
    assert_loads_packs(counts_of(check_mixture, 4, 8, 2048), 4 * 8 * 2048)


@pytest.mark.gpu
def test_the_mended_kernels_on_a_gpu(device):
    check_gather(12, device)
    check_gather(4096, device)
    check_transpose(1031, 777, device)
    check_mixture(300, 5, 2072, device)
