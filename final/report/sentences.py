"""What a chart shows, in words that are computed from its records. A loss is said as plainly."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from utils.results.comparisons import Comparison, Trial, milliseconds, precision
from utils.results.plots import Point
from utils.results.records import Record, geometric_mean
from utils.results.tables import figure, ratio, size

# The roofs are a library's speeds, which a kernel can pass, but not by this factor.
_MOST_OVER_A_ROOF = 1.5


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def about(comparison: Comparison, ceilings: Mapping[str, float] | None) -> str:
    """`ceilings` is None for a model, to which no one roof applies, and for a run without them."""
    if not comparison.variants("ours"):
        return _about_peers_alone(comparison)
    kinds = _by_arithmetic(comparison)
    parts = []
    for kind in kinds:
        pace = _pace(kind, ceilings)
        if len(kinds) > 1:
            dtypes = dict.fromkeys(precision(trial.first.dtype) for trial in kind.trials)
            pace = f"In {listing(list(dtypes))}, {pace}"
        parts += [pace[0].upper() + pace[1:], _against_peers(kind)]
    return " ".join(filter(None, [*parts, _losses(comparison)]))


def about_series(key: str, data: Any) -> str:
    """The sentence for the chart of `Section.data[key]`."""
    writers: dict[str, Callable[[Any], str]] = {
        "peak_memory": _about_memory,
        "breakdown": _about_parts,
        "by_batch": _about_batches,
        "accuracy_by_timesteps": _about_accuracy,
        "spike_raster": _about_spikes,
    }
    return writers[key](data)


def about_bounds(points: Sequence[Point], ceilings: Mapping[str, float]) -> str:
    ridge = ceilings["fp32_flops"] / ceilings["bytes_per_second"]
    starved = [f"`{p.label}`" for p in points if p.record.flops < ridge * p.record.bytes]
    rule = f"Below {figure(ridge)} FLOPs a byte, FP32 work waits for memory and not for arithmetic"
    return f"{rule}. That holds for {listing(starved) or 'none of these operators'}."


def share_of_roof(record: Record, ceilings: Mapping[str, float]) -> float:
    """The record's speed over the most that the card's memory or arithmetic allows."""
    # FP32 that is far faster than the FP32 units can be was split up for the tensor cores.
    beyond_fp32 = 1e12 * (record.tflops or 0) > _MOST_OVER_A_ROOF * ceilings["fp32_flops"]
    on_fp32_units = record.dtype == "float32" and not beyond_fp32
    arithmetic = ceilings["fp32_flops" if on_fp32_units else "fp16_flops"]
    least_seconds = max(record.flops / arithmetic, record.bytes / ceilings["bytes_per_second"])
    return 1e3 * least_seconds / milliseconds(record)


def _by_arithmetic(comparison: Comparison) -> list[Comparison]:
    """FP32 and the 16-bit types have different roofs, so a mean over both would mean nothing."""
    kinds: dict[bool, list[Trial]] = {}
    for trial in comparison.trials:
        if trial.fastest("ours"):
            fp32 = trial.first.dtype == "float32" and not comparison.memory_bound
            kinds.setdefault(fp32, []).append(trial)
    return [Comparison(comparison.operator, kinds[fp32]) for fp32 in sorted(kinds)]


def _pace(comparison: Comparison, ceilings: Mapping[str, float] | None) -> str:
    leaders = [best for trial in comparison.trials if (best := trial.fastest("ours"))]
    peak = max(leaders, key=comparison.rate)
    names = [f"`{name}`" for name in dict.fromkeys(best.variant for best in leaders)]
    who = names[0] if len(names) == 1 else f"our fastest rung ({' or '.join(names)})"
    low, high = (figure(end(map(milliseconds, leaders))) for end in (min, max))
    takes = f"{who} takes {low if low == high else f'{low} to {high}'} ms"
    if not ceilings:
        return f"{takes}."
    rate = f"{figure(comparison.rate(peak))} {comparison.rate_unit}"
    share = share_of_roof(peak, ceilings)
    roof = f"{share:.0%} of the measured roof" + ", which is a library's speed" * (share > 1.005)
    if len(leaders) == 1:
        return f"{takes}: {rate}, {roof}."
    return f"{who} reaches up to {rate}, {roof}."


def _against_peers(comparison: Comparison) -> str:
    """Or, where there is no peer, against our first variant."""
    cases = len(comparison.trials)
    ratios: list[str] = []
    for peer in comparison.variants("peer") or comparison.variants("ours")[:1]:
        if speedups := [speedup for _, speedup in comparison.speedups_over(peer)]:
            of = "that of" if ratios else "the speed of"
            name = "a plain copy" if peer == "copy" else f"`{peer}`"
            partly = f" (in {len(speedups)} of them)" * (len(speedups) < cases)
            ratios.append(f"**{ratio(geometric_mean(speedups))}** {of} {name}{partly}")
    if not ratios or len(comparison.variants()) == 1:
        return ""
    opening = "It runs at" if cases == 1 else f"Over {cases} cases it runs at"
    return f"{opening} {listing(ratios)}."


def _losses(comparison: Comparison) -> str:
    contests, lost = len(comparison.contests()), comparison.losses()
    if contests < 2:
        return ""
    if not lost:
        return "No peer is faster in any case."
    cases = "every case" if len(lost) == contests else f"{len(lost)} of the {contests} cases"
    worst = lost[0]
    return (
        f"A peer is faster in {cases}; at worst ours has {ratio(worst.speedup)} "
        f"the speed of `{worst.peer}`, at {comparison.label(worst.trial)}."
    )


def _about_peers_alone(comparison: Comparison) -> str:
    fastest = max(comparison.records, key=comparison.rate)
    return (
        f"The fastest is {fastest.variant}, at {figure(comparison.rate(fastest))} "
        f"{comparison.rate_unit} ({figure(fastest.time_ms)} ms)."
    )


def _about_memory(peaks: Mapping[str, Mapping[str, float]]) -> str:
    length = max((length for series in peaks.values() for length in series), key=int)
    alike: dict[str, list[str]] = {}
    for name, by_length in peaks.items():
        if length in by_length:
            alike.setdefault(size(by_length[length]), []).append(f"`{name}`")
    amounts = [f"{amount} in {' or '.join(names)}" for amount, names in alike.items()]
    return f"At N = {int(length):,} one call allocates {listing(amounts)}."


def _about_parts(groups: Mapping[str, Mapping[str, float]]) -> str:
    said = []
    for group, parts in groups.items():
        part = max(parts, key=parts.__getitem__)
        said.append(f"{part} takes {parts[part] / sum(parts.values()):.0%} of `{group}`")
    return f"With each part timed alone, {listing(said)}."


def _about_batches(times: Mapping[str, Mapping[str, float]]) -> str:
    baseline, base = next(iter(times.items()))

    def at(batch: str) -> str:
        ms, name = min((series[batch], name) for name, series in times.items() if batch in series)
        images = float(f"{1e3 * int(batch) / ms:.3g}")
        return (
            f"At a batch of {batch} the fastest is `{name}`: {figure(ms)} ms, {images:,.0f} "
            f"images a second, **{ratio(base[batch] / ms)}** the speed of `{baseline}`."
        )

    return " ".join(map(at, dict.fromkeys([min(base, key=int), max(base, key=int)])))


def _about_accuracy(by_timesteps: Mapping[str, float]) -> str:
    fewest, best = min(by_timesteps, key=int), max(by_timesteps, key=by_timesteps.__getitem__)
    return (
        f"The network is right on {by_timesteps[fewest]:.2%} of the test images at T = {fewest}, "
        f"and does best at T = {best}, with **{by_timesteps[best]:.2%}**."
    )


def _about_spikes(raster: Mapping[str, Any]) -> str:
    rates = [
        f"{sum(map(int.bit_count, trains)) / (len(trains) * raster['timesteps']):.0%} in {layer}"
        for layer, trains in raster["layers"].items()
    ]
    return f"The share of the neurons shown that fire at a step is {listing(rates)}."
