"""Image folders, against Pillow and torchvision."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision.transforms import functional as TF

from images import SIDE, by_torchvision, folder, make_image, plain, seen_in_training, write_folder
from support import LATEST, column, fit_on, predictions, preprocessing, scoring, tensors, trainctl


def exif(orientation):
    tags = Image.Exif()
    tags[0x112] = orientation
    return tags


def with_alpha():
    image = make_image()
    image.putalpha(make_image(seed=1).convert("L"))
    return image


IMAGES = {
    "wide.jpg": (make_image(), {}),
    "tall.JPEG": (make_image(30, 200), {"progressive": True}),
    "large.jpg": (make_image(900, 640), {"subsampling": 0}),
    "small.png": (make_image(7, 5), {}),
    "grey.jpg": (make_image().convert("L"), {}),
    "cmyk.jpg": (make_image().convert("CMYK"), {}),
    "grey.png": (make_image().convert("L"), {}),
    "bits.png": (make_image().convert("1"), {}),
    "palette.png": (make_image().convert("P"), {}),
    "alpha.png": (with_alpha(), {}),
    "grey alpha.png": (with_alpha().convert("LA"), {}),
    "lossy.webp": (make_image(), {}),
    "alpha.webp": (with_alpha(), {"lossless": True, "exact": True}),
    "really a png.jpg": (make_image(), {"format": "PNG"}),
    "colour.bmp": (make_image(), {}),
    "grey.bmp": (make_image().convert("L"), {}),
    "palette.bmp": (make_image().convert("P"), {}),
    "alpha.bmp": (with_alpha(), {}),
    "lzw.tif": (make_image(300, 200), {"compression": "tiff_lzw"}),
    "jpeg.tif": (make_image().convert("YCbCr"), {"compression": "jpeg"}),
    "fax.tif": (make_image().convert("1"), {"compression": "group4"}),
    "palette.tif": (make_image().convert("P"), {}),
    "alpha.tiff": (with_alpha(), {}),
    "grey alpha.tif": (with_alpha().convert("LA"), {}),
    **{f"turned {turn}.tif": (make_image(), {"exif": exif(turn), "compression": "tiff_lzw"}) for turn in (3, 6)},
    "turned palette.tif": (make_image().convert("P"), {"exif": exif(7), "compression": "tiff_lzw"}),
    "turned.png": (make_image(), {"exif": exif(6)}),
    "turned.webp": (make_image(), {"exif": exif(8)}),
    **{f"turned {turn}.jpg": (make_image(), {"exif": exif(turn)}) for turn in range(2, 9)},
}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_becomes_the_sample_that_torchvision_makes(name):
    image, options = IMAGES[name]
    image.save(name, **options)
    upright = ImageOps.exif_transpose(Image.open(name)).convert("RGB")
    expected = TF.normalize(by_torchvision(upright, 15), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    torch.testing.assert_close(seen_in_training(name, "resize_size: 15"), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("resize", [15, 70])
@pytest.mark.parametrize("interpolation", ["bicubic", "lanczos", "nearest"])
def test_each_filter_is_pillows(interpolation, resize):
    edges = Image.fromarray((np.asarray(make_image(61, 47)) > 128).astype(np.uint8) * 255)
    edges.save("p.jpg")
    size, kind = (resize * 61 // 47, resize), Image.Resampling[interpolation.upper()]
    expected = TF.center_crop(TF.to_tensor(Image.open("p.jpg").resize(size, kind)), [SIDE])
    counts = 255 * (plain("p.jpg", f"interpolation: {interpolation}, resize_size: {resize}") - expected).abs()
    assert counts.max() < 1e-3


@pytest.mark.parametrize("interpolation", ["bicubic", "lanczos"])
def test_a_photo_has_pillows_value_in_every_pixel(interpolation):
    photo = Image.fromarray(np.random.default_rng(0).integers(256, size=(375, 500, 3), dtype=np.uint8))
    photo.save("p.png")
    expected = TF.center_crop(TF.to_tensor(photo.resize((341, 256), Image.Resampling[interpolation.upper()])), [224])
    found = plain("p.png", f"interpolation: {interpolation}, resize_size: 256", side=224)
    torch.testing.assert_close(found, expected, atol=1e-6, rtol=0)


def test_squashing_resizes_both_sides_alike():
    make_image().save("p.png")
    expected = TF.center_crop(TF.resize(TF.to_tensor(make_image()), [15, 15]), [SIDE])
    torch.testing.assert_close(plain("p.png", "crop_mode: squash, resize_size: 15"), expected, atol=1e-4, rtol=0)


def test_grey_samples_and_backgrounds():
    with_alpha().save("p.png")
    grey = TF.rgb_to_grayscale(by_torchvision(make_image()))
    torch.testing.assert_close(plain("p.png", channels=1), grey, atol=1e-3, rtol=0)
    on_white = Image.alpha_composite(Image.new("RGBA", make_image().size, "white"), with_alpha()).convert("RGB")
    torch.testing.assert_close(plain("p.png", "background: 255"), by_torchvision(on_white), atol=1 / 255, rtol=0)


def test_flip_mirrors_some_samples():
    make_image().save("p.png")
    upright = by_torchvision(make_image())
    seen = [plain("p.png", "flip: true", seed=seed) for seed in range(6)]
    matches = {tuple(torch.allclose(one, way, atol=1e-4) for way in (upright, upright.flip(2))) for one in seen}
    assert matches == {(True, False), (False, True)}


@pytest.mark.parametrize(
    ("key", "adjust", "low", "high"),
    [
        ("brightness", TF.adjust_brightness, 0.6, 1.4),
        ("contrast", TF.adjust_contrast, 0.6, 1.4),
        ("saturation", TF.adjust_saturation, 0.6, 1.4),
        ("hue", TF.adjust_hue, -0.4, 0.4),
    ],
)
def test_a_colour_change_is_torchvisions_for_some_amount_in_its_range(key, adjust, low, high):
    make_image().save("p.png")
    seen, upright = plain("p.png", f"{key}: 0.4"), by_torchvision(make_image())
    assert (seen - upright).abs().max() > 0.01
    assert min((seen - adjust(upright, amount)).abs().max() for amount in np.linspace(low, high, 1601)) < 2e-3


def test_a_random_crop_is_a_box_of_the_allowed_area_and_shape():
    # Red and green give each pixel's place, so the sample shows its box.
    across, down = np.meshgrid(np.arange(120), np.arange(100))
    image = Image.fromarray(np.dstack([across, down, (across * down) % 256]).astype(np.uint8))
    image.save("p.png")
    boxes = set()
    for seed in range(4):
        seen = plain("p.png", "random_crop: 0.3", seed=seed)
        spans = []
        for line in (255 * seen[0, 0], 255 * seen[1, :, 0]):
            step = (line[-3] - line[2]).item() / (SIDE - 5)
            spans.append((round(line[2:-2].mean().item() + 0.5 - step * SIDE / 2), round(step * SIDE)))
        (left, width), (top, height) = spans
        assert 0.29 <= width * height / 12000 <= 1 and 0.73 <= width / height <= 1.36
        expected = TF.resized_crop(TF.to_tensor(image), top, left, height, width, [SIDE, SIDE])
        torch.testing.assert_close(seen, expected, atol=1e-4, rtol=0)
        boxes.add((left, top))
    assert len(boxes) == 4


def test_a_random_crop_of_a_jpeg_is_close_to_that_of_its_pixels():
    make_image(400, 300).save("p.jpg")
    Image.open("p.jpg").save("p.png")
    for seed in range(3):
        crops = [plain(name, "random_crop: 0.05", seed=seed) for name in ("p.jpg", "p.png")]
        torch.testing.assert_close(*crops, atol=0.03, rtol=0)


def test_the_class_map_comes_from_training_data_and_hidden_files_are_ignored():
    write_folder()
    for litter in ["cat/.DS_Store", "cat/._00.jpg", ".git/x.png", "__MACOSX/cat/a.jpg", "dog/Thumbs.db", "dog/a.txt"]:
        Path("pets", litter).parent.mkdir(parents=True, exist_ok=True)
        Path("pets", litter).write_text("no image")
    shutil.copytree("pets/dog", "dogs/dog")
    metrics = fit_on(folder(), *scoring("{image_folder: {path: dogs}}"), "max_duration=10ep").result["metrics"]
    assert (metrics["metrics/eval/samples"], metrics["metrics/eval/Accuracy"]) == (16, 1)
    assert (preprocessing()["class_names"], preprocessing()["samples"]) == (["cat", "dog"], 32)

    rows = predictions("pets")
    assert [row["file"] for row in rows] == sorted(map(str, Path("pets").glob("[cd]*/[0-9]*")))
    assert [row["prediction"] for row in rows] == ["cat"] * 16 + ["dog"] * 16
    assert predictions("pets/dog/01.png")[0]["prediction"] == "dog"

    Path("dogs/dog").rename("dogs/owl")
    assert "dogs/owl: is none of the model's classes (cat, dog)" in trainctl("eval", LATEST, code=3).err


@pytest.mark.parametrize("name", ["00.jpg", "01.png", "02.webp"])
def test_a_bad_image_is_named_and_skipping_is_opt_in_and_counted(name):
    write_folder()
    bad = Path("pets/dog", name)
    bad.write_bytes(bad.read_bytes()[:-60])
    assert f"{bad}: cannot be decoded" in fit_on(folder(), code=3).err
    ran = fit_on(folder("skip_bad: true"), "run_name=b")
    assert f"skipping {bad}" in ran.err and "skipped 1 bad image of 32" in ran.err
    assert ran.result["metrics"]["metrics/eval/samples"] == 31
    assert len(predictions("pets", "--skip_bad", checkpoint=ran.result["checkpoint"])) == 31


def test_augmentation_does_not_depend_on_workers_or_on_a_resume():
    write_folder()
    data = folder("random_crop: 0.2, flip: true, brightness: 0.3, hue: 0.1")
    fit_on(data, "num_workers=0")
    fit_on(data, "num_workers=3", "run_name=b", "--pause-at", "3ba", code=75)
    fit_on(data, "num_workers=2", "run_name=b", "--resume")
    assert tensors(LATEST) == tensors("b/checkpoints/latest-rank0")


def test_imagenet_is_a_folder_with_two_splits():
    write_folder("net/train")
    write_folder("net/val", 3)
    fit_on("{imagenet: {datadir: net, crop_size: 14}}")
    fit_on(
        "{image_folder: {path: net/train, crop_size: 14, resize_size: 16, random_crop: 0.08, flip: true}}",
        *scoring("{image_folder: {path: net/val}}"),
        "run_name=b",
    )
    assert column("a", "metrics/eval/CrossEntropy") == column("b", "metrics/eval/CrossEntropy")
