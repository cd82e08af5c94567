#!/usr/bin/env python3
"""Draws the JSON of halfk-race or race_models.py as a chart. Needs matplotlib."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Rows = list[dict[str, Any]]
STYLES: dict[str, dict[str, Any]] = {
    "halfk": {"label": "halfk", "color": "#0072b2", "marker": "o"},
    "OpenVINO": {"label": "OpenVINO, with fixed shapes", "color": "#e69f00", "marker": "s"},
    "int8": {"label": "ONNX Runtime's dynamic int8", "color": "#009e73", "marker": "^"},
}
SPEED = "Speed over ONNX Runtime's fp32"
EXACT = 1e-5  # a smaller error means that the model stayed in fp32


def results_of(who: str, rows: Rows) -> Rows:
    if who == "halfk":
        return rows
    return [row | row["rivals"][who] for row in rows if who in row.get("rivals", {})]


def draw_speeds(axes: Axes, rows: Rows, names: list[str]) -> None:
    for who, style in STYLES.items():
        if shown := results_of(who, rows):
            speeds, places = [row["speedup"] for row in shown], [names.index(row["name"]) for row in shown]
            axes.plot(speeds, places, linestyle="", zorder=3 if who == "halfk" else 2, **style)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(names)), names, fontsize=9)
    axes.set(xlabel=SPEED, xlim=(0, None), ylim=(len(names) - 0.5, -0.5))
    axes.grid(color="#e8e8e8")


def draw_speed_against_error(axes: Axes, rows: Rows) -> None:
    for who, style in STYLES.items():
        if shown := [row for row in results_of(who, rows) if (row["error"] or 0) > EXACT]:
            errors, speeds = [row["error"] for row in shown], [row["speedup"] for row in shown]
            axes.plot(errors, speeds, linestyle="", alpha=0.45, **style)
            mean = geometric_mean(errors), geometric_mean(speeds)
            axes.plot(*mean, markersize=15, markeredgecolor="black", zorder=3, **style | {"label": None})
    axes.axhline(1, color="black", linewidth=1)
    axes.set(xscale="log", ylabel=SPEED, ylim=(0, None))
    axes.set_xlabel("Relative RMS error; a large mark is the geometric mean")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--against-error", action="store_true", help="draw speed against error, not by model")
    parser.add_argument("--note", default="", help="the CPU and the versions, which go under the chart")
    args = parser.parse_args()
    rows = [row for path in args.races for row in json.loads(path.read_text())]
    names = list(dict.fromkeys(row["name"] for row in rows))
    counts = sorted({row["threads"] for row in rows})

    height = 4.8 if args.against_error else 1.9 + 0.24 * len(names)
    figure = Figure(figsize=(10, height), dpi=130, layout="constrained")
    figure.suptitle("Whole models", x=0.01, ha="left", fontweight="bold")
    figure.supxlabel(args.note, x=0.01, ha="left", fontsize=8, color="#555555")
    panels = figure.subplots(1, len(counts), sharey=True, squeeze=False)[0]
    for axes, threads in zip(panels, counts, strict=True):
        shown = [row for row in rows if row["threads"] == threads]
        if args.against_error:
            draw_speed_against_error(axes, shown)
        else:
            draw_speeds(axes, shown, names)
        axes.set_title(f"{threads} thread{'s' * (threads > 1)}", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.label_outer()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(args.output)


if __name__ == "__main__":
    main()
