"""Times the MNIST network on PyTorch, Triton and CUDA, after comparing their outputs."""

import importlib.util
import os
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import torch

from final.cnn import MnistCnn, network
from utils.build.errors import NotWrittenYet
from utils.checking import compare, expected
from utils.checking.precision import tf32
from utils.data import MNIST, open_split
from utils.operators.cuda_graphs import recording
from utils.results.records import Record, Section, Target, speedups
from utils.results.tables import ratio
from utils.timing import Work, time_by_wall_clock, wall_clock_ms
from utils.timing.benchmark import Workload, measure
from utils.timing.profiling import run_profile

GPU_BATCHES, EMULATOR_BATCH = (16, 32, 64, 128), 2
FLOPS_PER_IMAGE = 2 * (28 * 28 * 16 * 9 + 14 * 14 * 32 * 144 + 1568 * 128 + 128 * 10)
FUSED, FUSED_GRAPH = "fused CUDA", "fused CUDA + graph"
UNFUSED, TRITON = "cuDNN + CUDA activations", "cuDNN + Triton activations"
GOALS = (
    (FUSED_GRAPH, "PyTorch", 3.0),
    (FUSED_GRAPH, "PyTorch + graph", 1.3),
    (UNFUSED, "PyTorch", 0.95),
)


def profile(device: torch.device, out: Path) -> Section:
    section = Section("final.cnn", "Elective: MNIST on PyTorch, Triton and CUDA")
    on_gpu = device.type == "cuda"
    weights = network.load_weights(network.SHIPPED_WEIGHTS)
    peer = MnistCnn(weights, "torch")
    if on_gpu:
        _without_warm_up(section, peer)
    ours = _written_back_ends(weights, on_gpu)
    for batch in GPU_BATCHES if on_gpu else (EMULATOR_BATCH,):
        section.records += _measure(torch.rand(batch, 1, 28, 28, device=device), ours, peer)

    if on_gpu:
        by_batch: dict[str, dict[str, float | None]] = {"PyTorch": {}}
        for record in section.records:
            by_batch.setdefault(record.variant, {})[str(record.shape["B"])] = record.time_ms
        section.data["by_batch"] = by_batch
        _add_eager_speeds(section)
    for variant, rival, goal in GOALS:
        if ratios := speedups(section.records, variant, rival):
            what = f"MNIST CNN, {variant} over {rival}, at the worst batch size"
            section.targets.append(Target(what, min(ratios), goal))
    _accuracy(section, peer, ours if on_gpu else {})
    return section


def _add_eager_speeds(section: Section) -> None:
    rows = [
        [variant, *map(ratio, ratios)]
        for variant in (UNFUSED, TRITON)
        if (ratios := speedups(section.records, variant, "PyTorch"))
    ]
    if rows:
        columns = ["variant", *(f"B={batch}" for batch in GPU_BATCHES)]
        section.add_table("Unfused and eager, over PyTorch", columns, rows)


def _without_warm_up(section: Section, model: MnistCnn) -> None:
    """The mistake that the lesson warns of. It must come before any other call of the model."""
    call = partial(model, torch.rand(GPU_BATCHES[0], 1, 28, 28, device=model.device))
    with tf32(False):
        first, second = wall_clock_ms(call), wall_clock_ms(call)
        warm = time_by_wall_clock({"a": call, "b": call})
    times = {
        "once each, without warm-up": (first, second),
        "warmed up, in turns": (warm["a"].median_ms, warm["b"].median_ms),
    }
    rows = [[how, a, b, ratio(a / b)] for how, (a, b) in times.items()]
    section.add_table("PyTorch against itself", ["timed", "first, ms", "second, ms", "gain"], rows)


def _written_back_ends(weights: network.Weights, on_gpu: bool) -> dict[str, MnistCnn]:
    models = {FUSED: MnistCnn(weights, "cuda" if on_gpu else "emulator")}
    if on_gpu:
        models[UNFUSED] = MnistCnn(weights, "cuda", fuse=False)
    if on_gpu and importlib.util.find_spec("triton"):
        models[TRITON] = MnistCnn(weights, "triton")
    for name, model in list(models.items()):
        try:
            model(torch.zeros(1, 1, 28, 28, device=model.device))
        except NotWrittenYet:
            del models[name]
    return models


def _measure(images: torch.Tensor, models: dict[str, MnistCnn], peer: MnistCnn) -> list[Record]:
    def reference(x: torch.Tensor) -> torch.Tensor:
        return network.logits({name: w.to(x) for name, w in peer.weights.items()}, x).softmax(1)

    ours: dict[str, Work] = {name: partial(model, images) for name, model in models.items()}
    peers: dict[str, Work] = {"PyTorch": partial(peer, images)}
    exact, plain = expected(reference, images)
    moved = images.nbytes + plain.nbytes + sum(w.nbytes for w in peer.weights.values())
    batch = len(images)
    workload = Workload(
        "MNIST CNN", {"B": batch}, images.dtype, images.device, batch * FLOPS_PER_IMAGE, moved
    )
    with tf32(False), torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        if images.is_cuda:
            peers["PyTorch + graph"] = _as_graph(peer, images)
            if FUSED in models:
                ours[FUSED_GRAPH] = _as_graph(models[FUSED], images)
        return measure(
            workload,
            ours,
            peers,
            lambda output: compare(output, exact, plain, network.LAYERS["fc1"][1]).error,
            time_by_wall_clock,
        )


def _as_graph(model: MnistCnn, images: torch.Tensor) -> Work:
    """Replays the call on the same resident images. Ours and the peer are treated alike."""
    model(images)
    with recording(torch.cuda.Stream(images.device)) as graph:
        output = model(images)

    def replay() -> torch.Tensor:
        graph.replay()
        return output

    return replay


def _accuracy(section: Section, peer: MnistCnn, ours: dict[str, MnistCnn]) -> None:
    folder = os.environ.get("LADDER_MNIST")
    if not folder:
        section.notes.append(
            "Accuracy was not measured. Set LADDER_MNIST to a folder with MNIST's test files."
        )
        return
    pixels, labels = map(torch.from_numpy, open_split(MNIST, "test", Path(folder)).read())
    guesses = {name: model.predict(pixels) for name, model in {"PyTorch": peer, **ours}.items()}
    percents = {
        name: 100 * (guess == labels).double().mean().item() for name, guess in guesses.items()
    }
    section.targets.append(
        Target("MNIST test accuracy, on the worst back end", min(percents.values()), 98.5, "%")
    )
    if ours:
        agreeing = (torch.stack(list(guesses.values())) == guesses["PyTorch"]).all(0)
        what = f"MNIST predictions on which all {len(guesses)} back ends agree"
        section.targets.append(Target(what, 100 * agreeing.double().mean().item(), 99.95, "%"))


if __name__ == "__main__":
    run_profile(profile, __file__)
