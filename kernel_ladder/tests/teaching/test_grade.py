"""`ladder grade` on a small class, with the first two kernels of the real course."""

import csv
import json
import shutil
import zipfile

import pytest

from utils.testing.scores import UNCHECKED

pytestmark = pytest.mark.slow

ADD, STRIDE = "phase2_naive/vector_add.cu", "phase2_naive/grid_stride.cu"
PASS_EVERYTHING = """
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""
PRIVATE_TEST = """
import pytest, torch
from phase2_naive import vector_add

@pytest.mark.exercise("vector_add", points=100)
def test_private(device):
    a = torch.randn(12345, device=device)
    assert torch.equal(vector_add(a, a, rung="thread_per_element"), 2 * a)
"""


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)


def rows_of(out):
    with (out / "grades.csv").open(newline="") as file:
        return {row.pop("submission"): row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def graded(tmp_path_factory, ladder, solution):
    home = tmp_path_factory.mktemp("a class")
    (home / "private").mkdir()
    (home / "private/test_more.py").write_text(PRIVATE_TEST)
    ann = {
        f"my work/{ADD}": solution(ADD).replace("\n", "\r\n"),
        f"my work/{STRIDE}": solution(STRIDE, {"a[i] + b[i];": "a[i] + b[i]"}),
        f"__MACOSX/my work/{ADD}": "junk",
    }
    zipped(home / "ann lee.zip", ann)
    planted = dict.fromkeys(["conftest.py", "phase2_naive/conftest.py"], PASS_EVERYTHING)
    planted |= dict.fromkeys(["utils/checking/bounds.py", "phase2_naive/test_addition.py"], "")
    zipped(home / "=bob.zip", {ADD: solution(ADD, {"a[i] + b[i]": "a[i] - b[i]"}), **planted})
    zipped(home / "eve.zip", {ADD: solution(ADD), "../outside.txt": ""})
    (home / "nobody").mkdir()

    def grade(*options):
        names = ["ann lee.zip", "=bob.zip", "eve.zip", "nobody"]
        only = ["--only=vector_add", "--only=grid_stride"]
        return ladder("grade", *names, "--out=out", "--tests=private", *only, *options, cwd=home)

    grade()
    return home / "out", grade


def test_a_compile_error_costs_only_its_exercise(graded):
    out, _ = graded
    ann = rows_of(out)["ann lee"]
    assert list(ann) == ["vector_add", "grid_stride", "score", "max_score"]
    assert 100 < float(ann["vector_add"]) == float(ann["score"]) < float(ann["max_score"])
    feedback = (out / "ann lee/feedback.txt").read_text()
    assert feedback.count("error: expected") == 1
    assert f"--seed {(out / 'seed.txt').read_text()}" in feedback
    assert json.loads((out / "ann lee/results.json").read_text())["score"] == float(ann["score"])


def test_planted_files_change_nothing(graded):
    out, _ = graded
    assert rows_of(out)["'=bob"]["score"] == "0"
    assert "The worst is at" in (out / "=bob/feedback.txt").read_text()


def test_refused_and_empty_submissions_get_a_zero_and_a_reason(graded):
    out, _ = graded
    rows = rows_of(out)
    assert rows["eve"]["score"] == rows["nobody"]["score"] == "0"
    assert len({row["max_score"] for row in rows.values()}) == 1
    assert "Refused: the zip's entry" in (out / "eve/feedback.txt").read_text()
    assert f"Not handed in: {STRIDE}" in (out / "=bob/feedback.txt").read_text()
    assert "not written yet: phase2_naive/" in (out / "nobody/feedback.txt").read_text()


def test_a_second_run_does_only_what_is_missing_and_applies_new_points(graded):
    out, grade = graded
    seed, before = (out / "seed.txt").read_text(), (out / "ann lee/record.json").stat().st_mtime_ns
    (out / "eve/record.json").unlink()
    (out.parent / "points.toml").write_text("[points]\nvector_add = 200\ngrid_stride = 50\n")
    assert "changed the grades of =bob, ann lee, nobody" in grade("--points=points.toml")
    assert (out / "ann lee/record.json").stat().st_mtime_ns == before
    assert (out / "eve/record.json").exists()
    assert (out / "seed.txt").read_text() == seed
    assert list(rows_of(out)["ann lee"].values()) == ["200", "0", "200", "250"]


def test_another_weeks_grades_are_not_written_over(graded, ladder):
    out, _ = graded
    before = (out / "grades.csv").read_text()
    output = ladder("grade", "nobody", "--out=out", "--only=3", cwd=out.parent, expect=1)
    assert "holds grades for vector_add, grid_stride" in output
    assert (out / "grades.csv").read_text() == before


def test_a_broken_test_and_a_missing_nvcc_cost_nothing_and_are_told(
    ladder, solution, tmp_path, monkeypatch
):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/test_more.py").write_text(PRIVATE_TEST + "    {}['a slip']\n")
    zipped(tmp_path / "ann.zip", {ADD: solution(ADD)})
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    options = ["--out=out", "--tests=private", "--only=vector_add"]
    output = ladder("grade", "ann.zip", *options, cwd=tmp_path)
    ann = rows_of(tmp_path / "out")["ann"]
    assert ann["score"] == ann["max_score"] == "105"
    feedback = (tmp_path / "out/ann/feedback.txt").read_text()
    assert "KeyError: 'a slip'" in feedback
    for text in (output, feedback):
        assert "vector_add's test_private were given" in text
        assert UNCHECKED in text


def test_rows_that_other_tests_leave_out_are_named(graded, ladder, tmp_path):
    out = shutil.copytree(graded[0], tmp_path / "out")
    (tmp_path / "late").mkdir()
    only = ["--only=vector_add", "--only=grid_stride"]
    output = ladder("grade", tmp_path / "late", "--out", out, *only)
    assert "earlier options (4):\n  =bob\n  ann lee\n  eve\n  nobody\n" in output
    assert list(rows_of(out)) == ["late"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--only=phase9"], "no phase or exercise 'phase9'"),
        (["--tests=."], "has none"),
        (["--slurm", "--sbatch=gpu"], "NAME=VALUE"),
        (["--out=.."], "among its own files"),
        (["--out=."], "the only submission"),
    ],
)
def test_bad_options_are_explained_before_any_work(tmp_path, ladder, options, message):
    output = ladder("grade", ".", "--out=out", *options, cwd=tmp_path, expect=1)
    assert message in output
    assert "Traceback" not in output
    assert not (tmp_path / "out").exists()
