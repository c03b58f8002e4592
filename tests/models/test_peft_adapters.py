"""Adapters that PEFT has saved, against PEFT."""

import copy
import shutil
from pathlib import Path

import peft
import pytest
import torch

from language import (
    CLASSES,
    assert_steps_match,
    edit_json,
    fit_text,
    pretrained,
    sentences,
    stored_weights,
    tiny,
    windows,
)
from support import assert_same_run, predictions, probabilities, trainctl

TEXT = {"text": {"path": "t.txt", "seq_len": 8}}
ADAPTER = "model={from_pretrained: {name: adapter}}"
LINES = sentences(6, seed=1)


@pytest.fixture(autouse=True)
def text(workplace):
    Path("t.txt").write_text("\n".join(sentences(100)))
    Path("lines.txt").write_text("\n".join(LINES))
    return Path("t.txt").read_text()


def save_adapter(model, base="base", **settings):
    """With random values, and read back as a user of PEFT would."""
    config = peft.LoraConfig(**{"r": 4, "lora_alpha": 6, "task_type": "CAUSAL_LM"} | settings)
    adapted = peft.get_peft_model(copy.deepcopy(model), config)
    for parameter in adapted.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter) * parameter.requires_grad
    adapted.save_pretrained("adapter")
    edit_json("adapter/adapter_config.json", base_model_name_or_path=base)
    return peft.PeftModel.from_pretrained(copy.deepcopy(model), "adapter", is_trainable=True)


def assert_same_next_tokens(checkpoint, model, tokenizer):
    rows = [model(torch.tensor([tokenizer(line).input_ids])).logits[0, -1].detach() for line in LINES]
    ours = torch.tensor(probabilities("lines.txt", checkpoint=checkpoint)).log().float()
    torch.testing.assert_close(ours, torch.stack(rows).log_softmax(-1), atol=1e-4, rtol=0)


SETTINGS = {
    "transposed": ("gpt2", {"fan_in_fan_out": True}),
    "rslora": ("llama", {"use_rslora": True, "target_modules": "all-linear"}),
    "expression": ("llama", {"target_modules": r".*\.1\.mlp\.(up|down)_proj"}),
    "biases": ("gpt2", {"bias": "all", "fan_in_fan_out": True}),
    "norms": ("llama", {"modules_to_save": ["norm"], "layers_to_transform": [1]}),
    "head": ("llama", {"target_modules": ["lm_head", "v_proj"]}),
    "tied embedding": ("gpt2", {"modules_to_save": ["wte"], "fan_in_fan_out": True}),
    "tied head": ("gpt2", {"modules_to_save": ["lm_head"], "fan_in_fan_out": True}),
    "both tied": ("gpt2", {"modules_to_save": ["wte", "lm_head"], "fan_in_fan_out": True}),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_logits_and_further_training_are_pefts(name, text):
    key, settings = SETTINGS[name]
    model, tokenizer = tiny(key)
    theirs = save_adapter(model, **settings)
    assert_same_next_tokens("adapter", theirs, tokenizer)
    fit_text(ADAPTER, TEXT)
    assert_steps_match(theirs, windows(tokenizer(text).input_ids, 8))


def test_embeddings_that_are_kept_tied_stay_so():
    model, tokenizer = tiny("llama", tie_word_embeddings=True)
    theirs = save_adapter(model, modules_to_save=["embed_tokens"], ensure_weight_tying=True)
    assert_same_next_tokens("adapter", theirs, tokenizer)


def test_added_tokens_come_with_the_adapters_tokenizer_and_embeddings():
    model, tokenizer = tiny("llama")
    tokenizer.add_tokens(["lazy", "zebras", "<new>"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    theirs = save_adapter(model, modules_to_save=["embed_tokens", "lm_head"])
    tokenizer.save_pretrained("adapter")
    assert_same_next_tokens("adapter", theirs, tokenizer)


def test_one_from_the_hub_resumes_without_it_and_is_exported_for_its_base(hub):
    model, tokenizer = tiny("llama")
    hub.publish("me/tiny", "base", "v1")
    save_adapter(model, "me/tiny", use_rslora=True, lora_dropout=0.1, modules_to_save=["input_layernorm"])
    edit_json("adapter/adapter_config.json", revision="v1")
    hub.publish("me/adapter", "adapter")
    named = "model={from_pretrained: {name: me/adapter}}"
    data = {"text": {"path": "t.txt", "seq_len": 40}}
    fit_text(named, data, "run_name=b")
    fit_text(named, data, "--pause-at=1ba", code=75)
    del hub.commits["me/adapter"]
    shutil.rmtree("cache/huggingface/hub/models--me--adapter")
    fit_text(named, data, "--resume")
    assert_same_run("a", "b")
    assert all("lora_" in name or "input_layernorm" in name for name in stored_weights())

    trainctl("export", "a", "-o", "out", "--adapter")
    again = peft.PeftModel.from_pretrained(model, "out")
    config = again.peft_config["default"]
    assert (config.base_model_name_or_path, config.revision) == ("me/tiny", "v1")
    for checkpoint in ("a", "out"):
        assert_same_next_tokens(checkpoint, again, tokenizer)


def test_a_classifiers_head_comes_from_the_adapter():
    _, tokenizer = tiny("bert")
    CLASSES["bert_classification"].from_pretrained("base").bert.save_pretrained("base")
    model = CLASSES["bert_classification"].from_pretrained("base", num_labels=3)
    logits = save_adapter(model, task_type="SEQ_CLS")(**tokenizer(LINES, padding=True, return_tensors="pt")).logits
    expected = logits.softmax(-1).detach().numpy()
    assert probabilities("lines.txt", checkpoint="adapter") == pytest.approx(expected, abs=1e-5)


def test_trainctls_own_classifier_opens_with_its_labels():
    tiny("bert")
    rows = [f"{line},{['sad', 'glad', 'calm'][at % 3]}\n" for at, line in enumerate(sentences(12))]
    Path("t.csv").write_text("review,mood\n" + "".join(rows))
    table = {"table": {"path": "t.csv", "target": "mood"}}
    fit_text(pretrained("bert_classification"), table, "lora=2")
    trainctl("export", "a", "-o", "adapter", "--adapter")
    expected = pytest.approx(probabilities("t.csv"), abs=1e-6)
    assert probabilities("t.csv", checkpoint="adapter") == expected
    assert predictions("t.csv", checkpoint="adapter")[0]["prediction"] == predictions("t.csv")[0]["prediction"]
    assert "outputs are calm, glad, sad" in fit_text(ADAPTER, table, "lr=0", "run_name=b").err
    assert probabilities("t.csv", checkpoint="b") == expected


def test_a_language_models_adapter_gets_a_new_head_that_is_trained():
    save_adapter(tiny("llama")[0])
    Path("t.csv").write_text("text,label\n" + "".join(f"{line},{at % 2}\n" for at, line in enumerate(sentences(12))))
    for run, rate in (("a", 0.1), ("b", 0)):
        fit_text(ADAPTER, {"table": {"path": "t.csv", "target": "label"}}, f"lr={rate}", f"run_name={run}")
    assert not torch.equal(
        stored_weights()["score.weight"], stored_weights("b/checkpoints/latest-rank0")["score.weight"]
    )


def test_settings_that_would_be_dropped_are_refused():
    save_adapter(tiny("llama")[0])
    assert "is trained further as it is" in fit_text(ADAPTER, TEXT, "lora=2", code=2).err
    original = Path("adapter/adapter_config.json").read_text()
    for key, value, message in [
        ("use_dora", True, "use_dora: is true, which trainctl does not implement"),
        ("alpha_pattern", {"q_proj": 1}, "alpha_pattern: is"),
        ("init_lora_weights", "pissa", "init_lora_weights: is"),
        ("peft_type", "IA3", "peft_type: is"),
        ("task_type", "QUESTION_ANS", "task_type: is"),
        ("of_next_year", 3, "of_next_year: is"),
        ("r", 5, "check r and"),
        ("r", 0, "r: is out of range"),
        ("target_modules", ["q_proj"], "does not name model.layers.0.self_attn.v_proj"),
        ("base_model_name_or_path", None, "base_model_name_or_path: missing"),
        ("base_model_name_or_path", "/gone", "base_model_name_or_path: /gone: no such folder"),
    ]:
        Path("adapter/adapter_config.json").write_text(original)
        edit_json("adapter/adapter_config.json", **{key: value})
        assert message in trainctl("generate", "adapter", code=3).err
