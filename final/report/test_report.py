"""The report, on runs that are made up for these tests so that the right figures are known."""

import copy
import dataclasses
import re

import pytest

from final.report import account, changes, headlines, ladder, modelled, notebook, overview, sections
from final.report.account import Account
from final.report.as_html import Page
from final.report.markdown import fill
from final.report.publish import (
    ATTENTION_LESSON,
    BEGIN,
    END,
    PAGE,
    README,
    ROOT,
    CannotPublish,
    pages,
    publish,
)
from utils.results import Failure, Results, load_results, save_results
from utils.results.records import Record, Section, Target

CEILINGS = {"bytes_per_second": 1e12, "fp32_flops": 1e13, "fp16_flops": 1e14}


def timed(variant, ms, role="ours", dtype="float32", shape=ladder.TIMED_SHAPE):
    error = 1e-6 if role == "ours" else None
    sizes = shape, dtype, "Test", 10**10, 10**7
    return Record("attention", variant, role, *sizes, ms, 0.0, error, clock="do_bench")


def counted(variant, loads, stores):
    names = "load_sectors", "store_sectors", "load_requests", "store_requests"
    counts = {f"global_{name}": 8 for name in names}
    counts |= {"global_load_bytes": loads, "global_store_bytes": stores}
    counts |= {"bank_conflicts": 0, "barriers": 0, "tensor_core_ops": 0}
    sizes = ladder.COUNTED_SHAPE, "float32", "emulator", 2**22, 2**17
    return Record("attention", variant, "ours", *sizes, error=1e-6, counts=counts)


def run_of(*sections, device="Test card"):
    return Results(device, "abc1234", "2030-01-02T03:04:05+00:00", {"Python": "3"}, list(sections))


def titled(chart):
    return f"![{chart.get_suptitle()}]"


def part(name, run, earlier=None, recorded=None):
    """A part of the report as Markdown, without drawing its charts."""
    return fill("report.md.j2", titled, part=name, run=run, earlier=earlier, recorded=recorded)


def bar_texts(chart):
    return [text.get_text() for text in chart.axes[0].texts]


@pytest.fixture
def gpu_run():
    tensor_cores = [
        timed("wmma", 0.5, dtype="float16"),
        timed("cuDNN", 0.4, "peer", "float16"),
        timed("phase 2", 21.0, "peer", "float16"),
    ]
    return run_of(
        Section(
            "phase1_baseline", "One", [timed("PyTorch", 4.0, "peer")], data={"ceilings": CEILINGS}
        ),
        Section("phase2_naive", "Two", [timed("naive", 20.0)], [Target("Easy", 3.0, 2.0)]),
        Section("phase3_tiled", "Three", [timed("tiled", 5.0), timed("naive", 22.0, "peer")]),
        Section("phase5_complete.flash_attention", "Five", tensor_cores, [Target("Hard", 0.8, 1)]),
    )


@pytest.fixture
def emulator_run():
    return run_of(
        Section("phase2_naive", "Two", [counted("naive", 2**24 - 2**17, 2**17)]),
        Section("phase4_fused", "Four", [counted("fused", 2**18 - 2**15, 2**15)]),
        device="emulator",
    )


def test_the_climb_counts_its_gains_from_our_slowest_rung(gpu_run):
    chart = ladder.timed_chart(gpu_run)
    assert [label.get_text() for label in chart.axes[0].get_yticklabels()] == [
        *("cuDNN, FP16", "phase 5: wmma, FP16", "PyTorch, FP32"),
        *("phase 3: tiled, FP32", "phase 2: naive, FP32"),
    ]
    assert bar_texts(chart)[:5] == ["50.0x", "40.0x", "5.00x", "4.00x", "1.00x"]


def test_the_terminal_gets_the_climb_as_a_table(gpu_run, emulator_run):
    assert ladder.table(gpu_run).rows[-2] == ["phase 5: wmma, FP16", "0.500", "20.0", "40.0x"]
    assert ladder.table(emulator_run).rows == []


def test_a_loss_is_shown_and_a_floor_is_no_rival():
    times = {64: (1.0, 4.0), 128: (2.0, 1.0)}
    records = [
        timed(variant, ms, role, shape={"N": length})
        for length, (ours, peer) in times.items()
        for variant, ms, role in (("a", ours, "ours"), ("B", peer, "peer"), ("copy", 0.1, "peer"))
    ]
    section = Section("s", "Five: S", records)
    assert sections.speedups(section).rows[0][1:] == ["B", "1.41x", "0.50x", "4.00x", "2"]
    (loss,) = overview.losses(run_of(section)).rows
    assert loss == ["Five: attention", "1 of 2", "0.50x", "B", "N=128 FP32"]


def test_fp32_and_fp16_are_never_averaged_together():
    records = [
        timed(variant, ms, role, dtype)
        for dtype, ours in (("float32", 4.0), ("float16", 1.0))
        for variant, ms, role in (("a", ours, "ours"), ("cuBLAS", 2.0, "peer"))
    ]
    assert [row[:3] for row in sections.speedups(Section("s", "S", records)).rows] == [
        ["attention, FP16", "cuBLAS", "2.00x"],
        ["attention, FP32", "cuBLAS", "0.50x"],
    ]


def test_the_speed_in_a_graph_and_the_hosts_times_stand_beside_the_headline():
    ours = dataclasses.replace(timed("a", 1.0), host_ms=0.012, graph_ms=0.5)
    peer = dataclasses.replace(timed("B", 1.0, "peer"), host_ms=0.008, graph_ms=1.0)
    table = sections.speedups(Section("s", "S", [ours, peer]))
    assert table.columns[-3:] == ["in a graph", "our host µs", "peer's host µs"]
    assert table.rows[0][-3:] == ["2.00x", "12.0", "8.00"]


def test_a_grid_has_an_operators_rates_and_a_models_times():
    records = [timed("a", 0.5, shape={"N": 1}), timed("B", 1.0, "peer", shape={"N": 1})]
    records.append(timed("a", 4.0, shape={"N": 2}))
    (rates,) = sections.grids(Section("s", "S", records))
    assert rates.columns == ["", "N=1", "N=2"]
    assert rates.rows == [["a", "20.0", "2.50"], ["B", "10.0", "-"]]
    records = [dataclasses.replace(record, clock="wall") for record in records]
    (times,) = sections.grids(Section("s", "S", records))
    assert times.rows[0] == ["a", "0.500", "4.00"]


def test_missed_targets_come_first(gpu_run):
    missed, folded = part("own findings", gpu_run).split("The targets that were met")
    assert "Met: 1 of 2" in missed
    assert "| Hard | ≥ 1x | 0.80x | missed |" in missed
    assert "| Easy | ≥ 2x | 3.00x | met |" in folded


def test_an_older_clock_is_never_called_do_bench(gpu_run):
    older = copy.deepcopy(gpu_run)
    for section in older.sections:
        section.records = [dataclasses.replace(each, clock="device") for each in section.records]
    assert "(do_bench)" in part("own findings", gpu_run)
    assert not re.search(r"[(*]do_bench", part("opening", older) + part("own findings", older))
    assert "different clocks" in part("comparison", gpu_run, older)
    assert "different clocks" not in part("comparison", gpu_run, gpu_run)


def test_a_headline_takes_a_peers_faster_mode_and_counts_the_cases_of_each():
    records = [
        dataclasses.replace(timed(variant, ms, role, shape={"N": length}), operator="transformer")
        for length, variant, ms, role in (
            (1, "ours", 1.0, "ours"),
            (1, "torch.compile + graph", 1.7, "peer"),
            (1, "max-autotune + graph", 1.5, "peer"),
            (1, "PyTorch FP32", 2.0, "peer"),
            (2, "ours", 1.0, "ours"),
            (2, "PyTorch FP32", 8.0, "peer"),
        )
    ]
    (row,) = headlines.table(run_of(Section("final.transformer", "T", records))).rows
    assert row[1:] == [
        "torch.compile + graph",
        "1.50x",
        "do_bench",
        "1",
        "4.00x over PyTorch FP32, in 2 cases",
    ]


def test_cuda_and_triton_stand_side_by_side():
    ours, peers = {"triton": 1.0, "scalar": 8.0, "vectorized": 2.0}, {"PyTorch": 5.0, "copy": 0.5}
    records = [
        timed(variant, ms, role, "float16")
        for role, times in (("ours", ours), ("peer", peers))
        for variant, ms in times.items()
    ]
    chart = overview.side_by_side(run_of(Section("s", "S", records)))
    assert bar_texts(chart) == ["PyTorch: 2.00", "Triton: 10.0", "CUDA: 5.00", "a plain copy: 20.0"]


@pytest.mark.parametrize("kept", [[], [0], [1], [2], [3], [0, 1], [1, 2, 3]], ids=str)
def test_any_sections_may_be_missing(gpu_run, kept):
    run = run_of(*(gpu_run.sections[index] for index in kept), Section("phase4_fused", "Four"))
    text = part("opening", run) + part("own findings", run)
    assert ("## The roofline" in text) == (0 in kept)
    assert re.findall(r"(?m)^### (.*)", text) == [section.title for section in run.sections]
    assert text.count("No kernel of this section is written yet") == 1
    assert not re.search(r"\bNone\b|\bnan\b", text + fill("performance.md.j2", titled, run=run))


def test_the_emulator_shows_traffic_and_no_speed(emulator_run):
    assert bar_texts(ladder.counted_chart(emulator_run)) == [
        "16.0 MiB, 0.250 FLOPs a byte",
        "256 KiB, 16.0 FLOPs a byte",
    ]
    text = part("opening", emulator_run) + part("own findings", emulator_run)
    assert "| fused | 224 KiB | 32.0 KiB |" in text
    assert not re.search(r"\bms\b|TFLOP", text)


def test_modelled_times_get_their_own_labelled_charts(emulator_run):
    row = {"exercise": "fused_plain", "seconds": 4e-3, "par_seconds": 2e-3}
    roofs = {"bytes_per_second": 3e12, "fp32_flops": 6e13, "fp16_flops": 6e14}
    rows = [row | {"flops": 4e10, "dram_bytes": 7e7}]
    emulator_run.sections[1].data["modelled"] = {"card": "H100", "ceilings": roofs, "rows": rows}
    climb, roofline = modelled.charts(emulator_run)
    assert bar_texts(climb) == ["4.00 ms modelled", "2.00 ms par"]
    assert all("not measured" in chart.get_suptitle() for chart in (climb, roofline))
    assert "## The climb, modelled" in part("own findings", emulator_run)


def test_recorded_times_are_labelled_and_stand_in_only_for_the_emulator(
    gpu_run, emulator_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(account, "RECORDED", tmp_path / "recorded.json")
    save_results(emulator_run, tmp_path / "results.json")
    assert Account.of(tmp_path).recorded_findings() == []

    save_results(gpu_run, account.RECORDED)
    (recorded,) = Account.of(tmp_path).recorded_findings()
    assert recorded.startswith("# Recorded on the Test card\n\n> **Everything below is recorded")
    assert "the Test card, commit `abc1234`, 2030-01-02" in recorded
    assert "40.0x" in recorded
    assert "40.0x" not in part("own findings", emulator_run, recorded=gpu_run)
    assert Account.of(account.RECORDED).recorded_findings() == []


def test_two_runs_are_compared_beyond_their_noise():
    noisy = dataclasses.replace(timed("noisy", 1.0), spread_ms=0.3)
    before = [timed("better", 2.0), timed("worse", 1.0), timed("same", 1.0), noisy]
    after = [timed("better", 1.0), timed("worse", 1.5), timed("same", 1.01), timed("noisy", 1.2)]
    earlier = run_of(Section("s", "S", [*before, timed("gone", 1)]))
    later = run_of(Section("s", "S", after))
    shared = changes.between(earlier, later)
    assert [change.verdict for change in shared] == ["faster", "slower", "same", "same"]
    assert bar_texts(changes.chart(shared)) == ["-50%", "+50%"]
    text = part("comparison", later, earlier)
    assert "| our kernels | 1 | 1 | 2 | 1.02x |" in text
    assert "Only in this one: 0.\nOnly in the other: 1." in text


def test_times_are_not_compared_with_counts(gpu_run, emulator_run):
    assert "do not compare" in part("comparison", gpu_run, emulator_run)
    assert "| our kernels | 0 | 0 | 2 | 1.00x |" in part("comparison", emulator_run, emulator_run)


def test_a_compilers_message_and_a_scripts_words_are_shown_as_text():
    section = Section("s", "S", notes=["`tile<16>` beats tile<half> and a<b."])
    section.add_table("T", ["a|b"], [["vector<int>"]])
    run = run_of(section)
    run.failures.append(Failure("broken.cu", "error:\n\n```\n<table>kernel<<<1, 1>>> **"))
    html = Page().write([part("opening", run), part("own findings", run)])
    assert "<code>tile&lt;16&gt;</code> beats tile&lt;half&gt; and a&lt;b." in html
    assert "<th>a|b</th>" in html and "<td>vector&lt;int&gt;</td>" in html
    assert "<code>error:\n\n```\n&lt;table&gt;kernel&lt;&lt;&lt;1, 1&gt;&gt;&gt; **" in html


@pytest.mark.slow
def test_the_notebook_becomes_one_page_without_code(gpu_run, tmp_path):
    pytest.importorskip("nbconvert")
    gpu_run.failures.append(Failure("phase4_fused", "It broke."))
    save_results(gpu_run, tmp_path / "results.json")
    notebook.export(tmp_path, tmp_path, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    for expected in ("40.0x", "phase4_fused failed", "Against the other run", "<nav>"):
        assert expected in html
    assert html.count("<img") >= 3
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', html)
    )
    assert not re.search(r"<script|@import|url\(|import os", html)


def test_publishing_writes_the_page_its_figures_and_its_source(gpu_run, tmp_path):
    del gpu_run.sections[2:]
    gemm = [timed("wgmma", 1.0, dtype="float16"), timed("cuBLAS", 1.25, "peer", "float16")]
    gemm = [dataclasses.replace(record, operator="linear") for record in gemm]
    gpu_run.sections.append(Section("phase5_complete.gemm", "GEMM", gemm))
    docs = tmp_path / "docs"
    (docs / "figures").mkdir(parents=True)
    (docs / "figures/outdated.svg").touch()
    (tmp_path / README).write_text(f"Above\n{BEGIN}\noutdated\n{END}\nBelow\n")
    publish(gpu_run, tmp_path)

    linked = re.findall(r"\]\((figures/.*?)\)", (tmp_path / PAGE).read_text("utf-8"))
    assert "figures/ladder.svg" in linked
    assert {docs / name for name in linked} == set(docs.glob("figures/*"))
    readme = (tmp_path / README).read_text("utf-8")
    assert re.fullmatch(r"Above\n.*Test card.*\| cuBLAS \| 1.25x \|.*\nBelow\n", readme, re.S)
    assert "outdated" not in readme
    again = pages(load_results(docs), tmp_path)
    assert again == {name: (tmp_path / name).read_bytes() for name in again}


def test_an_emulator_run_is_never_published(emulator_run, tmp_path):
    with pytest.raises(CannotPublish, match="no times"):
        publish(emulator_run, tmp_path)


@pytest.mark.parametrize("readme", ["No markers", BEGIN, f"{END} {BEGIN}"])
def test_nothing_is_published_without_the_readmes_markers(gpu_run, tmp_path, readme):
    (tmp_path / README).write_text(readme)
    with pytest.raises(CannotPublish, match="needs the line"):
        publish(gpu_run, tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(README, readme)]


in_a_checkout = pytest.mark.skipif(
    not (account.RECORDED.exists() and (ROOT / README).exists()),
    reason="only a checkout has both the recorded run and the README",
)


@in_a_checkout
def test_the_readme_and_the_docs_say_what_the_recorded_run_says(monkeypatch):
    monkeypatch.setattr("final.report.publish.render", lambda figure, kind: b"")
    files = pages(load_results(account.RECORDED), ROOT)
    assert all((ROOT / name).is_file() for name in files)
    for name in (README, PAGE, ATTENTION_LESSON):
        assert files[name].decode() == (ROOT / name).read_text("utf-8"), (
            "Run: python -m final.report.publish"
        )


@in_a_checkout
def test_no_renamed_operator_or_peer_drops_out_of_the_docs():
    recorded = load_results(account.RECORDED)
    assert overview.technique_gains(recorded).rows
    assert [(row[0], bool(row[-1])) for row in headlines.table(recorded).rows] == [
        (what, bool(headline.usual) or headline.operator.endswith("sweep"))
        for what, headline in headlines.HEADLINES.items()
    ]
