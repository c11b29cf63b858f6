"""The parts of a report, each as blocks of Markdown. The notebook shows them one by one."""

from dataclasses import dataclass
from pathlib import Path

from final.report.markdown import fill
from utils.results import Results, load_results

# A run of the solutions on a Hopper card. A starter does not have it.
RECORDED = Path(__file__).resolve().parents[2] / "docs" / "results.json"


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

    def opening(self) -> list[str]:
        return self._part("opening")

    def comparison(self) -> list[str]:
        return self._part("comparison") if self.earlier else []

    def own_findings(self) -> list[str]:
        return self._part("own findings")

    def recorded_findings(self) -> list[str]:
        return self._part("recorded findings") if self.recorded else []

    def _part(self, part: str) -> list[str]:
        return [fill("report.md.j2", part=part, **vars(self))]
