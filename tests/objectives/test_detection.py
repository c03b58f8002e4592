"""Detection, against pycocotools and the export's own Python."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from dense import as_inputs, exported_script, fit_boxes, save, write_coco
from gpus import GPU
from support import assert_same_run, column, predictions, trainctl

AUGMENTED = {"random_scale": 0.3, "flip": True}


def any_size(seed):
    return [(64, 64), (120, 90), (50, 70)][seed % 3]


def with_a_crowd_and_an_empty_image(data):
    data["annotations"][0]["iscrowd"] = 1
    del data["annotations"][-2:]


def test_map_boxes_and_the_export_agree_in_each_images_own_pixels(monkeypatch):
    write_coco(seeds=range(48), size=any_size)
    write_coco("v/boxes.json", "v/images", range(50, 61), any_size, with_a_crowd_and_an_empty_image)
    evaluated = "val_dataset={box_folder: {path: v}}", "max_duration=80ba", "train_batch_size=8", "lr=0.005"
    on_two = fit_boxes(*evaluated, "-n", "2", data=AUGMENTED).result["metrics"]
    assert on_two["metrics/eval/samples"] == 11
    assert on_two["metrics/eval/mAP50"] > 0.5

    trainctl("predict", "a", "v/boxes.json", "--threshold", "0", "-o", "found.json")
    truth = COCO("v/boxes.json")
    scorer = COCOeval(truth, truth.loadRes(list(COCO("found.json").anns.values())), "bbox")
    for stage in (scorer.evaluate, scorer.accumulate, scorer.summarize):
        stage()
    on_one = trainctl("eval", "a", "v").result["metrics"]
    for metrics in (on_one, on_two):
        assert [metrics["metrics/eval/mAP"], metrics["metrics/eval/mAP50"]] == pytest.approx(scorer.stats[:2], abs=1e-3)
    assert on_one["metrics/eval/AP_blue"] == pytest.approx(scorer.eval["precision"][:, :, 1, 0, 2].mean(), abs=1e-3)

    rows = predictions("v/images", "--overlays", "drawn", checkpoint="a")
    predict, names = exported_script(monkeypatch)["predict"], json.loads(Path("out/labels.json").read_text())
    assert rows
    for path in sorted(Path("v/images").iterdir()):
        own = [row for row in rows if row["file"] == str(path)]
        boxes, scores, labels = predict(path)
        assert [row["class"] for row in own] == [names[label] for label in labels]
        assert [float(row["score"]) for row in own] == pytest.approx(scores.tolist(), abs=1e-3)
        corners = [float(row[edge]) for row in own for edge in ("left", "top", "right", "bottom")]
        assert corners == pytest.approx(boxes.flatten().tolist(), abs=0.05)
        assert np.array_equal(Image.open(path), Image.open(f"drawn/{path.name}")) == (not own)


def task_aligned_loss(rows, priors, boxes):
    centres, sides = priors[:, :2] + rows[:, :2] * priors[:, 2:] / 4, rows[:, 2:4].exp() * priors[:, 2:]
    predicted = torch.cat([centres - sides / 2, centres + sides / 2], 1)
    targets, box_loss = torch.zeros_like(rows[:, 4:]), 0
    for label, *corners in boxes:
        box = torch.tensor([corners]).float()
        inside = ((priors[:, :2] > box[:, :2]) & (priors[:, :2] < box[:, 2:])).all(1).nonzero()[:, 0]
        overlaps = box_iou(box, predicted[inside])[0].detach()
        alignment, best = (rows[inside, 3 + label].sigmoid().detach().sqrt() * overlaps**6).topk(min(10, len(inside)))
        quality = alignment / alignment.max() * overlaps[best].max()
        targets[inside[best], label - 1] = quality
        box_loss += (quality * generalized_box_iou_loss(predicted[inside[best]], box.expand(len(best), 4))).sum()
    return functional.binary_cross_entropy_with_logits(rows[:, 4:], targets, reduction="sum") + 2.5 * box_loss


def test_the_anchor_free_losses_are_those_of_pytorch(monkeypatch):
    scenes = write_coco(seeds=range(4), size=lambda seed: (96, 96))
    fit_boxes("optimizer={sgd: {lr: 0}}", "max_duration=1ba", data={"image_size": 96})
    fit_boxes("optimizer={sgd: {lr: 0.01}}", "max_duration=2ba", "run_name=b", data={"image_size": 96})
    script = exported_script(monkeypatch)
    model, losses = script["model"].train(), []
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(2):
        outputs = zip(model(as_inputs(scenes)), scenes, strict=True)
        loss = sum(task_aligned_loss(rows, script["PRIORS"], boxes) for rows, (*_, boxes) in outputs) / (10 * 8)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert column("b", "loss/train") == pytest.approx(losses, rel=1e-3)


def test_a_run_on_two_ranks_resumes_exactly():
    write_coco(seeds=range(12), size=any_size, edit=with_a_crowd_and_an_empty_image)

    def run(*arguments, **options):
        usual = (
            "-n",
            "2",
            "val_fraction=0.3",
            "max_duration=5ba",
            "validate_every_n_batches=3",
            "compute_training_metrics=true",
        )
        return fit_boxes(*usual, *arguments, data=AUGMENTED, **options)

    run()
    run("run_name=b", "--pause-at", "3ba", code=75)
    run("run_name=b", "--resume")
    assert_same_run("a", "b")


def test_a_gpu_gives_the_cpus_losses(gpus):
    write_coco()
    usual = "val_fraction=0.3", "max_duration=2ba", "optimizer={sgd: {lr: 0.001}}"
    fit_boxes(*usual)
    fit_boxes(*usual, *GPU, "run_name=b")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-2)


def test_evaluation_data_is_matched_to_the_classes_by_name():
    def reorder(data):
        data["categories"] = [{"id": 11 - one["id"], "name": one["name"]} for one in data["categories"]]
        for box in data["annotations"]:
            box["category_id"] = 11 - box["category_id"]

    write_coco()
    fit_boxes("max_duration=20ba")
    write_coco("v/boxes.json", "v/images", range(50, 54))
    before = trainctl("eval", "a", "v").result["metrics"]
    write_coco("v/boxes.json", "v/images", range(50, 54), edit=reorder)
    assert trainctl("eval", "a", "v").result["metrics"] == before
    assert before["metrics/eval/AP_red"] != before["metrics/eval/AP_blue"]
    Path("v/boxes.json").write_text(Path("v/boxes.json").read_text().replace("blue", "green"))
    assert '"green", which is none of the model' in trainctl("eval", "a", "v", code=3).err


@pytest.mark.parametrize(
    "name", ["colout", "cutmix", "mixup", "progressive_resizing", "randaugment", "label_smoothing"]
)
def test_algorithms_that_boxes_do_not_follow_are_refused_by_name(name):
    write_coco(seeds=range(4))
    assert f"algorithms.{name}: " in fit_boxes(f"algorithms={name}", code=2).err


def test_a_classifier_is_refused_for_boxes():
    write_coco(seeds=range(4))
    assert "finds no boxes" in fit_boxes(model="model={resnet: {model_name: resnet18}}", code=2).err


def test_yolos_numbers_are_scored_only_once_they_have_names():
    write_coco()
    fit_boxes("max_duration=20ba")
    for seed, (image, _, boxes) in enumerate(write_coco("v/boxes.json", "v/images", range(50, 54))):
        save(f"y/images/val/{seed}.png", image)
        rows = [
            (2 - label, (x + right) / 128, (y + bottom) / 128, (right - x) / 64, (bottom - y) / 64)
            for label, x, y, right, bottom in boxes
        ]
        Path("y/labels/val").mkdir(parents=True, exist_ok=True)
        np.savetxt(f"y/labels/val/{seed}.txt", rows, "%g")
    assert "class_names: missing" in trainctl("eval", "a", "y", code=2).err
    save("y/images/train/0.png", image)
    Path("y/labels/train").mkdir()
    Path("y/labels/train/0.txt").write_text("0 0.5 0.5 0.2 0.2")
    Path("y/data.yaml").write_text("train: images/train\nval: images/val\nnames: [blue, red]\n")
    assert trainctl("eval", "a", "y/data.yaml").result["metrics"] == pytest.approx(
        trainctl("eval", "a", "v").result["metrics"]
    )
