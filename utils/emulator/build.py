"""Builds the runtime, once, and each `.cu` file against it, with the host's C++ compiler."""

from __future__ import annotations

import dataclasses
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from utils.build.cache import CUDA_HEADERS, cached_build, run_compiler, source_closure, tool_version
from utils.build.errors import ToolchainError
from utils.emulator.rewrite import rewrite

HERE = Path(__file__).resolve().parent
INCLUDE = HERE / "include"
ON_MACOS = sys.platform == "darwin"

_COMMON_FLAGS = [
    "-std=c++17",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",
    "-ffp-contract=off",  # the same numbers on every CPU
    "-U_FORTIFY_SOURCE",  # its longjmp refuses to leave a fiber's stack
]
_RUNTIME_FLAGS = ["-O3", "-fno-stack-protector", "-fno-semantic-interposition"]
_KERNEL_FLAGS = [
    "-DLADDER_ARCH=80",
    "-gdwarf-4",
    "-g1",
    "-w",
    "-Wno-narrowing",
    "-fwrapv",
    "-fno-math-errno",
    "-fno-threadsafe-statics",
    "-fsanitize=thread,integer-divide-by-zero",
]
# Both sets keep one hook call for each access in the source, at its full width.
_GCC_FLAGS = [
    "-O1",
    "-fno-tree-sra",
    "-fno-thread-jumps",
    "-fno-plt",
    "-fno-gnu-unique",
    "-ftrack-macro-expansion=0",
    "-fsanitize=bounds-strict",
    "-fno-sanitize-recover=all",
    "--param=tsan-instrument-func-entry-exit=0",
    "--param=tsan-distinguish-volatile=1",
]
_CLANG_FLAGS = [
    "-O0",
    "-fsanitize=array-bounds,alignment",
    "-fno-sanitize-recover=array-bounds,alignment,integer-divide-by-zero",
    "-fno-sanitize-thread-func-entry-exit",
    *["-mllvm", "-tsan-instrument-read-before-write"],
    *["-mllvm", "-tsan-distinguish-volatile"],
]


@dataclasses.dataclass(frozen=True)
class Compiler:
    path: str
    version: str

    @property
    def is_clang(self) -> bool:
        return "clang" in self.version


def find_compiler() -> Compiler:
    """$CXX, or else the first of g++ and clang++ that is installed."""
    chosen = os.environ.get("CXX")
    for name in [chosen] if chosen else ["clang++"] if ON_MACOS else ["g++", "clang++"]:
        if path := shutil.which(name):
            return Compiler(path, tool_version(path))
    if chosen:
        raise ToolchainError(f"CXX is {chosen!r}, which is not a program. Unset or correct it.")
    mend = "xcode-select --install" if ON_MACOS else "sudo apt install g++"
    raise ToolchainError(f"The emulator needs g++ or clang++, and found neither. Run: {mend}")


def project_inputs(source: Path) -> list[Path]:
    """`source` and the headers that it includes, other than the emulator's own."""
    closure = source_closure(source, [INCLUDE, CUDA_HEADERS])
    return [file for file in closure if INCLUDE not in file.parents]


def build_runtime(compiler: Compiler) -> Path:
    sources = sorted((HERE / "runtime").glob("*.cpp"))
    flags = [*_COMMON_FLAGS, *_RUNTIME_FLAGS]

    def compile_to(library: Path) -> None:
        # As one translation unit, so that the checks are inlined into the hooks.
        includes = [word for file in sources for word in ("-include", str(file))]
        whole = [*includes, "-x", "c++", os.devnull]
        run_compiler([compiler.path, *flags, "-shared", *whole, "-o", library, "-ldl", "-lpthread"])

    inputs = source_closure_of(sources)
    return cached_build("the emulator", inputs, _settings(compiler, flags), compile_to)


def source_closure_of(sources: list[Path]) -> list[Path]:
    return sorted({file for source in sources for file in source_closure(source, [])})


def build_kernels(source: Path, compiler: Compiler, runtime: Path, shared_limit: int) -> Path:
    flags = [*_COMMON_FLAGS, *_KERNEL_FLAGS, *(_CLANG_FLAGS if compiler.is_clang else _GCC_FLAGS)]
    flags.append(f"-DLADDER_SHARED_LIMIT={shared_limit}")
    search = [f"-I{INCLUDE}", f"-I{CUDA_HEADERS}", "-include", str(INCLUDE / "cuda_runtime.h")]

    def compile_to(library: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            code, compiled = Path(folder, "kernels.ii"), Path(folder, "kernels.o")
            run_compiler([compiler.path, *flags, *search, "-E", "-x", "c++", source, "-o", code])
            code.write_bytes(rewrite(code.read_bytes().decode("latin-1")).encode("latin-1"))
            run_compiler([compiler.path, *flags, "-c", code, "-o", compiled])
            # Linked without -fsanitize, so that the hooks are the runtime's.
            link = ["-Wl,--wrap=memcpy,--wrap=memset"] if compiler.is_clang and not ON_MACOS else []
            run_compiler([compiler.path, "-shared", compiled, runtime, *link, "-o", library])

    inputs = [*project_inputs(source), *sorted(INCLUDE.rglob("*.*")), HERE / "rewrite.py"]
    settings = [*_settings(compiler, flags), str(source), str(runtime)]
    return cached_build(f"{source.name} for the emulator", inputs, settings, compile_to)


def _settings(compiler: Compiler, flags: list[str]) -> list[str]:
    return [compiler.version, platform.machine(), *flags]
