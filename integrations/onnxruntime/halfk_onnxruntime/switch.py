"""Gives halfk to the sessions that other code makes.

`InferenceSession` makes its native session in one method, for its constructor, for `set_providers` and for
its fallbacks. Replacing that method reaches subclasses, and names that were imported earlier.
"""

import logging
from typing import Any

import onnxruntime
from onnxruntime import InferenceSession, SessionOptions
from onnxruntime.capi.onnxruntime_inference_collection import check_and_normalize_provider_args

from .provider import CPU, HALFK, TINY_MODEL, StockSession, add_provider, copy_of, register, settings_for

# Azure's provider runs no nodes, but is in the list that `get_available_providers` gives to programs.
ON_THE_CPU = {HALFK, CPU, "AzureExecutionProvider"}

Providers = dict[str, dict[str, str]]  # their options, in order of precedence

log = logging.getLogger("halfk")
_create_as_asked = StockSession._create_inference_session
_options: dict[str, str | int] | None = None  # while halfk is on


def enable(**options: str | int) -> None:
    """From now on, every `InferenceSession` of this process that would run on the CPU gets halfk.

    The options are those of `session`, and replace an earlier call's. A session that halfk cannot serve runs
    as it would have, and the logger `halfk` says why.
    """
    global _options
    register()
    trial = SessionOptions()
    trial.intra_op_num_threads = 1
    add_provider(trial, settings_for(trial, options))
    StockSession(TINY_MODEL, trial, enable_fallback=False)  # fails on a wrong value
    _options = options
    if InferenceSession._create_inference_session is _create_as_asked:
        InferenceSession._create_inference_session = _create


def disable() -> None:
    """Later sessions are made as they are asked for. Those that have halfk keep it."""
    global _options
    _options = None


def name_of(session: InferenceSession) -> str:
    return str(session._model_path or f"a model of {len(session._model_bytes):,} bytes")


def why_without_halfk(session: InferenceSession) -> str:
    return getattr(session, "_why_without_halfk", "halfk was disabled")


def _create(
    session: InferenceSession, providers: Any, provider_options: Any, *more: Any, **named: Any
) -> None:
    def create(options: SessionOptions | None, providers: Any, provider_options: Any) -> None:
        session._sess_options = options
        _create_as_asked(session, providers, provider_options, *more, **named)

    halfk_options, given = _options, session._sess_options
    if halfk_options is None or not isinstance(given, SessionOptions | None):
        return create(given, providers, provider_options)
    available = onnxruntime.get_available_providers()
    try:
        asked = _normalise(providers, provider_options, available)
    except (ValueError, TypeError):  # ONNX Runtime has its own way with these
        return create(given, providers, provider_options)

    # Only trying a provider shows whether its hardware is there. One that is not built in is passed over.
    absent = set(onnxruntime.get_all_providers()).difference(available)
    are_in_options = not asked and given is not None and given.has_providers()
    if are_in_options or asked.keys() - ON_THE_CPU - absent:
        create(given, providers, provider_options)
        if session._providers[0] == HALFK:
            return None
        if others := [name for name in session._providers if name not in ON_THE_CPU]:
            return _note(session, logging.INFO, f"it has {others[0]}")

    options = given or SessionOptions()
    if options.optimized_model_filepath:
        refusal = "its options have an optimized_model_filepath, and halfk's nodes cannot be saved"
    else:
        try:
            settings = settings_for(options, halfk_options | asked.pop(HALFK, {}))
            if HALFK in available and not are_in_options:
                return create(given, _halfk_before(asked, settings), None)
            options = copy_of(options)  # ONNX Runtime 1.24 does not know a plugin by its name
            add_provider(options, settings)
            return create(options, None, None)
        except Exception as error:  # ONNX Runtime's errors have no narrower class in common
            refusal = f"it did not load with halfk: {str(error).strip()}"
    create(
        given, _on_the_cpu(asked) or [CPU], None
    )  # a fault of the model's is raised here, as without halfk
    return _note(session, logging.WARNING, refusal)


def _normalise(providers: Any, provider_options: Any, available: list[str]) -> Providers:
    names, options = check_and_normalize_provider_args(providers, provider_options, [*available, HALFK])
    return dict(zip(names, options, strict=True))


def _on_the_cpu(asked: Providers) -> list[tuple[str, dict[str, str]]]:
    return [(name, options) for name, options in asked.items() if name in ON_THE_CPU - {HALFK}]


def _halfk_before(asked: Providers, settings: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
    """Unless it is named, the CPU provider takes nodes with a warning."""
    return [(HALFK, settings), *_on_the_cpu(asked | {CPU: asked.get(CPU, {})})]


def _note(session: InferenceSession, level: int, reason: str) -> None:
    session._why_without_halfk = reason
    log.log(level, "halfk is not used for %s, since %s", name_of(session), reason)
