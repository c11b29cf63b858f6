"""The cards that the course knows, and which of them a tensor's kernels must fit."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from utils.build.overrides import overriding_environment

if TYPE_CHECKING:
    import torch

KIB = 1024
TURING, AMPERE, HOPPER = 75, 80, 90
UNLIMITED, UNLIMITED_MULTIPROCESSORS = "unlimited", 2**22


@dataclasses.dataclass(frozen=True)
class Card:
    name: str
    capability: int  # 75 for sm_75
    shared_memory: int  # the most bytes that one block can opt in to
    multiprocessors: int
    max_threads: int = 1024  # in one block

    def runs(self, capability: int) -> bool:
        """Whether code written for `capability` runs here. wgmma exists on Hopper alone."""
        return self.capability == HOPPER if capability == HOPPER else self.capability >= capability


CARDS = {
    "t4": Card("T4", 75, 64 * KIB, 40),
    "a100": Card("A100", 80, 163 * KIB, 108),
    "rtx3090": Card("RTX 3090", 86, 99 * KIB, 82),
    "l4": Card("L4", 89, 99 * KIB, 58),
    "h100": Card("H100", 90, 227 * KIB, 132),
    "b200": Card("B200", 100, 227 * KIB, 148),
    "rtx5090": Card("RTX 5090", 120, 99 * KIB, 170),
}


def card_named(key: str) -> Card:
    """`h100:4` is an H100 with four multiprocessors, on which small inputs fill several waves.

    On `h100:unlimited`, even the largest fill only one.
    """
    name, has_count, count = key.lower().replace(" ", "").partition(":")
    if name not in CARDS:
        raise ValueError(f"Unknown card {key!r}. Choose from: {', '.join(CARDS)}.")
    if not has_count:
        return CARDS[name]
    if count == UNLIMITED:
        return dataclasses.replace(CARDS[name], multiprocessors=UNLIMITED_MULTIPROCESSORS)
    if not (count.isdecimal() and 1 <= int(count) <= CARDS[name].multiprocessors):
        most = CARDS[name].multiprocessors
        raise ValueError(f"In {key!r}, the multiprocessors must number from 1 to {most}.")
    return dataclasses.replace(CARDS[name], multiprocessors=int(count))


# $LADDER_CARD's bytes, or None. Each call of an operator asks, and os.environ.get is far slower.
card_setting = functools.partial(os.environ._data.get, b"LADDER_CARD")  # type: ignore[attr-defined]


def chosen_card() -> Card | None:
    """The card that $LADDER_CARD or `acting_as` names, if any."""
    key = os.environ.get("LADDER_CARD")
    return card_named(key) if key else None


@contextlib.contextmanager
def acting_as(key: str) -> Iterator[Card]:
    """Gives the emulator this card's limits, and makes a newer GPU behave like it."""
    card = card_named(key)
    with overriding_environment(LADDER_CARD=key):
        yield card


def whole_card() -> contextlib.AbstractContextManager[object]:
    """Gives a card such as `h100:4` all its multiprocessors back."""
    name, is_part, _ = os.environ.get("LADDER_CARD", "").partition(":")
    return acting_as(name) if is_part else contextlib.nullcontext()


def unlimited_card(otherwise: str) -> contextlib.AbstractContextManager[object]:
    """Gives the chosen card, or else this one, a multiprocessor for every block that asks."""
    name = os.environ.get("LADDER_CARD", "").partition(":")[0] or otherwise
    return acting_as(f"{name}:{UNLIMITED}")


def card_of(device: torch.device, wanted_capability: int = TURING) -> Card:
    """The card whose rules hold on `device`.

    Unless a card was chosen, the emulator is a T4, or for code that asks, an A100 or an H100.
    """
    chosen = chosen_card()
    if device.type != "cuda":
        wanted = "h100" if wanted_capability == HOPPER else "a100"
        return chosen or CARDS["t4" if wanted_capability <= TURING else wanted]
    real = real_card(device)
    if chosen is None or chosen.capability == real.capability:
        return real
    if chosen.capability > real.capability:
        raise ValueError(f"LADDER_CARD: this {real.name} cannot act as the newer {chosen.name}.")
    return Card(
        f"{real.name} as {chosen.name}",
        chosen.capability,
        min(chosen.shared_memory, real.shared_memory),
        real.multiprocessors,
    )


@functools.cache
def real_card(device: torch.device) -> Card:
    import torch  # here, so that commands that need no tensors start quickly

    found = torch.cuda.get_device_properties(device)
    return Card(
        found.name,
        10 * found.major + found.minor,
        found.shared_memory_per_block_optin,  # type: ignore[attr-defined, unused-ignore]
        found.multi_processor_count,
    )
