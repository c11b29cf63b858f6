import os
import subprocess
import sys

import pytest

from kernel_ladder.roots import own_root


@pytest.fixture(scope="session")
def ladder():
    """Runs the command as a user would, on the emulator. Returns all that it printed."""

    def run(*arguments, cwd=None, expect=0):
        environment = os.environ | {"PYTHONPATH": str(own_root()), "CUDA_VISIBLE_DEVICES": ""}
        done = subprocess.run(
            [sys.executable, "-m", "kernel_ladder", *map(str, arguments)],
            cwd=cwd,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == expect, done.stdout
        return done.stdout

    return run


@pytest.fixture(scope="session")
def solution():
    """The text of one of the course's files, with each `old` of `edits` replaced by its `new`."""

    def read(file, edits=None):
        text = (own_root() / file).read_text()
        for old, new in (edits or {}).items():
            assert old in text
            text = text.replace(old, new)
        return text

    return read
