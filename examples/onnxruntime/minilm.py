"""Runs all-MiniLM-L6-v2 on halfk.Gemm beside stock ONNX Runtime: ranking, agreement, size and latency."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import ModelProto, numpy_helper
from tokenizers import Tokenizer

from engine import Inputs, Runner, load, median_seconds, stock_fp16_copy
from rewrite import DOMAIN, rewrite

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MIN_COSINE = 0.9999
QUERY = "How can I make a neural network run faster on a CPU?"
SENTENCES = [
    "The bakery on the corner opens at six.",
    "Half-precision weights speed up inference, because the processor reads half as much memory.",
    "She ran faster than anyone else in the race.",
    "Deep learning models are trained by gradient descent.",
    "Vector instructions let one core multiply many numbers at once.",
]


def tokenize(tokenizer: Tokenizer, texts: list[str], max_tokens: int = 128) -> Inputs:
    tokenizer.enable_padding()
    tokenizer.enable_truncation(max_tokens)
    encodings = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
    }


def embed(run: Runner, inputs: Inputs) -> NDArray[Any]:
    """A unit vector for each text: the direction of its tokens' mean."""
    sums = (run(inputs)[0].astype(np.float64) * inputs["attention_mask"][..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def report_agreement(stock: Runner, halfk: Runner, tokenizer: Tokenizer) -> bool:
    inputs = tokenize(tokenizer, [QUERY, *SENTENCES])
    expected, actual = embed(stock, inputs), embed(halfk, inputs)
    stock_scores, scores = expected[1:] @ expected[0], actual[1:] @ actual[0]
    print(f"\n{QUERY}\n    halfk     fp32")
    for i in np.argsort(-scores):
        print(f"{scores[i]:9.5f}{stock_scores[i]:9.5f}  {SENTENCES[i]}")
    cosine = float((expected * actual).sum(axis=1).min())
    same_order = np.array_equal(np.argsort(scores), np.argsort(stock_scores))
    print(f"\nLeast cosine similarity to the fp32 embeddings: {cosine:.8f} (needed: {MIN_COSINE})")
    print(f"The ranking is {'the same' if same_order else 'DIFFERENT'}.")
    return cosine >= MIN_COSINE and same_order


def weight_bytes(model: ModelProto, domain: str) -> int:
    products = [n for n in model.graph.node if n.domain == domain and n.op_type in ("MatMul", "Gemm")]
    names = {node.input[1] for node in products}
    return sum(numpy_helper.to_array(t).nbytes for t in model.graph.initializer if t.name in names)


def report_sizes(original: ModelProto, rewritten: ModelProto) -> None:
    before, after = weight_bytes(original, ""), weight_bytes(rewritten, DOMAIN)
    print(f"\nRewritten weights: {before / 1e6:.1f} MB -> {after / 1e6:.1f} MB")
    print(f"Whole model:       {original.ByteSize() / 1e6:.1f} MB -> {rewritten.ByteSize() / 1e6:.1f} MB")


def report_latency(
    original: ModelProto, rewritten: ModelProto, tokenizer: Tokenizer, operators: Path
) -> None:
    half = stock_fp16_copy(original)
    print("\nMedian latency of one text in ms, and halfk's speed-up")
    print("threads  tokens  stock fp32  stock fp16    halfk  over fp32  over fp16")
    for threads in (1, 2):
        runners = [load(original, threads), load(half, threads), load(rewritten, threads, operators)]
        for tokens in (8, 32, 128):
            inputs = tokenize(tokenizer, [" ".join(SENTENCES * 4)], tokens)
            fp32, fp16, halfk = (1e3 * seconds for seconds in median_seconds(runners, inputs))
            times = f"{fp32:12.2f}{fp16:12.2f}{halfk:9.2f}"
            print(f"{threads:7}{tokens:8}{times}{fp32 / halfk:10.2f}x{fp16 / halfk:10.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", type=Path, help="libhalfk_ops.so")
    parser.add_argument("--check", action="store_true", help="check the agreement only")
    args = parser.parse_args()

    original = onnx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    rewritten = rewrite(original, fuse_residuals=True)
    if not report_agreement(load(original, 2), load(rewritten, 2, args.operators), tokenizer):
        sys.exit("FAILED: the rewritten model disagrees with the original")
    if not args.check:
        report_sizes(original, rewritten)
        report_latency(original, rewritten, tokenizer, args.operators)


if __name__ == "__main__":
    main()
