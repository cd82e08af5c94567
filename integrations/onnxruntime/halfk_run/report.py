"""The tallies that a program's processes leave in a folder, and the report that is made of them."""

import contextlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Tally:
    """Of one session in one process."""

    model: str
    has_halfk: bool
    runs: int = 0
    nanoseconds: int = 0
    halfk_nanoseconds: int = 0
    notes: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        """After every run, since a worker may be killed. One write over the old text leaves it whole."""
        with contextlib.suppress(OSError):  # a daemon may outlive the folder
            file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(file, json.dumps(vars(self)).encode())
            finally:
                os.close(file)


def read_tallies(folder: Path) -> list[Tally]:
    """A file may be empty yet, or end with the rest of an older text."""
    texts = [path.read_text() for path in sorted(folder.glob("*.json"))]
    return [Tally(**json.JSONDecoder().raw_decode(text)[0]) for text in texts if text]


def describe_model(tallies: list[Tally]) -> list[str]:
    runs, spent = sum(tally.runs for tally in tallies), sum(tally.nanoseconds for tally in tallies)
    usage = f"{runs} run{'s' * (runs != 1)}"
    if spent:  # in parallel mode, partitions may overlap
        share = min(1, sum(tally.halfk_nanoseconds for tally in tallies) / spent)
        usage += f" in {spent / 1e6:,.1f} ms, {share:.0%} of it in halfk"
    notes = dict.fromkeys(note for tally in tallies for note in tally.notes)
    if any(tally.has_halfk and tally.runs and not tally.halfk_nanoseconds for tally in tallies):
        notes["halfk took none of the nodes that ran. halfk-race says why."] = None
    return [tallies[0].model, *(f"    {line}" for line in [usage, *notes])]


def describe_folder(folder: Path) -> str:
    """Each model once, however many sessions and processes ran it, with the longest time first."""
    by_model: dict[str, list[Tally]] = {}
    for tally in read_tallies(folder):
        by_model.setdefault(tally.model, []).append(tally)
    if not by_model:
        return "halfk-run: the program made no onnxruntime.InferenceSession, so halfk did nothing."
    models = sorted(by_model.values(), key=lambda tallies: -sum(tally.nanoseconds for tally in tallies))
    return "\n".join(["halfk-run's report:", *(line for model in models for line in describe_model(model))])
