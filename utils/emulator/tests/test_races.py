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
READ, WRITE, ATOMIC, SYNC_BLOCK, SYNC_WARP, SHUFFLE, FENCE, SEND, RECEIVE = range(9)
THREADS = 96  # in a block
FULL_WARP = -1
CASTS = [(0, 1), (0, 1, 2), (0, 1, 2, 3), (0, 1, 32), (0, 1, 32, 33, 64)]  # the threads that act
GRID_CASTS = [(0, 96), (0, 1, 96), (0, 32, 96, 128), (0, 96, 192)]


class Step(NamedTuple):
    action: int
    thread: int
    offset: int
    bytes: int
    mask: int

    def synchronises(self, thread):
        in_mask = thread // 32 == self.thread // 32 and self.mask >> thread % 32 & 1
        in_block = thread // THREADS == self.thread // THREADS
        return (self.action == SYNC_BLOCK and in_block) or (self.action == SYNC_WARP and in_mask)


def random_script(rng, partial_masks):
    cast, steps = rng.choice(CASTS), []
    for action in rng.choices(range(6), weights=[5, 1, 2, 1, 4, 2], k=rng.randint(2, 12)):
        size = 4 if action == ATOMIC else rng.choice([1, 4])
        mask = rng.randint(1, 15) if partial_masks else FULL_WARP
        steps.append(Step(action, rng.choice(cast), rng.randrange(0, 4, size), size, mask))
    return steps


def random_messages(rng):
    """Accesses by several blocks. Between two, a message may go from one's thread to the next's."""
    cast = rng.choice(GRID_CASTS)
    steps, thread = [], rng.choice(cast)
    for flag in range(rng.randint(2, 5)):
        if rng.random() < 0.8:
            steps.append(Step(rng.choice([READ, WRITE, ATOMIC]), thread, 0, 4, FULL_WARP))
        sender, receiver = rng.choice([thread] * 5 + [*cast]), rng.choice(cast)
        meet = [(rng.choice([SYNC_BLOCK, SYNC_WARP]), thread)]
        fence = [(FENCE, rng.choice([thread, sender]))] * (rng.random() < 0.9)
        thread = rng.choice([receiver] * 5 + [*cast])
        between = [*rng.choice([meet + fence, fence + meet, fence]), (SEND, sender)]
        between += [(RECEIVE, receiver), (rng.choice([SYNC_BLOCK, SYNC_WARP]), receiver)]
        steps += [Step(action, who, flag, 4, FULL_WARP) for action, who in between]
    return steps


def threads_after(steps):
    """The threads that end up ordered after the first step."""
    after, fenced, flags = {steps[0].thread}, set(), set()
    for step in steps:
        for known in (after, fenced):
            if any(map(step.synchronises, known)):
                known.update(filter(step.synchronises, range(3 * THREADS)))
        if step.action == FENCE and step.thread in after:
            fenced.add(step.thread)
        if step.action == SEND and step.thread in fenced:
            flags.add(step.offset)
        if step.action == RECEIVE and step.offset in flags:
            after.add(step.thread)
    return after


def has_race(steps):
    for (i, a), (j, b) in itertools.combinations(enumerate(steps), 2):
        both_access = max(a.action, b.action) <= ATOMIC
        commute = a.action == b.action != WRITE
        overlap = a.offset < b.offset + b.bytes and b.offset < a.offset + a.bytes
        if both_access and overlap and not commute and b.thread not in threads_after(steps[i:j]):
            return True
    return False


def finds_race(steps, in_global):
    blocks = max(step.thread for step in steps) // THREADS + 1
    word, flags, sink = (torch.zeros(n, dtype=torch.int32) for n in (2, 8, blocks * THREADS))
    script = torch.tensor(steps, dtype=torch.int32)
    try:
        SCRIPT(script, len(steps), blocks, word if in_global else None, flags, sink)
    except KernelFault as fault:
        assert fault.kind == "race"
        return True
    return False


@pytest.fixture(autouse=True)
def without_line_numbers(monkeypatch):
    """Looking a line up takes far longer than running one of these programs."""
    monkeypatch.setattr("utils.emulator.faults.source_lines", lambda *_: [])


def verdicts(seed, make_script, in_global):
    """The scripts with a race, and those in which the emulator finds one."""
    rng = random.Random(seed)
    scripts = [tuple(make_script(rng)) for _ in range(2000)]
    racy = set(filter(has_race, scripts))
    assert 500 < len(racy) < 1500
    return racy, {steps for steps in scripts if finds_race(steps, in_global)}


@pytest.mark.parametrize("in_global", [False, True], ids=["shared", "global"])
def test_a_race_is_found_if_and_only_if_there_is_one(seed, in_global):
    racy, found = verdicts(seed, lambda rng: random_script(rng, partial_masks=False), in_global)
    assert found == racy


def test_partial_masks_raise_no_alarm_and_hide_little(seed):
    """Two readers stand for all, so a mask that covers both can hide a third."""
    racy, found = verdicts(seed, lambda rng: random_script(rng, partial_masks=True), False)
    assert found <= racy
    assert len(found) >= 0.99 * len(racy)


def test_messages_raise_no_alarm_and_hide_a_race_only_in_a_crowd(seed):
    """It takes a third reader, or a second atomic: two atomics can carry a message themselves."""
    racy, found = verdicts(seed, random_messages, True)
    assert found <= racy
    for steps in racy - found:
        actions = [step.action for step in steps]
        assert actions.count(READ) >= 3 or actions.count(ATOMIC) >= 2, steps
