"""BatchNorm and max-pooling on cuDNN's descriptor API: one C function for each pass.

The numbers here are those of cudnn_ops.h and cudnn_graph.h.
"""

import ctypes

import torch

from final.cifar.cudnn.library import DATA_TYPES, CudnnError, Lane, Owned, call
from final.cifar.parameters import NormParameters
from final.cifar.reference import NORM_EPSILON, NORM_MOMENTUM

NCHW, NHWC = 0, 1
SPATIAL, SPATIAL_PERSISTENT = 1, 2  # one mean for each channel; the second is NHWC's fast kernel
NORM_ONLY = 0  # no fused addition or activation
POOLING_MAX, PROPAGATE_NAN = 0, 1

# Every call computes alpha * result + beta * what was there.
OVERWRITE = ALPHA, BETA = ctypes.byref(ctypes.c_float(1.0)), ctypes.byref(ctypes.c_float(0.0))


def describe(tensor: torch.Tensor) -> Owned:
    """The sizes always go in the order N, C, H, W. The layout is said apart."""
    descriptor = Owned("cudnnCreateTensorDescriptor", "cudnnDestroyTensorDescriptor")
    layout = NCHW if tensor.is_contiguous() else NHWC
    call("cudnnSetTensor4dDescriptor", descriptor, layout, DATA_TYPES[tensor.dtype], *tensor.shape)
    return descriptor


class BatchNorm:
    """For tensors shaped and laid out as `like`."""

    def __init__(self, lane: Lane, like: torch.Tensor, parameters: NormParameters) -> None:
        self._lane, self._parameters = lane, parameters
        self._mode = SPATIAL if like.is_contiguous() else SPATIAL_PERSISTENT, NORM_ONLY
        self._data = data = describe(like)
        # One descriptor serves the weight, the bias and all the statistics: FP32, (1, C, 1, 1).
        self._vector = vector = describe(parameters.weight.view(1, -1, 1, 1))
        self._saved = tuple(torch.empty_like(parameters.weight) for _ in ("mean", "1 / deviation"))

        forward = self._bytes("ForwardTrainingExWorkspace", data, data, data, vector, None)
        backward = self._bytes("BackwardExWorkspace", data, data, data, None, data, vector, None)
        if max(forward, backward) > len(lane.workspace):
            raise CudnnError(f"BatchNorm of {like.shape} does not fit into the workspace.")
        # The reserve carries what cuDNN likes from the forward pass to the backward one.
        reserve = lane.workspace.new_empty(self._bytes("TrainingExReserveSpace", None, data))
        self._scratch = (
            *(lane.workspace, ctypes.c_size_t(len(lane.workspace))),
            *(reserve, ctypes.c_size_t(len(reserve))),
        )

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> None:
        norm = self._parameters
        self._lane.run(
            "cudnnBatchNormalizationForwardTrainingEx",
            *(*self._mode, *OVERWRITE),
            *(self._data, x, None, None, self._data, y),  # the Nones: a tensor to add
            *(self._vector, norm.weight, norm.bias),
            *(NORM_MOMENTUM, norm.running_mean, norm.running_variance),
            *(NORM_EPSILON, *self._saved),
            *(None, *self._scratch),  # the None: an activation
        )

    def infer(self, x: torch.Tensor, y: torch.Tensor) -> None:
        norm = self._parameters
        self._lane.run(
            "cudnnBatchNormalizationForwardInference",
            *(SPATIAL, *OVERWRITE),
            *(self._data, x, self._data, y),
            *(self._vector, norm.weight, norm.bias),
            *(norm.running_mean, norm.running_variance, NORM_EPSILON),
        )

    def backward(self, x: torch.Tensor, dy: torch.Tensor, dx: torch.Tensor) -> None:
        norm = self._parameters
        self._lane.run(
            "cudnnBatchNormalizationBackwardEx",
            *(*self._mode, *OVERWRITE, *OVERWRITE),  # for dx, and for the parameters' gradients
            *(self._data, x, None, None),  # y is needed only for a fused activation
            *(self._data, dy, None, None, self._data, dx),
            *(self._vector, norm.weight, None, norm.d_weight, norm.d_bias),
            *(NORM_EPSILON, *self._saved),
            *(None, *self._scratch),
        )

    def _bytes(self, what: str, *descriptors: Owned | None) -> int:
        size = ctypes.c_size_t()
        function = f"cudnnGetBatchNormalization{what}Size"
        call(function, self._lane.handle, *self._mode, *descriptors, ctypes.byref(size))
        return size.value


class MaxPool:
    """2 x 2 windows, from the buffer `x` to the buffer `y`."""

    def __init__(self, lane: Lane, x: torch.Tensor, y: torch.Tensor) -> None:
        self._lane = lane
        self._x, self._y = (describe(x), x), (describe(y), y)
        self._pooling = Owned("cudnnCreatePoolingDescriptor", "cudnnDestroyPoolingDescriptor")
        window, padding, stride = (2, 2), (0, 0), (2, 2)
        call(
            "cudnnSetPooling2dDescriptor",
            *(self._pooling, POOLING_MAX, PROPAGATE_NAN),
            *(*window, *padding, *stride),
        )

    def forward(self) -> None:
        self._lane.run("cudnnPoolingForward", self._pooling, ALPHA, *self._x, BETA, *self._y)

    def backward(self, dy: torch.Tensor, dx: torch.Tensor) -> None:
        """cuDNN keeps no indices: it finds each window's maximum again in `x` and `y`."""
        self._lane.run(
            "cudnnPoolingBackward",
            *(self._pooling, ALPHA, *self._y, self._y[0], dy),
            *(*self._x, BETA, self._x[0], dx),
        )
