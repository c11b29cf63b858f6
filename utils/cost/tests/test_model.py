from pathlib import Path

import pytest

from utils import emulator
from utils.build.errors import ToolchainError
from utils.cards import CARDS
from utils.cost import verdicts
from utils.cost.constants import constants_of
from utils.cost.lines import Profile
from utils.cost.model import wave_seconds
from utils.cost.sampled import estimates_of, trace_program
from utils.cost.terms import Term
from utils.emulator.build import find_compiler
from utils.emulator.source_lines import Line

SOURCE = Path(__file__).with_name("kernels.cu").resolve()
H100 = constants_of(CARDS["h100"], shipped_only=True)
THREADS = 1024 * 256


def run(name, n):
    return trace_program(SOURCE, [name, str(n)], CARDS["h100"])


def modelled(name, n):
    try:
        return estimates_of(run(name, n).traces, H100)[0]
    except ToolchainError as error:
        pytest.skip(str(error))


def line_with(comment):
    lines = SOURCE.read_text().splitlines()
    return Line(SOURCE, next(n for n, text in enumerate(lines, 1) if f"// {comment}" in text))


@pytest.mark.parametrize(("stride", "sectors"), [(1, 4), (2, 8), (32, 32)])
def test_counts_stand_at_their_lines(stride, sectors):
    lines, warps = Profile(run("strided", stride).traces[0]).lines, 2**13 * 8
    load, store = lines[line_with("the strided load")], lines[line_with("a quarter stores")]
    assert (load.global_requests, load.sectors) == (warps, warps * sectors)
    assert (load.asked_share, load.idle_share) == (4 / sectors, 0)
    assert (store.asked_share, store.idle_share) == (0.25, 0.75)


def test_a_sample_scales_to_what_a_whole_run_counts():
    sampled = Profile(run("conflicts", 2).traces[0]).lines.values()
    with emulator.counting() as launches:
        emulator.load(SOURCE, CARDS["h100"]).run_main(["conflicts", "2"], CARDS["h100"])
    assert sum(line.bank_conflicts for line in sampled) == launches[0].bank_conflicts > 0
    assert sum(line.asked_bytes for line in sampled) == launches[0].global_asked_bytes


@pytest.mark.parametrize("steps", [1003, 200_000])
def test_a_long_block_is_counted_to_its_end(steps):
    (trace,) = run("iterate", steps).traces
    assert not trace.launch.is_cut_short
    assert Profile(trace).runs[line_with("the iteration")].warps == 8 * steps


@pytest.mark.parametrize("kernel", ["dots", "iterate"])
@pytest.mark.parametrize("length", [3, 64, 1003])
def test_unrolled_loops_do_the_flops_of_the_source(kernel, length):
    assert modelled(kernel, length).flops == pytest.approx(2 * length * THREADS, rel=0.02)


def test_bank_conflicts_cost_time_and_are_named():
    slow, fast = modelled("conflicts", 200), modelled("padded", 200)
    assert slow.bound == Term.L1 and slow.seconds > 10 * fast.seconds
    assert slow.costliest_line == (line_with("the column"), Term.L1)
    assert "31 extra passes" in verdicts.remarks(slow)[-1]


def test_the_reason_is_the_bounds_even_if_another_term_has_a_longer_line():
    estimate = modelled("iterate", 4000)
    shorter = {line_with("the column"): 0.9 * estimate.seconds_of(Term.ARITHMETIC)}
    halved = {line: seconds / 2 for line, seconds in estimate.terms[Term.ARITHMETIC].items()}
    halved[None] = halved.get(None, 0) + sum(halved.values())
    estimate.terms.update({Term.L1: shorter, Term.ARITHMETIC: halved})
    assert estimate.bound == Term.ARITHMETIC
    assert estimate.costliest_line == (line_with("the iteration"), Term.ARITHMETIC)


@pytest.mark.parametrize(
    ("kernel", "n", "advice"),
    [
        ("iterate", 4000, "FP32 lanes"),
        ("in_fp64", 400, "FP64"),
        ("remainders", 400, "without / or %"),
        ("copy", 32, "more blocks"),
    ],
)
def test_a_reason_says_what_to_change(kernel, n, advice):
    assert advice in verdicts.remarks(modelled(kernel, n))[-1]


@pytest.mark.parametrize(
    ("kernel", "n", "bound"),
    [
        ("copy", 2**16, Term.DRAM),
        ("copy", 32, Term.TOO_FEW_BLOCKS),
        ("iterate", 4000, Term.ARITHMETIC),
        ("count", 1, Term.ATOMICS),
    ],
)
def test_bounds(kernel, n, bound):
    assert modelled(kernel, n).bound == bound


def test_a_wide_copy_runs_at_the_bandwidth():
    assert modelled("copy", 2**16).seconds == pytest.approx(2**29 / H100.dram_bytes, rel=0.1)


def test_a_burst_is_fetched_again_if_the_blocks_that_share_it_run_far_apart():
    together, apart = (modelled("fields", is_x).dram_bytes for is_x in (1, 0))
    assert together == pytest.approx(2**29, rel=0.01)
    assert apart > 7 * together


def test_an_index_that_wraps_round_sweeps_a_tensor_again_if_it_outgrows_l2():
    assert modelled("wrapping", 2**26).dram_bytes > 7 * 2**29
    assert modelled("wrapping", 2**20).dram_bytes == pytest.approx(2**23, rel=0.01)


def test_what_the_host_copied_in_decides_where_atomics_meet():
    assert modelled("count", 1).seconds > 20 * modelled("count", 2**20).seconds


def test_a_repeated_launch_is_sampled_once():
    traces = run("repeats", 500).traces
    assert len(traces) == 500 and len(set(traces)) == 2
    assert traces[1] is not traces[0] is traces[2]


def test_the_bytes_between_arguments_make_no_launch_new():
    if find_compiler().is_clang:
        pytest.skip("clang++ cannot clear them")
    assert len(set(run("gaps", 9).traces)) == 1


def test_the_hosts_own_check_costs_no_launch(monkeypatch):
    assert "status 3" in run("checks", 0).remark
    monkeypatch.setenv("LADDER_EMULATOR_SECONDS", "3")
    endless = run("checks", 1)
    assert len(endless.traces) == 1 and "was stopped" in endless.remark


def test_one_customer_takes_the_sum_and_many_the_longest_service():
    assert wave_seconds(1, 5, [2, 3]) == 10
    assert wave_seconds(200, 5, [2, 3]) == pytest.approx(200 * 3)
