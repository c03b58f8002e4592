"""Training in PyTorch beside trainctl, on arrays."""

import runpy

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

from support import LATEST, column, fit, scoring, trainctl

STEPS = 10

torch.set_num_threads(1)


def fit_in_order(inputs, targets, *arguments, lr=0.01, **options):
    """One pass of SGD in STEPS batches."""
    names = [f"x{number}" for number in range(len(inputs))]
    np.savez("t.npz", **{name: tensor.numpy() for name, tensor in zip(names, inputs, strict=True)}, targets=targets)
    data = f"{{tensors: {{path: t.npz, inputs: [{', '.join(names)}], shuffle: false}}}}"
    evaluated = () if "val_dataset=None" in arguments else scoring(data)
    return fit(
        *(f"train_dataset={data}", *evaluated, f"train_batch_size={len(targets) // STEPS}"),
        *(f"optimizer={{sgd: {{lr: {lr}, momentum: 0.9}}}}", "schedulers=None", "max_duration=1ep", *arguments),
        **options,
    )


def cross_entropy(model, inputs, targets):
    return F.cross_entropy(model(*inputs).flatten(0, -2), targets.flatten())


def assert_follows(model, inputs, targets, loss_of=cross_entropy, lr=0.01, groups=None):
    """Takes the same steps. Then the model gets run a's exported weights, and is left in evaluation mode."""
    start = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    optimizer = torch.optim.SGD(groups or model.train().parameters(), lr=lr, momentum=0.9)
    losses = []
    for *batch, wanted in zip(*(tensor.chunk(STEPS) for tensor in [*inputs, targets]), strict=True):
        optimizer.zero_grad()
        loss = loss_of(model, batch, wanted)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert column("a", "loss/train") == pytest.approx(losses, rel=1e-4)

    trainctl("export", LATEST, "-o", "out", "--overwrite")
    weights = load_file("out/model.safetensors")
    for name, expected in model.state_dict().items():
        # Against how far each tensor moved, so that a small rate hides no wrong gradient.
        error, moved = (
            (other.double() - expected.double()).nan_to_num().norm() for other in (weights[name], start[name])
        )
        assert error <= 0.1 * moved + 1e-6, name
    model.eval().load_state_dict(weights, strict=True)


def exported_module(folder="out"):
    model = runpy.run_path(f"{folder}/model.py")["Model"]().eval()
    model.load_state_dict(load_file(f"{folder}/model.safetensors"), strict=True)
    return model
