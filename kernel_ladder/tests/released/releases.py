"""The releases whose promises hold, and how to run one of them.

To add a release, name its commit in `RELEASES`, and give it a folder here with its `surface.json`
(see surface.py) and its `exercises.json`: for each exercise its files, its points, the points that
`ladder grade` gives without a GPU, and whether it has speed points.
"""

import csv
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RELEASES = ("caf0c57",)

# Like the installed command, this leaves the working folder off the path.
_LADDER = "import sys; del sys.path[0]; from kernel_ladder.cli import main; main()"


def listed(release: str, name: str) -> Any:
    return json.loads((Path(__file__).parent / release / name).read_text())


def rows_of(grades: Path) -> dict[str, dict[str, str]]:
    with (grades / "grades.csv").open(newline="", encoding="utf-8-sig") as file:
        return {row.pop("submission"): row for row in csv.DictReader(file)}


@dataclass(frozen=True)
class Copy:
    """A copy of the course, whose code runs in other processes."""

    root: Path

    def python(self, code: str, *arguments: object, cwd: Path, gpu: bool = False) -> str:
        """Returns all that it printed, and fails the test unless it exits with 0."""
        environment = os.environ | {"PYTHONPATH": str(self.root), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [sys.executable, "-c", code, *map(str, arguments)],
            cwd=cwd,
            env=environment if gpu else environment | {"CUDA_VISIBLE_DEVICES": ""},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    def ladder(self, *arguments: object, cwd: Path, gpu: bool = False) -> str:
        return self.python(_LADDER, *arguments, cwd=cwd, gpu=gpu)

    def hand_in(self, files: list[str], folder: Path) -> Path:
        for file in files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes((self.root / file).read_bytes())
        return folder
