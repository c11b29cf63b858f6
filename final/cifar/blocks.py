"""Convolution, BatchNorm, LeakyReLU and pooling, forward and backward, over fixed buffers.

x -> convolution -> z -> BatchNorm, LeakyReLU, pooling -> out, and back from d_out by dz to dx
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch.nn.grad import conv2d_input, conv2d_weight

from final.cifar import cudnn, kernels
from final.cifar.fork import Fork
from final.cifar.parameters import NormParameters
from final.cifar.reference import NORM_EPSILON, NORM_MOMENTUM, SLOPE


@dataclass(frozen=True)
class Flow:
    """A layer's output or its weight, and the loss's gradient with respect to it."""

    value: torch.Tensor
    gradient: torch.Tensor

    @staticmethod
    def zeros(
        shape: tuple[int, ...],
        device: torch.device,
        layout: torch.memory_format = torch.contiguous_format,
    ) -> "Flow":
        value = torch.empty(shape, dtype=torch.float16, device=device, memory_format=layout)
        return Flow(value.zero_(), torch.zeros_like(value))


class CudnnTail:
    """From z to out with cuDNN's BatchNorm and pooling.

    LeakyReLU keeps the order of its inputs, so it may follow the pooling, on a quarter of the data.
    """

    def __init__(self, z: Flow, out: Flow, norm: NormParameters, lane: cudnn.Lane | None) -> None:
        assert lane is not None
        self.z, self.out = z, out
        self.normed = Flow(torch.zeros_like(z.value), torch.zeros_like(z.value))
        self._pooled = Flow(torch.zeros_like(out.value), torch.zeros_like(out.value))
        self._norm = cudnn.BatchNorm(lane, z.value, norm)
        self._pool = cudnn.MaxPool(lane, self.normed.value, self._pooled.value)

    def forward(self, training: bool) -> None:
        (self._norm.forward if training else self._norm.infer)(self.z.value, self.normed.value)
        self._pool.forward()
        pooled = self._pooled.value
        kernels.leaky_relu(pooled, pooled, SLOPE, self.out.value, pooled.numel())

    def backward(self) -> None:
        pooled, d_pooled = self._pooled.value, self._pooled.gradient
        kernels.leaky_relu(self.out.gradient, pooled, SLOPE, d_pooled, pooled.numel())
        self._pool.backward(d_pooled, self.normed.gradient)
        self._norm.backward(self.z.value, self.normed.gradient, self.z.gradient)


class FusedTail:
    """From z to out with our own kernels, which store nothing else of z's size."""

    def __init__(self, z: Flow, out: Flow, norm: NormParameters, lane: cudnn.Lane | None) -> None:
        self.z, self.out, self._norm = z, out, norm
        self._winners = torch.zeros_like(out.value)
        self._parts = kernels.new_parts(len(norm.weight), norm.weight.device)
        self._of_batch = torch.zeros_like(norm.weight), torch.zeros_like(norm.weight)

    def forward(self, training: bool) -> None:
        norm = self._norm
        running = norm.running_mean, norm.running_variance
        if training:
            moving = (*running, NORM_MOMENTUM)
            kernels.batch_statistics(self.z.value, self._parts, *self._of_batch, moving)
        statistics = self._of_batch if training else running
        applied = (*statistics, norm.weight, norm.bias, NORM_EPSILON)
        kernels.norm_pool(self.z.value, applied, SLOPE, self.out.value, self._winners)

    def backward(self) -> None:
        norm = self._norm
        kernels.norm_pool_backward(
            self.z.value,
            (self.out.gradient, self._winners, SLOPE),
            (*self._of_batch, norm.weight, norm.bias, NORM_EPSILON),
            *(self._parts, norm.d_weight, norm.d_bias, self.z.gradient),
        )


class Block:
    """`lanes` are the main stream's and the forked one's. The emulator has none, and no cuDNN."""

    def __init__(
        self,
        x: Flow,
        weight: Flow,
        tail: CudnnTail | FusedTail,
        lanes: tuple[cudnn.Lane, cudnn.Lane] | None,
        is_first: bool,
    ) -> None:
        self.tail, z = tail, tail.z
        main, forked = lanes or (None, None)
        # Nothing needs the images' gradient, so the first block has nothing to overlap with.
        passes: dict[cudnn.Pass, tuple[cudnn.Lane | None, torch.Tensor, torch.Tensor, torch.Tensor]]
        passes = {
            "FORWARD": (main, x.value, weight.value, z.value),
            "BACKWARD_FILTER": (main if is_first else forked, x.value, weight.gradient, z.gradient),
        }
        if not is_first:
            passes["BACKWARD_DATA"] = (main, x.gradient, weight.value, z.gradient)
        self.passes: dict[cudnn.Pass, Callable[[], object]] = {
            pass_: cudnn.Convolution(lane, pass_, *tensors)
            if lane
            else functools.partial(convolve_with_pytorch, pass_, *tensors)
            for pass_, (lane, *tensors) in passes.items()
        }

    def forward(self, training: bool) -> None:
        self.passes["FORWARD"]()
        self.tail.forward(training)

    def backward(self, fork: Fork) -> None:
        self.tail.backward()
        if "BACKWARD_DATA" in self.passes:
            with fork.aside():
                self.passes["BACKWARD_FILTER"]()
            self.passes["BACKWARD_DATA"]()
        else:
            self.passes["BACKWARD_FILTER"]()


def convolve_with_pytorch(
    pass_: cudnn.Pass, x: torch.Tensor, w: torch.Tensor, y: torch.Tensor
) -> None:
    """What `cudnn.Convolution` does. It stands in for cuDNN on the emulator."""
    if pass_ == "FORWARD":
        y.copy_(F.conv2d(x.float(), w.float(), padding=1))
    elif pass_ == "BACKWARD_DATA":
        x.copy_(conv2d_input(x.shape, w.float(), y.float(), padding=1))
    else:
        w.copy_(conv2d_weight(x.float(), w.shape, y.float(), padding=1))
