"""16-bit images, and the kinds of TIFF and BMP, against their own values."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from images import SIDE, by_torchvision, folder, make_image, plain
from support import LATEST, fit_on, preprocessing, probabilities, trainctl

VALUES = np.random.default_rng(0).integers(65536, size=(37, 45, 4), dtype=np.uint16)
GREY, RGB = VALUES[..., 0], VALUES[..., :3]


def write_png(name, values):
    """Pillow writes no colour of 16 bits."""
    height, width, channels = values.shape
    header = struct.pack(">II5B", width, height, 16, {1: 0, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = [b"IHDR" + header, b"IDAT" + rows, b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def tiff(values, **options):
    return lambda name: tifffile.imwrite(name, values, **options)


def with_thumbnail(name):
    with tifffile.TiffWriter(name) as file:
        file.write(GREY)
        file.write(GREY[::4, ::4], subfiletype=1)


def assert_sample(seen, values):
    colours = np.broadcast_to(np.atleast_3d(values), (*values.shape[:2], 3))
    # A count of 16 bits is 1.5e-5.
    torch.testing.assert_close(seen, by_torchvision((colours / 65535).astype(np.float32)), atol=5e-6, rtol=0)


FILES = {
    "grey.png": (lambda name: write_png(name, GREY[..., None]), GREY),
    "alpha.png": (lambda name: write_png(name, VALUES), RGB),
    "big-endian strips.tif": (tiff(GREY, byteorder=">", rowsperstrip=5), GREY),
    "tiles.tif": (tiff(RGB, tile=(16, 32), compression="zlib", predictor=True, bigtiff=True), RGB),
    "planes.tif": (tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", rowsperstrip=8), RGB),
    "tiled planes.tif": (tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", tile=(16, 16)), RGB),
    "white at 0.tif": (tiff(GREY, photometric="miniswhite"), 65535 - GREY),
    "turned.tif": (tiff(GREY, extratags=[(274, "H", 1, 6)]), np.rot90(GREY, -1)),
    "with a thumbnail.tif": (with_thumbnail, GREY),
}


@pytest.mark.parametrize("name", FILES)
def test_all_16_bits_reach_the_model(name):
    write, expected = FILES[name]
    write(name)
    assert_sample(plain(name), expected)
    assert (preprocessing()["bit_depth"], preprocessing()["divisor"]) == (16, 65535)


@pytest.mark.parametrize("name", ["p.png", "p.tif"])
def test_16_bits_are_blended_and_rounded_on_request(name):
    write_png("p.png", VALUES)
    tifffile.imwrite("p.tif", VALUES, photometric="rgb", extrasamples=["unassalpha"])
    alpha = VALUES[..., 3:] / 65535
    assert_sample(plain(name, "background: 51"), np.round(RGB * alpha + 51 * 257 * (1 - alpha)))
    assert_sample(plain(name, "bit_depth: 8"), np.round(RGB / 257) * 257)


def changed_bmp(at, value):
    def write(name):
        make_image().save(name)
        contents = bytearray(Path(name).read_bytes())
        struct.pack_into("<i", contents, at, value)
        Path(name).write_bytes(contents)

    return write


def cut_short(name):
    make_image().save(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-500])


REFUSED = {
    "float.tif": (tiff(GREY.astype(np.float32)), "its samples are floating-point"),
    "signed.tif": (tiff(GREY.astype(np.int16)), "its samples are signed"),
    "wide.tif": (tiff(GREY.astype(np.uint32)), "its samples have 32 bits"),
    "stack.tif": (tiff(np.stack([GREY, GREY])), "it has several pages"),
    "imagej.tif": (tiff(np.stack([GREY, GREY]), imagej=True, truncate=True), "it has several pages"),
    "bands.tif": (tiff(VALUES, photometric="minisblack", planarconfig="contig"), "it has 4 channels"),
    "short.tif": (cut_short, "Read error"),
    "bits.bmp": (lambda name: make_image().convert("1").save(name), "a BMP with 1 bit a pixel"),
    "top down.bmp": (changed_bmp(22, -47), "from the top down"),
    "packed.bmp": (changed_bmp(30, 1), "with compression"),
    "short.bmp": (cut_short, "it is truncated"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_no_single_image_is_refused_with_the_cause(name):
    write, cause = REFUSED[name]
    write(name)
    error = plain(name, code=3)
    assert f"{name}: cannot be decoded" in error and cause in error


def write_scans(root="scans", base=2000, step=40, dtype=np.uint16):
    """By default the classes differ by a sixth of a step of 8 bits."""
    draw = np.random.default_rng(0)
    for label, name in enumerate(["cold", "hot"]):
        Path(root, name).mkdir(parents=True)
        for number in range(20):
            values = base + step * label + draw.integers(step // 2, size=(SIDE, SIDE))
            Image.fromarray(values.astype(dtype)).save(f"{root}/{name}/{number}.png")


def test_a_sensors_narrow_range_is_standardised_by_the_training_side_and_learnt():
    write_scans()
    ran = fit_on(folder("channels: 1", "scans"), "val_dataset=None", "val_fraction=0.2", "max_duration=10ep")
    assert ran.result["metrics"]["metrics/eval/Accuracy"] == 1
    values = np.array([np.array(Image.open(file)) for file in Path("scans").rglob("*.png")]) / 65535
    [mean], [std] = preprocessing()["mean"], preprocessing()["std"]
    assert (mean, std) == pytest.approx((values.mean(), values.std()), abs=0.5 / 65535)
    assert mean != pytest.approx(values.mean(), abs=1e-8)

    Image.new("L", (SIDE, SIDE), 128).save("preview.png")
    assert "it has 8 bits, but the model takes" in trainctl("predict", LATEST, "preview.png", code=3).err


def test_photographs_of_either_depth_are_the_same_to_a_model():
    write_scans("bytes", 20, 120, np.uint8)
    for file in Path("bytes").rglob("*.png"):
        Path("words", file.parent.name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.array(Image.open(file)).astype(np.uint16) * 257).save(Path("words", *file.parts[1:]))
    for trained_on in ("bytes", "words"):
        fit_on(folder("", trained_on), "--save_overwrite")
        assert preprocessing()["std"] == [0.229, 0.224, 0.225]
        assert probabilities("words") == pytest.approx(probabilities("bytes"), abs=1e-5)


def test_a_12_bit_file_among_bytes_is_refused_or_skipped_or_rounded_on_request():
    write_scans("scans", 20, 120, np.uint8)
    Image.fromarray(np.full((SIDE, SIDE), 4000, np.uint16)).save("scans/hot/raw.png")
    assert "raw.png: cannot be decoded: it has 16 bits and values up to 4000" in fit_on(folder("", "scans"), code=3).err
    assert "skipped 1 bad image of 41" in fit_on(folder("skip_bad: true", "scans"), "--save_overwrite").err
    assert "nearly black" in trainctl("predict", LATEST, "scans/hot/raw.png", code=3).err

    fit_on(folder("bit_depth: 8", "scans"), "--save_overwrite")
    assert "bit_depth" not in preprocessing()
    Image.new("L", (SIDE, SIDE), round(4000 / 257)).save("rounded.png")
    assert probabilities("scans/hot/raw.png").tolist() == probabilities("rounded.png").tolist()


def test_an_algorithm_that_works_on_bytes_refuses_16_bits():
    write_scans()
    assert "works on 8 bits" in fit_on(folder("", "scans"), "algorithms=randaugment", code=2).err


@pytest.mark.parametrize("ending", ["bmp", "tif"])
def test_uncompressed_images_with_one_border_are_not_taken_for_copies(ending):
    for seed in range(36):
        image = Image.new("RGB", (64, 64))
        image.paste(make_image(20, 20, seed), (22, 22))
        place = Path("train" if seed < 32 else "val", "ab"[seed % 2])
        place.mkdir(parents=True, exist_ok=True)
        image.save(place / f"{seed}.{ending}")
    ran = fit_on(folder("", "train"), "val_dataset={image_folder: {path: val}}", "max_duration=1ba")
    assert ran.result["metrics"]["metrics/eval/samples"] == 4
