"""The models that race.py times: each is a function that gives a module and its arguments."""

from collections.abc import Callable
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

Case = tuple[nn.Module, tuple[Tensor, ...]]


class Main(nn.Module):  # type: ignore[misc]
    """A Hugging Face model's main output."""

    def __init__(self, model: nn.Module, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *args: Tensor) -> Tensor:
        return self.model(**dict(zip(self.names, args, strict=True)))[0]


class Decode(nn.Module):  # type: ignore[misc]
    """One more token, after a prompt whose keys and values are cached."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.cache: Any = None

    def forward(self, tokens: Tensor) -> Tensor:
        if self.cache is None:
            self.cache = self.model(tokens[:, :-1]).past_key_values
        logits = self.model(tokens[:, -1:], past_key_values=self.cache).logits
        self.cache.crop(-1)
        return logits


def tokens(count: int = 128) -> Tensor:
    return torch.randint(1000, 20000, (1, count))


def image(size: int = 224) -> Tensor:
    """Smooth, as a photograph is."""
    coarse = nn.functional.interpolate(torch.randn(1, 3, 14, 14), size, mode="bilinear")
    return coarse + 0.2 * torch.randn(1, 3, size, size)


def pretrained(name: str, loader: Any = transformers.AutoModel) -> nn.Module:
    return loader.from_pretrained(name, dtype=torch.float32)


def language_model(name: str) -> nn.Module:
    return pretrained(name, transformers.AutoModelForCausalLM)


def untrained(model: nn.Module) -> Case:
    """With batch norms that have seen data, so that the activations neither vanish nor grow."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
            nn.init.constant_(module.bias, 1)
    with torch.no_grad():
        model.train()(torch.cat([image(), image()]))
    return model, (image(),)


def from_torchvision(name: str) -> Callable[[], Case]:
    return lambda: untrained(torchvision.models.get_model(name))


def from_timm(name: str) -> Callable[[], Case]:
    return lambda: (timm.create_model(name, pretrained=True), (image(),))


GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"

MODELS: dict[str, Callable[[], Case]] = {
    "BERT-base": lambda: (Main(pretrained("google-bert/bert-base-uncased"), "input_ids"), (tokens(),)),
    "ViT-B/16": lambda: (Main(pretrained("google/vit-base-patch16-224"), "pixel_values"), (image(),)),
    "ResNet-50": from_timm("resnet50.a1_in1k"),
    "MobileNetV3": from_timm("mobilenetv3_large_100.ra_in1k"),
    "GPT-2": lambda: (Main(language_model(GPT2), "input_ids"), (tokens(),)),
    "SmolLM2": lambda: (Main(language_model(SMOLLM2), "input_ids"), (tokens(),)),
    "GPT-2 decode": lambda: (Decode(language_model(GPT2)), (tokens(),)),
    "SmolLM2 decode": lambda: (Decode(language_model(SMOLLM2)), (tokens(),)),
    "MiniLM": lambda: (
        Main(pretrained("sentence-transformers/all-MiniLM-L6-v2"), "input_ids"),
        (tokens(32),),
    ),
    "T5-small": lambda: (
        Main(pretrained("google/flan-t5-small"), "input_ids", "decoder_input_ids"),
        (tokens(), tokens(32)),
    ),
    "Whisper-tiny": lambda: (
        Main(pretrained("openai/whisper-tiny").encoder, "input_features"),
        (torch.randn(1, 80, 3000) / 2,),
    ),
    "wav2vec2": lambda: (
        Main(pretrained("facebook/wav2vec2-base-960h"), "input_values"),
        (torch.randn(1, 32000),),
    ),
    "ConvNeXt-T": from_timm("convnext_tiny.fb_in1k"),
    "Swin-T": from_timm("swin_tiny_patch4_window7_224.ms_in1k"),
    "EfficientNet-B0": from_torchvision("efficientnet_b0"),
    "ShuffleNetV2": from_torchvision("shufflenet_v2_x1_0"),
    "DenseNet-121": from_torchvision("densenet121"),
    "nn.Transformer": lambda: (
        nn.Transformer(256, 4, 3, 3, 1024, batch_first=True),
        (torch.randn(2, 64, 256), torch.randn(2, 32, 256)),
    ),
}
