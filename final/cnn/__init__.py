"""An elective: one MNIST network on PyTorch, on CUDA and on Triton."""

from final.cnn.model import MnistCnn

__all__ = ["MnistCnn"]
