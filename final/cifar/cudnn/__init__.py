"""cuDNN's C API, called through ctypes in the copy of the library that PyTorch has loaded."""

from final.cifar.cudnn.convolution import Convolution, Pass
from final.cifar.cudnn.layers import BatchNorm, MaxPool
from final.cifar.cudnn.library import CudnnError, Lane, new_lanes

__all__ = ["BatchNorm", "Convolution", "CudnnError", "Lane", "MaxPool", "Pass", "new_lanes"]
