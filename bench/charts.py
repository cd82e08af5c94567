#!/usr/bin/env python3
"""Draws charts from the JSON of `bench/run --peers`. Needs matplotlib.

headline.png     every family: halfk's speed over the fastest peer's
NAME-speed.png   each case of one run: halfk's speed over each peer's
NAME-error.png   for GEMM and depthwise: every library's speed against its error
"""

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from results import DEFAULT_FOLDER, TIMES, Run, read_runs

# The Okabe-Ito colours, which colour-blind readers can tell apart.
STYLES = {
    "halfk fast": ("#56b4e9", "P"),
    "halfk strict": ("#56b4e9", "X"),
    "halfk": ("#0072b2", "o"),
    "oneDNN": ("#e69f00", "s"),
    "MKL hgemm": ("#cc79a7", "D"),
    "MKL": ("#009e73", "^"),
    "XNNPACK": ("#d55e00", "v"),
}
GREY = "#555555"


def style(name: str) -> dict[str, Any]:
    colour, marker = next((s for prefix, s in STYLES.items() if name.startswith(prefix)), (GREY, "o"))
    return {"color": colour, "marker": marker, "linestyle": "none"}


def present(values: list[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def new_chart(title: str, run: Run, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(9, height), dpi=130, layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    figure.supxlabel(f"{run.machine}\n{run.versions}", x=0.01, ha="left", fontsize=8, color=GREY)
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(color="#e8e8e8")
    return figure, axes


def lay_out_ratios(axes: Axes, labels: list[str], ratios: list[float], meaning: str) -> None:
    """A line for each label, on a logarithmic axis, so that a loss looks as large as the same win."""
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.7)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(0.8, min(ratios) / 1.15), max(2.2, max(ratios) * 1.15))
    axes.xaxis.set_major_formatter("{x:g}" + TIMES)
    if max(ratios) < 10:
        axes.xaxis.set_major_locator(LogLocator(base=2, subs=(1, 1.5)))
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel(f"halfk's speed over {meaning}: right of the line, halfk is faster")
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


def over_fastest_peer(run: Run) -> list[float]:
    ratios = []
    for row in run.rows:
        right = (c for c in row.contenders.values() if not c.alarm)
        if over_each := present([c.figures.get("halfk_over_peer") for c in right]):
            ratios.append(min(over_each))
    return ratios


def libraries(run: Run) -> str:
    return ", ".join(dict.fromkeys(name.split()[0] for name in run.names("peer")))


def headline_chart(runs: list[Run]) -> Figure:
    runs = sorted(runs, key=lambda run: not run.title.startswith("GEMM"))
    figure, axes = new_chart("halfk against the fastest peer in each case", runs[0], 2.1 + 0.5 * len(runs))
    families = [over_fastest_peer(run) for run in runs]
    for line, ratios in enumerate(families):
        mean = geometric_mean(ratios)
        axes.barh(line, mean - 1, left=1, height=0.55, color="#56b4e9", label="geometric mean")
        axes.plot(ratios, [line] * len(ratios), "o", color="#003a5c", markersize=4, label="one case")
        axes.text(
            1.01, line, f"{mean:.2f}{TIMES}", transform=axes.get_yaxis_transform(), va="center", weight="bold"
        )
    everything = [ratio for ratios in families for ratio in ratios]
    labels = [f"{run.title}\nagainst {libraries(run)}" for run in runs]
    lay_out_ratios(axes, labels, everything, "the fastest peer's")
    return figure


def speed_chart(run: Run) -> Figure:
    figure, axes = new_chart(f"{run.title}: against each peer", run, 2.2 + 0.32 * len(run.rows))
    everything = []
    for peer in run.names("peer"):
        by_row = run.figure(peer, "halfk_over_peer")
        if ratios := present(by_row):
            lines = [line for line, ratio in enumerate(by_row) if ratio is not None]
            label = f"{peer}, mean {geometric_mean(ratios):.2f}{TIMES}"
            axes.plot(ratios, lines, alpha=0.85, label=label, **style(peer))
            everything += ratios
    lay_out_ratios(axes, [row.name for row in run.rows], everything, "the peer's")
    return figure


def speeds_and_errors(run: Run, name: str) -> tuple[list[float], list[float]]:
    """Speeds are over the subject's."""
    speeds, errors = [], []
    for row in run.rows:
        figures = row.contenders[name].figures if name in row.contenders else {}
        if figures.get("error"):
            speeds.append(figures.get("relative_speed", 1 / figures.get("halfk_over_peer", 1)))
            errors.append(figures["error"])
    return speeds, errors


def error_chart(run: Run) -> Figure:
    figure, axes = new_chart(f"{run.title}: speed against error", run, 5.2)
    # Where the CPU has no faster arithmetic, another precision is the same code, and would hide the first.
    own_errors = run.figure("halfk", "error")
    precisions = [
        n for n in run.names("variant") if n.startswith("halfk") and run.figure(n, "error") != own_errors
    ]
    for name in ["halfk", *precisions, *run.names("peer")]:
        speeds, errors = speeds_and_errors(run, name)
        if speeds:
            mean = geometric_mean(speeds)
            label = f"{name}, {mean:.2f}{TIMES}"
            axes.plot(errors, speeds, alpha=0.35, markersize=4, **style(name))
            axes.plot(
                median(errors), mean, markersize=11, markeredgecolor="black", label=label, **style(name)
            )
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(numticks=12))
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:g}" + TIMES)
    axes.set_xlabel("relative RMS error: an fp32 result has about 1e-7, and rounding it to fp16 adds 2e-4")
    axes.set_ylabel("speed over halfk's")
    axes.legend(
        title="large: mean speed,\nmedian error\nsmall: one case",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        labelspacing=1,
    )
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", nargs="*", type=Path, help="files or folders (build-bench/results)")
    parser.add_argument("--output", type=Path, default=DEFAULT_FOLDER, help="a folder (build-bench/results)")
    arguments = parser.parse_args()
    runs = [run for run in read_runs(arguments.results) if over_fastest_peer(run)]
    if not runs:
        sys.exit("these results have no peers: bench/run --peers writes some that do")

    suites = [run for run in runs if len(run.rows) > 1] or runs
    charts = {"headline": headline_chart(suites)}
    for run in suites:
        charts[f"{run.stem}-speed"] = speed_chart(run)
        if run.title.startswith(("GEMM", "Depthwise")):
            charts[f"{run.stem}-error"] = error_chart(run)
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name, figure in charts.items():
        path = arguments.output / f"{name}.png"
        figure.savefig(path)
        print(path)


if __name__ == "__main__":
    main()
