"""What a released build stored gives what that build gave, on the samples that it held out."""

import json
import tarfile
from pathlib import Path

import pytest

from released import RUNS, exported, latest, predicted, resumed
from support import ROOT, trainctl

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
