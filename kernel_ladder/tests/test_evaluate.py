import os
import re
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

import phase1_baseline
import phase5_complete
from kernel_ladder.cli import build_app
from kernel_ladder.evaluation import modes, nsight, problems
from kernel_ladder.evaluation.cases_file import Case

ATTENTION = "batch_size: 1; num_heads: 2; seq_len: 40; head_dim: 64; seed: 1\n"
SWIGLU = "batch_size: 2; seq: 3; in_features: 32; hidden_size: 24; seed: 1\n"


@pytest.fixture
def evaluate(tmp_path, device, monkeypatch):
    monkeypatch.setattr("utils.timing.benchmark.default_device", lambda: device)

    def invoke(mode, operator, cases, *options):
        (tmp_path / "cases.txt").write_text(cases)
        arguments = ["eval", mode, operator, str(tmp_path / "cases.txt"), *options]
        result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
        return result.exit_code, result.output

    return invoke


@pytest.fixture
def fake_ncu(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "ncu").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "ncu").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    return install


@pytest.mark.parametrize(
    ("operator", "cases"),
    [("attention", ATTENTION + ATTENTION.replace("seed: 1", "causal: 1")), ("SwiGLU", SWIGLU * 2)],
    ids=["attention", "swiglu"],
)
def test_right_kernels_exit_with_0(evaluate, operator, cases):
    exit_code, text = evaluate("test", operator, cases)
    assert exit_code == 0, text
    assert "2 of 2 cases passed" in text


@pytest.mark.parametrize("mode", ["test", "benchmark", "profile"])
def test_a_wrong_kernel_exits_with_112_and_is_not_measured(evaluate, monkeypatch, mode):
    def too_large(q, k, v, is_causal, rung):
        return 1.03 * phase1_baseline.attention(q, k, v)

    monkeypatch.setattr(phase5_complete, "attention", too_large)
    exit_code, text = evaluate(mode, "attention", ATTENTION)
    assert exit_code == 112
    assert "FAILED line 1" in text
    assert "elements are wrong" in text
    assert "─" not in text


def test_a_refused_case_fails_and_the_next_still_runs(evaluate):
    exit_code, text = evaluate("test", "attention", ATTENTION.replace("64", "300") + ATTENTION)
    assert exit_code == 112
    assert "head size 300" in text
    assert "passed line 2" in text


def test_a_bad_file_exits_with_113_before_anything_runs(evaluate):
    exit_code, text = evaluate("test", "attention", f"{ATTENTION}seq_len: many\n")
    assert exit_code == 113
    assert "cases.txt:2: seq_len must be a whole number" in text
    assert "passed" not in text


@pytest.mark.emulator
def test_a_case_too_large_to_emulate_is_refused_at_once(evaluate):
    huge = "batch_size: 4000; num_heads: 64; seq_len: 8192; head_dim: 128"
    exit_code, text = evaluate("test", "attention", huge)
    assert exit_code == 112
    assert "needs a GPU" in text


@pytest.mark.emulator
@pytest.mark.parametrize("mode", ["benchmark", "profile"])
def test_the_emulator_gives_counts_and_no_time(evaluate, mode):
    exit_code, text = evaluate(mode, "attention", ATTENTION, "--rung", "wmma")
    assert exit_code == 0, text
    assert re.search(r"wmma.* 10\.0 KiB ", text)  # the output: 2 x 40 x 64 halves, stored once
    assert " ms" not in text


@pytest.mark.parametrize("is_causal", [False, True])
def test_the_reference_in_blocks_is_the_reference(monkeypatch, is_causal):
    monkeypatch.setattr(problems, "_SCORES_AT_ONCE", 200)
    q, k, v = torch.randn(3, 2, 2, 17, 8, dtype=torch.float64)
    whole = phase1_baseline.attention(q, k, v, is_causal=is_causal)
    torch.testing.assert_close(problems._attention_in_blocks(q, k, v, is_causal), whole)


@pytest.mark.parametrize(
    ("compute", "memory", "dram", "waves", "bound"),
    [
        (85, 40, 10, 1, "compute"),
        (20, 90, 90, 8, "DRAM"),
        (20, 90, 5, 8, "cache or shared memory"),
        (30, 30, 30, 8, "latency"),
        (1, 2, 1, 0.0, "too few blocks"),
        (None, 90, 90, 8, "unknown"),
    ],
)
def test_what_bounds_a_kernel(compute, memory, dram, waves, bound):
    counters = nsight.KernelCounters("k", 1, compute=compute, memory=memory, dram=dram, waves=waves)
    assert counters.bound == bound


@pytest.mark.parametrize(
    "signature",
    ["void <unnamed>::tile<64, a::b>(c::d *)", "(anonymous namespace)::tile(int)", "a::tile"],
)
def test_a_kernel_goes_by_its_short_name(signature):
    assert nsight.short_name(signature) == "tile"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo '==ERROR== ERR_NVGPUCTRPERM - no permission' > $3; exit 1", "for administrators"),
        ("echo '==ERROR== Failed to initialize the profiler.'; exit 9", "Failed to initialize"),
        ("exit 0", "read no counters"),
    ],
    ids=["refused", "broken", "silent"],
)
def test_ncu_without_counters_says_why(fake_ncu, script, reason):
    fake_ncu(script)
    with pytest.raises(nsight.NoCounters, match=reason):
        nsight.read_counters(["program"])


def test_ncus_own_output_becomes_a_row_for_each_kernel(fake_ncu):
    recorded = Path(__file__).with_name("ncu_h100.csv")
    fake_ncu(f'cp "{recorded}" "$3"')
    kernels = nsight.read_counters(["program"])
    large, small = (modes.counters_table(Case(line, {}), kernels).rows for line in (2, 3))
    figures = ["0.0572", "65%", "35%", "30%", "0%", "49%", "16%"]
    assert large == [["wgmma_attention_kernel", *figures, "compute"]]
    assert small[0][-1] == "too few blocks"


def test_a_missing_ncu_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(nsight.NoCounters, match="was not found"):
        nsight.read_counters(["program"])


@pytest.mark.gpu
def test_the_benchmark_times_ours_beside_a_peer(evaluate):
    exit_code, text = evaluate("benchmark", "swiglu", SWIGLU)
    assert exit_code == 0, text
    assert re.search(r"ours +0\.\d+ .*\nPyTorch +0\.\d+ ", text)


@pytest.mark.gpu
@pytest.mark.slow
def test_without_counters_the_profile_is_torch_profilers(evaluate, fake_ncu):
    fake_ncu("echo '==ERROR== ERR_NVGPUCTRPERM'; exit 1")
    exit_code, text = evaluate("profile", "attention", ATTENTION, "--rung", "wmma")
    assert exit_code == 0, text
    assert "ERR_NVGPUCTRPERM" in text
    assert re.search(r"wmma_attention_kernel +1 +0\.\d+", text)
