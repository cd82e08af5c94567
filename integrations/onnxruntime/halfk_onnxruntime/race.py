"""Races a model under halfk against stock ONNX Runtime, and prints speed, error and what halfk left."""

import argparse
import json
import statistics
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnxruntime

from . import session
from .inputs import Inputs, make_inputs
from .placement import Placement, captured_log, read_placement, read_times

Session: TypeAlias = onnxruntime.InferenceSession
VERBOSE, INFO = 0, 1


@dataclass
class Result:
    name: str
    threads: int
    kernels: str
    stock_ms: float
    halfk_ms: float
    speedup: float  # the median of the rounds' ratios
    error: float  # relative RMS, in the worst output


def session_options(threads: int) -> onnxruntime.SessionOptions:
    """All graph optimisations are on by default."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Workers spin during a run, as usual, but not after it, when they would slow the other session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def load_stock(model: Path, threads: int) -> Session:
    return Session(model, session_options(threads), ["CPUExecutionProvider"])


def load_halfk(model: Path, threads: int, precision: str = "normwise") -> tuple[Session, Placement]:
    options = session_options(threads)
    options.log_severity_level = INFO
    with captured_log() as log:
        loaded = session(model, options, precision=precision, fp32_as_fp16=1)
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


def time_burst(runner: Session, inputs: Inputs, seconds: float) -> float:
    """The median of a few runs. The first of several only refills the caches."""
    quiet = onnxruntime.RunOptions()
    quiet.log_severity_level = INFO + 1
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        runner.run(None, inputs, quiet)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def race(name: str, stock: Session, halfk: Session, kernels: str, inputs: Inputs, seconds: float) -> Result:
    """The sessions take turns, so that a change in the machine's speed falls on both."""
    entrants = [(runner, make_inputs(runner, {}, inputs)) for runner in (stock, halfk)]
    expected, actual = (runner.run(None, feed) for runner, feed in entrants)
    rounds: list[list[float]] = []
    end = time.perf_counter() + seconds
    while len(rounds) < 5 or time.perf_counter() < end:
        rounds.append([time_burst(runner, feed, seconds / 30) for runner, feed in entrants])
    stock_ms, halfk_ms = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
    speedup = statistics.median(first / second for first, second in rounds)
    threads = stock.get_session_options().intra_op_num_threads
    return Result(name, threads, kernels, stock_ms, halfk_ms, speedup, relative_error(actual, expected))


def describe(result: Result) -> str:
    return (
        f"{result.name}, {result.threads} thread(s): stock {result.stock_ms:.3f} ms, "
        f"halfk {result.halfk_ms:.3f} ms, {result.speedup:.2f}x, relative RMS error {result.error:.1e}"
    )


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
    rows = [asdict(result) | ({} if np.isfinite(result.error) else {"error": None}) for result in results]
    with path.open("x") as file:
        file.write("[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]\n")


def named_size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.isdigit():
        raise argparse.ArgumentTypeError(f"{text} is not NAME=N")
    return name, int(size)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("halfk-race", description=__doc__)
    parser.add_argument("model", type=Path, help="an fp16 model, or an fp32 one, which halfk runs as fp16")
    parser.add_argument("--baseline", type=Path, help="the model for stock ONNX Runtime, if it is another")
    parser.add_argument(
        "--size", type=named_size, nargs="+", action="extend", default=[], metavar="NAME=N",
        help="the size of a variable dimension",
    )  # fmt: skip
    parser.add_argument("--inputs", type=Path, help="an .npz file of real inputs; the rest are random")
    parser.add_argument("--threads", type=int, nargs="+", default=[1], help="one race for each; 1 by default")
    parser.add_argument("--precision", default="normwise", help="normwise, accurate, strict or fast")
    parser.add_argument("--seconds", type=float, default=3, help="about how long each race lasts")
    parser.add_argument("--json", type=Path, help="also write the results to this new file")
    args = parser.parse_args()
    if min(args.threads) < 1 or not args.seconds > 0:
        parser.error("--threads and --seconds must be positive")
    if args.json and (args.json.exists() or not args.json.parent.is_dir()):
        parser.error(f"{args.json} exists already, or its folder does not")
    return args


def race_model(args: argparse.Namespace) -> None:
    results = []
    for threads in args.threads:
        stock = load_stock(args.baseline or args.model, threads)
        inputs = make_inputs(stock, dict(args.size), dict(np.load(args.inputs)) if args.inputs else {})
        halfk, placement = load_halfk(args.model, threads, args.precision)
        results.append(race(args.model.stem, stock, halfk, placement.kernels, inputs, args.seconds))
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
