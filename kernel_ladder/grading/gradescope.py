"""Packs a Gradescope autograder: the grader and an untouched starter, and no solution."""

import shlex
import zipfile
from collections.abc import Sequence
from pathlib import Path

from kernel_ladder.grading.course import Course
from kernel_ladder.grading.private_tests import PRIVATE_TESTS
from kernel_ladder.grading.tasks import Limits
from utils.files import replacing

_SETUP = """\
#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install -y --no-install-recommends g++ binutils python3-venv bubblewrap
python3 -m venv venv
# The CPU-only build takes less than half the memory to import.
venv/bin/pip install --no-cache-dir torch --index-url https://download.pytorch.org/whl/cpu
venv/bin/pip install --no-cache-dir -r course/requirements.txt
# nvcc needs no GPU to refuse a kernel that would not build for one.
(cd course && PIP_NO_CACHE_DIR=1 ../venv/bin/python -m kernel_ladder.toolkit)
# Grading nothing builds the emulator now, and shows in this log that the grader works.
mkdir -p smoke_test/submission
ln -s "$PWD" smoke_test/source
AUTOGRADER_HOME="$PWD/smoke_test" bash run_autograder
rm -r smoke_test
"""

_RUN = """\
#!/usr/bin/env bash
set -euo pipefail
home="${{AUTOGRADER_HOME:-/autograder}}"
out="$(mktemp -d)"
export LADDER_CACHE="$home/source/cache"
cd "$home/source/course"
../venv/bin/python -m kernel_ladder grade "$home/submission" --single --out "$out" {options}
mkdir -p "$home/results"
cp "$out/submission/results.json" "$home/results/results.json"
rm -r "$out"
"""


def write_autograder(
    course: Course, points: Path | None, only: Sequence[str], limits: Limits, out: Path
) -> None:
    options = ["--jobs=1", f"--time-limit={limits.seconds}", f"--memory-limit={limits.megabytes}"]
    if limits.total_seconds:
        options.append(f"--total-time-limit={limits.total_seconds}")
    options += [f"--only={name}" for name in only]
    files = {
        name if name.startswith(f"{PRIVATE_TESTS}/") else f"course/{name}": data
        for name, data in course.starter.items()
    }
    if course.has_private_tests:
        options.append(f"--tests=../{PRIVATE_TESTS}")
    if course.on_top:
        options.append("--extra-credit-on-top")
    if points:
        files["points.toml"] = points.read_bytes()
        options.append("--points=../points.toml")
    scripts = {"setup.sh": _SETUP, "run_autograder": _RUN.format(options=shlex.join(options))}
    files |= {name: text.encode() for name, text in scripts.items()}
    with replacing(out) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name in scripts else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
