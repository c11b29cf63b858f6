"""The `ladder` command: picks the course to work on, and gathers the sub-commands."""

import importlib
import importlib.util
import sys
from typing import Annotated

import typer

from kernel_ladder import __version__
from kernel_ladder.errors import CourseError
from kernel_ladder.roots import course_root, own_root, use_course

# Each name is a module of `kernel_ladder.commands`, and the function or Typer group in it.
PANELS = {
    "Climb the ladder": ("run", "check", "profile", "submit", "report", "doctor"),
    "Tools": ("evaluate", "emulate", "snn", "train"),
    "Teach the course": ("init", "grade", "autograder"),
}
_SHORT_NAMES = {"evaluate": "eval"}
# These must never import code from a student's folder, even when they are started inside one.
_INSTRUCTOR_COMMANDS = ("init", "grade", "autograder")


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_options)
    for panel, names in PANELS.items():
        for name in names:
            module = f"kernel_ladder.commands.{name}"
            if importlib.util.find_spec(module) is None:
                continue  # A starter leaves the instructor's commands out.
            command = getattr(importlib.import_module(module), name)
            shown = _SHORT_NAMES.get(name, name)
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=shown, rich_help_panel=panel)
            else:
                app.command(shown, rich_help_panel=panel)(command)
    return app


def main() -> None:
    teaching = len(sys.argv) > 1 and sys.argv[1] in _INSTRUCTOR_COMMANDS
    use_course(own_root() if teaching else course_root())

    from utils.build.errors import BuildError, LaunchError, NotWrittenYet, ToolchainError

    try:
        build_app()(prog_name="ladder")
    except (BuildError, CourseError, LaunchError, NotWrittenYet, OSError, ToolchainError) as error:
        sys.exit(f"ladder: {error}")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        sys.exit("ladder: PyTorch is not installed. `ladder doctor` says how to mend that.")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"Kernel Ladder {__version__}, working on {course_root()}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            help="Print the version, and the copy of the course in use.",
        ),
    ] = False,
) -> None:
    """Kernel Ladder: a CUDA course that climbs from a PyTorch Transformer to Hopper kernels."""
