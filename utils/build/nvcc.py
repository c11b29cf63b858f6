"""Finds nvcc and builds a `.cu` file into a shared library for one card."""

import os
import shutil
import sys
from pathlib import Path

from utils.build.cache import (
    CUDA_HEADERS,
    cached_build,
    run_compiler,
    source_closure,
    tool_version,
)
from utils.build.errors import BuildError, ToolchainError
from utils.cards import HOPPER, Card

USUAL_NVCC = Path("/usr/local/cuda/bin/nvcc")
INSTALL_HINT = "pip install 'cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]==13.0.*'"

# What nvcc prints when the fault is the machine's and not the source's, and the mend for each.
_TOOLCHAIN_FAULTS = {
    "unsupported GNU version": "This gcc is too new for nvcc. Install an older one and name it: "
    "export NVCC_CCBIN=g++-13",
    "unsupported clang version": "This clang is too new for nvcc. Install g++ and name it: "
    "export NVCC_CCBIN=g++",
    "Failed to preprocess host compiler properties": "nvcc found no host compiler that works. "
    "Install g++, or name one in NVCC_CCBIN.",
    "Unsupported gpu architecture": "This nvcc cannot build for the card. Volta needs CUDA 12, "
    "Blackwell 12.8 or later; point CUDA_HOME at such a toolkit.",
}


def find_nvcc() -> Path:
    """nvcc from $CUDA_HOME, else from PATH, /usr/local/cuda, or NVIDIA's PyPI packages."""
    if home := os.environ.get("CUDA_HOME"):
        nvcc = Path(home) / "bin" / "nvcc"
        if not nvcc.is_file():
            raise ToolchainError(
                f"CUDA_HOME is {home}, but there is no {nvcc}. "
                "Point CUDA_HOME at a CUDA toolkit, or unset it."
            )
        return nvcc
    if on_path := shutil.which("nvcc"):
        return Path(on_path)
    from_pypi = (nvcc for folder in sys.path for nvcc in Path(folder).glob("nvidia/cu*/bin/nvcc"))
    for nvcc in (USUAL_NVCC, *from_pypi):
        if nvcc.is_file():
            return nvcc
    raise ToolchainError(f"nvcc was not found. Install the CUDA toolkit, or run: {INSTALL_HINT}")


def flags(card: Card) -> list[str]:
    """PTX is kept beside the machine code, so that a newer GPU can run an older card's build."""
    arch = f"{card.capability}a" if card.capability == HOPPER else str(card.capability)
    return [
        "-std=c++17",
        "-O3",
        "-lineinfo",
        "--expt-relaxed-constexpr",
        f"-gencode=arch=compute_{arch},code=[sm_{arch},compute_{arch}]",
        f"-DLADDER_ARCH={card.capability}",
        f"-DLADDER_SHARED_LIMIT={card.shared_memory}",
        "-Xptxas=-v",
        "--shared",
        # Hidden symbols keep a rebuilt library from sharing statics with the one it replaces.
        "-Xcompiler=-fPIC,-fvisibility=hidden,-fno-gnu-unique",
        "-Xlinker=--no-undefined",
    ]


def inputs_of(source: Path) -> list[Path]:
    return source_closure(source, [CUDA_HEADERS])


def build(source: Path, card: Card) -> Path:
    """The shared library of `source` for `card`, from the cache if nothing has changed."""
    nvcc, source = find_nvcc(), source.resolve()
    host_compiler = os.environ.get("NVCC_CCBIN") or shutil.which("g++")
    if host_compiler is None:
        raise ToolchainError("nvcc needs a host compiler. Install g++, or name one in NVCC_CCBIN.")
    # PyPI's toolkit keeps its libraries in lib/, where nvcc does not look.
    options = [*flags(card), f"-ccbin={host_compiler}", f"-L{nvcc.parents[1] / 'lib'}"]
    toolchain = [tool_version(nvcc), tool_version(host_compiler)]
    toolchain += [os.environ.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND")]
    report = ""

    def compile(output: Path) -> None:
        nonlocal report
        try:
            report = run_compiler([nvcc, *options, "-I", CUDA_HEADERS, source, "-o", output])
        except BuildError as error:
            for symptom, mend in _TOOLCHAIN_FAULTS.items():
                if symptom in str(error):
                    raise ToolchainError(f"{mend}\n\n{error}") from None
            raise

    label = f"{source.name} for sm_{card.capability}"
    library = cached_build(label, inputs_of(source), [*options, *toolchain], compile)
    if report:
        library.with_suffix(".txt").write_text(report)
    return library


def resource_report(source: Path, card: Card) -> str:
    """ptxas's account of each kernel in `source`: registers, shared memory, spills."""
    return build(source, card).with_suffix(".txt").read_text()
