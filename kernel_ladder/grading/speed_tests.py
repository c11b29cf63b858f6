"""What an exercise is timed on, against which baseline, and how its speed earns points."""

from dataclasses import dataclass
from typing import Any

from utils.cards import TURING
from utils.testing.scores import Item


@dataclass(frozen=True)
class SpeedTest:
    """An exercise's `speed` table. Its goal should leave room for cards other than ours."""

    operator: str  # as "package:function"
    baseline: str  # the same; plain PyTorch, in a file that no student hands in
    shapes: tuple[tuple[int, ...], ...]  # of the inputs, which are standard normal
    reduction: int  # as the checker takes it
    goal: float  # the baseline's time over the student's that earns all the points
    rung: str | None = None
    dtype: str = "float32"
    capability: int = TURING
    points: float = 5

    def item(self, findings: dict[str, Any]) -> Item:
        """The points grow in step with the ratio, up to the goal."""
        ratio = findings.get("ratio")
        if not isinstance(ratio, float) or not ratio > 0:
            reason = findings.get("error", "not timed, since its tests must pass first")
            return Item("speed", self.points, 0, str(reason))
        message = f"{ratio:.2f}x the speed of PyTorch; {self.goal:g}x earns all the points"
        return Item("speed", self.points, self.points * min(1, ratio / self.goal), message)
