"""Composer's segmenters and its detector, against twins that are written from their descriptions."""

import itertools
import math
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from sklearn.model_selection import KFold
from torch import nn
from torch.nn import functional
from torchvision.ops import box_convert, box_iou

from dense import (
    as_inputs,
    exported_script,
    fit_boxes,
    fit_masks,
    weights,
    write_ade20k,
    write_brats,
    write_coco,
    write_masks,
)
from support import column, fit, predictions, trainctl

ONE_STEP = "optimizer={sgd: {lr: 0}}", "max_duration=1ba", "train_batch_size=2"


def named(**modules):
    return nn.Sequential(OrderedDict(modules))


def masks_of(scenes):
    return torch.tensor(np.stack([classes for _, classes, _ in scenes])).long()


class Unet(nn.Module):
    def __init__(self, channels, classes):
        super().__init__()

        def conv(inputs, outputs, stride=1):
            return nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)

        def layer(inputs, outputs, stride=1):
            return named(conv=conv(inputs, outputs, stride), norm=nn.BatchNorm2d(outputs), act=nn.LeakyReLU(0.01))

        widths = [channels, 32, 64, 128, 256, 512, 512]
        for level, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            stride = 2 if level else 1
            main = {
                "conv1": layer(inputs, outputs, stride),
                "conv2": conv(outputs, outputs),
                "norm": nn.BatchNorm2d(outputs),
            }
            self.add_module(
                f"down{level}",
                named(**main, downsample=conv(inputs, outputs, stride), norm_res=nn.BatchNorm2d(outputs)),
            )
            if level:
                convolutions = named(conv1=layer(2 * inputs, inputs), conv2=layer(inputs, inputs))
                self.add_module(
                    f"up{level - 1}",
                    named(transp_conv=nn.ConvTranspose2d(outputs, inputs, 2, 2), conv_block=convolutions),
                )
        self.head = nn.Conv2d(32, classes, 1)

    def forward(self, x):
        skips = []
        for level in range(6):
            block = getattr(self, f"down{level}")
            x = functional.leaky_relu(block[:3](x) + block[3:](x), 0.01)
            skips.append(x)
        for level in reversed(range(5)):
            block = getattr(self, f"up{level}")
            x = block.conv_block(torch.cat([block.transp_conv(x), skips[level]], 1))
        return self.head(x)


def test_unet_has_composers_parameters_and_first_loss():
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in Unet(4, 4).parameters()) == 24_543_268
    scenes = write_masks(seeds=range(2), size=lambda seed: (64, 64))
    fit_masks(*ONE_STEP, model="model=unet", data={"image_size": 64})
    twin = Unet(3, 3)
    twin.load_state_dict(weights())
    logits, masks = twin(as_inputs(scenes)), masks_of(scenes)
    shares, truth = logits.softmax(1)[:, 1:], functional.one_hot(masks).movedim(-1, 1)[:, 1:]
    dice = (2 * (shares * truth).sum((0, 2, 3)) + 1e-5) / ((shares + truth).sum((0, 2, 3)) + 1e-5)
    assert column("a", "loss/train") == [
        pytest.approx((functional.cross_entropy(logits, masks) + 1 - dice.mean()).item(), abs=1e-4)
    ]


class DeepLab(nn.Module):
    def __init__(self, classes, plus):
        super().__init__()

        def layer(inputs, outputs, kernel=3, rate=1, groups=1):
            conv = nn.Conv2d(inputs, outputs, kernel, 1, rate * (kernel // 2), rate, groups, bias=False)
            return named(conv=conv, bn=nn.BatchNorm2d(outputs), relu=nn.ReLU())

        def separable(inputs, rate=1):
            return named(depthwise_conv=layer(inputs, inputs, 3, rate, inputs), pointwise_conv=layer(inputs, 512, 1))

        resnet = torchvision.models.resnet50(replace_stride_with_dilation=[False, True, True])
        self.backbone = named(**dict(list(resnet.named_children())[:-2]))
        rates = {f"rate{rate}": separable(2048, rate) if plus else layer(2048, 512, 3, rate) for rate in (12, 24, 36)}
        self.aspp = named(
            image_pool=layer(2048, 512, 1), rate1=layer(2048, 512, 1), **rates, bottleneck=layer(2560, 512)
        )
        self.decoder = (
            named(c1_bottleneck=layer(256, 48, 1), conv1=separable(560), conv2=separable(512)) if plus else None
        )
        self.head = nn.Conv2d(512, classes, 1)

    def forward(self, images):
        fine = self.backbone[:5](images)
        x = self.backbone[5:](fine)
        pooled = self.aspp.image_pool(x.mean((2, 3), True)).expand(-1, -1, *x.shape[2:])
        x = self.aspp.bottleneck(torch.cat([pooled, *(branch(x) for branch in self.aspp[1:5])], 1))
        if self.decoder:
            x = functional.interpolate(x, fine.shape[2:], mode="bilinear")
            x = self.decoder[1:](torch.cat([x, self.decoder[0](fine)], 1))
        return functional.interpolate(self.head(x), images.shape[2:], mode="bilinear")


@pytest.mark.parametrize("plus", [True, False])
def test_deeplabv3_has_its_twins_parameters_and_loss(plus, serve):
    """Training drops channels at random, so the loss is that of evaluation."""
    torch.manual_seed(0)
    resnet = torchvision.models.resnet50()
    torch.save(resnet.state_dict(), "resnet50.pth")
    scenes = write_masks(seeds=range(2), size=lambda seed: (128, 40))
    model = (
        f"model={{deeplabv3: {{backbone_arch: resnet50, backbone_url: '{serve('.')}/resnet50.pth', use_plus: {plus}}}}}"
    )
    scored = "val_dataset={mask_folder: {path: d, held_out: false}}", "freeze=backbone"
    ran = fit_masks(*ONE_STEP, *scored, model=model, data={"image_size": [128, 40]})
    twin = DeepLab(3, plus).eval()
    twin.load_state_dict(weights())
    assert torch.equal(twin.backbone.layer4[2].conv3.weight, resnet.layer4[2].conv3.weight)
    loss = functional.cross_entropy(twin(as_inputs(scenes)), masks_of(scenes)).item()
    assert ran.result["metrics"]["metrics/eval/CrossEntropy"] == pytest.approx(loss, rel=1e-3)


class Ssd(nn.Module):
    def __init__(self, scores):
        super().__init__()
        self.backbone = named(**dict(list(torchvision.models.resnet34().named_children())[:-3]))
        self.backbone.layer3[0].conv1.stride = self.backbone.layer3[0].downsample[0].stride = (1, 1)
        channels = [256, 512, 512, 256, 256, 256]
        for level, anchors in enumerate([4, 6, 6, 6, 4, 4]):
            narrow, halving = (256 if level < 3 else 128), ((2, 1) if level < 4 else (1, 0))
            if level:
                layers = (
                    nn.Conv2d(channels[level - 1], narrow, 1),
                    nn.ReLU(),
                    nn.Conv2d(narrow, channels[level], 3, *halving),
                    nn.ReLU(),
                )
                self.add_module(f"extra{level}", nn.Sequential(*layers))
            heads = {
                name: nn.Conv2d(channels[level], anchors * length, 3, 1, 1)
                for name, length in (("loc", 4), ("conf", scores))
            }
            self.add_module(f"head{level}", named(**heads))
        self.lengths = 4, scores

    def forward(self, x):
        levels = []
        for level in range(6):
            x = getattr(self, f"extra{level}" if level else "backbone")(x)
            heads = zip(getattr(self, f"head{level}"), self.lengths, strict=True)
            levels.append(
                torch.cat([head(x).permute(0, 2, 3, 1).reshape(len(x), -1, length) for head, length in heads], 2)
            )
        return torch.cat(levels, 1)


def default_boxes():
    sizes, rows = [21, 45, 99, 153, 207, 261, 315], []
    for level, (cells, step) in enumerate(zip([38, 19, 10, 5, 3, 1], [8, 16, 32, 64, 100, 300], strict=True)):
        size, between = sizes[level], math.sqrt(sizes[level] * sizes[level + 1])
        shapes = [(size, size), (between, between)]
        for root in (2**0.5, 3**0.5) if level in (1, 2, 3) else (2**0.5,):
            shapes += [(size * root, size / root), (size / root, size * root)]
        rows += [
            [(x + 0.5) * step, (y + 0.5) * step, *shape] for y in range(cells) for x in range(cells) for shape in shapes
        ]
    return torch.tensor(rows).clamp(max=300)


def multibox_loss(rows, anchors, boxes):
    labels, corners = torch.tensor(boxes)[:, 0], torch.tensor(boxes)[:, 1:].float()
    overlaps = box_iou(corners, box_convert(anchors, "cxcywh", "xyxy"))
    best, match = overlaps.max(0)
    best[overlaps.argmax(1)], match[overlaps.argmax(1)] = 2, torch.arange(len(boxes))
    positive, wanted = best > 0.5, box_convert(corners, "xyxy", "cxcywh")[match]
    offsets = torch.cat([10 * (wanted - anchors)[:, :2] / anchors[:, 2:], 5 * (wanted / anchors)[:, 2:].log()], 1)
    losses = functional.cross_entropy(rows[:, 4:], labels[match] * positive, reduction="none")
    hardest = losses[~positive].topk(3 * positive.sum()).values
    box_loss = functional.smooth_l1_loss(rows[positive, :4], offsets[positive], reduction="sum")
    return (box_loss + losses[positive].sum() + hardest.sum()) / positive.sum()


def test_ssd_has_its_twins_parameters_and_first_loss(monkeypatch):
    scenes = write_coco(seeds=[1], size=lambda seed: (300, 300))
    fit_boxes(*ONE_STEP, "train_batch_size=1", model="model={ssd: {pretrained: false}}", data={"image_size": None})
    twin, anchors = Ssd(3), default_boxes()
    twin.load_state_dict(weights())
    assert len(anchors) == 8732
    with torch.no_grad():
        loss = multibox_loss(twin(as_inputs(scenes))[0], anchors, scenes[0][2])
    assert column("a", "loss/train") == [pytest.approx(loss.item(), rel=1e-4)]
    rows = predictions("d/images", checkpoint="a")
    _, scores, _ = exported_script(monkeypatch)["predict"]("d/images/001.png")
    assert [float(row["score"]) for row in rows][:50] == pytest.approx(scores[:50].tolist(), abs=1e-3)
    assert rows


def test_layers_make_a_u_net_that_pytorch_reproduces(monkeypatch):
    net = "[conv2d: 4, relu+fine, max_pool: 2, conv2d+middle: 4, max_pool: 2, upsample: {mode: bilinear}, "
    net += "skip: {from: middle, mode: add}, conv_transpose2d+up: 5, skip: fine, conv2d+head: outputs]"
    scenes = write_masks(seeds=range(2))
    fit_masks(*ONE_STEP, "objective={segmentation: {dice_weight: 0}}", model=f"model={{layers: {net}}}")
    own = weights()

    def conv(x, name):
        return functional.conv2d(x, own[f"{name}.weight"], own[f"{name}.bias"], padding=1)

    fine = conv(as_inputs(scenes), 0).relu()
    middle = conv(functional.max_pool2d(fine, 2), "middle")
    x = functional.interpolate(functional.max_pool2d(middle, 2), scale_factor=2, mode="bilinear") + middle
    logits = conv(torch.cat([functional.conv_transpose2d(x, own["up.weight"], own["up.bias"], 2), fine], 1), "head")
    assert column("a", "loss/train") == [
        pytest.approx(functional.cross_entropy(logits, masks_of(scenes)).item(), abs=1e-5)
    ]
    assert torch.allclose(exported_script(monkeypatch)["model"](as_inputs(scenes)), logits, atol=1e-5)
    assert (
        "has the label fin;"
        in fit_masks(*ONE_STEP, "run_name=b", model=f"model={{layers: {net.replace(': fine', ': fin')}}}", code=2).err
    )


@pytest.mark.parametrize("backbone", ["resnet18", "convnext_atto", "efficientnet_b0"])
def test_a_u_net_on_a_backbone_exports_its_masks(backbone, monkeypatch):
    scenes = write_masks(seeds=range(2), size=lambda seed: (70, 45))
    model = f"model={{unet: {{backbone: {backbone}, pretrained: false, width: 2}}}}"
    scored = "val_dataset={mask_folder: {path: d, held_out: false}}"
    ran = fit_masks(*ONE_STEP, scored, model=model, data={"image_size": [70, 45]})
    loss = functional.cross_entropy(exported_script(monkeypatch)["model"](as_inputs(scenes)), masks_of(scenes)).item()
    assert ran.result["metrics"]["metrics/eval/CrossEntropy"] == pytest.approx(loss, rel=1e-3)


PUBLISHED = "model={layers: [conv2d: outputs]}", "schedulers=None", "train_batch_size=2", "max_duration=2ba"


def test_brats_holds_out_scikit_learns_first_fold_and_scores_whole_volumes():
    write_brats("d", 11)
    ran = fit(*PUBLISHED, "train_dataset=brats", "val_dataset=brats", "datadir=d")
    trainctl("predict", "a", "d", "-o", "found")
    _, held_out = next(KFold(5, shuffle=True, random_state=0).split(range(11)))
    right = [
        np.load(f"found/BRATS_{number:03}_x.npy") == np.load(f"d/BRATS_{number:03}_y.npy")[0] for number in held_out
    ]
    assert ran.result["metrics"]["metrics/eval/samples"] == 3
    assert ran.result["metrics"]["metrics/eval/Accuracy"] == pytest.approx(np.mean(right), abs=1e-6)
    trainctl("report", "a", "--samples", "-o", "r.html")
    assert all(f"BRATS_{number:03}_x.npy" in Path("r.html").read_text() for number in held_out)


def test_ade20k_is_the_same_in_files_and_in_shards():
    write_ade20k("d")
    sizes = "base_size: 40, final_size: 32, shuffle: false"
    runs = [
        fit(
            *PUBLISHED,
            f"run_name={kind}",
            *(f"{key}={{{kind}: {{{sizes}, datadir: {folder}}}}}" for key in ("train_dataset", "val_dataset")),
        )
        for kind, folder in (("ade20k", "d"), ("wds_ade20k", "d/shards"))
    ]
    assert runs[0].result["metrics"] == runs[1].result["metrics"]
    assert column("ade20k", "loss/train") == column("wds_ade20k", "loss/train")
    by_class = trainctl("eval", "ade20k").result["metrics"]
    assert {"metrics/eval/IoU_75", "metrics/eval/IoU_150"} <= by_class.keys()
    assert "metrics/eval/IoU_0" not in by_class
    for kind, place in (("ade20k", ".jpg"), ("wds_ade20k", ".tar: ")):
        trainctl("report", kind, "--samples", "-o", f"{kind}.html")
        page = Path(f"{kind}.html").read_text()
        assert place in page and "data:image/png" in page


RECIPES = {
    "deeplabv3": """
train_dataset: {ade20k: {datadir: null, split: train, base_size: 512, final_size: 512, drop_last: true, shuffle: true}}
val_dataset: {ade20k: {datadir: null, split: val, base_size: 512, final_size: 512, drop_last: false, shuffle: false}}
model:
  deeplabv3:
    {initializers: [kaiming_normal, bn_ones], num_classes: 150, backbone_arch: resnet101, is_backbone_pretrained: true,
     use_plus: true, sync_bn: true}
""",
    "ssd": """
train_dataset: {coco: {is_train: true, datadir: /datasets/coco, shuffle: true, drop_last: true}}
val_dataset: {coco: {is_train: false, datadir: /datasets/coco, shuffle: false, drop_last: false}}
model:
  ssd:
    {initializers: [kaiming_normal, bn_ones], input_size: 300, num_classes: 80, overlap_threshold: 0.5,
     nms_max_detections: 200, data: /datasets/coco}
""",
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_with_composers_keys_trains_on_its_layout(name):
    rest = "optimizer: {sgd: {lr: 0.001, momentum: 0.9}}\ntrain_batch_size: 16\nmax_duration: 100ep\n"
    rest += "device: {gpu: {}}\nprecision: amp\n"
    Path("r.yaml").write_text(RECIPES[name] + rest)
    trainctl("check", "r.yaml")
    if name == "ssd":
        more = [{"id": 20 + number, "name": f"other {number}"} for number in range(78)]
        for split, seeds in (("train2017", range(2)), ("val2017", [2])):
            write_coco(
                f"d/annotations/instances_{split}.json",
                f"d/{split}",
                seeds,
                edit=lambda data: data.update(categories=data["categories"] + more),
            )
        small = ["model.pretrained=false", "train_batch_size=1"]
    else:
        write_ade20k("d")
        small = [f"{key}.{size}=32" for key in ("train_dataset", "val_dataset") for size in ("base_size", "final_size")]
        small += ["is_backbone_pretrained=false", "train_batch_size=2"]
    ran = trainctl(
        "fit", "r.yaml", *small, "datadir=d", "device=cpu", "max_duration=2ba", "run_name=a", "save_folder=None"
    )
    assert [math.isfinite(loss) for loss in column("a", "loss/train")] == [True, True]
    assert f"metrics/eval/{'mAP' if name == 'ssd' else 'MIoU'}" in ran.result["metrics"]
