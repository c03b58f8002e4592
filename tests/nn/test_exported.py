"""Models from torch.export, against the same modules in Python."""

import json
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

from export_model import export_model
from exported_models import Encoder, Stateful
from following import assert_follows, cross_entropy, fit_in_order
from support import LATEST, ROOT, assert_same_run, fit, metadata, probabilities, trainctl

EXPORTED = "model={exported: {path: m.pt2}}"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Wide(nn.Module):
    """Its heads are wide enough for the tuned attention."""

    def __init__(self):
        super().__init__()
        self.block = nn.TransformerEncoderLayer(32, 2, 48, dropout=0, activation="gelu", batch_first=True)
        self.norm, self.head = nn.LayerNorm(32, eps=0.1, bias=False), nn.Linear(32, 4)

    def forward(self, x):
        heads = self.block(x).unflatten(2, (2, 16)).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(heads, heads.roll(1, 3), heads, is_causal=True, scale=0.1)
        return self.head(F.gelu(self.norm(mixed.transpose(1, 2).flatten(2)), approximate="tanh").mean(1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(5, 8, batch_first=True), nn.Linear(8, 4)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


class Sized(nn.Module):
    """Python's rarer operators, on the batch size."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 4)

    def forward(self, x):
        n = x.shape[0]
        total = (n & 22) + (n | 22) + (n << 2) + 2 * (n >> 1) + n % 2 + torch.sym_ite(n > 3, n, 6 - n)
        return self.head(x) * total / (6 * n + 22 + torch.sym_max(n, 6 - n))


class Assigning(nn.Module):
    """The backward pass needs the values that its buffers had before they were assigned to."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 4)
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("scale", torch.ones(4))
        self.register_buffer("last_scale", torch.ones(4))

    def forward(self, x):
        scores = self.head(x)
        if self.training:
            self.steps += 1
        output = scores * self.steps * self.scale.view(1, 4) * self.last_scale / 10
        if self.training:
            self.scale, self.last_scale = 0.9 * self.scale + 0.1 * scores.detach().abs().mean(0), self.scale.clone()
        return output


def images(side):
    return [torch.randn(80, 3, side, side)]


# The rates of the networks with batch norm are small, because they amplify rounding.
MODELS = {
    "resnet18": lambda: (torchvision.models.resnet18(num_classes=4), images(64), 1e-5),
    "mobilenet_v3": lambda: (torchvision.models.mobilenet_v3_small(num_classes=4, dropout=0), images(64), 1e-4),
    "encoder": lambda: (Encoder(), [torch.randint(20, (80, 9)), torch.arange(9) > torch.randint(9, (80, 1))], 0.01),
    "wide": lambda: (Wide(), [torch.randn(80, 7, 32)], 0.1),
    "lstm": lambda: (Recurrent(), [torch.randn(80, 3, 5)], 0.1),
    "weight_norm": lambda: (nn.utils.weight_norm(nn.Linear(5, 4)), [torch.randn(80, 5)], 0.1),
    "sized": lambda: (Sized(), [torch.randn(80, 5)], 0.1),
    "assigning": lambda: (Assigning(), [torch.randn(80, 5)], 0.1),
    "stateful": lambda: (Stateful(), [torch.randn(80, 6)], 0.01),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_follows_python_and_python_reproduces_its_predictions(name):
    model, inputs, lr = MODELS[name]()
    targets = torch.randint(4, (80,))
    export_model(model, inputs, "m.pt2")
    fit_in_order(inputs, targets, EXPORTED, "eval_batch_size=79", lr=lr)
    Path("m.pt2").unlink()
    assert_follows(model, inputs, targets, lr=lr)
    expected = model(*inputs).softmax(1).detach().numpy()
    np.testing.assert_allclose(probabilities("t.npz"), expected, atol=1e-5)
    answers = runpy.run_path("out/model.py")["predict"](np.load("t.npz"), probabilities=True, batch_size=79)
    np.testing.assert_allclose([[one[f"probability_{at}"] for at in range(4)] for one in answers], expected, atol=1e-5)


class Overwriting(nn.Module):
    """It changes what the fused kernels' backward passes read, and normalises an empty tensor."""

    def __init__(self):
        super().__init__()
        self.first, self.norm, self.second = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Conv2d(8, 8, 3)
        self.idle, self.hidden, self.head = nn.BatchNorm2d(8), nn.Linear(8, 16), nn.Linear(16, 4)
        self.lower = torch.Tensor.sub_

    def forward(self, x):
        x = self.norm(self.first(x))
        with torch.no_grad():
            x.clamp_(-0.3, 0.3)
        x = self.lower(F.relu(self.second(x)), 0.5)
        x = x.mean((2, 3)) + self.idle(x[:, :, :0]).sum((2, 3))
        return self.head(self.lower(F.relu(self.hidden(x)), 0.5))


def test_a_change_in_place_leaves_the_gradients_right():
    model, inputs, targets = Overwriting(), images(8), torch.randint(4, (80,))
    export_model(model, inputs, "m.pt2")
    fit_in_order(inputs, targets, EXPORTED, lr=0.1)
    model.lower = torch.sub  # PyTorch itself refuses the backward pass of the other.
    assert_follows(model, inputs, targets, lr=0.1)


class Squeezed(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.EmbeddingBag(9, 5, sparse=True), nn.Linear(5, 4)

    def forward(self, tokens):
        return self.head(self.stem(tokens)).squeeze()


def test_a_squeezed_batch_of_one_keeps_its_row_and_sparse_gradients_become_dense():
    model, inputs, targets = Squeezed(), [torch.randint(9, (80, 3))], torch.randint(4, (80,))
    export_model(model, inputs, "m.pt2")
    fit_in_order(inputs, targets, EXPORTED, "eval_batch_size=79")
    model.stem.sparse = False
    assert_follows(model, inputs, targets)
    assert probabilities("t.npz", "--batch_size=1") == pytest.approx(
        model(*inputs).softmax(1).detach().numpy(), abs=1e-5
    )


def test_pixels_have_their_scores_first_where_both_axes_fit():
    model, inputs, targets = nn.Conv2d(3, 4, 1), images(4), torch.randint(4, (80, 4, 4))
    export_model(model, inputs, "m.pt2")
    fit_in_order(inputs, targets, EXPORTED)
    assert_follows(model, inputs, targets, lambda model, x, y: F.cross_entropy(model(*x), y))


def test_values_in_another_layout_are_refused():
    export_model(nn.Conv2d(3, 2, 1), images(4), "m.pt2")
    assert "targets have shape [4, 4, 2]" in fit_in_order(images(4), torch.randn(80, 4, 4, 2), EXPORTED, code=2).err


class Tied(nn.Module):
    """It returns its own loss among its outputs."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(6, 8), nn.Linear(8, 6, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens, targets):
        hidden = self.embed(tokens).cumsum(1).tanh()
        scores = self.head(hidden)
        loss = F.cross_entropy(scores.flatten(0, 1), targets.flatten(), label_smoothing=0.2)
        return {"loss": loss, "scores": scores, "hidden": hidden}


def test_tied_weights_and_a_models_own_loss():
    model, tokens, targets = Tied(), torch.randint(6, (80, 5)), torch.randint(6, (80, 5))
    export_model(model, (tokens, targets), "m.pt2")
    measured = fit_in_order([tokens], targets, EXPORTED, "grad_accum=3").result["metrics"]
    assert len(json.loads(metadata(LATEST)["aliases"])) == 1
    assert_follows(model, [tokens], targets, lambda model, x, y: model(*x, y)["loss"])

    outputs = model(tokens, targets)
    assert measured["metrics/eval/Loss"] == pytest.approx(outputs["loss"].item(), rel=1e-5)
    assert measured["metrics/eval/Accuracy"] == pytest.approx((outputs["scores"].argmax(2) == targets).float().mean())
    np.testing.assert_allclose(probabilities("t.npz"), outputs["scores"].softmax(2).flatten(1).detach(), atol=1e-5)


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attention, self.head = nn.BatchNorm1d(8), nn.MultiheadAttention(8, 2, 0.3), nn.Linear(64, 10)

    def forward(self, x):
        x = F.dropout(self.norm(x[:, 0]), 0.2, self.training).transpose(0, 1)
        x = self.attention(x, x, x, need_weights=False)[0].transpose(0, 1).flatten(1)
        return self.head(x + 0.1 * torch.randn_like(x) * self.training)


def test_a_resume_is_exact_with_random_operators_and_needs_no_file():
    export_model(Noisy(), torch.randn(2, 1, 8, 8), "m.pt2")
    trained = fit(EXPORTED).result
    fit(EXPORTED, "run_name=b", "--pause-at", "10ba", code=75)
    Path("m.pt2").unlink()
    fit(EXPORTED, "run_name=b", "--resume")
    assert_same_run("a", "b")
    accuracy = trainctl("eval", LATEST).result["metrics"]["metrics/eval/Accuracy"]
    assert accuracy == trained["metrics"]["metrics/eval/Accuracy"] > 0.3


def test_the_script_exports_a_class_from_a_file():
    Path("mine.py").write_text(
        "from torch import nn\n"
        "def net(width): return nn.Sequential(nn.Flatten(), nn.Linear(64, width), nn.Linear(width, 10))"
    )
    command = [
        sys.executable,
        ROOT / "python/export_model.py",
        "mine.py:net",
        "width=5",
        "--input",
        "1,8,8",
        "-o",
        "m.pt2",
    ]
    subprocess.run(command, check=True)
    fit(EXPORTED)
    assert load_file(LATEST)["model.1.weight"].shape == (5, 64)


def digits_model(*layers):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 10), *layers)


def save_one_graph(model, is_dynamic=True):
    shapes = [{0: torch.export.Dim.DYNAMIC}] if is_dynamic else None
    torch.export.save(torch.export.export(model, (torch.randn(4, 1, 8, 8),), dynamic_shapes=shapes), "m.pt2")


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_one_graph_is_enough_when_the_modes_do_not_differ(is_decomposed):
    model, inputs, targets = (
        digits_model(nn.GELU(), nn.Linear(10, 4)),
        [torch.randn(80, 1, 8, 8)],
        torch.randint(4, (80,)),
    )
    save_one_graph(model)
    if is_decomposed:
        torch.export.save(torch.export.load("m.pt2").run_decompositions(), "m.pt2")
    fit_in_order(inputs, targets, EXPORTED)
    assert_follows(model, inputs, targets, cross_entropy)


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def save_calling(function):
    export_model(digits_model(Calling(function)), torch.randn(2, 1, 8, 8), "m.pt2", allow_untraced=True)


@torch.library.custom_op("mine::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


double.register_fake(torch.empty_like)


def rewrite_archive(change):
    with zipfile.ZipFile("m.pt2") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("m.pt2", "w") as archive:
        for name, contents in members.items():
            archive.writestr(*change(name, contents))


def save_with_operator(name):
    save_calling(torch.tanh)
    rewrite_archive(lambda member, contents: (member, contents.replace(b"aten.tanh.default", name)))


def save_as_aotinductor():
    """Compiling one takes a minute, so this only has its folder."""
    save_one_graph(digits_model())
    rewrite_archive(lambda name, contents: (name.replace("/models/", "/data/aotinductor/model/"), contents))


def save_truncated():
    save_calling(torch.tanh)
    Path("m.pt2").write_bytes(Path("m.pt2").read_bytes()[:-300])


REFUSED = {
    "a fixed batch": (lambda: save_one_graph(digits_model(), False), "has the fixed batch size 4"),
    "eval mode alone": (lambda: save_one_graph(digits_model(nn.Dropout()).eval()), "only the graph of evaluation mode"),
    "train mode alone": (lambda: save_one_graph(digits_model(nn.BatchNorm1d(10))), "only the graph of training mode"),
    "TorchScript": (lambda: torch.jit.script(digits_model()).save("m.pt2"), "is a TorchScript file"),
    "AOTInductor": (save_as_aotinductor, "is an AOTInductor package"),
    "weights": (lambda: torch.save(digits_model().state_dict(), "m.pt2"), "has weights but no graph"),
    "a custom operator": (lambda: save_calling(lambda x: double(x)), "mine.double.default in 2 cannot be run"),
    "control flow": (
        lambda: save_calling(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))),
        "control flow, and regions that turn autocast on, are not supported",
    ),
    "reading a file": (lambda: save_with_operator(b"aten.from_file.default"), "it reaches beyond tensors"),
    "writing a file": (lambda: save_with_operator(b"aten.save.default"), "aten.save.default in 2 cannot be run"),
    "printing": (lambda: save_with_operator(b"aten._print.default"), "it reaches beyond tensors"),
    "a collective": (
        lambda: save_with_operator(b"c10d.allreduce_.default"),
        "not one of PyTorch's own tensor operators",
    ),
    "truncated": (save_truncated, "truncated or damaged"),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_trained_is_explained_before_the_first_step(case):
    save, message = REFUSED[case]
    save()
    error = fit(EXPORTED, code=3).err
    assert "m.pt2: " in error and message in error
    assert not Path("a").exists()


def test_data_of_another_shape_is_refused_with_both_shapes():
    export_model(digits_model(), torch.randn(2, 4, 16), "m.pt2")
    assert "takes samples of shape [4, 16], but the data gives it input of shape [1, 8, 8]" in fit(EXPORTED, code=2).err


def test_a_graph_that_holds_only_for_some_batch_sizes_is_refused():
    save_calling(lambda x: 2 * x if 4 < x.shape[0] < 100 else x)
    assert "only for batches of at least 5 and at most 99 samples" in fit(EXPORTED, code=2).err
    fit(EXPORTED, "model.accept=batch_size_limits", "--dry-run")


def test_a_loss_that_no_trained_parameter_reaches_is_explained():
    model = digits_model()
    model.register_parameter("spare", nn.Parameter(torch.zeros(1)))
    export_model(model, torch.randn(2, 1, 8, 8), "m.pt2")
    assert "its loss depends on no parameter that is trained" in fit(EXPORTED, "freeze=1", code=2).err
