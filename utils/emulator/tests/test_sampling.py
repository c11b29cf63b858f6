"""A sampled launch judges limits and addresses at full size, and nothing else."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from utils import emulator
from utils.build.launcher import Launcher
from utils.cards import CARDS
from utils.emulator import KernelFault, lazy_tensor, sampling

pytestmark = pytest.mark.emulator

SOURCE = Path(__file__).with_name("sampled.cu")
COPY, STRIDE, VISIT, NEEDS_THE_REST = (
    Launcher(SOURCE, name) for name in ("copy", "stride", "visit", "needs_the_rest")
)
HUGE = 2**31 + 1000


def test_a_narrow_index_overflows_only_at_full_size(compiler):
    x, y = lazy_tensor([HUGE]), lazy_tensor([HUGE])
    with sampling():
        COPY(x, y, HUGE, False)
        COPY(x, y, 2**31, True)
        with pytest.raises(KernelFault, match=r"out-of-bounds.*block \(8388611, 0, 0\)"):
            COPY(x, y, HUGE, True)


def test_a_narrow_index_overflows_at_the_end_of_a_loop():
    y = lazy_tensor([HUGE])
    with sampling():
        STRIDE(y, HUGE, False)
        with pytest.raises(KernelFault, match="out-of-bounds"):
            STRIDE(y, HUGE, True)


def test_the_corners_run_and_some_blocks_between():
    visits = torch.zeros(5, 6, 7, dtype=torch.int32)
    with sampling(blocks=12):
        VISIT(visits, 7, 6, 5)
    assert visits[::4, ::5, ::6].all()
    assert (visits.sum(), visits.max()) == (12, 1)
    VISIT(visits, 7, 6, 5)
    assert visits.sum() == 12 + 210, "outside the context, every block runs again"


def test_a_sample_leaves_the_devices_variables_alone():
    count_blocks, total = Launcher(SOURCE, "count_blocks"), torch.zeros(1, dtype=torch.int32)
    with sampling():
        count_blocks(total, 1000)
    count_blocks(total, 1)
    assert total == 1


def test_the_grids_limits_hold():
    with sampling(), pytest.raises(KernelFault, match=r"launch.*\(1, 65536, 1\)"):
        VISIT(lazy_tensor([65536], torch.int32), 1, 65536, 1)


@pytest.mark.parametrize("how", range(4), ids=["race", "assertion", "division", "wait"])
def test_values_and_waits_are_not_judged(monkeypatch, how):
    with sampling(accesses=10_000):
        NEEDS_THE_REST(torch.zeros(2, dtype=torch.int32), how)
    monkeypatch.setenv("LADDER_EMULATOR_SECONDS", "2")
    with pytest.raises(KernelFault):
        NEEDS_THE_REST(torch.zeros(2, dtype=torch.int32), how)


def test_a_program_may_allocate_more_than_the_machine_has(tmp_path):
    (tmp_path / "big.cu").write_text("""
        __global__ void mark(char* bytes) { bytes[size_t(blockIdx.x) << 20] = 1; }
        int main(int count, char**) {
          char* bytes;
          if (cudaMalloc(&bytes, size_t(64) << 30) != cudaSuccess) return 1;
          cudaMemset(bytes, 0, size_t(64) << 30);
          mark<<<65535 + count, 1>>>(bytes);
        }""")
    library = emulator.load(tmp_path / "big.cu")
    with sampling():
        assert library.run_main([], CARDS["t4"]) == 0
        with pytest.raises(KernelFault, match="out-of-bounds"):
            library.run_main(["one block too many"], CARDS["t4"])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_huge_tensors_take_little_memory():
    script = """
from utils.emulator.tests.test_sampling import *
peak = lambda: int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
STRIDE(torch.zeros(1), 1, False)
before, x, y = peak(), lazy_tensor([HUGE]), lazy_tensor([HUGE])
with sampling():
    COPY(x, y, HUGE, False)
    STRIDE(y, HUGE, False)
print(peak() - before)"""
    root = Path(__file__).resolve().parents[3]
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=root)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) < 40 * 1024, "in KiB; the loop writes to 200 MiB of pages"


def test_a_lazy_tensor_is_an_ordinary_one():
    x = lazy_tensor([3, 4], torch.float16)
    assert (x.shape, x.dtype, x.is_contiguous(), x.any()) == ((3, 4), torch.float16, True, False)
    assert lazy_tensor([0, 4]).shape == (0, 4)


@pytest.mark.parametrize("limits", [{"blocks": 0}, {"accesses": -1}])
def test_a_sample_cannot_be_empty(limits):
    with pytest.raises(ValueError, match="A sample needs"), sampling(**limits):
        pass
