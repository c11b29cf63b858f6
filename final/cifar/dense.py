"""The fully connected layers. Their products are cuBLAS's, through torch.mm; the rest is ours."""

import torch

from final.cifar import kernels
from final.cifar.blocks import Flow
from final.cifar.fork import Fork
from final.cifar.reference import DROPOUT, SLOPE


class Linear:
    """product = x weight^T. The kernel that follows adds the bias, and finds its gradient."""

    def __init__(self, x: Flow, weight: Flow, bias: Flow) -> None:
        self.x, self.weight, self.bias = x, weight, bias
        self.product = Flow.zeros((len(x.value), len(weight.value)), x.value.device)

    def forward(self) -> None:
        torch.mm(self.x.value, self.weight.value.T, out=self.product.value)

    def backward(self, fork: Fork) -> None:
        with fork.aside():
            torch.mm(self.product.gradient.T, self.x.value, out=self.weight.gradient)
        torch.mm(self.product.gradient, self.weight.value, out=self.x.gradient)


class Hidden:
    """A linear layer, LeakyReLU and dropout. `seed` and the counter `steps` decide the mask."""

    def __init__(self, linear: Linear, seed: int, steps: torch.Tensor) -> None:
        self.linear, self.draw = linear, (seed, steps)
        self._shape = tuple(linear.product.value.shape)
        self.out = Flow.zeros(self._shape, steps.device)

    def forward(self, training: bool) -> None:
        self.linear.forward()
        dropout = (DROPOUT if training else 0.0, *self.draw)
        product, bias = self.linear.product.value, self.linear.bias.value
        kernels.activate(product, bias, SLOPE, dropout, self.out.value, *self._shape)

    def backward(self, fork: Fork) -> None:
        out, dropout = self.out, (DROPOUT, *self.draw)
        gradients = self.linear.product.gradient, self.linear.bias.gradient
        kernels.activate_backward(out.gradient, out.value, SLOPE, dropout, *gradients, *self._shape)
        self.linear.backward(fork)
