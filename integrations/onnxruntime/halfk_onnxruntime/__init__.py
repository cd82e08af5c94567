"""Runs ONNX models faster on the CPU, with halfk as an execution provider of ONNX Runtime."""

import os
import threading
import weakref
from pathlib import Path
from typing import Any

import onnxruntime

__all__ = ["get_ep_name", "get_library_path", "session"]

_OLDEST_RUNTIME = (1, 24)
_registration = threading.Lock()
_has_provider: "weakref.WeakSet[onnxruntime.SessionOptions]" = weakref.WeakSet()


def get_ep_name() -> str:
    """The provider's name, as sessions and devices report it."""
    return "HalfkExecutionProvider"


def get_library_path() -> str:
    """The plugin, for `onnxruntime.register_execution_provider_library` or its counterpart in C."""
    return str(Path(__file__).with_name("libhalfk_provider.so"))


def session(
    path: str | bytes | os.PathLike[str],
    sess_options: onnxruntime.SessionOptions | None = None,
    **provider_options: str | int,
) -> onnxruntime.InferenceSession:
    """Loads a model, from a file or from its bytes. What halfk does not take runs on the CPU provider.

    The provider's options are `precision` (normwise, accurate, strict or fast), `fp32_as_fp16` and `take_all`
    (0 or 1), and `threads`, the most that it uses of the session's pool. The provider is added to
    `sess_options`, which may serve further calls.
    """
    _register()
    options = sess_options or onnxruntime.SessionOptions()
    _add_provider(options, _settings(options, provider_options))
    try:
        # With the fallback, a wrong option would give a session without halfk instead of an error.
        return onnxruntime.InferenceSession(path, options, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors have no narrower class in common
        if "halfk:Gemm" in str(error):
            raise ValueError("the model has halfk.Gemm nodes: run halfk-upgrade OLD.onnx NEW.onnx") from error
        raise


def _devices(provider: str) -> list[Any]:
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider][:1]


def _register() -> None:
    version = onnxruntime.__version__
    if tuple(int(part) for part in version.split(".")[:2]) < _OLDEST_RUNTIME:
        raise RuntimeError(f"halfk needs ONNX Runtime 1.24 or later, but this is {version}")
    with _registration:
        if not _devices(get_ep_name()):
            onnxruntime.register_execution_provider_library(get_ep_name(), get_library_path())


def _settings(options: onnxruntime.SessionOptions, given: dict[str, str | int]) -> dict[str, str]:
    """Every option gets a value, which replaces any that an earlier call left in the session's options."""
    defaults = {
        "precision": "normwise",
        "fp32_as_fp16": 0,
        "threads": options.intra_op_num_threads,
        "take_all": 0,
    }
    for name in given.keys() - defaults.keys():
        raise ValueError(f'halfk has no option "{name}": the options are {", ".join(defaults)}')
    settings = defaults | given
    return {name: str(int(value) if isinstance(value, bool) else value) for name, value in settings.items()}


def _may_fall_back(options: onnxruntime.SessionOptions) -> bool:
    try:
        return bool(options.get_session_config_entry("session.disable_cpu_ep_fallback") != "1")
    except RuntimeError:  # it is not set
        return True


def _add_provider(options: onnxruntime.SessionOptions, settings: dict[str, str]) -> None:
    """The options may have served an earlier call, and a provider can be added to them only once."""
    for name, value in settings.items():
        options.add_session_config_entry(f"ep.{get_ep_name().lower()}.{name}", value)
    if options not in _has_provider:
        options.add_provider_for_devices(_devices(get_ep_name()), {})
        if _may_fall_back(options):  # unless it is named, the CPU provider takes nodes with a warning
            options.add_provider_for_devices(_devices("CPUExecutionProvider"), {})
        _has_provider.add(options)
