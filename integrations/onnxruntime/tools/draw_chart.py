#!/usr/bin/env python3
"""Draws the JSON of halfk-race or race_models.py as a chart. Needs matplotlib."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

COLOURS = ["#0072b2", "#56b4e9", "#e69f00", "#009e73"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--note", default="", help="the CPU and the versions, which go under the chart")
    args = parser.parse_args()
    rows = [row for path in args.races for row in json.loads(path.read_text())]
    names = list(dict.fromkeys(row["name"] for row in rows))
    counts = sorted({row["threads"] for row in rows})

    figure = Figure(figsize=(9, 1.6 + 0.22 * len(rows)), dpi=130, layout="constrained")
    figure.suptitle("Whole models in ONNX Runtime", x=0.01, ha="left", fontweight="bold")
    figure.supxlabel(args.note, x=0.01, ha="left", fontsize=8, color="#555555")
    axes = figure.subplots()
    height = 0.8 / len(counts)
    for i, threads in enumerate(counts):
        shown = [row for row in rows if row["threads"] == threads]
        places = [names.index(row["name"]) + (i + 0.5) * height - 0.4 for row in shown]
        label = f"{threads} thread{'s' * (threads > 1)}"
        bars = axes.barh(places, [row["speedup"] for row in shown], height, color=COLOURS[i % 4], label=label)
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(names)), names, fontsize=9)
    axes.invert_yaxis()
    axes.set_xlabel("halfk's speed over ONNX Runtime's fp32; above 1, halfk is faster")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(counts), frameon=False)
    figure.savefig(args.output)


if __name__ == "__main__":
    main()
