"""halfk-upgrade. data/halfk_gemm holds a model with halfk.Gemm nodes, and the one that it was made from."""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import halfk_onnxruntime
from harness import assert_close, normal, run_python, run_stock

STORED = Path(__file__).parent / "data" / "halfk_gemm"


def upgrade(old, new):
    return run_python("-m", "halfk_onnxruntime.upgrade", old, new)


def upgraded(model, folder, **saving):
    (folder / "old").mkdir()
    onnx.save(model, folder / "old" / "model.onnx", **saving)
    result = upgrade(folder / "old" / "model.onnx", folder / "new.onnx")
    assert result.returncode == 0, result.stderr
    onnx.checker.check_model(folder / "new.onnx", full_check=True)
    new = onnx.load(folder / "new.onnx")
    assert [entry.domain for entry in new.opset_import] == [""]
    return new


def old_model(nodes, constants, outputs="float[3, 5] y", inputs="float[3, 4] x", opset=17, ir=9):
    header = f'<ir_version: {ir}, opset_import: ["": {opset}, "halfk": 1]>'
    model = onnx.parser.parse_model(f"{header} old({inputs}) => ({outputs}) {{ {nodes} }}")
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    return model


def test_stored_model_gives_its_originals_answers(tmp_path):
    new = upgraded(onnx.load(STORED / "rewritten.onnx"), tmp_path)
    inputs = {"x0": normal(6, 16)}
    expected = run_stock(onnx.load(STORED / "original.onnx"), inputs)
    assert_close(run_stock(new, inputs), expected, tolerance=2e-3)  # the weights were rounded to fp16
    assert_close(halfk_onnxruntime.session(tmp_path / "new.onnx").run(None, inputs), expected)


def test_session_names_the_upgrade():
    with pytest.raises(ValueError, match="halfk-upgrade"):
        halfk_onnxruntime.session(STORED / "rewritten.onnx")


ACTIVATIONS = {
    "Identity": lambda x: x,
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x: np.where(x < 0, x / 4, x),
    "Tanh": np.tanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Clip": lambda x: np.clip(x, 0.25, 0.75),
    "HardSigmoid": lambda x: np.clip(x / 4 + 0.75, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "Silu": lambda x: x / (1 + np.exp(-x)),
}


@pytest.mark.parametrize(("opset", "ir"), [(9, 3), (11, 6), (14, 7), (21, 10)])
def test_every_attribute_in_every_opset(opset, ir, tmp_path):
    names = [name for name in ACTIVATIONS if name != "HardSwish" or opset >= 14]
    attributes = "transA = 1, transB = 1, alpha = -0.5, activation_alpha = 0.25, activation_beta = 0.75"
    nodes = "  ".join(f'{n} = halfk.Gemm<{attributes}, activation = "{n}">(x, w, b, r)' for n in names)
    x, r, w, b = normal(4, 3), normal(3, 5), normal(5, 4), normal(5)
    outputs = ", ".join(f"float[3, 5] {name}" for name in names)
    constants = {"w": w.astype(np.float16), "b": b}
    new = upgraded(old_model(nodes, constants, outputs, "float[4, 3] x, float[3, 5] r", opset, ir), tmp_path)
    expected = [ACTIVATIONS[name](-0.5 * x.T @ w.T + b + r) for name in names]
    assert_close(run_stock(new, {"x": x, "r": r}), expected, tolerance=1e-5)
    assert [node.op_type for node in new.graph.node].count("Cast") == 1


@pytest.mark.parametrize("rows", [[], [2, 1, 3]])
def test_input_of_any_rank_and_a_clip_without_an_upper_bound(rows, tmp_path):
    x, w = normal(*rows, 4), normal(4, 5)
    nodes = 'y = halfk.Gemm<activation = "Clip", activation_alpha = 0.5, activation_beta = inf>(x, w, "", "")'
    model = old_model(nodes, {"w": w.astype(np.float16)}, f"float{[*rows, 5]} y", f"float{[*rows, 4]} x")
    assert_close(run_stock(upgraded(model, tmp_path), {"x": x}), [np.maximum(x @ w, 0.5)], tolerance=1e-5)


@pytest.mark.parametrize("external", [False, True])
def test_subgraphs_taken_names_and_weights_in_another_file(external, tmp_path):
    nodes = """p = halfk.Gemm<activation = "Identity">(x, w)  y = If(c)<
        then_branch = yes() => (float[3, 5] upgraded_0) {upgraded_0 = halfk.Gemm<activation = "Relu">(x, w)},
        else_branch = no() => (float[3, 5] upgraded_1) {upgraded_1 = Add(p, inner)}>"""
    x, w, inner = normal(3, 4), normal(4, 5), normal(5)
    model = old_model(nodes, {"w": w.astype(np.float16)}, inputs="float[3, 4] x, bool c")
    model.graph.node[1].attribute[1].g.initializer.append(numpy_helper.from_array(inner, "inner"))
    new = upgraded(model, tmp_path, save_as_external_data=external, size_threshold=0)
    assert (tmp_path / "new.onnx.data").exists() == external
    for condition, expected in (True, np.maximum(x @ w, 0)), (False, x @ w + inner):
        assert_close(run_stock(new, {"x": x, "c": np.array(condition)}), [expected], tolerance=1e-5)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("old.onnx", "old.onnx", "old.onnx exists already"),
        ("old.onnx", "notes", "notes exists already"),
        ("old.onnx", "taken.onnx", "taken.onnx.data exists already"),
        ("old.onnx", "absent/new.onnx", "No such file or directory"),
        ("absent.onnx", "new.onnx", "No such file or directory"),
        ("notes", "new.onnx", "not an ONNX model"),
        ("standard.onnx", "new.onnx", "needs no upgrade"),
        ("lost.onnx", "new.onnx", "lost.bin"),
    ],
)
def test_failure_is_named_and_changes_no_file(old, new, message, tmp_path):
    for name in "old", "lost":
        saving = {"save_as_external_data": True, "size_threshold": 0, "location": f"{name}.bin"}
        onnx.save(onnx.load(STORED / "rewritten.onnx"), tmp_path / f"{name}.onnx", **saving)
    (tmp_path / "lost.bin").unlink()
    onnx.save(onnx.load(STORED / "original.onnx"), tmp_path / "standard.onnx")
    for name in "notes", "taken.onnx.data":
        (tmp_path / name).write_text("Not a model, and not to be lost.")
    before = contents(tmp_path)
    result = upgrade(tmp_path / old, tmp_path / new)
    assert (result.returncode, contents(tmp_path)) == (1, before)
    assert message in result.stderr and "Traceback" not in result.stderr
