"""A term on the real course: part of it released, an exercise added, the starters brought up."""

import os
import re
import shutil
import subprocess
import sys
import time
import zipfile

import pytest

from kernel_ladder.errors import CourseError
from kernel_ladder.roots import UNFINISHED_UPDATE, own_root
from kernel_ladder.starter.contents import course_folders
from kernel_ladder.starter.exercises import exercises_of
from kernel_ladder.starter.generate import starter_of, write_files, write_starter
from kernel_ladder.starter.original import original_of, plain
from kernel_ladder.starter.scaffold import write_lesson

ROOT = own_root()
ADD = "phase2_naive/vector_add.cu"


def python(*arguments, cwd, expect=0):
    """With the code of `cwd` alone, as after `pip install -e .` there."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": "", "CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == expect, done.stdout
    return done.stdout


def own_ladder(*arguments, **options):
    return python("-m", "kernel_ladder", *arguments, **options)


def answer(starter, file, solved):
    """Fills each placeholder with that region of the solution, as a student would."""
    bodies = re.findall(r"BEGIN SOLUTION.*\n(?: *//   .*\n)*((?:.*\n)*?) *// END", solved)
    text = (starter / file).read_text()
    (starter / file).write_text(re.sub(r" *NOT_WRITTEN_YET.*\n", lambda _: bodies.pop(0), text))


@pytest.fixture
def checkout(tmp_path):
    clutter = shutil.ignore_patterns(".*cache", "__pycache__", ".git", ".venv", ".hypothesis")
    return shutil.copytree(ROOT, tmp_path / "my checkout", ignore=clutter)


@pytest.fixture
def first_starter(tmp_path):
    """As release 0.1.0 wrote it, less its data and figures."""
    original = original_of(tmp_path)
    write_files({name: original.text(name) for name in original.texts}, tmp_path / "first")
    return tmp_path / "first"


def test_through_a_phase_nothing_of_a_later_lesson_is_given():
    files = starter_of(ROOT, through="3")
    later = [each for each in exercises_of(ROOT) if each.folder.split("/")[0][:6] > "phase3"]
    later += [each for each in exercises_of(ROOT) if each.folder.startswith("final")]
    for exercise in later:
        assert not any(name.startswith(exercise.lesson(ROOT)[:-9]) for name in files)
        assert f"`{exercise.name}`".encode() not in files["docs/syllabus.md"]
        assert f'"{exercise.name}"'.encode() not in files["exercises.json"]
    assert "phase3_tiled/test_tiled.py" in files and "final/report/__init__.py" in files


def test_through_a_topic_the_later_topics_keep_only_the_code_that_the_phase_imports():
    files = starter_of(ROOT, through="layer_norm_warp")
    assert {"phase5_complete/norms/README.md", "phase5_complete/gemm/__init__.py"} <= {*files}
    assert b"layer_norm_block" in files["exercises.json"]
    assert [name for name in files if re.search(r"gemm/(README|test_|profile_|exer)", name)] == []


def test_through_the_last_lesson_is_the_whole_course():
    assert starter_of(ROOT, through=exercises_of(ROOT)[-1].name).keys() == starter_of(ROOT).keys()


def test_init_again_completes_a_part_and_releases_no_more(tmp_path):
    write_starter(ROOT, tmp_path, "2")
    (tmp_path / ADD).unlink()
    assert write_starter(ROOT, tmp_path) == [ADD]
    with pytest.raises(CourseError, match="ladder update --into"):
        write_starter(ROOT, tmp_path, "3")


@pytest.mark.parametrize(
    ("name", "phase", "message"),
    [
        *((name, "5", "cannot name a Python package") for name in ("My-Kernel", "../x", "lambda")),
        *((name, "5", "uses the name") for name in ("vector_add", "gemm", "gelu", "main", "snn")),
        ("addition", "2", "uses the name"),
        ("mine", "gemm", "takes a phase"),
        ("mine", "9", "no phase"),
    ],
)
def test_new_refuses_a_name_or_place_that_would_break_the_course(checkout, name, phase, message):
    with pytest.raises(CourseError, match=message):
        write_lesson(checkout, name, phase)


@pytest.mark.slow
def test_each_command_says_which_copy_it_uses_and_never_runs_a_students(tmp_path, checkout, ladder):
    output = ladder("init", tmp_path / "a", "--through=1", cwd=checkout / "docs")
    assert f"Using the course in {ROOT}," in output and f"--course {checkout}" in output

    student = tmp_path / "a"
    for file in ("kernel_ladder/__init__.py", "utils/__init__.py", "phase1_baseline/typer.py"):
        (student / file).write_text("raise SystemExit('The student was run.')")
    here = student / "phase1_baseline"
    command = [sys.executable, "-I", "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r}); "]
    command[-1] += "from kernel_ladder.cli import main; main()"  # as the console script starts
    for words in (["init", "b"], ["grade", ".", "--out=b"], ["autograder"], ["new", "mine"]):
        done = subprocess.run([*command, *words, "--course=.."], cwd=here, capture_output=True)
        assert done.returncode == 1 and b"is a starter" in done.stderr
    words = ["init", "--course", checkout, tmp_path / "b", "--through=1"]
    done = subprocess.run([*command, *words], cwd=here, capture_output=True, text=True)
    assert done.returncode == 0 and f"Using the course in {checkout}," in done.stderr


@pytest.mark.slow
def test_update_does_not_pass_over_the_checkout_that_holds_the_mend(tmp_path, checkout):
    write_starter(ROOT, published := tmp_path / "published", "1")
    lesson = "phase1_baseline/README.md"
    (checkout / lesson).write_text("Mended.\n")
    start = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); import kernel_ladder.cli as c; c.main()"
    )
    words = ["-I", "-c", start, "update", "--into", published]
    assert "with --course" in python(*words, cwd=checkout, expect=1)
    python(*words, "--course=.", cwd=checkout)
    assert (published / lesson).read_text() == "Mended.\n"


@pytest.mark.slow
@pytest.mark.end_to_end
def test_a_lesson_is_mended_and_an_exercise_added_in_mid_term(tmp_path, checkout, ladder, solution):
    published, home = tmp_path / "published", tmp_path / "home"
    ladder("init", published, "--through=2", "--course", checkout)
    shutil.copytree(published, home)
    answer(home, ADD, solution(ADD))

    ladder("new", "squares", "--in=2", "--course", checkout)
    (checkout / ADD).write_text(solution(ADD, {"each of the n elements": "every element"}))
    tests = "kernel_ladder/tests/teaching"
    python("-m", "pytest", f"{tests}/test_syllabus.py", "-k", "not naive", cwd=checkout)
    python("-m", "pytest", f"{tests}/test_variants.py", "--end-to-end", "-ksquares", cwd=checkout)
    assert "New exercises: squares\n" in ladder("update", checkout, "--into", published)
    assert course_folders(published) == ["phase1_baseline", "phase2_naive", "final"]

    assert f"Merged with your changes:\n  {ADD}" in own_ladder("update", published, cwd=home)
    assert "every element a thread" in (home / ADD).read_text()
    file = "phase2_naive/squares/squares.cu"
    answer(home, file, (checkout / file).read_text())
    assert "They are: vector_add, squares" in own_ladder("submit", cwd=home)
    only = ["--only=vector_add", "--only=squares", "--course", checkout]
    assert "10 / 10" in ladder("grade", home / "submission.zip", "--out", tmp_path / "out", *only)

    assert "tiled_values" in ladder("update", checkout, "--into", published, "--through=3")


@pytest.mark.slow
def test_the_first_releases_starter_becomes_todays(first_starter, tmp_path, ladder, solution):
    answer(first_starter, ADD, solution(ADD))
    ladder("update", cwd=first_starter / "phase2_naive")
    write_starter(ROOT, today := tmp_path / "today")
    answer(today, ADD, solution(ADD))

    def contents(folder):
        files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        return {f: plain((folder / f).read_bytes()) for f in files if f.parts[0] != ".ladder"}

    assert contents(first_starter) == contents(today)
    assert re.search(r"vector_add +5 / 5", own_ladder("check", "vector_add", cwd=first_starter))


@pytest.mark.slow
def test_a_killed_update_is_finished_without_the_newer_starter(first_starter, tmp_path, solution):
    answer(first_starter, ADD, solution(ADD))
    write_starter(ROOT, newer := tmp_path / "newer")
    command = [sys.executable, "-m", "kernel_ladder", "update", "--into", first_starter]
    with subprocess.Popen(command, cwd=newer, env=os.environ | {"PYTHONPATH": ""}) as running:
        while running.poll() is None and (first_starter / "utils/rungs.py").exists():
            time.sleep(0.001)
        running.kill()
    shutil.rmtree(newer)
    assert "Finishing the update" in python(UNFINISHED_UPDATE, cwd=first_starter)
    assert "with 1 of" in own_ladder("submit", cwd=first_starter)


@pytest.mark.slow
def test_a_half_updated_starter_says_so_and_names_a_conflict_afterwards(tmp_path):
    write_starter(ROOT, home := tmp_path / "home", "2")
    write_starter(ROOT, newer := tmp_path / "newer", "2")
    for folder, title in ((home, "// Mine.\n"), (newer, "// Theirs.\n")):
        (folder / ADD).write_text(title + (folder / ADD).read_text())
    cut_short = "import kernel_ladder.starter.update as u; u.finish = lambda _: exit(9)"
    program = f"{cut_short}; from kernel_ladder.cli import main; main()"
    python("-c", program, "update", newer, cwd=home, expect=9)
    (home / "utils/files.py").write_text("raise ImportError")
    assert "Finish it with: ladder update" in own_ladder("check", cwd=home, expect=1)
    assert "1 conflict" in own_ladder("update", cwd=home, expect=1)
    shutil.copy(newer / "utils/files.py", home / "utils")
    assert re.search("vector_add +has a conflict", own_ladder("check", cwd=home))
    assert f"and so fail: {ADD}:1" in own_ladder("submit", cwd=home)
    assert ADD in zipfile.ZipFile(home / "submission.zip").namelist()
