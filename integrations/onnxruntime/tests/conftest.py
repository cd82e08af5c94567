import os
from pathlib import Path

import numpy as np
import onnx
import pytest

pytest.register_assert_rewrite("harness")

from harness import make_model, normal, weights  # noqa: E402


@pytest.fixture(autouse=True)
def same_random_values_in_any_order():
    normal.calls = 0


@pytest.fixture(params=[np.float32, np.float16], ids=["fp32", "fp16"])
def floats(request):
    """The type of a test's model."""
    return request.param


@pytest.fixture
def layer(tmp_path):
    """The file of a model that halfk takes by default. x has 128 columns, and w is not exact in 16 bits."""
    model = make_model(
        "p = MatMul(x, w)  y = Tanh(p)", {"x": normal(1, 1)}, {"w": weights(128, 128, gain=0.9)}
    )
    onnx.save(model, tmp_path / "layer.onnx")
    return tmp_path / "layer.onnx"


@pytest.fixture(scope="session")
def models():
    """The folder that tools/export_models.py wrote to."""
    if "HALFK_TEST_MODELS" not in os.environ:
        pytest.skip("HALFK_TEST_MODELS names no folder of exported models")
    return Path(os.environ["HALFK_TEST_MODELS"])


def pytest_configure(config):
    config.addinivalue_line("markers", "large: too slow under a sanitizer, or measures memory")
