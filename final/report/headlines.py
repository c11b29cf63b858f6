"""The few ratios that open the report, the README and the performance page."""

from collections.abc import Callable
from typing import NamedTuple

from final.report.ladder import TIMED_SHAPE
from utils.results import Results
from utils.results.comparisons import Comparison, clocks, comparisons, speedup
from utils.results.records import Record, geometric_mean
from utils.results.tables import Row, Table, ratio


class Headline(NamedTuple):
    operator: str
    strongest: str
    usual: str = ""  # the peer that most people run, if that is another
    counts: Callable[[Record], bool] = lambda record: True
    usual_differs: str = ""  # how that peer's work differs, where its name does not say
    tuned: str = ""  # a mode of the strongest peer, which counts in each case where it is faster


def _is_half(record: Record) -> bool:
    return record.dtype != "float32"


def _is_half_and_off_the_climb(record: Record) -> bool:
    return _is_half(record) and record.shape != TIMED_SHAPE


_GRAPH, FASTEST = "torch.compile + graph", "the fastest of PyTorch's back ends"
HEADLINES = {
    "attention in FP16": Headline(
        "attention", "cuDNN", "FlashAttention-2", _is_half_and_off_the_climb
    ),
    "attention on random shapes and masks": Headline("attention sweep", FASTEST),
    "GEMM in FP16 and BF16": Headline("linear", "cuBLAS", counts=_is_half),
    "GEMM on random shapes": Headline("linear sweep", "cuBLAS"),
    "GEMM in FP32": Headline("linear", "cuBLAS", counts=lambda r: not _is_half(r)),
    "SwiGLU in FP16": Headline("swiglu", "torch.compile", "PyTorch", _is_half),
    "SwiGLU in FP32": Headline("swiglu", "torch.compile", "PyTorch", lambda r: not _is_half(r)),
    "the Transformer in FP16": Headline(
        "transformer", _GRAPH, "PyTorch FP32", tuned="max-autotune + graph"
    ),
    "attention's backward pass in BF16": Headline(
        "attention backward", "cuDNN", "FlashAttention-2"
    ),
    "a training step of GPT-2": Headline("training step", _GRAPH, "PyTorch"),
    "a language model's token": Headline("token", _GRAPH, "transformers"),
    "the spiking network": Headline("snn", "torch.compile", "PyTorch"),
    "a CIFAR-10 epoch in FP16": Headline("cifar_epoch", _GRAPH, "PyTorch", usual_differs=" FP32"),
}


def rows(results: Results) -> list[Row]:
    found = []
    for what, headline in HEADLINES.items():
        records = (each for each in results.records if each.operator == headline.operator)
        for comparison in comparisons(filter(headline.counts, records)):
            if gains := _gains(comparison, headline.strongest):
                if headline.tuned and (over_tuned := _gains(comparison, headline.tuned)):
                    gains = list(map(min, gains, over_tuned))
                row: Row = {"ours": what, "strongest peer": headline.strongest}
                row |= {"speed": ratio(geometric_mean(gains)), "clock": clocks(comparison.records)}
                row |= {"cases": len(gains), "also": ""}
                if usual := _gains(comparison, headline.usual):
                    peer = headline.usual + headline.usual_differs
                    cases = f", in {len(usual)} cases" * (len(usual) != len(gains))
                    row["also"] = f"{ratio(geometric_mean(usual))} over {peer}{cases}"
                elif headline.operator.endswith("sweep"):
                    row["also"] = f"{ratio(min(gains))} at worst"
                found.append(row)
    return found


def table(results: Results) -> Table:
    return Table.of("", rows(results))


def _gains(comparison: Comparison, peer: str) -> list[float]:
    return [speedup(*pair) for pair in comparison.pairs(None if peer == FASTEST else peer)]
