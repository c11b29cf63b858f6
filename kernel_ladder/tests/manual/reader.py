"""A reader's machine: a copy of the course, and the files that a page supposes them to have."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from final.cnn.test_cnn import bars
from kernel_ladder.tests.classroom import platforms
from kernel_ladder.tests.classroom.platforms import Person, as_csv, write
from kernel_ladder.tests.manual.pages import FOLDERS, ROOT
from kernel_ladder.tests.teaching.slurm import install_slurm
from kernel_ladder.tests.test_cifar_command import write_ten_training_images
from utils.build.cache import cache_dir
from utils.data.test_data import write_split

ANSWERS = ("phase2_naive/vector_add.cu", "phase3_tiled/tiled_values.cu")
PROGRAM = "utils/emulator/examples/transpose.cu"
PROJECT = {
    "include/kernels.h": "void fill(float* x);\n",
    "kernels.cu": "__global__ void ones(float* x) { x[threadIdx.x] = 1; }\n"
    "void fill(float* x) { ones<<<1, 32>>>(x); }\n",
    "main.cpp": '#include <cuda_runtime.h>\n#include "kernels.h"\n'
    "int main() { float* x; cudaMallocManaged(&x, 128); fill(x); cudaDeviceSynchronize();\n"
    "return x[31] != 1; }\n",
    "Makefile": "program:\n\t$(NVCC) -I include main.cpp kernels.cu -o $@\n",
}
SUPPOSED = []


def supposed_by(pattern):
    """Marks what must have happened before a line that matches. They happen in this order."""
    return lambda prepare: SUPPOSED.append((pattern, prepare)) or prepare


class Reader:
    def __init__(self, home):
        self.home, self.course = home, home / "kernel-ladder"
        self.folder = self.course  # in which they type
        shutil.rmtree(home)
        ignored = shutil.ignore_patterns("*.html", "trace.json")
        for folder in (*FOLDERS, ROOT / "notebooks"):
            shutil.copytree(folder, self.course / folder.name, ignore=ignored)
        for file in filter(Path.is_file, ROOT.iterdir()):
            shutil.copy2(file, self.course)
        self._install()

    def type(self, line):
        """The exit code, and all that was printed."""
        environment = os.environ | {
            "HOME": str(self.home),
            "PATH": f"{self.course / '.venv/bin'}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(self.course),
            "LADDER_CACHE": str(cache_dir()),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "MAKEFLAGS": "",
        }
        done = subprocess.run(
            ["bash", "-c", line],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return done.returncode, done.stdout

    def has_typed(self, line):
        exit_code, output = self.type(line)
        assert exit_code == 0, output

    def prepare_for(self, line):
        for pattern, prepare in SUPPOSED:
            if re.search(pattern, line):
                prepare(self)

    def _install(self):
        """As `make install` would, but with this Python's packages."""
        programs = self.course / ".venv/bin"
        entry = write(programs, {"entry.py": (ROOT / "kernel_ladder/__main__.py").read_text()})
        arguments = {
            "python": [],
            "ladder": [str(entry / "entry.py")],
            "torchrun": ["-m", "torch.distributed.run"],
            "clang-format": ["-c", "import clang_format; clang_format.clang_format()"],
            **{name: ["-m", name] for name in ("pytest", "ruff")},
        }
        for name, words in arguments.items():
            script = f'#!/bin/sh\nexec {shlex.join([sys.executable, *words])} "$@"\n'
            (programs / name).write_text(script)
            (programs / name).chmod(0o755)
        for name in (".ready", ".ready-to-lint"):
            (programs.parent / name).touch()


@supposed_by(r"make format")
def a_repository(reader):
    reader.has_typed("git init --quiet && git add .")


@supposed_by(r"~/my-course")
def another_checkout(reader):
    shutil.copytree(reader.course, reader.home / "my-course")


@supposed_by(r"cd \.\./my-course")
def their_own_starter(reader):
    reader.has_typed("ladder init ../my-course")


@supposed_by(r"--into \.\./starter|^ladder (submit|update (?!-))")
def a_starter(reader):
    reader.has_typed("ladder init ../starter --through 3")


@supposed_by(r"starter\.zip")
def a_newer_starter(reader):
    reader.has_typed("ladder init ../newer --through 4")
    for folder in ("Downloads", "starter"):
        shutil.make_archive(reader.home / folder / "starter", "zip", reader.home / "newer")


@supposed_by(r"^ladder (submit|update (?!-))")
def a_students_work(reader):
    reader.folder = reader.home / "starter"
    for file in ANSWERS:
        shutil.copy(ROOT / file, reader.folder / file)


@supposed_by(r"submissions\.zip|handed_in")
def a_class(reader):
    people = [Person(n, {file: (ROOT / file).read_text()}) for n, file in enumerate(ANSWERS)]
    platforms.download("canvas", people, reader.home).rename(reader.course / "submissions.zip")
    for person in people:
        write(reader.course / "handed_in" / person.login, person.files)
    rows = platforms.canvas_gradebook(people)
    export = as_csv([row[:5] + row[6:] for row in rows]).replace("Week 2", "Week 3")
    write(reader.course, {"export.csv": export})


@supposed_by(r"\.\./private")
def the_private_test_of_the_page(reader):
    page = (ROOT / "docs/instructors.md").read_text(encoding="utf-8")
    code = re.search(r"### Private tests.*?```python\n(.*?)```", page, re.DOTALL)[1]
    write(reader.home / "private", {"test_private.py": code})


@supposed_by(r"--slurm")
def a_cluster(reader):
    install_slurm(reader.course / ".venv/bin")


@supposed_by(r"(check|-k|mutants) prefix_sum")
def their_own_exercise(reader):
    reader.has_typed("ladder new prefix_sum --in 3")


@supposed_by(r"^ladder report (results|after)")
def earlier_runs(reader):
    for name in ("results", "before", "after"):
        write(reader.course / name, {"results.json": (ROOT / "docs/results.json").read_bytes()})


@supposed_by(r"my_pipeline\.cu")
def their_own_program(reader):
    shutil.copy(ROOT / PROGRAM, reader.course / "my_pipeline.cu")


@supposed_by(r"main\.cpp|NVCC=")
def their_own_project(reader):
    reader.folder = write(reader.home / "project", PROJECT)


@supposed_by(r"-sass mixture")
def machine_code(reader):
    source = "phase5_complete/debug/faulty_mixture.cu"
    reader.has_typed(f"nvcc -arch=sm_90 -cubin -I utils/cuda {source} -o mixture.cubin")


@supposed_by(r"book\.txt")
def a_book(reader):
    shutil.copy(ROOT / "docs/emulator.md", reader.course / "book.txt")


@supposed_by(r"generate results/")
def trained_models(reader):
    reader.has_typed("ladder train gpt --steps 2 && cp -r results/gpt results/book")


@supposed_by(r"train cifar")
def coloured_images(reader):
    write_ten_training_images(reader.course / "data")


@supposed_by(r"(cnn|snn) .*--data")
def grey_images(reader):
    for split in ("train", "t10k"):
        images, labels = bars(256)
        write_split(reader.course / "data", split, images=images.numpy(), labels=labels.numpy())
