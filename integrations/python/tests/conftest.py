import sys

import pytest


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    """The tests of matmul run without PyTorch too."""
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    torch.manual_seed(0)
    with torch.no_grad():
        yield
