"""What is Triton's own. As a rung, it also runs the tests of norms/ and activations/."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import phase1_baseline
from phase5_complete import triton_ops
from utils.checking import check


@pytest.mark.triton
@pytest.mark.parametrize("name", ["gelu", "swish", "layer_norm", "layer_norm_gelu"])
@pytest.mark.parametrize(
    "rows", [3, pytest.param(1100, marks=[pytest.mark.gpu, pytest.mark.slow], id="autotuned")]
)
def test_each_operator(name, rows, device):
    x, weight, bias = (torch.randn(shape).to(device) for shape in ((rows, 1000), 1000, 1000))
    inputs = (x, weight, bias) if name.startswith("layer_norm") else (x,)
    for _ in ("tunes", "takes what was chosen"):
        check(getattr(triton_ops, name), getattr(phase1_baseline, name), *inputs, reduction=1000)


@pytest.mark.gpu
@pytest.mark.triton
def test_the_interpreter_and_the_compiler_share_a_process(device):
    x = torch.randn(2, 77)
    for where in ("cpu", device):
        check(triton_ops.layer_norm, phase1_baseline.layer_norm, x.to(where), None, None)


@pytest.mark.triton
def test_threads_share_the_interpreter():
    rows = torch.randn(16, 20_000)
    with ThreadPoolExecutor(4) as pool:
        results = torch.stack(list(pool.map(triton_ops.gelu, rows)))
    torch.testing.assert_close(results, phase1_baseline.gelu(rows))


def test_without_triton_the_error_says_how_to_get_it(pytestconfig):
    # In a process of its own, since this one may have planned the call already.
    code = (
        "import sys; sys.modules['triton'] = None; "
        "import torch; from phase5_complete import triton_ops; triton_ops.gelu(torch.zeros(1))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    error = done.stderr.splitlines()[-1]
    assert error.startswith("ValueError") and "pip install triton" in error
