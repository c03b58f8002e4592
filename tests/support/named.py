"""The manual's example models, and what the tests of objectives with names share."""

import runpy

import pytest
import torch

from support import ROOT, column, records, trainctl, trained_state

EXAMPLES = ROOT / "recipes/examples"
TEN_STEPS = "max_duration=10ba", "optimizer={sgd: {lr: 0.01}}", "schedulers=None"
export_model = runpy.run_path(str(ROOT / "python/export_model.py"))["export_model"]


def example(file, name, *arguments, **options):
    torch.manual_seed(0)
    return runpy.run_path(str(EXAMPLES / file))[name](*arguments, **options)


def fit_example(name, *arguments, **options):
    return trainctl("fit", EXAMPLES / f"{name}.yaml", "output_dir=.", "run_name=a", *arguments, **options)


def assert_logs(model, scalars_of_step, run="a"):
    """Under TEN_STEPS. `scalars_of_step` gives a dict with `loss`, and whatever else the run is to have logged."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    steps = []
    for step in range(10):
        optimizer.zero_grad()
        scalars = scalars_of_step(step)
        scalars["loss"].backward()
        optimizer.step()
        steps.append({name: value.item() for name, value in scalars.items() if value.dim() == 0})
    for name in steps[0]:
        logged = column(run, "loss/train" if name == "loss" else f"loss/train/{name}")
        assert logged == pytest.approx([step[name] for step in steps], abs=1e-4), name


def assert_resumes(fit, *arguments):
    usual = *arguments, "max_duration=7ba"
    whole = fit(*usual, "run_name=whole")
    fit(*usual, "run_name=resumed", "--pause-at", "3ba", code=75)
    resumed = fit(*usual, "run_name=resumed", "--resume")
    assert records("resumed", "loss/train") == records("whole", "loss/train")
    assert trained_state("resumed") == trained_state("whole")
    assert resumed.result["metrics"] == whole.result["metrics"]
