"""The sparse product against the dense one."""

import pytest
import torch

from phase3_tiled.sparse import MAX_ROWS, SparseMatrix, multiply
from utils import emulator
from utils.checking import check
from utils.testing import contracts
from utils.testing.full_size import check_full_size
from utils.testing.technique import assert_coalesced, counts_of, graded_rungs

GRADED = graded_rungs(row_by_thread="sparse_by_thread", row_by_warp="sparse_by_warp")


def uneven(rows, columns):
    """Most rows are short, some are empty, and the first is full."""
    kept = torch.rand(rows, columns) < torch.rand(rows, 1) ** 4
    kept[0], kept[1::7] = True, False
    return torch.randn(rows, columns) * kept


def check_product(rung, matrix):
    def operator(matrix, x):
        return multiply(SparseMatrix.of(matrix), x, rung=rung)

    x = torch.randn(matrix.shape[1]).to(matrix.device)
    check(operator, torch.mv, matrix, x, reduction=len(x))


@GRADED
@pytest.mark.parametrize(
    ("rows", "columns"), [(8, 32), (1, 1), (301, 77), (19, 1000), (1063, 9), (3, 9001)]
)
def test_product(rung, rows, columns, device):
    check_product(rung, uneven(rows, columns).to(device))


@GRADED
@pytest.mark.emulator
def test_full_size(rung):
    starts = emulator.lazy_tensor([MAX_ROWS + 1], torch.int32)
    empty = SparseMatrix(starts, torch.zeros(1, dtype=torch.int32), torch.zeros(1))
    check_full_size(multiply, empty, torch.zeros(1), rung=rung)


@pytest.mark.emulator
@pytest.mark.exercise("sparse_by_warp")
def test_a_long_row_is_read_coalesced():
    counts = counts_of(check_product, "row_by_warp", torch.rand(32, 512) + 1)
    assert_coalesced(counts, "load")
    loads = counts["global_load_requests"] / (32 * 512 / 32)
    assert loads <= 6, f"A warp makes {loads:.0f} loads for 32 entries, and 3 would do."


def test_is_a_well_behaved_operator(device):
    check_product(None, torch.zeros(5, 4, device=device))
    matrix, x = SparseMatrix.of(uneven(9, 20).to(device)), torch.randn(20).to(device)
    contracts.check_registration(torch.ops.phase3_tiled.sparse_multiply, *matrix, x, None)
    with pytest.raises(ValueError, match="values must have shape"):
        multiply(matrix._replace(values=matrix.values[1:]), x)
