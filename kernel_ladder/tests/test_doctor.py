import sys

import pytest
import torch
from typer.testing import CliRunner

from kernel_ladder import toolkit
from kernel_ladder.cli import build_app
from utils import cards
from utils.results import machine
from utils.testing.scores import UNCHECKED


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


@pytest.mark.parametrize(
    ("driver", "words"),
    [
        ("570.86", ["driver 570.86", "CUDA 13.0", "580 or later", "pip install torch==2.10.0"]),
        ("470.1", ["driver 470.1", "580 or later\n"]),
        (None, []),
    ],
)
def test_make_says_that_a_driver_is_too_old(monkeypatch, capsys, driver, words):
    monkeypatch.setattr("utils.build.toolkit.find_nvcc", lambda: "nvcc")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(machine, "driver_version", lambda: driver)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    toolkit.main()
    said = capsys.readouterr().out
    assert bool(said) == bool(words)
    assert [word for word in words if word not in said] == []


@pytest.mark.parametrize(
    ("system", "status", "installs", "is_unchecked"),
    [("linux", 0, True, False), ("linux", 1, True, True), ("darwin", 0, False, True)],
)
def test_make_brings_nvcc_without_a_gpu_or_goes_on_without_it(
    monkeypatch, tmp_path, capsys, system, status, installs, is_unchecked
):
    commands = []
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("utils.build.toolkit._torch_release", lambda: (12, 8))
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr("subprocess.call", lambda command: commands.append(command) or status)
    toolkit.main()
    assert ["cuda-toolkit[nvcc" in command[-1] for command in commands] == [True] * installs
    assert (UNCHECKED in capsys.readouterr().out) == is_unchecked


@pytest.mark.skipif(sys.platform != "linux", reason="nvcc is for Linux")
def test_without_a_gpu_a_missing_nvcc_is_optional(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    exit_code, text = doctor(CUDA_HOME=str(tmp_path))
    assert exit_code == 0
    assert "optional nvcc" in text and UNCHECKED in text


@pytest.mark.parametrize(
    ("card", "release", "words"),
    [
        (cards.CARDS["t4"], None, ["MISSING nvcc CUDA_HOME is", "or unset it"]),
        (cards.CARDS["h100"], "12.4", ["MISSING nvcc nvcc 12.4", "12.5", "unset CUDA_HOME"]),
        (
            cards.Card("V100", 70, 96 * cards.KIB, 80),
            "13.0",
            ["MISSING nvcc nvcc 13.0", "needs a T4"],
        ),
    ],
)
def test_a_gpu_that_nvcc_cannot_serve_is_not_ready(monkeypatch, tmp_path, card, release, words):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(cards, "real_card", lambda device: card)
    if release:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/nvcc").write_text(f"#!/bin/sh\necho release {release}, V{release}.1")
        (tmp_path / "bin/nvcc").chmod(0o755)
    exit_code, text = doctor(CUDA_HOME=str(tmp_path))
    assert exit_code == 1
    assert [word for word in words if word not in text] == []


def test_ninja_need_not_be_on_path(monkeypatch, tmp_path):
    pytest.importorskip("ninja")
    assert "ok ninja" in doctor(PATH=str(tmp_path))[1]
    monkeypatch.setitem(sys.modules, "ninja", None)
    assert "MISSING ninja not found" in doctor(PATH=str(tmp_path))[1]
