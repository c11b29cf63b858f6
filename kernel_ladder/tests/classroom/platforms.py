"""Synthetic classes, laid out as Canvas's and Moodle's source lays out real ones."""

import csv
import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Files = Mapping[str, str | bytes]

FIRST_NAMES = ("Ann", "Zoë", "José", "明", "Ali", "Olga", "Mary-Jo")
LAST_NAMES = ("Lee", "O'Neil", "Müller", "王", "de la Cruz")
LAYOUTS = ("canvas", "moodle folders", "moodle flat", "clones")


@dataclass(frozen=True)
class Person:
    number: int
    files: Files  # none for one who hands in nothing
    late: bool = False

    @property
    def names(self) -> tuple[str, str]:
        """From the 36th on, everyone has a namesake."""
        return FIRST_NAMES[self.number % 7], LAST_NAMES[self.number % 5]

    @property
    def id(self) -> str:
        return str(1000 + self.number)

    @property
    def login(self) -> str:
        return f"user{self.number}"


def zipped(files: Files) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def write(path: Path, files: Files) -> Path:
    """A zip or a folder, by its name."""
    contents = {"": zipped(files)} if path.suffix == ".zip" else files
    for name, content in contents.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def as_csv(rows: Sequence[Sequence[str]], separator: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def cells_of(path: Path, separator: str = ",") -> list[list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


def download(layout: str, people: Sequence[Person], folder: Path) -> Path:
    files: dict[str, str | bytes] = {}
    for person in people:
        first, last = person.names
        for name, content in person.files.items():
            if layout == "canvas":
                who = re.sub(r"\W", "", f"{last}{first}".lower()) + "_LATE" * person.late
                files[f"{who}_{person.id}_{70000 + len(files)}_{name}"] = content
            elif layout == "clones":
                clone = f"week-2-{person.login}"
                files |= {f"{clone}/.git/HEAD": "", f"{clone}/{name}": content}
            else:
                who = f"{first} {last}".replace("'", "")
                joint = "/" if layout == "moodle folders" else "_"
                files[f"{who}_{person.id}_assignsubmission_file{joint}{name}"] = content
    return write(folder / ("clones" if layout == "clones" else "class.zip"), files)


def canvas_gradebook(people: Sequence[Person], maximum: str = "5.00") -> list[list[str]]:
    header = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section"]
    return [
        [*header, "Week 1 (411)", "Week 2 (412)", "Current Score (Fall (2026))"],
        ["", "", "", "", "", "", "Manual Posting", ""],
        ["    Points Possible", "", "", "", "", "10.00", maximum, "(read only)"],
        *(
            [", ".join(p.names[::-1]), p.id, f"00{p.number}", p.login, "A; B", "7.50", "", "75.00"]
            for p in people
        ),
        ["Student, Test", "99", "", "0123456789" * 4, "A; B", "", "", ""],
    ]


def moodle_worksheet(people: Sequence[Person], maximum: str = "5.00") -> list[list[str]]:
    header = ["Identifier", "Full name", "Email address", "Status", "Grade", "Maximum grade"]
    header += ["Grade can be changed", "Last modified (submission)", "Last modified (grade)"]
    rows = [[*header, "Feedback comments"]]
    for person in people:
        status = "Submitted for grading" + " - 1 day 2 hours late" * person.late
        rows.append(
            [
                *(f"Participant {person.id}", " ".join(person.names), f"{person.login}@x.invalid"),
                status if person.files else "No submission - Assignment is overdue by: 3 days",
                *("", maximum, "Yes", "Monday, 2 March 2026, 9:41 AM", "-", 'Said "hi",\ntwice'),
            ]
        )
    return rows
