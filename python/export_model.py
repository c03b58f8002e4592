#!/usr/bin/env python3
"""Makes the file that trainctl's `exported` model trains, from any nn.Module. It needs only PyTorch, 2.9 or later.

    python export_model.py torchvision.models:resnet18 num_classes=10 --input 3,224,224 -o model.pt2
    python export_model.py my_model.py:Tagger --input 128:int64 --input 128:bool -o model.pt2

Or from Python: export_model(model, (example_batch,), "model.pt2")
"""

import argparse
import ast
import copy
import importlib
import os
import runpy
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction
from torch.export.pt2_archive._package import package_pt2
from torch.utils._pytree import tree_leaves


def untraced_parts(model: nn.Module, inputs: Sequence[Tensor]) -> set[str]:
    """What training does in Python and no graph holds. One pass on copies of the model's tensors shows it."""
    parts = {f"the gradient hook of {name}" for name, one in model.named_parameters() if one._backward_hooks}
    for name, module in model.named_modules():
        if module._backward_hooks or module._backward_pre_hooks:
            parts.add(f"the backward hook of {name or 'the model'}")

    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    storages = {name: buffer.untyped_storage() for name, buffer in buffers.items()}
    weights = {name: weight.clone() for name, weight in model.named_parameters()}
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        outputs = torch.func.functional_call(model, weights | buffers, tuple(tensor.clone() for tensor in inputs))
    parts |= {
        f"the assignment to {name}.data" for name, one in buffers.items() if one.untyped_storage() is not storages[name]
    }

    waiting = [output.grad_fn for output in tree_leaves(outputs) if isinstance(output, Tensor)]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        waiting += [following for following, _ in node.next_functions]
        if isinstance(node, BackwardCFunction):
            parts.add(f"the custom {node.name()}")
    return parts


def export_model(model: nn.Module, example_inputs: Tensor | Sequence[Tensor], path: str | os.PathLike[str]) -> None:
    """Writes the model's weights, and its graphs in training and in evaluation mode, for batches of any size.

    `example_inputs` is one batch. If `forward` returns its own loss, the targets come last in it.
    """
    examples = [example_inputs] if isinstance(example_inputs, Tensor) else example_inputs
    # The tracer takes a length of 1 for fixed, and one that equals another dimension's for related to it.
    inputs = tuple(tensor.cpu()[torch.arange(7) % len(tensor)] for tensor in examples)
    shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for tensor in inputs:
        shapes[tensor] = {0: torch.export.Dim.DYNAMIC}

    if any(not tensor.is_cpu for tensor in [*model.parameters(), *model.buffers()]):
        model = copy.deepcopy(model).cpu()
    modes = {module: module.training for module in model.modules()}
    # The fused path of attention in evaluation mode cannot be traced.
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        programs = {
            name: torch.export.export(model.train(name == "train"), inputs, dynamic_shapes=shapes)
            for name in ("train", "eval")
        }
        if parts := untraced_parts(model.train(), inputs):
            warnings.warn(
                f"the graph holds only forward's operators, so trainctl trains without {', '.join(sorted(parts))}",
                stacklevel=2,
            )
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
        for module, mode in modes.items():
            module.training = mode
    for program in programs.values():
        program.example_inputs = None  # They are the user's data.

    target = Path(path)
    fragment = target.with_name(f".{target.name}.{os.getpid()}.pt2")
    try:
        with fragment.open("wb") as file:
            package_pt2(file, exported_programs=programs)
        fragment.replace(target)
    finally:
        fragment.unlink(missing_ok=True)


def example_batch(text: str) -> Tensor:
    lengths, _, name = text.partition(":")
    dtype = getattr(torch, name or "float32", None)
    if not isinstance(dtype, torch.dtype) or not all(part.strip().isdigit() for part in lengths.split(",") if part):
        raise argparse.ArgumentTypeError(f"{text} is not a sample's shape; write it like 3,224,224 or 128:int64")
    return torch.zeros(2, *(int(part) for part in lengths.split(",") if part), dtype=dtype)


def keyword(text: str) -> tuple[str, object]:
    name, is_split, value = text.partition("=")
    if not is_split:
        raise argparse.ArgumentTypeError(f"{text} is not an argument; write it like num_classes=10")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def build_model(source: str, arguments: dict[str, object]) -> nn.Module:
    place, _, name = source.rpartition(":")
    if not place or (place.endswith(".py") and not Path(place).is_file()):
        sys.exit(f"{source}: names no file or module; write it like my_model.py:Net or torchvision.models:resnet18")
    sys.path.insert(0, str(Path(place).resolve().parent if place.endswith(".py") else Path.cwd()))
    members = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    if name not in members:
        sys.exit(f"{place}: has no {name}; name a class or function that gives an nn.Module")
    model = members[name] if isinstance(members[name], nn.Module) else members[name](**arguments)
    if not isinstance(model, nn.Module):
        sys.exit(f"{source}: gives a {type(model).__name__}; name a class or function that gives an nn.Module")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="MODULE:NAME or FILE.py:NAME, of a class or function that gives the model")
    parser.add_argument("arguments", nargs="*", type=keyword, help="its keyword arguments, as NAME=VALUE")
    parser.add_argument(
        "--input",
        action="append",
        type=example_batch,
        required=True,
        metavar="SHAPE[:TYPE]",
        help="one sample of an input, once for each; :int64 alone is a class label",
    )
    parser.add_argument("--seed", type=int, default=0, help="decides the initial weights")
    parser.add_argument("-o", "--output", type=Path, default=Path("model.pt2"))
    options = parser.parse_intermixed_args()
    torch.manual_seed(options.seed)
    export_model(build_model(options.model, dict(options.arguments)), options.input, options.output)
    print(f"wrote {options.output}", file=sys.stderr)


if __name__ == "__main__":
    main()
