"""Segmentation, against PyTorch and torchmetrics."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from torch import nn
from torch.nn import functional
from torchmetrics.functional.classification import multiclass_accuracy, multiclass_f1_score, multiclass_jaccard_index

from dense import SEGMENTER, as_inputs, exported_script, fit_masks, save, scene, weights, write_masks
from gpus import GPU
from support import assert_same_run, column, fit_on, predictions, trainctl

UNET = "model={unet: {width: 2}}"
AUGMENTED = {"random_scale": 0.5, "flip": True, "vertical_flip": True, "brightness": 0.2}


def with_unlabelled_rows(classes):
    return np.where(np.arange(len(classes))[:, None] % 7 == 0, 255, classes).astype(np.uint8)


def any_size(seed):
    return [(40, 48), (91, 60), (23, 130)][seed % 3]


def predicted(folder="found"):
    return [np.array(Image.open(path)) for path in sorted(Path(folder).iterdir())]


@pytest.mark.parametrize(("dice", "class_weights"), [(1, None), (0.5, [1, 4, 2])])
def test_the_losses_are_those_of_pytorch(dice, class_weights):
    scenes = write_masks(encode=with_unlabelled_rows)
    fit_masks("run_name=start", "optimizer={sgd: {lr: 0}}", "max_duration=1ba")
    objective = f"objective={{segmentation: {{dice_weight: {dice}, class_weights: {class_weights}}}}}"
    fit_masks(objective, "optimizer={sgd: {lr: 0.3}}", "max_duration=4ba", data={"shuffle": False})

    twin = nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), nn.ReLU(), nn.Conv2d(6, 3, 1))
    twin.load_state_dict(weights("start/checkpoints/latest-rank0"))
    optimizer, losses = torch.optim.SGD(twin.parameters(), 0.3), []
    for batch in [scenes[:4], scenes[4:]] * 2:
        masks = torch.tensor(np.stack([with_unlabelled_rows(classes) for _, classes, _ in batch])).long()
        logits = twin(as_inputs(batch))
        weight = torch.tensor(class_weights).float() if class_weights else None
        shares, truth = logits.softmax(1).movedim(1, -1)[masks != 255], functional.one_hot(masks[masks != 255])
        soft_dice = (2 * (shares * truth).sum(0) + 1e-5) / (shares.sum(0) + truth.sum(0) + 1e-5)
        loss = functional.cross_entropy(logits, masks, weight, ignore_index=255) + dice * (1 - soft_dice[1:].mean())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert column("a", "loss/train") == pytest.approx(losses, abs=1e-4)


@pytest.mark.parametrize("resize", ["fit", "stretch", "tiles"])
def test_scores_masks_and_the_export_agree_at_each_images_own_size(resize, monkeypatch):
    write_masks(size=any_size, encode=with_unlabelled_rows)
    truth = [
        with_unlabelled_rows(classes)
        for _, classes, _ in write_masks("v", range(20, 25), any_size, with_unlabelled_rows)
    ]
    evaluated = "val_dataset={mask_folder: {path: v}}", "eval_batch_size=4", "max_duration=6ba"
    on_two = fit_masks(*evaluated, "-n", "2", model=UNET, data={"resize": resize, "image_size": [32, 40]}).result[
        "metrics"
    ]
    rows = predictions("v/images", "-o", "found", "--overlays", "drawn", checkpoint="a")
    found = predicted()
    assert (
        [mask.shape for mask in found]
        == [mask.shape for mask in truth]
        == [picture.shape[:2] for picture in predicted("drawn")]
    )
    assert [int(row["pixels_1"]) for row in rows] == [(mask == 1).sum() for mask in found]

    pair = [torch.tensor(np.concatenate([mask.ravel() for mask in masks])).long() for masks in (found, truth)]
    assert len(pair[0].unique()) > 1
    iou = multiclass_jaccard_index(*pair, 3, average=None, ignore_index=255)
    expected = {
        "MIoU": multiclass_jaccard_index(*pair, 3, ignore_index=255).item(),
        "Dice": multiclass_f1_score(*pair, 3, average=None, ignore_index=255)[1:].mean().item(),
        "Accuracy": multiclass_accuracy(*pair, 3, average="micro", ignore_index=255).item(),
    }
    assert {name: on_two[f"metrics/eval/{name}"] for name in expected} == pytest.approx(expected, abs=1e-4)
    on_one = trainctl("eval", "a", "v").result["metrics"]
    assert [on_one[f"metrics/eval/IoU_{label}"] for label in range(3)] == pytest.approx(iou.tolist(), abs=1e-4)
    assert on_one["metrics/eval/CrossEntropy"] == pytest.approx(on_two["metrics/eval/CrossEntropy"])

    predict = exported_script(monkeypatch)["predict"]
    for path, mask in zip(sorted(Path("v/images").iterdir()), found, strict=True):
        assert (predict(path).numpy() != mask).mean() < 1e-3


def test_tiles_leave_no_seams():
    write_masks()
    fit_masks("max_duration=20ba", data={"resize": "tiles", "image_size": 16})
    big = scene(30, 101, 75)
    save("big.png", big[0])
    predictions("big.png", "-o", "found", checkpoint="a")
    twin = nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), nn.ReLU(), nn.Conv2d(6, 3, 1))
    twin.load_state_dict(weights())
    assert np.array_equal(predicted()[0], twin(as_inputs([big])).argmax(1)[0])
    assert (predicted()[0] == big[1]).mean() > 0.95


def test_a_run_on_two_ranks_resumes_exactly():
    write_masks(seeds=range(12), size=any_size)

    def run(*arguments, **options):
        return fit_masks(
            "-n",
            "2",
            "val_fraction=0.3",
            "max_duration=5ba",
            "validate_every_n_batches=3",
            *arguments,
            model=UNET,
            data=AUGMENTED,
            **options,
        )

    run()
    run("run_name=b", "--pause-at", "3ba", code=75)
    run("run_name=b", "--resume")
    assert_same_run("a", "b")


def test_a_gpu_gives_the_cpus_losses_and_scores(gpus):
    write_masks(size=any_size)
    usual = "val_fraction=0.3", "max_duration=2ba", "optimizer={sgd: {lr: 0.01}}"
    on_cpu = fit_masks(*usual, model=UNET, data={"resize": "tiles"}).result["metrics"]
    on_gpu = fit_masks(*usual, *GPU, "run_name=b", model=UNET, data={"resize": "tiles"}).result["metrics"]
    assert on_gpu == pytest.approx(on_cpu, abs=5e-3)


def test_predict_replaces_only_its_own_masks():
    write_masks()
    fit_masks("max_duration=1ba")
    before = Path("d/masks/000.png").read_bytes()
    assert "predict did not write it" in trainctl("predict", "a", "d/images", "-o", "d/masks", code=2).err
    assert Path("d/masks/000.png").read_bytes() == before
    assert "name a folder for them" in trainctl("predict", "a", "d/images", code=2).err
    assert "would pass for images" in trainctl("predict", "a", "d/images", "-o", "d/images/found", code=2).err
    for _ in range(2):
        trainctl("predict", "a", "d/images", "-o", "found")
    note = PngInfo()
    note.add_text("Software", "trainctl")
    save("corrected/000.png", scene(0)[1], pnginfo=note)
    assert "predict did not write it" in trainctl("predict", "a", "d/images", "-o", "corrected", code=2).err
    shutil.copy("d/images/000.png", "d/images/000.jpg")
    assert "would both be found/000.png" in trainctl("predict", "a", "d/images", "-o", "found", code=3).err


def test_arrays_of_masks_are_segmented_too():
    scenes = [scene(seed) for seed in range(16)]
    np.savez("d.npz", inputs=as_inputs(scenes).numpy(), targets=np.stack([classes for _, classes, _ in scenes]))
    ran = fit_on("{tensors: {path: d.npz}}", SEGMENTER, "objective=segmentation", "max_duration=30ba")
    assert ran.result["metrics"]["metrics/eval/MIoU"] > 0.9


def test_algorithms_that_move_pixels_carry_the_masks_along():
    """A model that reads each pixel's class off its colour stays right only if they do."""
    write_masks()
    pointwise = "model={layers: [conv2d: {out: outputs, kernel: 1}]}"
    fit_masks("max_duration=40ba", "lr=0.3", model=pointwise)
    algorithms = "algorithms={cutmix: {}, colout: {}, progressive_resizing: {resize_targets: true}}"
    frozen = "load_path=a", "load_weights_only=true", "optimizer={sgd: {lr: 0}}", "compute_training_metrics=true"
    fit_masks(algorithms, *frozen, "run_name=b", model=pointwise)
    assert set(column("b", "metrics/train/Accuracy")) == {1}


@pytest.mark.parametrize("name", ["randaugment", "augmix", "selective_backprop"])
def test_algorithms_that_cannot_are_refused_by_name(name):
    write_masks(seeds=range(4))
    assert f"algorithms.{name}: " in fit_masks(f"algorithms={name}", code=2).err
