"""Time decoding and augmentation against torchvision's loader, both with 2 workers, and measure the peak memory.

tools/python tools/bench/image_loading.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torchvision import datasets, transforms

from measuring import compared, run, samples_a_second

BATCH, WARMUP, STEPS, ROUNDS = 32, 8, 56, 5
IMAGES = BATCH * (WARMUP + STEPS)
RECIPE = f"""
model: {{layers: [global_avg_pool, linear]}}
optimizer: {{sgd: {{lr: 0.1}}}}
train_batch_size: {BATCH}
max_duration: 1ep
dataloader: {{num_workers: 2}}
num_threads: 1
"""
CROP_AND_FLIP = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
CASES = {
    "Random crop and flip": ("random_crop: 0.08, flip: true", CROP_AND_FLIP),
    "The same with colour": (
        "random_crop: 0.08, flip: true, brightness: 0.4, contrast: 0.4, saturation: 0.4, hue: 0.1",
        [*CROP_AND_FLIP, transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)],
    ),
    "Resize and centre crop": ("resize_size: 256", [transforms.Resize(256), transforms.CenterCrop(224)]),
}


def write_photographs(folder: Path, count: int) -> None:
    """Parts of scikit-learn's two photographs, at ImageNet's usual size."""
    draw = np.random.default_rng(0)
    for label, pixels in enumerate(load_sample_images().images):
        (folder / str(label)).mkdir(parents=True)
        for number in range(count // 2):
            top, left = draw.integers(50), draw.integers(140)
            Image.fromarray(pixels[top : top + 375, left : left + 500]).save(
                folder / f"{label}/{number}.jpg", quality=90
            )


def time_peer(folder: Path, steps: list[object]) -> float:
    """Milliseconds an image. Unlike trainctl's, this time has no model in it."""
    to_sample = [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
    images = datasets.ImageFolder(folder, transforms.Compose([*steps, *to_sample]))
    arrivals = [time.perf_counter() for _ in torch.utils.data.DataLoader(images, BATCH, shuffle=True, num_workers=2)]
    return 1e3 * (arrivals[-1] - arrivals[WARMUP - 1]) / (STEPS * BATCH)


def data(folder: Path, keys: str) -> str:
    return f"train_dataset={{image_folder: {{path: {folder}, {keys}}}}}"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        recipe, few, many = (Path(scratch, name) for name in ("recipe.yaml", "few", "many"))
        recipe.write_text(RECIPE)
        write_photographs(few, IMAGES)
        print(
            "| Work | trainctl, ms an image | torchvision | Speed-up | Its range over rounds |\n|---|---|---|---|---|"
        )
        for name, (keys, steps) in CASES.items():
            pairs = [
                (1e3 / samples_a_second(recipe, WARMUP, STEPS, data(few, keys)), time_peer(few, steps))
                for _ in range(ROUNDS)
            ]
            print(f"| {name} | {compared(pairs)} |", flush=True)

        write_photographs(many, 10 * IMAGES)
        for folder in (few, many):
            sizes = [file.stat().st_size for file in folder.glob("*/*")]
            peak = run("fit", recipe, data(folder, "random_crop: 0.08"), f"output_dir={scratch}").peak_bytes
            print(f"an epoch of {len(sizes):,} images, {sum(sizes) / 1e6:.0f} MB: a peak of {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
