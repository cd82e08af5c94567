"""Corners of operators and of sessions, where halfk must mean what the stock provider means."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from packaging.version import Version

from harness import (
    assert_as_stock,
    assert_close,
    load,
    load_stock,
    load_with,
    make_model,
    normal,
    run_both_ways,
    run_stock,
    session_options,
    weights,
)

AS_IN_1_32 = pytest.mark.skipif(
    Version(onnxruntime.__version__) < Version("1.32"), reason="halfk follows what stock does from 1.32 on"
)


@pytest.mark.parametrize("guard", ["Clip(a, epsilon, one)", "Add(a, epsilon)", "Max(a, epsilon)"])
@pytest.mark.parametrize(
    "activation",
    [
        "a = Sigmoid(z)",
        "a = HardSigmoid(z)",
        "s = Add(z, three)  c = Clip(s, zero, six)  a = Div(c, six)",
        "s = Sigmoid(z)  a = Mul(s, z)",
        "n = Neg(z)  s = Sigmoid(n)  a = Sub(one, s)",
    ],
)
@pytest.mark.parametrize("head", ["Identity(x)", "MatMul(x, w)"])
def test_fusion_keeps_a_guard_against_zero(head, activation, guard, floats):
    inputs = {"x": np.full((16, 256), -20.0)}
    constants = {"epsilon": 1e-4, "zero": 0.0, "one": 1.0, "three": 3.0, "six": 6.0}
    constants["w"] = np.full((256, 256), 1 / 256)
    model = make_model(f"z = {head}  {activation}  g = {guard}  y = Log(g)", inputs, constants, floats=floats)
    for (actual,), _ in run_both_ways(model, inputs):
        np.testing.assert_allclose(actual, -9.21, atol=1e-2)


@pytest.mark.parametrize("mapping", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize(
    "rounding",
    [
        "floor",
        "ceil",
        *(pytest.param(f"round_prefer_{side}", marks=AS_IN_1_32) for side in ("floor", "ceil")),
    ],
)
def test_nearest_resize_breaks_ties_as_stock_does(rounding, mapping):
    call = f'Resize<nearest_mode = "{rounding}", coordinate_transformation_mode = "{mapping}">'
    feeds = [
        {
            "x": np.arange(2.0 * old * 3).reshape(1, 2, old, 3),
            "sizes": np.array([1, 2, new, 3]),
            "scales": np.array([1, 1, new / old + 1e-7, 1]),
        }
        for old, new in itertools.product(range(2, 27), range(1, 31))
    ]
    model = make_model(f'y = {call}(x, "", "", sizes)  y2 = {call}(x, "", scales)', feeds[0], {})
    for declared in model.graph.input[1:]:
        declared.type.tensor_type.shape.dim[0].dim_value = 4
    assert_as_stock(model, *feeds, tolerance=0)


def assert_as_stock_where_it_runs(model, feeds, floor=1):
    """Stock refuses some corners, in some versions. At least `floor` of the feeds must remain."""
    stock, usable = load_stock(model), []
    for feed in feeds:
        try:
            stock.run(None, {value.name: feed[value.name] for value in stock.get_inputs()})
        except Exception:
            continue
        usable.append(feed)
    assert len(usable) >= floor
    assert_as_stock(model, *usable, finite=False)


@pytest.mark.parametrize("ceil", [0, 1])
@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize(
    "pool",
    ["MaxPool<", "AveragePool<", pytest.param("AveragePool<count_include_pad = 1, ", marks=AS_IN_1_32)],
)
def test_pool_may_be_larger_than_its_image(pool, stride, ceil, floats):
    call = f"{pool}kernel_shape = [3, 3], strides = [{stride}, {stride}], ceil_mode = {ceil}>"
    feeds = [{"x": normal(1, 16, *size).astype(floats)} for size in itertools.product([1, 2, 3, 4], repeat=2)]
    assert_as_stock_where_it_runs(make_model(f"y = {call}(x)", feeds[0], {}, floats=floats), feeds, 4)


def test_negative_pad_may_pass_its_axis(floats):
    x = normal(2, 3).astype(floats)
    pairs = [(a, b) for a, b in itertools.product(range(-5, 6), repeat=2) if a + b >= -3]
    feeds = [{"x": x, "pads": np.array([0, before, 0, after])} for before, after in pairs]
    model = make_model("y = Pad(x, pads, value)", feeds[0], {"value": 1.5}, floats=floats)
    assert_as_stock_where_it_runs(model, feeds, 50)


def test_grouped_attention_may_have_no_new_keys(floats):
    nodes = """y, y2, y3 = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>
        (q, k, v, keys, values, last, total)"""
    feeds = []
    for queries, new in (1, 1), (1, 0), (3, 0):
        feed = {"q": normal(1, queries, 64), "k": normal(1, new, 32), "v": normal(1, new, 32)}
        feed |= {"keys": normal(1, 2, 6, 16), "values": normal(1, 2, 6, 16)}
        feed = {name: value.astype(floats) for name, value in feed.items()}
        feeds.append(feed | {"last": np.int32([5 + new]), "total": np.array(6 + new, np.int32)})
    assert_as_stock_where_it_runs(make_model(nodes, feeds[0], {}, floats=floats), feeds)


@pytest.mark.parametrize(
    "nodes",
    [
        """s = SplitToSequence(x)
        t = SequenceMap<body = each(float[1, 64] e) => (float[1, 64] r) {p = MatMul(e, w)  r = Relu(p)}>(s)
        y = ConcatFromSequence<axis = 0>(t)""",
        """y = Scan<num_scan_inputs = 1, body = each(float[64] e) => (float[64] r) {
            p = MatMul(e, w)  r = Relu(p)}>(x)""",
        """y = Loop<body = each(int64 i, bool go, float[5, 64] e) => (bool on, float[5, 64] r) {
            on = Identity(go)  p = MatMul(e, w)  r = Relu(p)}>(three, "", x)""",
        """p = MatMul(x, w)  o = Optional(p)  i = Identity(o)  g = OptionalGetElement(i)  y = MatMul(g, w)""",
    ],
    ids=["SequenceMap", "Scan", "Loop", "Optional"],
)
def test_sequences_and_bodies_run(nodes):
    inputs = {"x": normal(5, 64)}
    assert_as_stock(make_model(nodes, inputs, {"w": weights(64, 64), "three": 3}), inputs)


@pytest.mark.parametrize(
    "call", ["Attention<num_heads = 2>(x, w, b, mask)", "MultiHeadAttention<num_heads = 2>(x, x, x, b, mask)"]
)
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    "mask",
    [
        [[1]], [[0]], [[1, -1, 1, 0, -7]], [[2, 1, 0, 3, 1]], [[0] * 5], [[-1] * 5],
        [3], [0], pytest.param([-1], marks=AS_IN_1_32), [9], [4, 1], [[[1, 0, -1, 1, 1]] * 5],
    ],
    ids=str,
)  # fmt: skip
def test_microsofts_masks_of_every_form(call, batch, mask, floats):
    x = normal(batch, 5, 32).astype(floats)
    feeds = [{"x": x, "mask": np.int32(mask)}, {"x": x, "mask": np.repeat(np.int32(mask), batch, 0)}]
    constants = {"w": weights(32, 96), "b": normal(96, scale=0.3)}
    model = make_model(f"y = com.microsoft.{call}", feeds[0], constants, floats=floats)
    assert_as_stock_where_it_runs(model, feeds, 0)


@pytest.mark.parametrize(
    "tail",
    [
        "y = Softmax(s)",
        "y = LogSoftmax(s)",
        "t = Transpose<perm = [0, 1, 3, 2]>(s)  y = Softmax<axis = 2>(t)",
        "p = Softmax(s)  y = MatMul(p, v)",
        "p = Softmax(s)  n = IsNaN(p)  z = Where(n, zero, p)  y = MatMul(z, v)",
    ],
)
@pytest.mark.parametrize("masking", ["Add(a, mask)", "Where(keep, a, minus_infinity)"])
def test_softmax_of_a_row_that_is_all_hidden_is_nan(masking, tail, floats):
    keep = np.tri(24, k=-2, dtype=bool)
    inputs = {"q": normal(1, 2, 24, 32, scale=0.2), "k": normal(1, 2, 32, 24), "v": normal(1, 2, 24, 32)}
    inputs |= {"keep": keep, "mask": np.where(keep, 0, -np.inf)}
    constants = {"zero": 0.0, "minus_infinity": -np.inf}
    model = make_model(f"a = MatMul(q, k)  s = {masking}  {tail}", inputs, constants, floats=floats)
    assert_as_stock(model, inputs, finite=False)


# ---- Sessions ----

EITHER_WAY = pytest.mark.parametrize("take_all", [False, True], ids=["defaults", "take_all"])


@EITHER_WAY
@pytest.mark.parametrize(
    "nodes",
    [
        "old = Slice(x, zero, last)  y = Concat<axis = 0>(new, old)",
        "old = Slice(x, one, end)  y = Concat<axis = 0>(old, new)",
        "old = Slice(x, zero, last)  y = Concat<axis = 0>(new, old)  y2 = Mul(old, new)",
        "t = Transpose(x)  y = Add(t, new)",
        "t = Transpose(x)  y = MatMul(t, w)",
        "p = MatMul(x, w)  y = Add(p, x)",
        "p = MatMul(x, w)  y = Relu(p)",
        "r = Slice(x, last, start, zero, last)  y = Relu(r)",
    ],
)
def test_output_may_be_bound_to_an_inputs_buffer(nodes, take_all, floats):
    """As a streaming model's state is."""
    inputs = {"x": normal(256, 256), "a": normal(1, 256)}
    constants = {"w": weights(256, 256), "zero": [0], "one": [1], "last": [-1], "end": [999], "start": [-999]}
    model = make_model(f"new = MatMul(a, w)  {nodes}", inputs, constants, floats=floats)
    expected = run_stock(model, inputs)
    session, state = load(model, take_all=take_all), inputs["x"].astype(floats)
    binding = session.io_binding()
    binding.bind_cpu_input("a", a := inputs["a"].astype(floats))
    binding.bind_input("x", "cpu", 0, floats, state.shape, state.ctypes.data)
    binding.bind_output("y", "cpu", 0, floats, state.shape, state.ctypes.data)
    if "y2" in nodes:
        binding.bind_output("y2")
    session.run_with_iobinding(binding)
    assert_close(binding.copy_outputs_to_cpu(), expected)
    np.testing.assert_array_equal(a, inputs["a"])


REPLACEABLE = """e = Gather(table, i)  c = Conv(e, filter)  p = MatMul(c, w)  q = Add(p, bias)
    r = Mul(q, scale)  y = LayerNormalization(r, gain, bias)"""
WEIGHTS = {
    "table": (50, 8, 256),
    "filter": (8, 8, 1),
    "w": (256, 256),
    "bias": (256,),
    "gain": (256,),
    "scale": (),
}


def replaceable(listed_as_inputs, floats):
    inputs, constants = {"i": np.arange(0, 50, 7)}, {name: normal(*shape) for name, shape in WEIGHTS.items()}
    listed = constants if listed_as_inputs else {}
    return make_model(REPLACEABLE, inputs | listed, constants, floats=floats), inputs, constants


@EITHER_WAY
@pytest.mark.parametrize("name", WEIGHTS)
def test_add_initializer_replaces_a_weight(name, take_all, floats):
    model, inputs, constants = replaceable(False, floats)
    new = normal(*WEIGHTS[name]) - 1
    value = onnxruntime.OrtValue.ortvalue_from_numpy(held := np.array(new, floats, order="C"))
    settings = session_options()
    settings.add_initializer(name, value)
    expected = run_stock(make_model(REPLACEABLE, inputs, constants | {name: held}, floats=floats), inputs)
    assert_close(load_with(settings, model, take_all=take_all).run(None, inputs), expected)


@EITHER_WAY
@pytest.mark.parametrize("name", WEIGHTS)
def test_fed_value_wins_over_a_weight_that_is_also_an_input(name, take_all, floats):
    model, inputs, constants = replaceable(True, floats)
    halfk, stock = load(model, take_all=take_all), load_stock(model)
    fed = np.array(constants[name], floats)
    for feed in inputs, inputs | {name: fed}, inputs | {name: fed}, inputs | {name: fed}, inputs:
        fed *= -1.5  # in place, so that the buffer's address says nothing
        assert_close(halfk.run(None, feed), stock.run(None, feed))


@pytest.mark.parametrize("key", ["session.disable_cpu_ep_fallback", "ep.context_enable"])
def test_session_that_forbids_fallback_or_asks_for_a_context_loads(key, floats, tmp_path):
    inputs = {"x": normal(32, 256)}
    model = make_model("p = MatMul(x, w)  y = Relu(p)", inputs, {"w": weights(256, 256)}, floats=floats)
    settings = session_options(optimise=True)
    settings.add_session_config_entry(key, "1")
    settings.add_session_config_entry("ep.context_file_path", str(tmp_path / "context.onnx"))
    session = load_with(settings, model)
    assert_close(session.run(None, {"x": inputs["x"].astype(floats)}), run_stock(model, inputs))


@pytest.mark.parametrize("given_as", ["tensors", "files"])
def test_weights_given_in_memory_win_over_the_models_file(given_as, tmp_path):
    inputs, new = {"x": normal(8, 1024)}, weights(1024, 1024)
    model = make_model("y = MatMul(x, w)", inputs, {"w": weights(1024, 1024)})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="w.bin")
    settings, value, raw = session_options(), onnxruntime.OrtValue.ortvalue_from_numpy(new), new.tobytes()
    if given_as == "tensors":
        settings.add_external_initializers(["w"], [value])
    else:
        settings.add_external_initializers_from_files_in_memory(["w.bin"], [raw], [len(raw)])
    assert_close(load_with(settings, tmp_path / "model.onnx").run(None, inputs), [inputs["x"] @ new])


def test_fed_weight_may_differ_from_its_default_in_one_element():
    x, w = normal(8, 512), weights(512, 512)
    session = load(make_model("y = MatMul(x, w)", {"x": x, "w": w}, {"w": w}))
    w[300, 301] = 100
    assert_close(session.run(None, {"x": x, "w": w}), [x @ w])


def test_two_branches_may_give_one_name_to_different_weights():
    nodes = """y = If(c)<then_branch = yes() => (u) <float[2, 2] w = {1, 2, 3, 4}> {u = MatMul(x, w)},
        else_branch = no() => (v) <float[2, 2] w = {4, 3, 2, 9}> {v = MatMul(x, w)}>"""
    feeds = [{"x": normal(9, 2), "c": np.array(condition)} for condition in (True, False)]
    assert_as_stock(make_model(nodes, feeds[0], {}), *feeds)


def test_value_that_is_made_from_a_shape_follows_its_other_inputs_too():
    nodes = """s = Shape(x)  n = Gather(s, zero)  r = Range(start, n, one)  f = Cast<to = 1>(r)
        u = Unsqueeze(f, last)  p = MatMul(x, w)  y = Add(p, u)"""
    runs = [(1, 0), (4, 0), (4, 3), (4, 0), (9, 8)]
    feeds = [{"x": normal(rows, 256), "start": np.array(start)} for rows, start in runs]
    constants = {"w": weights(256, 256), "zero": 0, "one": 1, "last": [-1]}
    assert_as_stock(make_model(nodes, feeds[0], constants), *feeds)
