#!/usr/bin/env python3
"""Simulates the inner loops of an Arm build of libhalfk.a with llvm-mca, and prints a Markdown table.

The model has no caches, so the figures say how well a loop is scheduled, and not how fast a layer runs.
It fails if a loop spills, if the fp32 loop stalls, or if GEMM's digits fall short of their gain over fp32.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ITERATIONS = 200
LEAST_DIGIT_GAIN = 2.4


@dataclass(frozen=True)
class Core:
    name: str
    mcpu: str
    pipes: int  # the FMAs that the model starts in a cycle
    extensions: tuple[str, ...] = ()


CORES = [
    Core("Neoverse N1", "neoverse-n1", 2),
    Core("Neoverse V2", "neoverse-v2", 4, ("FMLAL", "I8MM")),
    Core("Neoverse N2", "neoverse-n2", 2, ("FMLAL", "I8MM")),
    Core("Cortex-A55", "cortex-a55", 2),
]


@dataclass(frozen=True)
class HotLoop:
    """The loop of that file with the most such multiplications. Of several, the shortest is the usual one.

    A method with `passes` goes through k in that many such loops, one after another.
    """

    title: str
    source: str
    multiplication: str
    products: int  # that one instruction makes
    extension: str = ""
    passes: int = 1

    def multiplications_in(self, body: list[str]) -> int:
        return sum(bool(re.match(self.multiplication, text)) for text in body)

    def runs_on(self, core: Core) -> bool:
        return not self.extension or self.extension in core.extensions


FP32 = HotLoop("GEMM, fp32", "fma.c", r"fmla\s+v\d+\.4s", 4)
DIGITS = HotLoop("GEMM, digits", "i8mm_digits.c", r"smmla\s", 32, "I8MM", passes=3)
HOT_LOOPS = [
    FP32,
    HotLoop("GEMM, FMLAL", "fmlal.c", r"fmlal2?\s", 4, "FMLAL"),
    HotLoop("GEMM, fp16", "fma.c", r"fmla\s+v\d+\.8h", 8),
    DIGITS,
    HotLoop("Attention, digits", "digit_attention.c", r"smmla\s", 32, "I8MM", passes=4),
]


def run(*command: str, text: str = "") -> str:
    try:
        return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    except FileNotFoundError:
        sys.exit(f"{command[0]} is missing: Debian's llvm-19 has it")
    except subprocess.CalledProcessError as error:
        sys.exit(error.stderr.strip())


def straight_loops(disassembly: str) -> Iterator[tuple[str, list[str]]]:
    """Each loop that has no branch but its last, with its source file's name."""
    source = ""
    block: dict[int, str] = {}
    for line in disassembly.splitlines():
        if member := re.match(r".*\((.+)\.o\):\s+file format", line):
            source = member[1]
        elif re.fullmatch(r"[0-9a-f]+ <.*>:", line):
            block = {}
        elif instruction := re.match(r"\s+([0-9a-f]+):\s+(.*)", line):
            branch = re.match(r"((?:bl?|b\.\w+|[ct]bn?z)\s.*)0x([0-9a-f]+) <", instruction[2])
            block[int(instruction[1], 16)] = f"{branch[1]}loop" if branch else instruction[2]
            if branch:
                if (start := int(branch[2], 16)) in block:
                    yield source, [text for address, text in block.items() if address >= start]
                block = {}


def find(hot: HotLoop, loops: list[tuple[str, list[str]]]) -> list[list[str]]:
    found = [body for source, body in loops if source == hot.source and hot.multiplications_in(body)]
    if len(found) < hot.passes:
        sys.exit(f"no loop for '{hot.title}' was found: is this an optimised build for 64-bit Arm?")
    return sorted(found, key=lambda body: (-hot.multiplications_in(body), len(body)))[: hot.passes]


def cycles_of(body: list[str], core: Core) -> float:
    flags = ["-mtriple=aarch64", f"-mcpu={core.mcpu}", f"-iterations={ITERATIONS}", "-json"]
    report = json.loads(run("llvm-mca-19", *flags, text="\n".join(["loop:", *body])))
    cycles: int = report["CodeRegions"][0]["SummaryView"]["TotalCycles"]
    return cycles / ITERATIONS


def busy_share(hot: HotLoop, bodies: list[list[str]], core: Core) -> float:
    return (
        sum(map(hot.multiplications_in, bodies)) / core.pipes / sum(cycles_of(body, core) for body in bodies)
    )


def vector_spills(body: list[str]) -> int:
    return sum(bool(re.match(r"(ld|st)\w+\s+[qd]\d+.*\[(sp|x29)", text)) for text in body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parent.parent / "build-arm" / "libhalfk.a"
    parser.add_argument("library", nargs="?", type=Path, default=default, help="(from tests/run-arm)")
    disassembly = run("llvm-objdump-19", "-d", "--no-show-raw-insn", str(parser.parse_args().library))
    loops = list(straight_loops(disassembly))
    bodies = {hot: find(hot, loops) for hot in HOT_LOOPS}
    spills = {hot: sum(map(vector_spills, bodies[hot])) for hot in HOT_LOOPS}
    shares = {
        (hot, core): busy_share(hot, bodies[hot], core)
        for hot in HOT_LOOPS
        for core in CORES
        if hot.runs_on(core)
    }

    def gain(hot: HotLoop, core: Core) -> float:
        return shares[hot, core] * hot.products / hot.passes / (shares[FP32, core] * FP32.products)

    def cell(hot: HotLoop, core: Core) -> str:
        return (
            f"{shares[hot, core]:.1%}, {gain(hot, core):.2f}x" if hot.runs_on(core) else f"no {hot.extension}"
        )

    names = " | ".join(core.name for core in CORES)
    print(f"| Loop (simulated: pipes busy, and rate over fp32's) | Spills | {names} |")
    print("| --- |" + " --: |" * (1 + len(CORES)))
    for hot in HOT_LOOPS:
        print(f"| {hot.title} | {spills[hot]} | " + " | ".join(cell(hot, core) for core in CORES) + " |")

    faults = [f"'{hot.title}' spills" for hot in HOT_LOOPS if spills[hot]]
    faults += [
        f"the fp32 loop leaves {core.name}'s pipes idle, which flatters the others"
        for core in CORES
        if DIGITS.runs_on(core) and shares[FP32, core] < 0.95
    ]
    faults += [
        f"the digits gain less than {LEAST_DIGIT_GAIN}x on {core.name}"
        for core in CORES
        if DIGITS.runs_on(core) and gain(DIGITS, core) < LEAST_DIGIT_GAIN
    ]
    if faults:
        sys.exit("; ".join(faults))


if __name__ == "__main__":
    main()
