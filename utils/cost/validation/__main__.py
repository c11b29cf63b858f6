import argparse

from matplotlib.figure import Figure

from utils.cost.validation import runs
from utils.cost.validation.cases import HERE, Agreement, Case, by_group, read_cases, write_cases
from utils.files import write_atomically
from utils.results import plot_style as style

PLOT = HERE.parents[2] / "docs" / "pictures" / "cost_model.svg"
_COLOURS = (style.ORANGE, style.RED, style.PEER_GREY, style.OURS[0])


@style.styled()
def scatter_plot(cases: list[Case]) -> Figure:
    chart = style.new_figure("cost model", "Modelled against measured, on an H100 and an H200", 6.4)
    axes = chart.add_subplot(xscale="log", yscale="log", xlabel="measured ms", ylabel="modelled ms")
    ends = [1e3 * limit(c.measured for c in cases if c.measured) for limit in (min, max)]
    half, twice = ([end * factor for end in ends] for factor in (0.5, 2))
    axes.fill_between(ends, half, twice, color=style.PALE_GREY, alpha=0.25, label="within 2x")
    axes.plot(ends, ends, color=style.INK, linewidth=0.8)
    for colour, (group, its) in zip(_COLOURS, by_group(cases).items(), strict=False):
        times = [1e3 * case.measured for case in its], [1e3 * case.modelled for case in its]
        axes.scatter(*times, s=16, color=colour, label=f"{group} ({len(its)})", zorder=3)
    style.plain_log_ticks(axes.xaxis)
    style.plain_log_ticks(axes.yaxis)
    axes.legend()
    return chart


def main() -> None:
    parser = argparse.ArgumentParser(description="Holds the cost model to measured times.")
    parser.add_argument("names", nargs="*", help="only this group, or cases that start so")
    parser.add_argument("--measure", action="store_true", help="time this card's cases instead")
    options, cases = parser.parse_args(), read_cases()
    names = tuple(options.names)
    chosen = [case for case in cases if case.group in names or case.name.startswith(names or "")]
    if options.measure:
        runs.measure(chosen)
        return write_cases(cases)
    for case in chosen:
        case.modelled = float(f"{runs.model(case):.4g}")
    write_cases(cases)
    write_atomically(PLOT, style.render(scatter_plot(cases), "svg"))
    for group, its in by_group(cases).items():
        print(Agreement.of(its).row(group))


if __name__ == "__main__":
    main()
