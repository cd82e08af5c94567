"""Registers the provider with ONNX Runtime, and makes a session that has it."""

import os
import sys
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime
from onnxruntime import InferenceSession, SessionOptions

HALFK, CPU = "HalfkExecutionProvider", "CPUExecutionProvider"
OLDEST_RUNTIME = (1, 24)
DEFAULTS: dict[str, str | int] = {"precision": "normwise", "fp32_as_fp16": 0, "threads": 0, "take_all": 0}

# y = Identity(x), for a session that loads at once.
TINY_MODEL = (
    b'\x08\x08:/\n\x10\n\x01x\x12\x01y"\x08Identity\x12\x01tZ\x0b\n\x01x\x12\x06\n\x04\x08\x01\x12\x00'
    b"b\x0b\n\x01y\x12\x06\n\x04\x08\x01\x12\x00B\x02\x10\x12"
)

_registration = threading.Lock()
_has_provider: "weakref.WeakSet[SessionOptions]" = weakref.WeakSet()


class StockSession(InferenceSession):  # type: ignore[misc]
    """A session that `enable` leaves as it is asked for."""

    _create_inference_session = InferenceSession._create_inference_session


def get_ep_name() -> str:
    """The provider's name, as sessions and devices report it."""
    return HALFK


def get_library_path() -> str:
    """The plugin, for `onnxruntime.register_execution_provider_library` or its counterpart in C."""
    suffix = "dll" if sys.platform == "win32" else "so"
    return str(Path(__file__).with_name(f"libhalfk_provider.{suffix}"))


def session(
    path: str | bytes | os.PathLike[str],
    sess_options: SessionOptions | None = None,
    **provider_options: str | int,
) -> InferenceSession:
    """Loads a model, from a file or from its bytes. What halfk does not take runs on the CPU provider.

    The provider's options are `precision` (normwise, accurate, strict or fast), `fp32_as_fp16` and `take_all`
    (0 or 1), and `threads`, the most that it uses of the session's pool. The provider is added to
    `sess_options`, which may serve further calls. If they have an `optimized_model_filepath`, the file gets
    the model as the CPU provider optimises it.
    """
    register()
    options = sess_options or SessionOptions()
    settings = settings_for(options, provider_options)
    saved_model = options.optimized_model_filepath
    try:
        if saved_model:  # ONNX Runtime cannot save nodes that a provider has compiled
            StockSession(
                path, copy_of(options) if options.has_providers() else options, enable_fallback=False
            )
            options.optimized_model_filepath = ""
        add_provider(options, settings)
        # With the fallback, a wrong option would give a session without halfk instead of an error.
        return InferenceSession(path, options, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors have no narrower class in common
        if "halfk:Gemm" in str(error):
            raise ValueError("the model has halfk.Gemm nodes: run halfk-upgrade OLD.onnx NEW.onnx") from error
        raise
    finally:
        if saved_model:
            options.optimized_model_filepath = saved_model


def register() -> None:
    version = onnxruntime.__version__
    if tuple(int(part) for part in version.split(".")[:2]) < OLDEST_RUNTIME:
        raise RuntimeError(f"halfk needs ONNX Runtime 1.24 or later, but this is {version}")
    with _registration:
        if not _devices(HALFK):  # under a name of its own, since the program may yet register it too
            onnxruntime.register_execution_provider_library(__name__, get_library_path())


def settings_for(options: SessionOptions, given: Mapping[str, str | int]) -> dict[str, str]:
    """Every option gets a value, which replaces any that an earlier call left in the session's options."""
    for name in given.keys() - DEFAULTS.keys():
        raise ValueError(f'halfk has no option "{name}": the options are {", ".join(DEFAULTS)}')
    settings = {**DEFAULTS, "threads": options.intra_op_num_threads, **given}
    return {name: str(int(value) if isinstance(value, bool) else value) for name, value in settings.items()}


def add_provider(options: SessionOptions, settings: dict[str, str]) -> None:
    """The options may have served an earlier call. ONNX Runtime warns of an entry that is set again, and
    refuses a provider that is added again."""
    for name, value in settings.items():
        if _entry(options, key := f"ep.{HALFK.lower()}.{name}") != value:
            options.add_session_config_entry(key, value)
    if options not in _has_provider:
        options.add_provider_for_devices(_devices(HALFK), {})
        # Unless it is named, the CPU provider takes nodes with a warning.
        if _entry(options, "session.disable_cpu_ep_fallback") != "1":
            options.add_provider_for_devices(_devices(CPU), {})
        _has_provider.add(options)


def copy_of(options: SessionOptions) -> SessionOptions:
    """Only a session can copy them, and it leaves out their providers and custom operators."""
    profiles, options.enable_profiling = options.enable_profiling, False  # or it would write a profile
    try:
        copy = onnxruntime.capi._pybind_state.InferenceSession(
            options, TINY_MODEL, False, False
        ).session_options
    finally:
        options.enable_profiling = profiles
    copy.enable_profiling = profiles
    return copy


def _devices(provider: str) -> list[Any]:
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider][:1]


def _entry(options: SessionOptions, key: str) -> str | None:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:  # it is not set
        return None
