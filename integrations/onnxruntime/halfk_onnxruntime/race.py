"""Races a model under halfk against stock ONNX Runtime, and prints speed, error and what halfk left."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnxruntime

from . import session
from .inputs import Inputs, make_inputs
from .placement import Placement, captured_log, read_placement, read_times

Session: TypeAlias = onnxruntime.InferenceSession
Entrant: TypeAlias = Callable[[], list[Any]]  # runs a model once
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


def session_options(threads: int) -> onnxruntime.SessionOptions:
    """All graph optimisations are on by default."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Workers spin during a run, as usual, but not after it, when they would slow the other session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def load_stock(model: Path, threads: int) -> Session:
    return Session(model, session_options(threads), ["CPUExecutionProvider"])


def load_halfk(model: Path, threads: int, /, **provider_options: str | int) -> tuple[Session, Placement]:
    options = session_options(threads)
    options.log_severity_level = INFO
    with captured_log() as log:
        loaded = session(model, options, **provider_options)
    return loaded, read_placement(log)


def relative_error(actual: list[Any], expected: list[Any]) -> float:
    """NaN if an output has a NaN that it should not."""
    errors = [0.0]
    for got, wanted in zip(actual, expected, strict=True):
        if isinstance(wanted, np.ndarray) and wanted.dtype.kind == "f":
            if got.shape != wanted.shape:
                return float("inf")
            finite = np.isfinite(wanted)
            exact = wanted[finite].astype(np.float64)
            errors.append(float(np.linalg.norm(got[finite] - exact) / (np.linalg.norm(exact) or 1)))
    return float(np.max(errors))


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


def race(name: str, threads: int, kernels: str, entrants: dict[str, Entrant], seconds: float) -> Result:
    """Stock, halfk and any rivals take turns, so that a change in the machine's speed falls on all."""
    expected = entrants["stock"]()
    errors = {who: relative_error(run(), expected) for who, run in entrants.items()}
    rounds: list[dict[str, float]] = []
    end = time.perf_counter() + seconds
    while len(rounds) < 5 or time.perf_counter() < end:
        rounds.append({who: time_burst(run, seconds / 15 / len(entrants)) for who, run in entrants.items()})

    def speed(who: str, over: str) -> float:
        return statistics.median(times[over] / times[who] for times in rounds)

    ms = {who: statistics.median(times[who] for times in rounds) for who in entrants}
    result = Result(
        name, threads, kernels, ms["stock"], ms["halfk"], speed("halfk", "stock"), errors["halfk"]
    )
    for who in entrants:
        if who not in ("stock", "halfk"):
            result.rivals[who] = Rival(ms[who], speed(who, "stock"), speed("halfk", who), errors[who])
    return result


def describe(result: Result) -> str:
    return (
        f"{result.name}, {result.threads} thread(s): stock {result.stock_ms:.3f} ms, "
        f"halfk {result.halfk_ms:.3f} ms, {result.speedup:.2f}x, relative RMS error {result.error:.1e}"
    ) + "".join(f"; {r.lead:.2f}x {who}, whose error is {r.error:.1e}" for who, r in result.rivals.items())


def print_placement(placement: Placement) -> None:
    print(f"halfk took these, in {placement.partitions} partition(s), for its {placement.kernels} kernels:")
    print("   ", ", ".join(f"{count} {step}" for step, count in placement.taken.most_common()) or "nothing")
    print("Left to the CPU provider:" if placement.left else "Nothing was left to the CPU provider.")
    for (operator, reason), count in placement.left.most_common():
        print(f"    {count} {operator}: {reason}")


def print_profile(halfk: Session, inputs: Inputs) -> None:
    verbose = onnxruntime.RunOptions()
    verbose.log_severity_level = VERBOSE
    with captured_log() as log:
        halfk.run(None, make_inputs(halfk, {}, inputs), verbose)
    times = read_times(log)
    total = sum(times.values())
    shares = [f"{spent / total:.0%} {step}" for step, spent in times.items() if spent > total / 100]
    print(f"halfk's steps took {total / 1000:.3f} ms in one run:\n   ", ", ".join(shares) or "nothing")


def write_json(results: list[Result], path: Path) -> None:
    """An error that is not finite is written as null."""
    rows = json.loads(json.dumps([asdict(result) for result in results]), parse_constant=lambda _: None)
    with path.open("x") as file:
        file.write("[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]\n")


def named_size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.isdigit():
        raise argparse.ArgumentTypeError(f"{text} is not NAME=N")
    return name, int(size)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("halfk-race", description=__doc__)
    parser.add_argument("model", type=Path, help="an fp32 or fp16 model")
    parser.add_argument("--baseline", type=Path, help="the model for stock ONNX Runtime, if it is another")
    parser.add_argument(
        "--size", type=named_size, nargs="+", action="extend", default=[], metavar="NAME=N",
        help="the size of a variable dimension",
    )  # fmt: skip
    parser.add_argument("--inputs", type=Path, help="an .npz file of real inputs; the rest are random")
    parser.add_argument("--threads", type=int, nargs="+", default=[1], help="one race for each; 1 by default")
    parser.add_argument("--precision", default="normwise", help="normwise, accurate, strict or fast")
    parser.add_argument(
        "--fp32-as-fp16", action="store_true", help="hold activations as fp16; implied unless normwise"
    )
    parser.add_argument("--seconds", type=float, default=3, help="about how long each race lasts")
    parser.add_argument("--json", type=Path, help="also write the results to this new file")
    args = parser.parse_args()
    if min(args.threads) < 1 or not args.seconds > 0:
        parser.error("--threads and --seconds must be positive")
    if args.json and (args.json.exists() or not args.json.parent.is_dir()):
        parser.error(f"{args.json} exists already, or its folder does not")
    return args


def race_model(args: argparse.Namespace) -> None:
    narrow = args.fp32_as_fp16 or args.precision != "normwise"  # or else no fp32 node would be taken
    results = []
    for threads in args.threads:
        stock = load_stock(args.baseline or args.model, threads)
        inputs = make_inputs(stock, dict(args.size), dict(np.load(args.inputs)) if args.inputs else {})
        halfk, placement = load_halfk(args.model, threads, precision=args.precision, fp32_as_fp16=narrow)
        entrants = {"stock": entrant(stock, inputs), "halfk": entrant(halfk, inputs)}
        results.append(race(args.model.stem, threads, placement.kernels, entrants, args.seconds))
        print(describe(results[-1]), flush=True)
    print_placement(placement)
    print_profile(halfk, inputs)
    if args.json:
        write_json(results, args.json)


def main() -> None:
    args = parse_arguments()
    try:
        race_model(args)
    except Exception as error:  # ONNX Runtime's errors have no narrower class in common
        sys.exit(f"Cannot race {args.model}: {error}")
