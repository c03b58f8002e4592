"""`trainctl report --samples`."""

import base64
import io
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import transformers
from PIL import Image

from chat import conversations, fit_chat, tiny_chat
from dense import fit_boxes, fit_masks, write_coco, write_masks
from images import SIDE, by_torchvision, folder, write_folder
from language import fit_text, write_records
from support import fit, fit_on, predictions, probabilities, trainctl
from tables import KINDS, make_rows, table, write_table
from text_jobs import BASE, saved_model


def cards(page):
    script = """return [...document.querySelectorAll("#samples article")].map(card =>
        Object.fromEntries([...card.querySelectorAll("dt")].map(t => [t.textContent, t.nextSibling.textContent])))"""
    return page.browser.execute_script(script)


def pictures(page):
    images = page.all("#samples img")
    assert all(image.get_property("naturalWidth") > 0 for image in images)
    files = (base64.b64decode(image.get_attribute("src").split(",")[1]) for image in images)
    return [np.asarray(Image.open(io.BytesIO(file))).astype(int) for file in files]


@pytest.mark.parametrize("target", ["kind", "price"])
def test_the_worst_rows_are_shown_only_on_request_and_stay_text(page, target):
    rows = [[*row[:3], row[3].replace("New York", "<b>x</b>"), *row[4:]] for row in make_rows()]
    write_table(rows)
    fit_on(table(target))
    page.open("a")
    assert not page.all("#samples")
    assert "bath, avon" not in Path("page.html").read_text().lower()

    if target == "kind":
        found = probabilities("t.csv", checkpoint="a")
        badness = [-found[at, KINDS.index(row[5])] for at, row in enumerate(rows)]
    else:
        found = predictions("t.csv", checkpoint="a")
        badness = [abs(float(own["prediction"]) - row[6]) for own, row in zip(found, rows, strict=True)]
    worst = [rows[at] for at in np.argsort(badness)[::-1][:24]]
    assert "holds samples" in page.open("a", "--samples").err
    heads, *cells = page.rows("#samples")
    shown = [dict(zip(heads, row, strict=True)) for row in cells]
    assert [(float(row["size"]), row["town"], row["day"]) for row in shown] == [
        (row[1], row[3].lower(), row[4]) for row in worst
    ]
    assert [row["found in"] for row in shown] == [f"t.csv:{rows.index(row) + 2}" for row in worst]
    if target == "kind":
        assert shown[0]["true"] == worst[0][5]
    else:
        assert float(shown[0]["true"]) == pytest.approx(worst[0][6], abs=0.06)
    assert not page.all("b")


def test_a_held_out_row_is_named_by_its_own_line_after_rows_that_were_left_out(page):
    rows = make_rows()
    rows[3][6] = ""
    write_table(rows)
    fit_on(table("price"), "val_dataset=None", "val_fraction=0.2")
    page.open("a", "--samples")
    heads, *cells = page.rows("#samples")
    assert len(cells) == round(0.2 * (len(rows) - 1))
    for shown in (dict(zip(heads, row, strict=True)) for row in cells):
        line = int(shown["found in"].removeprefix("t.csv:"))
        assert float(shown["size"]) == rows[line - 2][1]


def test_a_held_out_sample_of_arrays_is_named_by_its_index_in_the_file(page):
    np.savez("d.npz", x=np.random.default_rng(0).normal(size=(60, 3)), y=np.arange(60.0))
    fit_on("{tensors: {path: d.npz}}", "val_dataset=None", "val_fraction=0.2")
    page.open("a", "--samples")
    heads, *cells = page.rows("#samples")
    shown = [dict(zip(heads, row, strict=True)) for row in cells]
    assert len(shown) == 12
    assert [row["found in"] for row in shown] == [f"index {round(float(row['true']))}" for row in shown]


def test_a_mislabelled_image_comes_first_as_the_model_got_it(page):
    write_folder()
    shutil.copytree("pets", "val")
    Path("val/cat/01.png").rename("val/dog/wrong.png")
    fit_on(folder(), f"val_dataset={folder('held_out: false', 'val')}", "max_duration=20ep")
    page.open("a", "--samples")
    assert (cards(page)[0]["true"], cards(page)[0]["predicted"]) == ("dog", "cat")
    assert cards(page)[0]["found in"] == "dog/wrong.png"
    expected = by_torchvision(Image.open("val/dog/wrong.png").convert("RGB"))
    assert pictures(page)[0] == pytest.approx(255 * np.moveaxis(np.asarray(expected), 0, -1), abs=1)
    assert pictures(page)[0].shape == (SIDE, SIDE, 3)


def test_masks_are_drawn_over_their_images_the_worst_first(page):
    write_masks()
    write_masks("v", range(20, 25))
    fit_masks("val_dataset={mask_folder: {path: v}}")
    trainctl("predict", "a", "v/images", "-o", "found", "--overlays", "drawn")
    page.open("a", "--samples")
    scores = []
    for card in cards(page):
        name = card["found in"].removeprefix("images/")
        truth, found = (np.asarray(Image.open(f"{place}/{name}")) for place in ("v/masks", "found"))
        ious = [
            np.sum((truth == k) & (found == k)) / np.sum((truth == k) | (found == k)) for k in np.union1d(truth, found)
        ]
        scores.append(np.mean(ious))
    assert [float(card["mean IoU"]) for card in cards(page)] == pytest.approx(sorted(scores), abs=1e-3)
    true, predicted, *_ = pictures(page)
    name = cards(page)[0]["found in"].removeprefix("images/")
    assert np.array_equal(predicted, Image.open(f"drawn/{name}"))
    is_tinted = (true != Image.open(f"v/images/{name}")).any(-1)
    assert np.mean(is_tinted == (np.asarray(Image.open(f"v/masks/{name}")) > 0)) > 0.95


def test_a_detector_that_finds_nothing_misses_every_box(page):
    write_coco()
    scenes = write_coco("v/boxes.json", "v/images", range(20, 25))
    fit_boxes("val_dataset={box_folder: {path: v}}", "max_duration=1ba", "objective={detection: {threshold: 0.99}}")
    page.open("a", "--samples")
    expected = sorted((len(boxes) for *_, boxes in scenes), reverse=True)
    assert [(int(card["missed"]), card["false"]) for card in cards(page)] == [(count, "0") for count in expected]
    true, predicted, *_ = pictures(page)
    assert np.array_equal(predicted, Image.open(f"v/{cards(page)[0]['found in']}"))
    assert not np.array_equal(true, predicted)


def test_a_word_with_a_wrong_tag_is_named(page):
    saved_model(transformers.AutoModel)
    words = ["the O", "dog B-PET", "a O"]
    Path("t.conll").write_text("".join("\n".join(order) + "\n\n" for order in itertools.permutations(words)) * 2)
    Path("v.conll").write_text("dog B-PET\nthe O\n\nthe O\ndog O\nthe B-PET\n")
    evaluated = "val_dataset={tagged_text: {path: v.conll}}", "validate_every_n_epochs=0"
    fit_text(
        BASE, {"tagged_text": {"path": "t.conll"}}, *evaluated, "max_duration=40ba", "optimizer={adamw: {lr: 0.01}}"
    )
    page.open("a", "--samples")
    assert [card["mistakes"] for card in cards(page)] == ["dog: O taken for B-PET\nthe: B-PET taken for O", ""]
    assert [card["found in"] for card in cards(page)] == ["v.conll:4", "v.conll:1"]


def test_answers_before_and_after_tuning_are_those_of_generate(page):
    tiny_chat()
    write_records("t.jsonl", [{"messages": chat} for chat in conversations(8)])
    Path("v.jsonl").write_text(
        json.dumps({"messages": [{"role": "user", "content": "who"}, {"role": "assistant", "content": "a <b>"}]}) + "\n"
    )
    fit_chat("t.jsonl", "val_dataset={text: {path: v.jsonl}}", "optimizer={adamw: {lr: 0.01}}", "max_duration=6ba")
    page.open("a", "--samples")
    [card] = cards(page)
    assert "who" in card["prompt"]
    assert card["expected"].startswith("a <b>")
    for title, checkpoint in (("pretrained", "base"), ("tuned", "a")):
        greedy = "--prompt", "who", "--chat", "--temperature", 0, "--max_new_tokens", 160
        answer = trainctl("generate", checkpoint, *greedy).out
        assert card[title].removesuffix("…").split() == answer.split()
    assert card["pretrained"] != card["tuned"]


def test_samples_need_evaluation_data_and_no_watching():
    fit("val_dataset=None")
    assert "has no evaluation data" in trainctl("report", "a", "--samples", code=2).err
    assert "--watch" in trainctl("report", "a", "--samples", "--watch", code=2).err
    assert not Path("a/report.html").exists()
