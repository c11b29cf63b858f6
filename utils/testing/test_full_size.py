"""What a sampled launch at full size lets pass, and what it does not."""

import pytest
import torch

from utils.build.launcher import Launcher
from utils.emulator import KernelFault, lazy_tensor
from utils.operators.tensors import new_output
from utils.testing.full_size import PAST_INT32, check_full_size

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
LADDER_BIND(copy)
"""
EVERY_BLOCK = -(-PAST_INT32 // 256)


@pytest.fixture(scope="module")
def check_copy(tmp_path_factory):
    source = tmp_path_factory.mktemp("kernel") / "copy.cu"
    source.write_text(SOURCE)
    launcher = Launcher(source)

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


def test_a_fault_names_the_size_that_met_it(check_copy):
    with pytest.raises(KernelFault, match=rf"(?s)full size.*\[{PAST_INT32}\].*launch"):
        check_copy(blocks=1, threads=2048)


def test_an_operator_that_launches_nothing_fails():
    with pytest.raises(AssertionError, match="no kernel"):
        check_full_size(lambda x: x, torch.zeros(1))
