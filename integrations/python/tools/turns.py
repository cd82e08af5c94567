"""Timing in turns, so that a change in the machine's speed falls on every contender."""

from collections.abc import Callable, Mapping
from statistics import median
from time import perf_counter, sleep


def median_seconds(
    runs: Mapping[str, Callable[[], object]], rounds: int, turn: float = 0.02, pause: float = 0
) -> dict[str, float]:
    """A turn repeats a short run, which warms the caches. A pause lets other threads stop spinning."""
    times: dict[str, list[float]] = {who: [] for who in runs}
    for _ in range(rounds):
        for who, run in runs.items():
            sleep(pause)
            end = perf_counter() + turn
            while (start := perf_counter()) < end:
                run()
                times[who].append(perf_counter() - start)
    return {who: median(seconds) for who, seconds in times.items()}
