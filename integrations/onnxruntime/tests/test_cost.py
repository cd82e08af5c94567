"""What makes a model slow or large. No test here reads a clock: they check placement, sharing and memory."""

import json
import threading
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime import RunOptions, quantization

from halfk_onnxruntime.inputs import make_inputs
from harness import (
    AS_A_USER,
    CPU,
    assert_as_stock,
    assert_close,
    load,
    load_stock,
    load_with,
    make_model,
    normal,
    placement_of,
    run_python,
    session_options,
    weights,
)

# ---- What is left to the stock provider ----


def stock_kernels_run(open_session, sizes, folder):
    """By ONNX Runtime's profile, which shows the nodes after its own fusions."""
    settings = session_options(optimise=True)
    settings.enable_profiling, settings.profile_file_prefix = True, str(folder / "profile")
    session = open_session(settings)
    outputs = session.run(None, make_inputs(session, sizes, {}))
    events = [event.get("args", {}) for event in json.loads(Path(session.end_profiling()).read_text())]
    return Counter(event["op_name"] for event in events if event.get("provider") == CPU), outputs


def assert_quantised_kernels_stay(path, sizes, folder, expected):
    alone, stock_outputs = stock_kernels_run(lambda settings: load_stock(path, settings), sizes, folder)
    beside, outputs = stock_kernels_run(lambda settings: load_with(settings, path), sizes, folder)
    quantised = {
        name for name in alone | beside if any(w in name for w in ("Quantize", "QLin", "QG", "Integer"))
    }
    assert expected in quantised
    assert {name: beside[name] for name in quantised} == {name: alone[name] for name in quantised}
    assert_close(outputs, stock_outputs)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.remaining = [inputs]

    def get_next(self):
        return self.remaining.pop() if self.remaining else None


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantised_cnn_keeps_its_integer_kernels(form, tmp_path):
    nodes = """a = Conv<pads = [1, 1, 1, 1]>(x, first)  r = Relu(a)  b = Conv<pads = [1, 1, 1, 1]>(r, second)
        s = Add(r, b)  p = MaxPool<kernel_shape = [2, 2]>(s)  c = Conv(p, second)  g = GlobalAveragePool(c)
        f = Flatten(g)  y = MatMul(f, w)"""
    inputs = {"x": normal(1, 8, 28, 28)}
    constants = {"first": weights(64, 8, 3, 3), "second": weights(64, 64, 3, 3), "w": weights(64, 64)}
    model = make_model(nodes, inputs, constants)
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, plain := tmp_path / "fp32.onnx")
    path = tmp_path / "int8.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(plain, path, weight_type=quantization.QuantType.QUInt8)
    else:
        types = {"activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(plain, path, Samples(inputs), quantization.QuantFormat[form], **types)
    kernel = "ConvInteger" if form == "dynamic" else "QLinearConv"
    assert_quantised_kernels_stay(path, {"x1": 8, "x2": 28, "x3": 28}, tmp_path, kernel)


def test_quantised_transformer_keeps_its_integer_kernels(models, tmp_path):
    path = models / "minilm-int8.onnx"
    assert_quantised_kernels_stay(path, {"sequence_length": 32}, tmp_path, "DynamicQuantizeMatMul")


@pytest.mark.parametrize(
    "call",
    [
        "Cast<to = 1>(flags)", "Cast<to = 1>(i)", "Cast<to = 6>(i)", "Cast<to = 7>(x)", "Exp(x)", "Erf(x)",
        "Pow(x, three)", "Abs(x)", "Sqrt(positive)", "Pow(positive, x)", "Where(flags, x, three)",
        "Add(i, i)", "Mul(i, i)", "Div(i, seven)", "Equal(i, seven)", "Less(x, three)",
    ],
)  # fmt: skip
def test_cheap_operator_on_a_large_tensor_is_not_taken_alone(call):
    x = normal(300, 301)
    inputs = {"x": x, "positive": abs(x) + 0.1, "flags": x > 0, "i": (1e9 * x).astype(np.int64)}
    constants = {"three": 3.0, "seven": 7, "w": weights(301, 64)}
    assert not placement_of(make_model(f"y = {call}", inputs, constants), **AS_A_USER).taken
    beside_a_product = f"y = {call}  f = Cast<to = 1>(y)  y2 = MatMul(f, w)"
    assert_as_stock(make_model(beside_a_product, inputs, constants), inputs)


# ---- Loading large graphs ----


@pytest.mark.large
def test_thousands_of_partitions_load_and_run():
    layers = [f"p{i} = MatMul(v{i}, w)  q{i} = Add(p{i}, v0)  v{i + 1} = Atan(q{i})" for i in range(3000)]
    inputs = {"v0": normal(4, 32)}
    model = make_model("  ".join([*layers, "y = Neg(v3000)"]), inputs, {"w": weights(32, 32, gain=0.5)})
    assert_close(load(model).run(None, inputs), load_stock(model).run(None, inputs))


@pytest.mark.parametrize("source", ["Gather(table, i)", "MatMul(x, table)", "Identity(table)"])
def test_loading_does_not_follow_every_path_through_a_graph(source):
    """There are 12 ** 14 of them, so it would never end."""
    layers = [
        f"c{i} = Concat<axis = 0>({', '.join([f'v{i}'] * 12)})  v{i + 1} = Slice(c{i}, one, five)"
        for i in range(14)
    ]
    inputs = {"i": np.arange(4), "x": normal(4, 64)}
    constants = {"table": weights(64, 64), "one": [1], "five": [5]}
    nodes = "  ".join([f"v0 = {source}", *layers, "s = Add(v14, x)  y = MatMul(s, table)"])
    assert_as_stock(make_model(nodes, inputs, constants), inputs)


# ---- Memory ----


def megabytes(path, provider="halfk", sizes=None):
    """What memory.py measures, in a process of its own."""
    result = run_python(Path(__file__).with_name("memory.py"), path, provider, json.dumps(sizes))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def repeated(call, count, between):
    return "  ".join(f"p{i} = {call.format(f'v{i}')}  v{i + 1} = {between}(p{i})" for i in range(count))


def branches(call, count):
    def branch(side, i):
        return f"{side}_branch = {side}{i}() => ({side}_{i}) {{{side}_{i} = {call.format(f'v{i}')}}}"

    return "  ".join(f"v{i + 1} = If(c)<{branch('then', i)}, {branch('else', i)}>" for i in range(count))


@pytest.mark.large
@pytest.mark.parametrize(
    ("call", "shape", "x"),
    [
        ("MatMul({}, w)", (2048, 2048), (1, 2048)),
        ("Conv<pads = [1, 1]>({}, w)", (1024, 1024, 3), (1, 1024, 4)),
        ("Gather(w, i{})", (65536, 64), (1, 64)),
    ],
    ids=["matrix", "filter", "table"],
)
@pytest.mark.parametrize(
    "layout",
    [partial(repeated, between="Relu"), partial(repeated, between="Atan"), branches],
    ids=["nodes", "partitions", "If"],
)
def test_constant_with_many_readers_is_held_once(layout, call, shape, x, tmp_path):
    inputs = {"v0": normal(*x), "c": np.array(True)} | {f"iv{i}": np.array([i]) for i in range(16)}
    nodes = layout(call, 16)
    if "Gather" in call:  # every row is read by a product, so that taking it pays
        nodes += "  " + "  ".join(f"m{i} = MatMul(v{i + 1}, small)" for i in range(16))
        nodes += f"  y2 = Concat<axis = 0>({', '.join(f'm{i}' for i in range(16))})"
    constants = {"w": (w := weights(*shape)), "small": weights(64, 64)}
    onnx.save(make_model(f"{nodes}  y = Neg(v16)", inputs, constants), tmp_path / "model.onnx")
    assert megabytes(tmp_path / "model.onnx")["held"] < 20 + 2 * w.nbytes / 2**20


@pytest.mark.large
@pytest.mark.parametrize(
    "file", ["optimum-smollm2/model.onnx", "minilm.onnx", "optimum-flan-t5/encoder_model.onnx"]
)
def test_transformer_loads_below_stocks_peak_and_then_holds_three_fifths(models, file):
    stock, halfk = megabytes(models / file, "stock"), megabytes(models / file)
    # A small model's peak comes as ONNX Runtime parses it, so halfk's is stock's and the plugin's own code.
    assert halfk["peak"] < stock["peak"] + (0 if "smollm2" in file else 3)
    assert halfk["held"] <= 0.6 * stock["held"]


@pytest.mark.large
def test_arena_shrinkage_frees_the_buffers(tmp_path):
    nodes = "p = MatMul(x, up)  r = Relu(p)  y = MatMul(r, down)"
    model = make_model(nodes, {"x": normal(1, 16)}, {"up": weights(16, 4096), "down": weights(4096, 16)})
    onnx.save(model, tmp_path / "model.onnx")
    used = megabytes(tmp_path / "model.onnx", sizes={"x0": 16384, "x1": 16})
    assert used["after shrinkage"] < used["held"] + 30  # p alone is 256 MB in fp32


# ---- Runs ----


@pytest.mark.large
def test_terminate_ends_a_run_inside_a_partition():
    """Stock checks between nodes, and here there is only one. Left alone, the run takes many seconds."""
    nodes = repeated("MatMul({}, w)", 2000, "Tanh") + "  y = Neg(v2000)"
    small, large = {"v0": normal(1, 512)}, {"v0": normal(8192, 512)}
    session = load(make_model(nodes, small, {"w": weights(512, 512, gain=1.5)}), pool=1, **AS_A_USER)
    expected = session.run(None, small)
    options = RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(Exception, match="terminate"):
        session.run(None, large, options)
    np.testing.assert_array_equal(session.run(None, small), expected)
