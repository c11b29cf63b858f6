"""CUDA means the same on the emulator as on a GPU. These run on either."""

import functools
import operator
from pathlib import Path

import pytest
import torch

from utils.build.launcher import Launcher
from utils.cards import AMPERE, card_of

pytestmark = pytest.mark.usefixtures("compiler")

SOURCE = Path(__file__).with_name("vocabulary.cu")
INDICES, WARP, ATOMICS, HALVES, DECLARATIONS, INNOCENT = (
    Launcher(SOURCE, name)
    for name in ("indices", "warp", "atomics", "halves", "declarations", "innocent")
)


def test_three_dimensional_grids_and_blocks(device):
    blocks, threads = 2 * 3 * 2, 5 * 3 * 3
    out = torch.full((blocks, threads, 2), -1, dtype=torch.int32, device=device)
    INDICES(out)
    assert out[..., 0].flatten().tolist() == list(range(blocks * threads))
    assert out[..., 1].tolist() == [[0] * 32 + [32] * 13] * blocks


WARP_ROWS = {
    "shfl": lambda lane: lane // 8 * 8 + 3,
    "shfl_up": lambda lane: lane - 3 if lane % 16 >= 3 else lane,
    "shfl_down": lambda lane: lane + 3 if lane % 16 < 13 else lane,
    "shfl_xor reaches only earlier groups": lambda lane: lane ^ 12 if lane & 8 else lane,
    "double": lambda lane: lane ^ 1,
    "half": lambda lane: lane ^ 2,
    "ballot": lambda lane: 0x02020202,
    "any and all": lambda lane: 2,
    "match": lambda lane: 0x3FFFFFFF if lane < 30 else 0x40000000,
    "two masks at once": lambda lane: lane // 16 * 16,
    "barriers that vote": lambda lane: 510,
    "byte_perm": lambda lane: 0x00224466,
    "bits": lambda lane: (
        lane.bit_count() + 10 * (lane & -lane).bit_length() + 100 * (32 - lane.bit_length())
    ),
    "ties round to even": lambda lane: round(lane + 0.5),
}


def test_shuffles_votes_and_intrinsics(device):
    out = torch.zeros(len(WARP_ROWS), 32, dtype=torch.int32, device=device)
    WARP(out)
    expected = {name: list(map(row, range(32))) for name, row in WARP_ROWS.items()}
    assert dict(zip(WARP_ROWS, out.tolist(), strict=True)) == expected


def test_atomics(device):
    values = torch.randint(1, 1000, (128,), dtype=torch.int32)
    histogram = torch.zeros(8, dtype=torch.int32, device=device)
    extremes = torch.tensor([1000, 0, 0], dtype=torch.int32, device=device)
    total = torch.zeros(1, device=device)
    ATOMICS(values.to(device), histogram, extremes, total)
    assert histogram.tolist() == torch.bincount(values % 8, minlength=8).tolist()
    parity = functools.reduce(operator.xor, values.tolist())
    assert extremes.tolist() == [values.min(), values.max(), parity]
    assert total.item() == values.sum()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sixteen_bit_numbers_round_as_the_hardware_does(device, dtype):
    if dtype == torch.bfloat16 and device.type == "cuda" and not card_of(device).runs(AMPERE):
        pytest.skip("BF16 needs sm_80")
    every_value = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype).float()
    ties = (every_value + every_value.roll(1)) / 2
    x = torch.cat([every_value, ties, ties.nextafter(every_value), torch.tensor([65520.0, 1e-30])])
    a, b = torch.randn(2, len(x)).to(dtype)
    out = torch.empty(7, len(x), dtype=dtype, device=device)
    HALVES(x.to(device), a.to(device), b.to(device), out, len(x))

    exact = functools.partial(torch.testing.assert_close, rtol=0, atol=0, equal_nan=True)
    rounded, added, multiplied, fused, larger, negated, smaller = out.cpu()
    exact(rounded, x.to(dtype))
    exact(added, a + b)
    exact(multiplied, a * b)
    exact(larger, torch.maximum(a, b))
    exact(smaller, torch.minimum(a, b))
    exact(negated, -a)
    # torch rounds a double to 16 bits in two steps, so a single rounding can only be closer.
    true = a.double() * b.double() + a.double()
    assert torch.all((fused - true).abs() <= (true.to(dtype) - true).abs())


def test_every_way_to_declare_memory(device):
    out = torch.zeros(12, 32, device=device)
    DECLARATIONS(out)
    assert out.tolist() == [list(range(31, -1, -1))] * 12


INNOCENT_KERNELS = [
    "early return",
    "guarded shuffle",
    "shrinking masks",
    "common flag",
    "spin",
    "loose struct",
]


@pytest.mark.parametrize("name", INNOCENT_KERNELS)
def test_correct_code_raises_no_alarm(device, name):
    x = torch.randint(100, (75,)).float()
    out = torch.full((1,), torch.nan, device=device)
    INNOCENT(INNOCENT_KERNELS.index(name), x.to(device), len(x), out)
    assert out.item() == x.sum()
