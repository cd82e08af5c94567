import numpy as np
import pytest

pytest.register_assert_rewrite("harness")

from harness import normal  # noqa: E402


@pytest.fixture(autouse=True)
def same_random_values_in_any_order():
    normal.calls = 0


@pytest.fixture(params=[np.float32, np.float16], ids=["fp32", "fp16"])
def floats(request):
    """The type of a test's model."""
    return request.param
