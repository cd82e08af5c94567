"""The benchmarks' JSON, as charts.py and tables.py read it. Every ratio is halfk's speed over another's."""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
DEFAULT_FOLDER = ROOT / "build-bench" / "results"
PAGE = ROOT / "docs" / "performance.md"
FAMILY_PAGES = ROOT / "docs" / "results"
TIMES = "\N{MULTIPLICATION SIGN}"
PRECISIONS = ["normwise", "accurate", "strict", "fast"]

# In the order of the tables and charts. Any other family follows, under its own name.
FAMILIES = {
    "gemm": "GEMM",
    "conv": "Convolution",
    "attention": "Attention",
    "depthwise": "Depthwise",
    "pool": "Pooling",
    "rows": "Softmax, norms and rotary",
    "elementwise": "Elementwise",
    "reduce": "Reductions",
    "rnn": "LSTM and GRU",
    "sparse": "Sparse",
    "dot": "Dot",
}


@dataclass(frozen=True)
class Contender:
    name: str
    role: str
    form: str
    alarm: str
    is_generic: bool  # it is not tuned for the CPU, so a win over it proves little
    figures: dict[str, float]  # empty if it could not run
    ratio: float | None  # the speed of the row's subject over its own


@dataclass(frozen=True)
class Row:
    name: str
    subject: Contender
    others: dict[str, Contender]

    def fair_peers(self) -> list[Contender]:
        return [
            c
            for c in self.others.values()
            if c.role == "peer" and c.ratio and not c.is_generic and not c.alarm
        ]

    def fastest_peer(self) -> Contender | None:
        """Generic code counts here, since a loss to it is a loss."""
        peers = (c for c in self.others.values() if c.role == "peer" and c.ratio and not c.alarm)
        return min(peers, key=lambda c: c.ratio or 0, default=None)

    def fastest_fair_peer(self) -> Contender | None:
        return min(self.fair_peers(), key=lambda c: c.ratio or 0, default=None)


@dataclass(frozen=True)
class Loser:
    name: str
    ratio: float
    seconds_lost: float
    form: str
    rival: str


@dataclass(frozen=True)
class Findings:
    """Of a survey, by the criteria of bench/harness/distribution.h. A sweep has only the first two."""

    cases: int
    losers: list[Loser]  # by the time that they lose, the most first
    seed: int = 0
    long: int = 0
    long_losing: int = 0
    long_far_losing: int = 0
    short: int = 0
    short_losing: int = 0
    worst_excess: float = 0


@dataclass(frozen=True)
class Run:
    """One file's rows, with one precision as their subject."""

    stem: str  # of its file
    family: str
    mode: str  # "" for the family's suite
    precision: str
    threads: int
    is_cold: bool
    activations: str
    isa: str
    mask: str  # the features that were hidden
    cpu: str
    rounds: int
    versions: dict[str, str]
    rows: list[Row]
    findings: Findings | None

    @property
    def is_survey(self) -> bool:
        return self.mode == "survey"

    @property
    def is_capped(self) -> bool:
        return self.stem.endswith(f"-{self.isa}")

    @property
    def family_title(self) -> str:
        return FAMILIES.get(self.family, self.family.capitalize())

    @property
    def title(self) -> str:
        parts = [self.family_title] + ([self.mode] if self.mode and not self.findings else [])
        parts += [self.precision] if self.precision != "accurate" else []
        parts += ["fp32 activations"] if self.activations == "f32" else []
        parts += [f"{self.threads} threads"] if self.threads > 1 else []
        parts += [f"{self.isa.upper()}{' alone' if self.mask else ''}"] if self.is_capped else []
        return ", ".join(parts + (["weights from DRAM"] if self.is_cold else []))

    @property
    def machine(self) -> str:
        return f"{self.cpu}, {self.isa} kernels"

    @property
    def libraries(self) -> str:
        return ", ".join(f"{name} {version}" for name, version in self.versions.items())

    def names(self, role: str) -> list[str]:
        """The contenders with that role, in order of appearance."""
        return list(dict.fromkeys(c.name for row in self.rows for c in row.others.values() if c.role == role))

    def over_fastest_fair_peer(self) -> list[float]:
        return [peer.ratio for row in self.rows if (peer := row.fastest_fair_peer()) and peer.ratio]

    def fastest_fair_peers(self) -> str:
        """The libraries that are the fastest in some row."""
        peers = (row.fastest_fair_peer() for row in self.rows)
        return ", ".join(sorted({peer.name.split()[0] for peer in peers if peer}, key=str.lower))

    def figure(self, key: str) -> list[float]:
        """The subject's, from the rows that have it."""
        return [row.subject.figures[key] for row in self.rows if key in row.subject.figures]


def read_contender(data: dict[str, Any]) -> Contender:
    figures = {key: value for key, value in data.items() if not isinstance(value, str)}
    ratio = 1 / figures["relative_speed"] if figures.get("relative_speed") else figures.get("halfk_over_peer")
    return Contender(
        data["name"],
        data["role"],
        data.get("form", ""),
        data.get("alarm", ""),
        "caveat" in data,
        figures,
        ratio,
    )


def read_run(path: Path) -> Run:
    data = json.loads(path.read_text(encoding="utf-8"))
    rows = []
    for row in data["rows"]:
        subject, *others = map(read_contender, row["contenders"])
        rows.append(Row(row["name"], subject, {c.name: c for c in others}))
    family, _, mode = data["benchmark"].replace(",", "").partition(" ")
    found = data.get("findings")
    return Run(
        stem=path.stem,
        family=family,
        mode="" if mode == "precisions" else mode,
        precision=data["precision"],
        threads=data["threads"],
        is_cold=data.get("cold", False),
        activations=data["activations"],
        isa=data["isa"],
        mask=data.get("mask", ""),
        cpu=data["cpu"],
        rounds=data["rounds"],
        versions={"halfk": data["halfk"], **data["peers"]},
        rows=rows,
        findings=found and Findings(**{**found, "losers": [Loser(**loser) for loser in found["losers"]]}),
    )


def seen_from(row: Row, subject: Contender) -> Row:
    """The row with one of its precisions as the subject, and without the others."""
    handicap = subject.ratio or 1
    others = {
        name: replace(c, ratio=c.ratio and c.ratio / handicap)
        for name, c in row.others.items()
        if name.removeprefix("halfk ") not in PRECISIONS
    }
    return Row(row.name, subject, others)


def split_precisions(run: Run) -> list[Run]:
    """A run for each precision that raced. Strict and fast are left out where they are accurate's kernels."""
    if run.findings:
        return [run]
    views = {run.precision: [seen_from(row, row.subject) for row in run.rows]}
    for precision in PRECISIONS:
        name = f"halfk {precision}"
        if rows := [seen_from(row, row.others[name]) for row in run.rows if name in row.others]:
            views[precision] = rows
    kernels = {precision: [row.subject.form for row in rows] for precision, rows in views.items()}
    return [
        replace(run, precision=precision, rows=rows)
        for precision, rows in views.items()
        if precision in ("normwise", "accurate") or kernels[precision] != kernels.get("accurate")
    ]


def place_of(run: Run) -> tuple[object, ...]:
    """By family, with its plainest runs first."""
    family = [*FAMILIES, run.family].index(run.family)
    setting = (run.mode, run.is_capped, run.is_cold, run.threads, run.activations)
    return (family, run.family, *setting, PRECISIONS.index(run.precision), run.stem)


def read_runs(paths: list[Path]) -> list[Run]:
    """Reads files, and the files in folders. Exits with one line if any is not a benchmark's."""
    runs = []
    for path in paths or [DEFAULT_FOLDER]:
        if not path.exists():
            sys.exit(f"there is no {path}: bench/run --peers writes results")
        for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
            try:
                runs += split_precisions(read_run(file))
            except (OSError, ValueError, LookupError, TypeError) as error:
                sys.exit(f"cannot read results from {file}: {error}")
    if not runs:
        sys.exit("no results there: bench/run --peers writes them")
    return sorted(runs, key=place_of)


def suites(runs: list[Run]) -> list[Run]:
    """The families' own suites, without their other modes."""
    return [run for run in runs if not run.mode]
