"""`ladder update` on a starter of a few files, where every case can be tried."""

import codecs
import contextlib
import itertools
import json
import os
import shutil
import sys

import pytest
import typer

from kernel_ladder.commands.update import update
from kernel_ladder.errors import CourseError
from kernel_ladder.roots import UNFINISHED_UPDATE
from kernel_ladder.starter.generate import write_files
from kernel_ladder.starter.original import ORIGINAL, Original
from kernel_ladder.starter.update import alone_in

ADD, MUL, LESSON = "phase2_a/add.cu", "phase2_a/mul.cu", "phase2_a/README.md"
BLANK = 'NOT_WRITTEN_YET("add");'
TASK = f"// Adds.\n\n// BEGIN EXERCISE add: Add onse.\n{BLANK}\n// END EXERCISE\n"
FIRST = {
    ADD: TASK,
    LESSON: "# A\n\nRead thsi.\n\nQuestions\n",
    "utils/tool.py": "LIMIT = 1\n",
    "utils/gone/old.py": "OLD = 1\n",
    "utils/same.py": "SAME = 1\n",
}
SECOND = {
    ADD: TASK.replace("onse", "once"),
    MUL: TASK.replace("add", "mul"),
    LESSON: FIRST[LESSON].replace("thsi", "this"),
    "utils/tool.py": "LIMIT = 2\n",
    "utils/same.py": "SAME = 1\n",
}


def publish(folder, texts, made):
    listed = {name[-6:-3]: [name] for name in texts if name.endswith(".cu")}
    texts = texts | {"exercises.json": json.dumps({"format": 1, "exercises": listed})}
    files = {name: text.encode() for name, text in texts.items()}
    write_files(files | {ORIGINAL: Original.of(files, made).packed()}, folder)
    return folder


def contents(folder):
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(f): (folder / f).read_bytes() for f in files if f.parts[0] != ".ladder"}


def rewrite(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def mine(tmp_path):
    folder = publish(tmp_path / "my course", FIRST, made=1)
    rewrite(folder / ADD, BLANK, "answer();")
    return folder


@pytest.fixture
def newer(tmp_path):
    return publish(tmp_path / "newer", SECOND, made=2)


def test_it_brings_the_changes_keeps_the_work_and_says_so(mine, newer, capsys):
    (mine / "notes.txt").write_text("mine")
    (mine / "utils/same.py").write_text("SAME = 5\n")
    update(newer, mine)
    assert contents(mine) == contents(newer) | {
        ADD: SECOND[ADD].replace(BLANK, "answer();").encode(),
        "notes.txt": b"mine",
        "utils/same.py": b"SAME = 5\n",
    }
    assert not (mine / "utils/gone").exists()
    output = capsys.readouterr().out
    for said in ("1 added, 2 replaced, 1 removed, 1 merged", "New exercises: mul", LESSON, ADD):
        assert said in output
    update(newer, mine)
    assert "up to date" in capsys.readouterr().out


def test_a_zip_with_a_top_folder_and_a_mend_by_hand(mine, newer, tmp_path):
    rewrite(newer / LESSON, "Questions", "No questions")
    archive = shutil.make_archive(tmp_path / "week 4", "zip", tmp_path, newer.name)
    update(tmp_path / archive, mine)
    assert (mine / LESSON).read_text().endswith("No questions\n")


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_files_saved_on_windows_merge_and_keep_their_form(mine, newer, mark, capsys):
    def on_windows(data):
        return mark + data.replace(b"\n", b"\r\n")

    (mine / ADD).write_bytes(TASK.replace(BLANK, "// café").encode("cp1252"))
    write_files({name: on_windows(data) for name, data in contents(mine).items()}, mine)
    update(newer, mine)
    assert "2 replaced, 1 removed, 1 merged." in capsys.readouterr().out
    expected = SECOND[ADD].replace(BLANK, "// café").encode("cp1252")
    assert (mine / ADD).read_bytes() == on_windows(expected)


def test_a_newer_starter_that_git_checked_out_with_crlf_changes_no_more(mine, newer, capsys):
    write_files({n: data.replace(b"\n", b"\r\n") for n, data in contents(newer).items()}, newer)
    update(newer, mine)
    assert "1 added, 2 replaced, 1 removed, 1 merged." in capsys.readouterr().out
    assert b"\r" not in (mine / ADD).read_bytes()


def quarrel(mine):
    """Changes the very lines that the update does."""
    rewrite(mine / ADD, "onse", "twice")
    rewrite(mine / LESSON, "thsi", "my note")
    rewrite(mine / "utils/tool.py", "1", "7")
    rewrite(mine / "utils/gone/old.py", "1", "7")


def test_conflicts_are_marked_in_answers_and_lessons_but_never_in_the_tools(mine, newer, capsys):
    quarrel(mine)
    before = contents(mine)
    with pytest.raises(typer.Exit) as end:
        update(newer, mine)
    assert end.value.exit_code == 1
    assert "2 conflict, 2 set aside" in capsys.readouterr().out
    for file, kept in ((ADD, "twice"), (ADD, "answer();"), (LESSON, "my note")):
        assert kept in (mine / file).read_text() and "<<<<<<< yours" in (mine / file).read_text()
    assert (mine / "utils/tool.py").read_text() == SECOND["utils/tool.py"]
    saved = contents(mine / ".ladder/updates/1/yours")
    assert saved == {name: before[name] for name in FIRST.keys() - {"utils/same.py"}}


def test_an_answer_in_utf16_is_left_alone(mine, newer, capsys):
    (mine / ADD).write_text("answer();", encoding="utf-16")
    update(newer, mine)
    assert (mine / ADD).read_text(encoding="utf-16") == "answer();"
    assert "Left as you wrote them" in capsys.readouterr().out


def test_an_exercise_is_dropped_only_by_force_and_its_answer_stays(mine, tmp_path):
    without = publish(tmp_path / "without", {n: t for n, t in SECOND.items() if n != ADD}, made=2)
    with pytest.raises(CourseError, match="drops add"):
        update(without, mine)
    update(without, mine, force=True)
    assert "answer();" in (mine / ADD).read_text()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda mine, newer: publish(newer, SECOND, made=0), "is older than your starter"),
        (lambda mine, newer: rewrite(newer / ADD, BLANK, "x;"), "someone's answer to add"),
        (lambda mine, newer: (newer / MUL).unlink(), "lacks phase2_a/mul.cu"),
        (lambda mine, newer: (newer / "exercises.json").unlink(), "is no starter"),
        (lambda mine, newer: (mine / MUL).mkdir(), "mul.cu is in the way"),
        (lambda mine, newer: (mine / ORIGINAL).write_text("<<<"), "original.json.gz is damaged"),
    ],
)
def test_what_cannot_be_done_is_named_before_anything_changes(mine, newer, spoil, message):
    spoil(mine, newer)
    before = contents(mine)
    with pytest.raises(CourseError, match=message):
        update(newer, mine)
    assert contents(mine) == before and not (mine / UNFINISHED_UPDATE).exists()


def test_a_dry_run_and_a_second_update_at_once_change_nothing(mine, newer, capsys):
    before = contents(mine)
    update(newer, mine, dry_run=True)
    assert "1 merged" in capsys.readouterr().out
    with alone_in(mine), pytest.raises(CourseError, match="Another `ladder update`"):
        update(newer, mine)
    assert contents(mine) == before


def test_starters_that_lost_their_hidden_files_lose_no_work(mine, newer):
    for folder in (mine, newer):
        shutil.rmtree(folder / ".ladder")
    with pytest.raises(typer.Exit):
        update(newer, mine)
    assert "answer();" in (mine / ADD).read_text() and (mine / MUL).is_file()


def killed_at(step, newer, mine):
    """Whether an update was still running at its `step`th call that changes a file."""
    if (child := os.fork()) == 0:
        calls = itertools.count()

        def die(event, arguments):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            touches = writes or event in ("os.rename", "os.remove", "os.rmdir")
            if touches and str(mine) in str(arguments[0]) and next(calls) == step:
                os._exit(9)

        sys.addaudithook(die)
        try:
            update(newer, mine)
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


def finish(newer, mine):
    with contextlib.suppress(typer.Exit):  # for its conflicts
        update(newer, mine)


@pytest.mark.slow
@pytest.mark.parametrize("goes_on_working", [False, True])
def test_a_kill_at_any_step_ends_as_no_kill_does(mine, newer, tmp_path, goes_on_working):
    def work(folder):
        if goes_on_working:
            rewrite(folder / ADD, "answer();", "better();")

    quarrel(mine)
    whole = shutil.copytree(mine, tmp_path / "whole")
    finish(newer, whole)
    work(whole)
    for step in itertools.count():
        copy = shutil.copytree(mine, tmp_path / f"killed {step}")
        if not killed_at(step, newer, copy):
            break
        work(copy)
        finish(newer, copy)
        assert contents(copy) == contents(whole), step
        assert not (copy / UNFINISHED_UPDATE).exists()
        for name in ("utils/tool.py", "utils/gone/old.py"):
            [saved] = copy.glob(f".ladder/updates/*/yours/{name}")
            assert "7" in saved.read_text()
    assert step > 40
