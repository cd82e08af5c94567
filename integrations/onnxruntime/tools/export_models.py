#!/usr/bin/env python3
"""Exports models from Hugging Face to fp32 ONNX files, with PyTorch. Needs timm, transformers and onnxscript.

Each NAME.onnx is made once. Its batch, length or image size stays variable.
"""

import argparse
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from huggingface_hub import hf_hub_download

Axes = dict[int, str]


@dataclass
class Export:
    model: Any
    inputs: dict[str, tuple[Any, Axes]]  # an example of each, and its variable axes
    outputs: list[str]


def as_module(model: Any, forward: Callable[..., Any]) -> Any:
    """A module that owns `model`'s weights and takes its inputs by position."""
    module = type("Wrapper", (torch.nn.Module,), {"forward": lambda _, *inputs: forward(*inputs)})()
    module.model = model
    return module.eval()


def tokens(length: int, axis: str = "length") -> tuple[Any, Axes]:
    return torch.ones(2, length, dtype=torch.int64), {0: "batch", 1: axis}


def cnn(name: str) -> Export:
    image = torch.rand(2, 3, 224, 224), {0: "batch", 2: "height", 3: "width"}
    model = timm.create_model(name, pretrained=True)
    return Export(as_module(model, model), {"image": image}, ["logits"])


def vit(name: str) -> Export:
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    image = torch.rand(2, 3, 224, 224), {0: "batch"}
    return Export(as_module(model, lambda x: model(x).logits), {"image": image}, ["logits"])


def encoder(name: str) -> Export:
    model = transformers.AutoModel.from_pretrained(name)
    module = as_module(model, lambda ids, mask: model(input_ids=ids, attention_mask=mask).last_hidden_state)
    return Export(module, {"input_ids": tokens(9), "attention_mask": tokens(9)}, ["last_hidden_state"])


def speech_encoder(name: str) -> Export:
    model = transformers.AutoModel.from_pretrained(name).encoder
    features = torch.rand(2, 80, 3000), {0: "batch"}
    return Export(as_module(model, lambda x: model(x)[0]), {"features": features}, ["last_hidden_state"])


def decoder(name: str) -> Export:
    """With the names of inputs and outputs that Optimum gives a decoder with a cache."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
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
    return Export(as_module(model, forward), inputs, ["logits", *(f"present.{part}" for part in parts)])


MODELS: dict[str, Callable[[], Export]] = {
    "vit": partial(vit, "google/vit-base-patch16-224"),
    "resnet50": partial(cnn, "resnet50.a1_in1k"),
    "mobilenetv3": partial(cnn, "mobilenetv3_large_100.ra_in1k"),
    "smollm2": partial(decoder, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "distilgpt2": partial(decoder, "distilbert/distilgpt2"),
    "resnet18": partial(cnn, "resnet18.a1_in1k"),
    "bert": partial(encoder, "google-bert/bert-base-uncased"),
    "e5": partial(encoder, "intfloat/e5-small-v2"),
    "whisper": partial(speech_encoder, "openai/whisper-tiny"),
}
HEADLINE = ["minilm", "vit", "resnet50", "mobilenetv3", "smollm2"]


def write(export: Export, path: Path, dynamo: bool) -> None:
    examples = tuple(example for example, _ in export.inputs.values())
    axes = {name: variable for name, (_, variable) in export.inputs.items()}
    options: dict[str, Any] = {"opset_version": 17, "dynamic_axes": axes}
    if dynamo:
        shapes = tuple(dict.fromkeys(variable, torch.export.Dim.AUTO) for variable in axes.values())
        options = {"dynamic_shapes": (shapes,), "external_data": False}
    with torch.no_grad():
        names = {"input_names": list(axes), "output_names": export.outputs}
        torch.onnx.export(export.model, examples, path, dynamo=dynamo, **names, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=["minilm", *MODELS], default=HEADLINE)
    parser.add_argument(
        "--dynamo", action="store_true", help="use PyTorch's newer exporter: NAME-dynamo.onnx"
    )
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        path = args.folder / f"{name}{'-dynamo' if args.dynamo and name in MODELS else ''}.onnx"
        if path.exists():
            continue
        unfinished = path.with_suffix(".part")
        if name in MODELS:
            write(MODELS[name](), unfinished, args.dynamo)
        else:
            shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), unfinished)
        unfinished.rename(path)
        print(f"Wrote {path}")


if __name__ == "__main__":
    main()
