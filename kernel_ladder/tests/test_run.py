"""`ladder run` on a small course whose sections fail in every way that a real one can."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from kernel_ladder.pipeline.workers import Task, run_tasks
from kernel_ladder.roots import own_root
from kernel_ladder.tests.terminal import AT_A_TERMINAL
from utils.results import Results, load_results, save_results

pytestmark = pytest.mark.slow

SCRIPT = """
import os, signal, time
from pathlib import Path
from utils.build.launcher import Launcher
from utils.files import replacing
from utils.results.records import Section

KERNELS = [Launcher(source) for source in Path(__file__).parent.glob("*.cu")]

def profile(device, out):
    {body}
    return Section(__package__, "Title of " + __package__, notes=["A note."])
"""
# As on a machine without nbconvert.
WITHOUT_NBCONVERT = (
    "import sys; sys.modules['nbconvert'] = None; from kernel_ladder.cli import main; main()"
)


def make_course(root, **bodies):
    shutil.copytree(own_root() / "utils", root / "utils", ignore=shutil.ignore_patterns("*.gz"))
    (root / "final").mkdir()
    (root / "final/__init__.py").touch()
    (root / "final/report").symlink_to(own_root() / "final/report")
    for phase, body in bodies.items():
        (root / phase).mkdir()
        (root / phase / "profile_it.py").write_text(SCRIPT.format(body=body))


def start_run(root, *arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-c", WITHOUT_NBCONVERT, "run", "--emulator", *arguments],
        cwd=root,
        env=os.environ | {"PYTHONPATH": str(own_root()), "LADDER_COMMIT": "abc1234"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def test_failed_sections_are_reported_and_the_rest_still_run(tmp_path):
    make_course(
        tmp_path,
        phase1_slow="time.sleep(0.5)",
        phase2_raises="raise AssertionError('3 of 4 elements are [wrong]')",
        phase3_dies="os.kill(os.getpid(), signal.SIGKILL)",
        phase4_fine="pass",
    )
    (tmp_path / "phase2_raises/broken.cu").write_text("void broken() { undeclared_name; }\n")
    (tmp_path / "phase4_fine/unwritten.cu").write_text("void f() {\n  NOT_WRITTEN_YET;\n}\n")
    process = start_run(tmp_path)
    text, _ = process.communicate(timeout=300)

    assert process.returncode == 1, text
    results = load_results(tmp_path / "results")
    assert (results.device, results.commit) == ("emulator", "abc1234")
    assert [section.name for section in results.sections] == ["phase1_slow", "phase4_fine"]
    failures = {failure.name: failure.message for failure in results.failures}
    assert "undeclared_name" in failures.pop("phase2_raises/broken.cu")
    assert failures == {
        "phase2_raises": "AssertionError: 3 of 4 elements are [wrong]",
        "phase3_dies": "The process died with SIGKILL.",
    }
    assert "elements are [wrong]" in text
    assert text.index("Title of phase1_slow") < text.index("Title of phase4_fine")
    assert "Traceback" in (tmp_path / "results/logs/phase2_raises.log").read_text()
    assert "No kernel is written yet in: phase1_slow, phase4_fine." in text
    assert "pip install nbconvert" in text


def test_ctrl_c_leaves_no_process_and_no_half_written_file(tmp_path):
    stall = "with replacing(out / 'plot.png') as file: file.write_text('half'); time.sleep(300)"
    make_course(tmp_path, phase1_fine="pass", phase2_stalls=stall, phase3_left_out="1 / 0")
    out = tmp_path / "results"
    process = start_run(tmp_path, "--only", "1", "--only", "stalls", **AT_A_TERMINAL)
    try:
        while not (list(out.glob("phase2*/.*partial*")) and load_results(out).sections):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.1)
        children = psutil.Process(process.pid).children(recursive=True)
    finally:
        os.killpg(process.pid, signal.SIGINT)  # as the terminal does
    text, _ = process.communicate(timeout=60)

    assert process.returncode == 130
    assert "Interrupted" in text
    assert "Traceback" not in text
    assert list(out.rglob("*partial*")) == list(out.rglob("*.png")) == []
    results = load_results(out)
    assert ([section.name for section in results.sections], results.failures) == (
        ["phase1_fine"],
        [],
    )
    _, alive = psutil.wait_procs(children, timeout=5)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


def interrupt_when(process, is_busy):
    """Presses Ctrl-C as soon as one of the process's children `is_busy`."""
    try:
        while True:
            assert process.poll() is None, process.stdout.read()
            with contextlib.suppress(psutil.Error):
                if any(map(is_busy, psutil.Process(process.pid).children())):
                    break
            time.sleep(0.05)
    finally:
        os.killpg(process.pid, signal.SIGINT)
    return process.communicate(timeout=60)[0]


def has_loaded(child, library):
    return any(library in mapped.path for mapped in child.memory_maps())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the fork server")
def test_ctrl_c_while_pytorch_is_imported_prints_no_traceback(tmp_path):
    make_course(tmp_path, phase1_stalls="time.sleep(300)")
    process = start_run(tmp_path, **AT_A_TERMINAL)
    text = interrupt_when(process, lambda child: has_loaded(child, "libtorch"))
    assert (process.returncode, "Traceback" in text) == (130, False), text


@pytest.mark.skipif(sys.platform != "linux", reason="it watches the kernel's memory map")
def test_ctrl_c_while_the_report_is_drawn_leaves_no_page(tmp_path):
    pytest.importorskip("nbconvert")
    save_results(Results("emulator", "abc1234", "2030-01-02", {}), tmp_path / "results.json")
    process = subprocess.Popen(
        [sys.executable, "-m", "kernel_ladder", "report", tmp_path],
        cwd=own_root(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **AT_A_TERMINAL,
    )
    text = interrupt_when(process, lambda child: has_loaded(child, "matplotlib"))
    assert (process.returncode, "Traceback" in text) == (130, False), text
    assert [file.name for file in tmp_path.iterdir()] == ["results.json"]


def test_a_task_that_never_ends_is_stopped(tmp_path):
    task = Task("endless", partial(time.sleep, 300), tmp_path / "log")
    (outcome,) = run_tasks([task], at_once=1, timeout=0.2)
    assert outcome.error.startswith("Stopped after")
    assert outcome.seconds < 100
