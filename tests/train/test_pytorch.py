"""From equal weights and batches, trainctl follows PyTorch."""

import functools
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional as F

import torch_models
from support import column, fit, scoring

STEPS, BATCH = 20, 32
MEAN = torch.tensor([0.4914, 0.4822, 0.4465]).view(3, 1, 1)
STD = torch.tensor([0.247, 0.243, 0.261]).view(3, 1, 1)
torch.set_num_threads(1)


def sgd(lr):
    return f"{{sgd: {{lr: {lr}, momentum: 0.9, weight_decay: 1e-4}}}}", functools.partial(
        torch.optim.SGD, lr=lr, momentum=0.9, weight_decay=1e-4
    )


ADAMW = "{adamw: {lr: 1e-4}}", functools.partial(torch.optim.AdamW, lr=1e-4)
# The ResNets' rates are small because they amplify rounding: at 0.05, PyTorch's own two memory layouts end 20% apart.
CASES = {
    "mlp": ("mlp", torch_models.mlp, ADAMW, None),
    "mlp, clipped": ("mlp", torch_models.mlp, sgd(0.05), 0.5),
    "mnist_classifier": ("mnist_classifier", torch_models.mnist_classifier, sgd(0.05), None),
    "resnet_9": ("{resnet_cifar: {model_name: resnet_9}}", torch_models.resnet_9, sgd(1e-4), None),
    "resnet_20": ("{resnet_cifar: {model_name: resnet_20}}", lambda: torch_models.resnet(3), sgd(3e-5), None),
    "resnet_56": ("{resnet_cifar: {model_name: resnet_56}}", lambda: torch_models.resnet(9), sgd(3e-6), None),
}


def write_images():
    """Noisy copies of ten patterns, as CIFAR's test split, which is not augmented."""
    draw = np.random.default_rng(0)
    labels = draw.integers(10, size=STEPS * BATCH)
    patterns = draw.integers(128, size=(10, 3, 4, 4)).repeat(8, 2).repeat(8, 3)
    pixels = (patterns[labels] + draw.integers(128, size=(len(labels), 3, 32, 32))).astype(np.uint8)
    Path("test_batch.bin").write_bytes(
        np.column_stack([labels.astype(np.uint8), pixels.reshape(len(labels), -1)]).tobytes()
    )
    return (torch.from_numpy(pixels) / 255 - MEAN) / STD, torch.from_numpy(labels)


@pytest.mark.parametrize("case", CASES)
def test_twenty_steps_give_pytorchs_losses_and_weights_that_pytorch_loads(case):
    model_yaml, make_model, (optimizer_yaml, make_optimizer), clip = CASES[case]
    inputs, labels = write_images()
    torch.manual_seed(0)
    model = make_model()
    save_file(model.state_dict(), "start.safetensors")
    data = "{cifar10: {datadir: ., is_train: false, shuffle: false, download: false}}"
    result = fit(
        "model={mlp: {}}" if model_yaml == "mlp" else f"model={model_yaml}",
        f"optimizer={optimizer_yaml}",
        "schedulers=None",
        f"grad_clip_norm={clip}",
        f"train_dataset={data}",
        *scoring(data),
        f"train_batch_size={BATCH}",
        "max_duration=1ep",
        "load_path=start.safetensors",
        "--load_strict_model_weights",
    ).result

    optimizer = make_optimizer(model.parameters())
    losses = []
    for x, y in zip(inputs.split(BATCH), labels.split(BATCH), strict=True):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        if clip:
            assert torch.nn.utils.clip_grad_norm_(model.parameters(), clip) > clip or losses
        optimizer.step()
        losses.append(loss.item())
    assert column("a", "loss/train") == pytest.approx(losses, rel=1e-4)

    saved = {
        name.removeprefix("model."): tensor
        for name, tensor in load_file(result["checkpoint"]).items()
        if name.startswith("model.")
    }
    start = load_file("start.safetensors")
    for name, expected in model.state_dict().items():
        # Against how far each tensor moved, so that a small rate hides no wrong gradient.
        assert (saved[name] - expected).float().norm() <= 0.1 * (expected - start[name]).float().norm(), name

    model.load_state_dict(saved, strict=True)
    with torch.no_grad():
        logits = model.eval()(inputs)
    assert result["metrics"]["metrics/eval/CrossEntropy"] == pytest.approx(
        F.cross_entropy(logits, labels).item(), rel=1e-4
    )
    assert result["metrics"]["metrics/eval/Accuracy"] == pytest.approx(
        (logits.argmax(1) == labels).float().mean().item()
    )
