"""Races a session against stock ONNX Runtime, on inputs that the program has given it."""

from collections.abc import Callable
from typing import Any

from onnxruntime import InferenceSession

from halfk_onnxruntime.compare import findings, relative_error, varies
from halfk_onnxruntime.provider import CPU, StockSession, copy_of
from halfk_onnxruntime.race import milliseconds, speed, take_turns

SECONDS = 1

Run = Callable[[InferenceSession], list[Any]]  # of the program's inputs, on either session


def stock_twin(session: InferenceSession) -> InferenceSession:
    """With the program's own options, unless they name providers or would write a second profile."""
    options = session._sess_options_initial
    if options is not None and (options.has_providers() or options.enable_profiling):
        options = copy_of(options)
        options.enable_profiling = False
    return StockSession(session._model_path or session._model_bytes, options, [CPU], enable_fallback=False)


def check(session: InferenceSession, stock: InferenceSession, names: list[str], run: Run) -> list[str]:
    """Lines for the report."""
    expected, actual = run(stock), run(session)
    is_random = varies(run(stock), expected)
    rounds = take_turns({"stock": lambda: run(stock), "halfk": lambda: run(session)}, SECONDS, least_rounds=1)
    times = ", ".join(f"{who} {milliseconds(rounds, who):.3f} ms" for who in ("stock", "halfk"))
    error = "" if is_random else f", relative RMS error {relative_error(actual, expected):.1e}"
    found = [finding.text for finding in findings(names, actual, expected, is_random)]
    return [f"On its first inputs: {times}, {speed(rounds, 'halfk'):.2f}x{error}", *found]
