"""ONNX's classic CNNs, with random weights."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from halfk_onnxruntime.compare import relative_error
from harness import AS_A_USER, normal, run_halfk, run_stock


def with_random_weights(model):
    """ONNX ships these models with a ConstantOfShape for each weight. The final softmax is dropped."""
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = constants[node.input[0]].tolist()
        weights = (
            normal(*shape, scale=np.prod(shape[1:]) ** -0.5)
            if len(shape) > 1
            else 0.5 + abs(normal(*shape, scale=0.2))
        )
        constants[node.output[0]] = weights
        graph.node.remove(node)
    graph.ClearField("initializer")
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    (image,) = (value for value in graph.input if value.name not in constants)
    graph.ClearField("input")
    graph.input.append(image)
    if graph.node[-1].op_type == "Softmax":
        graph.node[-1].op_type = "Identity"
    model.ir_version = 4
    return model


@pytest.mark.large
@pytest.mark.parametrize("name", ["resnet50", "shufflenet", "densenet121", "inception_v2", "squeezenet"])
def test_cnn(name):
    model = with_random_weights(
        onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    )
    inputs = {model.graph.input[0].name: normal(1, 3, 224, 224)}
    outcome = run_halfk(model, inputs, **AS_A_USER)
    assert (outcome.placement.partitions, outcome.placement.left) == (1, {})
    assert relative_error(outcome.outputs, run_stock(model, inputs)) < 2e-3
