"""The GPU benchmark's workloads at their reduced sizes. Unlike the other tests' models, they suit the fused kernels."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from gpu_peer import Loop
from gpu_recipes import write_recipe
from gpu_workloads import variants
from support import assert_same_run, column, trainctl

WORKLOADS = variants()
# trainctl makes ResNet-50's images itself, so the two sides' differ. test_pytorch.py compares that model.
OF_TEXT = [name for name in WORKLOADS if name != "resnet50"]


def losses_of_both_sides(workload, *arguments):
    """From the same weights, without dropout. PyTorch computes in fp32 on the CPU."""
    config = {key: 0.0 if "dropout" in key else value for key, value in workload.config.items()}
    workload = replace(workload, config=config, optimizer={"sgd": {"lr": 0.1}})
    torch.manual_seed(0)
    loop = Loop(workload, torch.device("cpu"), torch.float32)
    for parameter in loop.model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # Or every loss would be that of an even guess.
    save_file({name: tensor.clone() for name, tensor in loop.model.model.state_dict().items()}, "start.safetensors")

    recipe = write_recipe(workload, Path("workload"))
    loading = ["load_path=start.safetensors"] + ["lora.on_random_weights=false"] * bool(workload.lora)
    trainctl("fit", recipe, *loading, "save_folder=None", *arguments)
    return column("workload/a", "loss/train"), [loop.step().item() for _ in range(workload.steps)]


@pytest.mark.parametrize("name", OF_TEXT)
def test_both_sides_of_the_benchmark_take_the_same_steps(name):
    ours, theirs = losses_of_both_sides(WORKLOADS[name], "precision=fp32")
    assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize("name", OF_TEXT)
def test_a_workload_in_bf16_follows_pytorch(gpus, name):
    ours, theirs = losses_of_both_sides(WORKLOADS[name], "device=gpu")
    assert ours == pytest.approx(theirs, abs=0.03)


@pytest.mark.parametrize("name", ["resnet50", "bert_padded", "gpt2", "llama_lora_padded"])
def test_a_resume_is_exact_for_a_workload(gpus, name):
    recipe = write_recipe(WORKLOADS[name], Path("workload"))
    command = "fit", recipe, "device=gpu", "deterministic_mode=true", "max_duration=3ba"
    trainctl(*command, "run_name=b")
    trainctl(*command, "--pause-at", "1ba", code=75)
    trainctl(*command, "--resume")
    assert_same_run("workload/a", "workload/b")
