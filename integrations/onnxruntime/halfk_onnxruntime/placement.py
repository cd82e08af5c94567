"""Reads what the provider took, why it left the rest, and where its time went, from ONNX Runtime's log."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Placement:
    kernels: str = ""
    partitions: int = 0
    taken: Counter[str] = field(default_factory=Counter)  # by operator or fusion
    left: Counter[tuple[str, str]] = field(default_factory=Counter)  # by operator and reason


@contextmanager
def captured_log() -> Iterator[list[str]]:
    """Gives a list that, after the block, holds the lines that the process wrote to its standard error."""
    lines: list[str] = []
    with tempfile.TemporaryFile() as file:
        original = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield lines
        finally:
            os.dup2(original, 2)
            os.close(original)
            file.seek(0)
            text = file.read().decode(errors="replace").replace("\0", "")  # on Windows it may be UTF-16
            lines += re.sub(r"\x1b\[[\d;]*m", "", text).splitlines()


def read_placement(log: list[str]) -> Placement:
    """The provider may look at a graph or a subgraph more than once. Its last look says what is left."""
    placement, graph = Placement(), ""
    left_in: dict[str, Counter[tuple[str, str]]] = {}
    for line in log:
        if looked := re.search(r"halfk looked at graph (.*)", line):
            graph = looked[1]
            left_in[graph] = Counter()
        elif left := re.search(r'halfk left (\S+) ".*": (.*)', line):
            left_in[graph][left[1], left[2]] += 1
        elif made := re.search(r"halfk made a partition, for its (\S+) kernels", line):
            placement.kernels = made[1]
            placement.partitions += 1
        elif took := re.search(r"halfk took (\S+)", line):
            placement.taken[took[1]] += 1
    placement.left = sum(left_in.values(), Counter())
    return placement


def read_unfused(log: list[str]) -> Counter[str]:
    """The fusions that a run's shapes did not suit."""
    return Counter(re.findall(r"halfk ran (\S+) .* unfused", "\n".join(log)))


def read_times(log: list[str]) -> dict[str, float]:
    """The microseconds spent on each operator or fusion, with the most first."""
    times: dict[str, float] = {}
    for spent, step in re.findall(r"halfk spent (\S+) us on (\S+)", "\n".join(log)):
        times[step] = times.get(step, 0) + float(spent)
    return dict(sorted(times.items(), key=lambda item: -item[1]))
