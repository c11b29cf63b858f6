"""Finds cuDNN, turns its status codes into errors, and holds its handles and workspace."""

import ctypes
import functools
import weakref
from dataclasses import dataclass

import torch

from utils.build.errors import LaunchError, ToolchainError

MAJOR_VERSION = 9
WORKSPACE_BYTES = 64 << 20  # for each lane; an algorithm that wants more is passed over
DATA_TYPES = {torch.float32: 0, torch.float16: 2}  # cudnnDataType_t


class CudnnError(LaunchError):
    """cuDNN refused a call. The message holds its reason."""


@functools.cache
def library() -> ctypes.CDLL:
    version = torch.backends.cudnn.version()  # which also makes PyTorch load it
    mend = "Install a CUDA build of PyTorch from pip, or use the 'torch' back end."
    if version is None or version // 10_000 != MAJOR_VERSION:
        raise ToolchainError(f"This needs cuDNN {MAJOR_VERSION}; PyTorch has {version}. {mend}")
    try:
        return ctypes.CDLL(f"libcudnn.so.{MAJOR_VERSION}")
    except OSError as error:
        raise ToolchainError(f"Cannot open PyTorch's cuDNN: {error}. {mend}") from None


def call(function: str, *arguments: object) -> None:
    """Calls `function`. A tensor goes as its address, a float as a double, None as null."""
    cudnn = library()
    if status := getattr(cudnn, function)(*map(_as_c, arguments)):
        reason = ctypes.create_string_buffer(1024)
        cudnn.cudnnGetLastErrorString(reason, ctypes.c_size_t(len(reason)))
        cudnn.cudnnGetErrorString.restype = ctypes.c_char_p
        name = cudnn.cudnnGetErrorString(status).decode()
        raise CudnnError(f"{function}: {name}. {reason.value.decode(errors='replace')}".strip())


def _as_c(argument: object) -> object:
    if isinstance(argument, torch.Tensor):
        return ctypes.c_void_p(argument.data_ptr())
    return ctypes.c_double(argument) if isinstance(argument, float) else argument


class Owned:
    """An object inside cuDNN that is destroyed along with this one."""

    def __init__(self, create: str, destroy: str, *arguments: int) -> None:
        self._as_parameter_ = self.pointer = ctypes.c_void_p()  # what ctypes passes for `self`
        call(create, *arguments, ctypes.byref(self.pointer))
        weakref.finalize(self, call, destroy, self.pointer).atexit = False


@dataclass(frozen=True)
class Lane:
    """A handle and a stretch of workspace. Calls that may overlap need different lanes."""

    handle: ctypes.c_void_p
    workspace: torch.Tensor

    def run(self, function: str, *arguments: object) -> None:
        """Queues a call that takes the handle first, on PyTorch's current stream."""
        stream = torch.cuda.current_stream(self.workspace.device).cuda_stream
        call("cudnnSetStream", self.handle, ctypes.c_void_p(stream))
        call(function, self.handle, *arguments)


def new_lanes(device: torch.device, count: int) -> list[Lane]:
    """Lanes that share out one workspace. cuDNN allocates nothing once it has been given this."""
    workspace = torch.empty(count, WORKSPACE_BYTES, dtype=torch.uint8, device=device)
    return [Lane(_handle(workspace.device, lane), workspace[lane]) for lane in range(count)]


@functools.cache
def _handle(device: torch.device, lane: int) -> ctypes.c_void_p:
    # Kept for good: destroying a handle waits for the card, which would break a graph's capture.
    handle = ctypes.c_void_p()
    with torch.cuda.device(device):
        call("cudnnCreate", ctypes.byref(handle))
    return handle
