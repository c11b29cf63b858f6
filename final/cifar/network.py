"""The network as a row of layers over buffers that are allocated once. There is no autograd."""

from dataclasses import dataclass
from itertools import pairwise

import torch

from final.cifar import cudnn, kernels
from final.cifar.blocks import Block, CudnnTail, Flow, FusedTail
from final.cifar.dense import Hidden, Linear
from final.cifar.engine import Tensors
from final.cifar.fork import Fork
from final.cifar.parameters import FlatGroup, NormParameters, Part
from final.cifar.reference import CHANNELS, CLASSES, COLOURS, FEATURE_SIDE, HIDDEN, SIDE


@dataclass(frozen=True)
class Design:
    """One way to run the step."""

    tail: type[CudnnTail | FusedTail]
    layout: torch.memory_format = torch.channels_last
    input_channels: int = 8  # tensor cores want 16 bytes a pixel; the extra channels are zero
    forked: bool = True  # weight gradients run on a second stream
    graphed: bool = True


# Fastest first.
RUNGS = {
    "cudnn_conv_fused_norm": Design(FusedTail),
    "cudnn_nhwc": Design(CudnnTail),
    "cudnn_nchw": Design(CudnnTail, torch.contiguous_format, COLOURS),
}
DEFAULT_RUNG = next(iter(RUNGS))


class Network:
    """Reads `images`, and leaves the logits, less their bias, in `output.product`.

    The convolutions' biases are held but never added: BatchNorm would subtract them again, and
    their gradient is zero. The running means here are therefore the reference's less those biases.
    """

    def __init__(self, design: Design, batch: int, seed: int, steps: torch.Tensor) -> None:
        device = steps.device
        on_gpu = device.type == "cuda"
        self.filters, self.matrices, self.vectors = self.groups = _new_groups(design, device)
        self.running = torch.zeros(len(CHANNELS), 2, max(CHANNELS), device=device)
        self.fork = Fork(design.forked and on_gpu)
        main, forked = cudnn.new_lanes(device, 2) if on_gpu else (None, None)
        lanes = (main, forked) if main and forked else None

        x = Flow.zeros((batch, design.input_channels, SIDE, SIDE), device, design.layout)
        self.images = x.value
        self.blocks: list[Block] = []
        self.norms: list[NormParameters] = []
        for number, channels in enumerate(CHANNELS, start=1):
            side = x.value.shape[-1]
            z = Flow.zeros((batch, channels, side, side), device, design.layout)
            out = Flow.zeros((batch, channels, side // 2, side // 2), device, design.layout)
            weight, bias = self._flow(f"norm{number}.weight"), self._flow(f"norm{number}.bias")
            running = self.running[number - 1, :, :channels]
            norm = NormParameters(
                weight.value, bias.value, weight.gradient, bias.gradient, *running
            )
            tail = design.tail(z, out, norm, main)
            self.blocks.append(
                Block(x, self._flow(f"conv{number}.weight"), tail, lanes, number == 1)
            )
            self.norms.append(norm)
            x = out

        self.hidden: list[Hidden] = []
        for number in range(1, len(HIDDEN) + 1):
            own_seed = (seed * len(HIDDEN) + number) % 2**32
            self.hidden.append(Hidden(self._linear(x, number), own_seed, steps))
            x = self.hidden[-1].out
        self.output = self._linear(x, len(HIDDEN) + 1)

    def forward(self, training: bool) -> None:
        for block in self.blocks:
            block.forward(training)
        for layer in self.hidden:
            layer.forward(training)
        self.output.forward()

    def backward_dense(self) -> None:
        """From `output.product.gradient` back to the last block's output."""
        self.output.backward(self.fork)
        for layer in reversed(self.hidden):
            layer.backward(self.fork)

    def backward_blocks(self) -> None:
        for block in reversed(self.blocks):
            block.backward(self.fork)

    def read(self, part: Part) -> Tensors:
        """Copies on the CPU, in FP32, with the reference's names and shapes."""
        copies = {}
        for name, view in self._unpadded(part).items():
            copy = view.to("cpu", torch.float32, copy=True, memory_format=torch.contiguous_format)
            copies[name] = copy.flatten(1) if name == "fc1.weight" else copy
        return copies

    def write(self, part: Part, tensors: Tensors) -> None:
        for name, view in self._unpadded(part).items():
            view.copy_(tensors[name].reshape(view.shape))
        for group in self.groups:
            if part == "master" and group.rounded is not None:
                group.rounded.copy_(group.master)

    def _unpadded(self, part: Part) -> Tensors:
        views = {name: group.view(name, part) for group in self.groups for name in group.shapes}
        views["conv1.weight"] = views["conv1.weight"][:, :COLOURS]
        views["fc3.weight"] = views["fc3.weight"][:CLASSES]
        return views

    def _flow(self, name: str) -> Flow:
        group = next(group for group in self.groups if name in group.shapes)
        value: Part = "master" if group.rounded is None else "rounded"
        return Flow(group.view(name, value), group.view(name, "gradient"))

    def _linear(self, x: Flow, number: int) -> Linear:
        weight, bias = self._flow(f"fc{number}.weight"), self._flow(f"fc{number}.bias")
        return Linear(_as_stored_rows(x), _as_stored_rows(weight), bias)


def _new_groups(design: Design, device: torch.device) -> tuple[FlatGroup, FlatGroup, FlatGroup]:
    filters: dict[str, tuple[int, ...]] = {}
    vectors: dict[str, tuple[int, ...]] = {}
    for number, (inputs, outputs) in enumerate(pairwise((design.input_channels, *CHANNELS)), 1):
        filters[f"conv{number}.weight"] = (outputs, inputs, 3, 3)
        for name in (f"conv{number}.bias", f"norm{number}.weight", f"norm{number}.bias"):
            vectors[name] = (outputs,)
    vectors |= {f"fc{number}.bias": (size,) for number, size in enumerate((*HIDDEN, CLASSES), 1)}
    matrices = {
        # Stored like the features that it meets, so that flattening them moves nothing.
        "fc1.weight": (HIDDEN[0], CHANNELS[-1], FEATURE_SIDE, FEATURE_SIDE),
        "fc2.weight": (HIDDEN[1], HIDDEN[0]),
        "fc3.weight": (kernels.LOGIT_COLUMNS, HIDDEN[1]),
    }
    return (
        FlatGroup(filters, torch.float16, design.layout, device),
        FlatGroup(matrices, torch.float16, design.layout, device),
        FlatGroup(vectors, torch.float32, design.layout, device),
    )


def _as_stored_rows(flow: Flow) -> Flow:
    """Each item as one row, in the order in which its elements lie in memory."""
    rows, columns = len(flow.value), flow.value[0].numel()
    return Flow(*(t.as_strided((rows, columns), (columns, 1)) for t in (flow.value, flow.gradient)))
