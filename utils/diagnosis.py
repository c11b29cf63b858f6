"""Turns a wrong result into a message: where it is wrong, and what that pattern usually means."""

import torch


def describe_mismatch(
    result: torch.Tensor, exact: torch.Tensor, bound: torch.Tensor, wrong: torch.Tensor
) -> str:
    result = result.double()
    excess = ((result - exact).abs() / bound).nan_to_num(nan=torch.inf)
    worst = tuple(int(index) for index in torch.unravel_index(excess.argmax(), excess.shape))
    lines = [
        f"{int(wrong.sum())} of {wrong.numel()} elements are wrong, in shape {list(wrong.shape)}.",
        f"The worst is at {list(worst)}: got {result[worst]:.7g}, "
        f"expected {exact[worst]:.7g} within {bound[worst]:.2g}.",
    ]
    causes = (_cause_from_values(result, exact, wrong), _cause_from_positions(wrong))
    return "\n".join(lines + [f"Likely cause: {cause}" for cause in causes if cause])


def _cause_from_values(
    result: torch.Tensor, exact: torch.Tensor, wrong: torch.Tensor
) -> str | None:
    if result.isnan().all():
        return "everything is NaN. Outputs start as NaN, so the kernel may have written nothing."
    if not result.isfinite().all():
        return (
            "NaN or inf means an element that was never written, an exp() that overflowed "
            "(subtract the maximum first), or (-inf) - (-inf) in a masked row."
        )
    if not result[wrong].any():
        return "the wrong elements are all zero, so their sums were never added up or stored."
    factor = (result * exact).sum() / exact.square().sum()
    if (result - factor * exact).norm() < 0.05 * (result - exact).norm():
        return f"everything is {factor:.4g} times too large, so a scale or a divisor is off."
    return None


def _cause_from_positions(wrong: torch.Tensor) -> str | None:
    for axis in range(wrong.dim()):
        size = wrong.shape[axis]
        bad = wrong.movedim(axis, 0).reshape(size, -1).any(dim=1)
        first = int(bad.nonzero()[0])
        if first == 0 or not bad[first:].all() or wrong.sum() < 4:
            continue
        where = f"along axis {axis}, only indices {first} to {size - 1} are wrong"
        if first % 8 == 0:
            return f"{where}: the last tile. Round the grid up, and check the bounds of the tail."
        if first == 1:
            return f"{where}: the first is right, so the offset to the others is off."
    return None
