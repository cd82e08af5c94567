"""These programs know nothing of halfk. Each prints the time of its work, and can save its answer."""

import argparse
import statistics
import time

import numpy as np


def main(work):
    parser = argparse.ArgumentParser()
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--save", help="an .npy file for the answer")
    args = parser.parse_args()
    times = []
    for _ in range(args.repeats):
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    print(f"{1000 * statistics.median(times):.1f} ms")
    if args.save:
        np.save(args.save, answer)
