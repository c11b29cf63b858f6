"""On the emulator, a graded test passes only if nvcc would accept its kernel."""

import pytest

from utils.build.cache import cache_dir
from utils.build.errors import ToolchainError
from utils.testing.nvcc_verdict import most_threads, require_working_nvcc
from utils.testing.scores import UNCHECKED, parse_cases

pytest_plugins = ["pytester"]
pytestmark = pytest.mark.slow

KERNEL = """
#include <ladder/bind.cuh>
using namespace ladder;
template <typename T, int kKept>
__global__ void %(bounds)s fill_kernel(T* out, int count) {
  %(statement)s
  float kept[kKept];
#pragma unroll
  for (int i = 0; i < kKept; ++i) kept[i] = i < count ? to_float(out[i]) : 0;
  for (int round = 0; round < count; ++round) {
#pragma unroll
    for (int i = 0; i < kKept; ++i) kept[i] += kept[i] * kept[(i + 1) %% kKept];
  }
  if (threadIdx.x < count) out[threadIdx.x] = from_float<T>(kept[0]);
}
void fill(half* out, bool is_greedy, int threads, cudaStream_t stream) {
  if (is_greedy) fill_kernel<half, 100><<<1, threads, 0, stream>>>(out, 0);
  else fill_kernel<half, 4><<<1, threads, 0, stream>>>(out, 0);
}
LADDER_BIND(fill)
"""
TESTS = """
import pathlib, pytest, torch
from utils.build.launcher import Launcher

@pytest.mark.exercise("fill", points=1)
@pytest.mark.parametrize(("is_greedy", "threads"), [(False, 1024), (True, 256), (True, 1024)])
def test_fill(is_greedy, threads):
    Launcher(pathlib.Path("fill.cu").resolve())(torch.zeros(1).half(), is_greedy, threads)
"""


@pytest.fixture
def grade(pytester):
    def run(*options, statement="", bounds=""):
        pytester.makefile(".cu", fill=KERNEL % {"statement": statement, "bounds": bounds})
        pytester.makepyfile(test_fill=TESTS)
        plugin = ["-p", "utils.testing.plugin", "--target=emulator", "--cases-file=cases"]
        result = pytester.runpytest_inprocess(*plugin, *options)
        return parse_cases((pytester.path / "cases").read_text()), result.stdout.str()

    return run


@pytest.fixture(autouse=True)
def cache_outside_pytesters_home(monkeypatch):
    monkeypatch.setenv("LADDER_CACHE", str(cache_dir()))


@pytest.fixture
def with_nvcc():
    try:
        require_working_nvcc()
    except ToolchainError as error:
        pytest.skip(str(error))


def test_only_the_instance_and_block_that_outgrow_the_registers_fail(grade, with_nvcc):
    cases, output = grade()
    assert [case.outcome for case in cases] == ["passed", "passed", "failed"]
    assert "too many resources" in cases[2].message and "fill.cu:16" in cases[2].message
    assert UNCHECKED not in output


def test_launch_bounds_mend_it(grade, with_nvcc):
    cases, _ = grade(bounds="__launch_bounds__(1024)")
    assert [case.outcome for case in cases] == ["passed"] * 3


def test_what_nvcc_refuses_fails_every_case_in_its_words(grade, with_nvcc):
    cases, _ = grade(statement='require(count >= 0, "a host function");')
    assert [case.outcome for case in cases] == ["failed"] * 3
    assert all("calling a __host__ function" in case.message for case in cases)


def test_a_source_cannot_pass_its_fault_off_as_the_machines(grade, with_nvcc):
    cases, _ = grade(statement="\n#ifdef __NVCC__\n#error unsupported GNU version\n#endif")
    assert [case.outcome for case in cases] == ["failed"] * 3


@pytest.mark.parametrize("how", ["missing", "broken", "declined"])
def test_without_nvcc_the_verdict_says_what_was_not_checked(grade, monkeypatch, tmp_path, how):
    if how == "missing":
        monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    elif how == "broken":
        monkeypatch.setenv("NVCC_APPEND_FLAGS", "--no-such-flag")
    cases, output = grade(*["--without-nvcc"] * (how == "declined"))
    assert [case.outcome for case in cases] == ["passed"] * 3
    assert output.count(UNCHECKED) == 1


@pytest.mark.parametrize(("registers", "threads"), [(64, 1024), (65, 896), (128, 512), (255, 256)])
def test_the_threads_that_a_block_may_have(registers, threads):
    assert most_threads(registers) == threads
