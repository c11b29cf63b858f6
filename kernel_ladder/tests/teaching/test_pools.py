"""Both pools, with a stand-in for the sandbox, and shell scripts that stand in for Slurm."""

import os
import sys
from pathlib import Path

import pytest

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.pools import LocalPool, SlurmPool
from kernel_ladder.grading.tasks import Limits, Result, Task
from kernel_ladder.roots import own_root

SBATCH = """#!/bin/bash
grep -q -- '--partition=teaching' "$1" || { echo 'invalid partition' >&2; exit 1; }
for task in 0 1; do
    SLURM_JOB_ID=7$task SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=$task bash "$1"
    echo "7_$task|COMPLETED|here" >>"$(dirname "$0")/ended"
done >/dev/null 2>&1 &
echo 'Submitted batch job 7'
"""
SRUN = f'#!/bin/bash\nwhile [ "$1" != "{sys.executable}" ]; do shift; done\nexec "$@"\n'
SACCT = '#!/bin/bash\necho "JobID|State|NodeList"; cat "$(dirname "$0")/ended" 2>/dev/null; true\n'
BATCHES = {"ann": [Task("add", {}, [])], "bob": [Task("broken", {}, [])]}


@pytest.fixture
def sandbox():
    class Echo:  # defined here, so that it is pickled by value
        limits = Limits()

        def run(self, tasks, seed, lanes=1):
            if tasks[0].name == "broken":
                raise CourseError("no worker")
            return {task.name: Result(findings={"seed": seed, "lanes": lanes}) for task in tasks}

    return Echo()


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    for name, script in {"sbatch": SBATCH, "srun": SRUN, "sacct": SACCT}.items():
        Path(tmp_path, name).write_text(script)
        Path(tmp_path, name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(own_root()))
    pytest.importorskip("submitit")
    return lambda **options: SlurmPool(tmp_path / "jobs", 2, options)


@pytest.mark.parametrize(("timed", "lanes"), [(False, 2), (True, 4)])
def test_cores_are_shared_out_unless_the_card_is_needed_alone(sandbox, timed, lanes):
    results = dict(LocalPool(4).run(sandbox, BATCHES, 5, timed))
    assert results["ann"]["add"].findings == {"seed": 5, "lanes": lanes}
    assert isinstance(results["bob"], CourseError)


@pytest.mark.slow
def test_each_submission_is_a_slurm_job_that_fails_alone(sandbox, slurm):
    results = dict(slurm(partition="teaching").run(sandbox, BATCHES, 5, timed=False))
    assert results["ann"]["add"].findings["seed"] == 5
    assert "no worker" in str(results["bob"])


def test_slurms_refusal_is_passed_on(sandbox, slurm):
    with pytest.raises(CourseError, match="invalid partition"):
        list(slurm(partition="nope").run(sandbox, BATCHES, 5, timed=False))
