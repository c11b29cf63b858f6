"""What this machine has and lacks. Each lack comes with the command that mends it."""

import importlib.util
import os
import platform
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kernel_ladder.evaluation.nsight import find_ncu
from kernel_ladder.roots import course_root

_PIP = f"{shlex.quote(sys.executable)} -m pip install"
_OLDEST_TORCH = (2, 10)
_PROBE_THREADS = 32
_FIRST_DRIVER = {12: 525, 13: 580}  # by CUDA's major release
_TORCH_FOR_CUDA_12 = "torch==2.10.0"  # later releases on PyPI are built for CUDA 13
# What each part of the course imports, as {module: package}.
_PACKAGES = {
    "Tests": {"pytest": "pytest", "hypothesis": "hypothesis"},
    "Plots": {"matplotlib": "matplotlib"},
    "Report": {"nbconvert": "nbconvert", "ipykernel": "ipykernel"},
    "Training": {"safetensors": "safetensors", "pooch": "pooch"},
    "Grading": {"psutil": "psutil", "submitit": "submitit"},
}


@dataclass(frozen=True)
class Finding:
    piece: str
    state: str
    mend: str | None = None  # None if the piece is in order
    needed: bool = True  # whether kernels cannot run without it


def examine() -> Iterator[Finding]:
    yield Finding("Course", str(course_root()))
    yield Finding("Python", f"{platform.python_version()} at {sys.executable}")
    pytorch = _pytorch()
    essentials = [pytorch] if pytorch.mend else [pytorch, _host_compiler(), _ninja(), _cache()]
    yield from essentials
    if not any(finding.mend for finding in essentials):
        yield _probe("Emulator", "cpu")
        yield from _gpu()
    for purpose, packages in _PACKAGES.items():
        lacking = [
            name for module, name in packages.items() if not importlib.util.find_spec(module)
        ]
        state = f"lacks {', '.join(lacking)}" if lacking else ", ".join(packages.values())
        yield Finding(purpose, state, f"{_PIP} {' '.join(lacking)}" if lacking else None, False)
    if sys.platform == "linux":
        triton = importlib.util.find_spec("triton")
        yield _program("Triton", "triton" if triton else None, f"{_PIP} triton")
        addr2line = shutil.which("addr2line") or shutil.which("llvm-addr2line")
        yield _program("Lines of faults", addr2line, _system_install("binutils"))
        yield _program("Grading sandbox", shutil.which("bwrap"), _system_install("bubblewrap"))


def unused_gpu() -> str | None:
    """For when PyTorch sees no GPU: a warning, if there is one that nobody has hidden."""
    finding = _why_no_gpu()
    if finding.mend is None or "CUDA_VISIBLE_DEVICES" in os.environ:
        return None
    return f"GPU: {finding.state}, so kernels run on the emulator.\nTo mend it: {finding.mend}"


def _system_install(package: str) -> str:
    if sys.platform == "darwin":
        return "xcode-select --install"
    if shutil.which("dnf"):
        return f"sudo dnf install {package.replace('g++', 'gcc-c++')}"
    return f"sudo apt-get install {package}"


def _program(piece: str, path: str | None, mend: str) -> Finding:
    return Finding(piece, path) if path else Finding(piece, "not found", mend, needed=False)


def _pytorch() -> Finding:
    mend = f"{_PIP} --upgrade 'torch>={'.'.join(map(str, _OLDEST_TORCH))}'"
    try:
        import torch
    except (ImportError, OSError) as error:
        return Finding("PyTorch", f"does not import: {error}", mend)
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < _OLDEST_TORCH:
        return Finding("PyTorch", f"{torch.__version__} is too old", mend)
    build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "for the CPU alone"
    return Finding("PyTorch", f"{torch.__version__}, built {build}")


def _host_compiler() -> Finding:
    from utils.build.errors import ToolchainError
    from utils.emulator.build import find_compiler

    try:
        return Finding("C++ compiler", find_compiler().path)
    except ToolchainError as error:
        mend = "unset CXX" if os.environ.get("CXX") else _system_install("g++")
        return Finding("C++ compiler", str(error).split(". ")[0], mend)


def _ninja() -> Finding:
    from utils.build.errors import ToolchainError
    from utils.build.jit import find_ninja

    try:
        return Finding("ninja", str(find_ninja()))
    except ToolchainError:
        return Finding("ninja", "not found", f"{_PIP} ninja")


def _cache() -> Finding:
    from utils.build.cache import cache_dir

    folder = cache_dir()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        mend = f"export LADDER_CACHE={Path(tempfile.gettempdir()) / 'kernel-ladder'}"
        return Finding("Build cache", f"cannot write to {folder}: {error.strerror}", mend)
    return Finding("Build cache", str(folder))


def _gpu() -> Iterator[Finding]:
    import torch

    from utils.build import toolkit
    from utils.build.errors import ToolchainError
    from utils.cards import TURING, real_card
    from utils.results.machine import driver_version, nvcc_version

    if not torch.cuda.is_available():
        yield _why_no_gpu()
        yield _nvcc_for_verdicts()
        return
    card = real_card(torch.device("cuda"))
    described = f"{card.name}, sm_{card.capability}, driver {driver_version()}"
    if card.capability < TURING:
        yield Finding("GPU", f"{described}: too old for some kernels", toolkit.CARD_TOO_OLD, False)
    else:
        yield Finding("GPU", described)
    try:
        toolkit.require_toolkit_for(card, card.capability)
        yield Finding("nvcc", f"{nvcc_version()} at {toolkit.find_nvcc()}")
    except ToolchainError as error:
        state, _, mend = str(error).partition(". ")
        yield Finding("nvcc", state, mend or toolkit.mend())
    else:
        yield _probe("Kernels on the GPU", "cuda")
    yield _program("Nsight Compute", find_ncu(), "conda install -c conda-forge nsight-compute")
    sanitizer = shutil.which("compute-sanitizer")
    yield _program(
        "compute-sanitizer", sanitizer, "conda install -c conda-forge cuda-sanitizer-api"
    )


def _nvcc_for_verdicts() -> Finding:
    from utils.build import toolkit
    from utils.build.errors import ToolchainError
    from utils.results.machine import nvcc_version
    from utils.testing.nvcc_verdict import require_working_nvcc
    from utils.testing.scores import UNCHECKED

    try:
        require_working_nvcc()
    except ToolchainError as error:
        if sys.platform != "linux":
            return Finding("nvcc", f"there is none for this system. {UNCHECKED}")
        mend = toolkit.explain(str(error)) or toolkit.mend(toolkit.FIRST_ON_PYPI)
        return Finding("nvcc", f"{str(error).split('. ')[0]}. {UNCHECKED}", mend, needed=False)
    return Finding("nvcc", f"{nvcc_version()} at {toolkit.find_nvcc()}")


def _why_no_gpu() -> Finding:
    import torch

    from utils.results.machine import driver_version

    driver, torch_cuda = driver_version(), torch.version.cuda
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES")
    if driver is None:
        return Finding("GPU", "no NVIDIA driver answers, so kernels run on the emulator")
    if torch_cuda is None:
        state, mend = "PyTorch is a CPU build", f"{_PIP} --force-reinstall torch"
    elif hidden is not None:
        state, mend = f"CUDA_VISIBLE_DEVICES is {hidden!r}", "unset CUDA_VISIBLE_DEVICES"
    else:
        state = f"driver {driver} does not start PyTorch's CUDA {torch_cuda}"
        mend = _driver_mend(_major(driver), _major(torch_cuda))
    return Finding("GPU", f"there is one, but {state}", mend, needed=False)


def _driver_mend(driver: int, cuda: int) -> str:
    needed = _FIRST_DRIVER.get(cuda, 0)
    if driver >= needed:
        return "restart or update the driver, or install a PyTorch for the CUDA in nvidia-smi"
    update = f"update the driver to {needed} or later"
    if driver < _FIRST_DRIVER[12]:
        return update
    return f"{update}, or run: {_PIP} {_TORCH_FOR_CUDA_12}"


def _major(version: str) -> int:
    digits = re.match(r"\d+", version)
    return int(digits[0]) if digits else 0


def _probe(piece: str, device: str) -> Finding:
    """A compiler can be there and still not work, so this builds a kernel and runs it."""
    import torch

    from utils.build import toolkit
    from utils.build.launcher import Launcher

    try:
        out = torch.full((_PROBE_THREADS,), -1, dtype=torch.int32, device=device)
        Launcher(Path(__file__).with_name("probe.cu"))(out, _PROBE_THREADS)
        if out.tolist() == list(range(_PROBE_THREADS)):
            return Finding(piece, "built a kernel and ran it")
        state = f"a kernel that numbers its threads wrote {out.tolist()}"
    except (RuntimeError, ValueError) as error:
        state = str(error)
    if device == "cuda":
        return Finding(piece, state, toolkit.explain(state) or toolkit.mend())
    return Finding(piece, state, f"{_system_install('clang')} && export CXX=clang++")
