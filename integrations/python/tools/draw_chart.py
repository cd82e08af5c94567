#!/usr/bin/env python3
"""Draws the JSON of race.py as a chart. Needs matplotlib."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

STYLES: dict[str, dict[str, Any]] = {
    "halfk": {"label": "halfk", "color": "#0072b2", "marker": "o", "zorder": 3},
    "bf16": {"label": "PyTorch's bf16", "color": "#e69f00", "marker": "s"},
}


def speed_of(who: str, row: dict[str, Any]) -> float:
    return float(row["fp32"] / row.get(who, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--note", default="", help="the CPU and the versions, which go under the chart")
    args = parser.parse_args()
    rows = [row for path in args.races for row in json.loads(path.read_text())]
    names = list(dict.fromkeys(row["name"] for row in rows))
    counts = sorted({row["threads"] for row in rows})

    figure = Figure(figsize=(10, 1.9 + 0.24 * len(names)), dpi=130, layout="constrained")
    figure.suptitle("PyTorch's models", x=0.01, ha="left", fontweight="bold")
    figure.supxlabel(args.note, x=0.01, ha="left", fontsize=8, color="#555555")
    panels = figure.subplots(1, len(counts), sharex=True, sharey=True, squeeze=False)[0]
    for axes, threads in zip(panels, counts, strict=True):
        for who, style in STYLES.items():
            shown = [row for row in rows if row["threads"] == threads and who in {"halfk", *row}]
            places = [names.index(row["name"]) for row in shown]
            axes.plot([speed_of(who, row) for row in shown], places, linestyle="", **style)
        axes.axvline(1, color="black", linewidth=1)
        axes.set_yticks(range(len(names)), names, fontsize=9)
        axes.set(xlabel="Speed over PyTorch's fastest fp32", ylim=(len(names) - 0.5, -0.5))
        axes.set_title(f"{threads} thread{'s' * (threads > 1)}", fontsize=10)
        axes.grid(color="#e8e8e8")
        axes.spines[["top", "right"]].set_visible(False)
        axes.label_outer()
    panels[0].set_xlim(left=0)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(args.output)


if __name__ == "__main__":
    main()
