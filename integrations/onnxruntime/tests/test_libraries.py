"""Unedited libraries under halfk-run: their answers are stock's, and halfk does the work."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest

from halfk_onnxruntime.compare import relative_error
from harness import AS_A_USER, placement_of, run_python

pytestmark = pytest.mark.large


@pytest.fixture
def answers(tmp_path, layer):
    flags = (
        [] if placement_of(layer, **AS_A_USER).taken else ["--take-all"]
    )  # on a CPU where it would not pay

    def of(library, program, models):
        """Under halfk-run and under python."""
        if not importlib.util.find_spec(library):
            pytest.skip(f"{library} is not installed")
        command = Path(__file__).with_name("programs") / program, "--repeats", 1, "--save"
        ours = run_python("-m", "halfk_run", "--report", *flags, *command, tmp_path / "halfk.npy")
        plain = run_python(*command, tmp_path / "stock.npy")
        assert (ours.returncode, plain.returncode) == (0, 0), ours.stderr + plain.stderr
        shares = [int(share) for share in re.findall(r"(\d+)% of it in halfk", ours.stderr)]
        assert len(shares) == models and min(shares) > 30, ours.stderr
        return np.load(tmp_path / "halfk.npy"), np.load(tmp_path / "stock.npy")

    return of


def spectrogram(samples):
    frames = np.lib.stride_tricks.sliding_window_view(samples, 512)[::256]
    return np.abs(np.fft.rfft(frames * np.hanning(512)))


def test_fastembed(answers):
    ours, stock = answers("fastembed", "embed.py", models=1)
    assert ours.shape == (32, 384) and 1e-6 < relative_error([ours], [stock]) < 2e-3


def test_rapidocr(answers):
    ours, stock = answers("rapidocr", "read_page.py", models=3)
    assert (
        list(ours) == list(stock) == [f"Order {1234 * n} was shipped on March {n + 9}" for n in range(1, 9)]
    )


def test_piper(answers):
    """The voice's phase drifts with any rounding, by an amount that depends on the kernels."""
    ours, stock = answers("piper", "speak.py", models=1)
    assert 1e-6 < relative_error([spectrogram(ours)], [spectrogram(stock)]) < 0.05
