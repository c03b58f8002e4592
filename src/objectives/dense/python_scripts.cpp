#include "objectives/dense/python_scripts.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace trainctl {

namespace {

constexpr std::string_view script_start = R"py(
import json
from pathlib import Path

import numpy as np
import torch
from model import Model
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

FOLDER = Path(__file__).parent
SETTINGS = json.loads((FOLDER / "preprocessing.json").read_text(encoding="utf-8"))
CHANNELS, HEIGHT, WIDTH = SETTINGS["input_shape"]
model = Model().eval()
model.load_state_dict(load_file(FOLDER / "model.safetensors"))


def read_image(path: str | Path) -> Tensor:
    """Upright, as [3, height, width] from 0 to 1."""
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode.startswith("I"):
        return torch.from_numpy(np.array(image, np.float32) / 65535).expand(3, -1, -1)
    return torch.from_numpy(np.array(image.convert("RGB"), np.float32) / 255).permute(2, 0, 1)


def shown_size(height: int, width: int) -> tuple[int, int]:
    """The size that an image has in the sample."""
    if SETTINGS["resize"] == "stretch":
        return HEIGHT, WIDTH
    if width * HEIGHT >= height * WIDTH:
        return max((2 * height * WIDTH + width) // (2 * width), 1), WIDTH
    return HEIGHT, max((2 * width * HEIGHT + height) // (2 * height), 1)


@torch.no_grad()
def run(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    """The network's output for pixels that are resized, standardised and padded."""
    x = functional.interpolate(pixels[None], size, mode="bilinear", antialias=True)[0]
    if CHANNELS == 1:
        x = (x * torch.tensor([0.299, 0.587, 0.114])[:, None, None]).sum(0, keepdim=True)
    x = (x - torch.tensor(SETTINGS["mean"])[:, None, None]) / torch.tensor(SETTINGS["std"])[:, None, None]
    return model(functional.pad(x, (0, WIDTH - size[1], 0, HEIGHT - size[0]))[None])[0]
)py";

constexpr std::string_view mask_functions = R"py(

def classes_of(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    logits = run(pixels, size)[None, :, : size[0], : size[1]]
    logits = functional.interpolate(logits, pixels.shape[1:], mode="bilinear")[0]
    return logits.argmax(0) if len(logits) > 1 else (logits[0] > 0).long()


def tiles(length: int, side: int) -> list[tuple[int, int]]:
    """Where each tile starts, and the first pixel that it decides."""
    rest = max(length - side, 0)
    steps = -(-rest // max(3 * side // 4, 1))
    starts = [0] + [step * rest // steps for step in range(1, steps + 1)]
    return [(0, 0)] + [(start, (before + side + start) // 2) for before, start in zip(starts, starts[1:])]


def predict(path: str | Path) -> Tensor:
    """Each pixel's place in labels.json, as [height, width]."""
    pixels = read_image(path)
    _, height, width = pixels.shape
    if SETTINGS["resize"] != "tiles":
        return classes_of(pixels, shown_size(height, width))
    mask = torch.empty(height, width, dtype=torch.long)
    for top, row in tiles(height, HEIGHT):
        for left, column in tiles(width, WIDTH):
            tile = pixels[:, top : top + HEIGHT, left : left + WIDTH]
            classes = classes_of(tile, (tile.shape[1], tile.shape[2]))
            mask[row : top + HEIGHT, column : left + WIDTH] = classes[row - top :, column - left :]
    return mask
)py";

constexpr std::string_view box_functions = R"py(

LAYOUT = json.loads((FOLDER / "detector.json").read_text(encoding="utf-8"))
PRIORS = torch.tensor(
    [
        [min((column + 0.5) * level["step"], WIDTH), min((row + 0.5) * level["step"], HEIGHT), *shape]
        for level in LAYOUT["levels"]
        for row in range(level["height"])
        for column in range(level["width"])
        for shape in level["shapes"]
    ]
)


def predict(path: str | Path, threshold: float = LAYOUT["threshold"]) -> tuple[Tensor, Tensor, Tensor]:
    """Boxes as left, top, right and bottom in the image's pixels, their scores, and their places in labels.json."""
    from torchvision.ops import batched_nms

    pixels = read_image(path)
    _, height, width = pixels.shape
    size = shown_size(height, width)
    rows = run(pixels, size)
    centres = PRIORS[:, :2] + LAYOUT["centre_scale"] * rows[:, :2] * PRIORS[:, 2:]
    sides = (LAYOUT["size_scale"] * rows[:, 2:4]).clamp(max=LAYOUT["largest_exponent"]).exp() * PRIORS[:, 2:]
    shown = torch.tensor([size[1], size[0]] * 2)
    boxes = torch.cat([centres - sides / 2, centres + sides / 2], 1).clamp(min=0).minimum(shown)
    scores = rows[:, 4:].softmax(1)[:, 1:] if LAYOUT["has_anchors"] else rows[:, 4:].sigmoid()
    has_area = (boxes[:, 2:] > boxes[:, :2]).all(1, keepdim=True)
    places, labels = ((scores >= max(threshold, LAYOUT["least_score"])) & has_area).nonzero().T
    best = scores[places, labels].argsort(descending=True, stable=True)[: LAYOUT["most_candidates"]]
    boxes, scores, labels = boxes[places[best]], scores[places[best], labels[best]], labels[best]
    kept = batched_nms(boxes, scores, labels, LAYOUT["overlap_threshold"])[: LAYOUT["most_detections"]]
    return boxes[kept] * torch.tensor([width, height] * 2) / shown, scores[kept], labels[kept]
)py";

std::string script_with(std::string_view result, std::string_view functions) {
  return cat(dense_script_mark, " In this folder:\n\n", "    from predict import predict\n    ", result,
             " = predict(\"photo.jpg\")\n\"\"\"\n", script_start, functions);
}

}  // namespace

std::string segmentation_script() { return script_with("mask", mask_functions); }

Assets detection_script(const DetectorLayout& layout, double threshold) {
  nlohmann::json settings = {{"has_anchors", layout.has_anchors},
                             {"centre_scale", layout.centre_scale},
                             {"size_scale", layout.size_scale},
                             {"largest_exponent", DetectorLayout::largest_exponent},
                             {"least_score", layout.least_score},
                             {"threshold", threshold},
                             {"overlap_threshold", layout.overlap_threshold},
                             {"most_candidates", layout.most_candidates()},
                             {"most_detections", layout.most_detections}};
  for (const auto& [height, width, step, shapes] : layout.levels) {
    settings["levels"].push_back({{"height", height}, {"width", width}, {"step", step}, {"shapes", shapes}});
  }
  return {{"predict.py", script_with("boxes, scores, labels", box_functions)},
          {"detector.json", settings.dump(2) + '\n'}};
}

}  // namespace trainctl
