"""`predict` in Python, and ONNX, for modules from `torch.export` and for models of arrays."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from export_model import export_model
from exported_models import EXPORTED, Encoder, Net, Stateful, samples
from following import fit_in_order
from images import SIDE
from shipped import answers_of_trainctl, assert_same_answers, exported_script, on_images, rows_of
from support import LATEST, fit_on, probabilities, trainctl
from tables import table, write_columns


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class WithLoss(nn.Module):
    def __init__(self, loss, width=3):
        super().__init__()
        self.head, self.loss = nn.Linear(5, width), loss

    def forward(self, x, targets):
        output = self.head(x)
        return output, self.loss(output, targets)


def train_on_rows():
    draw = np.random.default_rng(0)
    sizes = draw.normal(50, 10, 60).round(2)
    write_columns(size=sizes, town=draw.choice(["Oslo", "Lima"], 60), price=1000 + 30 * sizes)
    export_model(
        nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1), nn.Flatten(0)), [torch.randn(4, 3)], "m.pt2"
    )
    fit_on(table("price"), EXPORTED)
    return "t.csv", rows_of("t.csv")


def train_on_images():
    network = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(4, 2)
    )
    export_model(network, [torch.randn(4, 3, SIDE, SIDE)], "m.pt2")
    return on_images("", EXPORTED)


def train_on_arrays(model, inputs, targets, *arguments, settings=""):
    export_model(model, inputs + [targets] * isinstance(model, WithLoss), "m.pt2")
    fit_in_order(inputs, targets, f"model={{exported: {{path: m.pt2, {settings}}}}}", *arguments, lr=0.1)
    return "t.npz", np.load("t.npz")


def train_an_encoder():
    inputs = [torch.randint(20, (80, 9)), torch.arange(9) > torch.randint(9, (80, 1))]
    return train_on_arrays(Encoder(), inputs, torch.arange(80) % 4)


def train_two_heads(outputs):
    x = torch.randn(80, 5)
    export_model(Net(outputs), [x], "m.pt2")
    np.savez("t.npz", inputs=x, kind=np.arange(80) % 3, size=x[:, :2])
    fit_on("{tensors: {path: t.npz, targets: [kind, size]}}", EXPORTED)
    return "t.npz", x


def train_layers_on_bytes():
    draw = np.random.default_rng(0)
    np.savez("t.npz", inputs=draw.integers(256, size=(40, 2, 3), dtype=np.uint8), targets=draw.normal(90, 5, (40, 2)))
    fit_on("{tensors: {path: t.npz, divisor: 255, scale_targets: true}}")
    return "t.npz", np.load("t.npz")["inputs"]


RUNS = {
    "table": train_on_rows,
    "images": train_on_images,
    "two inputs": train_an_encoder,
    "built-in model": train_layers_on_bytes,
    "constants": lambda: train_on_arrays(Stateful(), [torch.randn(80, 6)], torch.arange(80) % 4),
    "two outputs": lambda: train_two_heads(lambda net, hidden: {"size": net.second(hidden), "kind": net.head(hidden)}),
    "a shared output": lambda: train_two_heads(
        lambda net, hidden: torch.cat([net.head(hidden), net.second(hidden)], 1)
    ),
    "own loss": lambda: train_on_arrays(WithLoss(F.cross_entropy), *samples()),
    "probabilities": lambda: train_on_arrays(
        Net(lambda net, hidden: net.head(hidden).softmax(1)), *samples(), settings="first_output: probabilities"
    ),
    "one score": lambda: train_on_arrays(Net(lambda net, hidden: net.head(hidden).squeeze(), 1), *samples(2)),
    "adapters": lambda: train_on_arrays(Net(lambda net, hidden: net.head(hidden)), *samples(), "lora={rank: 2}"),
}


@pytest.mark.parametrize("name", RUNS)
def test_predict_gives_trainctls_answers(name):
    file, new = RUNS[name]()
    predict, expected = exported_script()["predict"], answers_of_trainctl(file)
    for batch_size in (1, 64):
        assert_same_answers(predict(new, batch_size=batch_size), expected)


@pytest.mark.parametrize("name", ["images", "two inputs", "constants"])
def test_onnxruntime_gives_the_probabilities_of_predict(name):
    file, new = RUNS[name]()
    script = exported_script()
    trainctl("export", LATEST, "-o", "m.onnx", "--python", sys.executable)
    inputs = {name: values.numpy() for name, values in script["read_samples"](script["as_list"](new)).items()}
    [found] = onnxruntime.InferenceSession("m.onnx").run(["probabilities"], inputs)
    assert found == pytest.approx(probabilities(file), abs=1e-4)


def test_weights_of_16_bits_run_in_float32():
    file, new = RUNS["constants"]()
    trainctl("export", LATEST, "-o", "out", "--dtype", "fp16")
    found = [answer["confidence"] for answer in runpy.run_path("out/model.py")["predict"](new)]
    assert found == pytest.approx(probabilities(file).max(1), abs=5e-3)


def test_features_are_not_taken_for_class_scores():
    train_on_arrays(WithLoss(F.cross_entropy), *samples(), settings="first_output: features")
    trainctl("export", LATEST, "-o", "out")
    assert Path("out/labels.json").exists()
    assert not Path("out/model.py").exists()


def test_the_users_own_model_py_stays():
    RUNS["constants"]()
    Path("out").mkdir()
    Path("out/model.py").write_text("class Mine: ...\n")
    for more in ([], ["--overwrite"]):
        assert "model.py: is not an earlier export's" in trainctl("export", LATEST, "-o", "out", *more).err
    assert Path("out/model.py").read_text() == "class Mine: ...\n"
    assert "import predict" not in Path("out/README.md").read_text()


def test_wrong_arrays_are_refused_and_the_readmes_example_runs():
    _, arrays = train_an_encoder()
    predict, (tokens, padding) = exported_script()["predict"], (arrays["x0"], arrays["x1"])
    for wrong, message in [
        (tokens, "pass a dictionary"),
        ({"x0": tokens.T, "x1": padding}, r"x0: has the shape \[9, 80\]"),
        ({"x0": tokens + 0.5, "x1": padding}, "x0: holds float64"),
        ({"x0": tokens, "x1": padding[1:]}, "differ in their number of samples"),
    ]:
        with pytest.raises(ValueError, match=message):
            predict(wrong)
    assert predict({"x0": [], "x1": []}) == []
    np.savez("out/new.npz", x0=tokens[:3], x1=padding[:3])
    [example] = re.findall(r"```python\n(.*?)```", Path("out/README.md").read_text(), re.DOTALL)
    assert len(subprocess.check_output([sys.executable, "-c", example], cwd="out").splitlines()) == 3


class OfBytes(nn.Linear):
    def forward(self, x):
        return super().forward(x.float() / 255)


def test_integers_beyond_the_traced_type_do_not_wrap_around():
    train_on_arrays(OfBytes(5, 3), [torch.randint(256, (80, 5), dtype=torch.uint8)], torch.arange(80) % 3)
    predict = exported_script()["predict"]
    for value in (300, -1):
        np.save("new.npy", np.full((2, 5), value))
        assert f"as uint8, but gets integers from {value}" in trainctl("predict", LATEST, "new.npy", code=3).err
        with pytest.raises(ValueError, match=r"beyond torch\.uint8"):
            predict(np.load("new.npy"))


def test_what_makes_evaluation_unsteady_is_named():
    def outputs(net, hidden):
        net.calls += 1
        return net.head(F.dropout(hidden)) * net.calls

    model = Net(outputs)
    model.register_buffer("calls", torch.zeros(()))
    export_model(model, samples()[0], "m.pt2")
    said = fit_in_order(*samples(), EXPORTED).err
    assert "drops values in evaluation mode too" in said
    assert "changes calls in evaluation mode too" in said
    export_model(nn.Sequential(nn.BatchNorm1d(6), nn.Dropout(), Stateful()), [torch.randn(4, 6)], "m.pt2")
    assert "mode too" not in fit_in_order([torch.randn(80, 6)], torch.arange(80) % 4, EXPORTED, "run_name=b").err
