import pytest
import torch
import torch.nn.functional as F

from utils.testing.sanitizer import ROOT, kernel_names, products_in_fp32


def test_every_kernel_is_watched():
    names = kernel_names()
    for folder in [*ROOT.glob("phase[0-9]*"), ROOT / "final"]:
        for file in folder.rglob("*.cu*"):
            text = file.read_text()
            assert sum(f" {name}(" in text for name in names) >= text.count("__global__"), file


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_products_in_fp32_give_the_rounded_fp32_result():
    x, weight = torch.randn(2, 3, 5, 8).half()
    wanted = (x.float() @ weight.float().mT).half()
    with products_in_fp32("CPU"):
        assert torch.equal(x @ weight.mT, wanted)
        assert torch.equal(F.linear(x[0], weight[0], torch.zeros(5).half()), wanted[0])
        assert (x.double() @ weight.double().mT).dtype == torch.float64
