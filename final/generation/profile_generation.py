"""Times a token on each step of the ladder, beside PyTorch. The weights are random.

A time is the host's clock around a run of tokens, over their number.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import contextlib
import copy
import dataclasses
import math
import multiprocessing
import os
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import torch

from final.generation import STEPS, Decoder, Sampling, peers
from final.generation.samples import Reference, on_pytorch, random_model, random_prompts
from final.generation.steps import choose_step, includes
from final.language import Config, LanguageModel
from final.language.storage import usable_dtype
from utils.build.errors import NotWrittenYet
from utils.checking import compare
from utils.operators.cuda_graphs import recording
from utils.results.records import Record, Section, Target
from utils.timing import Timing, Work, time_by_wall_clock, time_on_device
from utils.timing.benchmark import Workload, copy_of, measure
from utils.timing.profiling import run_profile


class Case(NamedTuple):
    batch: int
    prompt: int


SHAPES = {
    "135M": Config.llama(49152, 8192, 576, 1536, 30, 9, 3),  # SmolLM2-135M's
    "1B": Config.llama(128256, 8192, 2048, 8192, 16, 32, 8),  # Llama-3.2-1B's
}
TOKENS, EAGER_TOKENS = 32, 4  # in one timed run; a step without a graph needs fewer
HEADLINE = Case(1, 512 - TOKENS)
CASES = (HEADLINE, Case(8, HEADLINE.prompt), Case(32, HEADLINE.prompt), Case(1, 2000))
EMULATOR_SHAPE, EMULATOR_CASE = Config.llama(256, 64, 128, 256, 1, 4, 2), Case(1, 24)
ROOM_FOR_1B = 32 << 30  # its check holds the weights in FP64

METHOD = (
    f"A time is one greedy token's, from runs of {TOKENS} ({EAGER_TOKENS} without a graph). "
    "All variants have the same random weights, in the sizes of SmolLM2-135M and Llama-3.2-1B. The "
    "PyTorch peers keep a static cache and use SDPA. torch.compile tunes by coordinate descent, "
    "as gpt-fast has it. The quantised variants are checked against PyTorch on their own weights."
)
NO_STEP = (
    "No step runs yet. Each reads its prompt with phase 5's linear, attention, rms_norm and rope: "
    "write a rung of each first."
)


@torch.no_grad()
def profile(device: torch.device, out: Path) -> Section:
    section = Section("final.generation", "A language model talks")
    if device.type != "cuda":
        model = random_model(EMULATOR_SHAPE, device, torch.float16)
        section.records = _measure({step: (model, step) for step in _steps(model)}, EMULATOR_CASE)
    else:
        _profile_card(section, device)
    if not any(record.role == "ours" for record in section.records):
        section.notes.append(NO_STEP)
    return section


def _profile_card(section: Section, device: torch.device) -> None:
    copy_rate = _copy_bytes_per_ms(device)
    for name, config in SHAPES.items():
        if not _has_room(name, device):
            section.notes.append("The 1B shape is left out: its check needs a larger card.")
            continue
        _profile_shape(section, name, _model(config, device), copy_rate)
    section.notes.append(METHOD)


def warm_up(device: torch.device) -> None:
    """Builds our variants and fills torch.compile's cache, in processes: it traces in Python."""
    jobs = [(name, case, device) for name in SHAPES if _has_room(name, device) for case in CASES]
    workers = max((os.cpu_count() or 1) // 2, 1)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_warm_up_case, *zip(*jobs, strict=True)))


@torch.no_grad()
def _warm_up_case(name: str, case: Case, device: torch.device) -> None:
    """Holds little memory, since every warm-up shares the card."""
    sizes = case.batch, case.prompt + TOKENS
    plain = on_pytorch(_model(SHAPES[name], device))  # as `_peers` has it, or the cache would miss
    torch.cuda.empty_cache()
    peers.StaticPeer(plain, Decoder(plain, *sizes, "cache")).as_graph(TOKENS, compiled=True)
    shallow = _model(dataclasses.replace(SHAPES[name], layers=2), device)  # has every variant
    for each in (shallow, *_quantized(shallow).values()):
        torch.cuda.empty_cache()
        Decoder(each, *sizes)


def _has_room(name: str, device: torch.device) -> bool:
    return name != "1B" or torch.cuda.mem_get_info(device)[1] >= ROOM_FOR_1B


def _model(config: Config, device: torch.device) -> LanguageModel:
    model = random_model(config, device, usable_dtype(torch.bfloat16, device, runs_kernels=True))
    torch.cuda.empty_cache()  # of the FP32 weights that it began with
    return model


def _quantized(model: LanguageModel) -> dict[str, LanguageModel]:
    return {kind: copy.deepcopy(model).quantize(kind) for kind in ("int8", "int4")}


def _steps(model: LanguageModel, batch: int = 1) -> tuple[str, ...]:
    return STEPS[: STEPS.index(choose_step(None, model, batch)) + 1]


def _profile_shape(section: Section, name: str, model: LanguageModel, copy_rate: float) -> None:
    quantized, stock = _quantized(model), peers.stock_model(model)
    for case in CASES:
        steps = _steps(model, case.batch)
        timed = steps if case == HEADLINE else steps[-1:]
        variants = {step: (model, step) for step in timed}
        variants |= {f"{steps[-1]}, {kind}": (each, steps[-1]) for kind, each in quantized.items()}
        records = _measure(variants, case, stock)
        # Under a name of their own, so that no ratio sets them against a peer with plain weights.
        section.records += [
            each
            if each.variant in (*timed, *peers.NAMES)
            else dataclasses.replace(each, operator="quantised token")
            for each in records
        ]
        if case == HEADLINE:
            _summarize(section, name, model, steps[-1], records, copy_rate)
    _add_first_token(section, name, model, stock)


def _measure(
    variants: Mapping[str, tuple[LanguageModel, str]], case: Case, stock: Any = None
) -> list[Record]:
    """The first variant's model is the plain one, whose weights the peers get."""
    model = next(iter(variants.values()))[0]
    prompts = random_prompts(model.config, *[case.prompt] * case.batch)
    on_gpu = model.device.type == "cuda"
    ours: dict[str, Work] = {}
    tokens: dict[str, int] = {}
    errors: dict[str, float] = {}
    on_card: dict[str, Work] = {}
    for name, (each, step) in variants.items():
        decoder = Decoder(each, case.batch, case.prompt + TOKENS, step)
        with contextlib.suppress(NotWrittenYet):
            decoder.start(prompts, TOKENS, Sampling())
            errors[name] = Reference(each).check(decoder)
            has_graph = includes(decoder.step, "graph")
            tokens[name] = 1 if not on_gpu else TOKENS if has_graph else EAGER_TOKENS
            start = decoder.sequences.positions.clone()
            ours[name] = partial(_write, name, decoder, start, tokens[name])
            if on_gpu and not has_graph:
                with recording() as graph:
                    decoder.logits()
                on_card[name] = graph.replay
    others = _peers(model, prompts, stock) if on_gpu else {}
    tokens |= {name: EAGER_TOKENS if name == peers.TRANSFORMERS else TOKENS for name in others}

    def timer(work: Mapping[str, Work]) -> dict[str, Timing]:
        graphs = time_on_device(on_card) if on_card else {}
        return {
            name: dataclasses.replace(
                run,
                median_ms=run.median_ms / tokens[name],
                spread_ms=run.spread_ms / tokens[name],
                graph_ms=graphs[name].median_ms if name in graphs else None,
            )
            for name, run in time_by_wall_clock(work).items()
        }

    weights = sum(weight.numel() for weight in model.parameters())
    sizes = {"B": case.batch, "prompt": case.prompt, "width": model.config.width}
    flops, moved = 2 * case.batch * weights, weights * model.dtype.itemsize
    return measure(
        Workload("token", sizes, model.dtype, model.device, flops, moved),
        ours,
        others,
        errors.__getitem__,
        timer,
    )


def _write(name: str, decoder: Decoder, start: torch.Tensor, tokens: int) -> str:
    """Writes so many tokens, from the same position each time. The name leads to its error."""
    decoder.advance(tokens)
    decoder.sequences.positions.copy_(start)
    decoder.sequences.longest -= tokens
    return name


def _peers(model: LanguageModel, prompts: list[list[int]], stock: Any) -> dict[str, Work]:
    reference = Reference(model)
    started = Decoder(reference.plain, len(prompts), len(prompts[0]) + TOKENS, "cache")
    started.start(prompts, TOKENS, Sampling())
    static = peers.StaticPeer(reference.plain, started)
    exact, plain = reference.logits(started)
    compare(static.logits(), exact, plain)  # it does the same work
    found: dict[str, Work] = {
        peers.GRAPH: static.as_graph(TOKENS, compiled=False),
        peers.COMPILED: static.as_graph(TOKENS, compiled=True),
    }
    if stock is not None:
        ids = torch.tensor(prompts, device=model.device)
        found[peers.TRANSFORMERS] = peers.stock_decoding(stock, ids, EAGER_TOKENS)
    return found


def _summarize(
    section: Section,
    name: str,
    model: LanguageModel,
    top: str,
    records: list[Record],
    copy_rate: float,
) -> None:
    times = {record.variant: record.time_ms or math.nan for record in records}
    floor = sum(weight.nbytes for weight in model.parameters()) / copy_rate
    rows = [
        [each.variant, each.time_ms, each.graph_ms, round(1e3 / times[each.variant])]
        for each in records
    ]
    rows.append(["reading the weights once, at a copy's speed", floor, None, round(1e3 / floor)])
    columns = ["step", "ms a token", "its forward pass in a graph, ms", "tokens a second"]
    section.add_table(f"The ladder at the {name} shape", columns, rows)
    if top not in times:
        return
    if name == "135M":
        what = f"A token at the 135M shape, over {peers.COMPILED}"
        section.targets.append(Target(what, times[peers.COMPILED] / times[top], 3))
        return
    what = "A token at the 1B shape: the weights' bytes a second over a copy's"
    section.targets.append(Target(what, 100 * floor / times[top], 80, "%"))
    if int4 := times.get(f"{top}, int4"):
        section.targets.append(
            Target("A token at the 1B shape, INT4 over 16 bits", times[top] / int4, 1.8)
        )


def _add_first_token(section: Section, name: str, model: LanguageModel, stock: Any) -> None:
    ids = torch.tensor(random_prompts(model.config, CASES[-1].prompt), device=model.device)
    work: dict[str, Work] = {"ours": partial(model.generate, ids, 1)}
    work["PyTorch"] = partial(peers.first_token, on_pytorch(model), ids)
    if stock is not None:
        work[peers.TRANSFORMERS] = lambda: stock(ids, logits_to_keep=1).logits.argmax(dim=2)
    with contextlib.suppress(NotWrittenYet):
        rows = [[who, timing.median_ms] for who, timing in time_by_wall_clock(work).items()]
        title = f"The first token after {ids.shape[1]:,} at the {name} shape"
        section.add_table(title, ["variant", "ms"], rows)


def _copy_bytes_per_ms(device: torch.device) -> float:
    return 2**30 / time_on_device({"": copy_of(2**30, device)})[""].median_ms


if __name__ == "__main__":
    run_profile(profile, __file__)
