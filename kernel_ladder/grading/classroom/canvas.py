"""Canvas's formats. Its source has them in lib/content_zipper.rb and lib/gradebook_*porter.rb.

A download is flat. Each file is named `NAME[_LATE]_USER_ATTACHMENT_FILE`, where NAME is the
student's or the group's, or `[LATE_]anon_ID_ATTACHMENT_FILE` under anonymous grading. Text and
links end in `_USER_text.html` and `_USER_link.html`.
"""

import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import PurePosixPath

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.classroom.gradebook import Gradebook, Row, Table
from kernel_ladder.grading.classroom.students import CANVAS, Student, Upload
from kernel_ladder.grading.listings import is_zip
from kernel_ladder.starter.regions import SOURCE_SUFFIXES

ANONYMOUS = "anon_"

_FILE = r"(?:(?P<attachment>[0-9]+)_(?P<file>.+)|(?P<page>text|link)\.html)"
_ANONYMOUS = re.compile(rf"(?P<late>LATE_)?(?P<id>anon_[A-Za-z0-9]{{5}})_{_FILE}", re.DOTALL)
_AFTER_THE_NAME = re.compile(rf"(?P<late>_LATE|_late)?_(?P<id>[0-9]+)_{_FILE}", re.DOTALL)
_ASSIGNMENT = re.compile(r"(.*) \((\d+)\)", re.DOTALL)
_CELLS_THAT_STAY = {"EX": "excused", "N/A": "not assigned this, or graded anonymously"}


def parse_name(path: PurePosixPath) -> list[Upload]:
    """Several where numbers end the name or begin the file's, as in `team_1_52_907_add.cu`."""
    top, *inside = path.parts  # a folder, where someone has unpacked a student's zip
    splits = [("", _ANONYMOUS.fullmatch(top))]
    if not splits[0][1]:
        names = (top[:place] for place, letter in enumerate(top) if letter == "_")
        splits = [
            (name, _AFTER_THE_NAME.fullmatch(top, len(name)))
            for name in names
            if name == name.lower() and not re.search(r"[\s.]|_late$", name)
        ]
    found = [(name, match) for name, match in splits if match]
    return [
        Upload(
            Student(CANVAS, match["id"], name, bool(match["late"]), top if match["file"] else ""),
            PurePosixPath(match["file"] or f"{match['page']}.html", *inside),
            int(match["attachment"] or 0),
        )
        for name, match in [(name, match) for name, match in found if match["late"]] or found
    ]


def entry_for_feedback(entries: Sequence[str]) -> str:
    """Canvas shows feedback under the name of the student's own file, so a PDF would not do."""
    ranks = (".zip", ".txt", *SOURCE_SUFFIXES, "")
    return next((e for end in ranks for e in entries if e and e.lower().endswith(end)), "")


def feedback_file(entry: str, feedback: bytes) -> bytes:
    """What is called a zip must be one."""
    if not is_zip(PurePosixPath(entry)):
        return feedback
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("feedback.txt", feedback)
    return data.getvalue()


def is_header(cells: list[str], _following: list[str]) -> bool:
    return cells[:2] == ["Student", "ID"] or cells[:3] == ["LastName", "FirstName", "ID"]


def gradebook_of(table: Table, title: str | None) -> Gradebook:
    header, body = table.header, table.body
    if "Section" not in header:
        raise CourseError(f"{table.path} has lost its column Section, which Canvas's import needs.")
    ids, section = header.index("ID"), header.index("Section")
    column = _column(table, title)
    roster, maximum = [], None
    for line, cells in body.items():
        if "Points Possible" in cells[0]:
            maximum = table.number(line, column) if cells[column] else None
        elif any(cells[:section]):  # the row that says "Manual Posting" has no student
            roster.append(_row(table, line, ids, section, column))
    numbers = (cell for cells in body.values() for cell in cells[section + 1 :])
    has_commas = any(re.fullmatch(r"\d+,\d\d?", cell) for cell in numbers)
    separator = ";" if table.separator == ";" else ","  # Canvas reads no other
    return Gradebook(
        CANVAS, table, column, roster, maximum, separator, "," if has_commas else ".", True
    )


def _column(table: Table, title: str | None) -> int:
    assignments = {
        column: (header, *found.groups())
        for column, header in enumerate(table.header)
        if (found := _ASSIGNMENT.fullmatch(header))
        and not re.search("(Current|Final|Override) (Score|Points|Grade)", header)
    }
    if not assignments:
        raise CourseError(
            f"{table.path} has no assignment's column, such as 'Week 3 (512)'. "
            "Publish the assignment, and export the gradebook again."
        )
    if title is not None:
        return table.column_named(title, assignments)
    if len(assignments) > 1:
        raise table.which_column("has several assignments", list(assignments))
    return next(iter(assignments))


def _row(table: Table, line: int, ids: int, section: int, column: int) -> Row:
    cells = [cell.strip() for cell in table.rows[line]]
    if not re.fullmatch(r"[1-9][0-9]*", cells[ids]):
        raise CourseError(
            f"{table.path}, line {line}: {cells[ids]!r} is no id of Canvas's. If a spreadsheet "
            "has changed it, use the export as it came."
        )
    name, aliases = ", ".join(filter(None, cells[:ids])), cells[ids + 1 : section]
    return Row(
        line,
        cells[ids],
        name,
        tuple(filter(None, aliases)),
        stays=_CELLS_THAT_STAY.get(cells[column].upper(), ""),
        # Its name is translated, but its login is a hash in any language.
        is_test_student=name in ("Student, Test", "Test Student")
        or any(re.fullmatch(r"[0-9a-f]{40}", alias) for alias in aliases),
    )
