"""Builds small models, runs them through the provider, and compares them with the CPU provider's fp32."""

import re
from collections import Counter
from dataclasses import dataclass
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


def normal(*shape: int, scale: float = 1) -> NDArray[np.float32]:
    """Seeded by the shape and the count of calls in this test, and exact in fp16."""
    normal.calls += 1
    values = scale * np.random.default_rng([normal.calls, *shape]).standard_normal(shape)
    return np.asarray(values).astype(np.float16).astype(np.float32)


normal.calls = 0


def as_array(value: Any, floats: type = np.float32) -> NDArray[Any]:
    array = np.asarray(value)
    with np.errstate(over="ignore"):
        return array.astype(floats) if array.dtype.kind == "f" else array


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


def load(
    model: ModelProto, threads: int = 2, log: int = FATAL, optimise: bool = False, **options: Any
) -> Any:
    """ONNX Runtime's own rewrites are off unless asked for, so the provider sees the nodes as written."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = log
    if not optimise:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return halfk_onnxruntime.session(model.SerializeToString(), settings, **options)


def run_stock(model: ModelProto, inputs: Arrays) -> list[Any]:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.log_severity_level = FATAL
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    stock = onnxruntime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])
    return stock.run(None, make_inputs(stock, {}, inputs))


@dataclass
class Outcome:
    outputs: list[Any]
    placement: Placement
    unfused: list[str]  # the groups whose parts ran instead

    def assert_steps(self, steps: str) -> None:
        """That halfk took exactly these steps, left nothing, and ran each group as one."""
        assert (self.placement.taken, self.placement.left, self.unfused) == (Counter(steps.split()), {}, [])


def run_halfk(model: ModelProto, inputs: Arrays, **options: Any) -> Outcome:
    with captured_log() as log:
        outputs = load(model, log=VERBOSE, **options).run(None, inputs)
    return Outcome(outputs, read_placement(log), re.findall(r"halfk ran (\S+)", "\n".join(log)))


def placement_of(model: ModelProto, **options: Any) -> Placement:
    with captured_log() as log:
        load(model, log=VERBOSE, **options)
    return read_placement(log)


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
    """Runs the nodes as an fp32 model with fp32_as_fp16, or an fp16 one without, and checks the results."""
    expected = run_stock(make_model(nodes, inputs, constants or {}, opset), inputs)
    model = make_model(nodes, inputs, constants or {}, opset, floats)
    feed = {name: as_array(value, floats) for name, value in inputs.items()}
    outcome = run_halfk(model, feed, fp32_as_fp16=floats is np.float32, **options)
    assert_close(outcome.outputs, expected)
    return outcome
