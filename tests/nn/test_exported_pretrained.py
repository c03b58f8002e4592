"""An exported model gets its data as its weights need it, and is tried out for what its operators do not show."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from torch import nn
from torch.nn import functional as F

from export_model import export_model
from exported_models import EXPORTED, UNTRAINED, Net, drop_record, labelled_texts, samples, values, write_csv
from following import assert_follows, fit_in_order
from language import SIZES, WIDTHS, sentences, tiny, trained_tokenizer
from support import column, fit_on, predictions, probabilities

TEXT = "{text: {path: t.txt, seq_len: 8}}"
IDS = torch.full((2, 40), 5)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_classifier_that_finds_its_last_token_by_the_pad_id_is_padded_with_that():
    tokenizer = trained_tokenizer("gpt2")
    tokenizer.pad_token = None
    tokenizer.save_pretrained("base")
    settings = SIZES["gpt2"] | {"n_layer": 1, "pad_token_id": 1, "id2label": {0: "good", 1: "bad"}}
    config = transformers.GPT2Config(vocab_size=len(tokenizer), initializer_range=0.4, name_or_path="base", **settings)
    model = transformers.GPT2ForSequenceClassification(config).eval()
    texts, _ = labelled_texts()
    data = "{table: {path: t.csv, target: label, text: text, seq_len: 40, tokenizer: base}}"
    export_model(model, IDS, "m.pt2")
    fit_on(data, EXPORTED, *UNTRAINED)
    alone = torch.cat([model(tokenizer(text, return_tensors="pt").input_ids).logits for text in texts])
    np.testing.assert_allclose(probabilities("t.csv"), alone.softmax(1).detach(), atol=1e-5)
    drop_record()
    error = fit_on(data, EXPORTED, "run_name=b", code=2).err
    assert "takes the id 1 for padding, but the texts are padded with 0" in error


def test_a_masked_language_model_is_trained_on_masked_tokens():
    model, tokenizer = tiny("bert", num_hidden_layers=1)
    model.config.name_or_path = "base"
    Path("t.txt").write_text(" ".join(sentences(200)))
    export_model(model, IDS[:, :12], "m.pt2")
    data = "{text: {path: t.txt, seq_len: 12, mlm_probability: 0.3}}"
    measured = fit_on(data, EXPORTED, *UNTRAINED).result["metrics"]
    built_in = "model={bert: {pretrained_model_name: base, use_pretrained: true}}"
    expected = fit_on(data, built_in, "run_name=b", *UNTRAINED).result["metrics"]
    assert column("a", "loss/train") == pytest.approx(column("b", "loss/train"), rel=1e-5)
    name = "metrics/eval/LanguageCrossEntropy"
    assert measured[name] == pytest.approx(expected[name], rel=1e-5)

    Path("ask.txt").write_text("the [MASK] fox\n")
    chances = model(**tokenizer("the [MASK] fox", return_tensors="pt")).logits[0].softmax(1)
    at_mask = chances[tokenizer("the [MASK] fox").input_ids.index(tokenizer.mask_token_id)]
    [row] = predictions("ask.txt")
    assert float(row["confidence"]) == pytest.approx(at_mask.max().item(), abs=1e-5)


class Mixing(nn.Module):
    """Its attention starts with no effect."""

    def __init__(self, is_causal, returns_scores):
        super().__init__()
        self.embed, self.head, self.gate = nn.Embedding(256, 4), nn.Linear(4, 256), nn.Parameter(torch.zeros(()))
        self.is_causal, self.returns_scores = is_causal, returns_scores

    def forward(self, ids, targets):
        x = self.embed(ids)
        scores = self.head(x + self.gate * F.scaled_dot_product_attention(x, x, x, is_causal=self.is_causal))
        return scores if self.returns_scores else F.cross_entropy(scores.flatten(0, 1), targets.flatten())


@pytest.mark.parametrize("returns_scores", [True, False])
def test_a_model_that_sees_later_tokens_is_not_trained_on_the_next(returns_scores):
    Path("t.txt").write_text(" ".join(sentences(50)))
    export_model(Mixing(False, returns_scores), (IDS[:, :8], IDS[:, :8]), "m.pt2")
    assert "changes with later tokens" in fit_on(TEXT, EXPORTED, code=2).err
    fit_on(TEXT, EXPORTED, "model.accept=later_tokens", "--dry-run")
    model = Mixing(True, returns_scores)
    export_model(model, (IDS[:, :8], IDS[:, :8]), "m.pt2")
    fit_on("{text: {path: t.txt, seq_len: 8, shuffle: false}}", EXPORTED, *UNTRAINED)
    rows = torch.tensor(list(Path("t.txt").read_bytes())).unfold(0, 9, 8)[:16]
    model.returns_scores = False
    assert column("a", "loss/train") == pytest.approx([model(rows[:, :-1], rows[:, 1:]).item()], rel=1e-5)


def test_a_regression_head_gets_raw_targets_and_no_classes():
    model, tokenizer = tiny("bert_classification", num_hidden_layers=1, num_labels=1, problem_type="regression")
    model.config.name_or_path = "base"
    texts, data = labelled_texts()
    export_model(model, IDS, "m.pt2")
    assert "its head is made for regression" in fit_on(data, EXPORTED, code=2).err
    write_csv(["text", "label"], [[text, 3.7 * number] for number, text in enumerate(texts)])
    fit_on(data, EXPORTED, *UNTRAINED)
    alone = torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in texts])
    np.testing.assert_allclose(values("t.csv"), alone.detach(), atol=1e-4)


def test_a_head_for_several_labels_is_not_trained_on_single_classes():
    model, _ = tiny("bert_classification", num_hidden_layers=1, problem_type="multi_label_classification")
    model.config.name_or_path = "base"
    _, data = labelled_texts()
    export_model(model, IDS, "m.pt2")
    assert "its head is made for multi_label_classification" in fit_on(data, EXPORTED, code=2).err
    fit_on(data, EXPORTED, "model.accept=other_problem_type", "--dry-run")


def assert_predicts_images_as(predict):
    """The model's classes are b and a, in that order."""
    random = np.random.default_rng(0)
    for number in range(16):
        Path("im", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (40, 60, 3), np.uint8)).save(f"im/{'ab'[number % 2]}/{number:02}.png")
    fit_on("{image_folder: {path: im}}", EXPORTED, *UNTRAINED)
    expected = torch.cat([predict(Image.open(file)) for file in sorted(Path("im/a").iterdir())]).softmax(1)
    measured = [float(row["probability_b"]) for row in predictions("im/a", "--probabilities")]
    np.testing.assert_allclose(measured, expected[:, 0].detach(), atol=1e-4)


def test_timm_weights_bring_their_labels_and_their_preprocessing():
    settings = {"label_names": ["b", "a"], "input_size": (3, 16, 16), "crop_pct": 0.8, "mean": (0.2, 0.3, 0.9)}
    model = timm.create_model("test_vit", num_classes=2, img_size=16, depth=1, pretrained_cfg_overlay=settings).eval()
    model.head.weight.data *= 10
    model.patch_embed.proj.weight.data *= 10
    export_model(model, torch.zeros(2, 3, 16, 16), "m.pt2")
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    assert_predicts_images_as(lambda image: model(transform(image)[None]))


def test_transformers_weights_bring_their_image_processor():
    settings = WIDTHS | {"num_hidden_layers": 1, "id2label": {0: "b", 1: "a"}, "name_or_path": "base"}
    config = transformers.ViTConfig(image_size=16, patch_size=8, initializer_range=0.2, **settings)
    model = transformers.ViTForImageClassification(config).eval()
    config.save_pretrained("base")
    processor = transformers.ViTImageProcessorPil(size={"height": 16, "width": 16}, resample=Image.Resampling.LANCZOS)
    processor.save_pretrained("base")
    export_model(model, torch.zeros(2, 3, 16, 16), "m.pt2")
    assert_predicts_images_as(lambda image: model(**processor(image, return_tensors="pt")).logits)

    transformers.MobileViTImageProcessor().save_pretrained("base")  # It swaps red and blue.
    export_model(model, torch.zeros(2, 3, 16, 16), "m.pt2")
    settings = "{image_folder: {path: im, crop_size: 16}}", EXPORTED, "run_name=b"
    assert "does more than resize, crop and normalise" in fit_on(*settings, code=2).err
    fit_on(*settings, "model.accept=other_preprocessing", "--dry-run")


SOFTMAXES = {
    "mean": lambda scores: (scores.softmax(1) + (2 * scores).softmax(1)) / 2,
    "shifted": lambda scores: scores.softmax(1) + 1e-8,
    "exp": lambda scores: scores.log_softmax(1).exp(),
    "by hand": lambda scores: scores.exp() / scores.exp().sum(1, keepdim=True),
}


@pytest.mark.parametrize("kind", SOFTMAXES)
def test_scores_that_sum_to_one_are_not_taken_for_logits(kind):
    model, (inputs, targets) = Net(lambda net, hidden: SOFTMAXES[kind](net.head(hidden))), samples()
    export_model(model, inputs, "m.pt2")
    assert "its scores sum to 1" in fit_in_order(inputs, targets, EXPORTED, code=2).err
    fit_in_order(inputs, targets, EXPORTED, "model.first_output=probabilities")
    assert_follows(model, inputs, targets, lambda model, x, y: F.nll_loss(model(*x).log(), y))


def test_probabilities_by_hand_in_one_mode_only_are_refused():
    model = Net(lambda net, hidden: net.head(hidden) if net.training else SOFTMAXES["by hand"](net.head(hidden)))
    inputs, targets = samples()
    export_model(model, inputs, "m.pt2")
    error = fit_in_order(inputs, targets, EXPORTED, "model.first_output=probabilities", code=2).err
    assert "does not end alike in training and in evaluation mode" in error


def test_a_graph_for_larger_batches_is_tried_too():
    model = Net(lambda net, hidden: SOFTMAXES["exp"](net.head(2 * hidden if hidden.shape[0] > 5 else hidden)))
    inputs, targets = samples()
    export_model(model, inputs, "m.pt2")
    error = fit_in_order(inputs, targets, EXPORTED, "model.accept=batch_size_limits", code=2).err
    assert "its scores sum to 1" in error
