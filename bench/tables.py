#!/usr/bin/env python3
"""Turns the benchmarks' JSON into Markdown tables, and prints them or puts them in docs/performance.md.

In that page, a table stands between <!-- table: WHAT --> and <!-- end -->, where WHAT is one of:

    machine                the CPU and the libraries' versions
    summary                a line for each suite
    surveys                a line for each survey
    NAME [PRECISION]       the rows of NAME.json
    ratios NAME...         the mean and the worst of each comparison in those files
"""

import argparse
import re
import sys
from pathlib import Path
from statistics import geometric_mean

from results import PAGE, TIMES, Contender, Run, read_runs, suites

SUBJECT_COLUMNS = {
    "gflops": ("GFLOP/s", "{:.0f}"),
    "peak_share": ("Of peak", "{:.0%}"),
    "ns_per_block": ("ns a block", "{:.2f}"),
    "gbps": ("GB/s", "{:.1f}"),
    "memory_share": ("Of plain", "{:.0%}"),
    "error": ("Error", "{:.1e}"),
}
PERCENTILES = {0: "Worst", 5: "5%", 25: "25%", 50: "Median", 75: "75%", 100: "Best"}
GENERIC = "\N{DAGGER}"
TABLE = re.compile(r"(<!-- table: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def duration(seconds: float) -> str:
    for unit, scale in ("ns", 1e9), ("µs", 1e6), ("ms", 1e3):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def times(ratio: float) -> str:
    return f"{ratio:.{(ratio < 10) + (ratio < 100)}f}{TIMES}"


def markdown(headings: list[str], lines: list[list[str]]) -> str:
    """A column whose cells are numbers is set to the right."""
    is_number = re.compile(r"[*]*([\d.e+-]+( ?[^\w\s]| \w?s)?|cannot run)?[*]*").fullmatch
    rules = ["--:" if all(is_number(line[i]) for line in lines) else "---" for i in range(len(headings))]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [headings, rules, *lines])


def comparison(contender: Contender | None) -> str:
    if contender is None:
        return ""
    return f"{times(contender.ratio)} {contender.alarm}".strip() if contender.ratio else "cannot run"


def rival_column(run: Run, name: str) -> list[str]:
    found = [row.others.get(name) for row in run.rows]
    ratios = [c.ratio for c in found if c and c.ratio]
    mark = GENERIC if any(c and c.is_generic for c in found) else ""
    mean = f"**{times(geometric_mean(ratios))}**" if ratios else ""
    return [f"Over {name}{mark}", *map(comparison, found), mean]


def run_table(run: Run) -> str:
    """It is built of columns, each with a heading above and a mean below."""
    subjects = [row.subject.figures for row in run.rows]
    columns = [
        ["Case", *(row.name for row in run.rows), "**Geometric mean**"],
        ["Time", *(duration(figures["seconds"]) for figures in subjects), ""],
    ]
    for key, (heading, style) in SUBJECT_COLUMNS.items():
        if run.figure(key):
            columns.append([heading, *(style.format(f[key]) if key in f else "" for f in subjects), ""])
    columns += [rival_column(run, name) for name in run.names("peer") + run.names("variant")]
    headings, *lines = map(list, zip(*columns, strict=True))
    has_means = len(run.rows) > 1 and any(lines[-1][1:])
    return markdown(headings, lines if has_means else lines[:-1])


def summary_table(runs: list[Run]) -> str:
    lines = []
    for run in suites(runs):
        if ratios := run.over_fastest_fair_peer():
            figures = [f"**{times(geometric_mean(ratios))}**", times(min(ratios)), times(max(ratios))]
            lines.append([run.title, f"the speed of {run.fastest_fair_peers()}", str(len(ratios)), *figures])
        elif shares := run.figure("memory_share"):
            figures = [f"**{geometric_mean(shares):.0%}**", f"{min(shares):.0%}", f"{max(shares):.0%}"]
            lines.append([run.title, "a plain read's rate", str(len(shares)), *figures])
    return markdown(["Suite", "Against", "Cases", "Geometric mean", "Worst", "Best"], lines)


def surveys_table(runs: list[Run]) -> str:
    lines = []
    for run in runs:
        found = sorted((ratio, row.name) for row in run.rows if (ratio := row.over_fastest_peer()))
        if run.is_survey and found:
            title = run.title + ("" if run.over_fastest_fair_peer() else GENERIC)
            losses = sum(ratio < 0.9 for ratio, _ in found)
            spread = [times(found[(len(found) - 1) * percent // 100][0]) for percent in PERCENTILES]
            lines.append([title, str(len(found)), str(losses), *spread, found[0][1]])
    return markdown(
        ["Survey", "Shapes", f"Below 0.9{TIMES}", *PERCENTILES.values(), "The worst shape"], lines
    )


def ratios_table(runs: list[Run]) -> str:
    lines = [
        [
            f"`--mode {run.mode or 'suite'}`",
            r.name,
            str(r.cases),
            times(r.geometric_mean),
            times(r.worst),
            r.worst_row,
        ]
        for run in runs
        for r in run.summary
    ]
    return markdown(["Run", "Speed ratio", "Cases", "Geometric mean", "Worst", "At"], lines)


def machine_line(runs: list[Run]) -> str:
    run = max(suites(runs) or runs, key=lambda run: len(run.versions))
    return f"Measured on **{run.machine}**, with {run.libraries}.\n"


def find_run(runs: list[Run], stem: str, precision: str | None = None) -> Run:
    for run in runs:
        if run.stem == stem and precision in (None, run.precision):
            return run
    needed = f"{stem}.json in {precision} precision" if precision else f"{stem}.json"
    sys.exit(f"{PAGE.name} needs {needed}, so it is left as it was")


def table_for(what: str, runs: list[Run]) -> str:
    overviews = {"machine": machine_line, "summary": summary_table, "surveys": surveys_table}
    first, *rest = what.split()
    if first in overviews:
        return overviews[first](runs)
    if first == "ratios":
        return ratios_table([find_run(runs, stem) for stem in rest])
    return run_table(find_run(runs, first, *rest))


def print_tables(runs: list[Run]) -> None:
    print(machine_line(runs))
    print(f"Above 1, halfk is the faster. {GENERIC} marks code that is not tuned for this CPU.\n")
    if suites(runs):
        print(f"### Summary\n\n{summary_table(runs)}")
    if any(run.is_survey for run in runs):
        print(f"### Surveys\n\n{surveys_table(runs)}")
    for run in runs:
        if not run.is_survey:
            table = ratios_table([run]) if run.names("step") else run_table(run)
            print(f"### {run.title} ({run.isa})\n\n{table}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", nargs="*", type=Path, help="files or folders (build-bench/results)")
    parser.add_argument("--docs", action="store_true", help="rewrite the tables of docs/performance.md")
    arguments = parser.parse_args()
    runs = read_runs(arguments.results)
    if arguments.docs:
        page = TABLE.sub(
            lambda m: f"{m[1]}\n{table_for(m[2], runs)}\n{m[3]}", PAGE.read_text(encoding="utf-8")
        )
        PAGE.write_text(page, encoding="utf-8")
        print(PAGE)
    else:
        print_tables(runs)


if __name__ == "__main__":
    main()
