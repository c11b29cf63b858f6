"""A released exercise keeps its name, its files and its points, and is selected as it was."""

from pathlib import PurePosixPath

import pytest

from kernel_ladder.grading.course import Course
from kernel_ladder.roots import own_root
from kernel_ladder.tests.released.releases import listed, rows_of
from utils.cards import HOPPER, card_of

# What --only took, and the folder that it meant.
SPELLINGS = {
    **{"1": "phase1_baseline", "phase2": "phase2_naive", "phase3_tiled/": "phase3_tiled"},
    **{"4": "phase4_fused", "5": "phase5_complete", "final": "final"},
    **{"final.snn": "final/snn", "final/transformer": "final/transformer"},
    **{name: f"final/{name}" for name in ("snn", "cnn", "cifar", "transformer")},
    **{
        name: f"phase5_complete/{name}"
        for name in ("activations", "feed_forward", "flash_attention", "gemm", "norms")
    },
}


@pytest.fixture
def exercises(release):
    return listed(release, "exercises.json")


def test_grading_takes_the_released_exercises_with_their_files(exercises):
    graded = {each.name: list(each.files) for each in Course.load(own_root()).exercises}
    assert list(graded.items()) == [(name, old["files"]) for name, old in exercises.items()]


@pytest.mark.parametrize(("only", "folder"), SPELLINGS.items())
def test_only_a_phase_takes_its_released_exercises(exercises, only, folder):
    inside = [
        n for n, old in exercises.items() if PurePosixPath(old["files"][0]).is_relative_to(folder)
    ]
    assert [each.name for each in Course.load(own_root(), [only]).exercises] == inside != []


@pytest.mark.end_to_end
@pytest.mark.slow
def test_the_released_solutions_keep_their_points(exercises, released, today, device, tmp_path):
    released.hand_in(
        [file for old in exercises.values() for file in old["files"]], tmp_path / "old"
    )
    # Speed is the benchmark's to judge, and no test's.
    unpaid = "".join(f"{name} = 0\n" for name, old in exercises.items() if old["timed"])
    (tmp_path / "points.toml").write_text(f"[speed_points]\n{unpaid}")
    options = ["--out=grades", "--points=points.toml", "--time-limit=900"]
    today.ladder("grade", "old", *options, cwd=tmp_path, gpu=device.type == "cuda")

    row = rows_of(tmp_path / "grades")["old"]
    feedback = (tmp_path / "grades/old/feedback.txt").read_text()
    assert row.pop("score") == row.pop("max_score"), feedback
    assert list(row) == list(exercises)
    runs_everything = device.type == "cuda" and card_of(device).runs(HOPPER)
    for name, old in exercises.items():
        least = old["points"] if runs_everything else old["without_gpu"]
        if row[name] or device.type == "cpu" or runs_everything:  # an older card skips some
            assert least <= float(row[name] or 0) <= old["points"], f"{name}\n{feedback}"
