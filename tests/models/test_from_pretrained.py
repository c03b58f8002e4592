"""Any backbone under any head that suits it, against transformers and timm."""

import shutil
from pathlib import Path

import numpy as np
import peft
import pytest
import timm
import tokenizers
import torch
import transformers

from following import fit_in_order
from language import (
    NO_DROPOUT,
    SIZES,
    assert_same_weights,
    assert_steps_match,
    edit_json,
    fit_text,
    manual_text,
    sentences,
    trained_tokenizer,
    write_records,
)
from support import LATEST, assert_same_run, predictions, probabilities, trainctl
from vision import assert_predicts_as, opened_by_timm, samples

MASKED = transformers.AutoModelForMaskedLM
CLASSIFIER = transformers.AutoModelForSequenceClassification
ENCODERS = ["bert", "distilbert", "roberta"]
FAMILIES = [*ENCODERS, "gpt2", "llama"]
TEXTS = sentences(12)
TABLE = {"table": {"path": "t.jsonl", "target": "label"}}


def named(name="base", more=""):
    return f"model={{from_pretrained: {{name: {name}, {more}}}}}"


def roberta_tokenizer():
    made = tokenizers.ByteLevelBPETokenizer()
    roles = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}
    made.train_from_iterator(sentences(50), 310, special_tokens=list(roles.values()), show_progress=False)
    made.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=made._tokenizer, **roles)


def saved(family, auto_class, **settings):
    """A tiny model in `base`. All its tensors are random, so that none can be left out."""
    sizes = SIZES | {
        "distilbert": {"dim": 16, "hidden_dim": 24, "n_layers": 2, "n_heads": 4, "max_position_embeddings": 48},
        "roberta": SIZES["bert"] | {"type_vocab_size": 1, "layer_norm_eps": 1e-5},
    }
    tokenizer = roberta_tokenizer() if family == "roberta" else trained_tokenizer(family.removeprefix("distil"))
    if family == "distilbert":
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
    tokens = {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        "bos_token_id": None,
        "eos_token_id": None,
    }
    torch.manual_seed(0)
    model = auto_class.from_config(
        transformers.AutoConfig.for_model(family, **sizes[family], **NO_DROPOUT[family], **tokens, **settings)
    )
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained("base")
    tokenizer.save_pretrained("base")
    return model.eval(), tokenizer


def opened(auto_class):
    trainctl("export", LATEST, "-o", "out", "--overwrite")
    model, report = auto_class.from_pretrained("out", output_loading_info=True)
    assert not any(report.values()), report
    return model, transformers.AutoTokenizer.from_pretrained("out")


def write_table(labels):
    write_records("t.jsonl", [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=True)])


@torch.no_grad()
def class_scores(model, tokenizer):
    return torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in TEXTS])


def class_difference(model, tokenizer):
    return np.abs(np.log(probabilities("t.jsonl")) - class_scores(model, tokenizer).log_softmax(-1).numpy()).max()


@torch.no_grad()
def mask_difference(model, tokenizer):
    lines = [f"the quick {tokenizer.mask_token} jumps over a lazy dog", f"five wizards {tokenizer.mask_token}"]
    Path("lines.txt").write_text("\n".join(lines))
    batch = tokenizer(lines, padding=True, return_tensors="pt")
    logits = model(**batch).logits[batch.input_ids == tokenizer.mask_token_id]
    return np.abs(np.log(probabilities("lines.txt")) - logits.log_softmax(-1).numpy()).max()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_classifier_takes_the_steps_of_transformers(family):
    model, tokenizer = saved(family, CLASSIFIER, num_labels=3)
    labels = torch.arange(12) % 3
    write_table(labels.tolist())
    fit_text(named(), TABLE)
    batches = [
        {**tokenizer(TEXTS[at : at + 4], padding=True, return_tensors="pt"), "labels": labels[at : at + 4]}
        for at in (0, 4, 8)
    ]
    assert_steps_match(model, batches)
    shutil.rmtree("base")
    assert_same_weights(opened(CLASSIFIER)[0], model)
    assert class_difference(model, tokenizer) < 1e-3


@pytest.mark.parametrize("family", ENCODERS)
def test_running_text_teaches_an_encoder_masked_tokens(family):
    original = saved(family, MASKED)
    Path("t.txt").write_text(" ".join(sentences(100)))
    data = {"text": {"path": "t.txt"}}
    assert "the objective is masked_lm" in fit_text(named(), data, "lr=0").err
    assert mask_difference(*original) < 1e-3
    fit_text(named(), data, "save_overwrite=true")
    assert mask_difference(*opened(MASKED)) < 1e-3 < mask_difference(*original)
    assert "sees the whole text" in fit_text(named(), data, "objective=causal_lm", "run_name=b", code=2).err


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_decoder_trains_as_under_its_own_key(family):
    saved(family, transformers.AutoModelForCausalLM)
    Path("t.txt").write_text(" ".join(sentences(100)))
    fit_text("model={from_pretrained: base}", {"text": {"path": "t.txt"}})
    fit_text(f"model={{{family}: {{pretrained_model_name: base}}}}", {"text": {"path": "t.txt"}}, "run_name=b")
    assert_same_run("a", "b")
    assert trainctl("generate", "a", "--seed", 1).out == trainctl("generate", "b", "--seed", 1).out


def test_an_objective_gives_a_models_key_another_head():
    saved("gpt2", transformers.AutoModelForCausalLM)
    write_table(["no", "yes"] * 6)
    model = "model={gpt2: {pretrained_model_name: base}}"
    assert "predicts the next token" in fit_text(model, TABLE, code=2).err
    assert "new are score.weight" in fit_text(model, TABLE, "objective=classification").err
    assert class_difference(*opened(CLASSIFIER)) < 1e-3


@pytest.mark.parametrize("family", FAMILIES)
def test_a_new_regressor_is_exported_in_the_targets_units(family):
    saved(family, MASKED if family in ENCODERS else transformers.AutoModelForCausalLM)
    write_table((np.arange(12) * 0.3 + 4.1).tolist())
    fit_text(named(), TABLE, "lr=0.01")
    ours = [float(row["prediction"]) for row in predictions("t.jsonl")]
    assert ours == pytest.approx(class_scores(*opened(CLASSIFIER))[:, 0].tolist(), abs=1e-4)


@pytest.mark.parametrize("family", ["distilbert", "roberta", "llama"])
def test_peft_opens_a_classifiers_adapter(family):
    _, tokenizer = saved(family, MASKED if family in ENCODERS else transformers.AutoModelForCausalLM)
    write_table(["no", "yes"] * 6)
    fit_text(named(), TABLE, "lora={rank: 2}")
    trainctl("export", LATEST, "--adapter", "-o", "out")
    model = peft.PeftModel.from_pretrained(CLASSIFIER.from_pretrained("base"), "out").eval()
    assert class_difference(model, tokenizer) < 1e-3


def test_a_paused_run_goes_on_without_its_source():
    saved("roberta", MASKED)
    write_table(["no", "yes"] * 6)
    model = named(more="config_overrides: {classifier_dropout: 0.3}")
    fit_text(model, TABLE)
    fit_text(model, TABLE, "run_name=b", "--pause-at", "1ba", code=75)
    shutil.rmtree("base")
    fit_text(model, TABLE, "run_name=b", "--resume")
    assert_same_run("a", "b")


def test_mistakes_are_named():
    saved("distilbert", MASKED)
    write_table(["no", "yes"] * 6)
    assert "did you mean dropout" in fit_text(named(more="config_overrides: {dropuot: 0}"), TABLE, code=2).err
    assert (
        "from_pretrained opens"
        in fit_text("model={bert_classification: {pretrained_model_name: base}}", TABLE, code=3).err
    )
    edit_json("base/config.json", model_type="xlnet")
    assert "xlnet is not built in" in fit_text(named(), TABLE, code=3).err


def test_a_timm_model_is_told_by_its_config():
    model = timm.create_model("resnet18", num_classes=5).eval()
    timm.models.save_for_hf(model, "base", safe_serialization=True)
    inputs, targets = samples(32)
    fit_in_order([inputs], targets, named(), "--pause-at", "0ba", code=75)
    assert_predicts_as(model, inputs)
    shutil.rmtree("base")
    fit_in_order([inputs], targets, named(), "--resume")
    assert_predicts_as(opened_by_timm(), inputs)


@pytest.mark.parametrize("name", ["distilbert/distilbert-base-uncased", "FacebookAI/roberta-base"])
def test_published_encoders_match_transformers(name, on_hub):
    Path("t.txt").write_text(manual_text()[:5000])
    fit_text(named(on_hub(name)), {"text": {"path": "t.txt", "seq_len": 24}}, "lr=0", "max_duration=1ba")
    assert mask_difference(MASKED.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)) < 1e-3
    assert mask_difference(*opened(MASKED)) < 1e-3
    write_table(["no", "yes"] * 6)
    fit_text(named(name), TABLE, "lr=0.001", "max_duration=1ba", "save_overwrite=true")
    assert class_difference(*opened(CLASSIFIER)) < 1e-3


def test_a_published_classifier_keeps_its_head(on_hub):
    name = on_hub("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    write_table(["positive", "negative"] * 6)
    fit_text(named(name), TABLE, "lr=0", "max_duration=1ba")
    assert class_difference(CLASSIFIER.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)) < 1e-3
