"""Options, partitions, subgraphs, changing shapes and errors."""

import numpy as np
import onnx
import onnxruntime
import pytest

import halfk_onnxruntime
from harness import (
    assert_close,
    check,
    load,
    load_stock,
    make_model,
    normal,
    run_halfk,
    run_python,
    run_stock,
)

BLOCK = """c = Conv<pads = [1, 1, 1, 1]>(x, filter)  r = Relu(c)  f = Reshape(r, flat)
    t = Transpose<perm = [0, 2, 1]>(f)  q = MatMul(t, w)  a = MatMul(q, f)
    p = Softmax(a)  o = MatMul(p, t)  s = Atan(o)  y = MatMul(s, w)"""


@pytest.fixture
def block():
    constants = {
        "filter": normal(16, 3, 3, 3, scale=0.2),
        "w": normal(16, 16, scale=0.05),
        "flat": [0, 16, -1],
    }
    return make_model(BLOCK, {"x": normal(1, 3, 1, 1)}, constants)


def images():
    return [{"x": normal(*shape)} for shape in [(1, 3, 4, 4), (3, 3, 20, 9), (1, 3, 1, 1), (2, 3, 9, 20)]]


def test_shapes_change_from_run_to_run(block):
    session = load(block)
    assert session.get_providers() == [halfk_onnxruntime.get_ep_name(), "CPUExecutionProvider"]
    for inputs in images() * 2:
        assert_close(session.run(None, inputs), run_stock(block, inputs))


def test_partitions_go_around_what_is_left():
    nodes = """a = Relu(x)  b = Atan(a)  c = Add(a, b)  d = Asinh(c)  e = Atan(a)  f = Mul(d, e)
        y = Add(f, c)  y2 = Neg(a)"""
    placement = check(nodes, {"x": normal(4, 4)}).placement
    assert placement.partitions == 3
    assert placement.left == {
        ("Atan", "halfk has no such operator"): 2,
        ("Asinh", "halfk has no such operator"): 1,
    }


@pytest.mark.parametrize("optimise", [False, True])
@pytest.mark.parametrize("condition", [False, True])
def test_subgraphs_read_outer_values_and_constants(condition, optimise):
    nodes = """p = MatMul(x, w)  r = Relu(p)  y2 = Neg(r)  y = If(c)<
        then_branch = yes() => (float[] u) {m = MatMul(p, w)  u = Sub(m, r)},
        else_branch = no() => (float[] v) {v = Add(r, w)}>"""
    inputs = {"x": normal(40, 40), "c": np.array(condition)}
    outcome = check(nodes, inputs, {"w": normal(40, 40)}, optimise=optimise)
    assert outcome.placement.taken == {"MatMul": 2, "Relu": 1, "Neg": 1, "Sub": 1, "Add": 1}


def test_weights_that_are_also_inputs_can_be_replaced():
    inputs = {"x": normal(3, 8), "w": normal(8, 8)}
    model = make_model("y = MatMul(x, w)", inputs, {"w": normal(8, 8)})
    assert_close(run_halfk(model, inputs).outputs, [inputs["x"] @ inputs["w"]])


def test_weights_in_another_file(block, tmp_path):
    inputs = images()[0]
    expected = run_stock(block, inputs)
    onnx.save(block, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=256)
    assert_close(
        halfk_onnxruntime.session(
            tmp_path / "model.onnx",
        ).run(None, inputs),
        expected,
    )


@pytest.mark.parametrize(
    ("nodes", "x"),
    [
        ("y = Relu(x)", np.ones((1,) * 9)),
        ("d = Cast<to = 11>(x)  y = Neg(d)", np.ones(3)),
        ("y = MaxPool<kernel_shape = [2, 2, 2]>(x)", np.ones((1, 1, 2, 2, 2))),
        ("y, y2 = MaxPool<kernel_shape = [2]>(x)", np.ones((1, 1, 4))),
        ("y = MatMul(x, x)", np.ones((2, 2), np.int64)),
        ("s = SequenceConstruct(x, x)  t = Identity(s)  y = ConcatFromSequence<axis = 0>(t)", np.ones(3)),
    ],
)
def test_what_halfk_cannot_do_is_left(nodes, x):
    assert not check(nodes, {"x": x}).placement.taken


@pytest.mark.parametrize(
    ("nodes", "bad", "message"),
    [
        ("y = Gather(w, x)", np.array([1, 8]), "index 8 is outside a dimension of 8"),
        ("y = MatMul(x, w)", np.ones(7, np.float32), "A has 7 columns, but B has 8 rows"),
        ("y = Add(x, w)", np.ones(7, np.float32), "dimensions of 7 and 8 do not broadcast"),
        ("y = Reshape(w, x)", np.array([5, -1]), "64 elements do not fit"),
    ],
)
def test_bad_input_is_an_error_and_the_session_goes_on(nodes, bad, message):
    good = {"x": np.array([2, -1]) if bad.dtype.kind == "i" else normal(8)}
    model = make_model(nodes, good, {"w": normal(8, 8)})
    session = load(model)
    with pytest.raises(Exception, match=message):
        session.run(None, {"x": bad})
    assert_close(session.run(None, good), run_stock(model, good))


# ---- Options ----


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speed": "1"}, "the options are precision, fp32_as_fp16, "),
        ({"precision": "high"}, "normwise, accurate, strict or fast"),
        ({"fp32_as_fp16": "yes"}, "must be 0 or 1"),
        *[({"threads": value}, "a whole number from") for value in ("-1", "2x", "", 10**30)],
    ],
)
def test_wrong_option_lists_the_right_ones(block, options, message):
    with pytest.raises(Exception, match=message):
        halfk_onnxruntime.session(block.SerializeToString(), **options)


def test_session_options_serve_twice(block):
    options, inputs = onnxruntime.SessionOptions(), images()[0]
    options.log_severity_level = 3
    narrow = halfk_onnxruntime.session(block.SerializeToString(), options, fp32_as_fp16=True).run(
        None, inputs
    )
    exact = halfk_onnxruntime.session(block.SerializeToString(), options, precision="strict").run(
        None, inputs
    )
    assert_close(exact, run_stock(block, inputs), tolerance=1e-5)
    assert not np.allclose(narrow[0], exact[0], rtol=1e-5, atol=1e-6)


def test_registering_by_hand_checks_the_options_too(block, tmp_path):
    onnx.save(block, tmp_path / "model.onnx")
    script = """if True:
        import sys, onnxruntime as ort, halfk_onnxruntime as halfk
        ort.register_execution_provider_library("mine", halfk.get_library_path())
        options = ort.SessionOptions()
        devices = [device for device in ort.get_ep_devices() if device.ep_name == halfk.get_ep_name()]
        options.add_provider_for_devices(devices, {"speed": "1"})
        ort.InferenceSession(sys.argv[1], options, enable_fallback=False)"""
    assert 'no option "speed": the options are' in run_python("-c", script, tmp_path / "model.onnx").stderr


def test_old_runtime_is_named(block, monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.9.0")
    with pytest.raises(RuntimeError, match=r"needs ONNX Runtime 1\.24 or later, but this is 1\.9\.0"):
        halfk_onnxruntime.session(block.SerializeToString())


def test_optimised_model_is_saved_as_stock_would(block, tmp_path):
    options, inputs = onnxruntime.SessionOptions(), images()[0]
    options.log_severity_level = 3
    for name in "first.onnx", "second.onnx":
        options.optimized_model_filepath = str(tmp_path / name)
        session = halfk_onnxruntime.session(block.SerializeToString(), options, take_all=True)
        assert session.get_providers()[0] == halfk_onnxruntime.get_ep_name()
        assert options.optimized_model_filepath == str(tmp_path / name)
        assert_close(session.run(None, inputs), load_stock(tmp_path / name).run(None, inputs))
