"""Times an epoch of CIFAR-10 on each rung, after holding every layer to the PyTorch reference.

Set LADDER_CIFAR_DATA to the binary version's folder or archive to measure accuracy too. Without
it the images are random. Without a GPU, the emulator counts our kernels' work on a tiny batch.
"""

import contextlib
import dataclasses
import functools
import os
import random
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from final.cifar import RUNGS, Images, Recipe, ReferenceModel, Trainer, load_images
from final.cifar.agreement import layer_errors, require_agreement
from final.cifar.cudnn import Convolution
from final.cifar.cudnn_engine import CudnnEngine
from final.cifar.engine import Engine
from final.cifar.network import DEFAULT_RUNG, Design
from final.cifar.reference import COLOURS, SIDE
from final.cifar.torch_engine import TorchEngine, TunedTorchEngine
from utils.build.errors import NotWrittenYet
from utils.checking import Mismatch
from utils.checking.precision import tf32
from utils.results.records import Record, Section, Target, speedups
from utils.timing import Timing, Work, wall_clock_ms
from utils.timing.benchmark import Workload, measure
from utils.timing.profiling import run_profile

TRAINING_IMAGES = 50_000
TECHNIQUE_STEPS, EMULATED_BATCH = 40, 2
MIN_SAMPLES, MAX_SAMPLES, MS_EACH = 2, 7, 500
SEEDS = (0, 1, 2)
PUBLISHED_ACCURACY, ALLOWED_SHORTFALL = 79.3, 0.5
EAGER, COMPILED = "PyTorch", "torch.compile + graph"

BEST = RUNGS[DEFAULT_RUNG]
WITHOUT = {
    "without the graph": dataclasses.replace(BEST, graphed=False),
    "without the second stream": dataclasses.replace(BEST, forked=False),
    "without padded channels": dataclasses.replace(BEST, input_channels=COLOURS),
}


@dataclasses.dataclass(frozen=True)
class Checked:
    engine: CudnnEngine
    error: float  # the largest of its layers' relative errors


def profile(device: torch.device, out: Path) -> Section:
    section = Section("final.cifar", "Elective: CIFAR-10 on cuDNN")
    if device.type != "cuda":
        images = Images.random(EMULATED_BATCH)
        ours = _checked(Recipe(batch_size=EMULATED_BATCH), images, {DEFAULT_RUNG: BEST})
        section.records = _measure("cifar_step", images, EMULATED_BATCH, 1, ours, {})
        section.notes.append(
            "The counts are our own kernels': without a GPU, PyTorch stands in for cuDNN and "
            "cuBLAS. Accuracy was not measured."
        )
        return section

    place = os.environ.get("LADDER_CIFAR_DATA")
    train, test = load_images(Path(place), device) if place else (_random_images(device), None)
    with _peer_settings():
        ours = _time_epochs(section, train)
        if test is not None and DEFAULT_RUNG in ours:
            _add_accuracy(section, train, test)
        else:
            section.notes.append(
                "Accuracy was not measured. That takes LADDER_CIFAR_DATA, set to the folder of "
                "CIFAR-10's binary version, and all the kernels."
            )
    _add_layouts(section, ours)
    return section


def warm_up(device: torch.device) -> None:
    """Compiles the torch.compile peer."""
    images = _random_images(device)
    with _peer_settings():
        _run(TunedTorchEngine(Recipe(), images), _order(images, Recipe.batch_size), 1)


@contextlib.contextmanager
def _peer_settings() -> Iterator[None]:
    with torch.backends.cudnn.flags(enabled=True, benchmark=True), tf32(False):
        yield


def _time_epochs(section: Section, images: Images) -> dict[str, Checked]:
    recipe = Recipe()
    batch, steps = recipe.batch_size, len(images) // recipe.batch_size
    ours = _checked(recipe, images, RUNGS)
    tuned = TunedTorchEngine(recipe, images)
    peers = {EAGER: TorchEngine(recipe, images), COMPILED: tuned}
    half = "BF16" if tuned.dtype == torch.bfloat16 else "FP16"
    section.records += _measure("cifar_epoch", images, batch, steps, ours, peers)
    section.notes.append(
        f"An epoch is {steps} steps of {batch} images that are on the card already, by the wall "
        "clock. Our rungs compute in FP16 with FP32 masters. PyTorch is eager FP32, and the "
        f"compiled peer is {half} and channels-last with fused AdamW. The error is the largest "
        "relative error of any layer's output or gradient."
    )
    if DEFAULT_RUNG in ours:
        for peer, goal in ((EAGER, 10), (COMPILED, 1.1)):
            (ratio,) = speedups(section.records, DEFAULT_RUNG, peer)
            section.targets.append(Target(f"CIFAR-10 epoch over {peer}", ratio, goal))
        variants = {DEFAULT_RUNG: ours[DEFAULT_RUNG]} | _checked(recipe, images, WITHOUT)
        few = min(TECHNIQUE_STEPS, steps)
        section.records += _measure("cifar_step", images, batch, few, variants, {})
    return ours


def _checked(recipe: Recipe, images: Images, designs: Mapping[str, Design]) -> dict[str, Checked]:
    """An engine for each design whose kernels are written, once its first step has proved right."""
    order, engines = _order(images, recipe.batch_size), {}
    for name, design in designs.items():
        with contextlib.suppress(NotWrittenYet):
            engine = CudnnEngine(recipe, images, design)
            engine.begin_epoch(order, recipe.learning_rate)
            error = require_agreement(layer_errors(engine, images[: recipe.batch_size]))
            engine.step()
            engines[name] = Checked(engine, error)
    return engines


def _measure(
    operator: str,
    images: Images,
    batch: int,
    steps: int,
    ours: Mapping[str, Checked],
    peers: Mapping[str, Engine],
) -> list[Record]:
    order = _order(images, batch)
    for peer in peers.values():
        _run(peer, order, min(steps, 3))

    def run(checked: Checked) -> Checked:
        _run(checked.engine, order, steps)
        return checked

    def verify(checked: Checked) -> float:
        if not checked.engine.loss_sum.isfinite():
            raise Mismatch(f"The loss is {float(checked.engine.loss_sum)} after {steps} steps.")
        return checked.error

    parameters = sum(each.numel() for each in ReferenceModel().parameters())
    workload = Workload(
        operator,
        {"steps": steps, "B": batch},
        torch.float16,
        images.pixels.device,
        flops=steps * batch * _flops_per_image(),
        # The pixels, and each parameter and its two moments both ways.
        bytes=steps * (batch * COLOURS * SIDE**2 + 2 * 3 * 4 * parameters),
    )
    return measure(
        workload,
        {name: functools.partial(run, checked) for name, checked in ours.items()},
        {name: functools.partial(_run, peer, order, steps) for name, peer in peers.items()},
        verify,
        _time_in_rounds,
    )


def _time_in_rounds(work: Mapping[str, Work]) -> dict[str, Timing]:
    """Interleaved, with fewer samples of the slow variants: an eager epoch takes seconds."""
    samples: dict[str, list[float]] = {name: [] for name in work}
    for round_ in range(MAX_SAMPLES):
        for name in random.Random(round_).sample(list(work), len(work)):
            if len(samples[name]) < MIN_SAMPLES or sum(samples[name]) < MS_EACH:
                samples[name].append(wall_clock_ms(work[name]))
    return {name: Timing.of(times, "wall") for name, times in samples.items()}


def _add_accuracy(section: Section, train: Images, test: Images) -> None:
    def percent(seed: int, make: Callable[[Recipe, Images], Engine]) -> float:
        recipe = Recipe(seed=seed)
        return 100 * Trainer(make(recipe, train), recipe, train, test).train().test_accuracy

    ours = [percent(seed, functools.partial(CudnnEngine, design=BEST)) for seed in SEEDS]
    peer = [percent(seed, TunedTorchEngine) for seed in SEEDS]
    rows = [
        [name, *(f"{value:.2f}%" for value in (*values, statistics.mean(values)))]
        for name, values in ((DEFAULT_RUNG, ours), (COMPILED, peer))
    ]
    columns = ["variant", *(f"seed {seed}" for seed in SEEDS), "mean"]
    section.add_table(f"Test accuracy after epoch {Recipe.epochs}", columns, rows)
    section.notes.append(
        f"Accuracy is on {len(test):,} test images, after training on {len(train):,}. The goal is "
        f"a published cuDNN version's {PUBLISHED_ACCURACY}%, or {ALLOWED_SHORTFALL} points below "
        "the compiled peer if that is less."
    )
    goal = min(PUBLISHED_ACCURACY, round(statistics.mean(peer) - ALLOWED_SHORTFALL, 2))
    what = f"CIFAR-10 test accuracy at the last epoch, the mean of {len(SEEDS)} seeds"
    section.targets.append(Target(what, statistics.mean(ours), goal, "%"))


def _add_layouts(section: Section, ours: Mapping[str, Checked]) -> None:
    """The times that chose each convolution's engine."""
    rows: dict[str, list[Any]] = {}
    for rung in ("cudnn_nchw", "cudnn_nhwc"):
        if rung not in ours:
            return
        for number, block in enumerate(ours[rung].engine.network.blocks, start=1):
            for pass_, convolution in block.passes.items():
                assert isinstance(convolution, Convolution)
                name = f"conv{number} {pass_.lower().replace('_', ' ')}"
                times = convolution.candidates_ms
                rows.setdefault(name, [name]).extend([1e3 * times[0], 1e3 * min(times)])
    columns = [
        f"{layout}, {which}" for layout in ("NCHW", "NHWC") for which in ("first", "fastest")
    ]
    title = "Convolutions in µs: the heuristics' first engine, and the fastest measured"
    section.add_table(title, ["pass", *columns], list(rows.values()))


def _run(engine: Engine, order: torch.Tensor, steps: int) -> None:
    engine.begin_epoch(order, Recipe.learning_rate)
    for _ in range(steps):
        engine.step()


def _order(images: Images, batch: int) -> torch.Tensor:
    return torch.arange(len(images) // batch * batch).view(-1, batch)


def _random_images(device: torch.device) -> Images:
    return Images.random(TRAINING_IMAGES).to(device)


def _flops_per_image() -> int:
    """Each product is done forward and twice backward, but the images need no gradient."""
    x, products = torch.zeros(1, COLOURS, SIDE, SIDE), []
    for layer in ReferenceModel().eval():
        x = layer(x)
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            products.append(2 * x.numel() * layer.weight[0].numel())
    return 3 * sum(products) - products[0]


if __name__ == "__main__":
    run_profile(profile, __file__)
