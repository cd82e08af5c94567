#!/usr/bin/env python3
"""Prints the benchmarks' JSON as Markdown tables."""

import argparse
from pathlib import Path

from results import TIMES, Contender, Run, read_runs

SUBJECT_COLUMNS = {
    "gflops": ("GFLOP/s", "{:.1f}"),
    "peak_share": ("Of peak", "{:.0%}"),
    "ns_per_block": ("ns a block", "{:.2f}"),
    "gbps": ("GB/s", "{:.1f}"),
    "memory_share": ("Of plain", "{:.0%}"),
    "error": ("Error", "{:.1e}"),
}


def duration(seconds: float) -> str:
    for unit, scale in ("ns", 1e9), ("µs", 1e6), ("ms", 1e3):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def timing(contender: Contender | None) -> str:
    """Its time, with the ratio that its role gives it."""
    if contender is None:
        return ""
    figures = contender.figures
    if not figures:
        return "cannot run"
    ratio = figures.get("halfk_over_peer", figures.get("relative_speed"))
    cell = duration(figures["seconds"]) + ("" if ratio is None else f" ({ratio:.2f}{TIMES})")
    return f"{cell} {contender.alarm}".strip()


def print_table(headings: list[str], lines: list[list[str]]) -> None:
    for cells in [headings, ["---"] + ["--:"] * (len(headings) - 1), *lines]:
        print("| " + " | ".join(cells) + " |")
    print()


def print_columns(run: Run, columns: list[list[str]]) -> None:
    """Each column starts with its heading."""
    headings, *lines = map(list, zip(["Case", *(row.name for row in run.rows)], *columns, strict=True))
    print_table(headings, lines)


def timings(run: Run, names: list[str]) -> list[list[str]]:
    return [[name, *(timing(row.contenders.get(name)) for row in run.rows)] for name in names]


def figures_of(run: Run, name: str) -> list[list[str]]:
    columns = []
    for key, (heading, style) in SUBJECT_COLUMNS.items():
        values = run.figure(name, key)
        if any(value is not None for value in values):
            columns.append([heading, *("" if v is None else style.format(v) for v in values)])
    return columns


def print_run(run: Run) -> None:
    print(f"### {run.title}\n\n{run.machine}. {run.versions}.\n")
    for subject in run.names("subject"):
        if peers := run.names("peer"):
            print("In brackets, halfk's speed over the peer's fastest form:\n")
        print_columns(run, timings(run, [subject]) + figures_of(run, subject) + timings(run, peers))
        if variants := run.names("variant"):
            print(f"In brackets, each one's speed over that of {subject}:\n")
            print_columns(run, timings(run, [subject, *variants]))
    if run.summary:
        lines = [
            [r.name, str(r.cases), f"{r.geometric_mean:.2f}{TIMES}", f"{r.worst:.2f}{TIMES}", r.worst_row]
            for r in run.summary
        ]
        print_table(["Speed ratio", "Cases", "Geometric mean", "Worst", "At"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="*", type=Path, help="files or folders (build-bench/results)")
    for run in read_runs(parser.parse_args().results):
        print_run(run)


if __name__ == "__main__":
    main()
