"""Builds small models, runs them through the provider, and compares them with the CPU provider's fp32."""

import ctypes
import itertools
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto, helper, numpy_helper

import halfk_onnxruntime
from halfk_onnxruntime.inputs import make_inputs
from halfk_onnxruntime.placement import Placement, captured_log, read_placement

Arrays = dict[str, NDArray[Any]]
VERBOSE, FATAL = 0, 4
CPU = "CPUExecutionProvider"
AS_A_USER = {"optimise": True, "take_all": False}
BOTH_WAYS = AS_A_USER, {"optimise": False, "take_all": True}


def normal(*shape: int, scale: float = 1) -> NDArray[np.float32]:
    """Seeded by the shape and the count of calls in this test, and exact in fp16."""
    normal.calls += 1
    values = scale * np.random.default_rng([normal.calls, *shape]).standard_normal(shape)
    return np.asarray(values).astype(np.float16).astype(np.float32)


normal.calls = 0


def as_array(value: Any, floats: type = np.float32) -> NDArray[Any]:
    """Floats become the model's type, but fp16 stays, so that an fp32 model can have some."""
    array = np.asarray(value)
    with np.errstate(over="ignore"):
        return array.astype(floats) if array.dtype in (np.float32, np.float64) else array


def weights(*shape: int, gain: float = 1) -> NDArray[np.float32]:
    """A matrix or a filter that multiplies the size of its input by about `gain`."""
    terms = shape[0] if len(shape) == 2 else np.prod(shape[1:])
    return normal(*shape, scale=terms**-0.5) * np.float32(gain)


def make_model(
    nodes: str, inputs: Arrays, constants: Arrays, opset: int = 18, floats: type = np.float32
) -> ModelProto:
    """From nodes in ONNX's text form. The outputs are y, y2 and so on, and all input sizes are variable."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} test() => () {{ {nodes} }}")
    graph = model.graph
    for name, value in inputs.items():
        array = as_array(value, floats)
        dims = [f"{name}{axis}" for axis in range(array.ndim)]
        graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), dims)
        )
    used = set(re.findall(r"\w+", nodes))
    graph.initializer.extend(
        numpy_helper.from_array(as_array(v, floats), k) for k, v in constants.items() if k in used
    )
    for name in sorted(name for node in graph.node for name in node.output if re.fullmatch(r"y\d?", name)):
        graph.output.add().name = name
    return model


def session_options(threads: int = 2, log: int = FATAL, optimise: bool = False) -> Any:
    """ONNX Runtime's own rewrites are off unless asked for, so the provider sees the nodes as written."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = log
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimise:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return settings


def source(model: ModelProto | Path) -> bytes | Path:
    return model if isinstance(model, Path) else model.SerializeToString()


def load_with(settings: Any, model: ModelProto | Path, **options: Any) -> Any:
    return halfk_onnxruntime.session(source(model), settings, **options)


def load(
    model: ModelProto | Path, pool: int = 2, log: int = FATAL, optimise: bool = False, **options: Any
) -> Any:
    """halfk takes all that it can unless told otherwise, since a test's model may be too small to pay."""
    return load_with(session_options(pool, log, optimise), model, **{"take_all": True} | options)


def load_stock(model: ModelProto | Path, settings: Any = None) -> Any:
    return onnxruntime.InferenceSession(source(model), settings or session_options(1), [CPU])


def run_stock(model: ModelProto, inputs: Arrays) -> list[Any]:
    stock = load_stock(model)
    return stock.run(None, make_inputs(stock, {}, inputs))


@dataclass
class Outcome:
    outputs: list[Any]
    placement: Placement
    unfused: list[str]  # the groups whose parts ran instead

    def assert_steps(self, steps: str, aside: str = "") -> None:
        """That halfk took exactly these steps and any of those `aside`, left nothing, and unfused nothing."""
        taken = {step: count for step, count in self.placement.taken.items() if step not in aside.split()}
        assert (taken, self.placement.left, self.unfused) == (Counter(steps.split()), {}, [])


def run_halfk(model: ModelProto | Path, inputs: Arrays, **options: Any) -> Outcome:
    with captured_log() as log:
        outputs = load(model, log=VERBOSE, **options).run(None, inputs)
    return Outcome(outputs, read_placement(log), re.findall(r"halfk ran (\S+)", "\n".join(log)))


def placement_of(model: ModelProto | Path, **options: Any) -> Placement:
    with captured_log() as log:
        load(model, log=VERBOSE, **options)
    return read_placement(log)


def run_both_ways(model: ModelProto, *feeds: Arrays) -> Iterator[tuple[list[Any], list[Any]]]:
    """halfk's outputs and stock's for each feed in turn: as a user would load it, and with all taken."""
    for way in BOTH_WAYS:
        halfk, stock = load(model, **way), load_stock(model, session_options(1, optimise=way["optimise"]))
        for feed in feeds:
            inputs = make_inputs(stock, {}, feed)
            yield halfk.run(None, inputs), stock.run(None, inputs)


def assert_as_stock(model: ModelProto, *feeds: Arrays, tolerance: float = 4e-3, finite: bool = True) -> None:
    for actual, expected in run_both_ways(model, *feeds):
        assert not finite or all(np.isfinite(output).all() for output in expected), "stock must be right"
        assert_close(actual, expected, tolerance)


def run_python(*arguments: Any) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


def assert_close(actual: list[Any], expected: list[Any], tolerance: float = 4e-3) -> None:
    """Floats may differ by a few roundings to fp16 of the element or of a typical one."""
    for got, wanted in zip(actual, expected, strict=True):
        assert got.shape == wanted.shape
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted, strict=True)
            continue
        finite = wanted[np.isfinite(wanted)].astype(np.float64)
        typical = np.sqrt(np.mean(finite**2)) if finite.size else 0
        np.testing.assert_allclose(got.astype(np.float64), wanted, rtol=tolerance, atol=tolerance * typical)


def check(
    nodes: str,
    inputs: Arrays,
    constants: Arrays | None = None,
    opset: int = 18,
    floats: type = np.float32,
    **options: Any,
) -> Outcome:
    """Runs the nodes as an fp32 model or an fp16 one, and checks the results."""
    expected = run_stock(make_model(nodes, inputs, constants or {}, opset), inputs)
    model = make_model(nodes, inputs, constants or {}, opset, floats)
    feed = {name: as_array(value, floats) for name, value in inputs.items()}
    outcome = run_halfk(model, feed, **options)
    assert_close(outcome.outputs, expected)
    return outcome


def operator_table() -> set[str]:
    name_at = ctypes.CDLL(halfk_onnxruntime.get_library_path()).halfk_provider_operator
    name_at.restype, name_at.argtypes = ctypes.c_char_p, [ctypes.c_size_t]
    return {name.decode() for name in itertools.takewhile(bool, map(name_at, itertools.count()))}
