#!/usr/bin/env python3
"""Makes the file that trainctl's `exported` model trains, from any nn.Module. It needs only PyTorch, 2.9 or later.

    python export_model.py torchvision.models:resnet18 num_classes=10 --input 3,224,224 -o model.pt2
    python export_model.py my_model.py:Tagger --input 128:int64 --input attention_mask=128:bool -o model.pt2

Or from Python: export_model(model, (example_batch,), "model.pt2")
Where pip has installed trainctl, this file is also a module: python -m trainctl.export_model
"""

import argparse
import ast
import copy
import importlib
import inspect
import itertools
import json
import os
import pickle
import random
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction
from torch.export.pt2_archive._package import package_pt2
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten_with_path, tree_leaves, tree_unflatten

ROLES = ("data", "targets", "attention_mask", "token_type_ids")
USUAL_ROLES = {role: role for role in ROLES} | dict.fromkeys(("target", "labels", "label", "y"), "targets")
INTERPOLATIONS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}  # By Pillow's numbers.


class ExportError(ValueError):
    """The file would not stand for the model."""


class UnknownImages(ValueError):
    """trainctl cannot prepare images as they were for the model's weights."""


@dataclass
class Input:
    name: str
    example: Tensor
    is_keyword: bool
    role: str = "data"
    is_optional: bool = False


def is_from_transformers(module: nn.Module) -> bool:
    return any(base.__name__ == "PreTrainedModel" for base in type(module).__mro__)


def describe_inputs(
    model: nn.Module, positional: Sequence[Tensor], named: Mapping[str, Tensor], roles: Mapping[str, str]
) -> list[Input]:
    """In the order of forward's parameters."""
    parameters = inspect.signature(model.forward).parameters
    names = [name for name, one in parameters.items() if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    positional_names = [name for name in names if parameters[name].kind != inspect.Parameter.KEYWORD_ONLY]
    positional_names += [f"args_{number}" for number in range(len(positional))]
    inputs = [Input(name, example, False) for name, example in zip(positional_names, positional, strict=False)]
    keywords = [Input(name, example, True) for name, example in named.items()]

    # Left out, they would be left out of the graph too, and padded text needs them.
    examples = {one.name: one.example for one in inputs + keywords}
    if is_from_transformers(model) and "input_ids" in examples:
        defaults = {"attention_mask": torch.ones_like(examples["input_ids"])}
        if getattr(model.config, "type_vocab_size", 0) > 1:
            defaults["token_type_ids"] = torch.zeros_like(examples["input_ids"])
        for name, example in defaults.items():
            if name in names and name not in examples:
                keywords.append(Input(name, example, True, is_optional=True))
    inputs += sorted(keywords, key=lambda one: names.index(one.name) if one.name in names else len(names))

    for name, role in roles.items():
        if name not in examples:
            raise ExportError(f"{name} has a role, but is not an input; choose from {', '.join(examples)}")
        if role not in ROLES:
            raise ExportError(f"{role} is not a role; choose from {', '.join(ROLES)}")
    for position, one in enumerate(inputs):
        one.role = roles.get(one.name, USUAL_ROLES.get(one.name, "data") if position > 0 else "data")
    return inputs


def arguments_of(inputs: Sequence[Input], batch_size: int) -> tuple[tuple[Tensor, ...], dict[str, Tensor]]:
    def batch(one: Input) -> Tensor:
        return one.example.cpu()[torch.arange(batch_size) % len(one.example)]

    positional = tuple(batch(one) for one in inputs if not one.is_keyword)
    return positional, {one.name: batch(one) for one in inputs if one.is_keyword}


def kept_in_evaluation_mode(model: nn.Module) -> dict[str, nn.Module]:
    """The submodules in eval(). Where the whole model is in eval(), that is meant only of those that are frozen."""
    kept: dict[str, nn.Module] = {}
    for name, module in model.named_modules():
        weights = list(module.parameters())
        is_frozen = bool(weights) and not any(weight.requires_grad for weight in weights)
        if name and not module.training and (model.training or is_frozen or name.rpartition(".")[0] in kept):
            kept[name] = module
    return kept


def describe_transformers_model(model: Any, output: Sequence[int]) -> dict[str, object]:
    """The tokenizer and the task that its weights go with. `output` is the shape of one sample's scores."""
    config, name = model.config, type(model).__name__
    source = config.name_or_path if model.main_input_name == "input_ids" else ""
    vocabulary = getattr(config, "vocab_size", 0)
    record: dict[str, object] = {
        "tokenizer": str(Path(source).resolve()) if source and Path(source).exists() else source,
        "predicts_masked_tokens": name.endswith("ForMaskedLM") and list(output[1:]) == [vocabulary],
    }
    if getattr(config, "pad_token_id", None) in range(vocabulary):
        record["padding_id"] = config.pad_token_id
    if name.endswith("Classification"):
        classes = [config.id2label[number] for number in sorted(config.id2label)]
        record["classes"] = [] if classes[:1] == ["LABEL_0"] else classes
        record["problem_type"] = config.problem_type or ""
        has_one_trained_output = len(classes) == 1 and name in (config.architectures or [])
        record["gives_values"] = config.problem_type == "regression" or has_one_trained_output
    return record


def timm_labels(settings: Mapping[str, Any], output: Sequence[int]) -> list[str]:
    """They are a list, or a mapping from each output's number. A head of another size is a new one."""
    names = settings.get("label_names") or []
    if isinstance(names, Mapping):
        by_number = {int(number): name for number, name in names.items()}
        names = [by_number.get(number, number) for number in range(max(by_number) + 1)]
    return [str(name) for name in names] if list(output) == [len(names)] else []


@dataclass
class Images:
    """How images are prepared for a model's weights."""

    mean: Sequence[float]
    std: Sequence[float]
    interpolation: str
    crop_mode: str
    crop_share: float

    def resize_size(self, side: int) -> int:
        return int(side / self.crop_share + 1e-6)

    def record(self, shape: Sequence[int]) -> dict[str, object]:
        if self.interpolation not in INTERPOLATIONS.values():
            raise UnknownImages(f"there is no {self.interpolation} interpolation")
        if self.crop_mode not in ("center", "squash") or self.crop_share > 1:
            raise UnknownImages("they were given a border")
        return {
            "shape": list(shape),
            "mean": list(self.mean) * (shape[0] if len(self.mean) == 1 else 1),
            "std": list(self.std) * (shape[0] if len(self.std) == 1 else 1),
            "resize_size": self.resize_size(min(shape[1:])),
            "interpolation": self.interpolation,
            "crop_mode": self.crop_mode,
        }


def timm_images(settings: Mapping[str, Any]) -> Images:
    """What is left out has timm's default."""
    return Images(
        settings.get("mean") or (0.485, 0.456, 0.406),
        settings.get("std") or (0.229, 0.224, 0.225),
        settings.get("interpolation") or "bicubic",
        settings.get("crop_mode") or "center",
        settings.get("crop_pct") or 0.875,
    )


def processor_images(source: str) -> Images:
    """Image processors differ in what their settings mean, so the reading of them is tried on an image."""
    try:
        processor = sys.modules["transformers"].AutoImageProcessor.from_pretrained(source)
        image, numpy = importlib.import_module("PIL.Image"), importlib.import_module("numpy")
    except (OSError, ImportError, ValueError) as error:
        raise UnknownImages("their preprocessor_config.json could not be loaded at the export") from error
    down, across = numpy.indices((512, 1024))
    photo = image.fromarray(numpy.dstack([down // 2, across // 4, numpy.full_like(down, 40)]).astype("uint8"))
    theirs = processor(photo, return_tensors="pt")["pixel_values"][0]
    height, width = theirs.shape[-2:]
    side = min(height, width)

    settings = processor.to_dict()
    size = settings["size"] if isinstance(settings.get("size"), Mapping) else {}
    scale = 255 * (settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1)
    statistics = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize") else (0, 1)
    mean, std = (torch.tensor(values, dtype=torch.float64).view(-1, 1, 1) / scale for values in statistics)
    resample = int(settings.get("resample", 2))
    resized = size.get("shortest_edge") or min(size.get("height") or side, size.get("width") or side)
    shares = side / resized, settings.get("crop_pct") or 1, 224 / 256
    for share, mode in itertools.product(shares, ("center", "squash")):
        images = Images(
            mean.flatten().tolist(), std.flatten().tolist(), INTERPOLATIONS.get(resample, "such"), mode, share
        )
        shorter = images.resize_size(side)
        whole = (2 * shorter, shorter) if mode == "center" else (shorter * width // side, shorter * height // side)
        left, top = (whole[0] - width) // 2, (whole[1] - height) // 2
        cropped = photo.resize(whole, resample).crop((left, top, left + width, top + height))
        ours = torch.tensor(numpy.array(cropped)).permute(2, 0, 1) / 255
        if ours.shape == theirs.shape and (theirs * std + mean - ours).abs().mean() < 0.005:
            return images
    raise UnknownImages(f"{type(processor).__name__} does more than resize, crop and normalise them")


def describe_pretraining(model: nn.Module, sample: Sequence[int], output: Sequence[int]) -> dict[str, object]:
    """What the weights of a model from transformers or timm go with. The shapes are of one sample."""
    record: dict[str, object] = {"tokenizer": "", "classes": []}
    inner: Any = next(filter(is_from_transformers, model.modules()), None)
    timm_settings = next(filter(None, (getattr(module, "pretrained_cfg", None) for module in model.modules())), None)
    if inner is not None:
        record |= describe_transformers_model(inner, output)
    if timm_settings and not record["classes"]:
        record["classes"] = timm_labels(timm_settings, output)
    if len(sample) != 3 or sample[0] not in (1, 3):
        return record
    try:
        if timm_settings:
            record["pictures"] = timm_images(timm_settings).record(sample)
        elif inner is not None and inner.main_input_name == "pixel_values" and inner.config.name_or_path:
            record["pictures"] = processor_images(inner.config.name_or_path).record(sample)
    except UnknownImages as cause:
        record["why_no_pictures"] = str(cause)
    return record


def first_output_shape(program: torch.export.ExportedProgram) -> list[int]:
    """Of one sample of the first output that has dimensions. A length that varies is 0."""
    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    outputs = [values.get(name) for name in program.graph_signature.user_outputs]
    shape = next((output.shape for output in outputs if isinstance(output, Tensor) and output.dim() > 0), ())
    return [length if isinstance(length, int) else 0 for length in shape[1:]]


def output_names(program: torch.export.ExportedProgram) -> list[str]:
    """Of the tensors that it returns: a dict's keys or a record's fields, joined by dots where they are nested."""
    outputs = program.graph_signature.user_outputs
    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    leaves, _ = tree_flatten_with_path(tree_unflatten(range(len(outputs)), program.call_spec.out_spec))
    names = []
    for (path, _), output in zip(leaves, outputs, strict=True):
        parts = [str(*vars(key).values()) for key in path]
        name = ".".join(parts) or "output"
        if isinstance(values.get(output), Tensor):
            names.append(f"output_{name}" if parts and parts[0].isdigit() else name)
    return names


@contextmanager
def prepared_for_tracing(model: nn.Module) -> Iterator[None]:
    with ExitStack() as undo:
        for module in model.modules():
            undo.callback(setattr, module, "training", module.training)
            # A cache of keys and values is for generation, and is not a tensor.
            if is_from_transformers(module) and getattr(module.config, "use_cache", False):
                undo.callback(setattr, module.config, "use_cache", True)
                setattr(module.config, "use_cache", False)  # noqa: B010
        # The fused path of attention in evaluation mode cannot be traced.
        undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        # transformers marks a region as float32 only while autocast is on. Autocast to float32 changes no type.
        undo.callback(torch.set_autocast_enabled, "cpu", torch.is_autocast_enabled("cpu"))
        undo.callback(torch.set_autocast_dtype, "cpu", torch.get_autocast_dtype("cpu"))
        torch.set_autocast_enabled("cpu", True)
        torch.set_autocast_dtype("cpu", torch.float32)
        undo.enter_context(torch.enable_grad())
        yield


class HookSpotter(TorchFunctionMode):
    has_seen_hook = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        self.has_seen_hook |= func is Tensor.register_hook
        return func(*args, **(kwargs or {}))


def python_state(model: nn.Module) -> dict[str, object]:
    """What forward may change and read, and the tracer takes for constant."""
    state: dict[str, object] = {"the draws of the random module": random.getstate()}
    if numpy := sys.modules.get("numpy"):
        state["the draws of numpy.random"] = pickle.dumps(numpy.random.get_state())
    for path, module in model.named_modules():
        for name, value in vars(module).items():
            if type(value) in (int, float):
                state[f"the changes of the attribute {path}{'.' if path else ''}{name}"] = value
    return state


def custom_backwards(outputs: object) -> set[str]:
    waiting = [output.grad_fn for output in tree_leaves(outputs) if isinstance(output, Tensor)]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
    return {f"the custom {node.name()}" for node in seen if isinstance(node, BackwardCFunction)}


def untraced_parts(model: nn.Module, inputs: Sequence[Input]) -> set[str]:
    """What training does in Python and no graph holds. Passes on copies of the model's tensors show it."""
    parts = set()
    for name, weight in model.named_parameters():
        if weight._backward_hooks or weight._post_accumulate_grad_hooks:
            parts.add(f"the gradient hook of {name}")
    for name, module in model.named_modules():
        if module._backward_hooks or module._backward_pre_hooks:
            parts.add(f"the backward hook of {name or 'the model'}")

    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    storages = {name: buffer.untyped_storage() for name, buffer in buffers.items()}
    weights = {name: weight.clone() for name, weight in model.named_parameters()}
    no_activations = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: torch.empty(0))
    with torch.random.fork_rng(devices=[]), no_activations, HookSpotter() as spotter:
        # A cache changes in the first pass only.
        for _ in range(2):
            before = python_state(model)
            outputs = torch.func.functional_call(model, weights | buffers, *arguments_of(inputs, 2))
            changed = {name for name, value in python_state(model).items() if before.get(name) != value}
            if not changed:
                break
    if spotter.has_seen_hook:
        parts.add("the gradient hook that forward registers")
    for name, buffer in buffers.items():
        if buffer.untyped_storage() is not storages[name]:
            parts.add(f"the assignment to {name}.data")
    return parts | changed | custom_backwards(outputs)


def write_package(path: Path, programs: dict[str, torch.export.ExportedProgram], record: dict[str, object]) -> None:
    for program in programs.values():
        program.example_inputs = None  # They are the user's data.
    fragment = path.with_name(f".{path.name}.{os.getpid()}.pt2")
    try:
        with fragment.open("wb") as file:
            package_pt2(file, exported_programs=programs, extra_files={"trainctl.json": json.dumps(record)})
        fragment.replace(path)
    finally:
        fragment.unlink(missing_ok=True)


def export_model(
    model: nn.Module,
    example_inputs: Tensor | Sequence[Tensor] | Mapping[str, Tensor],
    path: str | os.PathLike[str],
    *,
    example_keywords: Mapping[str, Tensor] | None = None,
    roles: Mapping[str, str] | None = None,
    allow_untraced: bool = False,
) -> None:
    """Writes the model's weights, and its graphs in training and in evaluation mode, for batches of any size.

    `example_inputs` is one batch, in order or by name, and `example_keywords` adds to one in order. `roles` says, by a
    parameter's name, that it takes `data`, the `targets`, or a text's `attention_mask` or `token_type_ids`. The usual
    names need none. With `allow_untraced`, a model is exported without its custom backward passes and hooks.
    """
    if any(not tensor.is_cpu for tensor in [*model.parameters(), *model.buffers()]):
        model = copy.deepcopy(model).cpu()
    named = dict(example_keywords or {})
    if isinstance(example_inputs, Mapping):
        named |= example_inputs
        example_inputs = ()
    positional = [example_inputs] if isinstance(example_inputs, Tensor) else example_inputs
    inputs = describe_inputs(model, positional, named, roles or {})
    # The tracer takes a length of 1 for fixed, and one that equals another dimension's for related to it.
    args, kwargs = arguments_of(inputs, 7)
    shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for tensor in [*args, *kwargs.values()]:
        shapes[tensor] = {0: torch.export.Dim.DYNAMIC}

    kept = kept_in_evaluation_mode(model)
    programs = {}
    with prepared_for_tracing(model):
        for mode in ("eval", "train"):
            model.train(mode == "train")
            for module in kept.values():
                module.training = False
            programs[mode] = torch.export.export(model, args, kwargs, dynamic_shapes=shapes)
        if not allow_untraced and (parts := untraced_parts(model, inputs)):
            raise ExportError(
                f"a graph holds only forward's operators, so trainctl would train without {', '.join(sorted(parts))}; "
                "change the model, or if that is meant, pass allow_untraced=True or --allow-untraced"
            )

    record: dict[str, object] = {
        "inputs": [{"name": one.name, "role": one.role, "is_optional": one.is_optional} for one in inputs],
        "in_evaluation_mode": [name for name in kept if name.rpartition(".")[0] not in kept],
    }
    if (names := output_names(programs["train"])) == output_names(programs["eval"]):
        record["outputs"] = names
    record |= describe_pretraining(model, inputs[0].example.shape[1:], first_output_shape(programs["eval"]))
    write_package(Path(path), programs, record)


def example_batch(text: str) -> tuple[str, Tensor]:
    """The name is empty for an input that goes by its position."""
    name, _, sample = text.rpartition("=")
    lengths, _, type_name = sample.partition(":")
    dtype = getattr(torch, type_name or "float32", None)
    if not isinstance(dtype, torch.dtype) or not all(part.strip().isdigit() for part in lengths.split(",") if part):
        raise argparse.ArgumentTypeError(f"{text} is not a sample's shape; write it like 3,224,224 or 128:int64")
    return name, torch.zeros(2, *(int(part) for part in lengths.split(",") if part), dtype=dtype)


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
        metavar="[NAME=]SHAPE[:TYPE]",
        help="one sample of an input, once for each; :int64 alone is a class label",
    )
    parser.add_argument(
        "--role",
        action="append",
        type=keyword,
        default=[],
        metavar="NAME=ROLE",
        help=f"what an input takes, if its name does not say: {', '.join(ROLES)}",
    )
    parser.add_argument("--allow-untraced", action="store_true", help="do without custom backward passes and hooks")
    parser.add_argument("--seed", type=int, default=0, help="decides the initial weights")
    parser.add_argument("-o", "--output", type=Path, default=Path("model.pt2"))
    options = parser.parse_intermixed_args()
    torch.manual_seed(options.seed)
    try:
        export_model(
            build_model(options.model, dict(options.arguments)),
            [example for name, example in options.input if not name],
            options.output,
            example_keywords={name: example for name, example in options.input if name},
            roles=dict(options.role),
            allow_untraced=options.allow_untraced,
        )
    except ExportError as error:
        sys.exit(f"{options.model}: {error}")
    print(f"wrote {options.output}", file=sys.stderr)


if __name__ == "__main__":
    main()
