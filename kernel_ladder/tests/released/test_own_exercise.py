"""An instructor's own exercise, added as caf0c57's "Adding a rung" and "Adding an exercise" say."""

import shutil

import pytest

from kernel_ladder.roots import own_root
from kernel_ladder.tests.released.releases import Copy, rows_of

pytestmark = [pytest.mark.end_to_end, pytest.mark.slow]

KERNEL = "phase2_naive/scale.cu"
FILES = {
    KERNEL: """\
#include <ladder/bind.cuh>

__global__ void scale_kernel(float* x, int count, float factor) {
  // BEGIN SOLUTION scale: Multiply this thread's element,
  //   if it exists.
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) x[i] *= factor;
  // END SOLUTION
}

void scale(float* x, int count, float factor, cudaStream_t stream) {
  scale_kernel<<<ladder::ceil_div(count, 256), 256, 0, stream>>>(x, count, factor);
}

LADDER_BIND(scale)
""",
    "phase2_naive/scaling.py": """\
from pathlib import Path

import torch

from utils.build.launcher import Launcher
from utils.operators import operator
from utils.rungs import Rung, choose

SCALE = Launcher(Path(__file__).parent / "scale.cu")
RUNGS = (Rung("plain", lambda x, factor: SCALE(x, x.numel(), factor), (SCALE,)),)


@operator("phase2_naive::scale")
def scale(x: torch.Tensor, factor: float, rung: str | None = None) -> torch.Tensor:
    out = x.clone()
    choose(RUNGS, rung, x.device).run(out, factor)
    return out
""",
    "phase2_naive/test_scaling.py": """\
import pytest
import torch

from phase2_naive.scaling import scale
from utils.checking import check


@pytest.mark.exercise("scale", points=4)
@pytest.mark.parametrize("count", [1, 1000])
def test_any_length(count, device):
    check(lambda x: scale(x, 2.5), lambda x: x * 2.5, torch.randn(count).to(device))


@pytest.mark.exercise("scale", points=3)
def test_as_a_torch_operator(device):
    x = torch.randn(300).to(device)
    check(lambda x: torch.ops.phase2_naive.scale(x, -1.0, "plain"), torch.neg, x)
""",
    "../private/test_private.py": """\
import pytest
import torch

from phase2_naive import vector_add
from utils.checking import check


@pytest.mark.exercise("vector_add", points=2)
def test_a_prime_length(device):
    a, b = torch.randn(2, 10007).to(device)
    check(lambda a, b: vector_add(a, b, rung="thread_per_element"), torch.add, a, b)
""",
}
ROW = "| `scale` | A product in place | 0.5 | 7 | | |\n"


@pytest.fixture
def course(tmp_path):
    root = tmp_path / "course"
    left_out = shutil.ignore_patterns(".*", "__pycache__", "venv", "dist", "shared")
    shutil.copytree(own_root(), root, ignore=left_out)
    for name, text in FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    syllabus = root / "docs/syllabus.md"
    before, next_row, after = syllabus.read_text().partition("| `naive_scores` |")
    assert next_row
    syllabus.write_text(before + ROW + next_row + after)
    return Copy(root)


def test_it_is_handed_out_checked_and_graded(course, tmp_path):
    student = tmp_path / "student"
    course.ladder("init", student, cwd=tmp_path)
    handed_out = (student / KERNEL).read_text()
    assert "Multiply this thread's element" in handed_out and "*= factor" not in handed_out
    progress = [
        line.split()[0] for line in course.ladder("check", cwd=student).splitlines() if line
    ]
    assert progress[progress.index("grid_stride") + 1] == "scale"

    course.hand_in([KERNEL, "phase2_naive/vector_add.cu"], student)
    assert "7 / 7" in course.ladder("check", "scale", cwd=student)

    wrong = course.hand_in([KERNEL], tmp_path / "wrong") / KERNEL
    wrong.write_text(wrong.read_text().replace("*= factor", "+= factor"))
    options = ["--out=grades", "--only=2", "--tests=private", "--time-limit=600"]
    course.ladder("grade", "student", "wrong", *options, cwd=tmp_path)
    rows = rows_of(tmp_path / "grades")
    assert (rows["student"]["scale"], rows["wrong"]["scale"]) == ("7", "0")
    assert rows["student"]["vector_add"] == "7"  # its own 5, and the private test's 2
