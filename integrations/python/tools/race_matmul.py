#!/usr/bin/env python3
"""Races halfk.matmul against NumPy's float32. OMP_NUM_THREADS sets the threads of both."""

import argparse
import os
from functools import partial

os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # else its idle threads spin through halfk's turn

import halfk
import numpy as np

from turns import median_seconds

SHAPES = (
    "2x2x2 64x64x64 100x100x100 128x128x128 256x256x256 1024x1024x1024 2048x2048x2048 4096x64x64 64x4096x64"
)
SHAPES += " 64x64x4096 1x64x64 64x1x64 1x1024x1024 1024x1x1024 1x4096x4096 4096x1x4096 1x1x1000 1x1x1000000"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES.split(), metavar="MxNxK")
    parser.add_argument("--transposed", action="store_true", help="B's columns are contiguous")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    random = np.random.default_rng(0)
    print(f"NumPy {np.__version__}, halfk on {halfk.isa()}. Speeds are over NumPy's float32.")
    print(f"{'M x N x K':16}  NumPy, us  float32  float16   packed")
    for shape in args.shapes:
        m, n, k = map(int, shape.split("x"))
        a, b = random.standard_normal((m, k), np.float32), random.standard_normal((k, n), np.float32)
        b = np.asfortranarray(b) if args.transposed else b
        runs = {
            "NumPy": partial(np.matmul, a, b),
            "float32": partial(halfk.matmul, a, b),
            "float16": partial(halfk.matmul, a.astype(np.float16), b.astype(np.float16)),
            "packed": partial(halfk.matmul, a, halfk.pack(b)),
        }
        numpy, *others = median_seconds(runs, args.rounds, turn=0.015, pause=0.004).values()
        print(
            f"{shape:16} {1e6 * numpy:10.1f}", *(f"{numpy / seconds:8.2f}" for seconds in others), flush=True
        )


if __name__ == "__main__":
    main()
