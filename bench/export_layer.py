#!/usr/bin/env python3
"""Writes a real layer's operands as raw fp16 files, and prints the command that times them.

The layer is the first feed-forward product of sentence-transformers/all-MiniLM-L6-v2. Its input rows are the
model's layer-normed embeddings of real text. Needs: pip install huggingface_hub numpy safetensors
"""

import argparse
import re
import shlex
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WEIGHT = "encoder.layer.0.intermediate.dense.weight"
LAYER_NORM_EPSILON = 1e-12
TOKENS = 128

# The opening of Lincoln's Gettysburg Address.
TEXT = """Four score and seven years ago our fathers brought forth on this continent, a new nation,
conceived in Liberty, and dedicated to the proposition that all men are created equal. Now we are engaged in
a great civil war, testing whether that nation, or any nation so conceived and so dedicated, can long
endure. We are met on a great battle-field of that war. We have come to dedicate a portion of that field, as
a final resting place for those who here gave their lives that that nation might live. It is altogether
fitting and proper that we should do this. But, in a larger sense, we can not dedicate, we can not
consecrate, we can not hallow this ground."""


def tokenize() -> list[int]:
    """Whole words only: the text is plain enough that the vocabulary has nearly all of them."""
    vocabulary = Path(hf_hub_download(MODEL, "vocab.txt")).read_text(encoding="utf-8").split("\n")
    words = ["[CLS]", *re.findall(r"\w+|\S", TEXT.lower())[: TOKENS - 2], "[SEP]"]
    return [vocabulary.index(word if word in vocabulary else "[UNK]") for word in words]


def embed(tensors: dict[str, NDArray[np.float32]]) -> NDArray[np.float32]:
    tokens = tokenize()
    rows = (
        tensors["embeddings.word_embeddings.weight"][tokens]
        + tensors["embeddings.position_embeddings.weight"][: len(tokens)]
        + tensors["embeddings.token_type_embeddings.weight"][0]
    )
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(rows.var(axis=1, keepdims=True) + LAYER_NORM_EPSILON)
    normed: NDArray[np.float32] = (
        rows * tensors["embeddings.LayerNorm.weight"] + tensors["embeddings.LayerNorm.bias"]
    )
    return normed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path("build-bench/minilm"), help="(%(default)s)"
    )
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    tensors = load_file(hf_hub_download(MODEL, "model.safetensors"))
    a, b = embed(tensors), tensors[WEIGHT].T  # PyTorch stores N x K
    command = ["bench/run", "gemm"]
    for name, matrix in ("a", a), ("b", b):
        path = folder / f"{name}.f16"
        matrix.astype("<f2").tofile(path)  # always row-major
        command += [f"--{name}", str(path)]
    b.T.astype("<f2").tofile(folder / "weight.f16")  # for HALFK_TEST_WEIGHTS
    print(shlex.join([*command, f"{a.shape[0]}x{b.shape[1]}x{a.shape[1]}"]))


if __name__ == "__main__":
    main()
