"""`trainctl report`, in headless Chromium."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from sklearn.metrics import confusion_matrix

from ranks import PIPELINE
from support import column, fit, fit_on, predictions, trainctl, wait_until

ACCURACY = "metrics/eval/Accuracy"


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, folder):
        ran = trainctl("report", folder, "-o", "page.html")
        self.browser.get_log("browser")
        self.browser.get(Path("page.html").resolve().as_uri())
        return ran

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def rows(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(r => [...r.cells].map(c => c.textContent))"
        return self.browser.execute_script(script, f"{selector} tr")

    def chart(self, metric):
        return self.all(f"canvas[aria-label='{metric} by step']")[0]

    def hover(self, metric, share):
        """The tip's rows, at that share of the way along the chart."""
        chart = self.chart(metric)
        ActionChains(self.browser, 0).move_to_element_with_offset(
            chart, int((share - 0.5) * (chart.size["width"] - 8)), 0
        ).perform()
        return self.rows("#tip")

    def height_of_curve(self, metric, share):
        """From 0 at the bottom of the chart to 1 at its top, of the first run. None where nothing is drawn."""
        script = """const [canvas, share] = arguments, x = Math.round(58 + share * (canvas.width - 72));
            const pixels = canvas.getContext("2d").getImageData(x, 0, 1, canvas.height).data;
            for (let y = 0; y < canvas.height; y++)
              if (pixels[4 * y + 3] > 60 && pixels[4 * y + 2] - pixels[4 * y] > 120)
                return 1 - (y - 8) / (canvas.height - 30);"""
        return self.browser.execute_script(script, self.chart(metric), share)


@pytest.fixture
def page(chromium):
    yield Page(chromium)
    assert [entry for entry in chromium.get_log("browser") if entry["level"] == "SEVERE"] == []
    assert chromium.execute_script("return performance.getEntriesByType('resource').length") == 0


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
    assert page.rows("#runs")[0][1:5] == ["run", "status", "optimizer.lr", "epoch"]
    for order in ("zxy", "yxz"):
        page.all("button[title='optimizer.lr']")[0].click()
        assert "".join(row[1] for row in page.rows("#runs tbody")) == order

    shown = {name: (step, float(value)) for name, step, value in page.hover(ACCURACY, 1)}
    assert shown == {
        f"● {name}": ("step 30", pytest.approx(column(f"runs/{name}", ACCURACY)[-1], rel=1e-4)) for name in "xyz"
    }
    page.all("[aria-label='Show y']")[0].click()
    assert sorted(row[0] for row in page.hover(ACCURACY, 1)) == ["● x", "● z"]

    before = page.rows("#matrices")
    Select(page.all("select")[0]).select_by_visible_text("z")
    assert page.rows("#matrices") != before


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
    guesses = [row["prediction"] for row in predictions("t.csv", checkpoint="<b>a/checkpoints/latest-rank0")]
    page.open("<b>a")
    (_, *heads), *rows = page.rows("#matrices")
    assert heads == [row[0] for row in rows] == sorted(names)
    expected = confusion_matrix([names[label] for label in labels], guesses, labels=heads)
    assert [[int(cell or 0) for cell in row[1:]] for row in rows] == expected.tolist()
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
    heads, first, *_ = page.rows("#matrices")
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


def test_report_refuses_a_folder_without_runs_and_spares_other_files():
    assert "holds no runs" in trainctl("report", ".", code=3).err
    fit()
    assert "is no page" in trainctl("report", "a", "-o", "a/metrics.jsonl", code=2).err
    trainctl("report", "a")
    assert Path("a/report.html").read_text().startswith("<!doctype html>")
