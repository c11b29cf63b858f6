"""Puts the chapters in order. The notebook shows these parts one by one."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from final.report import chapters, headlines
from final.report.blocks import Block, Folded, Heading, Notice, Paragraph
from final.report.changes import changes
from utils.results import Results, load_results

# A run of the solutions on a Hopper card. A starter does not have it.
RECORDED = Path(__file__).resolve().parents[2] / "docs" / "results.json"


def provenance(results: Results) -> str:
    return f"the {results.device}, commit `{results.commit}`, {results.date}"


def findings(results: Results) -> Iterator[Block]:
    """All that one run has to say, after its headlines."""
    for chapter in (
        chapters.climb,
        chapters.roofline,
        chapters.targets,
        chapters.losses,
        chapters.sections,
        chapters.twins,
        chapters.errors,
        chapters.method,
    ):
        yield from chapter(results)


@dataclass(frozen=True)
class Account:
    run: Results
    earlier: Results | None = None
    recorded: Results | None = None  # stands in for the times that the emulator cannot give

    @staticmethod
    def of(results: Path, earlier: Path | None = None) -> "Account":
        run = load_results(results)
        recorded = load_results(RECORDED) if not run.on_gpu and RECORDED.exists() else None
        return Account(run, load_results(earlier) if earlier else None, recorded)

    def opening(self) -> Iterator[Block]:
        yield Heading("Kernel Ladder", level=1)
        verb = "Measured" if self.run.on_gpu else "Checked and counted"
        yield Paragraph(f"{verb} on {provenance(self.run)}.")
        yield from chapters.failures(self.run)
        if not self.run.on_gpu:
            later = " Times recorded on a GPU follow its counts." * bool(self.recorded)
            yield Notice(f"This run used no GPU, so no kernel was timed.{later}")
        if not self.run.sections:
            yield Notice("No section of this run finished.")
        yield from headlines.tiles(self.run)

    def comparison(self) -> Iterator[Block]:
        if self.earlier:
            yield from changes(self.earlier, self.run)

    def own_findings(self) -> Iterator[Block]:
        if not self.recorded:
            yield from findings(self.run)
            return
        # In short, so that the reader soon reaches the times.
        yield from chapters.climb(self.run)
        yield from chapters.checks(self.run)
        details = chapters.sections, chapters.errors, chapters.method
        blocks = [block for chapter in details for block in chapter(self.run)]
        yield Folded("Every count and error, phase by phase, and this machine", blocks)

    def recorded_findings(self) -> Iterator[Block]:
        if self.recorded:
            yield Heading(f"Recorded on the {self.recorded.device}", level=1)
            yield Notice(
                "**Everything below is recorded, not measured on this machine.** It is a run of "
                f"the course's solutions on {provenance(self.recorded)}."
            )
            yield from chapters.failures(self.recorded)
            yield from headlines.tiles(self.recorded)
            yield from findings(self.recorded)
