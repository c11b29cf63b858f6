"""Builds an extension's library with `torch.utils.cpp_extension.load`, which drives ninja.

`load` alone would hand back the old binary after a failed build, and wait for ever on the lock of a
killed one. So each call gets an empty folder of the cache, where `build.ninja` stays to be read.
torch is imported only to build: the grader looks builds up without it.
"""

import contextlib
import functools
import importlib.metadata
import importlib.util
import logging
import os
import re
import shlex
import shutil
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from utils.build import nvcc, toolkit
from utils.build.cache import CUDA_HEADERS, cached_build, find_build, tool_version
from utils.build.errors import BuildError, ToolchainError
from utils.build.overrides import overriding_attributes, overriding_environment
from utils.cards import Card

PLAIN_BINDING = Path(__file__).with_name("binding.cpp")

# The binding uses nothing newer than torch 2.10's stable ABI.
_BINDING_FLAGS = ["-fvisibility=hidden", "-DTORCH_TARGET_VERSION=0x020a000000000000"]
# `load` switches off the operators and conversions of __half, which a kernel may well use.
_HALF_OPERATORS_ON = [
    f"-U__CUDA_NO_{what}__"
    for what in ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS")
]
# `load` pastes two folders into build.ninja unquoted. These links to them have no space in them.
_TOOLKIT_LINK, _TORCH_LINK = "cuda-toolkit", "torch-lib"
_NINJA_SAYS = re.compile(r"^(?:\[\d+/\d+\] .*|FAILED: .*\n.*|ninja: build stopped.*)\n?", re.M)


@dataclass(frozen=True)
class Recipe:
    """A binding with one rung's kernels for a card, or else by itself, for the emulator."""

    binding: Path
    kernels: Path | None = None
    card: Card | None = None

    def build(self) -> Path:
        """The library. Its file's stem is the namespace of its operators."""
        return cached_build(*self._identity(), self._compile)

    def find(self) -> Path | None:
        """The library, if it is built already."""
        return find_build(*self._identity())

    @property
    def inputs(self) -> list[Path]:
        sources = filter(None, (self.binding, self.kernels))
        return [file for source in sources for file in nvcc.inputs_of(source)]

    def _identity(self) -> tuple[str, list[Path], list[str]]:
        settings = [_torch_version(), _cxx_version(), *self._binding_flags()]
        if self.kernels is None or self.card is None:
            folder = self.binding.resolve().parent.name
            return f"{folder}/{self.binding.name}", self.inputs, settings
        settings += [*nvcc.flags(self.card), *nvcc.toolchain()]
        return f"{self.kernels.name} for sm_{self.card.capability}", self.inputs, settings

    def _binding_flags(self) -> list[str]:
        # Or a rebuilt library would share the statics of inline functions with the one before it.
        unshared = [] if "clang" in _cxx_version() else ["-fno-gnu-unique"]
        # On a GPU the binding's microseconds show in a small call. On the emulator its build does.
        tuning = ["-DUSE_CUDA", "-O2", "-fno-plt"] if self.card else ["-O0"]
        return _BINDING_FLAGS + unshared + tuning

    def _compile(self, library: Path) -> None:
        import torch

        folder, include = library.parent, f"-I{CUDA_HEADERS}"
        (folder / _TORCH_LINK).symlink_to(Path(torch.__file__).with_name("lib"))
        sources, cuda_flags, link_flags = [self.binding], [], []
        if self.kernels and self.card:
            sources.append(self.kernels)
            cuda_flags = [include, *nvcc.flags(self.card), *_HALF_OPERATORS_ON]
            link_flags = _link_toolkit_into(folder)
        try:
            with _our_toolchain():
                from torch.utils.cpp_extension import load

                load(
                    name=library.stem,
                    sources=[_as_ninja_reads(source, folder) for source in sources],
                    extra_cflags=_quoted([include, *self._binding_flags()]),
                    extra_cuda_cflags=_quoted(cuda_flags),
                    extra_ldflags=_quoted(link_flags),
                    build_directory=str(folder),
                    is_python_module=False,
                )
        except RuntimeError as error:
            words = _NINJA_SAYS.sub("", str(error).partition(": ")[2]).strip()
            raise nvcc.blame(BuildError(f"{sources[-1].name} did not build:\n\n{words}")) from None


def find_ninja() -> Path:
    """The one on PATH, or else the `ninja` package's, whose environment need not be active."""
    path = os.get_exec_path()
    if importlib.util.find_spec("ninja"):
        path.append(importlib.import_module("ninja").BIN_DIR)
    if found := shutil.which("ninja", path=os.pathsep.join(path)):
        return Path(found)
    raise ToolchainError("ninja builds the extensions, and was not found. Run: pip install ninja")


@functools.cache
def _torch_version() -> str:
    return importlib.metadata.version("torch")


def _cxx() -> str:
    """The binding's compiler: $CXX if that names a program, or else the system's."""
    names = os.environ.get("CXX", ""), "c++", "g++", "clang++"
    if found := next(filter(shutil.which, names), None):
        return found
    raise ToolchainError("There is no C++ compiler. Install g++, or name one in CXX.")


def _cxx_version() -> str:
    return tool_version(shutil.which(_cxx()))


def _link_toolkit_into(folder: Path) -> list[str]:
    """Returns the flags that link CUDA's runtime statically, so that it need not be torch's."""
    compiler = toolkit.find_nvcc()
    (folder / _TOOLKIT_LINK).mkdir()
    (folder / _TOOLKIT_LINK / "bin").symlink_to(compiler.resolve().parent)
    # `load` asks for the shared runtime, which PyPI's toolkit lacks. This linker script answers.
    (folder / "libcudart.so").write_text("INPUT(-lcudart_static -lrt -lpthread -ldl)\n")
    home = toolkit.toolkit_home(compiler)
    search = [f"-L{path}" for path in (".", home / "lib64", home / "lib")]
    return [*search, "-Wl,--no-undefined,--exclude-libs=ALL"]


def _quoted(flags: list[str]) -> list[str]:
    """For ninja, and then for the shell."""
    return [shlex.quote(flag).replace("$", "$$") for flag in flags]


def _as_ninja_reads(source: Path, folder: Path) -> str:
    """`load` escapes only the spaces in a path, and knows CUDA only by the suffix .cu."""
    path = str(source.resolve())
    if source.suffix in (".cu", ".cpp") and not re.search(r"[$:|]", path):
        return path
    stand_in = folder / ("binding.cpp" if source.name == "binding.cpp" else "kernels.cu")
    stand_in.write_text(f'#include "{path}"\n')
    return str(stand_in)


_turn = threading.Lock()
_overrides = contextlib.ExitStack()
_builds_running = 0


@contextlib.contextmanager
def _our_toolchain() -> Iterator[None]:
    """Points `load` at the links in its folder, and at ninja, until the last build has ended."""
    global _builds_running
    with _turn:
        if _builds_running == 0:
            _override_toolchain()
        _builds_running += 1
    try:
        yield
    finally:
        with _turn:
            _builds_running -= 1
            if _builds_running == 0:
                _overrides.close()


def _override_toolchain() -> None:
    path = os.pathsep.join([*os.get_exec_path(), str(find_ninja().parent)])
    # It warns of a missing GPU, and of clang, though neither matters to the stable ABI.
    log = logging.getLogger("torch.utils.cpp_extension")
    _overrides.callback(log.setLevel, log.level)
    log.setLevel(logging.ERROR)
    from torch.utils import cpp_extension

    links = {"CUDA_HOME": _TOOLKIT_LINK, "TORCH_LIB_PATH": _TORCH_LINK}
    _overrides.enter_context(overriding_attributes(cpp_extension, get_cxx_compiler=_cxx, **links))
    _overrides.enter_context(overriding_environment(PATH=path))
