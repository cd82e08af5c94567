#!/usr/bin/env python3
"""Races halfk.torch.optimize against PyTorch on whole models. Needs transformers, timm and torchvision."""

import argparse
import copy
import json
import warnings
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import halfk.torch
import torch
from torch import Tensor

from models import MODELS
from rivals import Run, rivals_in
from turns import median_seconds

TYPES = {"fp32": torch.float32} | ({"bf16": torch.bfloat16} if torch.cpu._is_avx512_bf16_supported() else {})


def error_of(result: Tensor, exact: Tensor) -> float:
    return float((result.float() - exact).norm() / exact.norm())


def race(name: str, thread_counts: list[int], rounds: int) -> list[dict[str, Any]]:
    torch.manual_seed(0)
    model, args = MODELS[name]()
    optimized = halfk.torch.optimize(model.eval())
    exact = copy.deepcopy(model)(*args)
    rows = []
    for threads in thread_counts:
        torch.set_num_threads(threads)  # before the rivals are made, since oneDNN packs for one count
        runs: dict[str, Run] = {"halfk": lambda: optimized(*args)}
        for label, dtype in TYPES.items():
            runs |= {f"{label} {way}": run for way, run in rivals_in(dtype, model, args).items()}
        errors = {who: error_of(run(), exact) for who, run in runs.items()}
        seconds = median_seconds(runs, rounds)
        row = {"name": name, "threads": threads, "seconds": seconds, "errors": errors}
        for label in TYPES:
            row[label] = min(s for who, s in seconds.items() if who.startswith(label)) / seconds["halfk"]
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs="+", choices=MODELS, default=list(MODELS), metavar="NAME", help="of %(choices)s"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--json", type=Path, help="where to write every time, for draw_chart.py")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    print(f"PyTorch {torch.__version__}, halfk on {halfk.isa()}. Speeds are over each type's fastest rival.")
    print(f"{'model':16} threads  halfk, ms  over eager  over fp32  over bf16    error  bf16's error")
    rows = []
    for name in args.models:
        with torch.no_grad():
            rows += race(name, args.threads, args.rounds)
        for row in rows[-len(args.threads) :]:
            seconds, errors = row["seconds"], row["errors"]
            print(
                f"{name:16} {row['threads']:7} {1e3 * seconds['halfk']:10.2f}"
                f" {seconds['fp32 eager'] / seconds['halfk']:11.2f} {row['fp32']:10.2f}"
                f" {row.get('bf16', torch.nan):10.2f} {errors['halfk']:8.1e}"
                f" {errors.get('bf16 eager', torch.nan):13.1e}",
                flush=True,
            )
        if args.json:
            args.json.write_text(json.dumps(rows, indent=1))
    for threads in args.threads:
        for label in TYPES:
            speeds = [row[label] for row in rows if row["threads"] == threads]
            print(f"On {threads}, over {label}: mean {geometric_mean(speeds):.2f}, worst {min(speeds):.2f}")


if __name__ == "__main__":
    main()
