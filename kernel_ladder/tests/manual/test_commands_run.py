"""Every command on a page is typed into a shell, on a fresh copy of the course."""

import re
import shutil

import pytest

from kernel_ladder.tests.manual.pages import PAGES, ROOT, lines_in
from kernel_ladder.tests.manual.reader import PROGRAM, Reader

# These install packages or run this very suite. `.ci/run` and `.ci/try_wheel` type them.
LEFT_TO_CI = r"^(pip install|python3 -m venv|source |make (install|lint|test|test-long)( &&|$))"
NEEDS_GPU = (
    r"--speed|calibrate|-arch=native|sanitize|emulator\.nsight|cudnn_nhwc|/(attention|swiglu)\.txt"
)
# What a page shows going wrong, and what the reader is then told.
FAILURES = {
    r"faults\.cu missing_barrier": "race",
    r"emulate faulty_pooling": "faulty_pooling.cu:",
    r"emulate --counts faulty_gather": "misaligned",
    r"matmul\.cu 4096": "too large",
}
# The reader's own names.
NAMES = {
    r"(?<=--data )DIR": "data",
    r"(?<=init )DIR": "../starter",
    "PATH/TO/YOURS": "../starter",
    "NEWER": "starter.zip",
    "/shared/grades": "../grades",
    "CLASS.zip": "submissions.zip",
    r"(?<=--gradebook )FILE": "export.csv",
    r"(?<=--out )FILE": "weights",
    r"FILE\.cu( ARGS)?": PROGRAM,
    r"(?<=nvcc )ARGS": PROGRAM,
    r"RESULTS(\.json)?": "docs/results.json",
    "MODE OP CASES": "test swiglu kernel_ladder/evaluation/cases/swiglu_small.txt",
    "MODEL PROMPT": "results/gpt Tiles",
    "WEIGHTS_DIR": "final/snn/trained",
    "EXERCISE": "naive_scores",
    "PHASE": "2",
    r"NAME|my_kernel": "prefix_sum",
    r"\b[NST]\b": "1",
}
# What a sentence leaves out of a command that it only names, and what cuts a long one short.
ENDINGS = {
    r"^ladder explain$": "naive_scores",
    r"^ladder profile$": "2",
    r"^ladder update$": "starter.zip",
    r"^ladder eval$": NAMES["MODE OP CASES"],
    r"^ladder generate$": NAMES["MODEL PROMPT"],
    r"^ladder grade$": "submissions.zip --only vector_add",
    r"^ladder emulate --estimate$": f"out.json {PROGRAM}",
    r"^ladder (emulate|nvcc)( --keep-going| -arch=\w+)?$": PROGRAM,
    r"^ladder calibrate$": "--out constants.json",
    r"^pytest --\S+( [\d.]+)?$": "phase2_naive",
    r"train gpt .*(--steps 5000|--from)": "--steps 2 --batch-size 2",
    r"train cifar": "--data data --epochs 1 --batch-size 4",
    r"train [cs]nn": "--data data --epochs 1",
    r"--slurm": "--only vector_add --only tiled_values",
    r"snn --rung": "--limit 50",
    r"mutants": "--sample 2",
    r"-k large": "--share 0.05",
    r"^make sanitize": 'ARGS="phase3_tiled/stencil"',
    r"^make run$": 'ARGS="--only 2"',
    r"^python -m kernel_ladder$": "--version",
}


def as_typed(line):
    for name, value in NAMES.items():
        line = re.sub(name, value, line)
    return " ".join([line, *(end for start, end in ENDINGS.items() if re.search(start, line))])


def cases():
    first_pages = {}
    for page in PAGES:
        for line in lines_in(page.read_text(encoding="utf-8")):
            if not re.search(LEFT_TO_CI, line):
                first_pages.setdefault(as_typed(line), page.relative_to(ROOT))
    for line, page in first_pages.items():
        marks = [pytest.mark.gpu] if re.search(NEEDS_GPU, line) else []
        yield pytest.param(line, page, id=line, marks=marks)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One path for all, since the emulator's builds are cached by their source's."""
    return tmp_path_factory.mktemp("home")


@pytest.mark.end_to_end
@pytest.mark.sampled
@pytest.mark.parametrize(("line", "page"), list(cases()))
def test_a_command_runs(line, page, home):
    if (program := line.split()[0]) in ("nvcc", "nsys", "cuobjdump") and not shutil.which(program):
        pytest.skip(f"needs {program}")
    reader = Reader(home)
    if " faulty_" in line:  # a debugging lesson's files go by their bare names
        reader.folder = reader.course / page.parent
    reader.prepare_for(line)
    exit_code, output = reader.type(line)
    told = next((text for pattern, text in FAILURES.items() if re.search(pattern, line)), None)
    assert (exit_code != 0 and told in output) if told else exit_code == 0, output
    assert "Traceback" not in output, output
