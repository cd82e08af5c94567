"""Embeds 32 passages with fastembed and MiniLM."""

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import snapshot_download
from timing import main

NAME = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The cat slept on the warm windowsill for most of the afternoon.",
    "Interest rates rose again, and the markets fell soon after they opened.",
    "Simmer the onions in butter until they are soft, and then add the rice.",
    "The telescope found a faint planet that circles a nearby red star.",
]
PASSAGES = [" ".join([sentence] * count) for count in range(1, 9) for sentence in SENTENCES]

TextEmbedding.add_custom_model(NAME, PoolingType.MEAN, True, ModelSource(hf=NAME), dim=384)
folder = snapshot_download(NAME, allow_patterns=["*.json", "onnx/model.onnx"])
model = TextEmbedding(NAME, specific_model_path=folder)
main(lambda: list(model.embed(PASSAGES)))
