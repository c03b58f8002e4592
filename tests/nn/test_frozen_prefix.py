"""Frozen first layers run once for each image that comes again."""

import pytest

from images import folder, write_folder
from support import assert_same_run, column, fit

PLAIN = "random_crop: None, flip: false"
ONCE = "frozen layers run once for each image"


def tune(*arguments, keys=PLAIN, **options):
    model = "model={timm: {model_name: resnet18}}", "freeze=[conv1, bn1, layer1, layer2, layer3, layer4]"
    data = f"train_dataset={folder(keys)}", "val_dataset=None", "val_fraction=0.25", "train_batch_size=10"
    return fit(*model, *data, "max_duration=3ep", *arguments, **options)


@pytest.fixture(autouse=True)
def images():
    write_folder()


def test_a_resumed_run_whose_cache_starts_empty_ends_like_an_unbroken_one():
    assert ONCE in tune().err
    tune("run_name=b", "--pause-at", "4ba", code=75)
    tune("run_name=b", "--resume")
    assert_same_run("a", "b")


def test_the_losses_are_those_of_a_run_that_keeps_nothing():
    tune()
    assert "frozen layers run once" not in tune("run_name=b", "algorithms=[channels_last]").err
    assert column("a", "loss/train") == pytest.approx(column("b", "loss/train"), rel=1e-4)


def test_augmented_images_are_not_kept():
    assert "frozen layers run once for each held-out image" in tune(keys="random_crop: None, flip: true").err
