"""The stencil against PyTorch's convolution."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from phase3_tiled.stencil import MAX_SIDE, WIDTH, stencil
from utils import emulator
from utils.checking import check
from utils.testing import contracts
from utils.testing.full_size import check_full_size
from utils.testing.technique import assert_coalesced, counts_of, graded_rungs

SIDE = 128  # of the image whose traffic is counted


def reference(x, weights):
    return F.conv2d(x[None, None], weights[None, None], padding=WIDTH // 2)[0, 0]


def check_image(rung, rows, columns, device="cpu"):
    x, weights = torch.randn(rows, columns).to(device), torch.randn(WIDTH, WIDTH).to(device)
    check(partial(stencil, rung=rung), reference, x, weights, reduction=WIDTH**2)


@graded_rungs(halo_tile="stencil_halo", direct_stencil=None)
@pytest.mark.parametrize(
    ("rows", "columns"), [(64, 64), (2, 3), (131, 45), (9, 270), (1031, 5), (3, 1063)]
)
def test_pixels(rung, rows, columns, device):
    check_image(rung, rows, columns, device)


@pytest.mark.emulator
@pytest.mark.exercise("stencil_halo")
@pytest.mark.parametrize("shape", [(MAX_SIDE, 14_501), (14_501, MAX_SIDE)], ids=str)
def test_full_size(shape):
    weights = torch.ones(WIDTH, WIDTH)
    check_full_size(stencil, emulator.lazy_tensor(shape), weights, rung="halo_tile")


@pytest.mark.emulator
@pytest.mark.exercise("stencil_halo")
def test_a_pixel_is_loaded_about_once():
    counts = counts_of(check_image, "halo_tile", SIDE, SIDE)
    loads = counts["global_load_bytes"] / (4 * SIDE**2)
    assert loads <= 3, (
        f"A pixel costs {loads:.1f} loads from global memory. Read the halo and the weights from "
        "shared memory too, and keep the tile about square."
    )
    assert_coalesced(counts, "store")


@pytest.mark.emulator
@pytest.mark.exercise("stencil_halo")
def test_windows_share_their_reads():
    counts = counts_of(check_image, "halo_tile", SIDE, SIDE)
    passes = counts["shared_requests"] + counts["bank_conflicts"] + counts["global_load_requests"]
    reads = passes / (SIDE**2 / 32)
    assert reads <= 40, (
        f"A pixel costs {reads:.0f} reads of memory, shared or global. Give a thread four pixels "
        "or more, and keep in registers what their windows have in common."
    )


def test_is_a_well_behaved_operator(device):
    x, weights = torch.randn(20, 30).to(device), torch.randn(WIDTH, WIDTH).to(device)
    check(stencil, reference, x.T[1:], weights.T, reduction=WIDTH**2)
    assert stencil(x[:0], weights).shape == (0, 30)
    contracts.check_registration(torch.ops.phase3_tiled.stencil, x, weights, None)
    with pytest.raises(ValueError, match="weights must have shape"):
        stencil(x, weights[:3, :3])
