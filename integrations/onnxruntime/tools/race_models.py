#!/usr/bin/env python3
"""Races the models that export_models.py wrote, or checks their answers and memory.

It needs the wheel, and tokenizers 0.x to check a language model.
"""

import argparse
import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from halfk_onnxruntime import race
from halfk_onnxruntime.inputs import Inputs, make_inputs

IMAGE = {"height": 224, "width": 224}
# For each file, its races and their sizes.
RACES: dict[str, dict[str, dict[str, int]]] = {
    "minilm": {
        "MiniLM, 16 tokens": {"sequence_length": 16},
        "MiniLM, 128 tokens": {"sequence_length": 128},
    },
    "vit": {"ViT-B/16": {}},
    "resnet50": {"ResNet-50": IMAGE},
    "mobilenetv3": {"MobileNetV3-Large": IMAGE},
    "smollm2": {
        "SmolLM2, 128-token prompt": {"length": 128, "past": 0, "total": 128},
        "SmolLM2, one token after 128": {"length": 1, "past": 128, "total": 129},
    },
    "resnet18": {"ResNet-18": IMAGE},
    "bert": {"BERT-base, 128 tokens": {"length": 128}},
    "distilgpt2": {"DistilGPT2, one token after 128": {"length": 1, "past": 128, "total": 129}},
    "whisper": {"Whisper-tiny's encoder": {}},
}
TOKENIZERS = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "distilgpt2": "distilbert/distilgpt2"}
PROMPT = "The three largest cities in France are"


def resident_megabytes() -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


def loading_cost(model: Path, with_halfk: bool) -> float:
    before = resident_megabytes()
    loaded = race.load_halfk(model, 1) if with_halfk else race.load_stock(model, 1)
    if not with_halfk:  # the provider returns the heap's free pages, so stock gets the same benefit
        ctypes.CDLL(None).malloc_trim(0)
    cost = resident_megabytes() - before
    del loaded
    return cost


def memory_after_loading(model: Path, with_halfk: bool) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        return fresh_process.submit(loading_cost, model, with_halfk).result()


def greedy_tokens(session: race.Session, prompt: list[int], count: int = 32) -> list[int]:
    inputs = make_inputs(session, {"length": 1, "past": 0, "total": 1}, {})
    cache = [name for name in inputs if name.startswith("past")]
    tokens, fed = list(prompt), 0
    for _ in range(count):
        inputs["input_ids"] = np.array([tokens[fed:]])
        inputs["position_ids"] = np.arange(fed, len(tokens))[None]
        inputs["attention_mask"] = np.ones((1, len(tokens)), np.int64)
        logits, *present = session.run(None, inputs)
        inputs |= dict(zip(cache, present, strict=True))
        fed = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def inputs_for(stock: race.Session, sizes: dict[str, int]) -> Inputs:
    """A cache is the model's own, from a prompt. Random keys and values are unlike any that it meets."""
    inputs = make_inputs(stock, sizes, {})
    if past := sizes.get("past"):
        _, *present = stock.run(None, make_inputs(stock, {"length": past, "past": 0, "total": past}, {}))
        inputs |= dict(zip([name for name in inputs if name.startswith("past")], present, strict=True))
        inputs["position_ids"] += past
    return inputs


def textures(count: int = 16) -> Any:
    """Coloured blocks of many sizes, which a classifier tells apart, unlike plain noise."""
    generator = np.random.default_rng(0)
    sides = generator.choice([2, 4, 8, 16, 28, 56], count)
    blocks = [
        np.kron(generator.standard_normal((3, side, side)), np.ones((224 // side,) * 2)) for side in sides
    ]
    return np.array(blocks, np.float32)


def check_answers(model: Path) -> str:
    stock, (halfk, _) = race.load_stock(model, 1), race.load_halfk(model, 1)
    if model.stem in TOKENIZERS:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_pretrained(TOKENIZERS[model.stem])
        expected, actual = (greedy_tokens(s, tokenizer.encode(PROMPT).ids) for s in (stock, halfk))
        answer = f"greedy tokens agree: {tokenizer.decode(actual)!r}"
    elif stock.get_inputs()[0].name == "image":
        expected, actual = (s.run(None, {"image": textures()})[0].argmax(1).tolist() for s in (stock, halfk))
        answer = "top-1 classes agree"
    else:
        return ""
    return f"; {sum(a == b for a, b in zip(expected, actual, strict=True))} of {len(actual)} {answer}"


def race_file(model: Path, threads: int, seconds: float) -> list[race.Result]:
    stock, (halfk, placement) = race.load_stock(model, threads), race.load_halfk(model, threads)
    return [
        race.race(name, stock, halfk, placement.kernels, inputs_for(stock, sizes), seconds)
        for name, sizes in RACES[model.stem].items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=RACES, help="all that are in the folder by default")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--json", type=Path, help="also write the races to this new file")
    parser.add_argument("--check", action="store_true", help="check answers and memory instead of racing")
    args = parser.parse_args()
    models = [model for name in args.models or RACES if (model := args.folder / f"{name}.onnx").exists()]
    if not models or (args.json and args.json.exists()):
        parser.error(f"{args.json} exists already" if models else f"{args.folder} holds none of the models")
    results = []
    for model in models:
        if args.check:
            stock, halfk = (memory_after_loading(model, with_halfk) for with_halfk in (False, True))
            memory = f"{halfk:.0f} MB, {halfk / stock:.0%} of stock's {stock:.0f}"
            print(f"{model.stem}: {memory}{check_answers(model)}", flush=True)
            continue
        for threads in args.threads:
            for result in race_file(model, threads, args.seconds):
                print(race.describe(result), flush=True)
                results.append(result)
    if args.json:
        race.write_json(results, args.json)


if __name__ == "__main__":
    main()
