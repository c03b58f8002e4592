"""How masks are found, and what their values mean."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image, ImageFilter

from coin_flips import sides
from dense import COLOURS, exif_of, fit_masks, save, scene, stored, write_masks
from support import LATEST, column, preprocessing, records, trainctl


def with_palette(classes, order=(0, 1, 2)):
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[classes], "P")
    image.putpalette(np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)[list(order)].tobytes())
    return image


ENCODINGS = {
    "levels": (lambda classes: np.array([0, 128, 255], np.uint8)[classes], ["0", "128", "255"]),
    "16 bits": (lambda classes: classes.astype(np.uint16) * 1000, ["0", "1000", "2000"]),
    "palette": (with_palette, ["0", "1", "2"]),
    "colours": (
        lambda classes: np.array([[0, 0, 0], [0, 9, 0], [255, 0, 1]], np.uint8)[classes],
        ["#000000", "#000900", "#ff0001"],
    ),
    "one bit": (lambda classes: classes > 0, ["0", "255"]),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_predicted_masks_have_the_training_masks_values(name):
    encode, names = ENCODINGS[name]
    write_masks(encode=encode)
    fit_masks("max_duration=30ba")
    assert preprocessing()["class_names"] == names
    trainctl("predict", "a", "d/images/003.png", "-o", "found")
    found, truth = Image.open("found/003.png"), Image.open("d/masks/003.png")
    assert found.mode == truth.mode
    assert (found.getpalette() or [])[:9] == (truth.getpalette() or [])[:9]
    assert (np.array(found) == np.array(truth)).mean() > 0.97


def test_other_ways_to_store_the_same_masks_train_alike():
    scenes = write_masks()
    fit_masks("max_duration=2ba")
    for seed, (image, classes, _) in enumerate(scenes):
        save(f"named/img/img_{seed}.png", image)
        save(f"named/gt/{seed}_mask.tif", classes)
        save(f"beside/scan {seed}.bmp", image)
        save(f"beside/scan {seed}_mask.png", classes * 100)
        turned = Image.Exif()
        turned[0x112] = 6
        save(f"sideways/images/{seed}.png", np.rot90(image), exif=turned)
        save(f"sideways/masks/{seed}.png", np.rot90(classes) if seed % 2 else classes)
        save(f"reordered/images/{seed}.png", image)
        save(f"reordered/masks/{seed}.png", with_palette(np.array([0, 2, 1])[classes], np.roll([0, 1, 2], seed)))
    for path in ("named", "beside", "sideways", "reordered"):
        fit_masks("max_duration=2ba", f"run_name=on_{path}", data={"path": path})
        assert records(f"on_{path}") == records("a"), path


def test_255_is_ignored_beside_class_numbers_and_keys_say_otherwise():
    def with_border(classes):
        return np.pad(classes[3:], ((3, 0), (0, 0)), constant_values=255)

    write_masks(encode=with_border)
    assert "255 is ignored (7.5%)" in fit_masks("--dry-run").err
    assert "2 (" in fit_masks("--dry-run", data={"ignore": []}).err.split("255 (7.5%)")[0]
    fit_masks("max_duration=1ba", data={"classes": {"thing": [1, 2], "rest": [0, 255]}})
    assert preprocessing()["class_names"] == ["thing", "rest"]
    assert preprocessing()["target"]["notation"]["background"] == "1"
    metrics = trainctl("eval", "a", "d", "val_dataset.held_out=false").result["metrics"]
    assert metrics["metrics/eval/Dice"] == metrics["metrics/eval/Dice_thing"]
    assert (
        "masks/000.png: has the value 2"
        in fit_masks("run_name=b", data={"classes": {"a": 0, "b": [1, 255]}}, code=3).err
    )


def test_blurred_masks_are_refused_and_init_drafts_a_threshold():
    write_masks(
        encode=lambda classes: Image.fromarray((classes > 0) * np.uint8(255)).filter(ImageFilter.GaussianBlur(0.6))
    )
    assert "as if their edges were blurred" in fit_masks(code=2).err
    assert yaml.safe_load(trainctl("init", "d").out)["train_dataset"]["mask_folder"]["threshold"] == 127


def test_numbers_of_objects_are_not_taken_for_classes():
    write_masks(seeds=range(5))
    for count in range(5):
        save(f"d/masks/{count:03}.png", np.tile(np.arange(48, dtype=np.uint8) // 8 % (count + 2), (40, 1)))
    assert "as if every object had its own value" in fit_masks(code=2).err


@pytest.mark.parametrize(
    ("spoil", "code", "message"),
    [
        (lambda: Path("d/images/002.png").unlink(), 3, "masks/002.png: has no image of its name"),
        (lambda: Path("d/masks/002.png").unlink(), 0, "1 of its 8 images have no mask"),
        (lambda: save("d/masks/002.png", scene(2, 40, 40)[1]), 3, "masks/002.png: is 40 by 40 pixels, but"),
        (lambda: Path("d/masks/002.png").write_text("no"), 3, "masks/002.png: cannot be decoded"),
        (lambda: shutil.copy("d/masks/002.png", "d/masks/002.tif"), 3, "cannot be matched"),
    ],
)
def test_a_pair_that_is_amiss_is_named(spoil, code, message):
    write_masks()
    spoil()
    assert message in fit_masks("--dry-run", code=code).err


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}", "{split}_{kind}"])
def test_init_finds_the_splits_and_fit_never_merges_them(layout):
    for seed in range(12):
        for kind, pixels in zip(("images", "masks"), scene(seed), strict=False):
            save(f"d/{layout.format(split='train' if seed < 9 else 'val', kind=kind)}/{seed}.png", pixels)
    trainctl("init", "d", "-o", "drafted.yaml")
    ran = trainctl("fit", "drafted.yaml", "--dry-run", "model={unet: {width: 1}}")
    assert "9 training samples" in ran.err
    assert "3 samples in eval" in ran.err
    assert "holds several splits" in fit_masks(code=2).err


def test_written_folders_never_merge_or_cross_splits():
    for seed, split in np.ndindex(4, 2):
        name = ("train", "val")[split]
        for kind, pixels in zip(("images", "masks"), scene(seed + 4 * split), strict=False):
            save(f"d/{kind}/{name}/{seed}.png", pixels)
            save(f"flat/{name}_{kind}/{seed}.png", pixels)
    for keys in ({"masks": "masks"}, {"images": "images"}, {"images": "images", "masks": "masks"}):
        assert "holds several splits" in fit_masks(code=2, data=keys).err
    Path("d/some.txt").write_text("train/0\ntrain/1.png\nval\\2\nval/3\nval/0\n")
    assert "5 training samples" in fit_masks("--dry-run", data={"masks": "masks", "list": "some.txt"}).err
    Path("d/masks/val/0.png").unlink()
    assert "val/0.png, which has no mask" in fit_masks(code=3, data={"masks": "masks", "list": "some.txt"}).err

    fit_masks("max_duration=1ba", data={"images": "images/train", "masks": "masks/train"})
    fit_masks("max_duration=1ba", "run_name=b", data={"path": "flat", "masks": "train_masks"})
    assert records("b") == records("a")
    shutil.rmtree("flat/val_masks")
    assert "different splits" in fit_masks("run_name=c", code=2, data={"path": "flat", "images": "val_images"}).err


def test_init_takes_thin_structures_in_tiles():
    cracks = np.zeros((700, 700), np.uint8)
    cracks[::23], cracks[:, ::31] = 1, 1
    for name in ("a", "b", "c"):
        save(f"thin/images/{name}.bmp", COLOURS[cracks].astype(np.uint8))
        save(f"thin/masks/{name}.png", cracks)
    write_masks("broad", range(3), lambda seed: (700, 700))
    drafts = [yaml.safe_load(trainctl("init", path).out)["train_dataset"]["mask_folder"] for path in ("thin", "broad")]
    assert [draft.get("resize") for draft in drafts] == ["tiles", None]


def test_training_images_in_another_format_are_not_scored_as_held_out():
    scenes = write_masks()
    fit_masks("max_duration=1ba")
    write_masks("v", range(8, 11))
    for seed, (image, classes, _) in enumerate(scenes[:2]):
        save(f"v/images/{seed:03}.jpg", image)
        save(f"v/masks/{seed:03}.png", classes)
    assert trainctl("eval", "a", "v").result["metrics"]["metrics/eval/samples"] == 3


def test_roboflows_copies_of_an_image_stay_on_one_side():
    for seed, copy in np.ndindex(8, 3):
        for kind, pixels in zip(("images", "masks"), scene(seed), strict=False):
            save(f"d/{kind}/{seed}_jpg.rf.{copy}f.png", np.roll(pixels, copy, 0))
    fit_masks("max_duration=1ba", "val_fraction=0.3")
    assert sorted({tuple(copies) for copies in sides(LATEST).reshape(8, 3).tolist()}) == [(1, 1, 1), (2, 2, 2)]


def test_a_threshold_or_an_ignored_value_never_erases_the_foreground():
    write_masks(encode=lambda classes: np.pad(classes[3:], ((3, 0), (0, 0)), constant_values=255))
    fit_masks("max_duration=1ba")
    write_masks("v", range(20, 24), encode=lambda classes: (classes > 0) * np.uint8(255))
    assert "with 255 ignored, the masks have only the class 0" in trainctl("eval", "a", "v", code=2).err
    save("v/masks/020.png", (scene(20)[1] > 0).astype(np.uint8))
    assert (
        "020.png: marks its foreground with 1"
        in fit_masks("run_name=b", data={"path": "v", "threshold": 127}, code=3).err
    )


def test_a_half_turn_follows_what_the_other_masks_show():
    scenes = write_masks()
    fit_masks("max_duration=2ba")
    for seed, (image, classes, _) in enumerate(scenes):
        turned = Image.Exif()
        turned[0x112] = (6, 3)[seed % 2]
        save(f"stored/images/{seed}.png", np.rot90(image, 1 + seed % 2), exif=turned)
        save(f"stored/masks/{seed}.png", np.rot90(classes, 1 + seed % 2))
    fit_masks("max_duration=2ba", "run_name=b", data={"path": "stored"})
    assert records("b") == records("a")


def test_a_turn_that_no_size_shows_needs_drawn_on():
    def write(root, seed, orientation, is_stored):
        image, classes, _ = scene(seed)
        save(f"{root}/images/{seed}.png", stored(image, orientation), exif=exif_of(orientation))
        save(f"{root}/masks/{seed}.png", stored(classes, orientation) if is_stored else classes)

    write_masks(seeds=range(4))
    fit_masks("max_duration=1ba")
    for seed in range(4):
        write("upright", seed, 2 + seed % 3, False)
        write("stored", seed, 2 + seed % 3, True)
        write("mixed", seed, (6, 8, 3, 3)[seed], seed > 0)
    assert "drawn_on: missing" in fit_masks("run_name=b", data={"path": "upright"}, code=2).err
    assert "1.png was labelled as stored, but" in fit_masks("run_name=b", data={"path": "mixed"}, code=2).err
    for path, drawn_on in (("upright", "upright"), ("stored", "stored"), ("mixed", "stored")):
        fit_masks("max_duration=1ba", f"run_name=on_{path}", data={"path": path, "drawn_on": drawn_on})
        assert records(f"on_{path}") == records("a"), path


def test_init_takes_the_evidence_of_every_mask():
    for seed in range(30):
        orientation = 6 if seed == 1 else 3
        image, classes, _ = scene(seed)
        save(f"d/images/{seed:02}.png", stored(image, orientation), exif=exif_of(orientation))
        save(f"d/masks/{seed:02}.png", stored(classes, orientation))
    assert "Segments 30 images" in trainctl("init", "d").out


def test_numbered_masks_of_one_class_are_joined():
    scenes = write_masks(seeds=range(4), encode=lambda classes: (classes > 0) * np.uint8(255))
    fit_masks("max_duration=2ba", "val_dataset={mask_folder: {path: d, held_out: false}}")
    for seed, (image, classes, _) in enumerate(scenes):
        save(f"busi/benign/benign ({seed}).png", image)
        save(f"busi/benign/benign ({seed})_mask.png", classes == 1 if seed else classes > 0)
        if seed:
            further = classes == 2 if seed == 1 else np.dstack([(classes == 2) * np.uint8(255)] * 3)
            save(f"busi/benign/benign ({seed})_mask_1.png", further)
    for name, suffix in (("b", {}), ("c", {"mask_suffix": "_mask"})):
        keys = {"path": "busi", "images": ".", "masks": "."} | suffix
        scored = f"val_dataset={json.dumps({'mask_folder': keys | {'held_out': False}})}"
        assert "left out" not in fit_masks("max_duration=2ba", f"run_name={name}", scored, data=keys).err
        assert records(name) == records("a")

    save("busi/benign/benign (1)_mask_1.png", (scenes[1][1] == 2) * np.uint8(128))
    assert "(1)_mask_1.png: is a further mask" in fit_masks("run_name=e", data=keys, code=3).err
    fit_masks("max_duration=2ba", "run_name=e", scored, data=keys | {"threshold": 0})
    assert column("e", "loss/train") == column("a", "loss/train")
    Path("busi/benign/benign (1)_mask.png").unlink()
    assert "(1)_mask_1.png: has no image" in fit_masks("run_name=f", data=keys, code=3).err


def test_overlays_and_masks_never_replace_each_other():
    write_masks(seeds=range(4), encode=ENCODINGS["colours"][0])
    fit_masks("max_duration=1ba")
    for _ in range(2):
        trainctl("predict", "a", "d/images", "-o", "found", "--overlays", "drawn")
    Image.open("drawn/000.png").verify()
    before = Path("found/000.png").read_bytes()
    assert "is a mask that" in trainctl("predict", "a", "d/images", "-o", "new", "--overlays", "found", code=2).err
    assert "is an overlay that" in trainctl("predict", "a", "d/images", "-o", "drawn", code=2).err
    assert Path("found/000.png").read_bytes() == before
    save("d/images/inner/000.png", scene(0)[0])
    assert "would both be" in trainctl("predict", "a", "d/images", "-o", "new", "--overlays", "new/inner", code=3).err


def test_a_choice_of_folders_or_of_masks_is_left_to_the_user():
    for seed in range(4):
        image, classes, _ = scene(seed)
        save(f"city/leftImg8bit/train/ulm/ulm_{seed}_leftImg8bit.png", image)
        save(f"city/gtFine/train/ulm/ulm_{seed}_gtFine_labelIds.png", classes)
        save(f"city/gtFine/train/ulm/ulm_{seed}_gtFine_color.png", image)
        for folder, pixels in (("images", image), ("mask", classes > 0), ("1st_manual", classes)):
            save(f"eyes/{folder}/{seed}.png", pixels)
    assert "mask_suffix" in trainctl("init", "city", code=3).err
    assert "Segments 4 images into 3 classes" in trainctl("init", "city", "mask_suffix=_gtFine_labelIds").out
    assert "1st_manual, mask in" in trainctl("init", "eyes", code=2).err
    assert "Segments 4 images into 3 classes" in trainctl("init", "eyes", "masks=1st_manual").out


def test_other_classes_need_a_new_head_and_the_error_says_how():
    write_masks()
    fit_masks("max_duration=1ba", model="model={unet: {width: 1}}")
    write_masks("new", range(20, 28), encode=lambda classes: (classes > 0) * np.uint8(9))
    tuning = "load_path=a", "load_weights_only=true", "run_name=b", "max_duration=1ba"
    error = fit_masks(*tuning, model="model={unet: {width: 1}}", data={"path": "new"}, code=3).err
    fit_masks(*tuning, error.split("'")[-2], model="model={unet: {width: 1}}", data={"path": "new"})
    assert preprocessing("b/checkpoints/latest-rank0")["class_names"] == ["0", "9"]
