"""`lstm` and `gru` in a network of `layers`."""

import json
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import nn

from following import assert_follows, exported_module, fit_in_order
from support import LATEST, column, fit, fit_on, probabilities, tensors, trainctl

TEXTS = ["a bad cab", "cab", "dab a cab bad", "b", "abcd dcba abcd", "dd a"]


def sequences(*targets):
    torch.manual_seed(0)
    return [torch.randn(80, 7, 5)], torch.randint(4, (80, *targets))


def reference(kind, inputs, hidden, output="all", **options):
    """PyTorch's layer, with one tensor as its result."""

    class Reference(getattr(nn, kind.upper())):
        def forward(self, x):
            outputs, state = super().forward(x)
            h_n = state[0] if kind == "lstm" else state
            return outputs if output == "all" else torch.cat([*h_n[-2 if self.bidirectional else -1 :]], 1)

    return Reference(inputs, hidden, batch_first=True, **options)


def layers(*net):
    return "model=" + json.dumps({"layers": net})


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("lstm", {"num_layers": 2, "bidirectional": True, "output": "last"}),
        ("gru", {"num_layers": 2, "bidirectional": True, "bias": False}),
    ],
)
def test_a_layer_trains_predicts_and_exports_as_pytorchs(kind, options):
    inputs, targets = sequences() if "output" in options else sequences(7)
    model = nn.Sequential(reference(kind, 5, 6, **options), nn.Linear(12 if "bidirectional" in options else 6, 4))
    save_file(model.state_dict(), "start.safetensors")
    net = layers({kind: {"hidden_size": 6} | options}, "linear")
    fit_in_order(inputs, targets, net, "load_path=start.safetensors", lr=0.1)
    assert_follows(model, inputs, targets, lr=0.1)
    expected = model(*inputs).detach()
    np.testing.assert_allclose(probabilities("t.npz"), expected.softmax(-1).flatten(1), atol=1e-5)
    torch.testing.assert_close(exported_module()(*inputs), expected)


def test_every_tensor_starts_uniform_within_one_over_the_root_of_the_hidden_size():
    net = "model={layers: {width: 64, depth: 2, net: [gru: {hidden_size: width, num_layers: depth}, mean, linear]}}"
    fit_in_order(*sequences(), net, "max_duration=1ba", lr=0)
    own = [tensor for name, tensor in load_file(LATEST).items() if name.startswith("model.0.")]
    assert len({tensor.flatten()[0].item() for tensor in own}) == 8
    for tensor in own:
        assert 0.11 < tensor.abs().max() <= 1 / 8
        assert tensor.std() == pytest.approx(1 / 8 / 3**0.5, rel=0.15)


def labelled_texts():
    Path("t.csv").write_text("text,label\n" + "".join(f"{text},{'xy'[n % 2]}\n" for n, text in enumerate(TEXTS)) * 4)
    return "{table: {path: t.csv, target: label, text: text, tokenizer: chars, seq_len: 16}}"


@pytest.mark.parametrize(("kind", "output"), [("lstm", "last"), ("gru", "all")])
def test_a_padded_text_gets_what_pytorch_gives_it_without_padding(kind, output):
    options = {"num_layers": 2, "bidirectional": True, "output": output}
    pooling = ["mean"] if output == "all" else []
    net = layers({"embedding": 5}, {kind: {"hidden_size": 6} | options}, *pooling, "linear+head")
    fit_on(labelled_texts(), net)
    trainctl("export", LATEST, "-o", "out")
    exported = exported_module()
    recurrent = reference(kind, 5, 6, **options)
    recurrent.load_state_dict(exported[1].state_dict())

    tokenizer = Tokenizer.from_file("out/tokenizer.json")
    rows = [torch.tensor(tokenizer.encode(text).ids) for text in TEXTS]
    states = [recurrent(exported[0](row[None]))[0] for row in rows]
    expected = exported.head(torch.stack([state.mean(0) if pooling else state for state in states])).detach()
    np.testing.assert_allclose(probabilities("t.csv")[: len(TEXTS)], expected.softmax(1), atol=1e-5)
    for side in ("left", "right"):
        ids = nn.utils.rnn.pad_sequence(rows, True, -1, side)
        torch.testing.assert_close(exported(ids.clamp(min=0), ids >= 0), expected)


def test_padding_on_the_left_or_inside_a_text_is_skipped():
    torch.manual_seed(0)
    ids = torch.randint(256, (3, 6))
    mask = torch.tensor([[0, 0, 1, 1, 1, 1], [1, 1, 0, 1, 1, 0], [1, 1, 1, 1, 1, 1]]).bool()
    rows = datasets.Dataset.from_dict({"input_ids": ids.tolist(), "attention_mask": mask.int().tolist()})
    datasets.DatasetDict(train=rows).save_to_disk("saved")
    data = "train_dataset={lm: {datadir: saved, use_masked_lm: false, split: train, tokenizer_name: bytes}}"
    net = layers({"embedding": 5}, {"lstm": 6}, "linear")
    fit(net, data, "val_dataset=None", "train_batch_size=3", "max_duration=1ba", "lr=0")
    trainctl("export", LATEST, "-o", "out")

    model = exported_module()
    logits = torch.cat([model(row[None, is_token])[0] for row, is_token in zip(ids, mask, strict=True)])
    targets = nn.functional.pad(ids.where(mask, -100)[:, 1:], (0, 1), value=-100)[mask]
    assert column("a", "loss/train") == pytest.approx([nn.functional.cross_entropy(logits, targets).item()], rel=1e-5)


def test_dropout_acts_in_training_alone_and_a_resume_is_exact():
    inputs, targets = sequences()

    def net(dropout):
        return layers({"lstm": {"hidden_size": 6, "num_layers": 2, "dropout": dropout, "output": "last"}}, "linear")

    fit_in_order(inputs, targets, net(0.5))
    fit_in_order(inputs, targets, net(0.5), "run_name=b", "--pause-at", "4ba", code=75)
    trainctl("fit", "b/recipe.yaml", "--resume")
    assert column("a", "loss/train") == column("b", "loss/train")
    assert tensors(LATEST) == tensors("b/checkpoints/latest-rank0")

    fit_in_order(inputs, targets, net(0), "run_name=c", "max_duration=1ba")
    assert column("c", "loss/train")[0] != column("a", "loss/train")[0]
    trainctl("export", LATEST, "-o", "out")
    np.testing.assert_allclose(probabilities("t.npz"), exported_module()(*inputs).softmax(1).detach(), atol=1e-5)


def running_text():
    Path("t.txt").write_text("aabacad" * 150)  # The next character depends on more than the last.
    return (
        "train_dataset={text: {path: t.txt, seq_len: 8, tokenizer: chars}}",
        "val_dataset=None",
        "train_batch_size=16",
    )


def test_a_recurrent_language_model_generates_within_its_window_and_beyond():
    net = layers({"embedding": 8}, {"lstm": 16}, "linear")
    fit(net, *running_text(), "max_duration=80ba", "schedulers=None", "lr=0.03")
    written = trainctl("generate", LATEST, "--prompt", "aab", "--temperature", 0, "--max_new_tokens", 18).out
    assert written == "aabacad" * 3 + "\n"


@pytest.mark.parametrize(
    ("net", "message"),
    [
        ("lstm: {hidden_size: 4, bidirectional: true}", "net.lstm: is bidirectional, so it would read the token"),
        ("gru: {hidden_size: 4, output: last}", "net.gru: its final state has read the tokens"),
        ("transpose, gru: 4", "each of the text's 8 tokens, but gets the transposed [8, 8]"),
        ("lstm: {hidden_size: 4, dropout: 0.1}", "dropout: acts between layers, and there is only one"),
    ],
)
def test_a_layer_that_would_not_do_what_it_says_is_refused(net, message):
    assert message in fit(f"model={{layers: [embedding: 8, {net}, linear]}}", *running_text(), code=2).err


BOTH = layers(
    {"lstm": {"hidden_size": 6, "bidirectional": True}}, {"gru": {"hidden_size": 6, "output": "last"}}, "linear"
)


def test_zero_stage_3_takes_the_steps_of_one_process():
    inputs, targets = sequences()
    fit_in_order(inputs, targets, BOTH, lr=0.1)
    fit_in_order(inputs, targets, BOTH, "run_name=b", "-n", 2, "deepspeed={zero_optimization: {stage: 3}}", lr=0.1)
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-5)


def test_a_dry_run_under_bf16_and_muon_shows_float32_states_and_hidden_weights():
    err = fit_on(
        labelled_texts(), BOTH.replace("[", '[{"embedding": 5}, ', 1), "--bf16", "optimizer=muon", "--dry-run"
    ).err
    rows = [" ".join(line.split()) for line in err.splitlines()]
    assert "1 lstm [16, 16, 12] 624" in rows and "2 gru [16, 6] 360" in rows
    assert "muon for 852 parameters in 6 tensors" in err


def test_lora_adapts_the_linear_layers_and_says_that_it_cannot_adapt_a_recurrent_one():
    inputs, targets = sequences()
    net = layers({"gru+rnn": {"hidden_size": 6, "output": "last"}}, {"linear": 6}, "linear")
    error = fit_in_order(inputs, targets, net, "lora={on_random_weights: true, targets: [rnn]}", code=2).err
    assert "rnn matches no linear layer or convolution" in error
    err = fit_in_order(inputs, targets, net, "lora={on_random_weights: true, rank: 2}").err
    assert "frozen: 276 parameters in 6 tensors" in err
    err = fit_in_order(inputs, targets, net, "lora={on_random_weights: true, also_train: [rnn]}", "--dry-run").err
    assert "frozen: 70 parameters in 4 tensors" in err


@pytest.mark.parametrize("mixer", ["attention: 2", "transpose, conv1d: 8, transpose"])
def test_no_other_layer_may_read_the_next_token_either(mixer):
    Path("book.txt").write_text("the quick brown fox " * 40)
    data = "train_dataset={text: {path: book.txt, seq_len: 12}}", "val_dataset=None", "train_batch_size=4"
    error = fit(*data, f"model={{layers: [embedding: 8, {mixer}, linear: outputs]}}", code=2).err
    assert "it would read the next token from its input; set causal: true" in error
