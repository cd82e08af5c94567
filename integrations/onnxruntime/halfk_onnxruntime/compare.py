"""Compares a model's outputs with stock ONNX Runtime's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGE_ERROR = 1e-2
MANY_CHOICES = 0.05  # near ties may fall either way, but not in this share of an output
NOISE = 1e-5  # two runs that differ by more have drawn random numbers


@dataclass
class Finding:
    text: str
    is_fault: bool = True


def arrays_in(value: Any) -> list[NDArray[Any]]:
    """An output may be a sequence or a map, or be absent."""
    if isinstance(value, dict):
        return [np.array(list(value.values()))]
    if isinstance(value, list):
        return [array for item in value for array in arrays_in(item)]
    return [] if value is None else [np.asarray(value)]


def shapes_of(value: Any) -> str:
    return ", ".join(str(list(array.shape)) for array in arrays_in(value)) or "empty"


def _error_of(got: NDArray[Any], wanted: NDArray[Any]) -> float:
    finite = np.isfinite(wanted)
    if (
        not np.array_equal(got[~finite], wanted[~finite], equal_nan=True)
        or not np.isfinite(got[finite]).all()
    ):
        return float("nan")
    exact = wanted[finite].astype(np.float64)
    return float(np.linalg.norm(got[finite] - exact) / (np.linalg.norm(exact) or 1))


def relative_error(actual: list[Any], expected: list[Any]) -> float:
    """The relative RMS error of the worst output of floats. It is infinite if shapes differ, and NaN if
    NaNs or infinities do."""
    if shapes_of(actual) != shapes_of(expected):
        return float("inf")
    pairs = zip(arrays_in(actual), arrays_in(expected), strict=True)
    errors = [_error_of(got, wanted) for got, wanted in pairs if wanted.dtype.kind == "f"]
    return float(np.max([0.0, *errors]))


def _differing_choices(actual: Any, expected: Any) -> tuple[int, int]:
    """How many integers, booleans and strings differ, and how many there are."""
    pairs = zip(arrays_in(actual), arrays_in(expected), strict=True)
    differ = [got != wanted for got, wanted in pairs if wanted.dtype.kind != "f"]
    return sum(int(np.sum(part)) for part in differ), sum(np.size(part) for part in differ)


def _has_nan(value: Any) -> bool:
    return any(array.dtype.kind == "f" and np.isnan(array).any() for array in arrays_in(value))


def varies(first: list[Any], second: list[Any]) -> bool:
    """Whether two runs of one session on the same inputs show the model to be random."""
    return not relative_error(first, second) <= NOISE or _differing_choices(first, second)[0] > 0


def findings(
    names: list[str], actual: list[Any], expected: list[Any], is_random: bool, limit: float = LARGE_ERROR
) -> Iterator[Finding]:
    """What a person should know of halfk's outputs, beside their error."""
    if is_random:
        yield Finding("The model is random: stock differs from itself, so no error can be measured.", False)
    for output, got, wanted in zip(names, actual, expected, strict=True):
        name = f"Output {output}"
        if _has_nan(wanted):
            yield Finding(f"{name} has NaN under stock, so these inputs may not suit the model.")
        elif _has_nan(got):
            yield Finding(f"{name} has NaN under halfk, and none under stock.")
        elif not is_random:
            yield from _differences(name, got, wanted, limit)


def _differences(name: str, got: Any, wanted: Any, limit: float) -> Iterator[Finding]:
    if shapes_of(got) != shapes_of(wanted):
        yield Finding(
            f"{name}'s shapes differ: {shapes_of(got)} under halfk, {shapes_of(wanted)} under stock."
        )
        return
    error, (differing, count) = relative_error([got], [wanted]), _differing_choices(got, wanted)
    if np.isnan(error):
        yield Finding(f"{name}'s infinities are not the same under halfk and under stock.")
    elif error > limit:
        yield Finding(f"{name} has a large error: {error:.1e}, which is over {limit:g}.")
    if differing:
        yield Finding(
            f"{name} differs in {differing} of its {count} values.", differing > MANY_CHOICES * count
        )
