"""Tables and plots: the figures in them, and which ones a section gets."""

import dataclasses
import random

import pytest
from rich.console import Console

from utils.results.comparisons import comparisons
from utils.results.plots import comparison_plots, save_plots
from utils.results.records import Record, Section, Target
from utils.results.roofs import draw_roofline
from utils.results.tables import (
    Table,
    comparison_table,
    extra_tables,
    figure,
    print_table,
    ratio,
    size,
    targets_table,
)


def case(shape, flops=10**9, **times):
    return [
        Record(
            "op", name, role, shape, "float16", "Test", flops, 10**6, ms, ms / 10, clock="do_bench"
        )
        for name, ms in times.items()
        for role in ["ours" if name == "mine" else "peer"]
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.01923, "0.0192"),
        (9.996, "10.0"),
        (14.34, "14.3"),
        (2871.2, "2,871"),
        (0, "0"),
        (None, "-"),
    ],
)
def test_figures_have_three_digits(value, text):
    assert figure(value) == text


def test_a_ratio_keeps_two_digits_however_small():
    values = 0.00377, 0.0392, 0.104, 1.147, 9.997, 365.2
    assert [*map(ratio, values)] == ["0.0038x", "0.039x", "0.10x", "1.15x", "10.0x", "365x"]


@pytest.mark.parametrize(
    ("target", "cells"),
    [
        (Target("", 1.1466, 1.15), ["≥ 1.15x", "1.147x", "missed"]),
        (Target("", 0.99999, 1), ["≥ 1x", "0.99999x", "missed"]),
        (Target("", 0.954, 0.953), ["≥ 0.953x", "0.954x", "met"]),
        (Target("", 0.30004, 0.3, " ms", False), ["≤ 0.3 ms", "0.30004 ms", "missed"]),
        (Target("", 100.0, 99.95, "%"), ["≥ 99.95%", "100.00%", "met"]),
        (Target("", 90.75, 90, "%"), ["≥ 90%", "90.75%", "met"]),
        (Target("", 10000, 9995, ""), ["≥ 9,995", "10,000", "met"]),
        (Target("", 0, 0, "", False), ["≤ 0", "0", "met"]),
    ],
)
def test_a_targets_figures_never_contradict_its_verdict(target, cells):
    assert targets_table([target]).rows[0][1:] == cells


def test_a_table_leaves_out_the_columns_that_have_no_value():
    table = Table.of("T", [{"a": 1234, "b": None, "c": 0.5}, {"a": "x", "d": "y"}])
    assert table == Table("T", ["a", "c", "d"], [["1,234", "0.500", "-"], ["x", "-", "y"]])


def test_sizes_take_the_unit_that_fits():
    assert [size(n) for n in (12, 1536, 2**20, 2**41)] == [
        "12 B",
        "1.50 KiB",
        "1.00 MiB",
        "2,048 GiB",
    ]


def test_a_row_has_the_rate_and_the_ratio_to_the_best_peer():
    (comparison,) = comparisons(case({"N": 8, "causal": 1}, mine=0.5, slow=4, fast=1, copy=0.1))
    table = comparison_table(comparison)
    assert table.title == "op, N=8 causal FP16 (do_bench)"
    assert table.rows[0] == ["mine", "0.500", "10.0%", "2.00", "2.00x"]
    assert [row[4] for row in table.rows[1:]] == ["peer", "peer", "floor"]


@pytest.mark.parametrize(
    ("cases", "cells"),
    [
        (1, {"host µs": "8.00", "graph ms": "0.400"}),
        (7, {"our host µs": "8.00", "peer's host µs": "5.00", "our graph ms": "0.400"}),
    ],
)
def test_the_hosts_time_and_the_graphs_are_further_columns(cases, cells):
    details = {"mine": {"host_ms": 0.008, "graph_ms": 0.4}, "peer": {"host_ms": 0.005}}
    records = [each for b in range(cases) for each in case({"B": b}, mine=0.5, peer=1)]
    records = [dataclasses.replace(each, **details[each.variant]) for each in records]
    table = comparison_table(*comparisons(records))
    assert cells.items() <= dict(zip(table.columns, table.rows[0], strict=True)).items()


def test_a_memory_bound_operator_is_told_in_bandwidth():
    table = comparison_table(*comparisons(case({"N": 8}, flops=10**6, mine=0.001)))
    assert (table.columns[3], table.rows[0][3]) == ("GB/s", "1,000")


def test_many_cases_get_a_row_each():
    records = [each for b in range(1, 8) for each in case({"B": b, "D": 4}, mine=b, peer=2)]
    table = comparison_table(*comparisons(records[:-1]))
    assert table.title == "op, D=4 FP16 (do_bench), in ms"
    assert table.rows[3] == ["B=4", "4.00", "2.00", "0.250", "0.50x"]
    assert table.rows[6] == ["B=7", "7.00", "-", "0.143", "-"]


@pytest.mark.parametrize("width", [30, 80])
def test_a_narrow_terminal_breaks_no_name_and_no_figure(width):
    cells = ["register_blocked", "96.0 KiB", "1,234,567", "a sentence that is long enough " * 3]
    console = Console(width=width)
    with console.capture() as printed:
        print_table(Table("T", ["variant", "global loads", "bank conflicts", ""], [cells]), console)
    assert all(text in printed.get() for text in (*cells[:3], "conflicts"))
    assert printed.get().count("enough") == 3


def test_a_scripts_own_table_is_formatted():
    own = {"title": "T", "columns": list("abcd"), "rows": [["x", 12345, 0.123456, None]]}
    (table,) = extra_tables(Section("s", "S", data={"tables": [own]}))
    assert table.rows == [["x", "12,345", "0.123", "-"]]


def test_lengths_become_a_scaling_chart_of_the_measured_rates():
    sweep = [each for n in (8, 2, 4, 1) for each in case({"B": 1, "N": n}, mine=1 / n, peer=1)]
    apart = case({"N": 2}, mine=1, peer=2)
    bars, scaling = comparison_plots(*comparisons(sweep + apart))
    assert [bar.get_width() for bar in bars.axes[0].patches] == [1, 2]
    mine = scaling.axes[0].lines[0]
    assert mine.get_xydata().tolist() == [[1, 1], [2, 2], [4, 4], [8, 8]]


def test_a_whole_ladder_among_many_cases_has_a_chart_of_its_own():
    many = [each for b in range(2, 30) for each in case({"B": b}, mine=1, peer=2)]
    (rung,) = case({"B": 1}, mine=1)
    rungs = [dataclasses.replace(rung, variant=f"rung {ms}", time_ms=ms) for ms in range(6, 0, -1)]
    ladder, scatter = comparison_plots(*comparisons(rungs + many))
    assert [bar.get_width() for bar in ladder.axes[0].patches] == [1, 2, 3, 4, 5, 6]
    assert ladder.get_label() != scatter.get_label()
    assert scatter.get_suptitle().endswith("28 cases")


@pytest.mark.parametrize("seed", range(4))
def test_no_label_covers_another_where_points_crowd_under_the_roof(seed):
    draw = random.Random(seed).uniform
    crowd = [(f"operator {n}, FP16", "blue", draw(900, 5000), draw(400, 740)) for n in range(7)]
    ceilings = {"bytes_per_second": 4e12, "fp32_flops": 5e13, "fp16_flops": 7.5e14}
    (axes,) = draw_roofline("r", "R", "x", [*crowd, ("naive", "blue", 1, 1)], ceilings).axes
    boxes = [text.get_window_extent() for text in axes.texts if text.get_text()]
    assert all(label in "|".join(text.get_text() for text in axes.texts) for label, *_ in crowd)
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_every_kind_of_series_is_drawn(tmp_path):
    records = [each for b in range(1, 24) for each in case({"B": b}, b * 10**9, mine=b, peer=2)]
    data = {
        "peak_memory": {"fused": {"512": 2**20, "1024": 2**21}},
        "by_batch": {"PyTorch": {"16": 0.2, "32": 0.3}, "fused": {"16": 0.1, "32": 0.1}},
        "breakdown": {"transfers": {"upload": 0.2}},
        "accuracy_by_timesteps": {"1": 0.8, "2": 0.9},
        "spike_raster": {"timesteps": 4, "layers": {"conv1": [0b1010, 0]}},
    }
    ceilings = {"bytes_per_second": 1e12, "fp32_flops": 1e13, "fp16_flops": 1e14}
    files = save_plots(Section("s", "S", records, data=data), tmp_path, ceilings)
    assert {file.stem for file in files} == {"op", "roofline", *data}
    assert all(file.read_bytes().startswith(b"\x89PNG") for file in files)
