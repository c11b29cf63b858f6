"""The speed trials: which exercises are timed on a GPU, on what, and against which baseline."""

from dataclasses import dataclass
from typing import Any

from utils.cards import AMPERE, HOPPER, TURING
from utils.testing.scores import Item


@dataclass(frozen=True)
class Trial:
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


def _against_phase1(phase: str, operator: str, rung: str, **fields: Any) -> Trial:
    return Trial(f"{phase}:{operator}", f"phase1_baseline:{operator}", rung=rung, **fields)


_ATTENTION = {"shapes": ((2, 8, 2048, 64),) * 3, "reduction": 2048 + 64}
_LINEAR = {"shapes": ((4096, 2048), (2048, 2048)), "reduction": 2048, "dtype": "float16"}
_ROWS = (16384, 1024)


def _attention_in_fp16(rung: str, goal: float, capability: int = TURING) -> Trial:
    fields = {**_ATTENTION, "dtype": "float16", "goal": goal, "capability": capability}
    return _against_phase1("phase5_complete", "attention", rung, **fields)


# A goal is 40% to 70% of what the solution reaches on an H100, to leave room for other cards.
TRIALS: dict[str, Trial] = {
    "register_blocked": Trial(
        "phase3_tiled:REGISTER_BLOCKED.values",
        "torch:matmul",
        shapes=((4, 8, 1024, 1024), (4, 8, 1024, 64)),
        reduction=1024,
        goal=0.25,
    ),
    "fused_tuned": _against_phase1("phase4_fused", "attention", "tuned", goal=0.9, **_ATTENTION),
    "activation_vectorized": _against_phase1(
        "phase5_complete",
        "gelu",
        "vectorized",
        shapes=(_ROWS,),
        reduction=1,
        dtype="float16",
        goal=0.7,
    ),
    "layer_norm_warp": _against_phase1(
        "phase5_complete",
        "layer_norm",
        "warp_per_row",
        shapes=(_ROWS, _ROWS[1:], _ROWS[1:]),
        reduction=_ROWS[1],
        dtype="float16",
        goal=1,
    ),
    "gemm_wmma": _against_phase1("phase5_complete", "linear", "wmma", goal=0.18, **_LINEAR),
    "gemm_wgmma": _against_phase1(
        "phase5_complete", "linear", "wgmma", goal=0.7, capability=HOPPER, **_LINEAR
    ),
    "attention_wmma": _attention_in_fp16("wmma", goal=1),
    "attention_mma": _attention_in_fp16("mma", goal=2.7, capability=AMPERE),
    "attention_wgmma": _attention_in_fp16("wgmma", goal=4, capability=HOPPER),
}
