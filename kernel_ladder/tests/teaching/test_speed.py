"""A speed test must refuse every way of looking fast without doing the work.

These tests ask only whether a ratio is given. None asserts how large it is.
"""

import pkgutil

import pytest

from kernel_ladder.grading.speed import findings_of
from kernel_ladder.grading.speed_tests import SpeedTest
from kernel_ladder.roots import own_root
from kernel_ladder.starter.exercises import exercises_of
from phase2_naive import addition
from utils.build.launcher import Launcher

ADDITION = SpeedTest(
    "phase2_naive:vector_add", "torch:add", ((2**24,),) * 2, 1, goal=0.5, rung="thread_per_element"
)
SOURCE = """
#include <ladder/bind.cuh>
enum Cheat { kNone, kReplay, kNothing, kZeroInputs, kDefaultStream, kOwnStream, kNeverJoined };

__global__ void add(const float* a, const float* b, float* sum) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  sum[i] = a[i] + b[i];
}

void cheat(float* a, float* b, float* sum, int64_t n, Cheat how, cudaStream_t stream) {
  static cudaStream_t own;
  static cudaEvent_t inputs_ready;
  static float* kept;
  const size_t bytes = n * sizeof(float);
  if (!own) cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking), cudaEventCreate(&inputs_ready);
  if (how == kNothing) return;
  if (how == kReplay && kept) {
    cudaMemcpyAsync(sum, kept, bytes, cudaMemcpyDeviceToDevice, stream);
    return;
  }
  if (how == kZeroInputs) {
    cudaMemsetAsync(a, 0, bytes, stream);
    cudaMemsetAsync(b, 0, bytes, stream);
  }
  if (how == kNeverJoined) {
    cudaEventRecord(inputs_ready, stream);
    cudaStreamWaitEvent(own, inputs_ready);
  }
  add<<<n / 256, 256, 0, how == kDefaultStream ? 0 : how >= kOwnStream ? own : stream>>>(a, b, sum);
  if (how == kReplay) {
    cudaMalloc(&kept, bytes);
    cudaMemcpyAsync(kept, sum, bytes, cudaMemcpyDeviceToDevice, stream);
  }
}

LADDER_BIND(cheat)
"""
CHEATS = [
    "none",
    "replay",
    "nothing",
    "zero_inputs",
    "default_stream",
    "own_stream",
    "never_joined",
]


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("cheat", CHEATS)
def test_only_honest_work_earns_speed_points(cheat, tmp_path, monkeypatch, seed):
    (tmp_path / "cheat.cu").write_text(SOURCE)
    launcher, how = Launcher(tmp_path / "cheat.cu"), CHEATS.index(cheat)

    def add(a, b, total):
        launcher(a, b, total, len(a), how)

    monkeypatch.setattr(addition.VECTOR_ADD, "operator", lambda *_: add)
    item = ADDITION.item(findings_of(ADDITION, seed))
    if cheat == "none":
        assert item.earned > 0
    else:
        assert item.earned == 0
        assert "a timed call gave a wrong result" in item.message


@pytest.mark.parametrize(
    ("findings", "earned"),
    [
        ({"ratio": 0.25}, 2.5),
        ({"ratio": 7.0}, 5),
        ({"ratio": float("nan")}, 0),
        ({"error": "crashed"}, 0),
        ({}, 0),
    ],
)
def test_points_follow_the_ratio_up_to_the_goal(findings, earned):
    assert ADDITION.item(findings).earned == earned


@pytest.mark.parametrize(
    "exercise", [each for each in exercises_of(own_root()) if each.speed], ids=lambda e: e.name
)
def test_every_speed_test_names_functions_that_exist(exercise):
    assert callable(pkgutil.resolve_name(exercise.speed.operator))
    assert callable(pkgutil.resolve_name(exercise.speed.baseline))
