"""Modules that the tests export from PyTorch, and data for them."""

import csv
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

from language import sentences
from support import predictions

EXPORTED = "model={exported: {path: m.pt2}}"
UNTRAINED = "optimizer={sgd: {lr: 0}}", "max_duration=1ba"


class Net(nn.Module):
    """Two heads over one body, and a function that makes the outputs of them."""

    def __init__(self, outputs, width=3):
        super().__init__()
        self.body, self.head, self.second = nn.Linear(5, 6), nn.Linear(6, width), nn.Linear(6, 2)
        self.outputs = outputs

    def forward(self, x):
        return self.outputs(self, self.body(x).tanh())


def samples(classes=3):
    return [torch.randn(80, 5)], torch.arange(80) % classes


def values(*arguments):
    rows = predictions(*arguments)
    return np.array([[float(value) for key, value in row.items() if key.startswith("prediction")] for row in rows])


def drop_record():
    """Leaves the file as torch.export alone writes it."""
    with zipfile.ZipFile("m.pt2") as archive:
        members = {name: archive.read(name) for name in archive.namelist() if not name.endswith("trainctl.json")}
    with zipfile.ZipFile("m.pt2", "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)


def write_csv(header, rows):
    with Path("t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def labelled_texts():
    texts = sentences(16)
    write_csv(["text", "label"], [[text, ["good", "bad"][number % 2]] for number, text in enumerate(texts)])
    return texts, "{table: {path: t.csv, target: label, text: text, seq_len: 40}}"


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 32)
        layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(32, 4)

    def forward(self, tokens, padding):
        return self.head(self.encoder(self.embed(tokens), src_key_padding_mask=padding)[:, 0])


class Stateful(nn.Module):
    """Buffers, constants, a frozen parameter, arithmetic on sizes, and changes in place through views."""

    def __init__(self):
        super().__init__()
        self.first, self.head = nn.Linear(6, 8), nn.Linear(8, 4)
        self.frozen = nn.Parameter(torch.randn(8), requires_grad=False)
        self.constant = torch.randn(8)
        self.register_buffer("average", torch.zeros(8))
        self.register_buffer("calls", torch.zeros(()), persistent=False)
        self.register_buffer("limit", torch.full((8,), -torch.inf))

    def forward(self, x):
        hidden = self.first(x) * self.constant + self.frozen + torch.tensor([0.5, 1.0]).repeat(4)
        if self.training:
            with torch.no_grad():
                self.average.lerp_(hidden.mean(0), 0.1)
                self.calls += 1
        hidden = torch.maximum(hidden - self.average, self.limit).clone()
        hidden[:, :2] *= 1 + self.calls / 10
        return self.head(hidden.view(2 * x.shape[0], 4).relu_().view(-1, 8))
