"""Real exporters' files, under the defaults, give stock's answers, with attention fused."""

import re

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

from halfk_onnxruntime.compare import relative_error
from halfk_onnxruntime.inputs import make_inputs
from halfk_onnxruntime.placement import captured_log, read_placement
from harness import AS_A_USER, VERBOSE, load, load_stock, normal, session_options

ATTENTION = re.compile(r"(halfk|com\.microsoft)\.\w*Attention|Attention")


def short_of_the_goal(reason):
    return pytest.mark.xfail(reason=reason, raises=AssertionError)


class Pair:
    """A model under halfk and under stock. Each run checks the first against the second."""

    def __init__(self, model, original=None, error=1e-3, **options):
        with captured_log() as log:
            self.halfk = load(model, log=VERBOSE, **AS_A_USER | options)
        self.stock = load_stock(original or model, session_options(optimise=True))
        self.placement, self.error = read_placement(log), error
        self.names = [output.name for output in self.stock.get_outputs()]
        assert self.placement.taken

    def run_both(self, inputs):
        with captured_log() as log:
            actual = self.halfk.run(None, make_inputs(self.halfk, {}, inputs))
        assert not [line for line in log if "halfk ran" in line and ATTENTION.search(line)], "it ran unfused"
        return actual, self.stock.run(None, make_inputs(self.stock, {}, inputs))

    def run(self, inputs):
        """Gives halfk's outputs by name, so that what is fed back carries its error."""
        actual, expected = self.run_both(inputs)
        assert relative_error(actual[:1], expected[:1]) < self.error
        assert relative_error(actual, expected) < 2 * self.error  # SmolLM2's last V errs by 1.2e-3
        return dict(zip(self.names, actual, strict=True))

    def assert_fused(self, attentions):
        taken = self.placement.taken
        assert sum(count for step, count in taken.items() if ATTENTION.fullmatch(step)) == attentions
        assert "Softmax" not in taken


def tokens(*shape):
    return np.random.default_rng(shape).integers(100, 1000, shape)


def sentences(*lengths):
    """A batch that is padded on the right."""
    mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
    return {"input_ids": tokens(*mask.shape), "attention_mask": mask, "token_type_ids": 0 * mask}


# ---- Encoders ----


@pytest.mark.parametrize(
    ("file", "layers"),
    [
        ("minilm.onnx", 6), ("minilm-optimised.onnx", 6), ("tiny-bert.onnx", 2), ("tiny-bert-dynamo.onnx", 2),
        ("optimum-flan-t5/encoder_model.onnx", 8),
    ],
)  # fmt: skip
def test_encoder(models, file, layers):
    pair = Pair(models / file)
    pair.assert_fused(layers)
    pair.run(sentences(37, 11))
    pair.run(sentences(5))


@pytest.mark.parametrize("narrowed", ["by_the_converter", "by_fp32_as_fp16"])
def test_minilm_in_fp16(models, narrowed):
    path = models / "minilm.onnx"
    if narrowed == "by_the_converter":
        pair = Pair(convert_float_to_float16(onnx.load(path)), path, error=5e-3)
    else:
        pair = Pair(path, error=5e-3, fp32_as_fp16=1)
    pair.assert_fused(6)
    assert (pair.placement.taken["halfk.LayerNorm"], pair.placement.partitions) == (13, 1)
    pair.run(sentences(37, 11))


# ---- Decoders ----


def empty_cache(session, batch):
    past = [value for value in session.get_inputs() if value.name.startswith("past")]
    return {value.name: np.zeros((batch, value.shape[1], 0, 64)) for value in past}


@pytest.mark.parametrize(
    ("file", "layers"),
    [
        ("optimum-smollm2/model.onnx", 30), ("genai-smollm2/model.onnx", 30),
        ("tiny-llama.onnx", 2), ("tiny-llama-dynamo.onnx", 2),
    ],
)  # fmt: skip
def test_llama_with_its_cache(models, file, layers):
    pair = Pair(models / file)
    pair.assert_fused(layers)
    ids, cache, held = tokens(2, 21), empty_cache(pair.stock, 2), 0
    for _ in range(4):
        total = held + ids.shape[1]
        inputs = {"input_ids": ids, "attention_mask": np.ones((2, total))}
        outputs = pair.run(inputs | cache | {"position_ids": np.tile(np.arange(held, total), (2, 1))})
        cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
        ids, held = outputs["logits"][:, -1:].argmax(-1), total


@pytest.mark.parametrize("file", ["tiny-llama.onnx", "tiny-llama-dynamo.onnx", "optimum-smollm2/model.onnx"])
def test_llama_on_prompts_that_are_padded_on_the_left(models, file):
    pair = Pair(models / file)
    mask = np.arange(21) >= [[0], [8]]
    inputs = {"input_ids": tokens(2, 21), "attention_mask": mask, "position_ids": mask * (mask.cumsum(1) - 1)}
    actual, expected = pair.run_both(inputs | empty_cache(pair.stock, 2))
    assert np.isfinite(actual[0]).all()
    assert relative_error([actual[0][mask]], [expected[0][mask]]) < 1e-3  # the padding's logits mean nothing


@pytest.mark.parametrize(("folder", "layers"), [("optimum-whisper", 4), ("optimum-flan-t5", 8)])
def test_encoder_and_merged_decoder(models, folder, layers):
    encoder, decoder = (
        Pair(models / folder / f"{f}.onnx") for f in ("encoder_model", "decoder_model_merged")
    )
    encoder.assert_fused(layers)
    decoder.assert_fused(4 * layers)  # each layer attends twice, in each branch of an If
    mask = np.ones((1, 19))
    speech = np.tanh(normal(1, 80, 300).repeat(10, 2))
    encoded = encoder.run({"input_features": speech, "input_ids": tokens(1, 19), "attention_mask": mask})
    inputs = {"encoder_hidden_states": encoded["last_hidden_state"], "encoder_attention_mask": mask}
    ids, cache = tokens(1, 3), empty_cache(decoder.stock, 1)
    for step in range(4):
        outputs = decoder.run(inputs | cache | {"input_ids": ids, "use_cache_branch": np.array([step > 0])})
        renewed = [name for name in cache if step == 0 or ".decoder." in name]
        cache |= {name: outputs[name.replace("past_key_values", "present")] for name in renewed}
        ids = outputs["logits"][:, -1:].argmax(-1)


# ---- Speech and images ----


def voice(seconds, rate):
    """A buzz with a moving pitch and the formants of a vowel, between silences."""
    time = np.arange(seconds * rate) / rate
    phase = 2 * np.pi * np.cumsum(120 + 25 * np.sin(5 * time)) / rate
    gains = {n: sum(np.exp(-(((120 * n - f) / 150) ** 2)) for f in (700, 1200, 2600)) for n in range(1, 30)}
    sound = sum(gain * np.sin(n * phase) for n, gain in gains.items()) * np.sin(np.pi * time).clip(0)
    return sound / abs(sound).max() + 1e-3 * normal(len(time))


@pytest.mark.parametrize(
    ("rate", "loudness", "error"),
    [
        (16000, 1e-3, 5e-3), (16000, 1, 5e-3), (16000, 32767, 5e-3), (8000, 1, 5e-3),
        (8000, 1e-3, 5e-2), pytest.param(8000, 1e-3, 5e-3, marks=short_of_the_goal("it errs by 1e-2")),
        (8000, 32767, 5e-2), pytest.param(8000, 32767, 5e-3, marks=short_of_the_goal("it errs by 2e-2")),
    ],
)  # fmt: skip
def test_silero_vad_on_a_stream_of_any_loudness(models, rate, loudness, error):
    window = 576 * rate // 16000
    pair = Pair(models / "silero.onnx")
    states = [np.zeros((2, 1, 128), np.float32)] * 2
    samples = (loudness * voice(2, rate)).astype(np.float32)
    for chunk in samples[: len(samples) // window * window].reshape(-1, 1, window):
        with captured_log():
            results = [
                session.run(None, {"input": chunk, "state": state, "sr": np.array(rate)})
                for session, state in zip((pair.halfk, pair.stock), states, strict=True)
            ]
        (actual, expected), states = zip(*results, strict=True)
        np.testing.assert_allclose(actual, expected, atol=error, equal_nan=False)


def spectrogram(waveform):
    frames = np.lib.stride_tricks.sliding_window_view(waveform.ravel(), 512)[::128]
    return abs(np.fft.rfft(frames * np.hanning(512)))


@pytest.mark.parametrize(
    ("view", "error"),
    [(spectrogram, 3e-2), pytest.param(np.ravel, 5e-3, marks=short_of_the_goal("it errs by up to 6e-2"))],
    ids=["spectrum", "samples"],
)
def test_piper(models, view, error):
    """It magnifies any error about a hundredfold: stock's own optimisations move its samples by 5e-5."""
    pair = Pair(models / "piper.onnx")
    for length in 24, 9:
        inputs = {"input": tokens(1, length) % 50 + 14, "input_lengths": np.array([length])}
        (actual,), (expected,) = pair.run_both(inputs | {"scales": np.array([0, 1, 0])})  # no noise
        assert actual.shape == expected.shape
        assert relative_error([view(actual)], [view(expected)]) < error


def printed_page(height, width):
    """Lines of the letters E, H, L and T, in black on white."""
    letters = np.array([[7, 4, 6, 4, 7], [5, 5, 7, 5, 5], [4, 4, 4, 4, 7], [7, 2, 2, 2, 2]], np.uint8)
    glyphs = np.pad(np.unpackbits(letters[..., None], 2)[..., 4:], [(0, 0), (1, 2), (0, 0)])
    text = (
        glyphs[tokens(height // 48, width // 16) % 4].transpose(0, 2, 1, 3).reshape(height // 6, width // 4)
    )
    return np.tile(1 - 2.0 * text.repeat(6, 0).repeat(4, 1), (1, 3, 1, 1))


@pytest.mark.parametrize(
    ("file", "size"), [("ocr-det.onnx", (192, 320)), ("ocr-rec.onnx", (48, 320)), ("ocr-cls.onnx", (48, 192))]
)
def test_rapidocr(models, file, size):
    (actual,), (expected,) = Pair(models / file).run_both({"x": printed_page(*size)})
    assert expected.max() > 0.5, "it must see the text"
    assert relative_error([actual], [expected]) < 3e-3
