#!/usr/bin/env python3
"""Draws charts from the JSON of `bench/run --peers`. Needs matplotlib.

headline.png     each suite: halfk's speed over the fastest peer's, or its share of a plain read's rate
surveys.png      every survey: the spread of halfk's speed over the fastest peer's
NAME-speed.png   each case of one run: halfk's speed in each precision, over the fastest peer's
NAME-error.png   one run: each library's speed against the error of its result in fp16

A peer that takes generic code on this CPU, as MKL does on AMD, is in none of them.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from results import DEFAULT_FOLDER, FAMILY_PAGES, PAGE, TIMES, Run, read_runs, suites

# The Okabe-Ito colours, which colour-blind readers can tell apart.
STYLES = {
    "halfk normwise": ("#0072b2", "o"),
    "halfk fast": ("#000000", "P"),
    "halfk strict": ("#000000", "X"),
    "halfk": ("#56b4e9", "D"),
    "oneDNN": ("#e69f00", "s"),
    "MKL hgemm": ("#cc79a7", "p"),
    "MKL": ("#009e73", "^"),
    "XNNPACK": ("#d55e00", "v"),
}
GREY, DARK, LIGHT = "#555555", "#003a5c", "#9fd3f2"


def style(name: str) -> dict[str, Any]:
    colour, marker = next((s for prefix, s in STYLES.items() if name.startswith(prefix)), (GREY, "o"))
    return {"color": colour, "marker": marker, "linestyle": "none"}


def new_chart(
    title: str, run: Run, height: float, panels: tuple[int, ...] = (1,)
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(9, height), dpi=130, layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    note = f"{run.machine}, medians of interleaved rounds\n{run.libraries}"
    figure.supxlabel(note, x=0.01, ha="left", fontsize=8, color=GREY)
    figure.subplots(len(panels), height_ratios=panels)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
        axes.grid(color="#e8e8e8")
    return figure, figure.axes


def label_lines(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    axes.set_ylim(len(labels) - 0.4, -0.7)


def write_at_right(axes: Axes, line: int, text: str) -> None:
    axes.text(1.01, line, text, transform=axes.get_yaxis_transform(), va="center", weight="bold")


def lay_out_ratios(axes: Axes, labels: list[str], ratios: list[float]) -> None:
    """A line for each label, on a logarithmic axis, so that a loss looks as large as the same win."""
    label_lines(axes, labels)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(0.8, min(ratios) / 1.15), max(2.2, max(ratios) * 1.15))
    axes.xaxis.set_major_formatter("{x:g}" + TIMES)
    axes.xaxis.set_major_locator(
        LogLocator(base=2, subs=(1, 1.5) if max(ratios) < 32 * min(ratios) else (1,))
    )
    axes.xaxis.set_minor_locator(NullLocator())
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel("halfk's speed over the fastest peer's: right of the line, halfk is faster")
    handles, names = axes.get_legend_handles_labels()
    once_each = dict(zip(names, handles, strict=True))
    axes.legend(
        once_each.values(),
        once_each,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=4,
        frameon=False,
        fontsize=8,
    )


def draw_mean_and_cases(axes: Axes, line: int, values: list[float], origin: float) -> float:
    mean = geometric_mean(values)
    axes.barh(line, mean - origin, left=origin, height=0.6, color=LIGHT, label="geometric mean")
    axes.plot(values, [line] * len(values), "o", color=DARK, markersize=3.5, label="one case")
    return mean


def draw_races(axes: Axes, runs: list[Run]) -> None:
    for line, run in enumerate(runs):
        mean = draw_mean_and_cases(axes, line, run.over_fastest_fair_peer(), origin=1)
        write_at_right(axes, line, f"{mean:.2f}{TIMES}")
    labels = [f"{run.title}\nagainst {run.fastest_fair_peers()}" for run in runs]
    lay_out_ratios(axes, labels, [ratio for run in runs for ratio in run.over_fastest_fair_peer()])


def draw_memory_shares(axes: Axes, runs: list[Run]) -> None:
    for line, run in enumerate(runs):
        write_at_right(
            axes, line, f"{draw_mean_and_cases(axes, line, run.figure('memory_share'), origin=0):.0%}"
        )
    label_lines(axes, [run.title for run in runs])
    axes.axvline(1, color="black", linewidth=1)
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.set_xlabel("where no tuned peer runs: halfk's rate over that of a plain read of as many bytes")


def headline_chart(runs: list[Run]) -> Figure:
    raced = [run for run in runs if run.over_fastest_fair_peer()]
    alone = [run for run in runs if not run.over_fastest_fair_peer() and run.figure("memory_share")]
    height = 2 + 0.42 * len(raced) + (0.8 + 0.3 * len(alone) if alone else 0)
    heights = (3 * len(raced), 2 * len(alone)) if alone else (1,)
    figure, panels = new_chart("halfk against the fastest peer in each case", raced[0], height, heights)
    draw_races(panels[0], raced)
    if alone:
        draw_memory_shares(panels[1], alone)
    return figure


def surveys_chart(runs: list[Run]) -> Figure:
    figure, (axes,) = new_chart("Random shapes, against the fastest peer", runs[0], 2 + 0.45 * len(runs))
    for line, run in enumerate(runs):
        ratios = run.over_fastest_fair_peer()
        lines = [line + (i * 0.618 % 1 - 0.5) * 0.6 for i in range(len(ratios))]  # spread, so that each shows
        axes.plot(ratios, lines, "o", color=DARK, markersize=2, alpha=0.45, label="one shape")
        axes.plot(
            median(ratios), line, "|", color="#d55e00", markersize=20, markeredgewidth=2.5, label="median"
        )
        write_at_right(axes, line, f"{median(ratios):.2f}{TIMES}")
    lay_out_ratios(
        axes, [run.title for run in runs], [r for run in runs for r in run.over_fastest_fair_peer()]
    )
    return figure


def title_of(precisions: list[Run]) -> str:
    return precisions[0].title.replace(f", {precisions[0].precision}", "")


def speed_chart(precisions: list[Run]) -> Figure:
    first = precisions[0]
    names = [row.name for row in first.rows]
    figure, (axes,) = new_chart(
        f"{title_of(precisions)}: each case, against {first.fastest_fair_peers()}",
        first,
        2.2 + 0.28 * len(names),
    )
    for run in precisions:
        ratios = run.over_fastest_fair_peer()
        lines = [names.index(row.name) for row in run.rows if row.fair_peers()]
        label = f"{run.precision}, mean {geometric_mean(ratios):.2f}{TIMES}"
        axes.plot(ratios, lines, label=label, **style(f"halfk {run.precision}"))
    lay_out_ratios(axes, names, [ratio for run in precisions for ratio in run.over_fastest_fair_peer()])
    return figure


def speeds_and_errors(precisions: list[Run]) -> dict[str, list[tuple[float, float]]]:
    """For each contender, and each case: its speed over the fastest peer's, and its error."""
    points = defaultdict(list)
    for run in precisions:
        for row in run.rows:
            fastest = row.fastest_fair_peer()
            if not fastest or not fastest.ratio:
                continue
            points[f"halfk {run.precision}"].append((fastest.ratio, row.subject.figures["error"]))
            for peer in row.fair_peers() if run is precisions[0] else []:
                points[peer.name].append((fastest.ratio / (peer.ratio or 1), peer.figures["error"]))
    return points


def error_chart(precisions: list[Run]) -> Figure:
    figure, (axes,) = new_chart(f"{title_of(precisions)}: speed against error", precisions[0], 5.2)
    for name, points in sorted(
        speeds_and_errors(precisions).items(), key=lambda item: "halfk" not in item[0]
    ):
        speeds, errors = zip(*points, strict=True)
        mean = geometric_mean(speeds)
        label = f"{name}\n{mean:.2f}{TIMES}, error {median(errors):.1e}"
        axes.plot(errors, speeds, alpha=0.4, markersize=4, **style(name))
        axes.plot(median(errors), mean, markersize=11, markeredgecolor="black", label=label, **style(name))
    axes.set_xscale("log")
    axes.set_xlim(left=min(1e-4, axes.get_xlim()[0]), right=max(1e-2, axes.get_xlim()[1]))
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:g}" + TIMES)
    axes.set_xlabel("relative RMS error, with every result rounded to fp16, which alone gives 2e-4")
    axes.set_ylabel("speed over the fastest peer's")
    axes.legend(
        title="large: mean speed,\nmedian error\nsmall: one case",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        labelspacing=1,
    )
    return figure


def is_headline(run: Run) -> bool:
    return run.threads == 1 and run.activations == "f16" and not run.is_cold and not run.is_capped


def charts_for(runs: list[Run]) -> dict[str, Callable[[], Figure]]:
    raced = [run for run in runs if run.over_fastest_fair_peer()]
    if not raced:
        sys.exit("these results have no tuned peer: bench/run --peers writes some that do")
    charts: dict[str, Callable[[], Figure]] = {}
    if any(map(is_headline, suites(raced))):
        charts["headline.png"] = partial(headline_chart, [run for run in suites(runs) if is_headline(run)])
    if surveys := [run for run in raced if run.is_survey]:
        charts["surveys.png"] = partial(surveys_chart, surveys)
    for stem in {run.stem for run in raced if not run.is_survey}:
        precisions = [run for run in raced if run.stem == stem]
        charts[f"{stem}-speed.png"] = partial(speed_chart, precisions)
        charts[f"{stem}-error.png"] = partial(error_chart, precisions)
    return charts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", nargs="*", type=Path, help="files or folders (build-bench/results)")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--output", type=Path, default=DEFAULT_FOLDER, help="a folder (build-bench/results)")
    place.add_argument("--docs", action="store_true", help="redraw the charts that the docs show")
    arguments = parser.parse_args()
    folder = PAGE.parent / "charts" if arguments.docs else arguments.output
    charts = charts_for(read_runs(arguments.results))
    folder.mkdir(parents=True, exist_ok=True)
    pages = "".join(page.read_text(encoding="utf-8") for page in [PAGE, *FAMILY_PAGES.glob("*.md")])
    for name, draw in sorted(charts.items()):
        if not arguments.docs or f"charts/{name})" in pages:
            draw().savefig(folder / name)
            print(folder / name)


if __name__ == "__main__":
    main()
