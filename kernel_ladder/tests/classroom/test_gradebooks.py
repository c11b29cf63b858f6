"""One column filled in, every other cell as it was, and everyone else named."""

import pytest

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.classroom import uploads
from kernel_ladder.tests.classroom.platforms import (
    LAYOUTS,
    Person,
    as_csv,
    canvas_gradebook,
    download,
    moodle_worksheet,
    write,
)

# The first two are namesakes, the third hands in nothing, and the stranger is on no roster.
PEOPLE = [Person(1, {"add.cu": "2.5"}), Person(36, {"add.cu": "5"}), Person(2, {})]
STRANGER = Person(3, {"add.cu": "1"})


def export(layout, maximum="5.00"):
    return (moodle_worksheet if "moodle" in layout else canvas_gradebook)(PEOPLE, maximum)


@pytest.fixture
def fill(week, tmp_path):
    def fill(layout, gradebook, **options):
        options = {"column": None if "moodle" in layout else "week 2"} | options
        return week(download(layout, [*PEOPLE, STRANGER], tmp_path), gradebook=gradebook, **options)

    return fill


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_column_is_filled_in_and_the_rest_are_named(fill, layout):
    done, expected = fill(layout, export(layout)), export(layout)
    first, column = (1, 4) if "moodle" in layout else (3, 6)
    expected[first][column], expected[first + 1][column] = "2.5", "5"
    assert done.cells == expected
    assert [len(each) for each in done.lists.values()] == [1, 1]
    assert "(1002)" in done.lists[uploads.ABSENT][0]
    assert done.lists[uploads.UNKNOWN][0].endswith(("_1003", "user3"))


def with_commas(rows):
    return [[c.replace(".", ",") if c[-2:].isdigit() else c for c in row] for row in rows]


RESAVED = {
    "semicolons": lambda rows: as_csv(rows, ";").encode(),
    "decimal commas": lambda rows: as_csv(with_commas(rows)).encode(),
    "a German spreadsheet": lambda rows: as_csv(with_commas(rows), ";").encode("utf-8-sig"),
    "Unicode text": lambda rows: as_csv(rows, "\t").encode("utf-16"),
    "a title": lambda rows: as_csv([["sep=,"], ["Week 2"], [], *rows, [""] * 9]).encode(),
    "empty columns": lambda rows: as_csv([[*row, "", ""] for row in rows]).encode(),
    "sorted": lambda rows: as_csv([rows[0], *sorted(rows[1:], reverse=True)]).encode(),
}


@pytest.mark.parametrize("layout", ["canvas", "moodle flat"])
@pytest.mark.parametrize("how", RESAVED)
def test_saved_again_by_a_spreadsheet(fill, layout, how):
    done = fill(layout, RESAVED[how](export(layout, maximum="12.50")))
    ids = [row[1] if layout == "canvas" else row[0].split()[-1] for row in done.cells[1:]]
    grades = dict(zip(ids, done.column, strict=True))
    # Canvas reads either mark. Moodle reads a comma only if its own language has one.
    has_commas = layout == "canvas" and ("commas" in how or "German" in how)
    expected = ["6,25", "12,5", ""] if has_commas else ["6.25", "12.5", ""]
    assert [grades[person.id] for person in PEOPLE] == expected
    assert done.cells[0] == export(layout)[0]
    assert done.summary.scale == "scaled from 5 to 12.5 points"


@pytest.mark.parametrize(
    ("layout", "old", "new", "message"),
    [
        ("canvas", "1036", "1.04E+03", "line 5: '1.04E.03' is no id"),
        ("canvas", "1036", "1001", "lines 4 and 5 both have the id 1001"),
        ("canvas", "5.00,(", '"1,000",(', "line 3: the maximum '1,000' could have"),
        ("canvas", "user36,", "", "line 5, has 7 cells"),
        ("canvas", '"Student, Test"', '"Student', "line 7, is cut short or wrongly quoted"),
        ("canvas", "Week 1", "Week 2", "several columns 'week 2'"),
        ("canvas", "Week 2", "Week 3", r"no column 'week 2'.*\n.*Week 1.*\n.*Week 3 \(412\)'$"),
        ("canvas", "Student,ID", "Name,Number", "not a gradebook"),
        ("canvas", "Student", "PK\x03\x04", "a workbook"),
        ("moodle flat", "Participant 1036", "1036", "line 4: '1036' is no identifier"),
        ("moodle flat", "Participant 10", "Participant 20", "None of .* this assignment's"),
        ("moodle flat", "Maximum grade", "Scale", "grades on a scale"),
    ],
)
def test_what_cannot_be_read_is_named(fill, layout, old, new, message):
    with pytest.raises(CourseError, match=message):
        fill(layout, as_csv(export(layout)).replace(old, new).encode())


def test_no_guess_at_the_encoding_the_column_or_the_platform(fill):
    with pytest.raises(CourseError, match="line 4, is not UTF-8"):
        fill("canvas", as_csv(export("canvas")).encode("cp1252"))
    with pytest.raises(CourseError, match="several assignments"):
        fill("canvas", export("canvas"), column=None)
    with pytest.raises(CourseError, match="nothing in common"):
        fill("canvas", export("moodle"))


def test_canvas_with_names_in_two_columns(fill):
    rows = [[*row[0].partition(", ")[::2], *row[1:]] for row in export("canvas")]
    rows[0][:2] = "LastName", "FirstName"
    assert fill("canvas", rows).column == ["Manual Posting", "5.00", "2.5", "5", "", ""]


def test_an_excuse_stays_and_another_grade_is_named(fill):
    rows = export("canvas")
    rows[3][6], rows[4][6] = "EX", "4.00"
    done = fill("canvas", rows)
    assert done.column[2:4] == ["EX", "5"]
    assert done.lists[uploads.KEPT] == ["O'Neil, Zoë (1001): excused"]
    assert done.lists[uploads.REPLACED] == ["O'Neil, Zoë (1036): 4.00, now 5"]


def test_moodle_takes_no_more_than_its_maximum(fill):
    done = fill("moodle flat", export("moodle", "4.00"), adjustments="scale = false")
    assert done.column == ["2.5", "4", ""]
    assert done.lists[uploads.CAPPED] == ["Zoë O'Neil (1036): 5"]


def translated(rows):
    header = [f"Spalte {letter}" for letter in "ABCDEFGHIJK"[: len(rows[0])]]
    body = [[row[0].replace("Participant ", "Teilnehmer/in"), *row[1:]] for row in rows[1:]]
    return [header, *with_commas(body)]


def test_a_worksheet_in_another_language(fill):
    done = fill("moodle flat", translated(export("moodle")), adjustments="late.percent = 10")
    assert done.column == ["2.5", "5", ""]
    assert len(done.class_list.unknown_lateness()) == 3


def test_a_worksheets_header_in_any_case_tells_who_was_late(fill):
    header, *rows = export("moodle")
    rows[0][3] += " - 5 secs late"
    rows = [[cell.upper() for cell in header], *rows]
    assert fill("moodle flat", rows, adjustments="late.percent = 20").column == ["2", "5", ""]


def test_a_worksheet_of_blind_marking(week, tmp_path):
    path = write(tmp_path / "a.zip", {"Participant_1036_assignsubmission_file/add.cu": "3"})
    rows = [[row[0], *row[3:]] for row in export("moodle")]
    assert week(path, gradebook=rows).column == ["", "3", ""]


@pytest.mark.parametrize("language", [list, translated])
def test_a_groups_id_is_not_taken_for_a_participants(week, tmp_path, language):
    groups = ("Group", "R&D_1", "R&D_1", "Solo")
    rows = [
        [*row[:4], group, *row[4:]] for row, group in zip(export("moodle"), groups, strict=True)
    ]
    files = {"Ramp;D 1_1002_assignsubmission_file/add.cu": "3"}
    files["Gone_1001_assignsubmission_file/add.cu"] = "1"
    done = week(write(tmp_path / "a.zip", files), gradebook=language(rows))
    assert done.column == ["3", "3", ""]
    assert done.lists[uploads.UNKNOWN] == ["Gone_1001"]


def test_moodles_course_export_goes_by_name_and_names_namesakes(fill):
    header = ["First name", "Last name", "Email address", "Assignment: Week 2 (Real)"]
    rows = [[*header, "Course total (Real)", "Last downloaded from this course"]]
    rows += [
        [*p.names, f"{p.login}@x.invalid", "-", "-", "1772444460"] for p in (*PEOPLE, STRANGER)
    ]
    done = fill("moodle folders", rows)
    assert done.column == ["-", "-", "-", "1"]
    assert len(done.lists[uploads.UNDECIDED]) == 2
    assert done.lists[uploads.ABSENT] == ["José Müller (line 4)"]
    settled = '[students]\n1001.roster = ["user1"]\n1036.roster = ["user36@x.invalid"]'
    assert fill("moodle folders", rows, adjustments=settled).column == ["2.5", "5", "-", "1"]


def test_two_submissions_never_share_a_row(fill):
    done = fill("canvas", export("canvas"), adjustments="students.1003.roster = [1001, 1002]")
    assert done.column[2:5] == ["", "5", ""]
    assert all("lead to the row of" in line for line in done.lists[uploads.UNDECIDED])
