"""The report, on runs that are made up for these tests so that the right words are known."""

import dataclasses
import re

import pytest

from final.report import account, chapters, headlines, ladder, notebook, sentences
from final.report.account import Account, findings
from final.report.as_html import Page
from final.report.blocks import Chart, Heading, Notice
from final.report.changes import changes
from final.report.digest import TABLES, digest, tables_named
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
from utils.results.comparisons import comparisons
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


def text_of(blocks):
    """What a reader sees, without drawing the charts."""
    return " ".join(block.sentence if isinstance(block, Chart) else repr(block) for block in blocks)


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


def test_the_climb_is_told_from_the_data(gpu_run):
    (chart,) = ladder.timed_climb(gpu_run)
    assert "20.0 ms in phase 2's `naive` and 0.500 ms in phase 5's `wmma`" in chart.sentence
    assert "**40.0x as fast**" in chart.sentence
    assert "phase 3 gains 4.00x and phase 5 gains 10.0x (in FP16)" in chart.sentence
    assert "runs at 0.80x its speed" in chart.sentence
    assert [label.get_text() for label in chart.figure.axes[0].get_yticklabels()] == [
        *("phase 2: naive, FP32", "phase 3: tiled, FP32", "PyTorch, FP32"),
        *("phase 5: wmma, FP16", "cuDNN, FP16"),
    ]


def test_the_terminal_gets_the_climb_as_a_table(gpu_run, emulator_run):
    assert ladder.table(gpu_run).rows[-2] == ["phase 5: wmma, FP16", "0.500", "20.0", "40.0x"]
    assert ladder.table(emulator_run) is None


def test_a_loss_is_told_and_a_floor_is_no_rival():
    times = {64: (1.0, 4.0), 128: (2.0, 1.0)}
    records = [
        timed(variant, ms, role, shape={"N": length})
        for length, (ours, peer) in times.items()
        for variant, ms, role in (("a", ours, "ours"), ("B", peer, "peer"), ("copy", 0.1, "peer"))
    ]
    sentence = sentences.about(comparisons(records)[0], CEILINGS)
    assert "up to 10.0 TFLOP/s, 100% of the measured roof" in sentence
    assert "**1.41x** the speed of `B`" in sentence
    assert (
        "faster in 1 of the 2 cases; at worst ours has 0.50x the speed of `B`, at N=128."
        in sentence
    )


@pytest.mark.parametrize(
    ("key", "data", "words"),
    [
        ("peak_memory", {"a": {"512": 1, "1024": 2**21}}, "N = 1,024 one call allocates 2.00 MiB"),
        ("breakdown", {"fused": {"conv": 3.0, "fc": 1.0}}, "conv takes 75% of `fused`"),
        ("by_batch", {"P": {"8": 4.0}, "a": {"8": 2.0}}, "4,000 images a second, **2.00x**"),
        ("accuracy_by_timesteps", {"2": 0.8, "4": 0.9, "16": 0.85}, "best at T = 4, with **90.00%"),
        ("spike_raster", {"timesteps": 4, "layers": {"fc": [0b1011, 0]}}, "38% in fc"),
    ],
)
def test_each_series_has_its_sentence(key, data, words):
    assert words in sentences.about_series(key, data)


def test_missed_targets_come_first(gpu_run):
    _, paragraph, missed, folded = chapters.targets(gpu_run)
    assert "1 of 2 targets met" in paragraph.text
    assert missed.rows == [["Hard", "≥ 1x", "0.80x", "missed"]]
    assert folded.blocks[0].rows == [["Easy", "≥ 2x", "3.00x", "met"]]


def test_the_losses_name_the_peer_and_the_case(gpu_run):
    at = "B=4 H=8 N=2048 D=64 FP16"
    *_, table = chapters.losses(gpu_run)
    assert table.rows == [["Five: attention", "1 of 1", "0.80x", "cuDNN", at]]
    del gpu_run.sections[-1]
    assert "No peer is faster" in text_of(chapters.losses(gpu_run))


def test_fp32_and_fp16_are_never_averaged_together():
    records = [
        timed(variant, ms, role, dtype)
        for dtype, ours in (("float32", 4.0), ("float16", 1.0))
        for variant, ms, role in (("a", ours, "ours"), ("cuBLAS", 2.0, "peer"))
    ]
    sentence = sentences.about(comparisons(records)[0], CEILINGS)
    assert re.search(r"In FP16, .*\*\*2.00x\*\*.* In FP32, .*\*\*0.50x\*\*", sentence)


def test_a_headline_counts_the_cases_of_each_peer():
    records = [
        dataclasses.replace(timed(variant, ms, role, shape={"N": length}), operator="transformer")
        for length, variant, ms, role in (
            (1, "ours", 1.0, "ours"),
            (1, "torch.compile + graph", 1.5, "peer"),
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
    _, chart = chapters.twins(run_of(Section("s", "S", records)))
    assert "**0.50x** the speed of our Triton twin, 2.50x that of PyTorch" in chart.sentence
    assert [bar.get_height() for bar in chart.figure.axes[0].patches] == [2, 10, 5, 20]


@pytest.mark.parametrize("kept", [[], [0], [1], [2], [3], [0, 1], [1, 2, 3]], ids=str)
def test_any_sections_may_be_missing(gpu_run, kept):
    run = run_of(*(gpu_run.sections[index] for index in kept), Section("phase4_fused", "Four"))
    blocks = list(findings(run))
    titles = [block.text for block in blocks if isinstance(block, Heading)]
    assert ("The roofline" in titles) == (0 in kept)
    assert [section.title for section in run.sections] == [
        t for t in titles if " " not in t and t not in ("Targets", "Losses", "Errors")
    ]
    assert "No kernel of this section is written yet" in text_of(blocks)
    assert not re.search(r"\bNone\b|\bnan\b", text_of([*blocks, *digest(run)]))


def test_the_emulator_shows_traffic_and_no_speed(emulator_run):
    text = text_of(findings(emulator_run))
    assert "ask global memory for 16.0 MiB" in text
    assert "from 0.250 to 16.0 FLOPs a byte" in text
    assert "Stores fall from 128 KiB to 32.0 KiB in phase 4" in text
    assert not re.search(r"\bms\b|TFLOP", text)


def test_recorded_times_are_labelled_and_stand_in_only_for_the_emulator(
    gpu_run, emulator_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(account, "RECORDED", tmp_path / "recorded.json")
    save_results(emulator_run, tmp_path / "results.json")
    assert list(Account.of(tmp_path).recorded_findings()) == []

    save_results(gpu_run, account.RECORDED)
    assert "2 outputs in 2 sections passed" in text_of(Account.of(tmp_path).own_findings())
    recorded = Account.of(tmp_path).recorded_findings()
    assert next(recorded) == Heading("Recorded on the Test card", level=1)
    assert "the Test card, commit `abc1234`, 2030-01-02" in next(recorded).text
    assert list(Account.of(account.RECORDED).recorded_findings()) == []


def test_two_runs_are_compared_beyond_their_noise():
    noisy = dataclasses.replace(timed("noisy", 1.0), spread_ms=0.3)
    before = [
        timed("better", 2.0),
        timed("worse", 1.0),
        timed("same", 1.0),
        noisy,
        timed("gone", 1),
    ]
    after = [timed("better", 1.0), timed("worse", 1.5), timed("same", 1.01), timed("noisy", 1.2)]
    blocks = list(changes(run_of(Section("s", "S", before)), run_of(Section("s", "S", after))))
    assert "**1 are faster and 1 slower**; 2 did not change" in text_of(blocks)
    assert "0 only in this run, 1 only in the other" in text_of(blocks)
    verdicts = [row[-2:] for row in blocks[-1].blocks[0].rows]
    assert verdicts == [
        ["2.00x", "faster"],
        ["0.67x", "slower"],
        ["0.99x", "same"],
        ["0.83x", "same"],
    ]


def test_times_are_not_compared_with_counts(gpu_run, emulator_run):
    assert "do not compare" in text_of(changes(gpu_run, emulator_run))
    assert "2 did not change." in text_of(changes(emulator_run, emulator_run))


def test_a_compilers_message_is_shown_as_text():
    html = Page().write([Notice("`tile<16>` failed", "<script>kernel<<<1, 1>>>")])
    assert "<code>tile&lt;16&gt;</code>" in html
    assert "<script" not in html


@pytest.mark.slow
def test_the_notebook_becomes_one_page_without_code(gpu_run, tmp_path):
    pytest.importorskip("nbconvert")
    gpu_run.failures.append(Failure("phase4_fused", "It broke."))
    save_results(gpu_run, tmp_path / "results.json")
    notebook.export(tmp_path, tmp_path, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    for expected in ("40.0x as fast", "phase4_fused failed", "Against the other run", "<nav>"):
        assert expected in html
    assert html.count("<img") == html.count("<figcaption") >= 3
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
    monkeypatch.setattr("final.report.as_markdown.render", lambda figure, kind: b"")
    files = pages(load_results(account.RECORDED), ROOT)
    assert all((ROOT / name).is_file() for name in files)
    for name in (README, PAGE, ATTENTION_LESSON):
        assert files[name].decode() == (ROOT / name).read_text("utf-8"), (
            "Run: python -m final.report.publish"
        )


@in_a_checkout
def test_no_renamed_operator_or_peer_drops_out_of_the_docs():
    recorded = load_results(account.RECORDED)
    sections = {section.name: section for section in recorded.sections}
    wanted = [(section, name) for section, names in TABLES.items() for name in names]
    assert [name for section, name in wanted if not tables_named(name, sections[section])] == []
    assert [(row[0], bool(row[-1])) for row in headlines.table(recorded).rows] == [
        (contest.what, bool(contest.usual)) for contest in headlines.CONTESTS
    ]
