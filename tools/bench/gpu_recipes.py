"""trainctl's side of the GPU workloads."""

import json
from pathlib import Path

from gpu_data import write_dataset
from gpu_workloads import Settings, Workload


def write_recipe(workload: Workload, folder: Path) -> Path:
    """Writes it and its data into a new folder. The run goes to `a` in there. The command names the device."""
    folder = folder.resolve()
    folder.mkdir(parents=True)
    model = {"model_name": "resnet50"} if workload.model == "resnet" else {"model_config": workload.config}
    recipe: Settings = {
        "model": {workload.model: model},
        "train_dataset": write_dataset(workload, folder),
        "optimizer": workload.optimizer,
        "train_batch_size": workload.batch_size,
        "max_duration": f"{workload.steps}ba",
        "precision": "bf16",
        "seed": 1,
        "output_dir": str(folder),
        "run_name": "a",
    }
    if workload.grad_clip_norm:
        recipe["grad_clip_norm"] = workload.grad_clip_norm
    if workload.lora:
        recipe["lora"] = workload.lora | {"on_random_weights": True}
    path = folder / "recipe.yaml"
    path.write_text(json.dumps(recipe, indent=2))
    return path
