#!/usr/bin/env python3
"""Turns the benchmarks' JSON into Markdown, and prints it or puts it in the docs.

Each family gets a page in docs/results/. In docs/performance.md, an overview stands between
<!-- table: NAME --> and <!-- end -->, where NAME is machine, headline, losses, surveys or sweeps.
"""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median

from cells import duration, table, times
from results import FAMILIES, FAMILY_PAGES, PAGE, TIMES, Contender, Findings, Run, read_runs, suites

SUBJECT_COLUMNS = {
    "gflops": ("GFLOP/s", "{:.0f}"),
    "peak_share": ("Of peak", "{:.0%}"),
    "ns_per_block": ("ns a block", "{:.2f}"),
    "gbps": ("GB/s", "{:.1f}"),
    "memory_share": ("Of plain", "{:.0%}"),
    "error": ("Error", "{:.1e}"),
}
WINDOW = "A case gives the window, its stride after a slash, and the image's height, width and channels."
LEGENDS = {
    "gemm": f"A case is M{TIMES}N{TIMES}K, and B is packed unless it says otherwise.",
    "conv": f"{WINDOW} The output channels follow.\n"
    "Then `g` gives groups, `d` dilation, `b` batch, `z` depth and `t` the taps along it.\n"
    "GFLOP/s counts the products of a direct convolution, so Winograd's method can pass the peak.",
    "attention": "A case gives heads, queries, keys and the size of a head.",
    "depthwise": f"{WINDOW}\nThe *pointer table* is halfk's own [MLAS call](../porting.md).",
    "pool": WINDOW,
    "reduce": "A case gives the extents before, along and after the reduced axis.",
    "rnn": "A case gives steps, batch, inputs and hidden units.",
    "sparse": "A case gives the matrix, its blocks' shape, the share that is empty, and the weights' type.\n"
    "*Uneven* rows differ in length as a pruned model's do.\n"
    "The plain loop and MKL get fp32 weights for fp16 ones.",
}
CHARTS = {"gemm": ["gemm-speed.png", "gemm-error.png"]}
GENERIC = "\N{DAGGER}"
GENERATED = "<!-- Written by bench/tables.py --docs. -->"
MARKED = re.compile(r"(<!-- table: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
LOSING_RATIO = 0.9
MOST_LOSSES_NAMED = 3


# ---- A family's page ----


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
    return table(headings, lines if has_means else lines[:-1])


def losers_table(run: Run, found: Findings) -> str:
    lines = [[f.name, duration(f.seconds_lost), times(f.ratio), f.rival] for f in found.losers]
    drawn = f"shapes drawn with seed {found.seed}" if run.is_survey else "sizes"
    count = f"Of {found.cases} {drawn}, {len(lines) or 'none'} {'loses' if len(lines) < 2 else 'lose'}.\n"
    return count + (f"\n{table(['Case', 'Time lost', 'Speed', 'Against'], lines)}" if lines else "")


def section(run: Run) -> str:
    title = f"{run.title}: {run.mode}" if run.findings else run.title
    caps = f" The peers: {run.libraries.partition(', ')[2]}." if run.is_capped else ""
    body = losers_table(run, run.findings) if run.findings else run_table(run)
    return f"## {title}\n\nMedians of {run.rounds} rounds.{caps}\n\n{body}"


def family_page(family: str, runs: list[Run]) -> str:
    own = [run for run in runs if run.family == family]
    parts = [
        f"{GENERATED}\n# {own[0].family_title}: results\n",
        machine_line(runs),
        f"Above 1, halfk is the faster. [The method](../performance.md#method) explains {GENERIC}"
        " and the rest.\n",
        *([LEGENDS[family] + "\n"] if family in LEGENDS else []),
        *(f"![{name.removesuffix('.png')}](../charts/{name})\n" for name in CHARTS.get(family, [])),
        *map(section, own),
    ]
    return "\n".join(parts)


# ---- The overviews ----


def machine_line(runs: list[Run]) -> str:
    run = max(runs, key=lambda run: (not run.is_capped, len(run.versions)))
    return f"Measured on **{run.machine}**, with {run.libraries}.\n"


def setting_of(run: Run) -> str | None:
    """The headline's column."""
    if run.is_cold:
        return None
    if run.is_capped:
        return f"{run.isa.upper()}{' alone' if run.mask else ''}"
    if run.threads > 1:
        return f"{run.threads} threads"
    return "fp32 activations" if run.activations == "f32" else run.precision.capitalize()


def headline_cell(run: Run | None) -> str:
    if run and (ratios := run.over_fastest_fair_peer()):
        return f"**{times(geometric_mean(ratios))}** ({times(min(ratios))})"
    if run and (shares := run.figure("memory_share")):
        return f"{geometric_mean(shares):.0%} of plain ({min(shares):.0%})"
    return ""


def headline_table(runs: list[Run]) -> str:
    """Where a setting was raced in several precisions, normwise comes first and stands for it."""
    cells: dict[tuple[str, str], Run] = {}
    for run in suites(runs):
        if setting := setting_of(run):
            cells.setdefault((run.family, setting), run)
    settings = sorted(dict.fromkeys(setting for _, setting in cells), key=lambda name: name != "Accurate")
    titles = {run.family: run.family_title for run in cells.values()}
    lines = [
        [f"[{title}](results/{family}.md)", *(headline_cell(cells.get((family, s))) for s in settings)]
        for family, title in titles.items()
    ]
    return table(["Suite", *settings], lines)


def losses_in(run: Run) -> list[tuple[float, str]]:
    """Generic code may escape a cap, so it does not count under one."""
    peers = ((row, row.fastest_fair_peer() if run.is_capped else row.fastest_peer()) for row in run.rows)
    return sorted(
        (peer.ratio, f"{row.name}: {times(peer.ratio)} {peer.name}")
        for row, peer in peers
        if peer and peer.ratio and peer.ratio < LOSING_RATIO
    )


def losses_table(runs: list[Run]) -> str:
    lines = [
        [
            run.title,
            f"{len(losses)} of {len(run.rows)}",
            "; ".join(case for _, case in losses[:MOST_LOSSES_NAMED]),
        ]
        for run in runs
        if not run.findings and (losses := losses_in(run))
    ]
    return table(["Suite", "Cases", "The worst"], lines) if lines else "There are none.\n"


def greatest_loss(found: Findings) -> str:
    return next((f"{f.name}: {duration(f.seconds_lost)}, {times(f.ratio)}" for f in found.losers), "")


def surveys_table(runs: list[Run]) -> str:
    lines = []
    for run in runs:
        if run.is_survey and (found := run.findings):
            ratios = [peer.ratio for row in run.rows if (peer := row.fastest_peer()) and peer.ratio]
            lines.append(
                [
                    run.title + ("" if run.over_fastest_fair_peer() else GENERIC),
                    str(found.cases),
                    times(median(ratios)),
                    f"{found.long_losing / found.long:.0%}" if found.long else "",
                    str(found.long_far_losing),
                    f"{found.worst_excess * 1e9:.0f} ns" if found.short else "",
                    greatest_loss(found),
                ]
            )
    long = [f"Long, below {ratio}{TIMES}" for ratio in (0.9, 0.7)]
    return table(["Survey", "Shapes", "Median", *long, "Short, worst excess", "Most time lost"], lines)


def sweeps_table(runs: list[Run]) -> str:
    lines = [
        [run.title, str(found.cases), str(len(found.losers)), greatest_loss(found)]
        for run in runs
        if not run.is_survey and (found := run.findings)
    ]
    return table(["Sweep", "Sizes", "Cliffs", "Most time lost"], lines)


OVERVIEWS: dict[str, Callable[[list[Run]], str]] = {
    "machine": machine_line,
    "headline": headline_table,
    "losses": losses_table,
    "surveys": surveys_table,
    "sweeps": sweeps_table,
}


def write_docs(runs: list[Run]) -> None:
    families = list(dict.fromkeys(run.family for run in runs))
    if missing := FAMILIES.keys() - {run.family for run in suites(runs)}:
        sys.exit(f"there is no suite of {', '.join(sorted(missing))}, so the docs are left as they were")
    overview = MARKED.sub(
        lambda m: f"{m[1]}\n{OVERVIEWS[m[2]](runs)}\n{m[3]}", PAGE.read_text(encoding="utf-8")
    )
    pages = {PAGE: overview} | {FAMILY_PAGES / f"{name}.md": family_page(name, runs) for name in families}
    FAMILY_PAGES.mkdir(exist_ok=True)
    for path, text in pages.items():
        path.write_text(text, encoding="utf-8")
        print(path)


def print_tables(runs: list[Run]) -> None:
    print(machine_line(runs))
    print(f"Above 1, halfk is the faster. {GENERIC} marks code that is not tuned for this CPU.\n")
    print(*map(section, runs), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", nargs="*", type=Path, help="files or folders (build-bench/results)")
    parser.add_argument("--docs", action="store_true", help="rewrite docs/performance.md and docs/results/")
    arguments = parser.parse_args()
    runs = read_runs(arguments.results)
    (write_docs if arguments.docs else print_tables)(runs)


if __name__ == "__main__":
    main()
