"""Drives ONNX Runtime: loads models, makes the fp16 baseline, and times runs."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto
from onnxruntime.transformers.float16 import convert_float_to_float16

Inputs: TypeAlias = dict[str, NDArray[Any]]
Runner: TypeAlias = Callable[[Inputs], list[NDArray[Any]]]


def load(model: ModelProto, threads: int, operators: Path | None = None) -> Runner:
    """With every graph optimisation on, which is the default. `operators` is libhalfk_ops.so."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors still arrive, as exceptions
    # Workers spin during a run, as usual, but not after it, when they would take cores from the next model.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if operators:
        options.register_custom_ops_library(str(operators))
        options.add_session_config_entry("halfk.threads", str(threads))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def stock_fp16_copy(model: ModelProto) -> ModelProto:
    """Converted after ONNX Runtime's fusions: converted before, it misses them, or even fails to load."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = f"{directory}/fused.onnx"
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        fused = onnx.load(options.optimized_model_filepath)
    half: ModelProto = convert_float_to_float16(fused, keep_io_types=True)
    return half


def median_seconds(runners: list[Runner], inputs: Inputs, rounds: int = 12, burst: int = 5) -> list[float]:
    """The models take turns, so that a change in the machine's speed falls on all of them."""
    samples: list[list[float]] = [[] for _ in runners]
    for _ in range(rounds):
        for run, seconds in zip(runners, samples, strict=True):
            run(inputs)  # refills the caches after the others' turns
            for _ in range(burst):
                start = time.perf_counter()
                run(inputs)
                seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in samples]
