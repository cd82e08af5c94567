"""halfk-race, and its judgement of outputs."""

import json
import re
import sys

import numpy as np
import onnx
import pytest

from halfk_onnxruntime import race_command
from halfk_onnxruntime.compare import findings, relative_error, varies
from harness import make_model, normal, weights

SIZES = "--size", "x0=4", "x1=128"


@pytest.fixture
def race(monkeypatch, capfd):
    def run(*arguments):
        """Its exit status, and all that it said."""
        monkeypatch.setattr(sys, "argv", ["halfk-race", "--seconds", "0.01", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            race_command.main()
        code = ending.value.code
        return (1, code) if isinstance(code, str) else (code, "".join(capfd.readouterr()))

    return run


@pytest.fixture
def save(tmp_path):
    def write(nodes, inputs=None, constants=None):
        onnx.save(make_model(nodes, inputs or {"x": normal(1, 1)}, constants or {}), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


def test_results_placement_and_profile(race, save, tmp_path):
    model = save("p = MatMul(x, w)  y = Atan(p)", constants={"w": weights(128, 128)})
    arguments = model, *SIZES, "--take-all", "--threads", 1, 2, "--json", tmp_path / "out.json"
    status, report = race(*arguments)
    assert status == 0 and "1 Atan: halfk has no such operator" in report and "Nothing ran unfused" in report
    assert re.search(r"steps took [\d.]+ ms in one run:\n +\d+% \w", report)
    rows = json.loads((tmp_path / "out.json").read_text())
    assert [(row["threads"], 1e-6 < row["error"] < 2e-3) for row in rows] == [(1, True), (2, True)]
    assert "exists already" in race(*arguments)[1]


def test_flags_are_the_providers_options_and_no_more(race, layer):
    assert "halfk took nothing" in race(layer, *SIZES, "--precision", "strict")[1]
    assert "halfk took these" in race(layer, *SIZES, "--precision", "strict", "--fp32-as-fp16")[1]


def test_sizes(race, save, tmp_path):
    model = save("y = Add(a, b)", {"a": normal(1, 1, 1), "b": normal(1, 1)})
    assert race(model, "--size", "a1=2")[1].endswith("give --size a2=N b1=N")
    assert "no variable size called a9; it has a0, a1, a2, b0, b1" in race(model, "--size", "a9=2")[1]
    np.savez(tmp_path / "inputs.npz", a=normal(2, 3, 4))
    assert race(model, "--inputs", tmp_path / "inputs.npz", "--size", "b1=4")[0] == 0
    np.savez(tmp_path / "inputs.npz", c=normal(2))
    assert "no input called c; it has a, b" in race(model, "--inputs", tmp_path / "inputs.npz")[1]


def test_large_error_and_nan_fail(race, save, layer):
    status, report = race(layer, *SIZES, "--take-all", "--max-error", 1e-7)
    assert status == 1 and "y has a large error" in report
    model = save(
        "p = MatMul(x, w)  q = MatMul(p, w)  y = Softmax(q)", constants={"w": weights(128, 128, gain=1000)}
    )
    status, report = race(model, *SIZES, "--fp32-as-fp16")
    assert status == 1 and "y has NaN under halfk" in report


def test_other_shapes_fail(race, save, layer):
    status, report = race(layer, *SIZES, "--baseline", save("y = Transpose(x)"))
    assert status == 1 and "shapes differ: [4, 128] under halfk, [128, 4] under stock" in report


def test_what_ran_unfused(race, save):
    model = save(
        "p = MatMul(x, w)  y = Add(p, r)", {"x": normal(1, 1), "r": normal(1, 1)}, {"w": weights(128, 128)}
    )
    report = race(model, "--take-all", "--size", "x0=1", "x1=128", "r0=4", "r1=128")[1]
    assert "Ran unfused, with these shapes:\n    1 MatMul+Add" in report


def test_openvino_joins_if_installed(race, layer):
    pytest.importorskip("openvino")
    assert "x OpenVINO, whose error is" in race(layer, *SIZES)[1]
    assert "OpenVINO" not in race(layer, *SIZES, "--no-openvino")[1]


@pytest.mark.parametrize(
    ("got", "wanted", "text", "is_fault"),
    [
        (np.array([np.nan]), np.array([np.nan]), "NaN under stock", True),
        (np.array([0.0, 1]), np.array([-np.inf, 1]), "infinities are not the same", True),
        (np.array([np.inf, 1]), np.array([0.0, 1]), "infinities are not the same", True),
        (np.arange(4), np.arange(4)[::-1], "differs in 4 of its 4 values", True),
        (np.arange(100), np.arange(100).clip(1), "differs in 1 of its 100 values", False),
        ([{"a": 0.5}], [{"a": 0.6}], "large error", True),
        ([np.ones(2)], [np.ones(2)] * 2, "[2] under halfk, [2], [2] under stock", True),
    ],
)
def test_findings(got, wanted, text, is_fault):
    (finding,) = findings(["y"], [got], [wanted], is_random=False)
    assert text in finding.text and finding.is_fault == is_fault


def test_equal_outputs_have_no_error():
    outputs = [np.array([-np.inf, 0, 1]), np.array(["a"], object), None, np.zeros(0), np.float32(0)]
    assert relative_error(outputs, outputs) == 0 and not varies(outputs, outputs)
    assert not list(findings(list("abcde"), outputs, outputs, is_random=False))
