"""What a pretrained model's config.json says is obeyed or refused, and its export says the same."""

import json
from pathlib import Path

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from language import (
    CLASSES,
    assert_same_weights,
    assert_steps_match,
    edit_json,
    exported,
    fit_text,
    pretrained,
    sentences,
    stored_weights,
    tiny,
    windows,
)
from support import LATEST, trainctl

TEXT = {"text": {"path": "t.txt", "seq_len": 8}}
LINEAR = {"rope_type": "linear", "factor": 3.0}


@pytest.fixture(autouse=True)
def text(workplace):
    Path("t.txt").write_text("\n".join(sentences(100)))
    return Path("t.txt").read_text()


def test_a_named_model_has_its_weights_unless_told_otherwise(text):
    model, tokenizer = tiny("gpt2")
    fit_text("model={gpt2: {pretrained_model_name: base}}", TEXT)
    assert_steps_match(model, windows(tokenizer(text).input_ids, 8))
    fit_text(pretrained("gpt2", use_pretrained=False), TEXT, "lr=0", "save_overwrite=true")
    assert not stored_weights()["transformer.ln_f.bias"].any()


@pytest.mark.parametrize(
    ("source", "overrides", "meant"),
    [
        ({}, {"rope_theta": 10}, {"rope_type": "default", "rope_theta": 10}),
        (LINEAR, {"rope_theta": 10}, LINEAR | {"rope_theta": 10}),
        ({}, {"rope_parameters": LINEAR}, LINEAR | {"rope_theta": 50}),
        ({}, {"rope_scaling": LINEAR}, LINEAR | {"rope_theta": 50}),
        (LINEAR, {"rope_parameters": {"rope_theta": 10}}, LINEAR | {"rope_theta": 10}),
        (LINEAR, {"rope_scaling": None}, {"rope_type": "default", "rope_theta": 50}),
    ],
)
def test_an_override_of_rope_changes_what_it_names_and_no_more(source, overrides, meant, text):
    _, tokenizer = tiny("llama", head_dim=8, rope_parameters={"rope_type": "default", "rope_theta": 50.0} | source)
    fit_text(pretrained("llama", config_overrides=overrides), TEXT)
    model = CLASSES["llama"].from_pretrained("base", rope_parameters=meant)
    assert_steps_match(model, windows(tokenizer(text).input_ids, 8))
    assert exported("llama").config.rope_parameters == meant


def test_of_a_config_with_both_names_for_rope_none_removes_one(text):
    model, tokenizer = tiny("llama", head_dim=8, rope_parameters=LINEAR | {"rope_theta": 50.0})
    edit_json("base/config.json", rope_scaling=LINEAR)
    fit_text(pretrained("llama", config_overrides={"rope_parameters": None}), TEXT)
    assert_steps_match(model, windows(tokenizer(text).input_ids, 8))


@pytest.mark.parametrize("overrides", [{"use_cache": False}, {"initializer_range": 1}, {"absent": None}])
def test_an_override_without_effect_is_refused(overrides):
    tiny("gpt2")
    [key] = overrides
    assert f"config_overrides.{key}: " in fit_text(pretrained("gpt2", config_overrides=overrides), TEXT, code=2).err


def test_an_unknown_key_is_refused_by_name_until_it_is_removed(text):
    model, tokenizer = tiny("llama")
    edit_json("base/config.json", is_causal=False, sliding_window=4, output_past=True, rope_interleaved=False)
    error = fit_text(pretrained("llama"), TEXT, code=3).result["error"]
    remedy = "config_overrides={is_causal: None, sliding_window: None}"
    assert "has is_causal: false, sliding_window: 4, which" in error
    assert remedy in error
    fit_text(pretrained("llama"), TEXT, remedy)
    assert_steps_match(model, windows(tokenizer(text).input_ids, 8))
    assert not hasattr(exported("llama").config, "is_causal")


def test_weights_of_more_blocks_than_the_config_has_are_refused():
    tiny("gpt2")
    edit_json("base/config.json", n_layer=1)
    assert "has no place for its transformer.h.1" in fit_text(pretrained("gpt2"), TEXT, code=3).err


def add_weight(name, like):
    weights = load_file("base/model.safetensors")
    save_file(weights | {name: weights[like].flip(0)}, "base/model.safetensors", {"format": "pt"})


def test_a_stored_head_that_differs_from_the_embedding_is_not_tied_to_it(text):
    _, tokenizer = tiny("gpt2")
    add_weight("lm_head.weight", "transformer.wte.weight")
    model = CLASSES["gpt2"].from_pretrained("base")
    fit_text(pretrained("gpt2"), TEXT)
    assert_steps_match(model, windows(tokenizer(text).input_ids, 8))
    assert_same_weights(exported("gpt2"), model)

    loaded = pretrained("gpt2", use_pretrained=False), TEXT, "load_path=base/model.safetensors", "run_name=b"
    assert "differ, but the model ties them" in fit_text(*loaded, code=3).err
    tiny("bert")
    add_weight("cls.predictions.decoder.weight", "bert.embeddings.word_embeddings.weight")
    assert "an untied head is not built" in fit_text(pretrained("bert"), TEXT, "run_name=b", code=3).err


def test_an_export_generates_with_the_sources_settings_also_after_a_resume():
    tiny("llama")
    settings = {"do_sample": True, "temperature": 0.6, "eos_token_id": [0, 7], "repetition_penalty": 1.3}
    edit_json("base/generation_config.json", _from_model_config=False, **settings)
    fit_text(pretrained("llama"), TEXT, "--pause-at=1ba", code=75)
    Path("base").rename("gone")
    fit_text(pretrained("llama"), TEXT, "--resume")
    assert settings.items() <= exported("llama").generation_config.to_dict().items()


def test_an_adapter_on_a_changed_config_brings_it_and_names_no_base(text):
    _, tokenizer = tiny("llama", head_dim=8)
    fit_text(pretrained("llama", config_overrides={"rope_theta": 10}), TEXT, "lora=2")
    trainctl("export", LATEST, "-o", "adapter", "--adapter")
    assert "base_model_name_or_path" not in json.loads(Path("adapter/adapter_config.json").read_text())
    base = CLASSES["llama"].from_pretrained("base", config=transformers.AutoConfig.from_pretrained("adapter"))
    ids = torch.tensor([tokenizer(text).input_ids[:20]])
    logits = peft.PeftModel.from_pretrained(base, "adapter")(ids).logits
    torch.testing.assert_close(logits, exported("llama")(ids).logits, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("bert", "google-bert/bert-base-multilingual-cased"),
        ("bert", "dslim/bert-base-NER"),
        ("bert", "cross-encoder/ms-marco-MiniLM-L6-v2"),
        ("bert", "sentence-transformers/all-MiniLM-L6-v2"),
        ("gpt2", "openai-community/gpt2"),
    ],
)
def test_published_configs_and_tokenizers_have_no_key_that_is_refused(key, name, on_hub):
    small = {"n_embd": 12, "n_layer": 1} if key == "gpt2" else {"hidden_size": 12, "num_hidden_layers": 1}
    fit_text(pretrained(key, on_hub(name), use_pretrained=False, config_overrides=small), TEXT, "--dry-run")
