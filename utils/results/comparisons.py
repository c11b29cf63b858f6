"""Sorts records into what can be compared: the variants of one operator, case by case."""

from collections.abc import Iterable
from dataclasses import dataclass

from utils.results.records import Record

_DTYPES = {"float32": "FP32", "float16": "FP16", "bfloat16": "BF16", "float64": "FP64"}
# Below this many FLOPs a byte no card runs out of arithmetic, so bandwidth is the figure to read.
_MEMORY_BOUND_INTENSITY = 10
_POINTS_OF_A_SWEEP = 4


def precision(dtype: str) -> str:
    return _DTYPES.get(dtype, dtype)


def is_floor(variant: str) -> bool:
    """Whether this peer does only part of the work, as "copy" and "cuBLAS GEMM alone" do."""
    return variant == "copy" or variant.endswith(" alone")


def milliseconds(record: Record) -> float:
    assert record.time_ms is not None, f"{record.variant} was counted, not timed"
    return record.time_ms


def traffic(record: Record) -> int:
    """The bytes that the threads asked global memory for, by the emulator's count."""
    return record.counts.get("global_load_bytes", 0) + record.counts.get("global_store_bytes", 0)


def counted_intensity(record: Record) -> float | None:
    """FLOPs for each byte of `traffic`: where the kernel stands on the roofline's axis."""
    return record.flops / traffic(record) if traffic(record) else None


@dataclass(frozen=True)
class Trial:
    """The variants that ran on one shape in one dtype."""

    records: dict[str, Record]  # by variant

    @property
    def first(self) -> Record:
        return next(iter(self.records.values()))

    @property
    def words(self) -> list[str]:
        """Such as ["B=2", "N=4096", "causal", "FP16"]."""
        sizes = self.first.shape.items()
        named = [name if name == "causal" else f"{name}={size}" for name, size in sizes if size]
        return [*named, precision(self.first.dtype)]

    def fastest(self, role: str) -> Record | None:
        rivals = (each for name, each in self.records.items() if not is_floor(name))
        timed = (each for each in rivals if each.role == role and each.time_ms)
        return min(timed, key=milliseconds, default=None)


@dataclass(frozen=True)
class Contest:
    trial: Trial
    peer: str
    speedup: float


@dataclass(frozen=True)
class Comparison:
    """One operator's trials."""

    operator: str
    trials: list[Trial]

    @property
    def records(self) -> list[Record]:
        return [record for trial in self.trials for record in trial.records.values()]

    @property
    def timed(self) -> bool:
        return all(record.time_ms for record in self.records)

    @property
    def in_detail(self) -> bool:
        return any(record.host_ms for record in self.records)

    @property
    def memory_bound(self) -> bool:
        return all(each.flops < _MEMORY_BOUND_INTENSITY * each.bytes for each in self.records)

    @property
    def rate_unit(self) -> str:
        return "GB/s" if self.memory_bound else "TFLOP/s"

    def rate(self, record: Record) -> float:
        return (record.gigabytes_per_second if self.memory_bound else record.tflops) or 0.0

    def variants(self, role: str | None = None) -> list[str]:
        """Ours first, then the peers."""
        records = sorted(self.records, key=lambda record: record.role)
        return list(dict.fromkeys(each.variant for each in records if role in (None, each.role)))

    @property
    def title(self) -> str:
        """The operator, and what all its trials have in common."""
        return ", ".join(filter(None, [self.operator, " ".join(self.shared_words)]))

    def label(self, trial: Trial) -> str:
        """What sets `trial` apart from the others."""
        shared = self.shared_words
        return " ".join(word for word in trial.words if word not in shared)

    def leader(self) -> str | None:
        """The variant of ours that is the fastest in most trials."""
        winners = [best.variant for trial in self.trials if (best := trial.fastest("ours"))]
        return max(winners, key=winners.count, default=None)

    def speedups_over(self, peer: str) -> list[tuple[Trial, float]]:
        """How many times faster our fastest variant is than `peer`, where both were timed."""
        return [
            (trial, milliseconds(trial.records[peer]) / milliseconds(best))
            for trial in self.trials
            if peer in trial.records and (best := trial.fastest("ours"))
        ]

    def contested(self) -> "Comparison | None":
        """Without the trials in which one variant ran alone."""
        trials = [trial for trial in self.trials if len(trial.records) > 1]
        return Comparison(self.operator, trials) if trials else None

    def contests(self) -> list[Contest]:
        """Our fastest variant against the fastest peer, in each trial that has both."""
        return [
            Contest(trial, peer.variant, milliseconds(peer) / milliseconds(ours))
            for trial in self.trials
            if (ours := trial.fastest("ours")) and (peer := trial.fastest("peer"))
        ]

    def losses(self) -> list[Contest]:
        """The worst comes first. What reads as 1.00x is a tie."""
        lost = (contest for contest in self.contests() if round(contest.speedup, 2) < 1)
        return sorted(lost, key=lambda contest: contest.speedup)

    def sweeps(self) -> "list[Comparison]":
        """The runs of trials that differ only in the length N and the batch size B."""
        runs: dict[tuple[str, ...], dict[int, Trial]] = {}
        for trial in self.trials:
            if {"B", "N"} <= trial.first.shape.keys():
                rest = tuple(word for word in trial.words if not word.startswith(("N=", "B=")))
                runs.setdefault(rest, {})[trial.first.shape["N"]] = trial
        return [
            Comparison(self.operator, [run[length] for length in sorted(run)])
            for run in runs.values()
            if len(run) >= _POINTS_OF_A_SWEEP
        ]

    @property
    def shared_words(self) -> list[str]:
        first, *others = (trial.words for trial in self.trials)
        return [word for word in first if all(word in words for words in others)]


def comparisons(records: Iterable[Record]) -> list[Comparison]:
    operators: dict[str, dict[tuple[str, str], dict[str, Record]]] = {}
    for record in records:
        trials = operators.setdefault(record.operator, {})
        trials.setdefault((record.shape_text, record.dtype), {})[record.variant] = record
    return [
        Comparison(operator, [Trial(variants) for variants in trials.values()])
        for operator, trials in operators.items()
    ]
