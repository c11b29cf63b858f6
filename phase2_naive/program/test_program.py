"""The program runs inside watched.cu, which names each call of CUDA's, and can make one fail."""

import re
from typing import NamedTuple

import pytest
import torch

from phase2_naive.program import SAXPY, figures_in, right_sum, run_on_emulator, run_on_gpu
from utils import emulator
from utils.testing.full_size import check_full_size, check_threads_for

WATCHED = SAXPY.with_name("watched.cu")
CALL = re.compile(r"^\[(cuda\w+)\]\n", re.MULTILINE)


class Run(NamedTuple):
    status: int
    figures: dict[str, float]
    calls: list[str]
    errors: str


@pytest.fixture
def run(capfd):
    def run(n, a=2.0, failing=-1):
        capfd.readouterr()
        status = run_on_emulator(WATCHED, failing, n, a)
        output, errors = capfd.readouterr()
        print(re.sub(r"(?m)^(sum|kernel|whole) \S+( ms)?\n", "", output), end="")  # a student's own
        return Run(status, figures_in(output), CALL.findall(errors), CALL.sub("", errors))

    return run


def run_rightly(run, n):
    a = int(torch.randint(3, 40, ())) / 4
    done = run(n, a)
    assert done.status == 0, f"`saxpy {n} {a}` ends with status {done.status}. {done.errors}"
    got, wanted = done.figures.get("sum"), right_sum(n, a)
    assert got == wanted, f"`saxpy {n} {a}` prints the sum {got}, and it should be {wanted}."
    return done


@pytest.mark.emulator
@pytest.mark.exercise("whole_program")
@pytest.mark.parametrize("n", [1024, 1, 1000, 70_001])
def test_the_gpu_computes_the_result(n, run):
    with emulator.listing_launches() as launches:
        run_rightly(run, n)
    check_threads_for(n, "elements", launches[:1])


@pytest.mark.emulator
@pytest.mark.exercise("whole_program")
def test_full_size(capfd):
    def program(x):
        status, errors = run_on_emulator(WATCHED, len(x)), CALL.sub("", capfd.readouterr().err)
        assert status == 0, f"With n = {len(x):,}, it ends with status {status}. {errors}"
        return x

    check_full_size(program, emulator.lazy_tensor([500_000_000]))


@pytest.mark.emulator
@pytest.mark.exercise("whole_program")
def test_a_failed_call_ends_the_program(run):
    calls = run_rightly(run, 100).calls
    assert any("LastError" in call for call in calls), (
        "A launch returns no status. Ask for it with cudaGetLastError()."
    )
    for number, call in enumerate(calls):
        done = run(100, failing=number)
        assert done.status != 0 and len(done.calls) == number + 1, (
            f"When {call} fails, after {calls[:number]}, the program goes on."
        )
        assert "out of memory" in done.errors, "Print cudaGetErrorString(status) to stderr."


@pytest.mark.emulator
@pytest.mark.exercise("whole_program")
def test_events_time_a_warm_kernel_alone(run):
    with emulator.listing_launches() as launches:
        done = run_rightly(run, 100)
    assert len(launches) >= 2, "Launch once before the launch that you time."
    story = re.search(r"cudaEventRecord(.*)cudaEventRecord(.*)Elapsed", " ".join(done.calls))
    assert story and done.figures["kernel"] > 0, "Set kernel_ms from two recorded events."
    assert not re.search("Malloc|Memcpy", story[1]), "Only the kernel belongs between the events."
    assert re.search(r"Synchronize|cudaMemcpy\b", story[2]), (
        "The time is read before the card has reached the second event. Wait for it."
    )


@pytest.mark.emulator
@pytest.mark.exercise("whole_program")
def test_what_is_allocated_is_freed(run):
    calls = run_rightly(run, 100).calls
    allocated, freed = calls.count("cudaMalloc"), calls.count("cudaFree")
    assert 0 < allocated <= freed, f"cudaMalloc is called {allocated} times, cudaFree {freed}."


@pytest.mark.gpu
@pytest.mark.slow
def test_built_by_nvcc(device):
    figures = run_on_gpu(device, 1_000_003, 1.5)
    assert figures["sum"] == right_sum(1_000_003, 1.5)
    assert 0 < figures["kernel"] < figures["whole"]
