"""What the sweeps over random shapes share: their seed, their builds, and their two targets."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from utils.build.errors import NotWrittenYet
from utils.cards import AMPERE, card_of
from utils.results.comparisons import comparisons, speedup
from utils.results.records import IDEAS, Record, Section, Target, geometric_mean
from utils.timing.clocks import Work, time_on_device

SWEEP_DRAWS = 60
WORST_SHARE = 0.85
_DEFAULT_SEED = 2030  # not one that the models which choose schedules were fitted on

Draw = TypeVar("Draw")


def sweep_seed() -> int:
    seed = os.environ.get("LADDER_SWEEP_SEED", str(_DEFAULT_SEED))
    if not seed.isdecimal():
        raise ValueError(f"LADDER_SWEEP_SEED must be a whole number, not {seed!r}.")
    return int(seed)


def sweep_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if card_of(device).runs(AMPERE) else torch.float16


def build_variants(draws: Iterable[Draw], build: Callable[[Draw], object]) -> None:
    """Calls `build` for each draw, side by side. A sweep would build its variants one by one."""
    with contextlib.suppress(NotWrittenYet), ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(build, draws))


def add_sweep(section: Section, what: str, cases: Sequence[list[Record]], goal: float) -> None:
    """Adds each case's records, and our speed over that of its fastest peer."""
    records = [record for case in cases for record in case]
    section.records += records
    ratios = [speedup(*pair) for each in comparisons(records) for pair in each.pairs()]
    if ratios:
        what += f", {len(ratios)} shapes drawn from seed {sweep_seed()}"
        section.targets += [
            Target(f"{what}, geometric mean", geometric_mean(ratios), goal),
            Target(f"{what}, at worst", min(ratios), WORST_SHARE),
        ]


def add_ideas(section: Section, ideas: Mapping[str, tuple[str, Work, Work]]) -> None:
    """A table of gains. Each idea has a shape's name, a call with it, and one without."""
    rows = []
    for idea, (shape, with_it, without) in ideas.items():
        with contextlib.suppress(NotWrittenYet):
            times = time_on_device({"with": with_it, "without": without}, seconds_each=0.01)
            rows.append(
                [idea, shape, f"{times['without'].median_ms / times['with'].median_ms:.2f}x"]
            )
    section.add_table(IDEAS, ["idea", "on", "gain"], rows)
