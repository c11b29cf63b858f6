"""The few ratios that open the report, the README and the performance page."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from final.report import ladder
from final.report.blocks import Block, Headlines
from final.report.sentences import count
from utils.results import Results
from utils.results.comparisons import Comparison, comparisons
from utils.results.records import Record, geometric_mean
from utils.results.tables import Table, clocks_text, ratio


@dataclass(frozen=True)
class _Contest:
    what: str
    section: str
    operator: str
    strongest: str
    usual: str = ""  # the peer that most people run, if that is another
    counts: Callable[[Record], bool] = lambda record: True
    usual_differs: str = ""  # how that peer's work differs, where its name does not say


@dataclass(frozen=True)
class _Lead:
    peer: str
    speedup: float
    cases: int
    clock: str


def _is_half(record: Record) -> bool:
    return record.dtype != "float32"


_ATTENTION, _GEMM = "phase5_complete.flash_attention", "phase5_complete.gemm"
_SWIGLU = "phase5_complete.feed_forward", "swiglu", "torch.compile", "PyTorch"
_GRAPH = "torch.compile + graph"
CONTESTS = (
    _Contest(
        "attention in FP16",
        _ATTENTION,
        "attention",
        "cuDNN",
        "FlashAttention-2",
        lambda record: record.shape != ladder.TIMED_SHAPE,  # which has the climb to itself
    ),
    _Contest("GEMM in FP16 and BF16", _GEMM, "linear", "cuBLAS", counts=_is_half),
    _Contest("SwiGLU in FP16", *_SWIGLU, _is_half),
    _Contest("SwiGLU in FP32", *_SWIGLU, lambda record: not _is_half(record)),
    _Contest("the Transformer in FP16", "final.transformer", "transformer", _GRAPH, "PyTorch FP32"),
    _Contest("the spiking network", "final.snn", "snn", "torch.compile", "PyTorch"),
    _Contest(
        "a CIFAR-10 epoch in FP16",
        "final.cifar",
        "cifar_epoch",
        _GRAPH,
        "PyTorch",
        usual_differs=" FP32",
    ),
)


def tiles(results: Results) -> Iterator[Block]:
    if not results.on_gpu:
        return
    figures = []
    times = [step.ms for step in ladder.steps_of(results) if step.ours]
    if len(times) > 1:
        figures.append((ratio(max(times) / min(times)), "our fastest attention over our slowest"))
    for what, lead, also in _leads(results):
        cases = f", in {lead.cases} cases" * (lead.cases > 1)
        caption = "; ".join(filter(None, [f"{what} over {lead.peer}{cases} ({lead.clock})", also]))
        figures.append((ratio(lead.speedup), caption))
    if targets := results.targets:
        figures.append((f"{sum(each.met for each in targets)} of {len(targets)}", "targets met"))
    if figures:
        yield Headlines(figures)


def table(results: Results) -> Table | None:
    rows = [
        [what, lead.peer, ratio(lead.speedup), lead.clock, str(lead.cases), also]
        for what, lead, also in _leads(results)
    ]
    return (
        Table("", ["ours", "strongest peer", "speed", "clock", "cases", "also"], rows)
        if rows
        else None
    )


def _leads(results: Results) -> Iterator[tuple[str, _Lead, str]]:
    """Each contest's name, its result, and the lead over the usual peer in words."""
    for contest in CONTESTS:
        records = [
            record
            for record in results.records_of(contest.section)
            if record.operator == contest.operator and contest.counts(record)
        ]
        for comparison in comparisons(records):
            if lead := _lead(comparison, contest.strongest):
                also = ""
                if usual := _lead(comparison, contest.usual):
                    cases = f", in {count(usual.cases, 'case')}" * (usual.cases != lead.cases)
                    also = f"{ratio(usual.speedup)} over {usual.peer}{contest.usual_differs}{cases}"
                yield contest.what, lead, also


def _lead(comparison: Comparison, peer: str) -> _Lead | None:
    speedups = [speedup for _, speedup in comparison.speedups_over(peer)]
    clock = clocks_text(comparison.records)
    return _Lead(peer, geometric_mean(speedups), len(speedups), clock) if speedups else None
