"""`ladder profile`: one phase's profile script, from anywhere in the course."""

import importlib
from pathlib import Path
from typing import Annotated

import typer


def profile(
    phase: Annotated[str, typer.Argument(help="Such as 3, phase3_tiled, gemm or final.")],
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="The folder for the plots; the phase's results/."),
    ] = None,
    emulator: Annotated[
        bool, typer.Option("--emulator", help="Count memory traffic even if there is a GPU.")
    ] = False,
) -> None:
    """Time one phase's kernels beside their peers. Without a GPU, count their work."""
    from kernel_ladder.pipeline.scripts import find_scripts
    from kernel_ladder.roots import course_root, is_installed

    root = course_root()
    try:
        scripts = find_scripts(root, [phase])
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="PHASE") from None
    if out is None and is_installed(root):
        out = Path("results")

    from utils.timing.profiling import KERNEL_FAULTS, show_profile

    failed = False
    for script in scripts:
        folder = out / script.section if out else root / script.path.parent / "results"
        try:
            show_profile(importlib.import_module(script.module).profile, folder, emulator)
        except KERNEL_FAULTS as error:
            typer.echo(f"{script.section} failed: {error}", err=True)
            failed = True
    raise typer.Exit(int(failed))
