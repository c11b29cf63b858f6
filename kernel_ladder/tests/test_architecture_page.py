"""The extension that docs/architecture.md writes out is one that works."""

import re

import pytest
import torch

from kernel_ladder.roots import own_root
from utils.testing import contracts


@pytest.mark.slow
def test_the_example_extension(tmp_path, monkeypatch, device):
    page = (own_root() / "docs" / "architecture.md").read_text(encoding="utf-8")
    kernels, binding, python = re.findall(r"```(?:cpp|python)\n(.*?)```", page, re.DOTALL)
    (tmp_path / "scale.cu").write_text(kernels)
    (tmp_path / "binding.cpp").write_text(binding)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    exec(python, names)

    x = torch.randn(3, 100, device=device).T
    assert torch.equal(names["scale"](x, 2.0), 2 * x)
    torch.library.opcheck(torch.ops.example.scale, (x, 2.0))
    contracts.check_refuses_backward(names["scale"], x, 2.0)
