"""A rung's library for the GPU, built by torch and ninja. Building and loading it needs no GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from utils.build import jit
from utils.build.errors import BuildError, ToolchainError
from utils.build.jit import PLAIN_BINDING, Recipe
from utils.build.toolkit import find_nvcc
from utils.cards import CARDS

pytestmark = pytest.mark.slow

KERNELS = """
#include <ladder/bind.cuh>

__global__ void twice_kernel(half* x, __nv_bfloat16* y, half2* z) {
  *x = *x + half(1.0f) * *x;
  *y = float(*y) * 2.0f;
  *z += *z;
}

void twice(half* x, __nv_bfloat16* y, cudaStream_t stream) {
  twice_kernel<<<1, 1, 0, stream>>>(x, y, nullptr);
}

LADDER_BIND(twice)
"""


@pytest.fixture(autouse=True)
def toolchain(tmp_path, monkeypatch):
    """nvcc, and stand-ins for the CUDA libraries of a torch that was built without them."""
    try:
        find_nvcc()
    except ToolchainError:
        pytest.skip("needs nvcc")
    monkeypatch.setenv("LADDER_CACHE", str(tmp_path / "a cache"))
    if torch.version.cuda is None:
        stream = tmp_path / "stream.cpp"
        stream.write_text('extern "C" int aoti_torch_get_current_cuda_stream() { return 1; }')
        subprocess.check_call(["c++", "-c", "-fPIC", stream, "-o", tmp_path / "stream.o"])
        (tmp_path / "libtorch_cuda.so").write_text("INPUT(stream.o)")
        (tmp_path / "libc10_cuda.so").write_text("/* nothing */")
        monkeypatch.setenv("LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)


def recipe(folder, text=KERNELS):
    folder.mkdir(exist_ok=True)
    (folder / "twice.cu").write_text(text)
    return Recipe(PLAIN_BINDING, folder / "twice.cu", CARDS["a100"])


@pytest.mark.parametrize("folder", ["my research", "12:30 $HOME"])
def test_a_kernel_with_the_operators_of_half_builds_in_any_folder(tmp_path, folder, monkeypatch):
    from torch.utils import cpp_extension

    own = Path(sys.executable).parent
    if sys.prefix != sys.base_prefix:  # as when the environment is not activated
        monkeypatch.setenv("PATH", os.pathsep.join(p for p in os.get_exec_path() if Path(p) != own))
    monkeypatch.setenv("CXX", "ccache g++ -m64")
    before = cpp_extension.CUDA_HOME, cpp_extension.TORCH_LIB_PATH, dict(os.environ)
    library = recipe(tmp_path / folder).build()

    assert (cpp_extension.CUDA_HOME, cpp_extension.TORCH_LIB_PATH, dict(os.environ)) == before
    assert "binding.cpp" in library.with_name("build.ninja").read_text()
    assert torch._C._dispatch_has_kernel_for_dispatch_key(f"{library.stem}::launch", "CUDA")
    assert b"libcudart.so" not in library.read_bytes(), "PyPI's toolkit has no such library"


def test_a_compile_error_comes_in_the_compilers_words_every_time(tmp_path):
    broken = recipe(tmp_path, KERNELS.replace("*z += *z", "undeclared"))
    for _ in range(2):
        with pytest.raises(BuildError, match=r"(?s)twice\.cu\(7\).*undeclared") as raised:
            broken.build()
        assert "ninja" not in str(raised.value) and "-isystem" not in str(raised.value)
    assert broken.find() is None


def test_a_missing_ninja_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ninja", None)
    with pytest.raises(ToolchainError, match="pip install ninja"):
        jit.find_ninja()
