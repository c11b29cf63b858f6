import os
import shutil
import subprocess
from pathlib import Path

import pytest

from kernel_ladder.roots import own_root
from kernel_ladder.tests.released.releases import RELEASES, Copy


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def released(release, tmp_path_factory):
    """The release's files: from $LADDER_RELEASES/<commit> if that is set, else from git."""
    if folder := os.environ.get("LADDER_RELEASES"):
        root = Path(folder, release).resolve()
        assert (root / "kernel_ladder").is_dir(), f"LADDER_RELEASES is set, but {root} is no course"
        return Copy(root)
    root = tmp_path_factory.mktemp(release)
    archive = root.with_suffix(".tar")
    command = ["git", "-C", own_root(), "archive", "-o", archive, release]
    if not shutil.which("git") or subprocess.run(command, capture_output=True).returncode != 0:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(
            f"needs commit {release} in git's history, or unpacked in $LADDER_RELEASES/{release}"
        )
    subprocess.run(["tar", "-xf", archive, "-C", root], check=True)
    return Copy(root)


@pytest.fixture(scope="session")
def today():
    return Copy(own_root())
