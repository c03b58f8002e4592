"""The untouched draft for a table, through `init`, `fit` and `predict`, beside scikit-learn's defaults.

    TEST_DATA_DIR=... tools/python tools/bench/table_scores.py [NAME...]
    tools/python tools/bench/table_scores.py --table TRAIN TEST TARGET METRIC

The first form takes the tables in TEST_DATA_DIR/data/tables. Scores are means of three seeds, and the draft's
seconds are those of all three commands. scikit-learn gets the whole training file, and the parts of each date.
"""

import argparse
import os
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from measuring import run

TABLES = {
    "telco": ("Churn", "AUROC"),
    "adult": ("income", "AUROC"),
    "mammography": ("label", "AveragePrecision"),
    "housing": ("median_house_value", "RMSE"),
    "bikes": ("cnt", "R2"),
}
SEEDS = 1, 2, 3
MOST_CATEGORIES = 254  # For HistGradientBoosting.


@dataclass
class Table:
    train: Path
    test: Path
    target: str
    metric: str

    @property
    def has_classes(self) -> bool:
        return self.metric not in ("RMSE", "R2")

    def score(self, predicted: Any) -> float:
        """Of values, or of probabilities with the classes in sorted order."""
        wanted = read(self.test)[self.target]
        if not self.has_classes:
            formula = metrics.r2_score if self.metric == "R2" else metrics.root_mean_squared_error
            return float(formula(wanted, predicted))
        labels = np.unique(wanted, return_inverse=True)[1]
        if self.metric == "Accuracy":
            return float(np.mean(predicted.argmax(1) == labels))
        rarer = np.bincount(labels).argmin()
        formula = metrics.roc_auc_score if self.metric == "AUROC" else metrics.average_precision_score
        return float(formula(labels == rarer, predicted[:, rarer]))


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, skipinitialspace=True)


def inputs_of(path: Path, target: str) -> pd.DataFrame:
    inputs = read(path).drop(columns=target)
    for name in inputs.select_dtypes(exclude="number"):
        if inputs[name].astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
            dates = pd.to_datetime(inputs[name])
            inputs[name] = (dates - pd.Timestamp(0)).dt.total_seconds()
            for part in ("weekday", "hour", "month"):
                inputs[f"{name}/{part}"] = getattr(dates.dt, part)
    return inputs


def peer_scores(table: Table, seed: int) -> list[float]:
    """Of boosted trees and a linear model. A date's parts are numbers to the first, and one-hot to the second."""
    train, test = inputs_of(table.train, table.target), inputs_of(table.test, table.target)
    words = [name for name in train.select_dtypes(exclude="number") if not train[name].is_unique]
    numbers = [*train.select_dtypes("number")]
    parts = [name for name in numbers if name.endswith(("/weekday", "/hour", "/month"))]
    ordinal = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=MOST_CATEGORIES)
    boosting = HistGradientBoostingClassifier if table.has_classes else HistGradientBoostingRegressor
    trees = make_pipeline(
        make_column_transformer((ordinal, words), ("passthrough", numbers)),
        boosting(categorical_features=[*range(len(words))] or None, random_state=seed),
    )
    linear = make_pipeline(
        make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), words + parts),
            (make_pipeline(SimpleImputer(), StandardScaler()), [name for name in numbers if name not in parts]),
        ),
        LogisticRegression(max_iter=1000) if table.has_classes else Ridge(),
    )
    fitted = (model.fit(train, read(table.train)[table.target]) for model in (trees, linear))
    return [table.score(model.predict_proba(test) if table.has_classes else model.predict(test)) for model in fitted]


def draft_score(table: Table, seed: int) -> tuple[float, float]:
    """With its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        recipe, output = Path(folder, "draft.yaml"), Path(folder, "predicted.csv")
        costs = [
            run("init", table.train, "--target", table.target, "-o", recipe),
            run("fit", recipe, f"seed={seed}", f"output_dir={folder}", "run_name=a"),
            run("predict", Path(folder, "a"), table.test, "-o", output, *["--probabilities"] * table.has_classes),
        ]
        rows = pd.read_csv(output)
    predicted = rows.filter(regex="^probability").sort_index(axis=1) if table.has_classes else rows["prediction"]
    return table.score(predicted.to_numpy()), sum(cost.seconds for cost in costs)


def shown(score: float) -> str:
    return f"{score:,.0f}" if score >= 1000 else f"{score:#.4g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*TABLES])
    parser.add_argument("--table", nargs=4, action="append", metavar=("TRAIN", "TEST", "TARGET", "METRIC"))
    arguments = parser.parse_args()
    if arguments.table:
        tables = [Table(Path(train), Path(test), target, metric) for train, test, target, metric in arguments.table]
    else:
        folder = Path(os.environ["TEST_DATA_DIR"], "data/tables")
        tables = [
            Table(folder / f"{name}_train.csv.gz", folder / f"{name}_test.csv.gz", *TABLES[name])
            for name in arguments.names
        ]
    print("| Table | Metric | Draft | Its seeds | HistGradientBoosting | Linear | Seconds |\n" + "|---" * 7 + "|")
    for table in tables:
        scores, seconds = zip(*(draft_score(table, seed) for seed in SEEDS), strict=True)
        cells = [table.train.name.split("_train")[0], table.metric, shown(statistics.mean(scores))]
        peers = np.mean([peer_scores(table, seed) for seed in SEEDS], axis=0)
        cells += [", ".join(map(shown, scores)), *map(shown, peers), f"{statistics.mean(seconds):.1f}"]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
