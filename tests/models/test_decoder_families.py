"""Mistral, Qwen, Gemma, Phi-3 and SmolLM3 against `transformers`, on tiny random models."""

import json
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers

from decoders import DECODERS, GEMMA, LAYER_ROPES, LONGROPE, WIDE_HEADS, YARN, open_decoder, tiny_decoder
from language import assert_steps_match, edit_json, fit_text, padded, sentences, stored_weights, write_records
from support import LATEST, assert_same_run, column, probabilities, trainctl

CLASSIFIER = transformers.AutoModelForSequenceClassification
DATA = {"text": {"path": "t.jsonl"}}
# Each character is a token. A batch has texts within the window, and beyond the kernel's first 32 queries.
LONG = "QWERTYUIOPASDFGHJKLZXCVBNMPOIUYTREWQLKJH"
TEXTS = [LONG, "ZX", LONG[9:20], LONG[::-2], *sentences(4, most=5), "A", "BC", "DEF", "G"]
UNSCALED = {"rope_type": "default", "rope_theta": 50.0}
ALL_FULL = {"layer_types": ["full_attention"] * 2}
# What the tiny model would be if one of its settings were dropped.
ABLATIONS = {
    "mistral": [{"sliding_window": 6}],
    "qwen2": [ALL_FULL, {"rope_parameters": UNSCALED}, {"rope_parameters": YARN | {"attention_factor": 1.0}}],
    "qwen3": [{"rms_norm_eps": 0.01}],
    "gemma2": [ALL_FULL, {"attn_logit_softcapping": None}, {"final_logit_softcapping": None}],
    "gemma3_text": [
        {"sliding_window": 6},
        {"query_pre_attn_scalar": 16},
        *({"rope_parameters": LAYER_ROPES | {layer_type: UNSCALED}} for layer_type in LAYER_ROPES),
    ],
    "phi3": [
        {"sliding_window": None},
        {"max_position_embeddings": 64},
        {"rope_parameters": UNSCALED | {"partial_rotary_factor": 0.75}},
    ],
    "smollm3": [ALL_FULL, {"no_rope_layers": [1, 1]}],
}


@pytest.fixture(autouse=True)
def texts(workplace):
    write_records("t.jsonl", [{"prompt": "", "completion": text} for text in TEXTS])


def named(**more):
    return "model=" + json.dumps({"from_pretrained": {"name": "base"} | more})


def batches(tokenizer):
    rows = [[*ids, tokenizer.eos_token_id] for ids in tokenizer(TEXTS).input_ids]
    return [padded(rows[at : at + 4], rows[at : at + 4]) for at in (0, 4, 8)]


@torch.no_grad()
def log_probabilities(model, tokenizer):
    return model(torch.tensor([tokenizer(LONG).input_ids])).logits[0, 1:].log_softmax(-1).numpy()


def our_log_probabilities():
    Path("prefixes.txt").write_text("\n".join(LONG[:end] for end in range(1, len(LONG) + 1)))
    return np.log(probabilities("prefixes.txt"))


def exported(auto_class=transformers.AutoModelForCausalLM):
    trainctl("export", LATEST, "-o", "out", "--overwrite")
    return open_decoder("out", auto_class)


@pytest.mark.parametrize("family", DECODERS)
def test_gradients_logits_and_greedy_text_are_those_of_transformers(family):
    model, tokenizer = tiny_decoder(family)
    rate = 0.1
    fit_text(named(), DATA, "max_duration=1ba", f"lr={rate}")
    model(**batches(tokenizer)[0]).loss.backward()
    after = stored_weights()
    assert after.keys() == dict(model.named_parameters()).keys()
    for name, parameter in model.named_parameters():
        error = ((parameter - after[name]) / rate - parameter.grad).abs().max()
        assert error < 1e-3 * parameter.grad.abs().max() + 2e-6, name

    tuned = exported()
    assert type(tuned).__name__ == tuned.config.architectures[0]
    ours = our_log_probabilities()
    assert np.abs(ours - log_probabilities(tuned, tokenizer)).max() < 1e-4
    for change in ABLATIONS[family]:
        assert np.abs(ours - log_probabilities(open_decoder("out", **change), tokenizer)).max() > 1e-2, change

    prompt = tokenizer(LONG[:7], return_tensors="pt")
    ids = tuned.generate(**prompt, do_sample=False, max_new_tokens=24)[0]
    text = trainctl("generate", LATEST, "--prompt", LONG[:7], "--temperature", 0, "--max_new_tokens", 24).out
    expected = tokenizer.decode(ids[1:]).removesuffix(tokenizer.eos_token) + "\n"
    assert text.replace("\ufffd", "") == expected.replace("\ufffd", "").replace("\r\n", "\n").replace("\r", "\n")


@pytest.mark.parametrize("family", DECODERS)
def test_lora_trains_in_bf16_with_gradient_checkpointing_and_peft_opens_it(family):
    model, tokenizer = tiny_decoder(family)
    fit_text(named(gradient_checkpointing=True), DATA, "lora=2", "precision=bf16")
    assert column("a", "loss/train")[0] == pytest.approx(model(**batches(tokenizer)[0]).loss.item(), rel=0.01)
    trainctl("export", LATEST, "--adapter", "-o", "adapter")
    before = log_probabilities(model, tokenizer)
    projections = [name for name, _ in model.named_modules() if name.endswith("_proj")]
    adapted = peft.PeftModel.from_pretrained(model, "adapter").eval()
    assert all(model.get_submodule(name).lora_B["default"].weight.any() for name in projections)
    merged = log_probabilities(exported(), tokenizer)
    assert np.abs(merged - log_probabilities(adapted, tokenizer)).max() < 1e-4
    assert np.abs(merged - before).max() > 1e-2


@pytest.mark.parametrize("family", DECODERS)
def test_a_classifier_with_gradient_checkpointing_takes_the_steps_of_transformers(family):
    model, tokenizer = tiny_decoder(family, DECODERS[family] | {"num_labels": 3}, CLASSIFIER)
    labels = torch.arange(12) % 3
    write_records("t.jsonl", [{"text": text, "y": y} for text, y in zip(TEXTS, labels.tolist(), strict=True)])
    table = {"table": {"path": "t.jsonl", "target": "y", "text": "text"}}
    fit_text(named(gradient_checkpointing=True), table, "lr=0.01")
    inputs = [tokenizer(TEXTS[at : at + 4], padding=True, return_tensors="pt") for at in (0, 4, 8)]
    assert_steps_match(model, [{**x, "labels": y} for x, y in zip(inputs, labels.split(4), strict=True)], 0.01)
    tuned = exported(CLASSIFIER)
    assert type(tuned).__name__ == tuned.config.architectures[0]
    torch.testing.assert_close(tuned(**inputs[0]).logits, model(**inputs[0]).logits, atol=1e-4, rtol=0)


# The keys of published configs, in the layout of `transformers` 4, with small sizes and windows.
COMMON = {"torch_dtype": "bfloat16", "transformers_version": "4.51.3", "use_cache": True, "attention_dropout": 0.0}
QWEN = {"hidden_act": "silu", "max_window_layers": 1, "use_sliding_window": False, "rope_theta": 1e6}
OLD_GEMMA = GEMMA | {"attention_bias": False, "cache_implementation": "hybrid", "eos_token_id": [0, 7]}
PHI = {
    "auto_map": {
        "AutoConfig": "configuration_phi3.Phi3Config",
        "AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM",
    },
    "attention_bias": False,
    "embd_pdrop": 0.0,
    "resid_pdrop": 0.0,
    "original_max_position_embeddings": 64,
    "rope_theta": 10000.0,
}
PUBLISHED = {
    "Qwen2.5": ("qwen2", QWEN | {"sliding_window": 5, "use_mrope": False, "tie_word_embeddings": True}),
    "Qwen3 with YaRN": (
        "qwen3",
        QWEN | {"sliding_window": None, "rope_scaling": {"type": "yarn", "factor": 4.0}, "attention_bias": False},
    ),
    "Mistral 7B v0.3": ("mistral", {"sliding_window": None, "rope_theta": 1e6, "head_dim": None}),
    "Gemma 2": (
        "gemma2",
        OLD_GEMMA | {"hidden_act": "gelu", "hidden_activation": "gelu_pytorch_tanh", "sliding_window_size": 5},
    ),
    "Gemma 3": (
        "gemma3_text",
        OLD_GEMMA
        | {"attn_logit_softcapping": None, "final_logit_softcapping": None, "use_bidirectional_attention": False}
        | {"rope_local_base_freq": 20, "rope_scaling": {"rope_type": "linear", "factor": 8.0}, "rope_theta": 1000000}
        | {"sliding_window_pattern": 2},
    ),
    "Phi-3 mini": ("phi3", PHI | {"num_key_value_heads": 2, "sliding_window": 5, "rope_scaling": None}),
    "Phi-4 mini": (
        "phi3",
        PHI
        | {"full_attn_mod": 1, "interpolate_factor": 1, "lm_head_bias": False, "mlp_bias": False}
        | {"partial_rotary_factor": 0.75, "sliding_window": 262144, "tie_word_embeddings": True}
        | {"rope_scaling": {"type": "longrope", "short_factor": [1.0] * 6, "long_factor": [1, 1.1, 2, 3, 4, 5]}},
    ),
    "SmolLM3": (
        "smollm3",
        ALL_FULL
        | {"max_window_layers": 28, "no_rope_layer_interval": 4, "no_rope_layers": [0, 1], "pretraining_tp": 2}
        | {"rope_scaling": None, "rope_theta": 5e6, "sliding_window": None, "use_sliding_window": False},
    ),
}
OTHERS = {
    "Gemma 2's defaults": ("gemma2", {}),
    "Gemma 2 without caps": ("gemma2", GEMMA | {"attn_logit_softcapping": None, "final_logit_softcapping": None}),
    "Gemma 3's defaults": ("gemma3_text", GEMMA | {"num_hidden_layers": 6}),
    "SmolLM3's defaults": ("smollm3", {"num_hidden_layers": 4}),
    "Mistral with layer_types": (
        "mistral",
        WIDE_HEADS | {"sliding_window": 5, "layer_types": ["full_attention", "sliding_attention"]},
    ),
    "all of YaRN's keys": (
        "llama",
        {
            "rope_scaling": YARN
            | {"beta_fast": 3, "beta_slow": 0.5, "mscale": 3, "mscale_all_dim": 1, "truncate": False}
        },
    ),
}


@pytest.mark.parametrize(("family", "settings"), (PUBLISHED | OTHERS).values(), ids=PUBLISHED | OTHERS)
def test_a_config_means_what_it_does_to_transformers(family, settings):
    model, tokenizer = tiny_decoder(family, COMMON | settings, as_written=True)
    fit_text(named(), DATA)
    assert_steps_match(model, batches(tokenizer))
    assert np.abs(log_probabilities(exported(), tokenizer) - log_probabilities(model, tokenizer)).max() < 1e-3


@pytest.mark.parametrize(
    ("family", "overrides", "meant"),
    [
        ("gemma2", {"final_logit_softcapping": None}, {"final_logit_softcapping": None}),
        (
            "gemma3_text",
            {"rope_local_base_freq": 50},
            {"rope_parameters": LAYER_ROPES | {"sliding_attention": UNSCALED}},
        ),
        (
            "gemma3_text",
            {"rope_scaling": None, "rope_theta": 50},
            {"rope_parameters": LAYER_ROPES | {"full_attention": UNSCALED}},
        ),
        ("phi3", {"rope_scaling": None}, {"rope_parameters": UNSCALED | {"partial_rotary_factor": 0.75}}),
    ],
)
def test_an_override_changes_what_it_names_and_no_more(family, overrides, meant):
    _, tokenizer = tiny_decoder(family)
    fit_text(named(config_overrides=overrides), DATA)
    model = open_decoder(**meant)
    assert_steps_match(model, batches(tokenizer))
    assert np.abs(log_probabilities(exported(), tokenizer) - log_probabilities(model, tokenizer)).max() < 1e-3


def test_phi3s_dropout_is_applied_and_repeats_under_gradient_checkpointing():
    model, tokenizer = tiny_decoder("phi3")
    edit_json("base/config.json", resid_pdrop=0.5)
    fit_text(named(), DATA)
    fit_text(named(gradient_checkpointing=True), DATA, "run_name=b")
    assert_same_run("a", "b")
    assert column("a", "loss/train")[0] != pytest.approx(model(**batches(tokenizer)[0]).loss.item(), rel=1e-3)


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("qwen2", {"use_sliding_window": False}, "sliding_window: is off, but block 1 slides"),
        ("qwen2", {"layer_types": ["full_attention"]}, "names 1 block, but num_hidden_layers is 2"),
        ("qwen2", {"rope_parameters": YARN | {"partial_rotary_factor": 0.5}}, "qwen2 rotates whole heads"),
        ("qwen2", {"rope_parameters": UNSCALED | {"beta_fast": 2}}, "beta_fast: has no effect"),
        ("smollm3", {"no_rope_layers": [1]}, "no_rope_layers: names 1 block"),
        ("phi3", {"rope_parameters": LONGROPE}, "short_factor has 6 numbers, but a head has 8"),
        ("phi3", {"rope_parameters": YARN}, "phi3 scales RoPE only by longrope"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "has use_bidirectional_attention: true"),
        ("gemma3_text", {"attn_logit_softcapping": 50}, "Gemma 3 has no soft cap on attention"),
        ("gemma3_text", {"model_type": "gemma3"}, "gemma3 also takes images"),
    ],
)
def test_a_config_that_cannot_be_obeyed_is_refused(family, changes, message):
    tiny_decoder(family)
    edit_json("base/config.json", **changes)
    assert message in fit_text(named(), DATA, code=3).result["error"]


def test_an_override_that_the_configs_list_of_blocks_hides_is_refused():
    tiny_decoder("qwen2")
    error = fit_text(named(config_overrides={"max_window_layers": 0}), DATA, code=2).result["error"]
    assert "has no effect, since the config has layer_types" in error


def test_longrope_takes_no_text_beyond_its_original_length():
    tiny_decoder("phi3")
    Path("t.txt").write_text(LONG * 20)
    error = fit_text(named(), {"text": {"path": "t.txt", "seq_len": 65}}, code=2).result["error"]
    assert "takes 64 positions" in error
