"""Where the workers run: on this machine's cores, or as a job array on a Slurm cluster."""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.sandbox import Sandbox, interrupted
from kernel_ladder.grading.tasks import Result, Task

Batches = Mapping[str, Sequence[Task]]  # each is one submission's, for one worker
Finished = Iterator[tuple[str, dict[str, Result] | Exception]]


class Pool(Protocol):
    def run(self, sandbox: Sandbox, batches: Batches, seed: int, timed: bool) -> Finished:
        """Yields each batch's results as they come, or the error that kept it from having any."""
        ...


@dataclass(frozen=True)
class LocalPool:
    cores: int

    def run(self, sandbox: Sandbox, batches: Batches, seed: int, timed: bool) -> Finished:
        # While one submission's kernel is timed, no other may use the card.
        workers = 1 if timed else max(1, min(self.cores, len(batches)))
        interrupted.clear()
        threads = ThreadPoolExecutor(workers)
        try:
            names = {
                threads.submit(sandbox.run, tasks, seed, self.cores // workers): name
                for name, tasks in batches.items()
            }
            for future in as_completed(names):
                try:
                    yield names[future], future.result()
                except CourseError as error:
                    yield names[future], error
        finally:
            interrupted.set()
            threads.shutdown(cancel_futures=True)
            interrupted.clear()


@dataclass(frozen=True)
class SlurmPool:
    folder: Path  # for the jobs' files; the nodes must see it
    parallel_jobs: int
    sbatch_options: Mapping[str, str]

    def run(self, sandbox: Sandbox, batches: Batches, seed: int, timed: bool) -> Finished:
        import submitit

        if shutil.which("sbatch") is None:
            raise CourseError("--slurm needs Slurm's sbatch, which is not on PATH.")
        if not batches:
            return
        longest = max(len(tasks) for tasks in batches.values()) * (2 if timed else 1)
        seconds = min(longest * sandbox.limits.seconds, sandbox.limits.total_seconds or math.inf)
        options = {
            "time": str(2 + math.ceil(seconds / 60)),
            "mem": f"{sandbox.limits.megabytes + 1024}M",
            **self.sbatch_options,
        }
        executor = submitit.SlurmExecutor(self.folder)
        executor.update_parameters(
            job_name="ladder-grade",
            array_parallelism=self.parallel_jobs,
            additional_parameters=options,
        )
        try:
            jobs = executor.map_array(sandbox.run, batches.values(), [seed] * len(batches))
        except submitit.core.utils.FailedJobError as error:
            raise CourseError(f"Slurm refused the jobs: {error}") from None
        names = {job.job_id: name for job, name in zip(jobs, batches, strict=True)}
        try:
            for job in submitit.helpers.as_completed(jobs, poll_frequency=1):
                yield names.pop(job.job_id), job.exception() or job.result()
        finally:
            for job in jobs:
                if job.job_id in names:
                    job.cancel(check=False)
