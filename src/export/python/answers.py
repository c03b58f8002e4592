"""From the network's output to the columns of `trainctl predict`."""

import functools
import re
from typing import Any

import torch
from export_folder import stored
from own_network import load_network
from table_inputs import Preprocessing, as_list, read_samples
from torch import Tensor, nn


class Predictor(nn.Module):
    """From what `read_samples` gives to probabilities, or to numbers in the target's own units."""

    def __init__(self) -> None:
        super().__init__()
        settings = stored("preprocessing.json")
        self.preprocessing = Preprocessing()
        self.network = load_network()
        self.target = settings.get("target", {})
        self.has_classes = settings["num_classes"] > 0
        self.has_labels = stored("labels.json") is not None
        self.has_quantiles = stored("quantiles.json") is not None

    def forward(self, *inputs: Tensor) -> Tensor:
        output: Tensor = self.network(*self.preprocessing(*inputs)).flatten(1)
        if self.has_classes:
            # A lone score is that of the second of two classes.
            return (nn.functional.pad(output, (1, 0)) if output.shape[1] == 1 else output).softmax(1)
        if self.has_labels:
            return output.sigmoid()
        if self.has_quantiles:
            output = output.sort(1).values
        scale, mean = (torch.tensor(self.target[key], dtype=torch.float64) for key in ("std", "mean"))
        values = output.double() * scale + mean
        if "transform" not in self.target:
            return values
        return values.exp() - (1 if self.target["transform"] == "log1p" else 0)


@functools.cache
def predictor() -> Predictor:
    return Predictor().eval()


def label_at(place: int) -> str | int:
    """As in JSON Lines, a label such as 3 is a number, and one such as 03 is text."""
    label: str = stored("labels.json")[place]
    return int(label) if re.fullmatch("0|-?[1-9][0-9]{0,14}", label) else label


def answer_of(values: list[float], with_probabilities: bool) -> dict[str, Any]:
    labels, threshold, quantiles = (stored(f"{name}.json") for name in ("labels", "threshold", "quantiles"))
    if quantiles:
        by_name = {f"quantile_{quantile}": value for quantile, value in zip(quantiles, values, strict=True)}
        return {"prediction": by_name["quantile_0.5"], **by_name}
    if labels is None:
        return {f"prediction_{place}" if len(values) > 1 else "prediction": value for place, value in enumerate(values)}

    answer: dict[str, Any] = {}
    if predictor().has_classes:
        best = values.index(max(values))
        if threshold:
            positive = labels.index(threshold["positive_class"])
            best = positive if values[positive] > threshold["threshold"] else 1 - positive
        answer = {"prediction": label_at(best), "confidence": values[best]}
    else:
        answer = {"prediction": [label_at(at) for at, value in enumerate(values) if value > threshold["threshold"]]}
    if with_probabilities:
        answer |= {f"probability_{label}": value for label, value in zip(labels, values, strict=True)}
    return answer


def predict(samples: Any, probabilities: bool = False, batch_size: int = 64) -> list[dict[str, Any]]:
    """For each raw sample, the columns that `trainctl predict` writes. README.md has an example."""
    if probabilities and stored("labels.json") is None:
        raise ValueError("probabilities: the model predicts numbers, not classes; leave it out")
    if batch_size < 1:
        raise ValueError("batch_size: is less than 1; raise it")
    samples = as_list(samples)
    answers = []
    for first in range(0, len(samples), batch_size):
        with torch.no_grad():
            outputs = predictor()(*read_samples(samples[first : first + batch_size]).values())
        answers += [answer_of(values, probabilities) for values in outputs.tolist()]
    return answers
