"""The benchmarks' JSON, as charts.py and tables.py read it."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

DEFAULT_FOLDER = Path(__file__).resolve().parent.parent / "build-bench" / "results"
TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Contender:
    name: str
    role: str
    form: str
    alarm: str
    figures: dict[str, float]  # empty if it could not run


@dataclass(frozen=True)
class Row:
    name: str
    contenders: dict[str, Contender]


@dataclass(frozen=True)
class Ratio:
    name: str
    cases: int
    geometric_mean: float
    worst: float
    worst_row: str


@dataclass(frozen=True)
class Run:
    stem: str  # of its file
    title: str
    machine: str
    versions: str
    rows: list[Row]
    summary: list[Ratio]

    def names(self, *roles: str) -> list[str]:
        """The contenders with those roles, in order of appearance."""
        everyone = (c for row in self.rows for c in row.contenders.values())
        return list(dict.fromkeys(c.name for c in everyone if c.role in roles))

    def figure(self, name: str, key: str) -> list[float | None]:
        """One figure of one contender, for each row."""
        found = (row.contenders.get(name) for row in self.rows)
        return [c.figures.get(key) if c else None for c in found]


def read_run(path: Path) -> Run:
    data = json.loads(path.read_text())
    rows = []
    for row in data["rows"]:
        contenders = {}
        for c in row["contenders"]:
            figures = {key: value for key, value in c.items() if not isinstance(value, str)}
            contenders[c["name"]] = Contender(
                c["name"], c["role"], c.get("form", ""), c.get("alarm", ""), figures
            )
        rows.append(Row(row["name"], contenders))
    family = data["benchmark"].removesuffix(" precisions").replace("gemm", "GEMM")
    threads = "one thread" if data["threads"] == 1 else f"{data['threads']} threads"
    versions = {"halfk": data["halfk"], **data["peers"]}
    if "MKL" in versions and "AMD" in data["cpu"]:
        versions["MKL"] += " (which takes generic code on AMD)"
    return Run(
        stem=path.stem,
        title=f"{family[0].upper()}{family[1:]}, {threads}",
        machine=f"{data['cpu']}, {data['isa']} kernels, {data['precision']}, "
        f"medians of {data['rounds']} interleaved rounds",
        versions=", ".join(f"{name} {version}" for name, version in versions.items()),
        rows=rows,
        summary=[Ratio(**ratio) for ratio in data["summary"]],
    )


def read_runs(paths: list[Path]) -> list[Run]:
    """Reads files, and the files in folders. Exits with one line if any is not a benchmark's."""
    runs = []
    for path in paths or [DEFAULT_FOLDER]:
        for file in sorted(path.glob("*.json"), key=lambda f: f.stem) if path.is_dir() else [path]:
            try:
                runs.append(read_run(file))
            except (OSError, ValueError, KeyError, TypeError) as error:
                sys.exit(f"cannot read results from {file}: {error}")
    if not runs:
        sys.exit("no results there: bench/run --peers writes them")
    return runs
