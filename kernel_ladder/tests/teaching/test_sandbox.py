"""What a submission's process can and cannot do. Small Python tests stand in for its code."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import rich

from kernel_ladder.grading.course import Course
from kernel_ladder.grading.sandbox import Sandbox, why_no_bubblewrap
from kernel_ladder.grading.tasks import Limits, Task
from kernel_ladder.grading.worker import run_in_lanes
from kernel_ladder.roots import own_root
from utils.testing.scores import parse_cases

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def starter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("starter")
    Course.load(own_root()).lay_out(folder)
    return folder


def task(name, body):
    source = (
        "import os, pytest, socket, subprocess, sys, time\n"
        f"@pytest.mark.exercise('e', points=1)\ndef test_it():\n    {body}\n"
    )
    return Task(name, {"test_it.py": source}, ["test_it.py"])


def test_a_crash_or_a_memory_hog_costs_only_its_own_task(starter):
    hog = "bytes(range(256)) * 2**22; time.sleep(100)"
    tasks = [
        task("crash", "os.abort()"),
        task("hog", f"kept = {hog}"),
        task("compiler_hog", f"subprocess.run([sys.executable, '-c', {f'kept = {hog}'!r}])"),
        task("vandal", "os.remove('utils/checking/bounds.py')"),
        task("fine", "import utils.checking; assert os.path.exists('utils/checking/bounds.py')"),
    ]
    results = Sandbox(starter, Limits(megabytes=1000), isolated=False).run(tasks, seed=0)
    assert results["crash"].trouble.startswith("crashed: Abort")
    assert results["hog"].trouble == "stopped at the memory limit of 1000 MB."
    assert results["compiler_hog"].trouble == results["hog"].trouble
    assert results["fine"].passed


def test_an_endless_loop_is_stopped_with_what_it_started(tmp_path, monkeypatch):
    def loop(task, seed):
        (tmp_path / "pid").write_text(str(subprocess.Popen(["sleep", "1000"]).pid))
        time.sleep(1000)

    (tmp_path / "course").mkdir()
    monkeypatch.chdir(tmp_path / "course")
    limits = Limits(seconds=3, megabytes=2**20)
    ((_, result),) = run_in_lanes([Task("loop", {}, [])], loop, 0, 1, limits)
    assert "time limit of 3 s" in result.trouble
    with contextlib.suppress(psutil.NoSuchProcess):
        started = psutil.Process(int((tmp_path / "pid").read_text()))
        psutil.wait_procs([started], timeout=1)
        assert started.status() == psutil.STATUS_ZOMBIE


def test_memory_is_not_counted_twice_while_a_compiler_is_being_started(tmp_path, monkeypatch):
    def work(task, seed):
        kept = b"x" * (300 * 2**20)
        os.mkfifo("gate")
        subprocess.Popen(["sh", "-c", "sleep 1; : >gate"])
        # Until the gate opens, the new process stands between its vfork and its exec.
        wait_at_gate = (os.POSIX_SPAWN_OPEN, 0, "gate", os.O_RDONLY, 0)
        os.posix_spawnp("true", ["true"], os.environ, file_actions=[wait_at_gate])
        return 0 if kept else 1

    monkeypatch.chdir(tmp_path)
    limits = Limits(megabytes=psutil.Process().memory_info().rss // 2**20 + 350)
    ((_, result),) = run_in_lanes([Task("build", {}, [])], work, 0, 1, limits)
    assert (result.trouble, result.passed) == ("", True)
    assert result.megabytes > 300


def test_what_was_earned_before_the_total_time_ran_out_stands(tmp_path, monkeypatch):
    def work(task, seed):
        time.sleep(1000 if task.name == "loop" else 0)
        return 0

    monkeypatch.chdir(tmp_path)
    tasks = [Task(name, {}, []) for name in ("fine", "loop", "late")]
    results = dict(run_in_lanes(tasks, work, 0, 1, Limits(megabytes=2**20), time.monotonic() + 3))
    assert results["fine"].passed
    assert results["loop"].trouble.startswith("stopped: the time for the whole submission")
    assert results["late"].trouble.startswith("not run: the time for the whole submission")


@pytest.mark.skipif(why_no_bubblewrap() is not None, reason=why_no_bubblewrap() or "")
def test_bubblewrap_hides_solutions_classmates_secrets_and_the_network(
    starter, tmp_path, monkeypatch
):
    classmate = tmp_path / "bob.cu"
    classmate.touch()
    # A wheel's solutions lie in site-packages, which the sandbox must otherwise show.
    installed = Path(rich.__file__).parent
    monkeypatch.setenv("GRADEBOOK_PASSWORD", "made up")
    with socket.create_server(("127.0.0.1", 0)) as server:
        checks = {
            "solutions": f"not os.path.exists({str(own_root() / 'phase2_naive')!r})",
            "classmate": f"not os.path.exists({str(classmate)!r})",
            "installed": f"os.listdir({str(installed)!r}) == []",
            "environment": "'GRADEBOOK_PASSWORD' not in os.environ",
            "network": f"socket.socket().connect_ex({server.getsockname()}) != 0",
            "read_only": f"not any(os.access(p, os.W_OK) for p in ('/course', {sys.prefix!r}))",
        }
        tasks = [task(name, f"assert {check}") for name, check in checks.items()]
        results = Sandbox(starter, Limits(), (own_root(), installed)).run(tasks, seed=0)
    assert os.listdir(installed)
    outcomes = {name: parse_cases(result.cases)[0].outcome for name, result in results.items()}
    assert outcomes == dict.fromkeys(checks, "passed")
