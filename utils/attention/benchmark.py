"""Measures FP32 attention, whole or step by step, in the same way for phases 1 to 4."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch

from utils.attention import AttentionInputs
from utils.attention.fp32 import ThreeKernels
from utils.build.errors import BuildError, LaunchError
from utils.checking import Operator, compare, expected
from utils.emulator import KernelFault
from utils.operators.rungs import Rung
from utils.results.records import Record, Section, Target, speedups
from utils.timing.benchmark import Workload, measure


class Shape(NamedTuple):
    B: int
    H: int
    N: int
    D: int

    def __str__(self) -> str:
        return ", ".join(map(str, self))

    def draw(self, device: torch.device) -> tuple[torch.Tensor, ...]:
        """Random q, k and v."""
        return tuple(torch.randn(*self, device=device) for _ in range(3))


SHORT = Shape(8, 8, 512, 64)
LONG = Shape(4, 8, 2048, 64)
EMULATED = Shape(1, 1, 128, 64)


def shapes_for(device: torch.device) -> tuple[Shape, ...]:
    return (SHORT, LONG) if device.type == "cuda" else (EMULATED,)


def by_rung(operator: Operator, rungs: Iterable[Rung[Any]]) -> dict[str, Operator]:
    """`operator` on each rung that has been written, slowest first."""
    return {rung.name: partial(operator, rung=rung.name) for rung in [*rungs][::-1] if rung.written}


def working(
    section: Section, earlier: Mapping[str, Operator], device: torch.device
) -> dict[str, Operator]:
    """The earlier phases' rungs that build and run. A broken one must not hold up this phase."""
    usable = {}
    for name, attention in earlier.items():
        try:
            attention(*Shape(1, 1, 16, 16).draw(device))
            usable[name] = attention
        except (BuildError, LaunchError, KernelFault):
            section.notes.append(f"An earlier phase's `{name}` does not run, and is left out.")
    return usable


def measure_attention(
    shape: Shape,
    device: torch.device,
    ours: Mapping[str, Operator],
    reference: Operator,
    earlier: Mapping[str, Operator] | None = None,
) -> list[Record]:
    """`ours` beside the reference, PyTorch's own fused kernel and the `earlier` phases' rungs."""
    q, k, v = shape.draw(device)
    # A batch at a time, or the FP64 scores would not fit a small card.
    by_batch = [expected(reference, *inputs) for inputs in zip(q, k, v, strict=True)]
    exact, plain = map(torch.stack, zip(*by_batch, strict=True))
    peers = {"PyTorch": reference, "SDPA": torch.nn.functional.scaled_dot_product_attention}
    flops = 4 * q.numel() * shape.N
    return measure(
        Workload("attention", shape._asdict(), q.dtype, device, flops, 4 * q.nbytes),
        _bound(ours, q, k, v),
        _bound({**(earlier or {}), **peers}, q, k, v),
        lambda output: compare(output, exact, plain, shape.N + shape.D).error,
    )


def measure_steps(device: torch.device, ours: Mapping[str, ThreeKernels]) -> list[Record]:
    """Each of the three kernels by itself, beside PyTorch's for the same step."""
    shape = shapes_for(device)[0]
    q, k, v = shape.draw(device)
    inputs = AttentionInputs.of(q, k, v, None, False, None)
    scores = q @ k.mT * inputs.scale
    weights = scores.softmax(-1)
    product_flops = 2 * scores.numel() * shape.D

    def step(
        name: str,
        flops: int,
        run: Callable[[ThreeKernels], torch.Tensor],
        reference: Operator,
        *operands: torch.Tensor,
    ) -> list[Record]:
        exact, plain = expected(reference, *operands)
        moved = sum(tensor.nbytes for tensor in (*operands, plain))
        return measure(
            Workload(f"attention {name}", shape._asdict(), q.dtype, device, flops, moved),
            {variant: partial(run, kernels) for variant, kernels in ours.items()},
            {"PyTorch": partial(reference, *operands)},
            lambda output: compare(output, exact, plain, shape.N).error,
        )

    def scaled_product(q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
        return (q * inputs.scale) @ k.mT

    softmax = partial(torch.softmax, dim=-1)
    return [
        *step("scores", product_flops, lambda ours: ours.scores(inputs), scaled_product, q, k),
        *step("softmax", 5 * scores.numel(), lambda ours: ours.softmax(scores), softmax, scores),
        *step(
            "values", product_flops, lambda ours: ours.values(weights, v), torch.matmul, weights, v
        ),
    ]


def speed_targets(
    what: str, records: Iterable[Record], shape: Shape, ours: str, peer: str, goal: float
) -> list[Target]:
    """The target that `ours` is `goal` times as fast as `peer`, if both were timed at `shape`."""
    at_shape = (r for r in records if r.operator == "attention" and r.shape == shape._asdict())
    return [Target(f"{what} at {shape}", ratio, goal) for ratio in speedups(at_shape, ours, peer)]


def _bound(
    operators: Mapping[str, Operator], *inputs: torch.Tensor
) -> dict[str, Callable[[], torch.Tensor]]:
    return {name: partial(operator, *inputs) for name, operator in operators.items()}
