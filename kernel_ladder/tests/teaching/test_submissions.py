"""Folders and zips as students really hand them in."""

import io
import json
import zipfile
from pathlib import Path

import pytest

from kernel_ladder import __version__
from kernel_ladder.grading import listings, submissions
from kernel_ladder.grading.classroom.names import unique_names
from kernel_ladder.grading.submissions import read_submission

ADD, CONV, NAIVE = "phase2/add.cu", "final/snn/naive.cu", "phase2/naive.cu"
STARTER = dict.fromkeys([ADD, CONV, NAIVE, "phase2/test_add.py", "utils/add.cu"], b"todo\n")
STARTER |= {ADD: b"// BEGIN EXERCISE add: task\n", CONV: b"// BEGIN EXERCISE snn: task\n"}
EDITABLE = {ADD, CONV, NAIVE}


@pytest.fixture(params=["folder", "zip"])
def hand_in(request, tmp_path):
    def hand_in(files):
        if request.param == "zip":
            return read(zipped(tmp_path / "ann lee.ZIP", files))
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        return read(tmp_path)

    return hand_in


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def read(path):
    return read_submission(path, STARTER, EDITABLE)


@pytest.mark.parametrize(
    "name", [ADD, f"my course/{ADD}", f"a/b c/{ADD}", "add.cu", "week 2/add.cu", "Phase2/ADD.cu"]
)
def test_a_file_is_found_wherever_it_lies(hand_in, name):
    clutter = {f"__MACOSX/{name}": b"junk", "phase2/._add.cu": b"junk", f".git/{ADD}": b"junk"}
    submission = hand_in({name: b"mine\n", **clutter})
    assert (submission.files, submission.notes) == ({ADD: "mine\n"}, [])


@pytest.mark.parametrize(
    "data", [b"a\r\nb\r\n", b"a\rb\r", b"\xef\xbb\xbfa\nb\n", "a\r\nb\r\n".encode("utf-16")]
)
def test_any_editors_text_is_read(hand_in, data):
    assert hand_in({ADD: data}).files == {ADD: "a\nb\n"}


def test_only_editable_files_are_taken(hand_in):
    planted = dict.fromkeys(["phase2/test_add.py", "conftest.py", "utils/add.cu"], b"cheat")
    submission = hand_in(planted)
    assert submission.files == {}
    assert "None of the exercises' files" in submission.notes[0]


def test_a_name_that_two_exercises_share_needs_its_folder(hand_in):
    files = hand_in({"naive.cu": b"which?", "snn/naive.cu": b"spikes"}).files
    assert files == {CONV: "spikes"}


def test_of_several_copies_the_likeliest_edited_one_counts(hand_in):
    submission = hand_in(
        {ADD: STARTER[ADD].replace(b"\n", b"\r\n"), f"work/{ADD}": b"new", "old/add.cu": b"old"}
    )
    assert submission.files == {ADD: "new"}
    assert submission.notes == [f"work/{ADD} was graded, and not old/add.cu."]


def test_a_huge_source_costs_only_itself(hand_in):
    submission = hand_in({ADD: b" " * (submissions.MAX_SOURCE_BYTES + 1), NAIVE: b"fine"})
    assert submission.files == {NAIVE: "fine"}
    assert "was left out" in submission.notes[0]


def test_a_windows_zip_inside_a_folder(tmp_path):
    zipped(tmp_path / "upload.zip", {"work\\phase2\\add.cu": b"mine"})
    assert read(tmp_path).files == {ADD: "mine"}


def test_zips_inside_count_but_a_loose_file_comes_first(hand_in):
    inner = zipped(io.BytesIO(), {ADD: b"packed", NAIVE: b"older", CONV: b"deep"}).getvalue()
    outer = zipped(io.BytesIO(), {"submission.zip": inner}).getvalue()
    submission = hand_in({"all.zip": outer, ADD: STARTER[ADD], NAIVE: b"loose", "bad.zip": b"?"})
    assert submission.files == {ADD: "packed", NAIVE: "loose", CONV: "deep"}
    assert submission.notes == [
        f"{NAIVE} was graded, and not all.zip/submission.zip/{NAIVE}.",
        "bad.zip was not opened: File is not a zip file.",
    ]


def test_zips_inside_share_the_limit_on_unpacking(hand_in, monkeypatch):
    monkeypatch.setattr(listings, "MAX_UNPACKED_BYTES", 2**20)
    large = zipped(io.BytesIO(), {"zeros": bytes(700_000)}).getvalue()
    doubts = hand_in({"a.zip": large, "b.zip": large}).doubts
    assert doubts[0].startswith("b.zip was not opened: the zip unpacks to more than 1 MB")


@pytest.mark.parametrize("name", ["work.tar.gz", "cut short.zip", "week 3.cu"])
@pytest.mark.parametrize("others", [[], [NAIVE], EDITABLE])
def test_what_cannot_be_read_earns_no_certain_zero_for_a_missing_file(hand_in, name, others):
    doubts = hand_in({name: b"mine", **dict.fromkeys(others, b"mine")}).doubts
    assert [name in doubt for doubt in doubts] == ([] if others == EDITABLE else [True])


def test_files_that_hold_no_missing_answer_raise_no_doubt(hand_in):
    next_week = b"// BEGIN EXERCISE later: task\n"
    files = {ADD: b"mine", "plot.py": b"", "a.pdf": b"", "notes.txt": b"", "b.cu": next_week}
    assert hand_in(files).doubts == []


@pytest.mark.parametrize("name", ["add.cpp", "add.txt", "Mine.C"])
def test_a_file_saved_under_another_suffix_is_known_by_its_marks(hand_in, name):
    assert [*hand_in({name: STARTER[ADD] + b"mine"}).files] == [ADD]


def test_two_copies_that_differ_only_in_their_folder_leave_the_grade_open(hand_in):
    (doubt,) = hand_in({f"attempt/{ADD}": b"old", f"final/{ADD}": b"new"}).doubts
    assert f"attempt/{ADD} was graded" in doubt and f"final/{ADD}" in doubt


@pytest.mark.parametrize("answer", ["add (1).cu", f"b/{ADD}"])
def test_a_blank_from_before_a_mend_does_not_displace_an_answer(tmp_path, answer):
    blank = b'NOT_WRITTEN_YET("add");\n'
    path = zipped(tmp_path / "a.zip", {f"a/{ADD}": b"// old task\n" + blank, answer: b"mine"})
    submission = read_submission(path, {ADD: b"// new task\n" + blank}, [ADD])
    assert (submission.files, submission.doubts) == ({ADD: "mine"}, [])


def test_an_exercise_that_the_graders_copy_lacks_is_named(hand_in):
    manifest = json.dumps({"format": 1, "exercises": {"add": [ADD], "own": ["phase2/own.cu"]}})
    (note,) = hand_in({ADD: b"mine", "exercises.json": manifest.encode()}).notes
    assert note.startswith("Its starter has own, which")


@pytest.mark.parametrize(
    "name",
    ["add-1.cu", "add (1).cu", "add(2)-1.cu", "add 2.cu", "ADD - Copy.cu", "add-3.cu.txt"],
)
def test_a_renamed_file_counts_and_the_feedback_says_so(hand_in, name):
    submission = hand_in({name: b"mine"})
    assert submission.files == {ADD: "mine"}
    assert submission.notes == [f"{name} was graded as {ADD}."]


def test_a_file_of_any_name_is_known_by_its_marks(hand_in):
    adding, spiking = (f"// BEGIN EXERCISE {name}: task\nmine\n" for name in ("add", "snn"))
    submission = hand_in({"week 3.cu": adding.encode(), "naive.cu": spiking.encode()})
    assert submission.files == {ADD: adding, CONV: spiking}


def test_the_right_name_beats_a_renamed_file(hand_in):
    submission = hand_in({"add (1).cu": b"copy", "deep/down/add.cu": b"mine"})
    assert (submission.files, submission.doubts) == ({ADD: "mine"}, [])


def test_equally_likely_files_are_named_and_not_guessed(hand_in):
    submission = hand_in({"add (1).cu": b"this", "add (2).cu": b"that", "naive.cu": b"which?"})
    assert submission.files == {}
    assert "any of add (1).cu, add (2).cu" in submission.doubts[0]
    assert f"it could be {CONV} or {NAIVE}" in submission.doubts[1]


def test_links_are_not_followed(tmp_path):
    (tmp_path / "answers").mkdir()
    (tmp_path / "answers/add.cu").write_text("the answer")
    (tmp_path / "ann").mkdir()
    (tmp_path / "ann/add.cu").symlink_to(tmp_path / "answers/add.cu")
    (tmp_path / "ann/phase2").symlink_to(tmp_path / "answers")
    assert read(tmp_path / "ann").files == {}


@pytest.mark.parametrize("name", ["../x.cu", "a/../../x.cu", "/x.cu", "..\\x.cu", "C:\\x.cu"])
def test_a_zip_that_leads_out_of_its_folder_is_refused(tmp_path, name):
    submission = read(zipped(tmp_path / "a.zip", {ADD: b"mine", name: b"x"}))
    assert "leads out of its folder" in submission.refusal
    assert submission.files == {}


def test_a_zip_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(listings, "MAX_UNPACKED_BYTES", 2**20)
    path = zipped(tmp_path / "a.zip", {ADD: b"mine", "zeros": bytes(2**20)})
    assert "unpacks to more than 1 MB" in read(path).refusal


def test_a_damaged_zip_is_refused_wherever_the_damage_lies(tmp_path):
    whole = zipped(tmp_path / "a.zip", {ADD: b"mine " * 20}).read_bytes()
    for place in range(len(whole)):
        for data in (whole[:place], whole[:place] + b"\xff" + whole[place + 1 :]):
            (tmp_path / "b.zip").write_bytes(data)
            submission = read(tmp_path / "b.zip")
            assert submission.refusal or submission.notes or submission.files == {ADD: "mine " * 20}


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["in/ann.zip", "in/bob.v2"], ["ann", "bob.v2"]),
        (["ann/hw.zip", "bob/HW.zip"], ["ann_hw", "bob_HW"]),
        (["in/ann.zip", "in/ann"], ["ann_1", "ann_2"]),
        (["in/grades.csv", "in/.starter"], ["in_grades.csv", "starter"]),
    ],
)
def test_names_are_distinct(paths, names):
    assert unique_names(list(map(Path, paths)), {}, reserved=["grades.csv"]) == names


def test_a_later_submission_never_takes_an_earlier_ones_name(tmp_path):
    ann, bob = (tmp_path / name / "submission.zip" for name in ("ann", "bob"))
    ann.parent.mkdir()
    ann.touch()
    assert unique_names([bob], {"submission": ann}) == ["bob_submission"]
    assert unique_names([ann], {"ann_submission": ann}) == ["ann_submission"]
    ann.unlink()  # as when the whole class is moved
    assert unique_names([bob], {"submission": ann}) == ["submission"]


def test_a_file_that_is_missing_is_told_from_one_that_is_untouched(hand_in):
    submission = hand_in({ADD: b"mine", NAIVE: b"todo\n", "final/snn/other.cu": b"mine"})
    assert submission.missing == {CONV}


@pytest.mark.parametrize(
    ("manifest", "noted"),
    [
        ('{"release": "0.0.9"}', True),
        (f'{{"release": "{__version__}"}}', False),
        ("{}", False),
        ("<<<", False),
    ],
)
def test_a_starter_of_another_release_is_noted_and_graded(hand_in, manifest, noted):
    submission = hand_in({ADD: b"mine\n", "exercises.json": manifest.encode()})
    assert submission.files == {ADD: "mine\n"}
    assert ["release 0.0.9" in note for note in submission.notes] == [True] * noted
