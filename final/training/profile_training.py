"""Times a step of GPT-2 124M beside PyTorch's, and trains a small GPT-2 both ways on real text."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import contextlib
import copy
import dataclasses
import gc
import re
import statistics
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity

from final.language import Config, LanguageModel
from final.language.text import Text
from final.training import AdamW, Trainer
from final.training.corpus import Corpus, lessons, tokenize
from final.training.peers import COMPILED, EAGER, AutocastTrainer
from final.training.recipe import from_scratch
from final.training.trainer import PLAIN_STEPS, usual_dtype
from utils.build.errors import NotWrittenYet
from utils.checking import Mismatch, compare
from utils.results.records import Record, Section, Target, speedups
from utils.timing import Work, time_by_wall_clock, time_on_device
from utils.timing.benchmark import Workload, copy_of, measure
from utils.timing.profiling import run_profile
from utils.timing.sweeps import build_variants

GPT2, BATCH = Config.gpt2(50257, 1024, 768, 12, 12), 16
PADDED = dataclasses.replace(GPT2, vocabulary=50304)  # cuBLAS is far faster on a multiple of 64
EMULATOR_MODEL = Config.gpt2(256, 32, 64, 1, 1)
BYTES_FOR_A_SEQUENCE = 3 << 30  # with all three variants alive
# At a rate of 1e-3, PyTorch ends up to 1% from itself when its first weights move by a rounding.
SMALL_RUN = {"width": 384, "layers": 6, "heads": 6, "context": 256, "batch_size": 16, "lr": 6e-4}
LAST_STEPS = 50
LOSS_TOLERANCE = 0.01
LIBRARY_KERNEL = re.compile("cublas|nvjet|cutlass|xmma|cudnn|_s?[0-9]*gemm_|gemv", re.I)

METHOD = (
    "A step is the forward and backward passes, clipping and AdamW, over FP32 weights. Ours runs "
    "on a 16-bit copy of them. The peers use autocast, their fastest SDPA and fused AdamW, and "
    f"their vocabulary is padded from {GPT2.vocabulary:,} to {PADDED.vocabulary:,}. The curves are "
    f"of a GPT-2 with {SMALL_RUN['layers']} layers, {SMALL_RUN['width']} wide, on the bytes of "
    "the course's lessons."
)

Batch = tuple[Tensor, Tensor]


def profile(device: torch.device, out: Path) -> Section:
    section = Section("final.training", "A language model learns")
    with contextlib.suppress(NotWrittenYet):
        if device.type == "cuda":
            _profile_step(section, device)
            _profile_adamw(section, device)
            _profile_curves(section, device)
            section.notes.append(METHOD)
        else:
            section.records = _count_step(device)
    return section


def warm_up(device: torch.device) -> None:
    """Fills torch.compile's cache, and builds our kernels' variants."""
    batch = _random_batch(GPT2, _batch_size(device), device)
    recipe, small = from_scratch("cuda", **SMALL_RUN)
    runs = [
        (_model(GPT2, device), batch),
        (_model(GPT2, device), (batch[0][:1], batch[1][:1])),  # for the loss's check
        (small.to(device), _random_batch(small.config, recipe.batch_size, device)),
    ]
    build_variants(runs, lambda run: Trainer(run[0]).step(*run[1]))
    _peer(COMPILED, batch)


def _batch_size(device: torch.device) -> int:
    return min(BATCH, torch.cuda.mem_get_info(device)[1] // BYTES_FOR_A_SEQUENCE)


def _model(config: Config, device: torch.device) -> LanguageModel:
    with device:
        return LanguageModel(config, "cuda" if device.type == "cuda" else "emulator")


def _random_batch(config: Config, size: int, device: torch.device) -> Batch:
    windows = torch.randint(config.vocabulary, (size, config.context + 1), device=device)
    return windows[:, :-1].contiguous(), windows[:, 1:].contiguous()


def _peer(name: str, batch: Batch) -> Work:
    model = _model(PADDED, batch[0].device)
    trainer = AutocastTrainer(model, usual_dtype(model))
    step = partial(trainer.step, *batch) if name == EAGER else trainer.compiled_as_graph(*batch)
    return lambda: (step(), trainer)  # a graph does not keep its weights alive


def _step_workload(model: LanguageModel, ids: Tensor) -> Workload:
    config, weights = model.config, sum(weight.numel() for weight in model.parameters())
    flops = 6 * ids.numel() * (weights + config.layers * config.width * config.context)
    sizes = {"B": len(ids), "N": config.context, "width": config.width}
    return Workload("training step", sizes, usual_dtype(model), ids.device, flops, 28 * weights)


def _loss_error(trainer: Trainer, batch: Batch) -> float:
    """On one sequence and the trained weights, against PyTorch in FP32."""
    plain, first = copy.deepcopy(trainer.model), [each[:1] for each in batch]
    plain.backend = "torch"
    found, exact = trainer.evaluate(*first).item(), plain.loss(*first).item()
    if not abs(found - exact) <= LOSS_TOLERANCE * exact:
        raise Mismatch(f"The loss is {found:.4f}, but PyTorch's is {exact:.4f}.")
    return abs(found - exact)


def _count_step(device: torch.device) -> list[Record]:
    trainer = Trainer(_model(EMULATOR_MODEL, device))
    batch = _random_batch(EMULATOR_MODEL, 1, device)
    workload, ours = _step_workload(trainer.model, batch[0]), partial(trainer.step, *batch)
    return measure(workload, {"ours": ours}, {}, lambda _: _loss_error(trainer, batch))


def _profile_step(section: Section, device: torch.device) -> None:
    batch = _random_batch(GPT2, _batch_size(device), device)
    trainers: list[Trainer] = []

    def our_step() -> Work:
        trainers.append(Trainer(_model(GPT2, device)))
        return partial(trainers[0].step, *batch)

    makers = {"ours": our_step} | {name: partial(_peer, name, batch) for name in (EAGER, COMPILED)}
    steps, peaks = {}, {}
    for name, make in makers.items():
        steps[name], peaks[name] = _with_peak_bytes(make)
    section.records += measure(
        _step_workload(trainers[0].model, batch[0]),
        {"ours": steps["ours"]},
        {name: steps[name] for name in (EAGER, COMPILED)},
        lambda _: _loss_error(trainers[0], batch),
        partial(time_by_wall_clock, seconds_each=0.4),
    )
    library = {name: _library_launches(step) for name, step in steps.items()}
    rows = [[name, peaks[name] / 1e9, library[name]] for name in steps]
    section.add_table("One step", ["variant", "peak GB", "launches of cuBLAS and cuDNN"], rows)
    (gain,) = speedups(section.records, "ours", COMPILED)
    section.targets += [
        Target(f"A step of GPT-2 124M, over {COMPILED}", gain, 1.2),
        Target(
            "That step's memory, over the peer's", peaks["ours"] / peaks[COMPILED], 1, "x", False
        ),
    ]
    if all(library[name] for name in (EAGER, COMPILED)):  # or the profiler sees nothing here
        what = "Launches of cuBLAS and cuDNN in our step"
        section.targets.append(Target(what, library["ours"], 0, "", higher_is_better=False))


def _with_peak_bytes(make: Callable[[], Work]) -> tuple[Work, int]:
    """A step that has run until it has its graph, and the most memory that it held meanwhile."""
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before, step = torch.cuda.memory_allocated(), make()
    for _ in range(PLAIN_STEPS + 2):
        step()
    return step, torch.cuda.max_memory_allocated() - before


def _library_launches(step: Work) -> int:
    with torch.profiler.profile(activities=[ProfilerActivity.CUDA]) as profiler:
        step()
        torch.cuda.synchronize()
    return sum(bool(LIBRARY_KERNEL.search(event.name)) for event in profiler.events() or ())


def _profile_adamw(section: Section, device: torch.device) -> None:
    """On GPT-2's weights in FP32. The clipping reads each gradient a second time."""
    start = [weight.detach() for weight in _model(GPT2, device).parameters()]
    gradients = [torch.randn_like(weight) for weight in start]

    def copies(dtype: torch.dtype = torch.float32) -> list[Tensor]:
        weights = [weight.to(dtype, copy=True) for weight in start]
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.to(dtype, copy=True)
        return weights

    def pytorch(weights: list[Tensor]) -> Work:
        optimizer = torch.optim.AdamW(weights, fused=True)
        return lambda: (torch.nn.utils.clip_grad_norm_(weights, 1.0), optimizer.step())

    ours, plain, exact = copies(), copies(), copies(torch.float64)
    steps = AdamW(ours, max_norm=1.0).step, pytorch(plain), pytorch(exact)
    for step in steps:
        step()
    error = max(compare(*each).error for each in zip(ours, exact, plain, strict=True))
    count = sum(weight.numel() for weight in start)
    moved = 8 * 4 * count
    records = measure(
        Workload("AdamW", {"weights": count}, torch.float32, device, 16 * count, moved),
        {"ours": steps[0]},
        {"PyTorch": steps[1], "copy": copy_of(moved, device)},
        lambda _: error,
        time_on_device,
    )
    section.records += records
    for share in speedups(records, "ours", "copy"):
        section.targets.append(Target("AdamW: share of a copy's bandwidth", 100 * share, 85, "%"))


def _profile_curves(section: Section, device: torch.device) -> None:
    recipe, model = from_scratch("cuda", **SMALL_RUN)
    corpus = Corpus(tokenize(lessons(), Text(model.files)), recipe.context)
    model.to(device)
    trainers: dict[str, Trainer | AutocastTrainer] = {
        EAGER: AutocastTrainer(copy.deepcopy(model), usual_dtype(model)),
        "ours": Trainer(model),
    }
    losses: dict[str, list[Tensor]] = {name: [] for name in trainers}
    for step in range(1, recipe.steps + 1):
        windows = corpus.batch(recipe.batch_size, recipe.seed, step).to(device)
        for name, trainer in trainers.items():
            for group in trainer.optimizer.param_groups:
                group["lr"] = recipe.lr_at(step)
            losses[name].append(trainer.step(windows[:, :-1], windows[:, 1:]))
    curves = {name: [round(loss.item(), 4) for loss in each] for name, each in losses.items()}
    section.data["loss_curves"] = curves
    peers, ours = (statistics.mean(curve[-LAST_STEPS:]) for curve in curves.values())
    what = (
        f"The mean loss of the last {LAST_STEPS} of {recipe.steps} steps: distance from PyTorch's"
    )
    section.targets.append(Target(what, 100 * abs(ours / peers - 1), 1, "%", False))


if __name__ == "__main__":
    run_profile(profile, __file__)
