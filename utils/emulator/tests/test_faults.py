"""Every planted bug in examples/faults.cu is reported, at its line, by both compilers."""

import functools
import pickle
import re
from pathlib import Path

import pytest

from utils import emulator
from utils.cards import CARDS

pytestmark = pytest.mark.emulator

EXAMPLES = Path(emulator.__file__).resolve().parent / "examples"
SOURCE = EXAMPLES / "faults.cu"
PLANTED = {
    name: (found[2], number)
    for number, line in enumerate(SOURCE.read_text().splitlines(), start=1)
    if (found := re.search(r"// FAULT (.+): ([\w-]+)$", line))
    for name in found[1].split(", ")
}
TIMED = {name for name, (kind, _) in PLANTED.items() if kind in ("endless", "deadlock")}


@functools.cache
def load(source, compiler):
    return emulator.load(source, CARDS["t4"])


@pytest.fixture
def fault_of(compiler):
    def run(name, card="a100"):
        with pytest.raises(emulator.KernelFault) as caught:
            load(SOURCE, compiler).run_main([name], CARDS[card])
        return caught.value

    return run


@pytest.mark.parametrize("name", PLANTED)
def test_fault_is_found_at_its_line(fault_of, name, monkeypatch):
    if name in TIMED:
        monkeypatch.setenv("LADDER_EMULATOR_SECONDS", "0.5")
    fault = fault_of(name)
    assert (fault.kind, fault.line) == PLANTED[name], fault
    assert fault.file == SOURCE
    assert f"faults.cu:{fault.line}" in str(fault)


def test_an_endless_loop_is_found_wherever_the_timer_strikes(fault_of, monkeypatch):
    monkeypatch.setenv("LADDER_EMULATOR_SECONDS", "0.1")
    assert {fault_of("endless_loop").line for _ in range(30)} == {PLANTED["endless_loop"][1]}


def test_every_bug_has_a_marked_line(compiler, capfd):
    assert load(SOURCE, compiler).run_main([], CARDS["t4"]) == 0
    assert set(capfd.readouterr().out.split()) == set(PLANTED)


@pytest.mark.parametrize(
    ("name", "block", "thread"),
    [
        ("global_overrun", 1, 36),
        ("shared_overrun", 0, 63),
        ("unwritten_read", 0, 60),
        ("warp_barrier_for_block", 0, 32),
        ("skipped_shuffle", 0, 16),
        ("sum_with_returned_lanes", 0, 4),
    ],
)
def test_fault_names_kernel_block_and_thread(fault_of, name, block, thread):
    fault = fault_of(name)
    assert (fault.kernel, fault.block, fault.thread) == (name, (block, 0, 0), (thread, 0, 0))


def test_race_shows_both_accesses(fault_of):
    text = str(fault_of("missing_barrier"))
    assert "`first`" in text
    assert "first = data[0];" in text
    assert "data[threadIdx.x] = first;" in text


def test_race_across_the_rounds_of_a_loop_says_so(fault_of):
    assert "a round ahead" in str(fault_of("missing_second_barrier"))
    assert "a round ahead" not in str(fault_of("missing_barrier"))


def test_use_after_free_shows_the_free(fault_of):
    text = str(fault_of("use_after_free"))
    assert "after it was freed" in text
    assert "cudaFree(data);" in text


def test_fault_in_a_helper_shows_its_caller(fault_of):
    assert "clear(first, threadIdx.x + 1);" in str(fault_of("shared_overrun"))


def test_card_refuses_a_newer_instruction(fault_of):
    fault = fault_of("missing_copy_wait", card="t4")
    assert fault.kind == "launch"
    assert "cp.async needs sm_80, but the T4 is sm_75" in str(fault)


def test_fault_can_cross_to_another_process(fault_of):
    fault = fault_of("global_overrun")
    copy = pickle.loads(pickle.dumps(fault))
    assert (str(copy), copy.line, copy.thread) == (str(fault), fault.line, fault.thread)


def test_faults_leave_nothing_behind(fault_of, compiler):
    def transpose():
        with emulator.counting() as launches:
            assert load(EXAMPLES / "transpose.cu", compiler).run_main([], CARDS["t4"]) == 0
        return launches

    before = transpose()
    for name in sorted(PLANTED.keys() - TIMED):
        with emulator.counting():
            assert fault_of(name).kind == PLANTED[name][0]
    assert transpose() == before
