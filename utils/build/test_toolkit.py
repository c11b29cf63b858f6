import platform
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from utils.build import toolkit
from utils.build.errors import ToolchainError
from utils.cards import CARDS, HOPPER, KIB, Card

V100 = Card("V100", 70, 96 * KIB, 80)
GLIBC_CLASH = (
    "/usr/include/x86_64-linux-gnu/bits/mathcalls.h(206): error: exception specification is "
    'incompatible with that of previous function "{}" (declared at line 629 of math_functions.h)'
)


def script(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A machine with PyTorch for CUDA 13.0 and no toolkit. Returns what puts an nvcc in a place."""
    homes = {
        "path": tmp_path / "on path",
        "usual": tmp_path / "usual",
        "conda": tmp_path / "env",
        "pypi": tmp_path / "site-packages/nvidia/cu13",
        "apart": tmp_path / "apart/nvidia/cu13",
    }
    monkeypatch.delenv("CUDA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(homes["path"] / "bin"))
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site-packages")])
    monkeypatch.setattr(sys, "prefix", str(homes["conda"]))
    monkeypatch.setattr(toolkit, "USUAL_NVCC", homes["usual"] / "bin/nvcc")
    monkeypatch.setattr(toolkit, "SIDE_FOLDER", tmp_path / "apart")
    monkeypatch.setattr(toolkit, "_torch_release", lambda: (13, 0))
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))

    def put(place, release):
        line = f"echo 'Cuda compilation tools, release {release}, V{release}.88'"
        return script(homes[place] / "bin/nvcc", line if release else "exit 1")

    return put


def test_a_wrong_cuda_home(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(ToolchainError, match=r"CUDA_HOME is .* or unset it"):
        toolkit.find_nvcc()


def test_no_nvcc(install):
    with pytest.raises(ToolchainError, match=r"pip install .*==13\.0\.\*"):
        toolkit.find_nvcc()


@pytest.mark.parametrize(
    ("torch_cuda", "installed", "used"),
    [
        ((13, 0), {"path": "12.0", "pypi": "13.0"}, "pypi"),
        ((13, 0), {"path": "12.0", "usual": "13.0"}, "usual"),
        ((13, 0), {"path": "13.0", "pypi": "13.0", "apart": "13.2"}, "apart"),
        ((13, 0), {"path": "13.0", "usual": "13.0", "pypi": "13.0"}, "path"),
        ((13, 0), {"path": None, "pypi": "13.0"}, "pypi"),
        ((12, 8), {"path": "12.4", "conda": "12.8"}, "conda"),
        ((12, 8), {"path": "12.6", "usual": "13.0"}, "path"),
        ((12, 8), {"usual": "13.0"}, "usual"),
        (None, {"path": "12.9", "usual": "12.10"}, "usual"),
    ],
)
def test_the_newest_nvcc_that_suits_pytorch_is_used(
    install, monkeypatch, torch_cuda, installed, used
):
    monkeypatch.setattr(toolkit, "_torch_release", lambda: torch_cuda)
    found = {place: install(place, release) for place, release in installed.items()}
    assert toolkit.find_nvcc() == found[used]


def test_pytorchs_release_is_read_without_importing_it(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit('imported')")
    (tmp_path / "torch/version.py").write_text("cuda = '12.8'")
    code = "import sys; from utils.build import toolkit; sys.path.insert(0, sys.argv[1]); "
    command = [sys.executable, "-c", code + "print(toolkit._torch_release())", tmp_path]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[2]) == b"(12, 8)\n"


def test_the_release_that_is_read_is_pytorchs_own():
    release = toolkit._torch_release()
    assert (release and "{}.{}".format(*release)) == torch.version.cuda


def test_cuda_home_outranks_a_newer_nvcc_so_the_mend_unsets_it(install, monkeypatch):
    old, _ = install("usual", "12.0"), install("pypi", "13.0")
    monkeypatch.setenv("CUDA_HOME", str(old.parents[1]))
    assert toolkit.find_nvcc() == old
    assert toolkit.mend().endswith("&& unset CUDA_HOME")


def test_the_home_is_found_behind_a_wrapper_and_a_link(tmp_path):
    try:
        home = toolkit.toolkit_home(toolkit.find_nvcc())
    except ToolchainError:
        pytest.skip("needs nvcc")
    assert (home / "bin/ptxas").is_file()
    wrapper = script(tmp_path / "a b/nvcc", f'exec {shlex.quote(str(home / "bin/nvcc"))} "$@"')
    (tmp_path / "nvcc").symlink_to(home / "bin/nvcc")
    assert toolkit.toolkit_home(wrapper) == toolkit.toolkit_home(tmp_path / "nvcc") == home


@pytest.mark.parametrize(
    ("release", "card", "capability", "message"),
    [
        ("12.4", CARDS["h100"], HOPPER, r"nvcc 12\.4 .* H100: it takes CUDA 12\.5"),
        ("11.8", CARDS["h100"], 75, r"nvcc 11\.8 .* CUDA 12\.0"),
        ("12.6", CARDS["rtx5090"], 75, r"nvcc 12\.6 .* RTX 5090: it takes CUDA 12\.8"),
        ("13.0", V100, 75, r"nvcc 13\.0 .* V100.* needs a T4"),
    ],
)
def test_an_nvcc_that_cannot_serve_is_named(install, release, card, capability, message):
    install("path", release)
    with pytest.raises(ToolchainError, match=message):
        toolkit.require_toolkit_for(card, capability)


@pytest.mark.parametrize(
    ("release", "card", "capability"),
    [("12.5", CARDS["h100"], HOPPER), ("12.4", CARDS["h100"], 80), ("12.0", CARDS["t4"], 75)],
)
def test_an_older_nvcc_serves_where_it_can(install, release, card, capability):
    install("path", release)
    assert toolkit.require_toolkit_for(card, capability) is None


@pytest.mark.parametrize(
    ("release", "complaint", "words"),
    [
        ("13.0", GLIBC_CLASH.format("rsqrt"), ["nvcc 13.0", "glibc 2.42", "==13.2.*"]),
        ("12.9", GLIBC_CLASH.format("cospi"), ["nvcc 12.9", "glibc 2.41", "==13.0.*"]),
        (
            "12.4",
            'tma.cuh(24): error: identifier "cudaGetDriverEntryPointByVersion" is undefined',
            ["nvcc 12.4", "CUDA 12.5"],
        ),
        ("12.4", "Feature 'ldmatrix' requires .target sm_75 or higher", ["needs a T4"]),
        ("13.0", "nvcc fatal : Unsupported gpu architecture 'compute_130'", ["nvcc 13.0"]),
        ("13.0", "#error -- unsupported GNU version!", ["NVCC_CCBIN"]),
    ],
)
def test_the_machines_faults_are_explained(install, release, complaint, words):
    install("path", release)
    explanation = toolkit.explain(complaint)
    assert [word for word in words if word not in explanation] == []


def test_a_fault_in_the_source_is_not_blamed_on_the_machine():
    assert toolkit.explain('norm.cu(3): error: identifier "rsqrt2" is undefined') is None


def test_a_new_glibc_gets_a_toolkit_that_leaves_pytorchs_packages_alone(install, monkeypatch):
    assert not any("--target" in word for word in toolkit.install_command())
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.43"))
    *_, target, package = toolkit.install_command()
    assert package.endswith("==13.2.*")
    assert Path(target.removeprefix("--target=")) == toolkit.SIDE_FOLDER


def test_nvcc_comes_from_pypi_only_where_pypi_has_it(install, monkeypatch):
    monkeypatch.setattr(toolkit, "_torch_release", lambda: (12, 8))
    assert toolkit.install_command() is None
    assert toolkit.mend() == "conda install -c conda-forge cuda-nvcc=12.8"
    assert "--upgrade torch && " in toolkit.mend((13, 0))
