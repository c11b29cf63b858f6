"""`ladder eval`: one operator on the shapes in a file."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from kernel_ladder.evaluation.cases_file import BadCasesFile, read_cases

CASE_FAILED, BAD_FILE = 112, 113


class Mode(str, Enum):
    TEST = "test"
    BENCHMARK = "benchmark"
    PROFILE = "profile"


class Operator(str, Enum):
    ATTENTION = "attention"
    SWIGLU = "swiglu"


class Dtype(str, Enum):
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"


def evaluate(
    mode: Annotated[Mode, typer.Argument(case_sensitive=False, help="What to do with each case.")],
    operator: Annotated[Operator, typer.Argument(case_sensitive=False, help="One of phase 5's.")],
    cases: Annotated[
        Path, typer.Argument(readable=False, help="One case a line: key: value; key: value.")
    ],
    rung: Annotated[
        str | None, typer.Option(help="The kernel to run; the fastest that fits.")
    ] = None,
    dtype: Annotated[
        Dtype | None,
        typer.Option(case_sensitive=False, help="float16 for attention, float32 for swiglu."),
    ] = None,
) -> None:
    """Test, benchmark or profile one operator on the shapes in a file.

    Exits with 0 if every case passed, 112 if one failed, and 113 if the file is bad.
    """
    try:
        parsed = read_cases(cases, operator.value)
    except BadCasesFile as error:
        typer.echo(str(error), err=True)
        raise typer.Exit(BAD_FILE) from None

    from kernel_ladder.evaluation import modes
    from kernel_ladder.evaluation.problems import Setup
    from utils.results.tables import new_console
    from utils.timing.benchmark import default_device

    setup = Setup(operator.value, default_device(), dtype.value if dtype else None, rung)
    perform = {Mode.TEST: modes.test, Mode.BENCHMARK: modes.benchmark, Mode.PROFILE: modes.profile}
    raise typer.Exit(0 if perform[mode](setup, parsed, new_console()) else CASE_FAILED)
