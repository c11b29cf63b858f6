"""The pipeline alone, around a stand-in for the kernels that is easy to check and slow to run."""

import contextlib

import pytest
import torch

from final.snn.rungs.pipelined import Pipelined
from final.snn.rungs.resident import Resident
from final.snn.samples import assert_same, random_pixels
from utils.emulator import KernelFault
from utils.emulator.torch_gpu import emulated_gpu

CHUNK = 16
SLOW_CYCLES = 2_000_000  # about a millisecond


@pytest.fixture
def device(device):
    """Without a GPU, an emulated one, on which a missing wait is a race."""
    with contextlib.nullcontext(device) if device.type == "cuda" else emulated_gpu() as gpu:
        yield gpu


def has_arrived(results):
    try:
        return results.any()
    except KernelFault:  # the emulator's way to say that they are still on their way
        return False


class PixelSums(Resident):
    calls = 0

    def classify_batch(self, pixels):
        self.calls += 1
        torch.cuda._sleep(SLOW_CYCLES)  # lets the host run ahead, so that a missing wait shows
        return pixels.sum(dim=(1, 2))


@pytest.mark.exercise("snn_pipeline")
@pytest.mark.parametrize("pinned", [True, False])
def test_every_chunk_comes_back_in_its_place(device, pinned):
    pipeline = Pipelined(PixelSums(4, device), CHUNK)
    for images in (3, 9 * CHUNK + 5, 1, 2 * CHUNK):
        pixels = random_pixels(images)
        pixels = pixels.pin_memory() if pinned else pixels
        assert_same("results", pipeline(pixels), pixels.sum(dim=(1, 2)))


@pytest.mark.exercise("snn_pipeline")
def test_a_lane_replays_its_graph_on_its_stream_and_does_not_wait(device):
    kernels = PixelSums(4, device)
    pipeline = Pipelined(kernels, CHUNK)
    pipeline(random_pixels(CHUNK))
    calls, lane = kernels.calls, pipeline.lanes[0]
    pixels = random_pixels(CHUNK).pin_memory()
    results = torch.zeros(CHUNK, dtype=torch.int64).pin_memory()

    with torch.cuda.stream(lane.stream):
        torch.cuda._sleep(200 * SLOW_CYCLES)
    lane.submit(pixels, results)
    torch.cuda.current_stream().synchronize()
    assert not has_arrived(results), (
        "submit should queue its work on the lane's stream, and return."
    )
    lane.stream.synchronize()
    assert_same("results", results, pixels.sum(dim=(1, 2)))
    assert kernels.calls == calls, "Replay the graph, and launch nothing from Python."
