"""What a released build stored gives what that build gave, on the samples that it held out."""

import json
import tarfile
from pathlib import Path

import pytest

from released import RUNS, exported, latest, predicted, resumed
from support import ROOT, predictions, trainctl

every_run = pytest.mark.parametrize("name", RUNS)


@pytest.fixture(autouse=True)
def expected(workplace):
    with tarfile.open(ROOT / "tests/golden/runs-1.tar.xz") as archive:
        archive.extractall(filter="data")
    return json.loads(Path("expected.json").read_text())


def assert_has(metrics, wanted):
    assert {key: metrics[key] for key in wanted} == pytest.approx(wanted, rel=2e-4, abs=1e-6)


@every_run
def test_it_scores_predicts_and_exports_as_it_did(name, expected):
    assert_has(trainctl("eval", latest(name)).result["metrics"], expected[name]["scores"])
    for row, wanted in zip(predicted(name), expected[name]["predictions"], strict=True):
        assert row == pytest.approx(wanted, rel=1e-4)
    assert exported(name) == pytest.approx(expected[name]["exported"], rel=1e-5)


@every_run
def test_it_resumes_to_the_same_end_in_two_goes(name, expected):
    resumed(name, "--pause-at=3ep", code=75)
    assert_has(resumed(name).result["metrics"], expected[name]["resumed"])
    scores = {key: value for key, value in expected[name]["resumed"].items() if key.startswith("metrics/")}
    assert_has(trainctl("eval", latest(name)).result["metrics"], scores)


@pytest.mark.parametrize("name", ["table", "images"])
def test_it_stops_once_its_data_has_changed_and_its_samples_are_unknown(name):
    header, *rows = Path("data/t.csv").read_text().splitlines()
    Path("data/t.csv").write_text("\n".join([header, *rows[::-1]]))
    Path("data/images/a/0.png").unlink()
    assert "format 1" in trainctl("eval", latest(name), code=3).err
    assert "format 1" in resumed(name, "accept_changed_data=true", code=3).err
    scored = trainctl("eval", latest(name), RUNS[name][1])
    assert "may hold samples that were trained on" in scored.err
    assert {key.split("/")[1] for key in scored.result["metrics"] if key.startswith("metrics/")} == {"unsure"}


def test_it_adds_its_start_token_even_to_text_that_has_one_and_so_does_its_resumed_run():
    Path("lines.txt").write_text("the fox\n<s>the fox\n")
    for _ in range(2):
        once, twice = predictions("lines.txt", checkpoint=latest("lora"))
        assert once["confidence"] != twice["confidence"]
        resumed("lora")


def test_a_run_that_continues_it_holds_out_the_same_samples_under_another_seed(expected):
    start = f"load_path={latest('table')}", "load_weights_only=true", "lr=0", "seed=9"
    continued = trainctl("fit", "runs/table/recipe.yaml", "run_name=b", *start).result
    assert_has(continued["metrics"], expected["table"]["scores"])


def test_it_resumes_from_a_recipe_that_leaves_out_a_default_which_has_changed(expected):
    stored = Path("runs/table/recipe.yaml").read_text()
    assert "max_categories: 100" in stored
    Path("own.yaml").write_text("".join(line for line in stored.splitlines(True) if "max_categories" not in line))
    assert_has(trainctl("fit", "own.yaml", "--resume").result["metrics"], expected["table"]["resumed"])


def test_a_sweep_takes_its_stored_recipe_for_the_same_settings():
    stored = Path("runs/table/recipe.yaml").read_text()
    Path("own.yaml").write_text("".join(line for line in stored.splitlines(True) if "max_categories" not in line))
    [row] = json.loads(trainctl("sweep", "--recipes", "own.yaml", "run_name=table", "--format", "json").out)
    assert row["status"] == "finished"
