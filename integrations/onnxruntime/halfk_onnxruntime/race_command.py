"""Races a model under halfk against stock ONNX Runtime, and against OpenVINO if that is installed.

It prints speed, error, and what halfk took and left. It exits with 1 on NaN, a large error or other shapes.
"""

import argparse
import importlib.util
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime

from . import race
from .compare import LARGE_ERROR, Finding, findings, varies
from .inputs import Inputs, check_names, make_inputs
from .openvino_rival import openvino_default
from .placement import Placement, captured_log, read_times, read_unfused

STEADY = 1.25


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {step}" for step, count in counts.most_common())


def print_placement(placement: Placement) -> None:
    if placement.taken:
        print(
            f"halfk took these, in {placement.partitions} partition(s), for its {placement.kernels} kernels:"
        )
        print("   ", listed(placement.taken))
    else:
        print("halfk took nothing, so both sessions ran on stock.")
    print("Left to the CPU provider:" if placement.left else "Nothing was left to the CPU provider.")
    for (operator, reason), count in placement.left.most_common():
        print(f"    {count} {operator}: {reason}")


def print_profile(halfk: race.Session, inputs: Inputs) -> None:
    verbose = onnxruntime.RunOptions()
    verbose.log_severity_level = race.VERBOSE
    with captured_log() as log:
        halfk.run(None, make_inputs(halfk, {}, inputs), verbose)
    unfused, times = read_unfused(log), read_times(log)
    print(f"Ran unfused, with these shapes:\n    {listed(unfused)}" if unfused else "Nothing ran unfused.")
    total = sum(times.values())
    shares = [f"{spent / total:.0%} {step}" for step, spent in times.items() if spent > total / 100]
    print(f"halfk's steps took {total / 1000:.3f} ms in one run:\n   ", ", ".join(shares) or "nothing")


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
    parser.add_argument("--seconds", type=float, default=3, help="about how long each race lasts")
    parser.add_argument(
        "--max-error", type=float, default=LARGE_ERROR,
        help="the largest relative RMS error that passes; %(default)s by default",
    )  # fmt: skip
    parser.add_argument("--no-openvino", action="store_true", help="leave OpenVINO out")
    parser.add_argument("--json", type=Path, help="also write the results to this new file")
    options = parser.add_argument_group("the provider's options")
    options.add_argument("--precision", default="normwise", help="normwise, accurate, strict or fast")
    options.add_argument(
        "--fp32-as-fp16", action="store_true", help="hold activations as fp16, with its range"
    )
    options.add_argument("--take-all", action="store_true", help="take nodes even where that does not pay")
    args = parser.parse_args()
    if min(args.threads) < 1 or not 0 < args.seconds < float("inf") or not args.max_error > 0:
        parser.error("--threads, --seconds and --max-error must be positive")
    if args.json and (args.json.exists() or not args.json.parent.is_dir()):
        parser.error(f"{args.json} exists already, or its folder does not")
    return args


def read_inputs(path: Path | None) -> Inputs:
    arrays = np.load(path) if path else {}
    if isinstance(arrays, np.ndarray):
        raise ValueError(f"{path} holds one array with no name: write it with numpy.savez(file, NAME=array)")
    return dict(arrays)


def rivals_for(args: argparse.Namespace, threads: int, inputs: Inputs) -> dict[str, race.Entrant]:
    if args.no_openvino or not importlib.util.find_spec("openvino"):
        return {}
    try:
        return {"OpenVINO": openvino_default(args.baseline or args.model, threads, inputs)}
    except Exception as error:  # whatever stops a rival, the race goes on
        print("OpenVINO cannot run it:", " ".join(str(error).split())[:300])
        return {}


def race_model(args: argparse.Namespace) -> list[Finding]:
    results, found = [], {}
    sizes, given = dict(args.size), read_inputs(args.inputs)
    options = {name: vars(args)[name] for name in ("precision", "fp32_as_fp16", "take_all")}
    for threads in args.threads:
        stock = race.load_stock(args.baseline or args.model, threads)
        check_names(stock, sizes, given)
        inputs = make_inputs(stock, sizes, given)
        halfk, placement = race.load_halfk(args.model, threads, **options)
        entrants = {"stock": race.entrant(stock, inputs), "halfk": race.entrant(halfk, inputs)}

        names, expected = [output.name for output in stock.get_outputs()], entrants["stock"]()
        is_random = varies(entrants["stock"](), expected)
        for finding in findings(names, entrants["halfk"](), expected, is_random, args.max_error):
            found[finding.text] = finding
        entrants |= rivals_for(args, threads, inputs)
        results.append(race.race(args.model.stem, threads, placement.kernels, entrants, args.seconds))
        print(race.describe(results[-1]), flush=True)
        if results[-1].spread > STEADY:
            print(f"The rounds disagreed by {results[-1].spread - 1:.0%}, so the machine may be busy.")
    print_placement(placement)
    if placement.taken:
        print_profile(halfk, inputs)
    if args.json:
        race.write_json(results, args.json)
    return list(found.values())


def main() -> None:
    args = parse_arguments()
    try:
        found = race_model(args)
    except Exception as error:  # ONNX Runtime's errors have no narrower class in common
        sys.exit(f"Cannot race {args.model}: {error}")
    for finding in found:
        print(finding.text, file=sys.stderr if finding.is_fault else sys.stdout, flush=True)
    sys.exit(int(any(finding.is_fault for finding in found)))
