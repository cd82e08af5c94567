#!/usr/bin/env python3
"""Simulates the GEMM loops of an Arm build of libhalfk.a with llvm-mca, and prints a Markdown table.

The model has no caches, so the figures say how well a loop is scheduled, and not how fast a layer runs.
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


@dataclass(frozen=True)
class Core:
    name: str
    mcpu: str
    pipes: int  # the FMAs that the model starts in a cycle
    has_fmlal: bool = False


CORES = [
    Core("Neoverse N1", "neoverse-n1", 2),
    Core("Neoverse V2", "neoverse-v2", 4, has_fmlal=True),
    Core("Neoverse N2", "neoverse-n2", 2, has_fmlal=True),
    Core("Cortex-A55", "cortex-a55", 2),
]


@dataclass(frozen=True)
class HotLoop:
    """The loop of that file with the most FMAs on those lanes. Of several, the shortest is the usual one."""

    title: str
    source: str
    lanes: str

    def fmas_in(self, body: list[str]) -> int:
        return sum(bool(re.match(rf"fmla(l2?)?\s+v\d+\.{self.lanes}", text)) for text in body)


HOT_LOOPS = [
    HotLoop("GEMM, fp32", "fma.c", "4s"),
    HotLoop("GEMM, FMLAL", "fmlal.c", "4s"),
    HotLoop("GEMM, fp16", "fma.c", "8h"),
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


def find(hot: HotLoop, loops: list[tuple[str, list[str]]]) -> list[str]:
    found = [body for source, body in loops if source == hot.source and hot.fmas_in(body)]
    if not found:
        sys.exit(f"no loop for '{hot.title}' was found: is this an optimised build for 64-bit Arm?")
    return min(found, key=lambda body: (-hot.fmas_in(body), len(body)))


def busy_share(hot: HotLoop, body: list[str], core: Core) -> float:
    flags = ["-mtriple=aarch64", f"-mcpu={core.mcpu}", f"-iterations={ITERATIONS}", "-json"]
    report = json.loads(run("llvm-mca-19", *flags, text="\n".join(["loop:", *body])))
    region = report["CodeRegions"][0]
    cycles: float = region["SummaryView"]["TotalCycles"] / ITERATIONS
    return hot.fmas_in(body) / core.pipes / cycles


def table_cell(hot: HotLoop, body: list[str], core: Core) -> str:
    if hot.source == "fmlal.c" and not core.has_fmlal:
        return "no FMLAL"
    return f"{busy_share(hot, body, core):.1%}"


def vector_spills(body: list[str]) -> int:
    return sum(bool(re.match(r"(ld|st)\w+\s+[qd]\d+.*\[(sp|x29)", text)) for text in body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parent.parent / "build-arm" / "libhalfk.a"
    parser.add_argument("library", nargs="?", type=Path, default=default, help="(from tests/run-arm)")
    disassembly = run("llvm-objdump-19", "-d", "--no-show-raw-insn", str(parser.parse_args().library))
    loops = list(straight_loops(disassembly))
    bodies = [find(hot, loops) for hot in HOT_LOOPS]

    print("| Loop (FMA pipes busy, simulated) | Spills | " + " | ".join(core.name for core in CORES) + " |")
    print("| --- |" + " --: |" * (1 + len(CORES)))
    for hot, body in zip(HOT_LOOPS, bodies, strict=True):
        shares = " | ".join(table_cell(hot, body, core) for core in CORES)
        print(f"| {hot.title} | {vector_spills(body)} | {shares} |")


if __name__ == "__main__":
    main()
