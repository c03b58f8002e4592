"""Runs the graph that `torch.export` made of the user's module."""

import functools
import math
import operator
from typing import Any

import torch
from export_folder import export_folder, stored
from torch import Tensor, nn


def value_of(written: Any, edges: dict[str, Any]) -> Any:
    """An argument as graph.json has it."""
    match written:
        case list():
            return [value_of(item, edges) for item in written]
        case {"edge": name}:
            return edges[name]
        case {"torch": name}:
            return getattr(torch, name)
        case {"float": text}:
            return float(text)
        case {"device": name}:
            return torch.device(name)
    return written


def edges_in(written: Any) -> list[str]:
    if isinstance(written, list):
        return [name for item in written for name in edges_in(item)]
    return [written["edge"]] if isinstance(written, dict) and "edge" in written else []


def store_results(written: Any, result: Any, edges: dict[str, Any]) -> None:
    if isinstance(written, dict):
        edges[written["edge"]] = result
    elif isinstance(written, list) and written:
        for item, part in zip(written, result, strict=True):
            store_results(item, part, edges)


def call_operator(name: str, arguments: dict[str, Any]) -> Any:
    """One of PyTorch's tensor operators, or Python's arithmetic on sizes."""
    root, *path = name.split(".")
    function: Any = functools.reduce(getattr, path, {"torch": torch, "math": math, "_operator": operator}[root])
    return function(**arguments) if name.startswith("torch.ops.") else function(*arguments.values())


def converted(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Integers that a narrower type cannot hold would wrap around."""
    result = values.to(dtype)
    is_narrowed = dtype in (torch.uint8, torch.int8, torch.int16, torch.int32)
    if is_narrowed and not torch.compiler.is_compiling() and not torch.equal(result.to(values.dtype), values):
        raise ValueError(f"an input holds integers beyond {dtype}, which the model takes; correct them")
    return result


class TracedNetwork(nn.Module):
    def __init__(self) -> None:
        from safetensors.torch import load_file

        super().__init__()
        graph = stored("graph.json")
        tensors = load_file(export_folder() / "model.safetensors") | load_file(
            export_folder() / "constants.safetensors"
        )
        for place, entry in enumerate(graph["tensors"]):
            self.register_buffer(f"tensor{place}", tensors[entry["name"]].to(value_of(entry["dtype"], {})))

        # So that a result's memory is freed after the last node that reads it.
        nodes = enumerate(graph["nodes"])
        last_reader = {edge: at for at, node in nodes for edge in edges_in(list(node["arguments"].values()))}
        self.freed: list[list[str]] = [[] for _ in graph["nodes"]]
        for edge, at in last_reader.items():
            if edge not in graph["outputs"]:
                self.freed[at].append(edge)

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        graph = stored("graph.json")
        edges = {entry["edge"]: getattr(self, f"tensor{place}") for place, entry in enumerate(graph["tensors"])}
        count, given = inputs[0].shape[0], iter(inputs)
        for entry in graph["inputs"]:
            shape = count, *entry["shape"]
            values = torch.full(shape, entry["fill"]) if "fill" in entry else next(given).reshape(shape)
            edges[entry["edge"]] = converted(values, value_of(entry["dtype"], {})).contiguous()
        for node, freed in zip(graph["nodes"], self.freed, strict=True):
            arguments = {name: value_of(written, edges) for name, written in node["arguments"].items()}
            store_results(node["results"], call_operator(node["operator"], arguments), edges)
            for edge in freed:
                del edges[edge]
        return [edges[edge] for edge in graph["outputs"]]


def load_network() -> nn.Module:
    return TracedNetwork()
