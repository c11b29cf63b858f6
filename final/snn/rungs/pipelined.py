"""The fused kernels, fed so that the bus and the multiprocessors work at the same time.

The images go in chunks to two lanes in turn. A lane has a stream and buffers of its own, so one
lane's upload runs beside the other's kernels, and its kernels are one CUDA graph.
"""

from collections.abc import Callable

import torch

from final.snn.rungs.fused import Fused
from final.snn.rungs.resident import Classifier, Resident
from final.snn.weights import Weights
from utils.data.datasets import IMAGE_SHAPE
from utils.operators.cuda_graphs import collector_paused

CHUNK_IMAGES = 5000  # smaller chunks hide more of the upload, but leave a large card half empty
LANES = 2

ClassifyBatch = Callable[[torch.Tensor], torch.Tensor]


class Lane:
    """A stream, and a graph of `classify` from `self.pixels` to `self.classes`."""

    def __init__(self, classify: ClassifyBatch, chunk_images: int, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device)
        self.graph = torch.cuda.CUDAGraph()
        self.staging = torch.empty(chunk_images, *IMAGE_SHAPE, dtype=torch.uint8, pin_memory=True)
        self.uploaded = torch.cuda.Event()
        self.stream.wait_stream(torch.cuda.current_stream(device))  # for the weights
        with torch.cuda.stream(self.stream):
            self.pixels = torch.zeros_like(self.staging, device=device)
        with collector_paused():
            self.classes = self._capture(classify)

    def _capture(self, classify: ClassifyBatch) -> torch.Tensor:
        # BEGIN SOLUTION snn_pipeline: On this lane's stream, call `classify` once to build its
        #   kernels, and then capture it into `self.graph`. Return the tensor that a replay fills.
        with torch.cuda.stream(self.stream):
            classify(self.pixels)
        with torch.cuda.graph(self.graph, stream=self.stream):
            return classify(self.pixels)
        # END SOLUTION

    def submit(self, pixels: torch.Tensor, classes: torch.Tensor) -> None:
        """Queues the work that fills the pinned `classes` from at most a chunk of host `pixels`."""
        # BEGIN SOLUTION snn_pipeline: On this lane's stream: upload, replay, download, and wait for
        #   none of them. Pixels that are not pinned go through `self.staging`, which you may
        #   overwrite only once its last upload is done.
        count = len(pixels)
        if not pixels.is_pinned():
            self.uploaded.synchronize()
            pixels = self.staging[:count].copy_(pixels)
        with torch.cuda.stream(self.stream):
            self.pixels[:count].copy_(pixels, non_blocking=True)
            self.uploaded.record()
            self.graph.replay()  # past a short chunk lie old images, whose classes stay behind
            classes.copy_(self.classes[:count], non_blocking=True)
        # END SOLUTION


class Pipelined:
    def __init__(self, kernels: Resident, chunk_images: int = CHUNK_IMAGES) -> None:
        self.kernels, self.chunk_images = kernels, chunk_images
        self.lanes: list[Lane] = []

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        device = self.kernels.device
        if pixels.device == device:  # resident images, or the emulator: there is no upload to hide
            return self.kernels(pixels)
        # A replay computes a whole chunk, so the lanes are no larger than a call has needed.
        needed = min(len(pixels), self.chunk_images)
        if not self.lanes or len(self.lanes[0].pixels) < needed:
            classify = self.kernels.classify_batch
            # Buffers made in inference mode could not be written outside it.
            with torch.cuda.device(device), torch.inference_mode(False):
                self.lanes = [Lane(classify, needed, device) for _ in range(LANES)]

        classes = torch.empty(len(pixels), dtype=torch.int64, pin_memory=True)
        for lane in self.lanes:  # the caller's stream may still be writing the pixels
            lane.stream.wait_stream(torch.cuda.current_stream(device))
        for index, first in enumerate(range(0, len(pixels), self.chunk_images)):
            chunk = slice(first, first + self.chunk_images)
            self.lanes[index % LANES].submit(pixels[chunk], classes[chunk])
        for lane in self.lanes:
            lane.stream.synchronize()
        return classes


def over_fused(weights: Weights, timesteps: int, device: torch.device) -> Classifier:
    return Pipelined(Fused(weights, timesteps, device))
