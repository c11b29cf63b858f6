"""Turns a case into something to run: seeded inputs, our kernel, its reference and its peers."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import phase1_baseline
import phase5_complete
from kernel_ladder.evaluation.cases_file import Case
from utils.checking import Mismatch, compare, expected, run_guarded
from utils.emulator import TooLarge
from utils.timing import Work
from utils.timing.benchmark import Workload

_SCORES_AT_ONCE = 2**27  # 1 GiB in FP64
# Drawing more would take long, or all of a laptop's memory, before the emulator could refuse.
_MOST_EMULATED_ELEMENTS = 2**24
_SWIGLU_TOLERANCE = 1e-2
_DEFAULT_DTYPES = {"attention": "float16", "swiglu": "float32"}


@dataclass(frozen=True)
class Problem:
    workload: Workload
    operator: Callable[..., torch.Tensor]
    inputs: list[torch.Tensor]
    verify: Callable[[torch.Tensor], float]  # returns the error, or raises `Mismatch`
    peers: Callable[[], dict[str, Work]]

    def run(self) -> torch.Tensor:
        return self.operator(*self.inputs)

    def check(self) -> float:
        return self.verify(run_guarded(self.operator, *self.inputs))


@dataclass(frozen=True)
class Setup:
    """What all the cases of one command have in common."""

    operator: str
    device: torch.device
    dtype_name: str | None = None
    rung: str | None = None

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, self.dtype_name or _DEFAULT_DTYPES[self.operator])

    def pose(self, case: Case) -> Problem:
        return {"attention": _attention, "swiglu": _swiglu}[self.operator](self, case)

    def draw(self, case: Case, *shapes: tuple[int, ...]) -> list[torch.Tensor]:
        elements = sum(map(math.prod, shapes))
        if self.device.type == "cpu" and elements > _MOST_EMULATED_ELEMENTS:
            raise TooLarge(
                f"With {elements:,} input elements this case needs a GPU. "
                "The emulator suits sizes of up to a few hundred."
            )
        generator = torch.Generator(self.device).manual_seed(case.values["seed"])
        normal = partial(torch.randn, generator=generator, device=self.device, dtype=self.dtype)
        return [normal(shape) for shape in shapes]


def _attention(setup: Setup, case: Case) -> Problem:
    b, h, n, d = (case.values[key] for key in ("batch_size", "num_heads", "seq_len", "head_dim"))
    causal = bool(case.values["causal"])
    inputs = q, k, v = setup.draw(case, *[(b, h, n, d)] * 3)

    def verify(output: torch.Tensor) -> float:
        exact, plain = expected(_attention_in_blocks, q, k, v, is_causal=causal)
        return compare(output, exact, plain, reduction=n).error

    def sdpa(backend: SDPBackend) -> torch.Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(q, k, v, is_causal=causal)

    def peers() -> dict[str, Work]:
        pinned: dict[str, Work] = {
            "cuDNN": partial(sdpa, SDPBackend.CUDNN_ATTENTION),
            "FlashAttention-2": partial(sdpa, SDPBackend.FLASH_ATTENTION),
        }
        working = {name: call for name, call in pinned.items() if _takes_the_case(call)}
        return working or {"SDPA": partial(scaled_dot_product_attention, q, k, v, is_causal=causal)}

    shape = {"B": b, "H": h, "N": n, "D": d} | ({"causal": 1} if causal else {})
    flops = 4 * b * h * n * n * d // (2 if causal else 1)
    workload = Workload("attention", shape, setup.dtype, setup.device, flops, 4 * q.nbytes)
    operator = partial(phase5_complete.attention, is_causal=causal, rung=setup.rung)
    return Problem(workload, operator, inputs, verify, peers)


def _attention_in_blocks(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, is_causal: bool
) -> torch.Tensor:
    """The reference, a few queries at a time: a long case's scores would fill any card."""
    positions = torch.arange(k.shape[2], device=k.device)
    rows = max(1, _SCORES_AT_ONCE // k.shape[:3].numel())
    blocks = [
        phase1_baseline.attention(block, k, v, at[:, None] >= positions if is_causal else None)
        for block, at in zip(q.split(rows, dim=2), positions.split(rows), strict=True)
    ]
    return torch.cat(blocks, dim=2)


def _takes_the_case(peer: Work) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            peer()
    except RuntimeError:
        return False
    return True


def _swiglu(setup: Setup, case: Case) -> Problem:
    b, s, k, n = (case.values[key] for key in ("batch_size", "seq", "in_features", "hidden_size"))
    inputs = x, w, v, gate_bias, up_bias = setup.draw(case, (b, s, k), (k, n), (k, n), (n,), (n,))

    def verify(output: torch.Tensor) -> float:
        exact, plain = expected(phase1_baseline.swiglu, *inputs)
        # Two sums of k terms are multiplied, so their errors add up.
        error = compare(output, exact, plain, reduction=4 * k).error
        # In millions of elements PyTorch's own FP32 misses a few, so its value is right as well.
        within = partial(output.double().isclose, rtol=_SWIGLU_TOLERANCE, atol=_SWIGLU_TOLERANCE)
        close = within(exact) | within(plain.double())
        if setup.dtype == torch.float32 and not close.all():
            raise Mismatch(
                f"{int((~close).sum())} of {close.numel()} elements differ from both FP64 and "
                f"PyTorch by more than rtol = atol = {_SWIGLU_TOLERANCE}."
            )
        return error

    def peers() -> dict[str, Work]:
        return {"PyTorch": partial(phase1_baseline.swiglu, x, w, v, gate_bias, up_bias)}

    moved = sum(tensor.nbytes for tensor in inputs) + b * s * n * setup.dtype.itemsize
    shape = {"B": b, "S": s, "in": k, "hidden": n}
    workload = Workload("swiglu", shape, setup.dtype, setup.device, 4 * b * s * k * n, moved)
    operator = partial(phase5_complete.swiglu, rung=setup.rung)
    return Problem(workload, operator, inputs, verify, peers)
