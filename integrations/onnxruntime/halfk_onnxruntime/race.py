"""Times a model under halfk, stock ONNX Runtime and any rivals, in turns."""

import json
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import onnxruntime

from .compare import relative_error
from .inputs import Inputs, make_inputs
from .placement import Placement, captured_log, read_placement
from .provider import CPU, StockSession, session

Session: TypeAlias = onnxruntime.InferenceSession
Entrant: TypeAlias = Callable[[], list[Any]]  # runs a model once
Rounds: TypeAlias = list[dict[str, float]]  # each has every entrant's milliseconds
VERBOSE, INFO = 0, 1


@dataclass
class Rival:
    ms: float
    speedup: float  # over stock
    lead: float  # halfk's speed over the rival's
    error: float


@dataclass
class Result:
    name: str
    threads: int
    kernels: str
    stock_ms: float
    halfk_ms: float
    speedup: float  # the median of the rounds' ratios
    error: float  # relative RMS, in the worst output
    rivals: dict[str, Rival] = field(default_factory=dict)
    spread: float = 1  # the upper quartile of the rounds' speed-ups over the lower


def session_options(threads: int) -> onnxruntime.SessionOptions:
    """All graph optimisations are on by default."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Workers spin during a run, as usual, but not after it, when they would slow the other session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def load_stock(model: Path, threads: int) -> Session:
    return StockSession(model, session_options(threads), [CPU])


def load_halfk(model: Path, threads: int, /, **provider_options: str | int) -> tuple[Session, Placement]:
    options = session_options(threads)
    options.log_severity_level = INFO
    with captured_log() as log:
        loaded = session(model, options, **provider_options)
    return loaded, read_placement(log)


def entrant(runner: Session, inputs: Inputs) -> Entrant:
    feed, quiet = make_inputs(runner, {}, inputs), onnxruntime.RunOptions()
    quiet.log_severity_level = INFO + 1
    return lambda: runner.run(None, feed, quiet)


def time_burst(run: Entrant, seconds: float) -> float:
    """The median of a few runs, in milliseconds. The first of several only refills the caches."""
    time.sleep(min(seconds, 0.01))  # the last entrant's workers may still be spinning
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[1:] or times)


def take_turns(entrants: dict[str, Entrant], seconds: float, least_rounds: int = 5) -> Rounds:
    """In turns, a change in the machine's speed falls on all."""
    rounds: Rounds = []
    end = time.perf_counter() + seconds
    while len(rounds) < least_rounds or time.perf_counter() < end:
        rounds.append({who: time_burst(run, seconds / 15 / len(entrants)) for who, run in entrants.items()})
    return rounds


def milliseconds(rounds: Rounds, who: str) -> float:
    return statistics.median(times[who] for times in rounds)


def speed(rounds: Rounds, who: str, over: str = "stock") -> float:
    return statistics.median(times[over] / times[who] for times in rounds)


def race(name: str, threads: int, kernels: str, entrants: dict[str, Entrant], seconds: float) -> Result:
    """The entrants are stock, halfk and any rivals."""
    expected = entrants["stock"]()
    errors = {who: relative_error(run(), expected) for who, run in entrants.items()}
    rounds = take_turns(entrants, seconds)
    ms = {who: milliseconds(rounds, who) for who in entrants}
    result = Result(name, threads, kernels, ms["stock"], ms["halfk"], speed(rounds, "halfk"), errors["halfk"])
    lower, _, upper = statistics.quantiles((times["stock"] / times["halfk"] for times in rounds), n=4)
    result.spread = upper / lower
    for who in entrants:
        if who not in ("stock", "halfk"):
            result.rivals[who] = Rival(ms[who], speed(rounds, who), speed(rounds, "halfk", who), errors[who])
    return result


def describe(result: Result) -> str:
    return (
        f"{result.name}, {result.threads} thread(s): stock {result.stock_ms:.3f} ms, "
        f"halfk {result.halfk_ms:.3f} ms, {result.speedup:.2f}x, relative RMS error {result.error:.1e}"
    ) + "".join(f"; {r.lead:.2f}x {who}, whose error is {r.error:.1e}" for who, r in result.rivals.items())


def write_json(results: list[Result], path: Path) -> None:
    """An error that is not finite is written as null."""
    rows = json.loads(json.dumps([asdict(result) for result in results]), parse_constant=lambda _: None)
    with path.open("x") as file:
        file.write("[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]\n")
