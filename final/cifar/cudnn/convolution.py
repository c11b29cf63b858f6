"""A convolution's three passes on cuDNN's graph API, each by the engine that measures fastest.

tensors -> operation -> graph -> heuristics -> engine configurations -> plans -> the fastest plan
"""

import contextlib
from collections.abc import Iterator
from itertools import islice
from typing import Literal

import torch

from final.cifar.cudnn.graph import Attribute, Descriptor, Kind
from final.cifar.cudnn.library import DATA_TYPES, CudnnError, Lane
from utils.operators.tensors import VECTOR_BYTES
from utils.timing import device_ms

Pass = Literal["FORWARD", "BACKWARD_DATA", "BACKWARD_FILTER"]

CANDIDATES = 16  # plans to time, from the top of the heuristics' list
MAX_CONFIGS, MAX_NOTES = 128, 16
CROSS_CORRELATION = 1  # what deep learning calls convolution: the filter is not flipped
HEURISTICS_INSTANT, HEURISTICS_FALLBACK = 0, 2
UNWANTED_NUMERICS = {2, 4}  # sums in FP16; results that differ from run to run
COMPILES_AT_RUN_TIME = 0  # a behaviour note: such an engine takes seconds to plan
TIMED_BURSTS, CALLS_IN_A_BURST = 2, 4


class Convolution:
    """One pass of a "same" convolution over fixed buffers. Calling it queues that pass.

    `x`, `w` and `y` are the input, the filter and the output, or their gradients. All have
    PyTorch's order of dimensions, and their strides tell cuDNN the layout. The forward pass writes
    `y`, the data pass `x`, and the filter pass `w`; making the object already overwrites it.
    """

    def __init__(
        self, lane: Lane, pass_: Pass, x: torch.Tensor, w: torch.Tensor, y: torch.Tensor
    ) -> None:
        self._lane, self._tensors = lane, (x, w, y)
        self._pack = Descriptor(
            Kind.VARIANT_PACK,
            {
                Attribute.PACK_IDS: [ord(name) for name in "XWY"],
                Attribute.PACK_POINTERS: [tensor.data_ptr() for tensor in self._tensors],
                Attribute.PACK_WORKSPACE: lane.workspace.data_ptr(),
            },
        )
        graph = Descriptor(
            Kind.GRAPH,
            {
                Attribute.GRAPH_OPERATIONS: describe_operation(pass_, x, w, y),
                Attribute.GRAPH_HANDLE: lane.handle,
            },
        )
        times = dict(islice(self._timed_plans(graph), CANDIDATES))
        if not times:
            raise CudnnError(f"cuDNN has no engine for {pass_} of {x.shape} by {w.shape}.")
        self._plan = min(times, key=times.__getitem__)
        self.candidates_ms = list(times.values())  # in the order that the heuristics gave

    def __call__(self) -> None:
        self._lane.run("cudnnBackendExecute", self._plan, self._pack)

    def _timed_plans(self, graph: Descriptor) -> Iterator[tuple[Descriptor, float]]:
        found = False
        for mode in (HEURISTICS_INSTANT, HEURISTICS_FALLBACK):
            for config in filter(_is_wanted, _suggestions(graph, mode)):
                # The heuristics also suggest engines that then turn the problem down.
                with contextlib.suppress(CudnnError):
                    plan = Descriptor(
                        Kind.PLAN,
                        {Attribute.PLAN_HANDLE: self._lane.handle, Attribute.PLAN_CONFIG: config},
                    )
                    if plan.numbers(Attribute.PLAN_WORKSPACE_SIZE)[0] <= len(self._lane.workspace):
                        yield plan, self._time(plan)
                        found = True
            if found:
                return

    def _time(self, plan: Descriptor) -> float:
        """With a warm L2 cache, as in a training step, where the last kernel wrote the input."""
        self._lane.run("cudnnBackendExecute", plan, self._pack)  # loads the kernel

        def burst() -> None:
            for _ in range(CALLS_IN_A_BURST):
                self._lane.run("cudnnBackendExecute", plan, self._pack)

        return min(device_ms(burst) for _ in range(TIMED_BURSTS)) / CALLS_IN_A_BURST


def describe_operation(
    pass_: Pass, x: torch.Tensor, w: torch.Tensor, y: torch.Tensor
) -> Descriptor:
    padding = [size // 2 for size in w.shape[2:]]
    convolution = Descriptor(
        Kind.CONVOLUTION,
        {
            Attribute.COMPUTE_TYPE: DATA_TYPES[torch.float32],
            Attribute.CONVOLUTION_MODE: CROSS_CORRELATION,
            Attribute.SPATIAL_DIMENSIONS: 2,
            Attribute.PRE_PADDINGS: padding,
            Attribute.POST_PADDINGS: padding,
            Attribute.DILATIONS: [1, 1],
            Attribute.FILTER_STRIDES: [1, 1],
        },
    )
    # result = alpha * convolution + beta * what was there
    parts: dict[str, object] = {"CONVOLUTION": convolution, "ALPHA": 1.0, "BETA": 0.0}
    parts |= {name: _describe(name, tensor) for name, tensor in zip("XWY", (x, w, y), strict=True)}
    return Descriptor(Kind[pass_], {Attribute[f"{pass_}_{name}"]: parts[name] for name in parts})


def _describe(name: str, tensor: torch.Tensor) -> Descriptor:
    return Descriptor(
        Kind.TENSOR,
        {
            Attribute.TENSOR_DATA_TYPE: DATA_TYPES[tensor.dtype],
            Attribute.TENSOR_DIMENSIONS: tensor.shape,
            Attribute.TENSOR_STRIDES: tensor.stride(),
            Attribute.TENSOR_ID: ord(name),
            Attribute.TENSOR_ALIGNMENT: VECTOR_BYTES,
        },
    )


def _suggestions(graph: Descriptor, mode: int) -> list[Descriptor]:
    heuristics = Descriptor(
        Kind.HEURISTICS, {Attribute.HEURISTICS_GRAPH: graph, Attribute.HEURISTICS_MODE: mode}
    )
    return heuristics.descriptors(Attribute.HEURISTICS_RESULTS, Kind.ENGINE_CONFIG, MAX_CONFIGS)


def _is_wanted(config: Descriptor) -> bool:
    (engine,) = config.descriptors(Attribute.CONFIG_ENGINE, Kind.ENGINE)
    numerics = engine.numbers(Attribute.ENGINE_NUMERICAL_NOTES, MAX_NOTES)
    behavior = engine.numbers(Attribute.ENGINE_BEHAVIOR_NOTES, MAX_NOTES)
    return UNWANTED_NUMERICS.isdisjoint(numerics) and COMPILES_AT_RUN_TIME not in behavior
