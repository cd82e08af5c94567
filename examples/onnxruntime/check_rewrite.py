"""Checks on small models that the rewrite fuses what it should, and that the results match stock's."""

import argparse
import re
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, helper, numpy_helper

from engine import Inputs, load
from graph import operator
from rewrite import rewrite

M, K, N = 37, 72, 50
SHAPES = {
    "inputs": {"a": (M, K), "at": (K, M), "a1": (K,), "a3": (2, M, K), "a0": (0, K), "r": (M, N), "v": (N,)},
    "weights": {"w": (K, N), "wt": (N, K), "sq": (K, K), "b": (N,), "row": (1, N), "col": (M, 1)},
}
SCALARS = {"half": 0.5, "one": 1, "two": 2, "root2": 2**0.5}

BIASED = "p = MatMul(a, w)  x = Add(b, p)"
ONE_PLUS_ERF = f"{BIASED}  d = Div(x, root2)  e = Erf(d)  f = Add(e, one)"
# Each model's nodes, whose outputs are the values that start with y, and the standard nodes that must remain.
CASES = {
    "y = MatMul(a1, w)": "",
    "y = MatMul(a0, w)": "",
    "p = MatMul(a3, w)  y = Add(p, b)": "",
    "y = Gemm(a, w)": "",
    "y = Gemm<transB = 1>(a, wt, b)": "",
    "x = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = -2.0>(at, wt, row)  y = Relu(x)": "",
    "y = Gemm<transA = 1, beta = 3.0>(at, w, two)": "",
    "y = Gemm<beta = 0.0>(a, w, r)": "",
    "y = Gemm<beta = 0.5>(a, w, r)": "Mul",
    "y = Gemm(a, w, col)": "Add",
    # Activations
    **{f"{BIASED}  y = {name}(x)": "" for name in ("Relu", "Tanh", "Sigmoid", "HardSwish", "Gelu")},
    **{f"{BIASED}  y = {name}(x)": "" for name in ("LeakyRelu", "LeakyRelu<alpha = 0.3>")},
    **{f"{BIASED}  y = {name}(x)": "" for name in ("HardSigmoid", "HardSigmoid<alpha = 0.1, beta = 0.3>")},
    f"{BIASED}  y = Clip(x, half, two)": "",
    f"{BIASED}  y = Clip(x, , two)": "",
    f"{BIASED}  s = Sigmoid(x)  y = Mul(s, x)": "",
    f"{ONE_PLUS_ERF}  g = Mul(x, f)  y = Mul(g, half)": "",
    f"{ONE_PLUS_ERF}  g = Mul(f, half)  y = Mul(x, g)": "",
    f"{ONE_PLUS_ERF}  g = Mul(x, half)  y = Mul(g, f)": "",
    # Near misses
    f"{ONE_PLUS_ERF}  g = Mul(x, f)  y = Mul(g, two)": "Div Erf Add Mul Mul",
    f'{BIASED}  y = Gelu<approximate = "tanh">(x)': "Gelu",
    f"{BIASED}  y = Clip(x, two, half)": "Clip",
    "p = MatMul(a1, w)  y = Add(p, row)": "Add",
    "p = MatMul(a, w)  y = Add(p, p)": "Add",
    "y = MatMul(a, at)  y2 = MatMul(a, w)": "MatMul",
    "y = MatMul(a, huge)  y2 = MatMul(a, w)": "MatMul",
    "y = MatMul(a, tiny)  y2 = MatMul(a, w)": "MatMul",
    "y = MatMul(a, tiny_column)  y2 = Gemm<transB = 1>(r, tiny_column)": "MatMul",
    # Residuals
    f"{BIASED}  late = Neg(r)  s = Add(late, x)  y = Relu(s)": "Neg",
    f"{BIASED}  q = Gemm<transB = 1>(a, wt)  s = Add(x, q)  y = Tanh(s)": "",
    # Shared weights
    "y = MatMul(a, sq)  y2 = Gemm<transB = 1>(a, sq)  y3 = Neg(sq)": "Neg",
    # Steps that something else needs
    "y = MatMul(a, w)  y2 = Add(y, b)": "Add",
    "p = MatMul(a, w)  y = Add(p, b)  y2 = Relu(y)": "Relu",
    f"{BIASED}  y = Sigmoid(x)  y2 = Mul(x, y)": "Sigmoid Mul",
    f"{BIASED}  y = Relu(x)  y2 = Neg(x)": "Relu Neg",
    f"""{BIASED}  y = Relu(x)  c = Less(one, two)  y2 = If(c)<then_branch = t() => (float[] u) {{u = Neg(x)}},
        else_branch = e() => (float[] z) {{z = Abs(x)}}>""": "Relu Less If",
}


def random_values(shapes: dict[str, tuple[int, ...]], seed: int) -> Inputs:
    """Sixteenths, which fp16 holds exactly, so that the tolerance can be tight."""
    generator = np.random.default_rng(seed)
    return {
        name: (generator.integers(-16, 17, shape) / 16).astype(np.float32) for name, shape in shapes.items()
    }


INPUTS = random_values(SHAPES["inputs"], seed=1)
CONSTANTS = random_values(SHAPES["weights"], seed=2) | {
    k: np.array(v, np.float32) for k, v in SCALARS.items()
}
CONSTANTS["huge"] = CONSTANTS["w"] * 2**17
CONSTANTS["tiny"] = CONSTANTS["w"] * np.float32(1e-8)
CONSTANTS["tiny_column"] = np.hstack([CONSTANTS["w"][:, 1:], CONSTANTS["tiny"][:, :1]])


def make_model(nodes: str, opset: int = 20) -> ModelProto:
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}]> test() => () {{ {nodes} }}'
    )
    graph = model.graph
    for name, value in INPUTS.items():
        graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, value.shape))
    for name in re.findall(r"\b(y\d?) =", nodes):
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in CONSTANTS.items())
    return model


def check(nodes: str, remaining: str, operators: Path) -> None:
    original = make_model(nodes)
    rewritten = rewrite(original, fuse_residuals=True)
    np.testing.assert_equal(" ".join(operator(n) for n in rewritten.graph.node if not n.domain), remaining)
    halves = [t.raw_data for t in rewritten.graph.initializer if t.data_type == TensorProto.FLOAT16]
    np.testing.assert_equal(len(halves), len(set(halves)), "shared weights were copied")
    outputs = zip(load(rewritten, 2, operators)(INPUTS), load(original, 2)(INPUTS), strict=True)
    for actual, expected in outputs:
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)


def check_broadcast_residual(operators: Path) -> None:
    """By default it is left alone. If it is fused all the same, it is refused, not misread."""
    model = make_model("p = MatMul(a, w)  y = Add(p, v)")
    np.testing.assert_allclose(load(rewrite(model), 2, operators)(INPUTS)[0], load(model, 2)(INPUTS)[0])
    with np.testing.assert_raises_regex(Exception, "the residual must have the output's shape"):
        load(rewrite(model, fuse_residuals=True), 2, operators)(INPUTS)


def check_ir_3(operators: Path) -> None:
    model = make_model(f"{BIASED}  y = Relu(x)", opset=8)
    model.ir_version = 3
    for tensor in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    rewritten = rewrite(model)
    np.testing.assert_equal([operator(node) for node in rewritten.graph.node], ["halfk.Gemm"])
    actual, expected = load(rewritten, 2, operators)(INPUTS)[0], load(model, 2)(INPUTS)[0]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def check_clip_defaults(operators: Path) -> None:
    """A missing bound is fp32's largest number, so an infinity does not pass it."""
    inputs = INPUTS | {"r": np.where(INPUTS["r"] > 0, np.inf, -np.inf).astype(np.float32)}
    for opset, clip in (10, "Clip<min = 0.5>(x)"), (10, "Clip<max = 0.5>(x)"), (13, "Clip(x, half)"):
        model = make_model(f"p = MatMul(a, w)  x = Add(p, r)  y = {clip}", opset)
        rewritten = rewrite(model, fuse_residuals=True)
        np.testing.assert_equal(len(rewritten.graph.node), 1)
        np.testing.assert_equal(load(rewritten, 2, operators)(inputs), load(model, 2)(inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", type=Path, help="libhalfk_ops.so")
    operators = parser.parse_args().operators
    for nodes, remaining in CASES.items():
        try:
            check(nodes, remaining, operators)
        except AssertionError as error:
            sys.exit(f"FAILED: {nodes}\n{error}")
    check_broadcast_residual(operators)
    check_ir_3(operators)
    check_clip_defaults(operators)
    print(f"All {len(CASES) + 3} checks on small models agree with stock ONNX Runtime.")


if __name__ == "__main__":
    main()
