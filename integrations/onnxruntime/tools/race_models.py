#!/usr/bin/env python3
"""Races the models that export_models.py wrote, or checks their answers and what loading them costs.

halfk, with its defaults, meets stock ONNX Runtime in fp32, OpenVINO, and ONNX Runtime's dynamic int8.
It needs the wheel and openvino, and tokenizers 0.x to check a language model.
"""

import argparse
import ctypes
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import halfk_onnxruntime
from halfk_onnxruntime import race
from halfk_onnxruntime.inputs import Inputs, make_inputs
from rivals import RIVALS
from zoo import OTHERS, ZOO, Race

RACES = ZOO | OTHERS
CLASSIFIERS = ["vit", "resnet50", "resnet18", "mobilenetv3", "convnext", "swin"]
TOKENIZERS = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "distilgpt2": "distilbert/distilgpt2"}
PROMPT = "The three largest cities in France are"


def megabytes(kind: str) -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[kind].split()[0]) / 1024


def loading_cost(model: Path, with_halfk: bool) -> dict[str, float]:
    """Memory is measured only on Linux."""
    on_linux = sys.platform == "linux"
    before, start = megabytes("VmRSS") if on_linux else 0, time.perf_counter()
    options = race.session_options(1)
    loaded = halfk_onnxruntime.session(model, options) if with_halfk else race.load_stock(model, 1)
    seconds = time.perf_counter() - start
    if not on_linux:
        return {"s": seconds}
    if not with_halfk:  # the provider returns the heap's free pages, so stock gets the same benefit
        ctypes.CDLL(None).malloc_trim(0)
    cost = {"s": seconds, "MB at peak": megabytes("VmHWM") - before, "MB held": megabytes("VmRSS") - before}
    del loaded
    return cost


def check_loading(model: Path) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh_process:
        stock, halfk = fresh_process.map(loading_cost, [model, model], [False, True])
    return ", ".join(f"{halfk[unit]:.3g} {unit} ({halfk[unit] / stock[unit]:.0%} of stock)" for unit in stock)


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


def inputs_for(stock: race.Session, event: Race) -> Inputs:
    """A cache is the model's own, from a prompt. Random keys and values are unlike any that it meets."""
    inputs = make_inputs(stock, event.sizes, {name: np.array(value) for name, value in event.inputs.items()})
    if past := event.sizes.get("past"):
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
    elif model.stem in CLASSIFIERS:
        expected, actual = (s.run(None, {"image": textures()})[0].argmax(1).tolist() for s in (stock, halfk))
        answer = "top-1 classes agree"
    else:
        return ""
    return f"; {sum(a == b for a, b in zip(expected, actual, strict=True))} of {len(actual)} {answer}"


def race_file(model: Path, threads: int, seconds: float, rivals: list[str]) -> list[race.Result]:
    stock, (halfk, placement) = race.load_stock(model, threads), race.load_halfk(model, threads)
    results = []
    for event in RACES[model.stem]:
        inputs = inputs_for(stock, event)
        entrants = {"stock": race.entrant(stock, inputs), "halfk": race.entrant(halfk, inputs)}
        for rival in rivals:
            try:
                entrants[rival] = RIVALS[rival](model, threads, inputs)
            except RuntimeError as error:
                print(f"{event.name}: {rival} cannot run it: {error}")
        results.append(race.race(event.name, threads, placement.kernels, entrants, seconds))
        print(race.describe(results[-1]), flush=True)
    return results


def summarise(results: list[race.Result]) -> None:
    leads = {"stock": [(result.speedup, result.name) for result in results]}
    for result in results:
        for name, rival in result.rivals.items():
            leads.setdefault(name, []).append((rival.lead, result.name))
    for name, rows in leads.items():
        mean, (least, worst) = statistics.geometric_mean(lead for lead, _ in rows), min(rows)
        print(
            f"Over {name}, {results[0].threads} thread(s): {mean:.2f}x in the mean, {least:.2f}x on {worst}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--models", nargs="+", choices=RACES, help="the zoo by default, as far as it is there"
    )
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--json", type=Path, help="also write the races to this new file")
    parser.add_argument("--check", action="store_true", help="check answers and loading instead of racing")
    args = parser.parse_args()
    models = [model for name in args.models or ZOO if (model := args.folder / f"{name}.onnx").exists()]
    if not models or (args.json and args.json.exists()):
        parser.error(f"{args.json} exists already" if models else f"{args.folder} holds none of the models")
    if args.check:
        for model in models:
            print(f"{model.stem}: {check_loading(model)}{check_answers(model)}", flush=True)
        return
    results = []
    for threads in args.threads:
        rows = [row for model in models for row in race_file(model, threads, args.seconds, args.rivals)]
        summarise(rows)
        results += rows
    if args.json:
        race.write_json(results, args.json)


if __name__ == "__main__":
    main()
