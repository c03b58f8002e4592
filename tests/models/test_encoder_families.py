"""XLM-RoBERTa, CamemBERT, MPNet and ModernBERT against transformers, on tiny random models."""

import json
from pathlib import Path

import numpy as np
import peft
import pytest
import tokenizers
import torch
import transformers

from gpus import GPU
from language import NO_DROPOUT, assert_same_weights, assert_steps_match, edit_json, fit_text, sentences, write_records
from support import LATEST, assert_same_run, column, probabilities, trainctl

MASKED = transformers.AutoModelForMaskedLM
CLASSIFIER = transformers.AutoModelForSequenceClassification
TABLE = {"table": {"path": "t.jsonl", "target": "label"}}
# The second is long enough to reach MPNet's last bucket.
TEXTS = [" ".join(sentences(30)) if at == 1 else text for at, text in enumerate(sentences(12))]
LABELS = torch.arange(12) % 3
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 400,
}
MODERN = {"local_attention": 6, "cls_token_id": 0, "sep_token_id": 2}
USUAL = {"modernbert": MODERN, **dict.fromkeys(["xlm-roberta", "camembert", "mpnet"], NO_DROPOUT["bert"])}
# Heads of 8 channels do not go to the tuned kernel.
NARROW = {"num_attention_heads": 4}
UNUSUAL = NARROW | {
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 2.0, "rope_theta": 30.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 5.0},
    },
    "hidden_activation": "silu",
    "classifier_activation": "tanh",
    "norm_eps": 0.1,
    "decoder_bias": False,
    "tie_word_embeddings": False,
    **dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True),
}


def named(more=""):
    return f"model={{from_pretrained: {{name: base, {more}}}}}"


@pytest.fixture(scope="module")
def tokenizer():
    made = tokenizers.ByteLevelBPETokenizer()
    roles = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}
    made.train_from_iterator(sentences(50), 400, special_tokens=list(roles.values()), show_progress=False)
    made.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=made._tokenizer, **roles)


@pytest.fixture
def saved(workplace, tokenizer):
    """Puts a tiny model in `base`. All its tensors are random, so that none can be left out."""
    write_records("t.jsonl", [{"text": text, "label": int(label)} for text, label in zip(TEXTS, LABELS, strict=True)])
    tokenizer.save_pretrained("base")

    def save(family, auto_class, **settings):
        tokens = {"vocab_size": len(tokenizer), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family, **(SIZES | USUAL[family] | tokens | settings))
        model = auto_class.from_config(config)
        for parameter in model.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        model.save_pretrained("base")
        return model.eval()

    return save


def opened(auto_class):
    trainctl("export", LATEST, "-o", "out")
    model, report = auto_class.from_pretrained("out", output_loading_info=True)
    assert not any(report.values()), report
    assert model.config.architectures == [type(model).__name__]
    return model


def labelled_batches(tokenizer):
    batches = [tokenizer(TEXTS[at : at + 4], padding=True, return_tensors="pt") for at in (0, 4, 8)]
    return [{**batch, "labels": labels} for batch, labels in zip(batches, LABELS.split(4), strict=True)]


@torch.no_grad()
def assert_predicts_as(model, tokenizer):
    logits = torch.cat([model(**batch).logits for batch in labelled_batches(tokenizer)])
    assert np.log(probabilities("t.jsonl")) == pytest.approx(logits.log_softmax(-1).numpy(), abs=1e-4)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("xlm-roberta", {}),
        ("mpnet", {}),
        ("modernbert", {"classifier_pooling": "mean"}),
        ("modernbert", UNUSUAL),
    ],
)
def test_a_classifier_takes_the_steps_of_transformers(family, settings, saved, tokenizer):
    model = saved(family, CLASSIFIER, num_labels=3, **settings)
    fit_text(named(), TABLE)
    assert_steps_match(model, labelled_batches(tokenizer))
    assert_same_weights(opened(CLASSIFIER), model)


@pytest.mark.parametrize(
    ("family", "settings"), [("camembert", {}), ("mpnet", NARROW), ("modernbert", {}), ("modernbert", UNUSUAL)]
)
def test_masked_tokens_are_learnt_as_in_transformers(family, settings, saved):
    model = saved(family, MASKED, **settings)
    inputs = torch.randint(5, 60, (12, 10))
    targets = torch.randint(5, 60, (12, 10)).where(torch.rand(12, 10) < 0.3, -100)
    np.savez("t.npz", inputs=inputs.numpy(), targets=targets.numpy())
    fit_text(named(), {"tensors": {"path": "t.npz"}}, "objective=masked_lm")
    assert_steps_match(
        model, [{"input_ids": x, "labels": y} for x, y in zip(inputs.split(4), targets.split(4), strict=True)]
    )
    assert_same_weights(opened(MASKED), model)


def test_peft_opens_an_adapter_of_every_blocks_linear_layers(saved, tokenizer):
    saved("modernbert", MASKED)
    fit_text(named(), TABLE, "lora={rank: 2}")
    trainctl("export", LATEST, "--adapter", "-o", "out")
    model = peft.PeftModel.from_pretrained(CLASSIFIER.from_pretrained("base", num_labels=3), "out").eval()
    assert sum(name.endswith("lora_A") for name, _ in model.named_modules()) == 8
    assert_predicts_as(model, tokenizer)


def test_gradient_checkpointing_keeps_the_gradient_of_the_bias_that_blocks_share(saved):
    saved("mpnet", MASKED, hidden_dropout_prob=0.2, attention_probs_dropout_prob=0.2)
    fit_text(named(), TABLE)
    fit_text(named("gradient_checkpointing: true"), TABLE, "run_name=b")
    assert_same_run("a", "b")


@pytest.mark.parametrize("family", ["mpnet", "modernbert"])
def test_a_gpu_obeys_the_bias_and_the_two_sided_window(family, gpus, saved, tokenizer):
    model = saved(family, CLASSIFIER, num_labels=3)
    fit_text(named(), TABLE, *GPU, "precision=fp16", "max_duration=1ba")
    assert column("a", "loss/train") == pytest.approx([model(**labelled_batches(tokenizer)[0]).loss.item()], rel=3e-3)


def test_modernbert_obeys_the_keys_that_transformers_4_wrote(saved, tokenizer):
    saved("modernbert", CLASSIFIER, num_labels=3, num_hidden_layers=3)
    config = json.loads(Path("base/config.json").read_text())
    del config["layer_types"], config["rope_parameters"]
    config |= {"global_attn_every_n_layers": 2, "global_rope_theta": 30.0, "local_rope_theta": 5.0}
    Path("base/config.json").write_text(json.dumps(config))
    fit_text(named(), TABLE)
    assert_steps_match(CLASSIFIER.from_pretrained("base"), labelled_batches(tokenizer))


def test_keys_that_cannot_be_obeyed_are_refused(saved):
    saved("modernbert", MASKED)
    error = fit_text(named("config_overrides: {local_rope_theta: 5}"), TABLE, code=2).err
    assert "has no effect, since the config has rope_parameters" in error
    edit_json("base/config.json", head_dim=4)
    assert "has head_dim: 4, which trainctl does not implement" in fit_text(named(), TABLE, code=3).err
    saved("mpnet", MASKED, relative_attention_num_buckets=64)
    assert "always sorts distances into 32 buckets" in fit_text(named(), TABLE, code=3).err


@pytest.mark.parametrize("config", [{"model_type": "bart"}, {"model_type": "led", "is_encoder_decoder": True}])
def test_an_encoder_decoder_is_refused_by_name(config, saved):
    Path("base/config.json").write_text(json.dumps(config))
    error = fit_text(named(), TABLE, code=3).err
    assert f"base/config.json: {config['model_type']} is an encoder-decoder" in error
    assert "name an encoder such as" in error
