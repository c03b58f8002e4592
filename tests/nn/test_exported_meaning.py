"""An exported model's inputs and outputs mean what they mean in Python, or the run stops."""

import copy
import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch import nn
from torch.nn import functional as F

from export_model import ExportError, export_model
from exported_models import EXPORTED, UNTRAINED, Net, drop_record, labelled_texts, samples, values, write_csv
from following import assert_follows, cross_entropy, fit_in_order
from forgery import asset, forge
from language import sentences, stored_weights, tiny
from support import LATEST, ROOT, column, fit_on, probabilities, trainctl


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Supervised(Net):
    def forward(self, x, targets):
        return self.outputs(self, self.body(x).tanh(), targets)


class Patient(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(6, 1)

    def forward(self, signal, age):
        return self.head(torch.cat([signal, age], 1))


@pytest.mark.parametrize("has_record", [True, False])
def test_an_input_gets_its_own_array_and_never_the_targets(has_record):
    model, inputs, targets = Patient(), [torch.randn(80, 5), torch.randn(80, 1)], torch.randn(80, 1)
    export_model(model, inputs, "m.pt2")
    if not has_record:
        drop_record()
    assert "the data has nothing for age" in fit_in_order(inputs[:1], targets, EXPORTED, code=2).err
    np.savez("named.npz", signal=inputs[0], age=inputs[1], targets=targets)
    swapped = "{tensors: {path: named.npz, inputs: [age, signal]}}"
    assert "its input signal would get the array age" in fit_on(swapped, EXPORTED, code=2).err
    fit_in_order(inputs, targets, EXPORTED)
    assert_follows(model, inputs, targets, lambda model, x, y: F.mse_loss(model(*x), y))


def test_the_script_records_a_role_that_a_name_does_not_give():
    Path("mine.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Linear):\n"
        "    def forward(self, x, kind):\n"
        "        scores = super().forward(x)\n"
        "        return scores, 2 * nn.functional.cross_entropy(scores, kind)\n"
    )
    arguments = "mine.py:Net in_features=5 out_features=3 --input 5 --input kind=:int64 --role kind=targets -o m.pt2"
    subprocess.run([sys.executable, ROOT / "python/export_model.py", *arguments.split()], check=True)
    model = nn.Linear(5, 3)
    inputs, targets = samples()
    assert "input kind gets the targets" in fit_in_order(inputs, targets, EXPORTED).err
    assert_follows(model, inputs, targets, lambda *batch: 2 * cross_entropy(*batch))
    with pytest.raises(ExportError, match="sort has a role, but is not an input"):
        export_model(model, inputs, "m.pt2", roles={"sort": "targets"})


def poisson(net, hidden, counts):
    rate = net.head(hidden).exp()
    return rate, F.poisson_nll_loss(rate, counts, log_input=False)


@pytest.mark.parametrize("has_own_loss", [True, False])
def test_a_tables_targets_keep_their_units_for_a_loss_or_an_activation_that_needs_them(has_own_loss):
    x = torch.randn(16, 5)
    x = (x - x.mean(0)) / x.std(0, correction=0)  # As the table will give it.
    counts = torch.poisson(torch.full((16, 1), 20.0)) + torch.rand(16, 1)
    write_csv([*"abcde", "count"], torch.cat([x, counts], 1).tolist())
    if has_own_loss:
        model = Supervised(poisson, 1)
        export_model(model, (x, counts), "m.pt2")
        rate, loss = model(x, counts)
    else:
        model = Net(lambda net, hidden: F.softplus(net.head(hidden)), 1)
        export_model(model, x, "m.pt2")
        rate, loss = model(x), F.mse_loss(model(x), counts)
    measured = fit_on("{table: {path: t.csv, target: count}}", EXPORTED, *UNTRAINED).result["metrics"]
    assert column("a", "loss/train") == pytest.approx([loss.item()], rel=1e-3)
    assert measured["metrics/eval/RMSE"] == pytest.approx(F.mse_loss(rate, counts).sqrt().item(), rel=1e-3)


def test_a_prediction_that_is_made_of_the_targets_is_refused():
    def leak(net, hidden, targets):
        scores = net.head(hidden).clone()
        scores[:, 0] += targets
        return scores, F.cross_entropy(scores, targets)

    inputs, targets = samples()
    export_model(Supervised(leak), (*inputs, targets), "m.pt2")
    assert "computes its first output from the targets" in fit_in_order(inputs, targets, EXPORTED, code=2).err
    fit_in_order(inputs, targets, EXPORTED, "model.accept=targets_in_output")


def test_text_brings_its_mask_and_the_model_its_tokenizer_and_its_labels():
    model, tokenizer = tiny("bert_classification", num_hidden_layers=1, id2label={0: "good", 1: "bad"})
    model.config.name_or_path = "base"
    texts, data = labelled_texts()
    export_model(model, torch.zeros(2, 40, dtype=torch.long), "m.pt2")
    fit_on(data, EXPORTED, *UNTRAINED)
    alone = torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in texts])
    assert column("a", "loss/train") == pytest.approx([F.cross_entropy(alone, torch.arange(16) % 2).item()], rel=1e-5)
    np.testing.assert_allclose(probabilities("t.csv"), alone.softmax(1).detach(), atol=1e-5)


class Attending(nn.Module):
    def __init__(self, masks):
        super().__init__()
        self.embed, self.head, self.masks = nn.Embedding(260, 4), nn.Linear(4, 2), masks

    def forward(self, ids):
        x = self.embed(ids)
        mask = (ids != 0)[:, None] if self.masks else None
        return self.head(F.scaled_dot_product_attention(x, x, x, mask)[:, 0])


def test_attention_to_padding_is_refused():
    _, data = labelled_texts()
    export_model(Attending(masks=False), torch.zeros(2, 40, dtype=torch.long), "m.pt2")
    assert "takes no attention mask" in fit_on(data, EXPORTED, code=2).err
    fit_on(data, EXPORTED, "model.accept=unmasked_padding", "--dry-run")
    export_model(Attending(masks=True), torch.zeros(2, 40, dtype=torch.long), "m.pt2")
    fit_on(data, EXPORTED, "--dry-run")


def test_rotary_positions_stay_in_float32_under_bf16():
    """bfloat16 cannot tell the positions beyond 256 apart."""
    model, _ = tiny("llama", num_hidden_layers=1, max_position_embeddings=1024)
    for name, parameter in model.named_parameters():
        parameter.data *= 4 if "attn" in name else 1
    ids = torch.randint(model.config.vocab_size, (1025,))
    ids.numpy().astype(np.uint16).tofile("t.bin")
    export_model(model, ids[None, :-1], "m.pt2")
    settings = "train_dataset={text: {path: t.bin, tokenizer: base, seq_len: 1024}}", "val_dataset=None", EXPORTED
    settings += "train_batch_size=1", "--bf16", *UNTRAINED
    trainctl("fit", "small.yaml", *settings)
    with torch.autocast("cpu", torch.bfloat16):
        expected = F.cross_entropy(model(ids[None, :-1]).logits[0].float(), ids[1:]).item()
    assert column("a", "loss/train") == pytest.approx([expected], abs=2e-4)

    drop_record()
    error = trainctl("fit", "small.yaml", *settings, "run_name=b", code=2).err
    assert "must run in float32; set precision=fp32" in error


def test_a_loss_that_would_shift_the_next_tokens_again_is_refused():
    model, _ = tiny("gpt2", n_layer=1)
    Path("t.txt").write_text(" ".join(sentences(200)))
    ids = torch.zeros(2, 8, dtype=torch.long)
    export_model(model, {"labels": ids, "input_ids": ids}, "m.pt2")
    data = "{text: {path: t.txt, tokenizer: base, seq_len: 8}}"
    assert "shifts labels by a position" in fit_on(data, EXPORTED, code=2).err
    fit_on(data, EXPORTED, "model.accept=shifted_targets", "--dry-run")


def exact_head(net, hidden):
    with torch.autocast("cpu", enabled=False):
        return net.head(hidden.float() * 100) @ torch.eye(3).add(0.001)


def first_loss(model, inputs, targets, dtype):
    with torch.autocast("cpu", dtype):
        return F.cross_entropy(model(inputs[0][:8]).float(), targets[:8]).item()


def test_a_region_without_autocast_runs_in_float32():
    model, (inputs, targets) = Net(exact_head), samples()
    model.body.bias.data.zero_()  # PyTorch rounds biases, and the tuned kernels do not.
    export_model(model, inputs, "m.pt2")
    fit_in_order(inputs, targets, EXPORTED, "--bf16", "lora={rank: 1, targets: head}")
    assert column("a", "loss/train")[0] == pytest.approx(first_loss(model, inputs, targets, torch.bfloat16), rel=1e-6)


def masked_softmax(net, hidden):
    """Some rows are masked whole."""
    lowest = torch.finfo(hidden.dtype).min
    hides = (hidden > 0) | (hidden[:, :1] > 0)
    weights = hidden.masked_fill(hides, lowest).softmax(1) + torch.where(hides, lowest, hidden).softmax(1)
    return net.head(weights + (hidden + hides.type_as(hidden) * lowest).clamp(min=lowest).softmax(1))


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_a_mask_of_the_lowest_number_follows_the_precision(precision, dtype):
    model, (inputs, targets) = Net(masked_softmax), samples()
    export_model(model, inputs, "m.pt2")
    fit_in_order(inputs, targets, EXPORTED, f"precision={precision}")
    assert column("a", "loss/train")[0] == pytest.approx(first_loss(model, inputs, targets, dtype), rel=3e-3)


def attention_under(make_mask):
    def outputs(net, hidden):
        positions = hidden.view(-1, 1, 3, 2)
        is_key = hidden[:, None, None, :3] > 0.3  # Most rows have none.
        mixed = F.scaled_dot_product_attention(positions, positions, positions, make_mask(is_key, hidden.dtype))
        return 10 * net.head(mixed.flatten(1))

    return outputs


MASKS = {
    "boolean": lambda is_key, dtype: is_key,
    "infinite": lambda is_key, dtype: torch.zeros_like(is_key, dtype=dtype).masked_fill(~is_key, -torch.inf),
    "lowest": lambda is_key, dtype: torch.zeros_like(is_key, dtype=dtype).masked_fill(~is_key, torch.finfo(dtype).min),
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_a_fully_masked_row_is_pytorchs(mask):
    model, (inputs, targets) = Net(attention_under(MASKS[mask])), samples()
    export_model(model, inputs, "m.pt2")
    fit_in_order(inputs, targets, EXPORTED, "--bf16", "run_name=b")
    assert column("b", "loss/train")[0] == pytest.approx(first_loss(model, inputs, targets, torch.bfloat16), rel=1e-2)
    fit_in_order(inputs, targets, EXPORTED)
    assert_follows(model, inputs, targets)


@pytest.mark.parametrize("width", [4, 16], ids=["LibTorch's", "tuned"])
def test_built_in_attention_gives_pytorchs_zeros_for_a_text_without_tokens(width):
    write_csv(["text", "label"], [[" " * (number % 2) + "x" * number, number % 2] for number in range(16)])
    layers = f"model={{layers: [embedding: {width}, attention+mix: {{heads: 1}}, mean, linear+head: outputs]}}"
    fit_on("{table: {path: t.csv, target: label, text: text, seq_len: 16}}", layers)
    weights = stored_weights()
    anything, no_key = torch.ones(1, 16, width), torch.zeros(16, 16, dtype=torch.bool)
    mixed = F.scaled_dot_product_attention(anything, anything, anything, no_key)
    projected = F.linear(mixed, weights["mix.out_proj.weight"], weights["mix.out_proj.bias"]).mean(1)
    expected = F.linear(projected, weights["head.weight"], weights["head.bias"]).softmax(1)
    np.testing.assert_allclose(probabilities("t.csv")[:1], expected, atol=1e-6)


class Distilled(nn.Module):
    def __init__(self):
        super().__init__()
        self.student = nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3))
        self.teacher = nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3), nn.Dropout(0.5)).requires_grad_(False).eval()

    def forward(self, x, targets):
        scores = self.student(x)
        return scores, F.cross_entropy(scores, targets) + F.mse_loss(scores, self.teacher(x))


def distillation_loss(model, inputs, targets):
    model.teacher.eval()
    return model(*inputs, targets)[1]


@pytest.mark.parametrize("is_training", [True, False])
def test_a_teacher_in_eval_stays_so(is_training):
    model, (inputs, targets) = Distilled(), samples()
    if not is_training:
        model.eval()
    export_model(model, (*inputs, targets), "m.pt2")
    assert "as they were exported: teacher" in fit_in_order(inputs, targets, EXPORTED).err
    assert_follows(model, inputs, targets, distillation_loss)
    assert model.teacher[1].num_batches_tracked == 0


def test_a_file_without_a_record_stops_where_a_teacher_may_have_been_in_eval():
    inputs, targets = samples()
    export_model(Distilled().train(), (*inputs, targets), "m.pt2")
    fit_in_order(inputs, targets, EXPORTED, "--dry-run")
    drop_record()
    assert "teacher.1 is traced in training mode" in fit_in_order(inputs, targets, EXPORTED, code=2).err


def test_a_second_head_is_refused_unless_it_is_meant_to_stay_untrained():
    model, (inputs, targets) = Net(lambda net, hidden: (net.head(hidden), hidden, net.second(hidden))), samples()
    export_model(model, inputs, "m.pt2")
    error = fit_in_order(inputs, targets, EXPORTED, code=2).err
    assert "no loss reaches its output 3, so second.weight, second.bias would never be trained" in error
    fit_in_order(inputs, targets, EXPORTED, "model.accept=unused_outputs")
    assert_follows(model, inputs, targets, lambda model, x, y: F.cross_entropy(model(*x)[0], y))


USES = {
    "added": lambda scores, penalty, targets: F.cross_entropy(scores, targets) + penalty,
    "whole": lambda scores, penalty, targets: penalty,
    "ignored": lambda scores, penalty, targets: F.cross_entropy(scores, targets),
}


@pytest.mark.parametrize("use", USES)
def test_an_auxiliary_float_is_used_as_the_recipe_says(use):
    model = Net(lambda net, hidden: (net.head(hidden), net.head(hidden).square().mean()))
    inputs, targets = samples()
    export_model(model, inputs, "m.pt2")
    assert "a single float that the targets have no part in" in fit_in_order(inputs, targets, EXPORTED, code=2).err
    settings = ["model.first_output=logits"] if use == "whole" else []
    fit_in_order(inputs, targets, EXPORTED, f"model.returned_loss={use}", "grad_accum=3", *settings)
    assert_follows(model, inputs, targets, lambda model, x, y: USES[use](*model(*x), y))


def test_the_sum_of_several_floats_is_the_loss_and_a_metric_is_not():
    def terms(net, hidden, targets):
        scores = net.head(hidden)
        fit, penalty = F.cross_entropy(scores, targets), net.second(hidden).square().mean()
        return (scores.argmax(1) == targets).float().mean(), scores, fit, penalty, fit + penalty

    model, (inputs, targets) = Supervised(terms), samples()
    export_model(model, (*inputs, targets), "m.pt2")
    assert "cannot weigh" in fit_in_order(inputs, targets, EXPORTED, "class_weights=balanced", code=2).err
    fit_in_order(inputs, targets, EXPORTED)
    assert_follows(model, inputs, targets, lambda model, x, y: model(*x, y)[-1])
    export_model(Supervised(lambda *given: terms(*given)[:-1]), (*inputs, targets), "m.pt2")
    assert "none is the sum of the others" in fit_in_order(inputs, targets, EXPORTED, "run_name=b", code=2).err


def contrastive(net, hidden, targets):
    embeddings = F.normalize(net.head(hidden))
    return embeddings, F.mse_loss(embeddings @ embeddings.T, (targets[:, None] == targets).float())


@pytest.mark.parametrize("width", [8, 3])
def test_an_embedding_that_is_trained_with_labels_is_predicted_as_it_is(width):
    model, (inputs, targets) = Supervised(contrastive, width), samples()
    export_model(model, (*inputs, targets), "m.pt2")
    settings = []
    if width == 3:
        assert "has the shape of class scores" in fit_in_order(inputs, targets, EXPORTED, code=2).err
        settings = ["model.first_output=features"]
    assert "metrics/eval/Accuracy" not in fit_in_order(inputs, targets, EXPORTED, *settings).result["metrics"]
    assert_follows(model, inputs, targets, lambda model, x, y: model(*x, y)[1])
    np.testing.assert_allclose(values("t.npz"), model(*inputs, targets)[0].detach(), atol=1e-5)


def test_a_last_softmax_is_refused_until_the_recipe_says_what_it_gives():
    model, (inputs, targets) = Net(lambda net, hidden: net.head(hidden).softmax(1).float()), samples()
    export_model(model, inputs, "m.pt2")
    assert "ends in a softmax" in fit_in_order(inputs, targets, EXPORTED, code=2).err
    fit_in_order(inputs, targets, EXPORTED, "model.first_output=logits")
    assert_follows(copy.deepcopy(model), inputs, targets)
    fit_in_order(inputs, targets, EXPORTED, "model.first_output=probabilities", "save_overwrite=true")
    assert_follows(model, inputs, targets, lambda model, x, y: F.nll_loss(model(*x).log(), y))
    np.testing.assert_allclose(probabilities("t.npz"), model(*inputs).detach(), atol=1e-5)


def test_a_last_sigmoid_under_a_models_own_loss_is_not_applied_twice():
    def binary(net, hidden, targets):
        chance = net.head(hidden).sigmoid().squeeze(1)
        return chance, F.binary_cross_entropy(chance, targets.float())

    model, (inputs, targets) = Supervised(binary, 1), samples(2)
    export_model(model, (*inputs, targets), "m.pt2")
    assert "ends in a sigmoid" in fit_in_order(inputs, targets, EXPORTED, code=2).err
    fit_in_order(inputs, targets, EXPORTED, "model.first_output=probabilities")
    assert_follows(model, inputs, targets, lambda model, x, y: model(*x, y)[1])
    np.testing.assert_allclose(probabilities("t.npz")[:, 1], model(*inputs, targets)[0].detach(), atol=1e-5)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, grad):
        return -grad


def hooked(net, hidden):
    if hidden.requires_grad:
        hidden.register_hook(torch.neg)
    return net.head(hidden)


def counting(net, hidden):
    net.steps += 1
    net.calls.data = net.calls + 1
    return net.head(hidden) * random.random()


@pytest.mark.parametrize(
    ("outputs", "lost"),
    [
        (lambda net, hidden: net.head(Reversal.apply(hidden)), "the custom ReversalBackward"),
        (hooked, "the gradient hook that forward registers"),
        (counting, "assignment to calls.data, the changes of the attribute steps, the draws of the random module"),
    ],
)
def test_the_script_refuses_what_no_graph_holds(outputs, lost):
    model = Net(outputs)
    model.steps = 0
    model.register_buffer("calls", torch.zeros(()))
    with pytest.raises(ExportError, match=lost):
        export_model(model, torch.randn(2, 5), "m.pt2")
    assert model.calls == 0 and not Path("m.pt2").exists()


def test_a_graph_without_a_custom_backward_trains_only_where_that_is_meant():
    model, (inputs, targets) = Net(lambda net, hidden: net.head(Reversal.apply(hidden))), samples()
    hook = model.head.bias.register_hook(torch.zeros_like)
    with pytest.raises(ExportError, match=r"the gradient hook of head\.bias"):
        export_model(model, inputs, "m.pt2")
    export_model(model, inputs, "m.pt2", allow_untraced=True)
    fit_in_order(inputs, targets, EXPORTED)
    hook.remove()
    model.outputs = lambda net, hidden: net.head(hidden)
    assert_follows(model, inputs, targets)
    drop_record()
    assert "part of a custom autograd function" in fit_in_order(inputs, targets, EXPORTED, "run_name=b", code=2).err


class Aged(Net):
    def forward(self, x, age):
        scores = self.head(self.body(x) + age[:, None]).softmax(1)
        return scores, self.second(self.body(x)), F.cross_entropy(scores, age)


def test_a_checkpoint_of_release_1_goes_on_by_its_rules():
    """There the last input got the targets, and neither a softmax nor a second head was refused."""
    model, (inputs, targets) = Aged(None), samples()
    export_model(model, (*inputs, targets), "m.pt2", roles={"age": "targets"})
    meant = "model.accept=[unused_outputs, targets_in_output]", "model.first_output=logits"
    fit_in_order(inputs, targets, EXPORTED, *meant, "--pause-at=3ba", code=75)

    description = json.loads(load_file(LATEST)["asset.exported.json"].tobytes())
    released = json.dumps({key: description[key] for key in ("train", "eval", "tensors")})
    forge({"model": {"exported": {"path": "m.pt2"}}}, {"asset.exported.json": asset(released)})
    Path("forged").replace(Path(LATEST).resolve())
    fit_in_order(inputs, targets, EXPORTED, "--resume")
    assert_follows(model, inputs, targets, lambda model, x, y: model(*x, y)[2])
