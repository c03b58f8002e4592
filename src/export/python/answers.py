"""From the network's output to the columns of `trainctl predict`."""

import functools
import math
import re
from typing import Any

import torch
from export_folder import stored
from own_network import load_network
from table_inputs import Preprocessing, as_list, read_samples
from torch import Tensor, nn


class Head:
    """Reads the scores for one target. `settings` is an entry of heads.json, and `data` what the target is."""

    def __init__(self, settings: dict[str, Any], data: dict[str, Any]) -> None:
        self.suffix = f"_{settings['name']}" if "name" in settings else ""
        self.output: int = settings.get("output", 0)
        first = settings.get("first")
        self.part = slice(None) if first is None else slice(first, first + math.prod(settings["shape"]))
        self.labels: list[str] = settings.get("labels") or []
        self.threshold = settings.get("threshold") or {}
        self.quantiles = settings.get("quantiles")
        self.has_sigmoid = settings.get("activation") == "sigmoid"
        self.has_classes = data["num_classes"] > 0
        self.target = data.get("target", {})

    def values_of(self, outputs: list[Tensor], count: int) -> Tensor:
        """Probabilities, or numbers in the target's own units."""
        scores = outputs[self.output].reshape(count, -1)[:, self.part]
        if self.has_classes:
            # A lone score is that of the second of two classes.
            return (nn.functional.pad(scores, (1, 0)) if scores.shape[1] == 1 else scores).softmax(1)
        if self.labels:
            return scores.sigmoid()
        if self.has_sigmoid:
            return scores.sigmoid().double()
        if self.quantiles:
            scores = scores.sort(1).values
        scale, mean = (torch.tensor(self.target[key], dtype=torch.float64) for key in ("std", "mean"))
        values = scores.double() * scale + mean
        if "transform" not in self.target:
            return values
        return values.exp() - (1 if self.target["transform"] == "log1p" else 0)

    def answer_of(self, values: list[float], with_probabilities: bool) -> dict[str, Any]:
        prediction = "prediction" + self.suffix
        if self.quantiles:
            by_level = dict(zip(self.quantiles, values, strict=True))
            return {prediction: by_level[0.5]} | {f"quantile{self.suffix}_{at}": by_level[at] for at in by_level}
        if not self.labels:
            return {f"{prediction}_{at}" if len(values) > 1 else prediction: value for at, value in enumerate(values)}

        by_label = list(zip(self.labels, values, strict=True))  # A pretrained head may have a name twice.
        answer: dict[str, Any]
        if self.has_classes:
            label, confidence = by_label[self.chosen_class(values)]
            answer = {prediction: typed_label(label), "confidence" + self.suffix: confidence}
        else:
            threshold = self.threshold["threshold"]
            answer = {prediction: [typed_label(label) for label, value in by_label if value > threshold]}
        if with_probabilities:
            answer |= {f"probability{self.suffix}_{label}": value for label, value in by_label}
        return answer

    def chosen_class(self, values: list[float]) -> int:
        if not self.threshold:
            return values.index(max(values))
        positive = self.labels.index(self.threshold["positive_class"])
        return positive if values[positive] > self.threshold["threshold"] else 1 - positive


def typed_label(label: str) -> str | int:
    """As in JSON Lines, a label such as 3 is a number, and one such as 03 is text."""
    return int(label) if re.fullmatch("0|-?[1-9][0-9]{0,14}", label) else label


def stored_heads() -> list[Head]:
    data = stored("preprocessing.json")
    if stored("heads.json") is None:
        return [Head({key: stored(f"{key}.json") for key in ("labels", "threshold", "quantiles", "activation")}, data)]
    targets = {part["target"]["name"]: part for part in data.get("targets", [data]) if "target" in part}
    return [Head(head, targets.get(head["target"], data)) for head in stored("heads.json")]


class Predictor(nn.Module):
    """From what `read_samples` gives to each head's values."""

    def __init__(self) -> None:
        super().__init__()
        self.preprocessing = Preprocessing()
        self.network = load_network()
        self.heads = stored_heads()

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        output = self.network(*self.preprocessing(*inputs))
        outputs = output if isinstance(output, list) else [output]
        return [head.values_of(outputs, inputs[0].shape[0]) for head in self.heads]


@functools.cache
def predictor() -> Predictor:
    return Predictor().eval()


def predict(samples: Any, probabilities: bool = False, batch_size: int = 64) -> list[dict[str, Any]]:
    """For each raw sample, the columns that `trainctl predict` writes. README.md has an example."""
    heads = predictor().heads
    if probabilities and not any(head.labels for head in heads):
        raise ValueError("probabilities: the model predicts numbers, not classes; leave it out")
    if batch_size < 1:
        raise ValueError("batch_size: is less than 1; raise it")
    samples = as_list(samples)
    answers: list[dict[str, Any]] = [{} for _ in samples]
    for first in range(0, len(samples), batch_size):
        with torch.no_grad():
            outputs = predictor()(*read_samples(samples[first : first + batch_size]).values())
        for head, output in zip(heads, outputs, strict=True):
            for place, values in enumerate(output.tolist(), first):
                answers[place] |= head.answer_of(values, probabilities)
    return answers
