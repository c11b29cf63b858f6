"""`make` under a Python that is too old, and then under one that is not."""

import os
import shutil
import subprocess
import sys

import pytest

from kernel_ladder.roots import own_root

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

# Runs `-c` as the version that it is named for, makes environments of itself, and installs nothing.
PYTHON = """#!/bin/sh
case "$1 $2 $3" in
"-c "*) exec "{real}" -c "import sys; sys.version_info = (3, {minor}); $2" ;;
"-m venv --clear") rm -r "$4"; exec "$0" -m venv "$4" ;;
"-m venv "*) mkdir -p "$3/bin"; cp "$0" "$3/bin/python"; cp "$0" "$3/bin/pip" ;;
esac
"""


@pytest.fixture
def make(tmp_path):
    for name in ("Makefile", "requirements.txt", "pyproject.toml"):
        shutil.copy(own_root() / name, tmp_path)
    for minor in (9, 12):
        (tmp_path / f"python3.{minor}").write_text(PYTHON.format(real=sys.executable, minor=minor))
        (tmp_path / f"python3.{minor}").chmod(0o755)

    def run(python, *settings):
        command = ["make", "install", f"PYTHON=./{python}", *settings]
        environment = {"PATH": os.environ["PATH"]}  # without the settings of a make around us
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_an_old_python_is_refused_before_it_makes_anything(make, tmp_path):
    assert "needs 3.10 or later" in make("python3.9").stderr
    assert not (tmp_path / ".venv").exists()
    assert make("python3.12").returncode == 0


def test_the_environment_that_an_old_python_left_is_made_again(make, tmp_path):
    subprocess.run(["./python3.9", "-m", "venv", ".venv"], cwd=tmp_path, check=True)
    assert make("python3.12").returncode == 0
    assert "(3, 12)" in (tmp_path / ".venv/bin/python").read_text()


def test_an_environment_of_the_users_own_is_never_cleared(make, tmp_path):
    subprocess.run(["./python3.9", "-m", "venv", "mine"], cwd=tmp_path, check=True)
    assert "needs 3.10 or later" in make("python3.12", "VENV=mine").stderr
    assert "(3, 9)" in (tmp_path / "mine/bin/python").read_text()
