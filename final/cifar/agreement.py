"""Holds every layer of a step, forward and backward, to the reference's layer in FP64.

Each layer of the reference is given our layer's own inputs. Otherwise one rounding that changes a
window's winner, or a sign under LeakyReLU, would show as an error in all the layers after it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F

from final.cifar import kernels
from final.cifar.blocks import CudnnTail, Flow
from final.cifar.cudnn_engine import LOSS_SCALE, CudnnEngine
from final.cifar.dense import Hidden
from final.cifar.engine import Images
from final.cifar.reference import (
    CLASSES,
    COLOURS,
    DROPOUT,
    ReferenceModel,
    normalize,
    pixel_moments,
)
from utils.checking import Mismatch

TOLERANCE = 4 * torch.finfo(torch.float16).eps

Pair = tuple[str, torch.Tensor, torch.Tensor]  # a name, ours, and the reference's


def layer_errors(engine: CudnnEngine, batch: Images) -> dict[str, float]:
    """Finds the gradients of the engine's next batch, which must be `batch`.

    Returns the relative error, in the Euclidean norm, of each output, gradient and statistic.
    """
    reference = ReferenceModel()
    reference.load_state_dict(engine.state()["model"])
    reference.to(batch.pixels.device, torch.float64)
    for name, parameter in reference.named_parameters():
        if parameter.dim() > 1:
            parameter.data = parameter.data.half().double()  # what our products read
        elif name.startswith("conv"):
            reference.get_buffer(name.replace("conv", "norm").replace("bias", "running_mean")).sub_(
                parameter.data
            )
            parameter.data.zero_()
    engine.loss_sum.zero_()
    engine.find_gradients()
    with torch.enable_grad():
        pairs = [*_block_pairs(engine, reference, batch), *_dense_pairs(engine, reference, batch)]
    gradients = engine.network.read("gradient")
    for name, parameter in reference.named_parameters():
        if parameter.grad is not None and not (name.startswith("conv") and name.endswith("bias")):
            pairs.append((f"{name} gradient", gradients[name], parameter.grad.cpu()))
    return {
        name: float((ours - exact.detach()).norm() / exact.detach().norm())
        for name, ours, exact in pairs
    }


def require_agreement(errors: dict[str, float]) -> float:
    """The largest error, unless it is more than FP16's rounding explains."""
    if wrong := [
        f"{name}: {error:.2g}" for name, error in errors.items() if not error <= TOLERANCE
    ]:
        raise Mismatch(
            f"Relative errors against the reference above {TOLERANCE:.2g}: {'; '.join(wrong)}."
        )
    return max(errors.values())


def dropout_factors(layer: Hidden) -> torch.Tensor:
    """What the layer's dropout multiplies by at this step: its output for an input of ones."""
    factors = torch.empty_like(layer.out.value)
    zeros, ones = torch.zeros_like(factors), torch.ones_like(layer.linear.bias.value)
    kernels.activate(zeros, ones, 1.0, (DROPOUT, *layer.draw), factors, *factors.shape)
    return factors


def _block_pairs(engine: CudnnEngine, reference: ReferenceModel, batch: Images) -> Iterator[Pair]:
    network = engine.network
    images = network.images[:, :COLOURS]
    yield "images", images, normalize(batch.pixels, pixel_moments(images.device).double())
    x: torch.Tensor | Flow = images
    for number, (block, ours) in enumerate(zip(network.blocks, network.norms, strict=True), 1):
        conv, norm, leaky, pool = (
            reference.get_submodule(f"{kind}{number}") for kind in ("conv", "norm", "leaky", "pool")
        )
        tail = block.tail
        yield from _both_ways(f"conv{number}", conv, x, tail.z)
        if isinstance(tail, CudnnTail):
            yield from _both_ways(f"norm{number}", norm, tail.z, tail.normed)
            yield from _both_ways(
                f"pool{number}", torch.nn.Sequential(leaky, pool), tail.normed, tail.out
            )
        else:
            layers = torch.nn.Sequential(norm, leaky, pool)
            yield from _both_ways(f"norm and pool{number}", layers, tail.z, tail.out)
        yield f"norm{number} running mean", ours.running_mean, norm.get_buffer("running_mean")
        yield (
            f"norm{number} running variance",
            ours.running_variance,
            norm.get_buffer("running_var"),
        )
        x = tail.out


def _dense_pairs(engine: CudnnEngine, reference: ReferenceModel, batch: Images) -> Iterator[Pair]:
    network = engine.network
    x = network.blocks[-1].tail.out
    for number, layer in enumerate(network.hidden, start=1):
        yield from _hidden_pairs(reference, number, x, layer)
        x = layer.out

    fc: Any = reference.get_submodule("fc3")
    padded = network.output.product
    product = Flow(padded.value[:, :CLASSES], padded.gradient[:, :CLASSES])
    yield from _both_ways("fc3", lambda x: F.linear(x, fc.weight), x, product)
    loss = Flow(engine.loss_sum, torch.full_like(engine.loss_sum, LOSS_SCALE))
    labels = batch.labels.long()
    yield from _both_ways("loss", lambda u: F.cross_entropy(u + fc.bias, labels), product, loss)


def _hidden_pairs(reference: ReferenceModel, number: int, x: Flow, layer: Hidden) -> Iterator[Pair]:
    fc: Any = reference.get_submodule(f"fc{number}")
    leaky, factors = reference.get_submodule(f"fc_leaky{number}"), dropout_factors(layer)
    product, out = layer.linear.product, layer.out
    yield from _both_ways(f"fc{number}", lambda x: F.linear(x.flatten(1), fc.weight), x, product)
    yield from _both_ways(f"dropout{number}", lambda u: leaky(u + fc.bias) * factors, product, out)


def _both_ways(
    name: str, layer: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor | Flow, y: Flow
) -> Iterator[Pair]:
    """Also leaves the gradients of the layer's parameters in the reference."""
    exact_x = (x.value if isinstance(x, Flow) else x).double().requires_grad_()
    exact_y = layer(exact_x)
    exact_y.backward(y.gradient.double())
    yield f"{name} output", y.value, exact_y
    if isinstance(x, Flow) and exact_x.grad is not None:
        yield f"{name} input gradient", x.gradient, exact_x.grad
