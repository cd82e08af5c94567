"""ONNX's own node tests, for every standard operator that the provider takes."""

import functools
import importlib
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node as node_cases

from harness import assert_close, load, placement_of, run_halfk

SOURCES = Path(__file__).parent.parent / "src" / "operators"
OPERATORS = {
    name for file in SOURCES.glob("*.c") for name in re.findall(r'^    \{"(\w+)",', file.read_text(), re.M)
}
STANDARD = sorted(name for name in OPERATORS if onnx.defs.has(name))
MODULES = {
    "BatchNormalization": "batch_normalization batchnorm",
    "InstanceNormalization": "instance_normalization instancenorm",
}

# The cases on floats that must be left, by a part of their names. All others must be taken.
LEFT = re.compile(
    "_3d_(default|dilations)|argmax|training_mode|test_(min|max|sum)_(example|one_input)|"
    "qk_matmul|nonpad|padded_kv|local_window(?!_default)|bidirectional_window|ext_cache|"
    "_ceil_.*same|same_.*_ceil|convtranspose_(3d|autopad|dilations|kernel_shape|output_shape)|"
    "resize.*(cubic|antialias|tf_crop|_symmetric|not_larger|not_smaller)"
)
# These give booleans or integers, so are taken only beside fp16 work. test_operators.py runs them there.
BOOKKEEPING = {"Equal", "IsNaN", "Mod", "Shape"}


@functools.cache
def all_cases():
    """Importing a module makes its cases. All the modules together would take a minute."""
    wanted = {name for operator in STANDARD for name in MODULES.get(operator, operator.lower()).split()}
    for file in Path(node_cases.__file__).parent.glob("*.py"):
        if file.stem in wanted or file.stem.replace("_", "") in wanted:
            with np.errstate(all="ignore"):
                importlib.import_module(f"{node_cases.__name__}.{file.stem}")
    return [case for case in node_cases._NodeTestCases if "expanded" not in case.name]


def plain(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def float_cases(operator):
    floats = (TensorProto.FLOAT, TensorProto.FLOAT16)
    handled = (*floats, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL)
    for case in all_cases():
        graph = case.model.graph
        types = [value.type.tensor_type.elem_type for value in (*graph.output, *graph.input)]
        if (
            [node.op_type for node in graph.node] == [operator]
            and types[0] in floats
            and all(t in handled for t in types)
        ):
            yield case


def loadable(case):
    """The case's model, at the oldest opset with the same operator, or None if this runtime lacks that."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = min(model.ir_version, 11)
    opset, operator = model.opset_import[0], model.graph.node[0].op_type
    if operator == "LayerNormalization":  # every case asks for statistics, which no model does
        del model.graph.node[0].output[1:], model.graph.output[1:]
    if operator == "ConvTranspose":  # and every model's weights are constant
        for declared, weights in zip(model.graph.input[1:], case.data_sets[0][0][1:], strict=True):
            model.graph.initializer.append(numpy_helper.from_array(plain(weights), declared.name))
        del model.graph.input[1:]
    while onnx.defs.has(operator, opset.version):
        opset.version = onnx.defs.get_schema(operator, opset.version).since_version
        try:
            load(model, fp32_as_fp16=1)
            return model
        except Exception as error:
            assert "halfk" not in str(error)
            if "pset" not in str(error) or opset.version <= 23:
                return None
            opset.version -= 1
    return None


@pytest.mark.parametrize("operator", sorted(set(STANDARD) - BOOKKEEPING))
def test_operator(operator):
    taken = 0
    for case in float_cases(operator):
        if not (model := loadable(case)):
            continue
        print(case.name)
        inputs, expected = ([plain(value) for value in values] for values in case.data_sets[0])
        feed = {declared.name: value for declared, value in zip(model.graph.input, inputs, strict=False)}
        if LEFT.search(case.name):
            assert operator not in placement_of(model, fp32_as_fp16=1).taken
            continue
        outcome = run_halfk(model, feed, fp32_as_fp16=1)
        outcome.assert_steps(operator)
        assert_close(outcome.outputs, expected[: len(outcome.outputs)])
        taken += 1
    assert taken > 0
