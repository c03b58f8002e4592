"""Weights from elsewhere, new heads, `freeze` and `param_groups`."""

import os
import tarfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from following import assert_follows, fit_in_order
from support import LATEST, fit, fit_on, preprocessing
from tables import make_rows, table, write_table
from torch_models import named

STILL = "optimizer={sgd: {lr: 0}}", "max_duration=1ba"


def network(inputs=64):
    torch.manual_seed(0)
    return named(flatten=nn.Flatten(), fc1=nn.Linear(inputs, 16), relu=nn.ReLU(), fc2=nn.Linear(16, 10))


def prefixed(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


def composer_state(weights):
    """The layout of Composer 0.6's checkpoints, whose models wrap a module."""
    optimizer = torch.optim.Adam(network().parameters()).state_dict()
    state = {"model": prefixed("module.", weights), "optimizers": {"Adam": optimizer}, "timer": {"epoch": 3}}
    return {"state": state, "rng": [{"python": (3, (1, 2), None), "torch": torch.get_rng_state()}]}


def save_composer_archive(weights):
    torch.save(composer_state(weights), "composer_states.pt")
    with tarfile.open("w", "w:gz") as archive:
        archive.add("composer_states.pt", "./composer_states.pt")


def as_views(weights):
    """Transposed slices of larger tensors."""
    return {name: torch.stack([tensor.t(), tensor.t()], -1)[..., 1].t() for name, tensor in weights.items()}


SAVERS = {
    "safetensors": lambda weights: save_file(weights, "w"),
    "torch.save": lambda weights: torch.save(weights, "w"),
    "its older format": lambda weights: torch.save(weights, "w", _use_new_zipfile_serialization=False),
    "pickle protocol 5": lambda weights: torch.save(weights, "w", pickle_protocol=5),
    "parameters": lambda weights: torch.save({name: nn.Parameter(tensor) for name, tensor in weights.items()}, "w"),
    "views": lambda weights: torch.save(as_views(weights), "w"),
    "bfloat16": lambda weights: torch.save({name: tensor.bfloat16() for name, tensor in weights.items()}, "w"),
    "compiled and wrapped": lambda weights: torch.save({"model": prefixed("module._orig_mod.", weights)}, "w"),
    "Composer": lambda weights: torch.save(composer_state(weights), "w"),
    "Composer's archive": save_composer_archive,
}


@pytest.mark.parametrize("how", SAVERS)
def test_load_path_reads_weights_from_elsewhere(how):
    weights = network().bfloat16().float().state_dict()
    SAVERS[how](weights)
    fit("load_path=w", "--load_strict_model_weights", *STILL)
    saved = load_file(LATEST)
    assert all(torch.equal(saved[f"model.{name}"], tensor) for name, tensor in weights.items())


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_nothing_in_a_pickle_is_executed():
    torch.save({"state_dict": network().state_dict(), "extra": Trap()}, "w")
    fit("load_path=w", *STILL)
    assert not Path("sprung").exists()
    torch.load("w", weights_only=False)
    assert Path("sprung").exists()


def test_files_without_usable_weights_are_explained():
    torch.save(network(), "whole")
    assert "whole: it holds a whole Python object; save the weights with" in fit("load_path=whole", code=3).err
    torch.save(network().state_dict(), "w")
    contents = Path("w").read_bytes()
    for damaged in (contents[:-100], contents[:2000] + b"\xff" * 4 + contents[2004:]):
        Path("w").write_bytes(damaged)
        assert "w: the archive is truncated or damaged" in fit("load_path=w", code=3).err


def test_load_ignore_keys_swaps_the_head_and_keeps_the_inputs_preprocessing():
    write_table()
    fit_on(table(more="types: {price: ignore}"))
    write_table(make_rows(seed=1), "new.csv")
    arguments = table("price", "new.csv"), f"load_path={LATEST}", "run_name=b", *STILL
    result = fit_on(*arguments, "load_ignore_keys=fc2").result

    old, new = load_file(LATEST), load_file(result["checkpoint"])
    assert torch.equal(new["model.fc1.weight"], old["model.fc1.weight"])
    assert (new["model.fc2.weight"].shape, result["batch"]) == ((1, 16), 1)
    assert preprocessing(result["checkpoint"])["features"] == preprocessing()["features"]
    assert preprocessing(result["checkpoint"])["target"]["name"] == "price"


def test_a_head_of_another_shape_suggests_load_ignore_keys():
    torch.save(network().state_dict(), "w")
    error = fit("load_path=w", "num_classes=12", code=3).err
    assert "fc2.weight has shape [10, 16], but this model needs [12, 16]" in error and "load_ignore_keys" in error


def test_freeze_and_param_groups_follow_pytorchs():
    model = network(7)
    inputs, targets = [torch.randn(80, 7)], torch.arange(80) % 10
    torch.save(model.state_dict(), "w")
    groups = "[{params: '*.bias', lr: 0.3}, {params: [fc2], weight_decay: 2}]"
    fit_in_order(inputs, targets, "dropout=0", "load_path=w", "freeze=fc1.weight", f"param_groups={groups}")
    assert not [name for name in load_file(LATEST) if name.startswith("optimizer.fc1.weight")]
    in_python = [
        {"params": [model.fc1.bias, model.fc2.bias], "lr": 0.3},
        {"params": model.fc2.weight, "weight_decay": 2},
    ]
    assert_follows(model, inputs, targets, groups=in_python)


def test_schedulers_scale_a_groups_rate():
    fit("--lr=0.002", "param_groups=[{params: '*', lr: 0.01}]", "optimizer.weight_decay=0.3")
    fit("run_name=b", "optimizer.weight_decay=0.3")
    torch.testing.assert_close(load_file(LATEST), load_file("b/checkpoints/latest-rank0"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["freeze=fc3"], 'freeze: "fc3" matches nothing; did you mean fc1?'),
        (["freeze=fc*"], "freeze: leaves nothing to train"),
        (["param_groups=[{params: 'conv*', lr: 1}]"], '"conv*" matches nothing; the names start with fc1, fc2'),
        (["param_groups=[{params: '*'}, {params: fc1}]"], "all that it matches is frozen or in an earlier group"),
        (["load_path=w", "load_ignore_keys=head"], 'load_ignore_keys: "head" matches nothing'),
    ],
)
def test_a_pattern_that_matches_nothing_is_an_error(arguments, message):
    torch.save(network().state_dict(), "w")
    assert message in fit(*arguments, code=2).err


def test_an_input_cannot_become_the_new_heads_target():
    write_table()
    fit_on(table())
    error = fit_on(table("price"), f"load_path={LATEST}", "load_ignore_keys=fc2", "run_name=b", code=2).err
    assert "target: price is one of the model's inputs" in error
