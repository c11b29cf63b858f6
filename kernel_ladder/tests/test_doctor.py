import sys

import pytest
import torch
from typer.testing import CliRunner

from kernel_ladder import toolkit
from kernel_ladder.cli import build_app
from utils import cards
from utils.results import machine


def doctor(**environment):
    result = CliRunner().invoke(build_app(), ["doctor"], env=environment)
    return result.exit_code, " ".join(result.output.split())


def test_this_machine_is_ready():
    exit_code, text = doctor()
    assert exit_code == 0, text
    assert "ok Emulator built a kernel and ran it" in text
    assert ("ok Kernels on the GPU" in text) == torch.cuda.is_available()


def test_a_missing_compiler_comes_with_its_mend(tmp_path):
    exit_code, text = doctor(PATH=str(tmp_path), CXX=None)
    assert exit_code == 1
    assert "MISSING C++ compiler" in text
    assert "install g++" in text or "xcode-select" in text


def test_a_wrong_cxx_is_named():
    exit_code, text = doctor(CXX="no-such-compiler")
    assert exit_code == 1
    assert "'no-such-compiler'" in text
    assert "unset CXX" in text


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    exit_code, text = doctor(LADDER_CACHE=str(tmp_path / "file/cache"))
    assert exit_code == 1
    assert "export LADDER_CACHE=" in text


def test_a_missing_report_package_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "nbconvert", None)
    exit_code, text = doctor()
    assert exit_code == 0
    assert "optional Report lacks nbconvert" in text
    assert "pip install nbconvert" in text


@pytest.mark.parametrize(
    ("cuda", "hidden", "expected"),
    [
        (None, None, "PyTorch is a CPU build"),
        ("13.0", "", "unset CUDA_VISIBLE_DEVICES"),
        ("13.0", None, "driver 470.1 does not start PyTorch's CUDA 13.0"),
    ],
)
def test_a_gpu_that_pytorch_does_not_see_is_explained(monkeypatch, cuda, hidden, expected):
    monkeypatch.setattr(machine, "driver_version", lambda: "470.1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    assert expected in doctor(CUDA_VISIBLE_DEVICES=hidden)[1]


def test_a_gpu_with_a_wrong_cuda_home_is_not_ready(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(cards, "real_card", lambda device: cards.CARDS["t4"])
    exit_code, text = doctor(CUDA_HOME=str(tmp_path))
    assert exit_code == 1
    assert "MISSING nvcc CUDA_HOME is" in text
    assert "unset CUDA_HOME" in text


def test_nvcc_comes_from_pypi_only_where_pypi_has_it():
    assert toolkit.mend("13.0").endswith("'cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]==13.0.*'")
    assert toolkit.install_command("12.8") is None
    assert "cuda-nvcc=12.8" in toolkit.mend("12.8")
