#!/usr/bin/env python3
"""Runs clang-tidy on every C and C++ file. Usage: .ci/tidy.py NATIVE_BUILD OTHER_BUILD...

The builds need only be configured, with Clang. The path analyser takes most of the time, so it sees each file
once. The other checks see a file again for each further kernel set or system that changes its code.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OTHER_PROJECTS = "integrations/"  # .ci/onnxruntime and .ci/python check these
SYSTEM_MACROS = {"aarch64": "__aarch64__", "mingw32": "_WIN32", "apple": "__APPLE__"}
NEAR_COPIES = {"avx_vnni": "avx512_vnni"}  # the first differs only as avx2 does from avx512
ANALYSER_BUDGET = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=30000"]  # for each function


@dataclass
class Unit:
    path: Path
    flags: list[str]
    analysed: bool = False

    @property
    def kernel_set(self) -> str | None:
        found = re.search(r"-DHALFK_SET=(\w+)", " ".join(self.flags))
        return found[1] if found else None

    def depends_on_system(self) -> bool:
        target = next((flag for flag in self.flags if flag.startswith("--target=")), "")
        if self.kernel_set:
            return "linux" in target and self.kernel_set != "scalar"
        return any(
            system in target and macro in self.path.read_text() for system, macro in SYSTEM_MACROS.items()
        )


def units_of(build: str) -> list[Unit]:
    units = []
    for entry in json.loads(Path(build, "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        units.append(Unit(Path(entry["file"]), words[1 : words.index("-o")]))
    return units


def tracked_sources() -> set[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.c", "*.cpp"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split()
    return {ROOT / name for name in names if not name.startswith(OTHER_PROJECTS)}


def plan(native: str, others: list[str]) -> list[Unit]:
    sources = tracked_sources()
    units = units_of(native)
    for build in others:
        seen = {unit.path for unit in units}
        units += [unit for unit in units_of(build) if unit.path not in seen or unit.depends_on_system()]
    built = {(unit.path, unit.kernel_set) for unit in units}
    units = [
        u
        for u in units
        if u.path in sources and (u.path, NEAR_COPIES.get(u.kernel_set or "", "")) not in built
    ]

    plain_flags = [f"-I{ROOT / folder}" for folder in ("include", "tests", "bench")]
    units += [Unit(path, plain_flags) for path in sorted(sources - {unit.path for unit in units})]

    # Of a body's sets, the analyser takes avx2, whose branches are the most general.
    for unit in sorted(units, key=lambda unit: unit.kernel_set != "avx2"):
        unit.analysed = unit.path in sources
        sources.discard(unit.path)
    return sorted(units, key=lambda unit: not unit.analysed)


def passes(unit: Unit) -> bool:
    checks = [] if unit.analysed else ["--checks=-clang-analyzer-*"]
    command = ["clang-tidy-19", "--quiet", *checks, str(unit.path), "--", *unit.flags, *ANALYSER_BUDGET]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(
            f"In {unit.path} ({unit.kernel_set or 'no kernel set'}):\n{result.stdout}{result.stderr}",
            flush=True,
        )
    return result.returncode == 0


def main() -> None:
    units = plan(sys.argv[1], sys.argv[2:])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(passes, units)).count(False)
    print(f"clang-tidy: {failures} of {len(units)} runs failed")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
