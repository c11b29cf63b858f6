"""`ladder run`: the whole course on this machine, from the build to the report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

_ALL_PYTORCH = "phase1_baseline"


def run(
    out: Annotated[
        Path, typer.Option(file_okay=False, help="The folder for the results and the report.")
    ] = Path("results"),
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="SECTION", help="Just this one, such as 3 or gemm. Can be repeated."),
    ] = None,
    emulator: Annotated[
        bool, typer.Option("--emulator", help="Use the emulator even if there is a GPU.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(min=1, metavar="SECONDS", help="Give up on a step after this long.")
    ] = 900,
) -> None:
    """Build, check and profile every phase, then write results.json and report.html."""
    from kernel_ladder.commands.report import write_report
    from kernel_ladder.health import unused_gpu
    from kernel_ladder.pipeline.runner import Run
    from kernel_ladder.pipeline.scripts import find_scripts
    from kernel_ladder.roots import course_root
    from utils.results.tables import new_console

    try:
        scripts = find_scripts(course_root(), only or ())
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--only") from None
    out, console = out.resolve(), new_console()
    out.mkdir(parents=True, exist_ok=True)
    course_run = Run(course_root(), out, timeout, console)
    try:
        results = course_run.perform(scripts, emulator)
    except KeyboardInterrupt:
        console.print(f"Interrupted. The sections that finished are in {out}.", soft_wrap=True)
        raise

    _summarise(out / "results.json", len(scripts), console)
    course_run.draw(results)
    write_report(out / "results.json", None, out / "report.html", console)
    if not (results.on_gpu or emulator) and (warning := unused_gpu()):
        console.print(warning, style="yellow", markup=False, soft_wrap=True)
    raise typer.Exit(1 if results.failures else 0)


def _summarise(path: Path, sections: int, console: "Console") -> None:
    from final.report import headlines, ladder
    from final.report.account import Account
    from utils.results.tables import print_table, targets_table

    account = Account.of(path)
    results, recorded = account.run, account.recorded
    console.rule("Summary", align="left")
    if recorded:
        where = f"{recorded.device}, commit {recorded.commit}, {recorded.date}"
        console.print(f"Recorded on the {where}, and not measured here:", style="yellow")
    for table in (part.table(recorded or results) for part in (ladder, headlines)):
        if table.rows:
            print_table(table, console)
    console.print(
        f"{len(results.sections)} of {sections} sections ran here, "
        f"and {results.checked} outputs passed their check."
    )
    unwritten = [
        section.name
        for section in results.sections
        if section.name != _ALL_PYTORCH and all(each.role == "peer" for each in section.records)
    ]
    if unwritten:
        console.print(f"No kernel is written yet in: {', '.join(unwritten)}.")
    if targets := results.targets:
        console.print(f"Targets met: {sum(target.met for target in targets)} of {len(targets)}.")
        if missed := [target for target in targets if not target.met]:
            print_table(targets_table(missed, title=""), console)
    for failure in results.failures:
        console.print(f"Failed: {failure.name}", style="red")
    console.print(f"Results: {path}", soft_wrap=True)
