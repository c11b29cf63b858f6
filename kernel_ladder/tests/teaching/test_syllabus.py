"""The syllabus is held to the marked regions, the tests' points and the speed trials."""

import re
import subprocess
import sys

import pytest

from kernel_ladder.grading.trials import TRIALS
from kernel_ladder.pipeline.scripts import find_scripts
from kernel_ladder.roots import own_root
from kernel_ladder.starter.contents import course_folders
from kernel_ladder.starter.exercises import exercises_of, select
from kernel_ladder.starter.syllabus import SYLLABUS, read_syllabus
from utils.testing.scores import parse_cases, tally

ROOT = own_root()
ENTRIES = read_syllabus(ROOT)


def test_it_lists_every_exercise_once():
    assert [entry.exercise for entry in ENTRIES] == [e.name for e in exercises_of(ROOT)]


@pytest.mark.slow
def test_its_points_are_those_on_the_tests(tmp_path):
    cases = tmp_path / "cases"
    options = ["--collect-only", "-q", "-m", "exercise", f"--cases-file={cases}"]
    subprocess.run(
        [sys.executable, "-m", "pytest", *course_folders(ROOT), *options], cwd=ROOT, check=True
    )
    collected = parse_cases(cases.read_text())
    folders = {exercise.name: exercise.folder for exercise in exercises_of(ROOT)}
    # `ladder check EXERCISE` looks in that folder alone.
    assert [case.id for case in collected if not case.file.startswith(folders[case.exercise])] == []
    on_tests = {score.exercise: score.maximum for score in tally(collected)}
    assert {entry.exercise: entry.points for entry in ENTRIES} == on_tests


def test_its_speed_points_are_those_of_the_trials():
    listed = {entry.exercise: entry.speed_points for entry in ENTRIES if entry.speed_points}
    assert listed == {name: trial.points for name, trial in TRIALS.items()}


@pytest.mark.parametrize(("row", "extra_credit"), [("Core", False), ("Extra credit", True)])
def test_its_totals_add_up(row, extra_credit):
    entries = [entry for entry in ENTRIES if entry.extra_credit == extra_credit]
    cells = re.search(rf"^\| {row} \|(.*)\|$", (ROOT / SYLLABUS).read_text(), re.MULTILINE)[1]
    assert [float(cell) for cell in cells.split("|")] == [
        len(entries),
        sum(entry.hours for entry in entries),
        sum(entry.points for entry in entries),
        sum(entry.speed_points for entry in entries),
    ]


@pytest.mark.parametrize("exercise", exercises_of(ROOT), ids=lambda exercise: exercise.name)
def test_every_exercise_has_a_lesson_that_names_it_and_folds_its_hints(exercise):
    lesson = (ROOT / exercise.lesson(ROOT)).read_text()
    assert exercise.name in lesson
    assert "<details>" in lesson


def test_each_lesson_has_a_check_and_a_profile_command_that_name_something():
    exercises = exercises_of(ROOT)
    for page in {exercise.lesson(ROOT) for exercise in exercises}:
        lesson = (ROOT / page).read_text()
        checks = re.findall(r"ladder check (\w+)", lesson)
        profiles = re.findall(r"ladder profile (\w+)", lesson)
        assert checks and profiles, page
        select(exercises, set(checks) - {"EXERCISE"})  # both raise on an unknown name
        find_scripts(ROOT, profiles)
