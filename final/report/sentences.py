"""What a chart shows, in words that are computed from its records. A loss is said as plainly."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from utils.comparisons import Comparison, milliseconds
from utils.plots import Point
from utils.records import Record, geometric_mean
from utils.tables import figure, ratio, size

# The roofs are a library's speeds, which a kernel can pass, but not by this factor.
_MOST_OVER_A_ROOF = 1.5


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def about(comparison: Comparison, ceilings: Mapping[str, float] | None) -> str:
    leaders = [best for trial in comparison.trials if (best := trial.fastest("ours"))]
    if not leaders:
        return _about_peers_alone(comparison)
    parts = _pace(comparison, leaders, ceilings), _against_peers(comparison), _losses(comparison)
    return " ".join(filter(None, parts))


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


def _pace(
    comparison: Comparison, leaders: list[Record], ceilings: Mapping[str, float] | None
) -> str:
    peak = max(leaders, key=comparison.rate)
    names = [f"`{name}`" for name in dict.fromkeys(best.variant for best in leaders)]
    who = names[0] if len(names) == 1 else f"Our fastest rung on each case ({', '.join(names)})"
    rate = f"{figure(comparison.rate(peak))} {comparison.rate_unit}"
    if len(leaders) == 1:
        pace = f"{who} takes {figure(peak.time_ms)} ms, which is {rate}"
    else:
        pace = f"{who} reaches up to {rate}"
    if ceilings:
        pace += f", {share_of_roof(peak, ceilings):.0%} of the measured roof"
    return f"{pace}."


def _against_peers(comparison: Comparison) -> str:
    """Or, where there is no peer, against our first variant."""
    cases = len(comparison.trials)
    ratios: list[str] = []
    for peer in comparison.variants("peer") or comparison.variants("ours")[:1]:
        if speedups := [speedup for _, speedup in comparison.speedups_over(peer)]:
            of = "that of" if ratios else "the speed of"
            name = "a plain copy" if peer == "copy" else f"`{peer}`"
            partly = f" (on {len(speedups)} of them)" * (len(speedups) < cases)
            ratios.append(f"**{ratio(geometric_mean(speedups))}** {of} {name}{partly}")
    if not ratios or len(comparison.variants()) == 1:
        return ""
    opening = "It runs at" if cases == 1 else f"In the geometric mean of {cases} cases, it runs at"
    return f"{opening} {listing(ratios)}."


def _losses(comparison: Comparison) -> str:
    contests = [
        (milliseconds(peer) / milliseconds(ours), peer.variant, trial)
        for trial in comparison.trials
        if (ours := trial.fastest("ours")) and (peer := trial.fastest("peer"))
    ]
    lost = [contest for contest in contests if round(contest[0], 2) < 1]
    if len(contests) < 2:
        return ""
    if not lost:
        return "No peer is faster on any of them."
    worst, peer_name, trial = min(lost, key=lambda contest: contest[0])
    return (
        f"A peer is faster on {len(lost)} of the {len(contests)}; at worst ours has {ratio(worst)} "
        f"the speed of `{peer_name}`, at {comparison.label(trial)}."
    )


def _about_peers_alone(comparison: Comparison) -> str:
    fastest = max(comparison.records, key=comparison.rate)
    return (
        f"The fastest is {fastest.variant}, at {figure(comparison.rate(fastest))} "
        f"{comparison.rate_unit} ({figure(fastest.time_ms)} ms)."
    )


def _about_memory(peaks: Mapping[str, Mapping[str, float]]) -> str:
    length = max((length for series in peaks.values() for length in series), key=int)
    amounts = [f"{size(by[length])} in `{name}`" for name, by in peaks.items() if length in by]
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
        return (
            f"At a batch of {batch} the fastest is `{name}`: {figure(ms)} ms, "
            f"{1e3 * int(batch) / ms:,.0f} images a second, **{ratio(base[batch] / ms)}** "
            f"the speed of `{baseline}`."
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
