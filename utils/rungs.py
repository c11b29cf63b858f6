"""A rung is one implementation of an operator. This picks the fastest one that fits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import torch

from utils.build.launcher import Launcher
from utils.cards import TURING, card_of

Run = TypeVar("Run", bound=Callable[..., Any])


def _takes_anything(*inputs: Any) -> str | None:
    return None


@dataclass(frozen=True)
class Rung(Generic[Run]):
    name: str
    run: Run
    launchers: tuple[Launcher, ...]
    # Given the inputs, why this rung cannot take them ("takes FP16 or BF16"), or None if it can.
    refuses: Callable[..., str | None] = _takes_anything

    def why_not(self, device: torch.device, *inputs: Any) -> str | None:
        reasons = (launcher.why_not_on(device) for launcher in self.launchers)
        return next(filter(None, reasons), None) or self.refuses(*inputs)

    @cached_property
    def capability(self) -> int:
        return max((launcher.capability for launcher in self.launchers), default=TURING)

    @property
    def written(self) -> bool:
        return all(map(_is_written, self.launchers))


def choose(
    rungs: Sequence[Rung[Run]], name: str | None, device: torch.device, *inputs: Any
) -> Rung[Run]:
    """The rung called `name`, or the first of `rungs` (fastest first) that takes `inputs`."""
    if name is not None:
        rung = next((rung for rung in rungs if rung.name == name), None)
        if rung is None:
            names = ", ".join(repr(rung.name) for rung in rungs)
            raise ValueError(f"rung must be one of {names}, not {name!r}.")
        if reason := rung.why_not(device, *inputs):
            raise ValueError(f"rung {name!r} {reason}.")
        return rung

    card = card_of(device)
    native = [rung for rung in rungs if rung.capability == TURING or card.runs(rung.capability)]
    fitting = None
    for rung in native:
        if rung.why_not(device, *inputs) is None:
            fitting = rung
            if rung.written:
                break
    if fitting is None:
        reasons = "; ".join(f"{rung.name!r} {rung.why_not(device, *inputs)}" for rung in native)
        raise ValueError(f"No rung takes this input on the {card.name}: {reasons}.")
    # If none is written yet, this is the lowest: the one to write first, as running it will say.
    return fitting


_written: set[Launcher] = set()


def _is_written(launcher: Launcher) -> bool:
    """Reads the sources only until the answer is yes, since every call of an operator asks."""
    if launcher not in _written and launcher.placeholder() is None:
        _written.add(launcher)
    return launcher in _written
