"""A repeated launch goes straight to its compiled kernel, which must be the right one."""

import pytest
import torch

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def scale_kernel(y, x, count, factor, SHIFT: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    tl.store(y + offsets, tl.load(x + offsets, mask=inside) * factor + SHIFT, mask=inside)


@pytest.mark.gpu
@pytest.mark.parametrize("size", [4096, 1 << 20], ids=["untuned", "tuned"])
def test_each_signature_keeps_its_own_kernel(size, device):
    """Triton builds anew for a 1, a multiple of 16, an aligned pointer, a type and a constant."""
    from utils.operators.triton_launch import TritonKernel

    configs = [triton.Config({"BLOCK": block}) for block in (512, 2048)]
    kernel = TritonKernel(scale_kernel, configs, key=["SHIFT"])
    calls = [
        (size, 0, 1, 0, torch.float32),
        (size, 0, 3, 0, torch.float32),
        (size, 1, 3, 0, torch.float32),
        (size + 5, 0, 3, 0, torch.float32),
        (size, 0, 3, 2, torch.float32),
        (size, 0, 3, 0, torch.float16),
    ]
    for count, offset, factor, shift, dtype in calls * 2:
        x = torch.randint(50, (count + offset,), device=device).to(dtype)[offset:]
        y = torch.zeros(count + 64, dtype=dtype, device=device)

        def grid(named):
            return (triton.cdiv(named["count"], named["BLOCK"]),)

        kernel(grid, y, x, count, factor, SHIFT=shift)
        assert torch.equal(y[:count], x * factor + shift) and not y[count:].any()
