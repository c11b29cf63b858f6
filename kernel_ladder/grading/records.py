"""`record.json`: a submission's raw results, from which its grade is always worked out."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from kernel_ladder import __version__
from kernel_ladder.errors import CourseError
from kernel_ladder.grading.tasks import Result
from utils.files import write_atomically

RECORD = "record.json"
FORMAT = 1  # goes up with any change to the fields of `Record`, `Result` or `Case`


@dataclass(frozen=True)
class Record:
    submission: str
    source: str  # the folder or zip, as an absolute path
    exercises: list[str]  # all that were asked for, handed in or not
    course: str  # a digest of the tests
    inputs: str  # a digest of the files, the seed and the limits
    seed: int
    device: str
    isolated: bool
    notes: list[str]
    results: dict[str, Result]  # of the exercises that were run
    release: str = __version__

    def save(self, out: Path) -> None:
        fields = {"format": FORMAT, **dataclasses.asdict(self)}
        write_atomically(out / self.submission / RECORD, json.dumps(fields, indent=2) + "\n")


def read_records(out: Path) -> dict[str, Record]:
    return {path.parent.name: _read(path) for path in sorted(out.glob(f"*/{RECORD}"))}


def _read(path: Path) -> Record:
    try:
        fields = json.loads(path.read_bytes())
        if (found := fields.pop("format")) != FORMAT:
            raise CourseError(
                f"{path} has format {found}, and this release reads format {FORMAT}. "
                "Use the release that wrote it, or name a new folder with --out."
            )
        results = {name: Result(**result) for name, result in fields["results"].items()}
        # By its folder's name, so that a folder can be renamed to rename its row.
        return Record(**fields | {"submission": path.parent.name, "results": results})
    except (AttributeError, KeyError, TypeError, ValueError):
        raise CourseError(
            f"{path} is damaged, or is not the grader's. Delete it and grade its submission "
            "again, or name a new folder with --out."
        ) from None
