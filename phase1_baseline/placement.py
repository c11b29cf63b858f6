"""Exercise: where an FP32 kernel stands on a card's roofline, and what that predicts."""

from collections.abc import Sequence

from utils.timing.roofline import Ceilings, Cost


def ridge_point(card: Ceilings) -> float:
    # BEGIN SOLUTION roofline: The intensity, in FLOPs per byte, at which the two FP32 roofs meet.
    return card.fp32_flops / card.bytes_per_second
    # END SOLUTION


def is_memory_bound(kernel: Cost, card: Ceilings) -> bool:
    # BEGIN SOLUTION roofline: Whether memory, and not arithmetic, limits this kernel.
    return kernel.intensity < ridge_point(card)
    # END SOLUTION


def attainable_flops(kernel: Cost, card: Ceilings) -> float:
    # BEGIN SOLUTION roofline: The most FLOPs a second that this kernel can reach: the height of
    #   the roof above it.
    return min(card.fp32_flops, kernel.intensity * card.bytes_per_second)
    # END SOLUTION


def shortest_time(kernels: Sequence[Cost], card: Ceilings) -> float:
    # BEGIN SOLUTION roofline: The fewest seconds in which these kernels can run, one after
    #   another. A kernel may have no FLOPs at all: a copy, say.
    return sum(
        max(kernel.flops / card.fp32_flops, kernel.bytes / card.bytes_per_second)
        for kernel in kernels
    )
    # END SOLUTION
