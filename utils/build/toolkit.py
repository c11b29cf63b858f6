"""Finds the CUDA toolkit, and says which one to install when this one cannot serve."""

import functools
import importlib.util
import os
import platform
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from utils.build.cache import tool_version
from utils.build.errors import ToolchainError
from utils.cards import HOPPER, TURING, Card

Release = tuple[int, int]  # (13, 0) for CUDA 13.0

USUAL_NVCC = Path("/usr/local/cuda/bin/nvcc")
# PyTorch pins the CUDA packages beside it, so any other release is installed apart from them.
SIDE_FOLDER = Path(sys.prefix) / "cuda-toolkit"
CARD_TOO_OLD = (
    "The course needs a T4 (sm_75) or a later card. "
    'To use the emulator instead: export CUDA_VISIBLE_DEVICES=""'
)

FIRST_ON_PYPI = (13, 0)  # NVIDIA's packages for CUDA 12 hold the assembler, but not nvcc itself
_FIRST_WITHOUT_VOLTA = (13, 0)
_FIRST_FOR_TMA = (12, 5)  # tma.cuh calls cudaGetDriverEntryPointByVersion
# By capability, the first release that builds for it.
_FIRST_FOR_CARD = {89: (11, 8), 90: (12, 0), 100: (12, 8), 103: (12, 9), 120: (12, 8), 121: (12, 9)}
# glibc 2.41 added sinpi to math.h and 2.42 rsqrt, which older toolkits declare differently.
_FIRST_FOR_GLIBC = {(2, 41): (13, 0), (2, 42): (13, 2)}

# What nvcc prints when the host's compiler is at fault and not the source, and the mend for each.
_HOST_COMPILER_FAULTS = {
    "unsupported GNU version": "This gcc is too new for nvcc. Install an older one and name it: "
    "export NVCC_CCBIN=g++-13",
    "unsupported clang version": "This clang is too new for nvcc. Install g++ and name it: "
    "export NVCC_CCBIN=g++",
    "Failed to preprocess host compiler properties": "nvcc found no host compiler that works. "
    "Install g++, or name one in NVCC_CCBIN.",
}


def find_nvcc() -> Path:
    """nvcc from $CUDA_HOME, else the newest on PATH, in /usr/local/cuda or beside this Python.

    One of a later major release than PyTorch's comes last: the driver may not start it.
    """
    if home := os.environ.get("CUDA_HOME"):
        nvcc = Path(home) / "bin" / "nvcc"
        if not nvcc.is_file():
            raise ToolchainError(
                f"CUDA_HOME is {home}, but there is no {nvcc}. "
                "Point CUDA_HOME at a CUDA toolkit, or unset it."
            )
        return _unlinked(nvcc)
    places = [Path(shutil.which("nvcc") or USUAL_NVCC), USUAL_NVCC, Path(sys.prefix, "bin/nvcc")]
    for folder in (*map(Path, sys.path), SIDE_FOLDER):
        places += folder.glob("nvidia/cu*/bin/nvcc")
    if found := list(dict.fromkeys(_unlinked(nvcc) for nvcc in places if nvcc.is_file())):
        return found[0] if len(found) == 1 else max(found, key=_preference)
    raise ToolchainError(f"nvcc was not found. Install the CUDA toolkit, or run: {mend()}")


def release_of(nvcc: Path) -> Release | None:
    """None if it does not run, or does not say."""
    try:
        found = re.search(r"release (\d+\.\d+)", tool_version(nvcc))
    except ToolchainError:
        return None
    return _parsed(found[1]) if found else None


@functools.cache
def toolkit_home(nvcc: Path) -> Path:
    """The folder that holds the real bin/nvcc, of which `nvcc` may be a wrapper or a link."""
    nvcc = _unlinked(nvcc)
    plan = subprocess.run(
        [nvcc, "--dryrun", "-E", "-x", "cu", os.devnull],
        capture_output=True,
        text=True,
        errors="replace",
    )
    found = re.search(r"^#\$ _HERE_=(.+)$", plan.stderr, re.MULTILINE)
    return (Path(found[1]).resolve() if found else nvcc.parent).parent


def require_toolkit_for(card: Card, capability: int = TURING) -> None:
    """Raises `ToolchainError` if nvcc cannot build for `card` a rung that needs `capability`."""
    nvcc = find_nvcc()
    release = release_of(nvcc)
    if release is None:
        return
    if card.capability < TURING and release >= _FIRST_WITHOUT_VOLTA:
        raise ToolchainError(
            f"{_named(nvcc)} cannot build for the {card.name}, which is sm_{card.capability}. "
            + CARD_TOO_OLD
        )
    oldest = (
        _FIRST_FOR_TMA if capability == HOPPER else _FIRST_FOR_CARD.get(card.capability, release)
    )
    if release < oldest:
        raise ToolchainError(_too_old(nvcc, f"the {card.name}", oldest))


def explain(complaint: str) -> str | None:
    """The cause and the mend, if what a failed build printed is the machine's fault."""
    # Only a failed build tells of a clash with glibc: conda has its own, and people patch headers.
    if re.search(r"mathcalls\.h\(\d+\): error: exception\s+specification", complaint):
        glibc = (2, 42) if "rsqrt" in complaint else (2, 41)
        return _too_old(find_nvcc(), f"glibc {_text(glibc)} and later", _FIRST_FOR_GLIBC[glibc])
    if '"cudaGetDriverEntryPointByVersion" is undefined' in complaint:
        return _too_old(find_nvcc(), "Hopper's TMA kernels", _FIRST_FOR_TMA)
    if "requires .target sm_75" in complaint:
        return CARD_TOO_OLD
    if "Unsupported gpu architecture" in complaint:
        return f"{_named(find_nvcc())} does not know this card. Point CUDA_HOME at one that does."
    return next((fix for sign, fix in _HOST_COMPILER_FAULTS.items() if sign in complaint), None)


def install_command(oldest: Release = (0, 0)) -> list[str] | None:
    """What installs an nvcc, `oldest` or later, that suits PyTorch and glibc, if pip can."""
    wanted = _wanted(oldest)
    if wanted < FIRST_ON_PYPI:
        return None
    apart = [] if _torch_release() in (None, wanted) else ["--upgrade", f"--target={SIDE_FOLDER}"]
    package = f"cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]=={_text(wanted)}.*"
    return [sys.executable, "-m", "pip", "install", *apart, package]


def mend(oldest: Release = (0, 0)) -> str:
    """The shell's line after which `find_nvcc` finds such an nvcc."""
    wanted, command = _wanted(oldest), install_command(oldest)
    conda = ["conda", "install", "-c", "conda-forge", f"cuda-nvcc={_text(wanted)}"]
    steps = [shlex.join(command or conda)]
    if wanted[0] > (_torch_release() or wanted)[0]:
        steps.insert(0, shlex.join([sys.executable, "-m", "pip", "install", "--upgrade", "torch"]))
    if os.environ.get("CUDA_HOME"):
        steps.append("unset CUDA_HOME")
    return " && ".join(steps)


def _wanted(oldest: Release) -> Release:
    library, version = platform.libc_ver()
    glibc = _parsed(version) if library == "glibc" else (0, 0)
    for_glibc = [first for since, first in _FIRST_FOR_GLIBC.items() if glibc >= since]
    return max(oldest, _torch_release() or FIRST_ON_PYPI, *for_glibc)


def _too_old(nvcc: Path, purpose: str, oldest: Release) -> str:
    return (
        f"{_named(nvcc)} is too old for {purpose}: it takes CUDA {_text(oldest)} or later. "
        f"Point CUDA_HOME at such a toolkit, or run: {mend(oldest)}"
    )


def _unlinked(nvcc: Path) -> Path:
    """nvcc seeks its toolkit beside the path that starts it. A link to ccache must stay a link."""
    return nvcc.resolve() if nvcc.resolve().name == nvcc.name else nvcc


def _preference(nvcc: Path) -> tuple[bool, bool, Release]:
    release, torch_release = release_of(nvcc), _torch_release()
    if release is None:
        return False, False, (0, 0)
    return True, torch_release is None or release[0] <= torch_release[0], release


@functools.cache
def _torch_release() -> Release | None:
    """From `torch.version` alone: the rest of torch takes longer to import than nvcc to run."""
    torch = importlib.util.find_spec("torch")
    if not (torch and torch.origin):
        return None
    cuda = runpy.run_path(str(Path(torch.origin).with_name("version.py")))["cuda"]
    return _parsed(cuda) if cuda else None


def _named(nvcc: Path) -> str:
    release = release_of(nvcc)
    return f"nvcc {_text(release)} ({nvcc})" if release else str(nvcc)


def _parsed(version: str) -> Release:
    major, minor = version.split(".")[:2]
    return int(major), int(minor)


def _text(release: Release) -> str:
    return f"{release[0]}.{release[1]}"
