"""gpt2, llama and bert against `transformers`, on tiny random models."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from language import (
    CLASSES,
    SIZES,
    assert_same_weights,
    assert_steps_match,
    exported,
    fit_text,
    from_config,
    padded,
    pretrained,
    sentences,
    stored_weights,
    tiny,
    windows,
)
from ranks import INTERLEAVED, PIPELINE, ZERO_2
from support import LATEST, assert_same_run, column, predictions, probabilities, scoring, trainctl

TEXT = {"text": {"path": "t.txt", "seq_len": 8}}
LLAMA_3 = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 16}


@pytest.fixture(autouse=True)
def text(workplace):
    Path("t.txt").write_text("\n".join(sentences(100)))
    return Path("t.txt").read_text()


@pytest.mark.parametrize(
    ("key", "settings"),
    [
        ("gpt2", {}),
        ("gpt2", {"tie_word_embeddings": False, "n_inner": 20, "activation_function": "relu"}),
        ("gpt2", {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True, "layer_norm_epsilon": 0.1}),
        ("llama", {}),
        ("llama", {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True, "head_dim": 6}),
        ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 50.0}, "pad_token_id": 1}),
        ("llama", {"head_dim": 16, "rope_parameters": {"rope_type": "llama3", "factor": 8.0} | LLAMA_3}),
    ],
)
def test_training_and_the_export_follow_transformers(key, settings, text):
    model, tokenizer = tiny(key, **settings)
    fit_text(pretrained(key), TEXT)
    assert_steps_match(model, windows(tokenizer(text).input_ids, 8))
    assert_same_weights(exported(key), model)


def test_bert_follows_transformers_on_arrays_with_masked_targets():
    model, _ = tiny("bert")
    inputs = torch.randint(5, 60, (12, 10))
    targets = torch.randint(5, 60, (12, 10)).where(torch.rand(12, 10) < 0.3, -100)
    np.savez("t.npz", inputs=inputs.numpy(), targets=targets.numpy())
    data = {"tensors": {"path": "t.npz"}}
    result = fit_text(pretrained("bert"), data, *scoring(data), "grad_accum=2").result
    assert_steps_match(
        model, [{"input_ids": x, "labels": y} for x, y in zip(inputs.split(4), targets.split(4), strict=True)]
    )
    assert_same_weights(exported("bert"), model)
    output = model(input_ids=inputs, labels=targets)
    right = (output.logits.argmax(-1) == targets).sum() / (targets != -100).sum()
    assert result["metrics"]["metrics/eval/LanguageCrossEntropy"] == pytest.approx(output.loss.item(), rel=1e-4)
    assert result["metrics"]["metrics/eval/MaskedAccuracy"] == pytest.approx(right.item())


def test_perplexity_is_that_of_the_held_out_tail(text):
    model, tokenizer = tiny("gpt2")
    result = fit_text(pretrained("gpt2"), TEXT, "val_fraction=0.2", "lr=0", "eval_batch_size=3").result
    rows = torch.cat([batch["labels"] for batch in windows(tokenizer(text).input_ids, 8)])
    tail = rows[-round(0.2 * len(rows)) :]
    loss = model(input_ids=tail, labels=tail).loss.item()
    assert result["metrics"]["metrics/eval/HFCrossEntropy"] == pytest.approx(loss, rel=1e-5)
    assert result["metrics"]["metrics/eval/Perplexity"] == pytest.approx(math.exp(loss), rel=1e-4)
    assert trainctl("eval", LATEST).result["metrics"].items() <= result["metrics"].items()


@pytest.mark.parametrize("key", ["gpt2", "llama", "bert"])
def test_predict_gives_the_next_or_the_masked_token(key):
    model, tokenizer = tiny(key)
    fit_text(pretrained(key), {"text": {"path": "t.txt", "seq_len": 32}}, "lr=0")
    lines = [f"{line} [MASK] dog" if key == "bert" else line for line in sentences(5, most=5)]
    Path("new.txt").write_text("\n".join(lines))
    for line, ours, row in zip(lines, probabilities("new.txt"), predictions("new.txt"), strict=True):
        ids = tokenizer(line).input_ids
        logits = model(torch.tensor([ids])).logits[0, ids.index(tokenizer.mask_token_id) if key == "bert" else -1]
        assert np.log(ours) == pytest.approx(logits.log_softmax(-1).detach().numpy(), abs=1e-4)
        assert float(row["confidence"]) == pytest.approx(ours.max())


@pytest.mark.parametrize("key", ["gpt2", "llama", "bert"])
def test_a_model_from_a_config_has_the_tensors_of_transformers_and_starts_like_it(key):
    tiny(key)
    data = {"text": {"path": "t.txt", "seq_len": 8, "tokenizer": "base"}}
    fit_text(from_config(key, initializer_range=0.5), data, "lr=0")
    ours = exported(key)
    theirs = CLASSES[key].from_config(ours.config)
    for (name, tensor), expected in zip(ours.state_dict().items(), theirs.state_dict().values(), strict=True):
        if tensor.dim() == 1:
            assert torch.equal(tensor, expected), name
        elif tensor.numel() > 100:
            assert tensor.std().item() == pytest.approx(expected.std().item(), rel=0.3), name


@pytest.mark.parametrize(("width", "depth", "count"), [(512, 8, "51,475,968"), (768, 12, "124,439,808")])
def test_gpt2_has_the_published_number_of_parameters(width, depth, count):
    model = from_config("gpt2", n_embd=width, n_layer=depth, n_positions=1024, vocab_size=50257)
    assert count in fit_text(model, TEXT, "--dry-run", "train_batch_size=1").err


@pytest.mark.parametrize("key", ["gpt2", "llama", "bert"])
def test_gradient_checkpointing_changes_no_number_even_with_dropout(key):
    tiny(key)
    data = {"text": {"path": "t.txt", "seq_len": 16, "tokenizer": "base"}}
    model = from_config(key, **({"attention_dropout": 0.2} if key == "llama" else {}))
    fit_text(model, data)
    fit_text(model, data, "gradient_checkpointing=true", "run_name=b")
    assert_same_run("a", "b")


@pytest.mark.parametrize(
    "layout",
    [[], [ZERO_2], [PIPELINE], [INTERLEAVED, "gradient_checkpointing=true"], ["gradient_checkpointing=true", "lora=4"]],
)
def test_two_ranks_train_as_one_does_with_tied_weights_and_masked_prompts(layout):
    tiny("gpt2")
    pairs = zip(sentences(12, 1, 5), sentences(12, 2, 5), strict=True)
    Path("t.jsonl").write_text("".join(json.dumps({"prompt": a, "completion": b}) + "\n" for a, b in pairs))
    data = {"text": {"path": "t.jsonl"}}
    alone = fit_text(pretrained("gpt2"), data, *[setting for setting in layout if "lora" in setting]).result
    together = fit_text(pretrained("gpt2"), data, *layout, "run_name=b", "-n", "2").result
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-4)
    assert together["token"] == alone["token"]


def test_a_resumed_run_needs_neither_the_pretrained_folder_nor_its_tokenizer():
    tiny("llama")
    data = {"text": {"path": "t.txt", "seq_len": 8, "shuffle": True}}
    fit_text(pretrained("llama"), data, "max_duration=6ba", "run_name=b")
    fit_text(pretrained("llama"), data, "max_duration=6ba", "--pause-at", "64tok", code=75)
    Path("base").rename("gone")
    fit_text(pretrained("llama"), data, "max_duration=6ba", "--resume")
    assert_same_run("a", "b")


@pytest.mark.parametrize("form", ["sharded", "bfloat16", "float16", "pytorch_model.bin", "bare"])
def test_pretrained_weights_load_however_they_are_stored(form):
    model, _ = tiny("gpt2")
    weights = load_file("base/model.safetensors")
    Path("base/model.safetensors").unlink()
    if form == "sharded":
        model.save_pretrained("base", max_shard_size="10KB")
        assert len(list(Path("base").glob("*.safetensors"))) > 2
    elif form == "pytorch_model.bin":
        torch.save(model.state_dict(), f"base/{form}")
    elif form == "bare":
        model.transformer.save_pretrained("base")
    else:
        weights = {name: tensor.to(getattr(torch, form)) for name, tensor in weights.items()}
        save_file(weights, "base/model.safetensors")
    fit_text(pretrained("gpt2"), TEXT, "lr=0")
    ours = stored_weights()
    assert ours.keys() == weights.keys()
    assert all(torch.equal(ours[name], tensor.float()) for name, tensor in weights.items())


def test_config_overrides_change_a_pretrained_model(text):
    model, tokenizer = tiny("gpt2")
    fit_text(pretrained("gpt2", config_overrides={"n_layer": 1}), TEXT)
    del model.transformer.h[1]
    assert_steps_match(model, windows(tokenizer(text).input_ids, 8))
    assert exported("gpt2").config.n_layer == 1


def test_a_network_of_layers_learns_text_and_generates():
    Path("t.txt").write_text("abcde" * 200)
    net = "[{embedding: 16}, positions, {transformer: {heads: 2, causal: true}}, {linear: outputs}]"
    data = {"text": {"path": "t.txt", "seq_len": 8, "tokenizer": "chars"}}
    steps = "max_duration=60ba", "optimizer={adamw: {lr: 0.01}}", "val_fraction=0.1"
    assert fit_text(f"model={{layers: {net}}}", data, *steps).result["metrics"]["metrics/eval/Perplexity"] < 1.1
    assert (
        trainctl("generate", LATEST, "--prompt", "bc", "--temperature", 0, "--max_new_tokens", 13).out
        == "bcdea" * 3 + "\n"
    )


@pytest.mark.parametrize(
    ("model", "code", "message"),
    [
        ("model=gpt2", 2, "model_config: missing"),
        (pretrained("gpt2", model_config=SIZES["gpt2"]), 2, "config_overrides"),
        (pretrained("gpt2", config_overrides={"n_layers": 1}), 2, "did you mean n_layer?"),
        (pretrained("gpt2", config_overrides={"n_embd": 32}), 3, "keep the sizes that it was trained with"),
        (pretrained("gpt2", config_overrides={"n_layer": 3}), 3, "its weights lack transformer.h.2"),
        (pretrained("gpt2", config_overrides={"n_head": 3}), 2, "3 does not divide n_embd"),
        (pretrained("llama"), 3, "model_type: is gpt2, not llama"),
        (pretrained("gpt2", "./nowhere"), 3, "no such folder"),
        (pretrained("gpt2", "cache"), 3, "the folder has no config.json"),
        (from_config("gpt2", n_positions=4), 2, "takes 4 positions, but the data's samples have 8"),
        (from_config("gpt2", vocab_size=100), 2, "the data has 256 tokens"),
        (from_config("gpt2", add_cross_attention=True), 2, "add_cross_attention"),
        (from_config("llama", rope_scaling={"rope_type": "dynamic", "factor": 2}), 2, "dynamic"),
        (from_config("bert"), 2, "bytes has no mask token"),
        (from_config("bert_classification"), 2, "predicts a label for each text"),
    ],
)
def test_a_model_that_cannot_be_built_gets_one_clear_line(model, code, message):
    tiny("gpt2")
    Path("cache").mkdir()
    [line] = fit_text(model, TEXT, code=code).result["error"].splitlines()
    assert message in line


def test_padding_in_a_batch_changes_no_samples_loss():
    model, tokenizer = tiny("llama")
    lines = sentences(12, most=6)
    Path("t.jsonl").write_text("".join(json.dumps({"prompt": "", "completion": line}) + "\n" for line in lines))
    fit_text(pretrained("llama"), {"text": {"path": "t.jsonl"}}, "grad_accum=3")
    rows = [[*ids, tokenizer.eos_token_id] for ids in tokenizer(lines).input_ids]
    assert_steps_match(model, [padded(rows[at : at + 4], rows[at : at + 4]) for at in (0, 4, 8)])


def test_one_score_for_two_classes_is_evaluated_and_exported_as_the_second_classes():
    key = "bert_classification"
    tiny(key, id2label={0: "bad", 1: "good"})
    rows = (f'"{text}",{["bad", "good"][at % 2]}\n' for at, text in enumerate(sentences(40, 1, 12)))
    Path("t.csv").write_text("review,mood\n" + "".join(rows))
    data = {"table": {"path": "t.csv", "target": "mood"}}
    result = fit_text(pretrained(key), data, "--loss=binary_cross_entropy", "val_fraction=0.25").result
    assert "metrics/eval/Accuracy" in result["metrics"]
    assert exported(key).config.id2label == {0: "good"}
    assert json.loads(Path("out/labels.json").read_text()) == ["bad", "good"]
