"""`init` drafts recipes that work."""

import csv
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from sklearn.datasets import load_digits

from support import PENGUINS, needs_penguins, predictions, preprocessing, tensors, trainctl
from tables import HEADER, features, write_columns, write_table


def init_and_fit(*arguments, overrides=()):
    trainctl("init", *arguments, "-o", "draft.yaml")
    return trainctl("fit", "draft.yaml", *overrides).result["metrics"]


@needs_penguins
def test_penguins_are_told_apart():
    assert init_and_fit(PENGUINS, "--target", "species")["metrics/eval/Accuracy"] >= 0.95


@needs_penguins
def test_penguins_are_weighed_twice_as_well_as_by_the_mean():
    masses = [float(row["body_mass_g"]) for row in csv.DictReader(PENGUINS.open()) if row["body_mass_g"]]
    assert init_and_fit(PENGUINS, "--target", "body_mass_g")["metrics/eval/RMSE"] < np.std(masses) / 2


def test_a_draft_holds_data_out_and_its_commented_types_are_valid():
    write_table(name="my {pets}: #1.csv", header=[*HEADER[:3], "town: {x}\nseed", *HEADER[4:]])
    ran = trainctl("init", "my {pets}: #1.csv")
    assert "taking price for the target" in ran.err
    recipe = yaml.safe_load(ran.out)
    assert (recipe["val_fraction"], recipe["train_dataset"]["table"]["task"]) == (0.2, "regression")

    Path("plain.yaml").write_text(ran.out)
    Path("typed.yaml").write_text(ran.out.replace("# types:", "types:").replace("    #   ", "      "))
    assert len(yaml.safe_load(Path("typed.yaml").read_text())["train_dataset"]["table"]["types"]) == 6
    plain, typed = (trainctl("fit", f"{name}.yaml").result["metrics"] for name in ("plain", "typed"))
    assert plain == typed


def write_digits(root, numbers):
    digits = load_digits()
    for number in numbers:
        folder = Path(root, str(digits.target[number]))
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((digits.images[number] * 15).astype(np.uint8)).save(folder / f"{number}.png")


@pytest.mark.parametrize("has_splits", [False, True])
def test_a_folder_of_images_is_learned(has_splits):
    write_digits("digits/train" if has_splits else "digits", range(600))
    if has_splits:
        write_digits("digits/val", range(600, 690))
    metrics = init_and_fit("digits", overrides=["max_duration=15ep"])
    assert metrics["metrics/eval/Accuracy"] > 0.85
    assert metrics["metrics/eval/samples"] == (90 if has_splits else 120)


def test_a_drafted_language_model_decays_its_matrices_and_not_its_norms():
    Path("t.txt").write_text("the cat sat on the mat. " * 300)
    trainctl("init", "t.txt", "-o", "draft.yaml")
    stored = []
    for decay in (0, 0.5):
        trainctl("fit", "draft.yaml", f"run_name=d{decay}", "max_duration=1ba", f"optimizer.weight_decay={decay}")
        stored.append(tensors(f"runs/d{decay}/checkpoints/latest-rank0"))
    weights = [name for name in stored[0] if name.startswith("model.")]
    unchanged = [name for name in weights if stored[0][name] == stored[1][name]]
    assert unchanged == [name for name in weights if "norm" in name] != []


def drafted_for_arrays(samples, side):
    np.savez(
        "d.npz", inputs=np.random.default_rng(0).random((samples, 1, side, side), "f"), targets=np.arange(samples) % 2
    )
    Path("draft.yaml").write_text(trainctl("init", "d.npz").out)
    return yaml.safe_load(Path("draft.yaml").read_text())


@pytest.mark.parametrize(("side", "pools"), [(8, 1), (28, 3), (64, 4), (150, 5)])
def test_a_drafts_network_pools_images_down_to_four_pixels(side, pools):
    assert drafted_for_arrays(10, side)["model"]["layers"]["net"].count({"max_pool": 2}) == pools
    assert "muon for" in trainctl("fit", "draft.yaml", "max_duration=1ba").err


def test_fewer_images_get_more_epochs_and_more_decay():
    few, many = (drafted_for_arrays(samples, 8) for samples in (100, 60_000))
    assert [recipe["max_duration"] for recipe in (few, many)] == ["40ep", "4ep"]
    assert few["optimizer"]["muon"]["weight_decay"] > many["optimizer"]["muon"]["weight_decay"]


def test_a_longer_text_gets_a_deeper_model_and_more_steps():
    recipes = []
    for size in (20_000, 1_000_000, 4_000_000):
        Path(f"{size}.txt").write_text("word " * (size // 5))
        recipes.append(yaml.safe_load(trainctl("init", f"{size}.txt").out))
    assert [recipe["model"]["llama"]["model_config"]["num_hidden_layers"] for recipe in recipes] == [2, 3, 4]
    assert [recipe["max_duration"] for recipe in recipes] == ["116ba", "1500ba", "2000ba"]


def test_a_large_vocabulary_gets_a_third_of_the_passes():
    steps = []
    for vocabulary in (200, 2000):
        (np.arange(64 * 960 + 1, dtype=np.uint16) % vocabulary).tofile(f"{vocabulary}.bin")
        steps.append(yaml.safe_load(trainctl("init", f"{vocabulary}.bin").out)["max_duration"])
    assert steps == ["360ba", "120ba"]


def test_arrays_are_learned():
    digits = load_digits()
    np.savez("d.npz", x=digits.data / 16, y=digits.target)
    assert init_and_fit("d.npz", "targets=y", overrides=["max_duration=10ep"])["metrics/eval/Accuracy"] > 0.9


def test_init_replaces_no_file_and_names_what_is_missing():
    write_table()
    assert "small.yaml: exists already" in trainctl("init", "t.csv", "-o", "small.yaml", code=2).err
    assert "did you mean kind?" in trainctl("init", "t.csv", "--target", "knid", code=2).err
    assert "absent.csv" in trainctl("init", "absent.csv", code=3).err


def drafted(**columns):
    write_columns(**columns)
    ran = trainctl("init", "t.csv", "--target", "y")
    Path("draft.yaml").write_text(ran.out)
    return yaml.safe_load(ran.out), ran.err


def noise(seed):
    return np.random.default_rng(seed).normal(size=200).round(4)


FLIPS = (noise(9) > 0).astype(int)
GIVEAWAYS = {
    "another name for the class": (np.where(FLIPS, "yes", "no"), FLIPS),
    "the score behind the class": (noise(9), FLIPS),
    "a cell that only one class has": (np.where(FLIPS, noise(8).astype(str), ""), FLIPS),
    "a copy with blanks": (np.where(noise(7) > 1, "", FLIPS.astype(str)), FLIPS),
    "the value in another unit": (noise(9) * 1.8 + 32, noise(9)),
}


@pytest.mark.parametrize("case", GIVEAWAYS)
def test_a_column_that_gives_the_target_away_is_left_out(case):
    leak, target = GIVEAWAYS[case]
    recipe, said = drafted(a=noise(1), leak=leak, strong=target + noise(2) / 3, y=target)
    assert recipe["train_dataset"]["table"]["types"] == {"leak": "ignore"}
    assert "the column leak alone gives y away, so it is left out; to keep it" in said
    trainctl("fit", "draft.yaml", "run_name=a", "output_dir=.", "max_duration=1ba")
    assert [*features()] == ["a", "strong"]
    lines = Path("draft.yaml").read_text().splitlines(keepends=True)
    Path("draft.yaml").write_text("".join(line for line in lines if "To keep it" not in line))
    trainctl("fit", "draft.yaml", "run_name=a", "output_dir=.", "max_duration=1ba", "--save_overwrite")
    assert "leak" in features()


def test_a_number_that_only_tells_copies_apart_gives_nothing_away():
    twice = {name: np.repeat(cells, 2) for name, cells in {"a": noise(1), "b": FLIPS[::-1], "c": noise(3) > 0}.items()}
    for target in (FLIPS, noise(9)):
        assert "types" not in drafted(**twice, y=np.repeat(target, 2))[0]["train_dataset"]["table"]


def test_a_repeated_id_is_held_out_in_groups():
    recipe, _ = drafted(patient_id=np.arange(200) // 4, a=noise(1), b=noise(2), y=np.repeat(FLIPS[:50], 4))
    assert (recipe["val_group"], recipe.get("val_time")) == ("patient_id", None)
    assert trainctl("fit", "draft.yaml").result["metrics"]["metrics/eval/Accuracy"] < 0.75


def test_rows_in_order_of_time_are_held_out_by_it():
    days = np.datetime64("2024-01-01") + np.arange(200) // 2
    assert drafted(day=days, a=noise(1), y=noise(2))[0]["val_time"] == "day"
    trainctl("fit", "draft.yaml", "max_duration=1ba")
    assert "val_time" not in drafted(day=days[noise(3).argsort()], a=noise(1), y=noise(2))[0]


def test_a_pair_of_sentences_is_drafted_as_a_pair():
    sentences = [f"This is the sentence number {n}." for n in range(200)]
    recipe, _ = drafted(idx=range(200), sentence1=sentences, sentence2=sentences[::-1], y=FLIPS)
    assert recipe["train_dataset"]["table"]["text"] == ["sentence1", "sentence2"]


def test_a_larger_table_gets_more_steps_and_finer_bins_and_holds_less_out():
    x = np.random.default_rng(0).normal(size=(2, 60_000)).round(3)
    small, large = (drafted(a=x[0, :rows], y=x[1, :rows])[0] for rows in (300, 60_000))
    assert [recipe["model"]["tabular"]["bins"] for recipe in (small, large)] == [[4], [4, 16, 64, 256]]
    assert int(small["max_duration"][:-2]) < int(large["max_duration"][:-2])
    assert (small["val_fraction"], large["val_fraction"]) == (0.2, 0.05)


def test_a_drafts_forecast_follows_the_week_and_the_trend():
    days = np.arange(1500)
    dates = (np.datetime64("2018-01-01") + days).astype(str)
    sales = days / 100 + 5 * (days % 7 == 5) + np.random.default_rng(0).normal(0, 0.3, 1500)
    write_columns("future.csv", day=dates[1400:])
    recipe, said = drafted(day=dates[:1400], y=sales[:1400].round(2))
    assert recipe["val_time"] == "day"
    assert "training should take under a minute" in said
    trainctl("fit", "draft.yaml", "run_name=a", "output_dir=.")
    forecast = [float(row["prediction"]) for row in predictions("future.csv", checkpoint="a")]
    assert np.abs(forecast - sales[1400:]).mean() < 1.5  # Training's last level would be off by 1.9.


def test_a_skewed_input_that_holds_most_of_the_variance_is_no_giveaway():
    draw = np.random.default_rng(0)
    size, a, b = np.exp(3 * draw.normal(size=300)), *draw.normal(size=(2, 300))
    write_columns(size=size.round(4), a=a.round(4), b=b.round(4), y=(3 * size + a).round(4))
    assert "away" not in trainctl("init", "t.csv").err
    write_columns(size=size.round(4), a=a.round(4), b=b.round(4), y=(3 * size).round(4))
    assert "the column size alone gives y away" in trainctl("init", "t.csv").err


def test_the_draft_of_a_tiny_table_warns_and_can_be_cross_validated():
    write_columns(x=np.arange(40) % 7 + 0.5, z=np.arange(40) * 0.3, y=["a", "b"] * 20)
    assert "their score says little" in trainctl("init", "t.csv", "-o", "draft.yaml").err
    trainctl("sweep", "draft.yaml", "max_duration=2ba", "--folds", "2")
    assert "for several, write target=[x,z]" in trainctl("init", "t.csv", "--target", "x,z", code=2).err
    assert "save_best_metric: Loss" in trainctl("init", "t.csv", "target=[x,z]").out


def test_tabular_has_a_vector_for_a_category_of_few_rows():
    write_columns(shop=[f"s{n % 300}" if n % 2 else "main" for n in range(600)], y=np.arange(600) * 0.37 % 1)
    assert '"shop": category  # 151 values' in trainctl("init", "t.csv").out


def test_arrays_with_large_targets_are_scaled_by_the_training_samples_and_scored_in_their_own_units():
    inputs = np.random.default_rng(0).normal(size=(400, 4)).astype("f")
    targets = 1000 + 50 * inputs[:, 0]
    np.savez("d.npz", inputs=inputs, targets=targets)
    assert 0.1 < init_and_fit("d.npz", overrides=["run_name=a"])["metrics/eval/RMSE"] < 10
    stored = preprocessing("runs/a/checkpoints/latest-rank0")["target"]
    assert stored["mean"] == pytest.approx(targets.mean(), abs=5)
    assert stored["mean"] != pytest.approx(targets.mean(dtype="d"), abs=1e-3)
    predicted = [float(row["prediction"]) for row in predictions("d.npz", checkpoint="runs/a")]
    assert np.abs(predicted - targets).mean() < 10

    np.savez("classes.npz", inputs=inputs, targets=np.arange(400) % 2)
    assert "scale_targets" in trainctl("fit", "draft.yaml", "path=classes.npz", code=2).err
