"""The emulated PTX and WMMA put each element in the lane where the hardware does.

These run on either target, so on a GPU they check the expectations themselves.
"""

from pathlib import Path

import pytest
import torch

from utils.build.launcher import Launcher
from utils.cards import AMPERE

pytestmark = pytest.mark.usefixtures("compiler")

SOURCE = Path(__file__).with_name("tensor_cores.cu")
LDMATRIX, MMA, CP_ASYNC, APPROXIMATE, WMMA = (
    Launcher(SOURCE, name, capability=AMPERE)
    for name in ("ldmatrix", "mma", "cp_async", "approximate", "wmma_product")
)


@pytest.fixture(autouse=True)
def needs_ampere(device):
    if reason := MMA.why_not_on(device):
        pytest.skip(reason)


def small_integers(*shape):
    """Their products and sums are exact in every format."""
    return torch.randint(-4, 5, shape).float()


def dealt(matrix):
    """[lane, register, 2]: 8 x 8 blocks, down first, of which a lane has a pair in row lane / 4."""
    blocks = [block for strip in matrix.split(8, dim=1) for block in strip.split(8)]
    return torch.stack([block.reshape(32, 2) for block in blocks], dim=1)


@pytest.mark.parametrize("transposed", [False, True])
def test_ldmatrix(device, transposed):
    matrices = torch.arange(256, dtype=torch.int16).view(4, 8, 8)
    held = torch.zeros(32, 4, 2, dtype=torch.int16, device=device)
    LDMATRIX(matrices.to(device), transposed, held)
    assert torch.equal(held.cpu(), dealt((matrices.mT if transposed else matrices).reshape(32, 8)))


@pytest.mark.parametrize(
    ("dtype", "k"), [(torch.float16, 16), (torch.bfloat16, 16), (torch.float16, 8)]
)
def test_mma(device, dtype, k):
    a, b, c = small_integers(16, 16), small_integers(8, 16), small_integers(16, 8)
    held = dealt(c).to(device)
    MMA(dealt(a).to(device, dtype), dealt(b).to(device, dtype), held, k)
    assert torch.equal(held.cpu(), dealt(c + a[:, :k] @ b[:, :k].T))


def test_cp_async_copies_and_fills_with_zeros(device):
    source = torch.randn(2, 32, 4)
    copy = torch.full_like(source, torch.nan, device=device)
    CP_ASYNC(source.to(device), copy)
    source[1, 1::2] = 0
    assert torch.equal(copy.cpu(), source)


def test_approximate_instructions(device):
    x = torch.cat([torch.randn(29), torch.tensor([-torch.inf, -140.0, 0.0])])
    y = torch.empty(4, 32, device=device)
    APPROXIMATE(x.to(device), y)
    exp2, reciprocal, tanh, fma = y.cpu()
    torch.testing.assert_close(exp2, x.exp2())
    assert exp2[-2] == 0, "a subnormal result is flushed"
    torch.testing.assert_close(reciprocal, 1 / x)
    torch.testing.assert_close(tanh, x.tanh(), rtol=2**-10, atol=0)
    assert torch.equal(fma, (x.double() ** 2 - 1).float())


def run_wmma(device, a, b, c, dtype, by_rows=True):
    stored = (c if by_rows else c.T).contiguous().to(device, copy=True)
    held = torch.zeros(3, 32, 16, device=device)
    WMMA(a.to(device, dtype), b.to(device, dtype), stored, len(a), by_rows, held)
    return (stored if by_rows else stored.T).cpu(), held.cpu()


SHAPES = [(16, 16, 16), (32, 8, 16), (8, 32, 16)]
HALVES = [torch.float16, torch.bfloat16]
FRAGMENTS = [(shape, dtype, torch.float32) for shape in SHAPES for dtype in HALVES]
FRAGMENTS += [(shape, torch.float16, torch.float16) for shape in SHAPES]
FRAGMENTS += [((16, 16, 8), torch.float32, torch.float32)]


@pytest.mark.parametrize("by_rows", [True, False])
@pytest.mark.parametrize(("shape", "dtype", "sum_dtype"), FRAGMENTS, ids=str)
def test_wmma_multiplies(device, shape, dtype, sum_dtype, by_rows):
    m, n, k = shape
    a, b, c = small_integers(m, k), small_integers(n, k), small_integers(m, n)
    result, _ = run_wmma(device, a, b, c.to(sum_dtype), dtype, by_rows)
    assert torch.equal(result.float(), c + a @ b.T)


@pytest.mark.parametrize(("shape", "dtype", "sum_dtype"), FRAGMENTS, ids=str)
def test_wmma_accumulator_layout(device, shape, dtype, sum_dtype):
    m, n, k = shape
    c = torch.arange(m * n).view(m, n).to(sum_dtype)
    _, held = run_wmma(device, torch.zeros(m, k), torch.zeros(n, k), c, dtype)
    assert torch.equal(held[2, :, :8], dealt(c.T if m == 8 else c).flatten(1).float())


def test_tf32_drops_the_low_bits(device):
    a, b = torch.full((16, 8), 1 + 2**-10 + 2**-12), torch.ones(16, 8)
    result, _ = run_wmma(device, a, b, torch.zeros(16, 16), torch.float32)
    assert torch.all(result == 8 * (1 + 2**-10))
