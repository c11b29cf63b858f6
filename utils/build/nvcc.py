"""Builds a `.cu` file into a shared library for one card."""

import os
import shutil
from pathlib import Path

from utils.build.cache import (
    CUDA_HEADERS,
    cached_build,
    run_compiler,
    source_closure,
    tool_version,
)
from utils.build.errors import BuildError, ToolchainError
from utils.build.toolkit import explain, find_nvcc, require_toolkit_for, toolkit_home
from utils.cards import HOPPER, Card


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
    require_toolkit_for(card)
    nvcc, source = find_nvcc(), source.resolve()
    host_compiler = os.environ.get("NVCC_CCBIN") or shutil.which("g++")
    if host_compiler is None:
        raise ToolchainError("nvcc needs a host compiler. Install g++, or name one in NVCC_CCBIN.")
    # PyPI's toolkit keeps its libraries in lib/, where nvcc does not look.
    options = [*flags(card), f"-ccbin={host_compiler}", f"-L{toolkit_home(nvcc) / 'lib'}"]
    toolchain = [tool_version(nvcc), tool_version(host_compiler)]
    toolchain += [os.environ.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND")]
    report = ""

    def compile(output: Path) -> None:
        nonlocal report
        try:
            report = run_compiler([nvcc, *options, "-I", CUDA_HEADERS, source, "-o", output])
        except BuildError as error:
            if mend := explain(str(error)):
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
