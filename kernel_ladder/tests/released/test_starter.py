"""A student who has a released starter installs today's `ladder`."""

import re
import shutil
import zipfile

import pytest

from kernel_ladder.starter.exercises import exercises_of
from kernel_ladder.starter.original import Original, original_of

pytestmark = pytest.mark.slow

ADD = "phase2_naive/vector_add.cu"


@pytest.fixture(scope="module")
def starter(released, tmp_path_factory):
    """With one exercise written, and checked by the release."""
    folder = tmp_path_factory.mktemp("student") / "starter"
    released.ladder("init", folder, cwd=folder.parent)
    released.hand_in([ADD], folder)
    released.ladder("check", "vector_add", cwd=folder)
    return folder


def test_todays_ladder_works_in_it(starter, today, tmp_path):
    here = starter / "phase2_naive"
    assert f"working on {starter}" in today.ladder("--version", cwd=here)
    assert "Core: 1 of 37 exercises done, 5 points" in today.ladder("check", cwd=here)
    assert "5 / 5" in today.ladder("check", "vector_add", cwd=here)
    assert "Ready" in today.ladder("doctor", cwd=here)
    today.ladder("submit", "--out", tmp_path / "work.zip", cwd=here)
    with zipfile.ZipFile(tmp_path / "work.zip") as archive:
        assert archive.read(ADD) == (starter / ADD).read_bytes()


def test_its_progress_and_its_manifest_open_in_todays_starter(starter, today, tmp_path):
    new = tmp_path / "new"
    today.ladder("init", new, cwd=tmp_path)
    (new / "results").mkdir()
    for file in (ADD, "results/progress.json", "exercises.json"):
        shutil.copy(starter / file, new / file)
    progress = today.ladder("check", cwd=new)
    assert "Core: 1 of 37 exercises done, 5 points" in progress
    assert "Extra credit: 0 of 16" in progress


def test_todays_ladder_updates_it_around_every_solution(released, today, tmp_path):
    folder = tmp_path / "starter"
    released.ladder("init", folder, cwd=tmp_path)
    paths = (path for path in folder.rglob("*") if path.is_file())
    files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    assert Original.of(files, original_of(folder).made) == original_of(folder)

    answers = {file for exercise in exercises_of(folder) for file in exercise.files}
    for file in answers:  # between the starter's own marks, where a student writes
        solution = (released.root / file).read_bytes()
        (folder / file).write_bytes(re.sub(rb"(BEGIN|END) SOLUTION", rb"\1 EXERCISE", solution))
    today.ladder("update", cwd=folder)  # which exits with 1 for a conflict
    assert "They are: count_costs" in today.ladder("submit", cwd=folder)
