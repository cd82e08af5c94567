"""How images pass between convolutions: folded scales, Concats written in place, and bands."""

import re

import numpy as np
import pytest

from halfk_onnxruntime.placement import captured_log
from harness import VERBOSE, assert_close, check, load, make_model, normal, run_stock, weights

SAME = "pads = [1, 1, 1, 1]"


def constants():
    return {
        "w": weights(16, 8, 3, 3), "w2": weights(8, 16, 1, 1), "w3": weights(8, 8, 3, 3),
        "up": weights(8, 16, 2, 2), "up3": weights(8, 16, 3, 3), "m": weights(16, 16),
        "b": normal(16), "gain": normal(16, 1, 1), "shift": normal(16, 1, 1),
        "per_column": normal(16), "per_row": normal(16, 1), "positive": 1 + abs(normal(16)), "two": 2.0,
        "g4": normal(4), "b4": normal(4), "g32": normal(32), "groups": [0, 4, -1], "uneven": [0, 32, -1],
        "flat": [0, 16, -1], "rows": [-1, 16], "halves": [8, 8], "huge": np.full((16, 1, 1), 2e3),
    }  # fmt: skip


def check_image(nodes, floats=np.float32, side=16, scale=1):
    return check(nodes, {"x": normal(2, 8, side, side, scale=scale)}, constants(), floats=floats)


CONV = f"c = Conv<{SAME}>(x, w, b)"
PIXELS = f"{CONV}  t = Transpose<perm = [0, 2, 3, 1]>(c)"
GROUP_NORM = "r = Reshape(c, groups)  n = InstanceNormalization(r, g4, b4)  s = Shape(c)  g = Reshape(n, s)"


@pytest.mark.parametrize(
    ("nodes", "steps"),
    [
        (f"{CONV}  p = Mul(c, gain)  q = Mul(two, p)  y = Add(shift, q)", "Conv+Mul+Mul+Add"),
        (
            "c = ConvTranspose<strides = [2, 2]>(x, up)  p = Mul(c, gain)  q = Add(p, shift)  y = Relu(q)",
            "ConvTranspose+Mul+Add+Relu",
        ),
        (f"{PIXELS}  p = Mul(t, per_column)  y = Relu(p)", "Conv+Mul+Relu"),
        (f"{CONV}  r = Reshape(c, flat)  t = Transpose<perm = [0, 2, 1]>(r)  y = Tanh(t)", "Conv+Tanh"),
        (
            f"{PIXELS}  p = MatMul(t, m)  q = Add(p, b)  s = Mul(q, per_column)"
            "  u = Transpose<perm = [0, 3, 1, 2]>(s)  y = Add(u, c)",
            "Conv MatMul+Add+Mul+Add",
        ),
        (
            f"{PIXELS}  p = MatMul(t, m)  r = Reshape(p, rows)"
            "  y = BatchNormalization(r, per_column, b, b, positive)",
            "Conv MatMul+BatchNormalization",
        ),
        (
            f"{CONV}  {GROUP_NORM}  p = Mul(g, gain)  q = Add(p, shift)  y = Relu(q)",
            "Conv halfk.GroupNorm+Mul+Add+Relu",
        ),
        # Near misses
        (f"{CONV}  y = Mul(c, per_column)", "Conv Mul"),
        (f"{CONV}  y = Mul(c, huge)", "Conv Mul"),
        (f"{PIXELS}  y = Mul(t, per_row)", "Conv Mul"),
        (f"{CONV}  r = Reshape(c, rows)  y = Mul(r, per_column)", "Conv Mul"),
        (f"{CONV}  y = Reshape(c, flat)  y2 = Relu(y)", "Conv Relu"),
        (
            f"{CONV}  r = Reshape(c, uneven)  n = InstanceNormalization(r, g32, g32)  s = Shape(c)"
            "  y = Reshape(n, s)",
            "Conv InstanceNormalization",
        ),
    ],
)
def test_scales_and_activations_reach_their_product(nodes, steps, floats):
    check_image(nodes, floats).assert_steps(steps, aside="Identity Reshape Shape Transpose")


@pytest.mark.parametrize("mean", [0, 3000])
def test_group_norm_far_from_zero(mean):
    inputs = {"x": normal(2, 16, 9, 9) + mean}
    check("y = InstanceNormalization(x, b, per_column)", inputs, constants())


@pytest.mark.parametrize("scale", [1, 1e6])
@pytest.mark.parametrize("side", [5, 72])
@pytest.mark.parametrize(
    "parts",
    [
        f"{CONV}  d = Conv(c, w2)  j = Concat<axis = 1>(d, x, c)",
        f"{CONV}  l, h = Split<axis = 1>(c, halves)  d = Conv<{SAME}>(h, w3)  e = Add(d, h)"
        "  f = Relu(e)  j = Concat<axis = 1>(l, h, e, f)",
        f"{CONV}  l, h = Split<axis = 1>(c, halves)  j = Concat<axis = 1>(h, l, c)",
        f"{CONV}  j = Concat<axis = 1>(c, c)",
        "u = ConvTranspose<strides = [2, 2]>(x, up)"
        f"  v = ConvTranspose<strides = [2, 2], {SAME}, output_padding = [1, 1]>(x, up3)"
        "  j = Concat<axis = 1>(u, v)",
    ],
)
def test_parts_written_into_their_concat(parts, side, scale):
    """The larger images are held as fp16, unless they overflow it."""
    inputs, numbers = (
        {"x": normal(2, 8, side, side) * np.float32(scale)},
        constants() | {"last": weights(8, 32, 1, 1)},
    )
    check(f"{parts}  y = Conv(j, last)", inputs, numbers)


def inverted_residual(middle):
    end = "Identity(p)" if "strides" in middle else "Add(p, s)"
    nodes = f"""s = Conv(x, narrow)  e = Conv(s, expand, b)  r = Relu(e)
        d = Conv<group = 64, {middle}>(r, taps)  p = Conv(d, project)  a = {end}  y = Conv(a, narrow)"""
    numbers = {"narrow": weights(8, 8, 1, 1), "expand": weights(64, 8, 1, 1), "b": normal(64)}
    return nodes, numbers | {"taps": weights(64, 1, 3, 3), "project": weights(8, 64, 1, 1)}


@pytest.mark.large
@pytest.mark.parametrize("shape", [(1, 8, 331, 256), (7, 8, 112, 111), (2, 8, 400, 130)])
@pytest.mark.parametrize(
    "middle",
    [
        SAME,
        "pads = [2, 2, 2, 2], dilations = [2, 2]",
        f"{SAME}, strides = [2, 2]",
        "pads = [0, 0, 1, 1], strides = [3, 2]",
    ],
)
@pytest.mark.parametrize("overflows", [False, True])
def test_large_images_run_in_bands(shape, middle, overflows):
    nodes, numbers = inverted_residual(middle)
    inputs = {"x": normal(*shape)}
    if overflows:  # in the last band alone
        inputs["x"][-1, :, -9:] *= 1e5
    model = make_model(nodes, inputs, numbers)
    with captured_log() as log:
        (actual,) = load(model, log=VERBOSE).run(None, inputs)
    assert re.search("halfk banded [23] steps", "\n".join(log))
    (expected,) = run_stock(model, inputs)
    size = np.sqrt(np.mean(expected**2, axis=(1, 3), keepdims=True))  # of each row
    assert_close([actual / size], [expected / size])
    np.testing.assert_array_equal(load(model, pool=1).run(None, inputs)[0], actual)
