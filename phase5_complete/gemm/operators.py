"""`linear`: a matrix product with the bias, an activation and a residual in its epilogue."""

from collections.abc import Callable
from pathlib import Path

import torch

from phase5_complete.gemm import tiles
from phase5_complete.gemm.layout import aligned, as_matrix, padded, padded_if_given, trimmed
from utils.build.launcher import Launcher
from utils.cards import AMPERE, HOPPER, card_of
from utils.operators import operator
from utils.operators.rungs import Rung, choose
from utils.operators.tensors import FLOATS, HALVES, new_output, require_shape, require_tensors

HERE = Path(__file__).parent
ACTIVATIONS = (None, "gelu", "gelu_tanh", "swish")  # in the order of activate.cuh's Activation

CUDA_CORES = Launcher(HERE / "gemm_cuda_cores.cu")
WMMA = Launcher(HERE / "gemm_wmma.cu")
WGMMA = Launcher(HERE / "gemm_wgmma.cu", capability=HOPPER)
SPLIT_K = Launcher(HERE / "gemm_split_k.cu", capability=HOPPER)

Epilogue = tuple[torch.Tensor | None, torch.Tensor | None, int]  # bias, residual, activation
Gemm = Callable[[torch.Tensor, torch.Tensor, torch.Tensor, Epilogue, int, int, int], None]


def needs_tensor_core_dtype(x: torch.Tensor, *others: object) -> str | None:
    """Why the tensor cores of x's card cannot multiply x, or None if they can."""
    if x.dtype not in HALVES:
        return "takes float16 or bfloat16"
    if x.dtype == torch.bfloat16 and card_of(x.device).capability < AMPERE:
        return f"takes bfloat16 only from sm_{AMPERE} on"
    return None


def _with_tile(
    launcher: Launcher, tile_for: Callable[[int, int, int, int], tuple[int, ...]]
) -> Gemm:
    def run(
        x: torch.Tensor,
        weight: torch.Tensor,
        out: torch.Tensor,
        epilogue: Epilogue,
        m: int,
        n: int,
        k: int,
    ) -> None:
        tile = tile_for(m, n, k, card_of(x.device).multiprocessors)
        launcher(x, weight, out, epilogue, m, n, k, tile)

    return run


RUNGS: tuple[Rung[Gemm], ...] = (
    Rung("split_k", _with_tile(SPLIT_K, tiles.split_tile), (SPLIT_K,), needs_tensor_core_dtype),
    Rung("wgmma", _with_tile(WGMMA, tiles.persistent_tile), (WGMMA,), needs_tensor_core_dtype),
    Rung("wmma", WMMA, (WMMA,), needs_tensor_core_dtype),
    Rung("cuda_cores", CUDA_CORES, (CUDA_CORES,)),
)
_UNSPLIT_RUNGS = tuple(rung for rung in RUNGS if rung.name != "split_k")


def rung_for(x: torch.Tensor, weight: torch.Tensor, name: str | None = None) -> Rung[Gemm]:
    """The rung that `linear(x, weight, rung=name)` runs."""
    n, k = weight.shape
    split = tiles.should_split(x.shape[:-1].numel(), n, k, card_of(x.device).multiprocessors)
    return choose(RUNGS if split or name else _UNSPLIT_RUNGS, name, x.device, x)


def require_linear_layer(
    name: str, weight: torch.Tensor, bias_name: str, bias: torch.Tensor | None, in_features: int
) -> None:
    """`weight` is [out, in_features], and `bias` is [out] or None."""
    if weight is None:
        raise TypeError(f"{name} must be a tensor, not None.")
    if weight.dim() != 2 or weight.shape[1] != in_features:
        raise ValueError(f"{name} must be [out, {in_features}], not {list(weight.shape)}.")
    require_shape(bias_name, bias, weight.shape[:1])


def require_features(x: torch.Tensor) -> int:
    if x.dim() == 0:
        raise ValueError("x must be [..., features], not a scalar.")
    return x.shape[-1]


def linear(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    *,
    activation: str | None = None,
    residual: torch.Tensor | None = None,
    rung: str | None = None,
) -> torch.Tensor:
    """activation(x weight^T + bias) + residual, for x [..., in] and weight [out, in].

    Sums are FP32 in every dtype. Any sizes work; an `in` or `out` that is no multiple of 8 costs a
    padded copy of the operands.
    """
    require_tensors(FLOATS, x=x, weight=weight, bias=bias, residual=residual)
    require_linear_layer("weight", weight, "bias", bias, require_features(x))
    require_shape("residual", residual, (*x.shape[:-1], weight.shape[0]))
    if activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {list(ACTIVATIONS)}, not {activation!r}.")
    return _linear(x, weight, bias, residual, ACTIVATIONS.index(activation), rung)


def _fake(x: torch.Tensor, weight: torch.Tensor, *others: object) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[0]))


@operator("phase5_complete::linear", _fake)
def _linear(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    residual: torch.Tensor | None,
    activation: int,
    rung: str | None,
) -> torch.Tensor:
    chosen = rung_for(x, weight, rung)
    rows = as_matrix(x)
    m, n, k = len(rows), aligned(weight.shape[0]), aligned(weight.shape[1])
    out = new_output((m, n), x)
    if m > 0:
        residual = None if residual is None else padded(as_matrix(residual), m, n)
        epilogue = (padded_if_given(bias, n), residual, activation)
        chosen.run(padded(rows, m, k), padded(weight, n, k), out, epilogue, m, n, k)
    return trimmed(out, *x.shape[:-1], weight.shape[0])
