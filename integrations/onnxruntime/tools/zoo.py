"""The models that are raced, and the inputs of each race."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Race:
    name: str
    sizes: dict[str, int] = field(default_factory=dict)  # of the variable dimensions
    inputs: dict[str, Any] = field(default_factory=dict)  # the others are made up


def image(name: str, side: int = 224) -> list[Race]:
    return [Race(name, {"height": side, "width": side})]


def text(name: str) -> list[Race]:
    return [Race(f"{name}, 128 tokens", {"length": 128})]


def language_model(name: str) -> list[Race]:
    return [
        Race(f"{name}, 128-token prompt", {"length": 128, "past": 0, "total": 128}),
        Race(f"{name}, one token after 128", {"length": 1, "past": 128, "total": 129}),
    ]


def writing(height: int, width: int) -> Any:
    """Lines of dark strokes on white, in which a detector of text finds some."""
    strokes = np.random.default_rng(0).random((height // 4, width // 2)) < 0.4
    strokes[np.arange(len(strokes)) % 12 // 3 % 3 == 0] = False
    return np.tile(1 - 2 * np.kron(strokes, np.ones((4, 2))), (1, 3, 1, 1))


PHONEMES = np.random.default_rng(0).integers(14, 60, (1, 32))
HELLO_WORLD = [[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]  # in Kokoro's phonemes

ZOO = {
    "minilm": [Race(f"MiniLM, {n} tokens", {"sequence_length": n}) for n in (16, 128)],
    "vit": image("ViT-B/16"),
    "resnet50": image("ResNet-50"),
    "mobilenetv3": image("MobileNetV3-Large"),
    "smollm2": language_model("SmolLM2"),
    "convnext": image("ConvNeXt-T"),
    "swin": image("Swin-T"),
    "detr": image("DETR", 512),
    "deberta": text("DeBERTa"),
    "flan-t5": text("flan-t5-small's encoder"),
    "yolo": image("A YOLO-like net", 640),
    "unet": image("U-Net", 256),
    "deeplab": image("DeepLabV3", 512),
    "resnext": image("ResNeXt-50"),
    "ocr-det": [Race("RapidOCR's detector", inputs={"x": writing(640, 640)})],
    "ocr-rec": [Race("RapidOCR's recogniser", inputs={"x": writing(48, 320)})],
    # The first and last scales are of noise, which would differ from run to run.
    "piper": [Race("Piper", inputs={"input": PHONEMES, "input_lengths": [32], "scales": [0, 1, 0]})],
    "kokoro": [Race("Kokoro", inputs={"input_ids": HELLO_WORLD, "style": np.zeros((1, 256)), "speed": [1]})],
    "lstm": text("LSTM"),
}
# Raced only by name, so that they show what halfk does on models that it was not tuned to.
OTHERS = {
    "resnet18": image("ResNet-18"),
    "bert": text("BERT-base"),
    "e5": text("E5-small"),
    "distilgpt2": language_model("DistilGPT2"),
    "whisper": [Race("Whisper-tiny's encoder")],
}
