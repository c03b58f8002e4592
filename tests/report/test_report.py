"""`trainctl report`, in headless Chromium."""

import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver.support.select import Select
from sklearn.metrics import confusion_matrix, precision_recall_curve, precision_recall_fscore_support

from ranks import PIPELINE
from support import column, finish, fit, fit_on, predictions, probabilities, start, trainctl, wait_until
from tables import table, write_columns

ACCURACY = "metrics/eval/Accuracy"


def write_run(name, lines, recipe="seed: 1\n"):
    Path(name).mkdir(parents=True)
    Path(name, "recipe.yaml").write_text(recipe)
    Path(name, "metrics.jsonl").write_text("".join(lines))


def steps_of(losses):
    return (
        f'{{"epoch": 0, "batch": {step}, "loss/train": {loss}, "lr": 0.1}}\n' for step, loss in enumerate(losses, 1)
    )


def test_a_sweep_has_a_sortable_table_and_overlaid_curves(page):
    for name, lr in (("x", 0.003), ("y", 0.03), ("z", 1e-4)):
        fit("output_dir=runs", f"run_name={name}", f"lr={lr}")
    page.open("runs")
    assert [title.text for title in page.all("#charts h2")] == [
        "loss/train",
        ACCURACY,
        "metrics/eval/CrossEntropy",
        "lr",
    ]
    assert page.rows("#runs")[0][1:6] == ["run", "status", "eval/Accuracy", "constant guess", "optimizer.lr"]
    for order in ("zxy", "yxz"):
        page.all("button[title='optimizer.lr']")[0].click()
        assert "".join(row[1] for row in page.rows("#runs tbody")) == order

    shown = {name: (step, float(value)) for name, step, value in page.hover(ACCURACY, 1)}
    assert shown == {
        f"● {name}": ("step 30", pytest.approx(column(f"runs/{name}", ACCURACY)[-1], rel=1e-4)) for name in "xyz"
    }
    page.all("[aria-label='Show y']")[0].click()
    assert sorted(row[0] for row in page.hover(ACCURACY, 1)) == ["● x", "● z"]

    before = page.rows(".confusion")
    Select(page.all("select")[0]).select_by_visible_text("z")
    assert page.rows(".confusion") != before


def test_the_best_run_is_marked_beside_the_constant_guess_and_plotted_against_each_key(page):
    results = {
        name: fit("output_dir=runs", f"run_name={name}", f"optimizer={{{optimizer}: {{lr: {lr}}}}}").result
        for name, optimizer, lr in (("x", "sgd", 1e-4), ("y", "adamw", 0.01), ("z", "adamw", 1e-3))
    }
    page.open("runs")
    [[_, name, _, score, guess, *_]] = page.rows("#runs tbody")[:1]
    assert page.all("#runs .best") == page.all("#runs tbody tr")[:1]
    expected = results["y"]["best_metrics"][ACCURACY], results["y"]["metrics"]["baseline/eval/Accuracy"]
    assert (name, float(score), float(guess)) == pytest.approx(("y", *expected), rel=1e-4)

    def places(key):
        dots = page.all(f"svg[aria-label='eval/Accuracy against {key}'] circle")
        return {
            dot.get_attribute("textContent")[0]: [float(dot.get_attribute(f"c{axis}")) for axis in "xy"] for dot in dots
        }

    by_rate, by_name = places("optimizer.lr"), places("optimizer")
    assert by_rate["z"][0] == pytest.approx((by_rate["x"][0] + by_rate["y"][0]) / 2)
    assert by_rate["y"][1] < by_rate["z"][1] < by_rate["x"][1]
    assert by_name["y"][0] == by_name["z"][0] < by_name["x"][0]


def test_the_confusion_matrix_stays_that_of_the_best_checkpoint_across_a_resume():
    fit("--pause-at=2ep", code=75)
    result = fit("--resume", "lr=5").result
    stored = json.loads(Path("a/confusion.json").read_text())
    right = sum(count for truth, guess, count in stored["counts"]["eval"] if truth == guess)
    assert stored["batch"] == 20
    assert right / result["metrics"]["metrics/eval/samples"] == pytest.approx(result["best_metrics"][ACCURACY])
    assert result["metrics"][ACCURACY] < result["best_metrics"][ACCURACY]


def test_smoothing_draws_the_mean_of_a_noisy_loss(page):
    write_run("r", steps_of([0, 1] * 100))
    page.open("r")
    page.browser.execute_script("arguments[0].value = 0.95; arguments[0].oninput()", page.all("[type=range]")[0])
    assert page.height_of_curve("loss/train", 0.9) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("layout", [[], ["-n", 2]])
def test_the_precision_recall_curve_is_scikit_learns_for_the_rarer_class(page, layout):
    random = np.random.default_rng(0)
    is_rare = random.random(400) < 0.2
    write_columns(x=is_rare + random.normal(size=400), y=np.where(is_rare, "a", "b"))
    fit_on(table("y"), *layout)
    stored = json.loads(Path("a/plots.json").read_text())["precision_recall"]["eval"]
    precision, recall, _ = precision_recall_curve(is_rare, probabilities("t.csv", checkpoint="a")[:, 0])
    exact = np.stack([recall, precision], 1)
    assert stored["positive_class"] == "a"
    assert len(stored["points"]) > 30
    assert stored["points"][-1][0] == 1
    assert max(np.abs(exact - point).sum(1).min() for point in stored["points"]) < 1e-9
    page.open("a")
    assert page.all(".precision-recall .curve")[0].size["width"] > 250


@pytest.mark.parametrize("more", ["", "target_transform: log"])
def test_predicted_against_true_counts_each_sample_in_the_targets_own_units(page, more):
    random = np.random.default_rng(0)
    inputs = random.normal(size=300)
    truths = 5000 + 300 * (inputs + random.normal(size=300))
    write_columns(x=inputs, y=truths)
    fit_on(table("y", more=more))
    stored = json.loads(Path("a/plots.json").read_text())["predicted_against_true"]["eval"]
    guesses = [float(row["prediction"]) for row in predictions("t.csv", checkpoint="a")]
    span = [truths.min(), truths.max()]
    assert [stored["low"], stored["high"]] == pytest.approx(span)
    expected, *_ = np.histogram2d(truths, guesses, stored["bins"], [span, span])
    assert stored["counts"] == [[row, place, expected[row, place]] for row, place in np.argwhere(expected)]
    page.open("a")
    assert len(page.all(".regression rect")) == len(stored["counts"])

    Path("a/plots.json").write_text(json.dumps({"batch": 1, "predicted_against_true": {"eval": stored | {"bins": 2}}}))
    assert 'plots.json: predicted_against_true: "eval" is not' in page.open("a").err


def test_watch_waits_for_runs_and_the_open_page_follows_them(page):
    watcher = start("report", "runs", "-o", "page.html", "--watch")
    write_run("runs/first", steps_of([1, 2]))
    wait_until(Path("page.html").exists)
    page.browser.get(Path("page.html").resolve().as_uri())
    page.all("[aria-label='Show first']")[0].click()
    write_run("runs/second", steps_of([1, 2]))
    wait_until(lambda: len(page.rows("#runs tbody")) == 2)
    assert [box.is_selected() for box in page.all("#runs tbody input")] == [False, True]
    watcher.send_signal(signal.SIGINT)
    finish(watcher, 0)
    assert '"reloads":false' in Path("page.html").read_text()
    page.browser.get("about:blank")


def test_runs_with_other_batch_sizes_can_be_laid_side_by_side_by_epoch(page):
    for size in (144, 36):
        fit("output_dir=runs", f"run_name=long_shared_start_{size}", f"train_batch_size={size}", "max_duration=4ep")
    page.open("runs")
    assert sorted(row[:2] for row in page.hover(ACCURACY, 0.55)) == [["● 144", "step 40"], ["● 36", "step 80"]]
    page.all("#by-epoch")[0].click()
    assert sorted(row[:2] for row in page.hover(ACCURACY, 0.55)) == [["● 144", "step 20"], ["● 36", "step 80"]]


def test_the_log_scale_makes_a_line_of_an_exponential(page):
    write_run("r", steps_of(10 ** (-step / 25) for step in range(100)))
    page.open("r")
    wait_until(lambda: page.height_of_curve("loss/train", 0.5) is not None)
    assert page.height_of_curve("loss/train", 0.5) < 0.1
    page.all("#charts input")[0].click()
    for share in (0.25, 0.5, 0.75):
        assert page.height_of_curve("loss/train", share) == pytest.approx(1 - share, abs=0.05)


@pytest.mark.parametrize("layout", [[], ["-n", 2], ["-n", 2, PIPELINE]])
def test_the_confusion_matrix_is_scikit_learns_and_names_stay_text(page, layout):
    names = ["</script><img src=x onerror=alert(1)>", "<!--", "b&amp;é"]
    random = np.random.default_rng(0)
    labels = random.integers(0, 3, 101)
    Path("t.csv").write_text("x,y\n" + "".join(f"{label + random.normal()},{names[label]}\n" for label in labels))
    fit_on("{table: {path: t.csv, target: y}}", "run_name=<b>a", *layout)
    guesses = [row["prediction"] for row in predictions("t.csv", checkpoint="<b>a")]
    page.open("<b>a")
    (_, *heads), *rows = page.rows(".confusion")
    assert heads == [row[0] for row in rows] == sorted(names)
    expected = confusion_matrix([names[label] for label in labels], guesses, labels=heads)
    assert [[int(cell or 0) for cell in row[1:]] for row in rows] == expected.tolist()
    scores = precision_recall_fscore_support([names[label] for label in labels], guesses, labels=heads, zero_division=0)
    shown = [[float(cell.rstrip("%") or 0) for cell in row[1:]] for row in page.rows(".classes tbody")]
    assert shown == pytest.approx(np.transpose(scores) * [100, 100, 100, 1], abs=0.051)
    assert page.rows("#runs tbody")[0][1] == "<b>a"
    assert page.browser.title.startswith("<b>a")
    assert not page.all("img, b")


def test_a_million_steps_make_a_small_page_that_keeps_a_spike(page):
    losses = np.full(10**6, 0.5)
    losses[123_456] = 77
    write_run("r", steps_of(losses.tolist()))
    page.open("r")
    assert Path("page.html").stat().st_size < 5e6
    assert page.hover("loss/train", 1) == [["● r", "step 1,000,000", "0.5", "(0.5 to 0.5)"]]
    [(_, curve), _] = page.browser.execute_script("return JSON.parse(data.textContent).runs[0].curves")
    assert curve["step"][curve["high"].index(77)] == pytest.approx(123_456, abs=4000)


def test_a_hundred_runs_with_many_metrics_and_classes_make_a_small_page(page):
    random = np.random.default_rng(0)
    keys = ["loss/train", *(f"layer_grad_l2_norm/{layer}" for layer in range(50))]
    lines = [
        json.dumps({"epoch": 0, "batch": step} | dict(zip(keys, -1e-7 * random.random(51), strict=True))) + "\n"
        for step in range(300)
    ]
    write_run("runs/0", lines)
    cells = [[truth, guess, 1000] for truth in range(200) for guess in range(50)]
    stored = {"batch": 299, "classes": [f"{label}{'x' * 100}" for label in range(200)], "counts": {"eval": cells}}
    Path("runs/0/confusion.json").write_text(json.dumps(stored))
    for run in range(1, 100):
        shutil.copytree("runs/0", f"runs/{run}")
    page.open("runs")
    assert Path("page.html").stat().st_size < 5e6
    assert len(page.rows("#runs tbody")) == 100
    assert "Further metrics" in page.all("body > p")[0].text
    heads, first, *_ = page.rows(".confusion")
    assert (heads[-1], sum(int(cell.replace(",", "")) for cell in first[1:])) == ("(others)", 50 * 1000)


def test_damaged_and_unfinished_runs_are_shown_as_far_as_they_go(page):
    fit("output_dir=runs", "optimizer={sgd: {lr: 1e30}}", code=4)
    first, second, *_ = steps_of([3, "null"])
    write_run("runs/edited", ["\ufeff" + first.replace("\n", "\r\n"), "nonsense\n\n", second, '{"epoch": 0, "ba'])
    Path("runs/edited/confusion.json").write_text('{"classes": ["a"], "batch": 1, "counts": {"eval": [[0, 5, 1]]}}')
    write_run("runs/empty", [])
    err = page.open("runs").err
    assert "metrics.jsonl:2: " in err
    assert "confusion.json: counts: " in err
    assert [row[1:3] for row in page.rows("#runs tbody")] == [
        ["a", "diverged"],
        ["edited", "killed"],
        ["empty", "killed"],
    ]
    assert ["● edited", "step 1", "3"] in page.hover("loss/train", 1)


def test_each_line_that_is_left_out_is_named_with_its_cause():
    good, *_ = steps_of([1])
    lines = [good, "\n", '{"batch": 2, "lr": NaN}\n', "[1]\n", '{"lr": 1}\n', "x" * 2**25 + good, good, good[:9]]
    write_run("runs/few", lines)
    write_run("runs/many", ["x\n"] * 12 + [good.strip()])
    Path("runs/many/confusion.json").symlink_to("gone")
    err = trainctl("report", "runs").err
    assert re.findall(r"few/metrics.jsonl:(\d+): the line (.*), so it is left out", err) == [
        ("3", "is not valid JSON"),
        ("4", "is not a JSON object"),
        ("5", 'has no count of steps under "batch"'),
        ("6", "is longer than 16 MiB"),
        ("8", "is the last, and is cut short or damaged"),
    ]
    assert re.findall(r"many/metrics.jsonl:(\d+)", err) == list("12345")
    assert "many/metrics.jsonl: leaving out 7 more lines" in err
    assert "many/confusion.json: " in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: is not valid JSON"),
        ('{"batch": 1,\n"classes": [a],\n"counts": {}}', ":2: is not valid JSON"),
        ("[]", ": is not a JSON object"),
        ('{"batch": 1, "classes": [1], "counts": {}}', ": classes: is not a list of names"),
        ('{"classes": ["a"], "counts": {}}', ": batch: is not"),
        ('{"batch": 1, "classes": ["a"], "counts": []}', ": counts: is not"),
        ('{"batch": 1, "classes": ["a"], "counts": {"eval": [[0, 0, -1]]}}', ': counts: "eval" is not a list of'),
    ],
)
def test_a_confusion_matrix_that_is_left_out_is_named_with_its_cause(text, message):
    write_run("r", steps_of([1]))
    Path("r/confusion.json").write_text(text)
    assert f"r/confusion.json{message}" in trainctl("report", "r").err


def test_plots_past_their_limit_are_left_out_unread():
    write_run("r", steps_of([1]))
    with open("r/plots.json", "wb") as file:
        file.truncate(2**26 + 1)
    assert "r/plots.json: a run's diagnostics may have at most 64 MiB" in trainctl("report", "r").err


def test_report_refuses_a_folder_without_runs_and_spares_other_files():
    assert "holds no runs" in trainctl("report", ".", code=3).err
    fit()
    assert "is no page" in trainctl("report", "a", "-o", "a/metrics.jsonl", code=2).err
    trainctl("report", "a")
    assert Path("a/report.html").read_text().startswith("<!doctype html>")
