"""What a sampled launch at full size lets pass, and what it does not."""

import pytest
import torch

from utils.build.launcher import Launcher
from utils.emulator import KernelFault, lazy_tensor
from utils.operators.tensors import new_output
from utils.testing.full_size import PAST_INT32, PAST_UINT32, check_full_size

pytestmark = pytest.mark.emulator

SOURCE = """
#include <ladder/bind.cuh>
template <typename Count>
__global__ void copy_kernel(const float* x, float* y, Count count, bool strides) {
  for (Count i = Count(blockIdx.x) * blockDim.x + threadIdx.x; i < count;
       i += Count(gridDim.x) * blockDim.x) {
    y[i] = x[i];
    if (!strides) break;
  }
}
void copy(const float* x, float* y, int64_t count, int64_t piece, int blocks, int threads,
          bool strides, bool is_narrow, cudaStream_t stream) {
  for (int64_t at = 0; at < count; at += piece) {
    const int64_t part = min(piece, count - at);
    if (is_narrow) copy_kernel<int><<<blocks, threads, 0, stream>>>(x, y, part, strides);
    else copy_kernel<int64_t><<<blocks, threads, 0, stream>>>(x + at, y + at, part, strides);
  }
}

__device__ unsigned tickets;
__global__ void rows_kernel(const float* x, float* y, int64_t rows, int lanes, int how) {
  __shared__ unsigned row;
  if (threadIdx.x == 0) row = how == 2 ? atomicAdd(&tickets, 1) : blockIdx.x;
  __syncthreads();
  const int64_t start = how == 1 ? row * 1024 : row * int64_t(1024);
  if (row >= rows || threadIdx.x >= lanes) return;
  for (int i = threadIdx.x; i < 1024; i += lanes) y[start + i] = x[start + i];
}
void copy_rows(const float* x, float* y, int64_t rows, int spare, int lanes, int how,
               cudaStream_t stream) {
  rows_kernel<<<rows + spare, 32, 0, stream>>>(x, y, rows, lanes, how);
}
LADDER_BIND(copy)
LADDER_BIND(copy_rows)
"""
EVERY_BLOCK = -(-PAST_INT32 // 256)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    source = tmp_path_factory.mktemp("kernel") / "copy.cu"
    source.write_text(SOURCE)
    return source


@pytest.fixture(scope="module")
def check_rows(source):
    launcher = Launcher(source, "copy_rows")

    def copy(x, spare=0, lanes=32, row="widened"):
        y = new_output(x.shape, x)
        launcher(x, y, len(x), spare, lanes, ["widened", "unsigned", "ticket"].index(row))
        return y

    return lambda **options: check_full_size(
        copy, lazy_tensor([PAST_UINT32 // 1024, 1024]), **options
    )


@pytest.fixture(scope="module")
def check_copy(source):
    launcher = Launcher(source, "copy")

    def copy(x, blocks, threads=256, piece=PAST_INT32, strides=False, is_narrow=False):
        y = new_output(x.shape, x)
        launcher(x, y, len(x), piece, blocks, threads, strides, is_narrow)
        return y

    return lambda **options: check_full_size(copy, lazy_tensor([PAST_INT32]), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"blocks": EVERY_BLOCK},
        {"blocks": 1024, "strides": True},
        {"blocks": 65_535, "piece": 65_535 * 256},
        {"blocks": 256, "piece": 65_536},
    ],
    ids=["a thread each", "a grid-stride loop", "some launches", "thousands of launches"],
)
def test_right_launches_pass(check_copy, options):
    assert check_copy(**options)[0].grid == (options["blocks"], 1, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"blocks": 1, "threads": 1, "strides": True}, "idle"),
        ({"blocks": 1, "threads": 1024, "strides": True}, "idle"),
        ({"blocks": 65_535}, "unwritten"),
        ({"blocks": EVERY_BLOCK - 1}, "unwritten"),
        ({"blocks": 1024, "is_narrow": True}, "held in an int"),
    ],
    ids=["one thread", "one block", "a capped grid", "a block too few", "a narrow count"],
)
def test_work_that_is_unshared_or_undone_fails(check_copy, options, words):
    with pytest.raises(AssertionError, match=words):
        check_copy(**options)


@pytest.mark.parametrize("options", [{}, {"row": "ticket"}, {"lanes": 8}], ids=str)
def test_right_launches_over_long_rows_pass(check_rows, options):
    assert check_rows(**options)[0].busy_lanes == pytest.approx(options.get("lanes", 32), rel=0.05)


def test_idle_blocks_at_the_grids_end_are_not_taken_for_a_wrapped_index(check_rows, monkeypatch):
    for seed in range(40):
        monkeypatch.setenv("LADDER_EMULATOR_SEED", str(seed))
        assert not check_rows(spare=100_000)[0].is_cut_short


@pytest.mark.parametrize(
    ("options", "words"), [({"row": "unsigned"}, "wrap round"), ({"lanes": 1}, "lanes idle")]
)
def test_a_wrapped_index_or_a_lone_lane_fails(check_rows, options, words):
    with pytest.raises(AssertionError, match=words):
        check_rows(**options)


def test_a_fault_names_the_size_that_met_it(check_copy):
    with pytest.raises(KernelFault, match=rf"(?s)full size.*\[{PAST_INT32}\].*launch"):
        check_copy(blocks=1, threads=2048)


def test_an_operator_that_launches_nothing_fails():
    with pytest.raises(AssertionError, match="no kernel"):
        check_full_size(lambda x: x, torch.zeros(1))
