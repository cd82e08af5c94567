"""What ONNX's node tests leave out: constant weights, strided and empty inputs, and Microsoft's operators."""

import numpy as np
import pytest

from harness import assert_close, check, make_model, normal, run_halfk


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((9,), (9, 7)), ((5, 9), (9,)), ((9,), (9,)), ((2, 3, 5, 9), (9, 7)), ((2, 1, 5, 9), (3, 9, 7)),
        ((5, 9), (2, 9, 7)), ((9,), (2, 9, 7)), ((0, 9), (9, 7)), ((5, 9), (9, 0)), ((5, 0), (0, 7)),
        ((2, 5, 1), (1, 7)), ((1,), (1, 7)), ((5, 1), (1,)), ((70, 300), (300, 100)),
    ],
)  # fmt: skip
def test_matmul(a, b, constant, floats):
    weights = {"b": normal(*b)}
    inputs = {"a": normal(*a)} | ({} if constant else weights)
    check("y = MatMul(a, b)", inputs, weights if constant else {}, floats=floats).assert_steps("MatMul")


@pytest.mark.parametrize("precision", ["normwise", "accurate", "strict", "fast"])
def test_one_constant_serves_several_nodes(precision):
    nodes = """y = MatMul(a, w)  y2 = Gemm<transB = 1>(a, w)  y3 = Gemm<transA = 1>(a, w)
        y4 = Add(a, w)  y5 = Gather(w, i)"""
    outcome = check(
        nodes,
        {"a": normal(8, 8), "i": np.array([3, -1])},
        {"w": normal(8, 8)},
        precision=precision,
        fp32_as_fp16=precision != "normwise",
    )
    outcome.assert_steps("MatMul Gemm Gemm Add Gather")


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 4, 19), (6, 4, 3), "pads = [2, 1], strides = [2]"),
        ((1, 8, 19), (8, 1, 5), "group = 8, dilations = [2]"),
        ((2, 3, 11, 9), (5, 3, 3, 2), "pads = [0, 1, 2, 0], strides = [2, 1], dilations = [1, 2]"),
        ((1, 16, 8, 8), (32, 1, 3, 3), "group = 16"),
        ((0, 3, 8, 8), (4, 3, 3, 3), "group = 1"),
        ((1, 3, 9, 9), (4, 3, 3, 3), 'auto_pad = "VALID"'),
        *[((1, 3, height, 8), (4, 3, 5, 3), f'auto_pad = "SAME_{side}", strides = [3, 2]')
          for height in (9, 10, 11) for side in ("UPPER", "LOWER")],
    ],
)  # fmt: skip
def test_convolution(x, w, attributes, floats):
    weights = {"w": normal(*w), "b": normal(w[0])}
    check(f"y = Conv<{attributes}>(x, w, b)", {"x": normal(*x)}, weights, floats=floats).assert_steps("Conv")


@pytest.mark.parametrize(
    ("x", "w", "groups", "attributes"),
    [
        ((2, 6, 19), (6, 4, 16), 1, "strides = [8], pads = [4, 4]"),
        ((1, 6, 9), (6, 1, 3), 6, "strides = [2], pads = [1, 1], output_padding = [1]"),
        ((1, 5, 1), (5, 3, 4), 1, "strides = [2], output_padding = [1]"),
        ((2, 4, 5, 7), (4, 3, 2, 2), 1, "strides = [2, 2]"),
        ((1, 6, 5, 4), (6, 2, 5, 3), 2, "strides = [3, 1], pads = [2, 0, 1, 1], output_padding = [2, 0]"),
    ],
)
def test_transposed_convolution(x, w, groups, attributes, floats):
    nodes = f"c = ConvTranspose<group = {groups}, {attributes}>(x, w, b)  y = Relu(c)"
    weights = {"w": normal(*w), "b": normal(w[1] * groups)}
    check(nodes, {"x": normal(*x)}, weights, floats=floats).assert_steps("ConvTranspose+Relu")


@pytest.mark.parametrize("mapping", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize(
    "mode",
    ['mode = "linear"', *(f'nearest_mode = "{m}"' for m in ("floor", "ceil", "round_prefer_ceil")), ""],
)
def test_resize(mode, mapping):
    attributes = ", ".join(filter(None, [mode, f'coordinate_transformation_mode = "{mapping}"']))
    nodes = f'y = Resize<{attributes}>(x, "", scales)  y2 = Resize<{attributes}>(x, "", "", sizes)'
    constants = {"scales": [1, 1, 2, 0.6], "sizes": [2, 3, 1, 23]}
    check(nodes, {"x": normal(2, 3, 5, 9)}, constants).assert_steps("Resize Resize")


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
@pytest.mark.parametrize("pads", [[0, 2, 1, 0, 0, 3], [1, -1, 2, 0, 2, -2], [0] * 6])
def test_pad(mode, pads, floats):
    nodes = f'y = Pad<mode = "{mode}">(x, pads, value)'
    check(nodes, {"x": normal(2, 5, 6)}, {"pads": pads, "value": 1.5}, floats=floats).assert_steps("Pad")


def test_same_padding_counts_the_dilation():
    inputs = {"x": np.float32([[[1, 2, 3, 4, 5]]])}
    model = make_model(
        'y = Conv<auto_pad = "SAME_UPPER", dilations = [2]>(x, w)', inputs, {"w": [[[1.0, 10, 100]]]}
    )
    outcome = run_halfk(model, inputs, precision="strict", fp32_as_fp16=1)
    outcome.assert_steps("Conv")
    assert outcome.outputs[0].tolist() == [[[310, 420, 531, 42, 53]]]


@pytest.mark.parametrize(
    "view",
    [
        "Transpose<perm = [0, 3, 1, 2]>(x)",
        "Slice(x, starts, ends, axes, steps)",
        "Expand(column, full)",
        "Slice(x, zero, zero)",
    ],
    ids=["transposed", "stepped", "broadcast", "empty"],
)
@pytest.mark.parametrize(
    "nodes",
    [
        "y = Softmax<axis = 1>(v)", "y = LogSoftmax(v)", "y = ReduceMean(v, axes)",
        "y = GlobalAveragePool(v)", "y = PRelu(v, g)",
        "y = MaxPool<kernel_shape = [2, 2]>(v)", "y = Conv(v, filter)", "y = MatMul(v, w)", "y = Flatten(v)",
        "y = Concat<axis = 1>(v, v)", "y = Gather<axis = 2>(v, axes)", "y = LayerNormalization(v, g, g)",
        "y = InstanceNormalization(v, g, g)", "y = BatchNormalization(v, g, g, g, positive)",
        "y = Pad(v, pads)", 'y = Pad<mode = "edge">(v, pads)', "y = ConvTranspose(v, square)",
        'y = Resize<mode = "linear", axes = [2, 3]>(v, "", "", sizes)',
        "y = Where(flags, v, g)", "y = Abs(v)", "t = Transpose<perm = [0, 1, 3, 2]>(v)  y = MatMul(t, v)",
    ],
    ids=lambda nodes: nodes.split("y = ")[1].split("(")[0],
)  # fmt: skip
def test_operator_reads_any_view(view, nodes, floats):
    """Every view's last three axes have size 4."""
    x = normal(2, 8, 4, 8) if "steps" in view else normal(2, 4, 4, 4)
    constants = {"starts": [-1, 1], "ends": [-99, 99], "axes": [1, 3], "steps": [-2, 2], "full": [2, 4, 4, 4]}
    constants |= {"zero": [0], "filter": normal(3, 4, 2, 2), "w": normal(4, 5), "g": normal(4)}
    constants |= {"pads": [0, 1, 0, 2, 0, 0, 1, 1], "square": normal(4, 4, 2, 2), "sizes": [3, 7]}
    constants |= {"positive": abs(normal(4)) + 0.5, "flags": [True, False, False, True]}
    outcome = check(f"v = {view}  {nodes}", {"x": x, "column": normal(2, 4, 4, 1)}, constants, floats=floats)
    assert not outcome.placement.left


def test_shape_arithmetic_does_not_cut_a_partition(floats):
    nodes = """a = Relu(x)  s = Shape(a)  n = Gather(s, last)  h = Div(n, two)  m = Neg(one)
        c = Concat<axis = 0>(m, h)  b = Reshape(a, c)
        k = Shape(c)  ones = ConstantOfShape<value = int64[1] {1}>(k)  e = Equal(c, m)
        w = Where(e, ones, c)  d = Expand(b, w)  y = Tanh(d)  y2 = Max(c, one)
        y3 = Mod(c, divisors)  y4 = Mod(divisors, c)"""
    constants = {"last": [-1], "one": [1], "two": [2], "divisors": [3, -3]}
    outcome = check(nodes, {"x": normal(3, 8)}, constants, floats=floats)
    assert (outcome.placement.partitions, outcome.placement.left) == (1, {})


def test_is_nan(floats):
    check("n = IsNaN(x)  y = Where(n, zero, x)", {"x": np.array([1, np.nan])}, {"zero": 0.0}, floats=floats)


# ---- Microsoft's operators ----


@pytest.mark.parametrize(
    "node",
    [
        "y = Gelu(x)", "y = FastGelu(x)", "y = FastGelu(x, g)", "y = BiasGelu(x, g)", "y = QuickGelu(x)",
        "y = FusedMatMul<transB = 1, alpha = 0.5>(x, r)", "y = FusedMatMul<transA = 1>(x, r)",
        'y, "", "", y2 = SkipLayerNormalization(x, r, g, b, c)', "y = SkipLayerNormalization(x, row, g)",
        'y, "", "", y2 = SkipSimplifiedLayerNormalization(x, r, g, c)',
        "y = RotaryEmbedding(x, positions, cos, sin)",
        "y = RotaryEmbedding<interleaved = 1>(x, offset, cos, sin)",
        "y = RotaryEmbedding<num_heads = 1, rotary_embedding_dim = 16>(x, positions, cos, sin)",
        "y = Attention<num_heads = 2>(x, w, qkv)",
        "y = Attention<num_heads = 2, unidirectional = 1>(x, w, qkv, keep)",
        'y = Attention<num_heads = 2, scale = 0.1>(x, w, qkv, lengths, "", bias)',
        "y = MultiHeadAttention<num_heads = 2>(x, r, r, qkv, keep, bias)",
        "y = MultiHeadAttention<num_heads = 2>(x, past, past)",
        'y, y2, y3 = MultiHeadAttention<num_heads = 2, unidirectional = 1>(x, r, r, "", "", "", past, past)',
    ],
)  # fmt: skip
def test_microsoft_operator(node, floats):
    inputs = {
        "x": normal(2, 5, 32),
        "r": normal(2, 5, 32),
        "row": normal(1, 5, 32),
        "past": normal(2, 2, 3, 16),
    }
    inputs |= {
        "bias": normal(1, 2, 5, 5),
        "positions": np.arange(10).reshape(2, 5)[::-1].copy(),
        "offset": np.array([3]),
    }
    inputs |= {"keep": np.int32([[1] * 5, [1, 1, 1, 0, 0]]), "lengths": np.int32([5, 3])}
    constants = {name: normal(32) for name in "gbc"} | {"cos": normal(12, 8), "sin": normal(12, 8)}
    constants |= {"w": normal(32, 96, scale=0.15), "qkv": normal(96, scale=0.3)}
    outputs, call = node.split(" = ", 1)
    outcome = check(f"{outputs} = com.microsoft.{call}", inputs, constants, floats=floats)
    outcome.assert_steps("com.microsoft." + call.split("<")[0].split("(")[0])


def test_simplified_layer_norm(floats):
    outcome = check(
        "y = SimplifiedLayerNormalization(x, g)", {"x": normal(3, 40)}, {"g": normal(40)}, floats=floats
    )
    outcome.assert_steps("SimplifiedLayerNormalization")


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("rotary", [0, 1])
@pytest.mark.parametrize(("tokens", "held", "counts"), [(5, 0, [5, 5]), (1, 6, [7, 4]), (3, 4, [7])])
def test_group_query_attention(tokens, held, counts, rotary, packed, floats):
    batch = len(counts)
    inputs = {
        name: normal(batch, tokens, width) for name, width in {"q": 64, "k": 32, "v": 32, "all": 128}.items()
    }
    inputs |= {"keys": normal(batch, 2, held, 16), "values": normal(batch, 2, held, 16)}
    inputs |= {"last": np.int32(counts) - 1, "total": np.array(max(counts), np.int32)}
    operands = (
        ('all, "", ""' if packed else "q, k, v")
        + ", keys, values, last, total"
        + (", cos, sin" if rotary else "")
    )
    attributes = f"num_heads = 4, kv_num_heads = 2, do_rotary = {rotary}"
    nodes = f"y, y2, y3 = com.microsoft.GroupQueryAttention<{attributes}>({operands})"
    angles = normal(9, 8)
    outcome = check(nodes, inputs, {"cos": np.cos(angles), "sin": np.sin(angles)}, floats=floats)
    outcome.assert_steps("com.microsoft.GroupQueryAttention")


def test_causal_attention_without_a_past_starts_at_the_first_key():
    inputs = {"q": np.ones((1, 1, 2, 1), np.float32), "k": np.ones((1, 1, 5, 1), np.float32)}
    inputs["v"] = np.arange(1, 6, dtype=np.float32).reshape(1, 1, 5, 1)
    outcome = run_halfk(
        make_model("y = Attention<is_causal = 1>(q, k, v)", inputs, {}, 23), inputs, fp32_as_fp16=1
    )
    outcome.assert_steps("Attention")
    assert_close(outcome.outputs, [np.float32([[[[1], [1.5]]]])])


@pytest.mark.parametrize("antialias", [0, 1])
@pytest.mark.parametrize("size", [[5, 7], [16, 16], [37, 50]])
@pytest.mark.parametrize(
    "mode", ['"linear"', '"cubic"', '"cubic", cubic_coeff_a = -0.5, exclude_outside = 1']
)
def test_interpolation(mode, size, antialias):
    nodes = f"y = Resize<mode = {mode}, antialias = {antialias}>(x, , , sizes)"
    check(nodes, {"x": normal(2, 3, 23, 21)}, {"sizes": [2, 3, *size]}).assert_steps("Resize")


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("operator", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_old_upsampling(operator, opset, mode):
    nodes = f'y = {operator}<mode = "{mode}">(x, scales)'
    check(nodes, {"x": normal(2, 3, 5, 7)}, {"scales": [1.0, 1.0, 2.0, 1.7]}, opset).assert_steps(operator)
