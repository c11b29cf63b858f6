import pytest
import torch
import torch.nn.functional as F

from utils.build import nvcc
from utils.build.errors import ToolchainError
from utils.cards import CARDS
from utils.testing import sanitizer
from utils.testing.sanitizer import ROOT, kernel_names, products_in_fp32


def test_every_kernel_is_watched():
    names = kernel_names()
    for folder in [*ROOT.glob("phase[0-9]*"), ROOT / "final"]:
        for file in folder.rglob("*.cu*"):
            text = file.read_text()
            assert sum(f" {name}(" in text for name in names) >= text.count("__global__"), file


def test_barriers_wait_longer_and_the_users_flags_stay(tmp_path, monkeypatch):
    source, ptx = tmp_path / "waits.cu", tmp_path / "waits.ptx"
    source.write_text(
        "#include <ladder/hopper/barriers.cuh>\n"
        "__global__ void waits() { __shared__ ladder::MBarrier full; full.wait(PARITY); }\n"
    )
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-DPARITY=0")
    sanitizer.pytest_configure()
    try:
        nvcc.run(source, [*nvcc.cubin_flags(CARDS["h100"])[:-1], "-ptx"], ptx)
    except ToolchainError as error:
        pytest.skip(str(error))
    assert str(100 * 2**33)[:-1] in ptx.read_text()  # the last digit depends on < or <=


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_products_in_fp32_give_the_rounded_fp32_result():
    x, weight = torch.randn(2, 3, 5, 8).half()
    wanted = (x.float() @ weight.float().mT).half()
    with products_in_fp32("CPU"):
        assert torch.equal(x @ weight.mT, wanted)
        assert torch.equal(F.linear(x[0], weight[0], torch.zeros(5).half()), wanted[0])
        assert (x.double() @ weight.double().mT).dtype == torch.float64
