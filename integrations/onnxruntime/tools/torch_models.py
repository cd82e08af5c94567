"""PyTorch models, with example inputs, and their export. Batch, length or image size stays variable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import nn

Axes = dict[int, str]
ANY_IMAGE = {0: "batch", 2: "height", 3: "width"}


@dataclass
class Export:
    model: Any  # owns the weights
    forward: Callable[..., Any]  # takes the inputs by position
    inputs: dict[str, tuple[Any, Axes]]  # an example of each, and its variable axes
    outputs: list[str]


def tokens(length: int, axis: str = "length") -> tuple[Any, Axes]:
    return torch.ones(2, length, dtype=torch.int64), {0: "batch", 1: axis}


def images(side: int = 224, axes: Axes = ANY_IMAGE) -> dict[str, tuple[Any, Axes]]:
    return {"image": (torch.randn(2, 3, side, side), axes)}


def calibrated(export: Export) -> Export:
    """Gives an untrained model's batch norms real statistics, so that its values neither fade nor explode."""
    for norm in export.model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1
            nn.init.uniform_(norm.weight, 0.2, 0.6)
            nn.init.uniform_(norm.bias, 0, 0.5)
    export.model.train()
    export.forward(*(example for example, _ in export.inputs.values()))
    return export


# ---- Images ----


def classifier(name: str, axes: Axes = ANY_IMAGE) -> Export:
    model = timm.create_model(name, pretrained=True)
    return Export(model, model, images(axes=axes), ["logits"])


def vit() -> Export:
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return Export(model, lambda x: model(x).logits, images(axes={0: "batch"}), ["logits"])


def detr() -> Export:
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return Export(model, lambda x: model(x)[:2], images(), ["logits", "boxes"])


def resnext() -> Export:
    model = torchvision.models.resnext50_32x4d()
    return calibrated(Export(model, model, images(), ["logits"]))


def deeplab() -> Export:
    model = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)

    def forward(x: Any) -> tuple[Any, Any]:
        logits = model(x)["out"]
        return logits, logits.argmax(1)

    return calibrated(Export(model, forward, images(), ["logits", "classes"]))


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, activation: Any = nn.SiLU) -> Any:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), activation())


def unet() -> Export:
    def block(inputs: int, outputs: int) -> Any:
        return nn.Sequential(*(convolution(n, outputs, activation=nn.ReLU) for n in (inputs, outputs)))

    widths = [32, 64, 128, 256, 512]
    down = nn.ModuleList(block(a, b) for a, b in pairwise([3, *widths]))
    enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
    up = nn.ModuleList(block(2 * width, width) for width in widths[-2::-1])
    head = nn.Conv2d(widths[0], 2, 1)

    def forward(x: Any) -> Any:
        skips = [down[0](x)]
        for layer in down[1:]:
            skips.append(layer(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for transposed, layer in zip(enlarge, up, strict=True):
            x = layer(torch.cat([transposed(x), skips.pop()], 1))
        return head(x)

    return calibrated(Export(nn.ModuleList([down, enlarge, up, head]), forward, images(), ["logits"]))


def yolo() -> Export:
    """A detector of YOLO's kind: split residual stages, pyramid pooling, a top-down neck and three heads."""
    model = nn.ModuleDict()

    def layer(name: str, x: Any, width: int, size: int = 3, stride: int = 1) -> Any:
        if name not in model:  # the first call makes the layers
            model[name] = convolution(x.size(1), width, size, stride)
        return model[name](x)

    def stage(name: str, x: Any, width: int, depth: int) -> Any:
        parts, half = list(layer(f"{name}_in", x, width, 1).chunk(2, 1)), width // 2
        for i in range(depth):
            parts.append(parts[-1] + layer(f"{name}_{i}b", layer(f"{name}_{i}a", parts[-1], half), half))
        return layer(f"{name}_out", torch.cat(parts, 1), width, 1)

    def forward(x: Any) -> Any:
        levels = [layer("stem", x, 16, stride=2)]
        for width, depth in (32, 1), (64, 2), (128, 2), (256, 1):
            smaller = layer(f"down{width}", levels[-1], width, stride=2)
            levels.append(stage(f"stage{width}", smaller, width, depth))
        pooled = [layer("pool_in", levels.pop(), 128, 1)]
        for _ in range(3):
            pooled.append(nn.functional.max_pool2d(pooled[-1], 5, 1, 2))
        features = [layer("pool_out", torch.cat(pooled, 1), 256, 1)]
        for width in 128, 64:
            larger = nn.functional.interpolate(features[-1], scale_factor=2)
            features.append(stage(f"neck{width}", torch.cat([larger, levels.pop()], 1), width, 1))
        heads = [layer(f"out{i}", layer(f"head{i}", x, 80), 84, 1) for i, x in enumerate(features)]
        boxes, classes = torch.cat([head.flatten(2) for head in heads], 2).split([4, 80], 1)
        return torch.cat([boxes, classes.sigmoid()], 1)

    forward(torch.randn(2, 3, 64, 64))
    return calibrated(Export(model, forward, images(), ["detections"]))


# ---- Text and speech ----


def encoder(model: Any) -> Export:
    def forward(ids: Any, mask: Any) -> Any:
        return model(input_ids=ids, attention_mask=mask).last_hidden_state

    inputs = {"input_ids": tokens(9), "attention_mask": tokens(9)}
    return Export(model, forward, inputs, ["last_hidden_state"])


def deberta() -> Export:
    """DeBERTa-v3-small's layers, with a smaller vocabulary."""
    config = transformers.DebertaV2Config(
        vocab_size=8000, hidden_size=768, num_hidden_layers=6, num_attention_heads=12, intermediate_size=3072,
        relative_attention=True, position_buckets=256, pos_att_type=["p2c", "c2p"], share_att_key=True,
        norm_rel_ebd="layer_norm", position_biased_input=False,
    )  # fmt: skip
    return encoder(transformers.DebertaV2Model(config))


def lstm() -> Export:
    model = nn.ModuleList([nn.Embedding(1000, 256), nn.LSTM(256, 512, 2, bidirectional=True)])
    model.append(nn.Linear(1024, 32))

    def forward(ids: Any) -> Any:
        return model[2](model[1](model[0](ids.T))[0])

    return Export(model, forward, {"input_ids": tokens(9)}, ["logits"])


def whisper() -> Export:
    model = transformers.AutoModel.from_pretrained("openai/whisper-tiny").encoder
    features = torch.rand(2, 80, 3000), {0: "batch"}
    return Export(model, lambda x: model(x)[0], {"features": features}, ["last_hidden_state"])


def decoder(model: Any) -> Export:
    """With the names of inputs and outputs that Optimum gives a decoder with a cache."""
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    size = config.hidden_size // config.num_attention_heads
    parts = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]

    def forward(ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
        cache = transformers.DynamicCache()
        for layer in range(config.num_hidden_layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    inputs = {"input_ids": tokens(3), "attention_mask": tokens(8, "total"), "position_ids": tokens(3)}
    for part in parts:
        inputs[f"past_key_values.{part}"] = torch.rand(2, heads, 5, size), {0: "batch", 2: "past"}
    return Export(model, forward, inputs, ["logits", *(f"present.{part}" for part in parts)])


def trained_encoder(name: str) -> Export:
    return encoder(transformers.AutoModelForTextEncoding.from_pretrained(name))


def trained_decoder(name: str) -> Export:
    return decoder(transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32))


TINY = {"vocab_size": 1000, "hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2}


def tiny_llama() -> Any:
    config = transformers.LlamaConfig(**TINY, num_attention_heads=4, num_key_value_heads=2)
    return transformers.LlamaForCausalLM(config)


def tiny_bert() -> Any:
    return transformers.BertModel(transformers.BertConfig(**TINY, num_attention_heads=4))


MODELS: dict[str, Callable[[], Export]] = {
    "vit": vit,
    "resnet50": partial(classifier, "resnet50.a1_in1k"),
    "resnet18": partial(classifier, "resnet18.a1_in1k"),
    "mobilenetv3": partial(classifier, "mobilenetv3_large_100.ra_in1k"),
    "convnext": partial(classifier, "convnext_tiny.fb_in1k"),
    "swin": partial(classifier, "swin_tiny_patch4_window7_224.ms_in1k", {0: "batch"}),
    "detr": detr,
    "smollm2": partial(trained_decoder, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "distilgpt2": partial(trained_decoder, "distilbert/distilgpt2"),
    "bert": partial(trained_encoder, "google-bert/bert-base-uncased"),
    "e5": partial(trained_encoder, "intfloat/e5-small-v2"),
    "flan-t5": partial(trained_encoder, "google/flan-t5-small"),
    "whisper": whisper,
    # These have seeded random weights.
    "resnext": resnext,
    "deeplab": deeplab,
    "unet": unet,
    "yolo": yolo,
    "deberta": deberta,
    "lstm": lstm,
    "tiny-llama": lambda: decoder(tiny_llama()),
    "tiny-bert": lambda: encoder(tiny_bert()),
}


def write(name: str, path: Path, dynamo: bool) -> None:
    torch.manual_seed(0)
    with torch.no_grad():
        export = MODELS[name]()
        module = type("Wrapper", (nn.Module,), {"forward": lambda _, *inputs: export.forward(*inputs)})()
        module.model = export.model
        examples = tuple(example for example, _ in export.inputs.values())
        axes = {name: variable for name, (_, variable) in export.inputs.items()}
        options: dict[str, Any] = {"opset_version": 17, "dynamic_axes": axes}
        if dynamo:
            shapes = tuple(axes.values())
            options = {"dynamic_shapes": (shapes,), "external_data": False, "verbose": False}
        names = {"input_names": list(axes), "output_names": export.outputs}
        torch.onnx.export(module.eval(), examples, path, dynamo=dynamo, **names, **options)
