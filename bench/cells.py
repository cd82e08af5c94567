"""Figures as text, and Markdown tables of them."""

import re

from results import TIMES


def duration(seconds: float) -> str:
    for unit, scale in ("ns", 1e9), ("µs", 1e6), ("ms", 1e3):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def times(ratio: float) -> str:
    return f"{ratio:.{(ratio < 10) + (ratio < 100)}f}{TIMES}"


def table(headings: list[str], lines: list[list[str]]) -> str:
    """A column whose cells are numbers is set to the right."""
    is_number = re.compile(r"[*]*([\d.e+-]+( ?[^\w\s]| \w?s)?|cannot run)?[*]*").fullmatch
    rules = ["--:" if all(is_number(line[i]) for line in lines) else "---" for i in range(len(headings))]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [headings, rules, *lines])
