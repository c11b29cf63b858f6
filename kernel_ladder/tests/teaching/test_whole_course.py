"""The real course from end to end, as a class and its instructor use it."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
import zipfile

import pytest

from kernel_ladder.roots import own_root
from kernel_ladder.starter.contents import course_folders
from kernel_ladder.starter.declarations import read_lessons
from kernel_ladder.starter.exercises import exercises_of
from kernel_ladder.starter.generate import write_starter
from kernel_ladder.tests.terminal import AT_A_TERMINAL
from utils.build import nvcc
from utils.build.errors import ToolchainError
from utils.cards import CARDS

pytestmark = [pytest.mark.end_to_end, pytest.mark.slow]

ROOT = own_root()
ADD, STRIDE = "phase2_naive/vector_add.cu", "phase2_naive/grid_stride.cu"
CUDA_FILES = [
    path.relative_to(ROOT) for top in course_folders(ROOT) for path in (ROOT / top).rglob("*.cu")
]
LAUNCH = "constexpr int kThreads = 256;"


def rows_of(out):
    with (out / "grades.csv").open(newline="") as file:
        return {row.pop("submission"): row for row in csv.DictReader(file)}


def hand_in(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class") / "untouched"
    write_starter(ROOT, folder)
    return folder


@pytest.mark.sampled
@pytest.mark.parametrize("lesson", read_lessons(ROOT), ids=lambda lesson: lesson.folder)
def test_the_solutions_score_everything_and_the_starter_nothing(
    lesson, untouched, tmp_path, ladder, solution
):
    files = {file: solution(file) for exercise in exercises_of(ROOT) for file in exercise.files}
    options = [f"--only={exercise.name}" for exercise in lesson.exercises]
    options += ["--out", tmp_path / "out", "--time-limit=600"]
    # In turn, so that the first gets every core.
    for submission in (hand_in(tmp_path / "solved", files), untouched):
        ladder("grade", submission, *options)
    rows = rows_of(tmp_path / "out")
    feedback = (tmp_path / "out/solved/feedback.txt").read_text()
    assert rows["solved"]["score"] == rows["solved"]["max_score"] != "0", feedback
    assert rows["untouched"]["score"] == "0"
    assert rows["untouched"]["max_score"] == rows["solved"]["max_score"]
    ungraded = {name for name, cell in rows["solved"].items() if not cell}
    assert ungraded == {each.name for each in lesson.exercises if each.needs_gpu}


@pytest.mark.sampled
@pytest.mark.parametrize("file", sorted(map(str, CUDA_FILES)))
def test_the_starter_compiles(file, untouched):
    try:
        nvcc.find_nvcc()
    except ToolchainError as error:
        pytest.skip(str(error))
    nvcc.resource_report(untouched / file, CARDS["h100"])  # raises the compiler's error


def test_twenty_mixed_submissions_through_an_interruption(tmp_path, ladder, solution):
    hog = "for (;;) memset(*new char* volatile(new char[1 << 24]), 1, 1 << 24);"
    faults = {
        "right": ({}, ""),
        "wrong": ({"a[i] + b[i]": "a[i] * b[i]"}, "elements are wrong"),
        "typo": ({"a[i] + b[i]": "a[i] + c[i]"}, "error:"),
        "crash": ({LAUNCH: f"{LAUNCH} __builtin_trap();"}, "crash"),
        "endless": ({LAUNCH: f"{LAUNCH} while (std::time(nullptr)) {{}}"}, "loop"),
        "hog": ({LAUNCH: f"{LAUNCH} {hog}"}, "memory limit"),
        "peek": ({"using namespace": f'#include "{ROOT / ADD}"\nusing namespace'}, "error:"),
    }
    kinds = [*faults, *["right", "wrong", "absent"] * 4, "absent"]
    paths = []
    for number, kind in enumerate(kinds):
        files = {"notes.txt": "", STRIDE: solution(STRIDE)} if number < len(faults) else {"a": ""}
        if kind != "absent":
            files[ADD] = "#include <ctime>\n" + solution(ADD, faults[kind][0])
        paths.append(hand_in(tmp_path / f"{kind} {number}", files))
    out = tmp_path / "out"
    arguments = [
        "grade",
        *paths,
        "--out",
        out,
        "--only=2",
        "--memory-limit=1000",
        "--time-limit=40",
    ]

    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "kernel_ladder", *arguments]
    with subprocess.Popen(command, cwd=ROOT, env=environment, **AT_A_TERMINAL) as first:
        while first.poll() is None and len(list(out.glob("*/record.json"))) < 2:
            time.sleep(0.1)
        first.send_signal(signal.SIGINT)
    done = {path: path.stat().st_mtime_ns for path in out.glob("*/record.json")}
    assert 2 <= len(rows_of(out)) == len(done) < 20

    assert "20/20" in ladder(*arguments)
    assert done == {path: path.stat().st_mtime_ns for path in done}
    rows = rows_of(out)
    full = rows["right 0"]
    assert float(full["vector_add"]) > 0 and float(full["grid_stride"]) > 0
    for number, (kind, path) in enumerate(zip(kinds, paths, strict=True)):
        row, feedback = rows[path.name], (out / path.name / "feedback.txt").read_text()
        assert row["vector_add"] == (full["vector_add"] if kind == "right" else "0"), feedback
        assert row["grid_stride"] == (full["grid_stride"] if number < len(faults) else "0")
        assert kind == "absent" or faults[kind][1] in feedback


def test_the_gradescope_zip_grades_by_itself(tmp_path, ladder, solution):
    (tmp_path / "points.toml").write_text("[points]\nvector_add = 11\ngrid_stride = 2\n")
    only = ["--only=vector_add", "--only=grid_stride"]
    assert "max_score of 13" in ladder("autograder", *only, "--points=points.toml", cwd=tmp_path)
    with zipfile.ZipFile(tmp_path / "autograder.zip") as archive:
        assert b"NOT_WRITTEN_YET" in archive.read(f"course/{ADD}")
        assert b"--total-time-limit=480" in archive.read("run_autograder")
        archive.extractall(tmp_path / "source")
    # Nothing is downloaded: the installers do nothing, and this Python stands in for the new one.
    stand_ins = dict.fromkeys(["bin/apt-get", "bin/python3", "source/venv/bin/pip"], "")
    python = os.path.relpath(sys.executable, tmp_path / "source/course")  # as the script starts it
    stand_ins["source/venv/bin/python"] = f'exec "{python}" "$@"'
    hand_in(tmp_path, {name: f"#!/bin/sh\n{body}\n" for name, body in stand_ins.items()})
    for name in stand_ins:
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(["bash", tmp_path / "source/setup.sh"], env=environment, check=True)

    hand_in(tmp_path / "submission", {"vector_add.cu": solution(ADD)})
    environment["AUTOGRADER_HOME"] = str(tmp_path)
    subprocess.run(["bash", tmp_path / "source/run_autograder"], env=environment, check=True)
    results = json.loads((tmp_path / "results/results.json").read_text())
    assert [(test["score"], test["max_score"]) for test in results["tests"]] == [(11, 11), (0, 2)]


def test_the_colab_notebook_sets_up_checks_and_profiles(tmp_path, solution, monkeypatch):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    repository, home = tmp_path / "class", tmp_path / "content"
    write_starter(ROOT, repository)
    phase2 = [exercise for exercise in exercises_of(ROOT) if exercise.folder == "phase2_naive"]
    hand_in(repository, {file: solution(file) for exercise in phase2 for file in exercise.files})
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Starter"]):
        subprocess.run([*git, *words], check=True, capture_output=True)

    notebook = nbformat.read(ROOT / "notebooks/colab.ipynb", as_version=4)
    form = next(cell for cell in notebook.cells if cell.cell_type == "code")
    form.source = form.source.replace('REPOSITORY = ""', f'REPOSITORY = "{repository}"')
    form.source = form.source.replace("KEEP_IN_DRIVE = True", "KEEP_IN_DRIVE = False")
    home.mkdir()
    monkeypatch.setenv("NO_COLOR", "1")
    nbclient.execute(notebook, cwd=str(home), timeout=600)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(output.get("text", "") for output in outputs)
    assert "Traceback" not in text
    for expected in ("built a kernel and ran it", "Next: count_costs", "= points =", " passed"):
        assert expected in text
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert (home / "kernel-ladder/submission.zip").is_file()


def test_a_class_without_a_gpu_gets_a_modelled_leaderboard(tmp_path, ladder, solution):
    file = "phase3_tiled/tiled_scores.cu"
    # Padding the queries' tile too misaligns its rows, so nvcc cannot load four values at once.
    slower = {"q_tile[kTile][kTile]": "q_tile[kTile][kTile + 1]"}
    edits = {"par": {}, "slower": slower, "wrong": {"dot += ": "dot = "}}
    hand_ins = [hand_in(tmp_path / n, {file: solution(file, each)}) for n, each in edits.items()]
    (tmp_path / "points.toml").write_text("[modelled_speed_points]\ntiled_scores = 3\n")
    ladder("grade", *hand_ins, "--only=tiled_scores", "--points=points.toml", cwd=tmp_path)

    def nicknames(name):
        return re.findall("you are: (.*)", (tmp_path / f"grades/{name}/feedback.txt").read_text())

    page = (tmp_path / "grades/leaderboard.html").read_text()
    assert re.findall("<bdi>(.*?)</bdi>", page) == nicknames("par") + nicknames("slower")
    assert nicknames("wrong") == [] != nicknames("slower")
    assert "modelled for the" in page and "not measured" in page
