"""Speaks a sentence with Piper, without its noise, so that each run is the same."""

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from timing import main

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TEXT = "The quick brown fox jumps over the lazy dog, and then runs home through the fields."

voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json")))
steady = SynthesisConfig(noise_scale=0, noise_w_scale=0)
main(lambda: np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(TEXT, steady)]))
