"""Whole models from other libraries."""

import halfk.torch
import pytest
import torch
import torchvision
import transformers

from support import assert_close, check, counted_calls, with_statistics

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMALL = {
    "vocab_size": 200,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
    "initializer_range": 0.2,
}


def llama():
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=2, **sizes, **SMALL))


def gpt2():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2, n_embd=64, n_head=4, **SMALL))


def t5():
    sizes = {"d_model": 64, "d_kv": 16, "d_ff": 96, "num_heads": 4, "num_layers": 2}
    config = transformers.T5Config(vocab_size=200, decoder_start_token_id=0, eos_token_id=None, **sizes)
    return transformers.T5ForConditionalGeneration(config)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("make", [llama, gpt2, t5])
def test_generate_with_padding_and_a_cache(make, inplace):
    model, tokens = make().eval(), torch.randint(2, 200, (2, 9))
    tokens[0, :3] = 0
    options = {
        "attention_mask": tokens != 0,
        "max_new_tokens": 6,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    expected = model.generate(tokens, **options)
    optimized = halfk.torch.optimize(model, inplace=inplace)
    with counted_calls() as calls:
        result = optimized.generate(tokens, **options)
    assert calls["linear"] >= 6 * 9
    assert torch.equal(result.sequences, expected.sequences)
    assert_close(result.logits, expected.logits)


def test_save_pretrained(tmp_path):
    model = gpt2()
    halfk.torch.optimize(model).save_pretrained(tmp_path / "whole")
    assert_close(type(model).from_pretrained(tmp_path / "whole").state_dict(), model.state_dict(), 0)
    with pytest.raises(RuntimeError, match="would not be whole"):
        halfk.torch.optimize(model, inplace=True).save_pretrained(tmp_path / "freed")


def test_a_trained_encoder_in_a_pipeline():
    model, tokenizer = (
        transformers.AutoModel.from_pretrained(MINILM),
        transformers.AutoTokenizer.from_pretrained(MINILM),
    )
    texts = ["A short one.", "And a sentence that is long enough for the other to be padded."]
    calls = check(model, **tokenizer(texts, padding=True, return_tensors="pt"), output_hidden_states=True)
    assert (calls["linear"], calls["attention"]) == (37, 6)

    def features(model):
        return torch.tensor(
            transformers.pipeline("feature-extraction", model=model, tokenizer=tokenizer)(texts[1])
        )

    assert_close(features(halfk.torch.optimize(model)), features(model))


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small", "shufflenet_v2_x0_5", "squeezenet1_1"])
def test_every_convolution_of_a_cnn_is_fused(name):
    model, x = with_statistics(torchvision.models.get_model(name)), torch.randn(2, 3, 64, 64)
    assert check(model, x)["convolve"] == sum(isinstance(m, torch.nn.Conv2d) for m in model.modules())
    (optimized := halfk.torch.optimize(model))(x)
    with torch.profiler.profile() as profile:
        optimized(x)
    assert not {"aten::batch_norm", "aten::relu", "aten::hardswish"} & {
        event.name for event in profile.events()
    }
