"""Integer sums are exact, so they must equal PyTorch's."""

from functools import partial

import pytest
import torch

from phase3_tiled.scan import HERE, TILE, scan
from utils import emulator
from utils.build.launcher import Launcher
from utils.checking import check_exact
from utils.emulator import KernelFault
from utils.testing import contracts
from utils.testing.full_size import PAST_UINT32, check_full_size
from utils.testing.technique import counts_of, graded_rungs

GRADED = graded_rungs(totals_first="scan_block", look_back="scan_look_back")
PROBE = Launcher(HERE / "look_back_probe.cu")
OWN_TOTAL, SUM_THROUGH_ITSELF = 1 << 32, 2 << 32  # a notice's upper half


def reference(x):
    return x.cumsum(0, dtype=torch.int32)


def check_scan(rung, count, device="cpu", least=-50, most=50):
    x = torch.randint(least, most + 1, (count,), dtype=torch.int32).to(device)
    check_exact(partial(scan, rung=rung), reference, x)


@GRADED
@pytest.mark.parametrize("count", [900, 1, TILE, 9 * TILE + 5])
def test_running_sums(rung, count, device):
    check_scan(rung, count, device)
    check_scan(rung, count, device, 0, 2**31 // count - 1)  # sums that no float holds


@GRADED
@pytest.mark.emulator
def test_full_size(rung):
    check_full_size(scan, emulator.lazy_tensor([PAST_UINT32], torch.int32), rung=rung)


@pytest.mark.emulator
@pytest.mark.exercise("scan_block")
def test_lanes_scan_by_shuffles():
    counts = counts_of(check_scan, "totals_first", TILE)
    assert 8 <= counts["shuffles"] <= 128, (
        f"The block's 8 warps make {counts['shuffles']} shuffles. A warp's scan takes 5."
    )
    assert counts["barriers"] <= 5, "The warps need to meet only once, to exchange their totals."


def look_back(tile, complete, slow=-1, device="cpu"):
    """The tiles in `complete` know their sums through themselves, and `slow` nothing as yet."""
    totals = torch.randint(1, 2**31 // (tile + 1), (tile + 1,))
    through = totals.cumsum(0)
    notices = totals + OWN_TOTAL
    notices[complete] = through[complete] + SUM_THROUGH_ITSELF
    notices[[slow, tile]] = 0
    notices, before = notices.to(device), torch.full([1], -1, dtype=torch.int32, device=device)
    PROBE(notices, tile, int(totals[tile]), slow, int(totals[slow]), before)
    wanted = int(through[tile] - totals[tile])
    assert int(before) == wanted, (
        f"Tile {tile} finds {int(before)} before it, and not {wanted}. Tiles {complete} knew "
        "their sums through themselves, and the others their own totals."
    )
    assert int(notices[tile]) == int(through[tile]) + SUM_THROUGH_ITSELF, (
        f"In the end, tile {tile} should post its sum through itself."
    )


@pytest.mark.exercise("scan_look_back")
@pytest.mark.parametrize(
    ("tile", "complete"),
    [
        (5, [0, 1, 2]),
        (0, []),
        (40, [0, 8]),
        (40, [0, 7]),
        (150, [0, 20, 50, 51]),
        (70_001, [0, 68_000]),
    ],
    ids=str,
)
def test_it_looks_back_to_the_nearest_complete_sum(tile, complete, device):
    look_back(tile, complete, device=device)


@pytest.mark.emulator  # a GPU would wait for ever
@pytest.mark.exercise("scan_look_back")
def test_it_posts_before_it_waits():
    try:
        look_back(6, [0], slow=3)
    except KernelFault as fault:
        assert fault.kind != "deadlock", (
            "A tile keeps its own total to itself while it waits, so every later tile waits too."
        )
        raise


@pytest.mark.gpu
@pytest.mark.parametrize("rung", ["totals_first", "look_back"])
def test_more_tiles_than_a_tile_has_values(rung, device):
    check_scan(rung, TILE * TILE + 12_345, device)


def test_is_a_well_behaved_operator(device):
    x = torch.randint(9, (200,), dtype=torch.int32).to(device)
    for view in (x[1::2], x[:0]):
        check_exact(scan, reference, view)
    contracts.check_registration(torch.ops.phase3_tiled.scan, x, None)
    with pytest.raises(TypeError, match="x must be int32"):
        scan(x.float())
