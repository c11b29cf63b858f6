"""Both pools, with stand-ins for the sandbox and for Slurm."""

import os

import pytest

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.pools import LocalPool, SlurmPool
from kernel_ladder.grading.tasks import Limits, Result, Task
from kernel_ladder.roots import own_root
from kernel_ladder.tests.teaching.slurm import install_slurm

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
    install_slurm(tmp_path)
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
    results = dict(slurm(partition="gpu").run(sandbox, BATCHES, 5, timed=False))
    assert results["ann"]["add"].findings["seed"] == 5
    assert "no worker" in str(results["bob"])


def test_slurms_refusal_is_passed_on(sandbox, slurm):
    with pytest.raises(CourseError, match="invalid partition"):
        list(slurm(partition="nope").run(sandbox, BATCHES, 5, timed=False))
