"""On random programs, the race detector agrees with the definition of a race."""

import itertools
import random
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

from utils.build.launcher import Launcher
from utils.emulator import KernelFault

pytestmark = pytest.mark.emulator

SCRIPT = Launcher(Path(__file__).with_name("script.cu"))
READ, WRITE, ATOMIC, SYNC_BLOCK, SYNC_WARP, SHUFFLE = range(6)
FULL_WARP = -1
CASTS = [(0, 1), (0, 1, 2), (0, 1, 2, 3), (0, 1, 32), (0, 1, 32, 33, 64)]  # the threads that act


class Step(NamedTuple):
    action: int
    thread: int
    offset: int
    bytes: int
    mask: int

    def synchronises(self, thread):
        in_mask = thread // 32 == self.thread // 32 and self.mask >> thread % 32 & 1
        return self.action == SYNC_BLOCK or (self.action == SYNC_WARP and in_mask)


def random_script(rng, partial_masks):
    cast, steps = rng.choice(CASTS), []
    for action in rng.choices(range(6), weights=[5, 1, 2, 1, 4, 2], k=rng.randint(2, 12)):
        size = 4 if action == ATOMIC else rng.choice([1, 4])
        mask = rng.randint(1, 15) if partial_masks else FULL_WARP
        steps.append(Step(action, rng.choice(cast), rng.randrange(0, 4, size), size, mask))
    return steps


def has_race(steps):
    for (i, a), (j, b) in itertools.combinations(enumerate(steps), 2):
        both_access = max(a.action, b.action) <= ATOMIC
        commute = a.action == b.action != WRITE
        overlap = a.offset < b.offset + b.bytes and b.offset < a.offset + a.bytes
        if both_access and overlap and not commute:
            after_a = {a.thread}
            for step in steps[i:j]:
                if any(map(step.synchronises, after_a)):
                    after_a |= set(filter(step.synchronises, range(96)))
            if b.thread not in after_a:
                return True
    return False


def finds_race(steps):
    try:
        SCRIPT(
            torch.tensor(steps, dtype=torch.int32), len(steps), torch.zeros(1, dtype=torch.int32)
        )
    except KernelFault as fault:
        assert fault.kind == "race"
        return True
    return False


@pytest.fixture(autouse=True)
def without_line_numbers(monkeypatch):
    """Looking a line up takes far longer than running one of these programs."""
    monkeypatch.setattr("utils.emulator.faults.source_lines", lambda *_: [])


def verdicts(seed, partial_masks):
    rng = random.Random(seed)
    scripts = [random_script(rng, partial_masks) for _ in range(2000)]
    racy = {i for i, steps in enumerate(scripts) if has_race(steps)}
    assert 500 < len(racy) < 1500
    return racy, {i for i, steps in enumerate(scripts) if finds_race(steps)}


def test_a_race_is_found_if_and_only_if_there_is_one(seed):
    racy, found = verdicts(seed, partial_masks=False)
    assert found == racy


def test_partial_masks_raise_no_alarm_and_hide_little(seed):
    """Two readers stand for all, so a mask that covers both can hide a third."""
    racy, found = verdicts(seed, partial_masks=True)
    assert found <= racy
    assert len(found) >= 0.99 * len(racy)
