"""From a platform's download, or a folder of clones, to a hand-in for each student and back."""

import io
import zipfile
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.classroom.hand_ins import HandIn
from kernel_ladder.grading.classroom.names import name_hand_ins
from kernel_ladder.grading.classroom.students import MOODLE, Student
from kernel_ladder.grading.listings import Entry
from kernel_ladder.grading.submissions import read_submission
from kernel_ladder.tests.classroom.platforms import Person, canvas_gradebook, write, zipped

CANVAS = {
    "leeann_52_901_add.cu": "1",
    "leeann_53_902_add-1.cu": "2",  # a namesake
    "müllerzoë_LATE_54_903_report.pdf": "",
    "müllerzoë_LATE_54_904_submission-2.zip": zipped({"course/phase/add.cu": "3"}),
    "_55_905_add.cu": "4",  # no letter is left of this name
    "20260001_56_907_add-1.cu": "5",
    "20260001_56_906_add.cu": "1",
    "linkonly_57_link.html": "",
}
CANVAS_SCORES = {"leeann_52": 1, "leeann_53": 2, "müllerzoë_54": 3, "55": 4, "20260001_56": 5}


@pytest.mark.parametrize("name", ["class.zip", "unpacked"])
@pytest.mark.parametrize("wrapper", ["", "submissions (3)/"])
def test_canvas_has_a_row_for_each_id(week, tmp_path, name, wrapper):
    files = {wrapper + file: content for file, content in (CANVAS | {"notes.md": ""}).items()}
    done = week(write(tmp_path / name, files | {"__MACOSX/._x": ""}))
    assert done.scores == CANVAS_SCORES | {"linkonly_57": 0}
    assert [name for name, each in done.class_list.students.items() if each.late] == [
        "müllerzoë_54"
    ]
    assert "These name no student: notes.md." in done.class_list.remarks


def test_a_download_inside_another_zip(week, tmp_path):
    done = week(write(tmp_path / "mail.zip", {"submissions.zip": zipped(CANVAS)}))
    assert done.scores.items() >= CANVAS_SCORES.items()


def test_names_in_utf_8_that_the_zip_does_not_declare(week, tmp_path):
    data = zipped({"mXXller_5_9_add.cu": "1", "lee_6_10_add.cu": "2"})
    (tmp_path / "class.zip").write_bytes(data.replace(b"mXXller", "müller".encode()))
    assert week(tmp_path / "class.zip").scores == {"müller_5": 1, "lee_6": 2}


def test_canvas_takes_feedback_back_under_a_name_that_it_gave(week, tmp_path):
    done = week(write(tmp_path / "class.zip", CANVAS))
    with zipfile.ZipFile(done.zip) as archive:
        assert len(archive.namelist()) == 5 and {*archive.namelist()} < {*CANVAS}
        assert archive.read("leeann_53_902_add-1.cu").startswith(b"leeann_53: 2 / 5")
        inner = zipfile.ZipFile(io.BytesIO(archive.read("müllerzoë_LATE_54_904_submission-2.zip")))
    assert inner.read("feedback.txt").decode().startswith("müllerzoë_54: 3 / 5")
    assert done.no_feedback == ["linkonly_57"]


def test_anonymous_ids_stay_apart_on_any_disk_and_fill_no_gradebook(week, tmp_path):
    files = {"anon_Ab3xY_9_add.cu": "1", "LATE_anon_ab3XY_10_add.cu": "2"}
    files["anon_12345_11_add.cu"] = "3"
    path = write(tmp_path / "class.zip", files)
    assert week(path).scores == {"anon_Ab3xY": 1, "anon_ab3XY_1": 2, "anon_12345": 3}
    with pytest.raises(CourseError, match="anonymous"):
        week(path, gradebook=canvas_gradebook([Person(1, {})]), column="412")


def test_a_name_that_reads_two_ways_is_settled_by_the_roster_or_named(week, tmp_path):
    files = {"team_1_1001_901_add.cu": "1", "team_2_LATE_1002_902_add.cu": "2"}
    files |= {"lee_1003_903_add.cu": "3", "lee_1003_904_2_notes.txt": ""}
    path = write(tmp_path / "class.zip", files)
    done = week(path)
    assert done.scores == {"team_2_1002": 2, "lee_1003": 3}
    assert ["id could be 1 or 1001" in line for line in done.class_list.unclaimed] == [True]
    roster = canvas_gradebook([Person(number, {}) for number in (1, 2, 3)])
    assert week(path, gradebook=roster, column="412").column[2:5] == ["1", "2", "3"]


def test_of_two_downloads_the_later_upload_counts(week, tmp_path):
    newer = write(tmp_path / "submissions (1).zip", {"leeann_LATE_52_999_add-2.cu": "5"})
    done = week(newer, write(tmp_path / "submissions.zip", CANVAS))
    assert done.scores["leeann_52"] == 5
    assert any(line.startswith(f"leeann_52: {newer} replaces") for line in done.class_list.remarks)


@pytest.mark.parametrize("joint", ["/", "_/", "_", "/week 2/phase/"])
def test_moodle_in_each_of_its_forms(week, tmp_path, joint):
    files = {
        f"Ann Lee_52_assignsubmission_file{joint}add.cu": "1",
        f"Ann Lee_52_assignsubmission_onlinetext{joint}onlinetext.html": "",
        f"Ann Lee_53_assignsubmission_file{joint}work.zip": zipped({"add.cu": "2"}),
        f"Participant_54_assignsubmission_file{joint}add (1).cu": "3",
        f"Default group_assignsubmission_file{joint}add.cu": "4",
    }
    done = week(write(tmp_path / "class.zip", files))
    assert done.scores == {
        "Ann Lee_52": 1,
        "Ann Lee_53": 2,
        "Participant_54": 3,
        "Default group": 4,
    }
    with zipfile.ZipFile(done.zip) as archive:
        parts = [name.split("_", 4)[1:] for name in archive.namelist()]  # as Moodle reads them
    assert parts == [[id, "assignsubmission", "file", "feedback.txt"] for id in ("52", "53", "54")]
    assert done.no_feedback == ["Default group"]


def test_moodles_folders_named_one_by_one(week, tmp_path):
    files = write(tmp_path / "Ann_52_assignsubmission_file", {"add.cu": "1"})
    text = write(tmp_path / "Ann_52_assignsubmission_onlinetext", {"onlinetext.html": ""})
    assert week(files, text).scores == {"Ann_52": 1}


def test_a_folder_that_was_graded_under_its_own_name_keeps_that_row(tmp_path):
    folder = tmp_path / "Ann_52_assignsubmission_file"
    earlier = SimpleNamespace(student=None, source=str(folder))
    hand_in = HandIn(folder, {}, Student(MOODLE, "52", "Ann"))
    assert name_hand_ins([hand_in], {folder.name: earlier}, ()) == {folder.name: hand_in}


def test_a_later_upload_under_a_name_of_its_own_leaves_the_grade_open():
    text = "// BEGIN EXERCISE add: task\n"
    uploads = {"add.cu": (1, b"first"), "fixed.cu": (2, f"{text}second".encode())}
    listing = {
        PurePosixPath(name): Entry(lambda _, data=data: data, upload=number)
        for name, (number, data) in uploads.items()
    }
    (doubt,) = read_submission(listing, {"add.cu": text.encode()}, ["add.cu"]).doubts
    assert doubt == "add.cu was graded, but it could as well be fixed.cu."


def test_a_bad_hand_in_costs_only_its_sender(week, tmp_path):
    files = {
        "Ann_1_assignsubmission_file/add.cu": "1",
        "Bob_2_assignsubmission_file/../Ann_1_assignsubmission_file/add.cu": "5",
        "Cy_3_assignsubmission_file/work.zip": "no zip",
        "Di_4_assignsubmission_file/a.zip": zipped({"Ann_1_assignsubmission_file/add.cu": "4"}),
    }
    done = week(write(tmp_path / "class.zip", files))
    assert done.scores == {"Ann_1": 1, "Bob_2": 0, "Cy_3": 0, "Di_4": 4}
    assert "leads out" in done.grades["Bob_2"].notes[-1]
    assert "work.zip was not opened" in done.grades["Cy_3"].doubts[0]


def test_a_broken_download_earns_nobody_a_zero(week, tmp_path):
    whole = zipped(CANVAS)
    (tmp_path / "class.zip").write_bytes(whole[:300])
    with pytest.raises(CourseError, match="cut short"):
        week(tmp_path / "class.zip")
    (tmp_path / "class.zip").write_bytes(whole[:50] + b"\xff\xff" + whole[52:])
    with pytest.raises(OSError, match="Download it again"):
        week(tmp_path / "class.zip")
    with pytest.raises(CourseError, match="Name its folder"):
        week(*write(tmp_path / "unpacked", CANVAS).iterdir())


@pytest.mark.parametrize(
    ("name", "files"),
    [
        (
            "in",
            {"ann/.git/x": "", "ann/add.cu": "1", "bob/.git": "", "bob/add.cu": "2", "cy/a": ""},
        ),
        ("in.zip", {"all/ann/add.cu": "1", "all/bob/phase/add.cu": "2", "all/cy/add.cu": "0"}),
        (
            "in",
            {
                f"{n}.zip": zipped({"add.cu": p})
                for n, p in zip(("ann", "bob", "cy"), "120", strict=True)
            },
        ),
    ],
)
def test_a_folder_or_a_zip_for_each_student(week, tmp_path, name, files):
    path = write(tmp_path / name, files)
    assert week(path).scores == {"ann": 1, "bob": 2, "cy": 0}
    assert list(week(path, single=True).scores) == ["in"]


@pytest.mark.parametrize(
    "files",
    [
        {"new/add.cu": "3", "old/add.cu": "1"},
        {"phase/add.cu": "3", "v1/add.cu": "1", "v2/add.cu": "1", "a/.git/x": "", "b/.git/x": ""},
        {"repository/.git/x": "", "repository/add.cu": "3"},
        {"add.cu": "3", "week_2_1_notes.txt": "", "week_2_2_notes.txt": ""},
    ],
)
def test_one_students_own_folder_is_no_class(week, tmp_path, files):
    assert week(write(tmp_path / "ann", files)).scores == {"ann": 3}


def test_any_name_makes_a_folder_and_stays_text(week, tmp_path):
    names = ("\x1b[2J\u202eAnn\n", ". Lee", "é" * 300)
    files = {f"{name}_{n}_assignsubmission_file/add.cu": "1" for n, name in enumerate(names)}
    first, second, third = week(write(tmp_path / "class.zip", files)).scores
    assert (first, second) == (r"\x1b[2J\u202eAnn\n_0", "Lee_1")
    assert third.endswith("é_2") and len(third.encode()) < 255
