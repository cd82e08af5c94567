"""Tallies the runs of every session in this process, and checks each model's first."""

import ctypes
import functools
import os
import threading
import time
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onnxruntime import InferenceSession, IOBinding

from halfk_onnxruntime.provider import HALFK, get_library_path
from halfk_onnxruntime.switch import name_of, why_without_halfk

from .check import Run, check, stock_twin
from .report import Tally

Method = Callable[..., Any]

_run, _run_with_iobinding = InferenceSession.run, InferenceSession.run_with_iobinding
_timers: list[ctypes.c_int64] = []  # a provider adds to its timer for as long as it lives


class Watch:
    """Of one session."""

    def __init__(self, session: InferenceSession, folder: Path, timer: ctypes.c_int64, checks: bool) -> None:
        self.folder, self.timer, self.stock = folder, timer, None
        self.has_halfk = session._providers[0] == HALFK
        if session._model_path:
            self.model = os.path.abspath(session._model_path)
        else:
            self.model = f"{name_of(session)}, with CRC {zlib.crc32(session._model_bytes):08x}"
        self.check_marker = folder / f"{zlib.crc32(os.fsencode(self.model))}.checked"
        self.start_tally()
        if not self.has_halfk:
            self.note(f"halfk was not used, since {why_without_halfk(session)}.")
        elif checks and not self.check_marker.exists():
            try:
                self.stock = stock_twin(session)  # now, since the model's file may be gone by the first run
            except Exception as error:
                self.note(f"Not checked, since stock cannot load it: {error}")
        self.note()

    def start_tally(self) -> None:
        self.tally = Tally(self.model, self.has_halfk)
        self.path = self.folder / f"{time.time_ns()}-{uuid.uuid4()}.json"
        self.process, self.lock, self.timer.value = os.getpid(), threading.Lock(), 0

    def follow_fork(self) -> None:
        if self.process != os.getpid():
            self.start_tally()

    def note(self, *lines: str) -> None:
        with self.lock:
            self.tally.notes += lines
            self.tally.save(self.path)

    def count_run(self, start: int) -> None:
        spent = time.perf_counter_ns() - start
        with self.lock:
            self.tally.runs += 1
            self.tally.nanoseconds += spent
            self.tally.halfk_nanoseconds = self.timer.value
            self.tally.save(self.path)

    def check_once(self, session: InferenceSession, names: list[str] | None, run: Run) -> None:
        """Of all the program's threads and processes, the first that runs the model does it."""
        with self.lock:
            stock, self.stock = self.stock, None
        try:
            if stock is None:
                return
            self.check_marker.touch(exist_ok=False)
        except OSError:
            return
        before = self.timer.value
        try:
            self.note(*check(session, stock, names or [output.name for output in stock.get_outputs()], run))
        except Exception as error:  # the program's own run will meet it too, and raise it
            self.note(f"Not checked, since its first run failed: {str(error).strip()}")
        self.timer.value = before


def watch_of(session: InferenceSession) -> Watch | None:
    watch: Watch | None = vars(session).get("_halfk_watch")
    if watch:
        watch.follow_fork()
    return watch


def wrap(owner: type, name: str, wrapper: Method) -> None:
    """The wrapper is called with the original method, and then the call's arguments."""
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *args, **named: wrapper(original, *args, **named)))


# ---- The inputs of each kind of run ----


def fed_run(output_names: Any, input_feed: Any, run_options: Any = None) -> tuple[Any, Run]:
    return output_names, lambda session: list(_run(session, output_names, input_feed, run_options))


def ort_values_run(output_names: Any, input_dict_ort_values: Any, run_options: Any = None) -> tuple[Any, Run]:
    return fed_run(output_names, input_dict_ort_values, run_options)


def bound_run(iobinding: IOBinding, run_options: Any = None) -> tuple[Any, Run]:
    """A binding belongs to one session and cannot be read, so its inputs are bound again."""

    def run(session: InferenceSession) -> list[Any]:
        binding = session.io_binding()
        for method, args, named in vars(iobinding).get("_halfk_inputs", {}).values():
            method(binding, *args, **named)
        for output in session.get_outputs():
            binding.bind_output(output.name)
        _run_with_iobinding(session, binding, run_options)
        return list(binding.copy_outputs_to_cpu())

    return None, run


def remember_input(method: Method, binding: IOBinding, name: str, *args: Any, **named: Any) -> None:
    method(binding, name, *args, **named)
    vars(binding).setdefault("_halfk_inputs", {})[name] = method, (name, *args), named


# ---- Wrappers ----


def timed_run(
    repeat: Callable[..., tuple[Any, Run]] | None,
    method: Method,
    session: InferenceSession,
    *args: Any,
    **named: Any,
) -> Any:
    if not (watch := watch_of(session)):
        return method(session, *args, **named)
    if watch.stock and repeat:  # first, since the run may write over its inputs
        watch.check_once(session, *repeat(*args, **named))
    start = time.perf_counter_ns()
    try:
        return method(session, *args, **named)
    finally:
        watch.count_run(start)


def timed_async_run(
    method: Method, session: InferenceSession, output_names: Any, input_feed: Any, callback: Method,
    user_data: Any, run_options: Any = None,
) -> Any:  # fmt: skip
    if not (watch := watch_of(session)):
        return method(session, output_names, input_feed, callback, user_data, run_options)
    watch.check_once(session, *fed_run(output_names, input_feed, run_options))
    start = time.perf_counter_ns()

    def count_and_call_back(*results: Any) -> None:
        watch.count_run(start)
        callback(*results)

    return method(session, output_names, input_feed, count_and_call_back, user_data, run_options)


def watch_sessions(folder: Path, checks: bool) -> None:
    set_timer = ctypes.CDLL(get_library_path()).halfk_provider_set_timer

    def create(method: Method, session: InferenceSession, *args: Any, **named: Any) -> None:
        _timers.append(timer := ctypes.c_int64())
        set_timer(ctypes.byref(timer))
        try:
            method(session, *args, **named)
        finally:
            set_timer(None)
        session._halfk_watch = Watch(session, folder, timer, checks)

    wrap(InferenceSession, "_create_inference_session", create)
    wrap(InferenceSession, "run", functools.partial(timed_run, fed_run))
    wrap(InferenceSession, "run_with_ort_values", functools.partial(timed_run, ort_values_run))
    wrap(InferenceSession, "run_with_iobinding", functools.partial(timed_run, bound_run))
    wrap(InferenceSession, "run_with_ortvaluevector", functools.partial(timed_run, None))
    wrap(InferenceSession, "run_async", timed_async_run)
    if checks:
        for name in "bind_input", "bind_cpu_input", "bind_ortvalue_input":
            wrap(IOBinding, name, remember_input)
