"""`ladder doctor`: prints what this machine has and lacks."""

import typer

_PIECE_WIDTH = 19


def doctor() -> None:
    """Show what this machine has and lacks, and the command that mends each lack."""
    from kernel_ladder.health import examine

    ready = True
    for finding in examine():
        if finding.mend is None:
            verdict = typer.style("ok      ", fg="green")
        elif finding.needed:
            verdict, ready = typer.style("MISSING ", fg="red"), False
        else:
            verdict = typer.style("optional", fg="yellow")
        typer.echo(f"{verdict} {finding.piece:{_PIECE_WIDTH}} {finding.state}")
        if finding.mend:
            typer.echo(f"{'':8} {'':{_PIECE_WIDTH}} To mend it: {finding.mend}")
    typer.echo("Ready: try `ladder run`." if ready else "Mend what is MISSING, and ask again.")
    raise typer.Exit(0 if ready else 1)
