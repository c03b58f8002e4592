"""Turns an export into one ONNX file, and checks that file in onnxruntime: to_onnx.py FOLDER FILE

trainctl runs it, and tells the user of its exit code 3, which stands for a missing package.
"""

import functools
import importlib.util
import json
import logging
import os
import sys
import warnings
from pathlib import Path
from typing import Any

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1", TRANSFORMERS_VERBOSITY="error")
sys.dont_write_bytecode = True
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)


def exit_if_missing(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    if isinstance(error, ModuleNotFoundError):
        print(f"{sys.executable}: has no module {error.name}", file=sys.stderr, flush=True)
        os._exit(3)
    sys.__excepthook__(kind, error, trace)


sys.excepthook = exit_if_missing

import torch  # noqa: E402
from torch import Tensor, nn  # noqa: E402

TEXTS = ["A short text.", "This one is somewhat longer than the one before it.", "Yes", "Two more words, and more."]


class TokenProbabilities(nn.Module):
    def __init__(self, folder: Path, input_names: list[str]) -> None:
        from transformers import AutoModelForTokenClassification

        super().__init__()
        self.network = AutoModelForTokenClassification.from_pretrained(folder, trust_remote_code=False)
        self.input_names = input_names

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        logits = self.network(**dict(zip(self.input_names, inputs, strict=True))).logits
        return [logits.softmax(-1)]


class Embeddings(nn.Module):
    def __init__(self, folder: Path, input_names: list[str]) -> None:
        from sentence_transformers import SentenceTransformer

        super().__init__()
        self.network = SentenceTransformer(str(folder), device="cpu", trust_remote_code=False)
        self.input_names = input_names

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        return [self.network(dict(zip(self.input_names, inputs, strict=True)))["sentence_embedding"]]


@functools.cache
def tokenizer_in(folder: Path) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def example_array(wanted: dict[str, Any], count: int, divisor: float) -> Tensor:
    shape = count, *wanted["shape"]
    return torch.randint(max(wanted["vocabulary"], 1), shape) if wanted["is_integer"] else torch.rand(shape) * divisor


def example_inputs(folder: Path, settings: dict[str, Any], count: int) -> dict[str, Tensor]:
    if settings["kind"] == "text":
        tokenizer = tokenizer_in(folder)
        length = settings["input_shape"][0]
        encoded = tokenizer(TEXTS[-count:], padding=True, truncation=True, max_length=length, return_tensors="pt")
        return {name: encoded[name] for name in ("input_ids", "attention_mask", "token_type_ids") if name in encoded}
    if settings["kind"] == "tensors":
        return {each["name"]: example_array(each, count, settings["divisor"]) for each in settings["inputs"]}
    if settings["kind"] != "table":
        return {"pixels": torch.rand(count, 3, *settings["input_shape"][1:])}
    numeric = [feature for feature in settings["features"] if feature["type"] != "category"]
    means, deviations = (torch.tensor([each[key] for each in numeric], dtype=torch.float64) for key in ("mean", "std"))
    inputs = {
        "numbers": means + deviations * torch.randn(count, len(numeric)),
        "categories": torch.randint(2, (count, len(settings["features"]) - len(numeric))),
    }
    return {name: values for name, values in inputs.items() if values.numel() > 0}


def module_and_outputs(folder: Path, settings: dict[str, Any], input_names: list[str]) -> tuple[nn.Module, list[str]]:
    task = settings.get("text", {}).get("task")
    if task == "tags":
        return TokenProbabilities(folder, input_names), ["probabilities"]
    if task == "embedding":
        return Embeddings(folder, input_names), ["sentence_embedding"]
    spec = importlib.util.spec_from_file_location("model", folder / "model.py")
    assert spec is not None and spec.loader is not None
    module = sys.modules["model"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    predictor = module.predictor()
    return predictor, [("probabilities" if head.labels else "prediction") + head.suffix for head in predictor.heads]


def batching_tokenizer(folder: Path, settings: dict[str, Any]) -> str:
    """As JSON. It pads to the longest text and truncates as the run did, whatever the pretrained one's file says."""
    tokenizer = tokenizer_in(folder)
    # A tagger reads a long text in windows, so that no word is lost.
    length = None if settings["text"]["task"] == "tags" else settings["input_shape"][0]
    tokenizer(TEXTS, padding=True, truncation=length is not None, max_length=length)  # The backend keeps these.
    return str(tokenizer.backend_tokenizer.to_str())


def metadata_of(folder: Path, settings: dict[str, Any]) -> dict[str, str]:
    keys = "labels", "threshold", "quantiles", "heads", "preprocessing"
    files = (folder / f"{key}.json" for key in keys)
    metadata = {file.stem: file.read_text(encoding="utf-8") for file in files if file.exists()}
    if settings["kind"] == "text":
        metadata["tokenizer"] = batching_tokenizer(folder, settings)
    if settings["kind"] == "table":
        features = settings["features"]
        metadata["numbers"] = json.dumps([each["name"] for each in features if each["type"] != "category"])
        categories = [each for each in features if each["type"] == "category"]
        metadata["categories"] = json.dumps(
            [{key: each[key] for key in ("name", "part", "categories") if key in each} for each in categories]
        )
    return metadata


def require_same_answers(file: Path, module: nn.Module, inputs: dict[str, Tensor]) -> None:
    """On other sizes than it was traced with, since a trace may have fixed them."""
    import onnxruntime

    session = onnxruntime.InferenceSession(str(file), providers=["CPUExecutionProvider"])
    outputs = session.run(None, {given.name: inputs[given.name].numpy() for given in session.get_inputs()})
    answers = module(*inputs.values())
    if not all(map(torch.allclose, answers, module(*inputs.values()))):
        sys.exit("the model's answers change from call to call; see that forward is deterministic in evaluation mode")
    for found, expected in zip(outputs, answers, strict=True):
        if not torch.allclose(torch.from_numpy(found), expected, rtol=1e-3, atol=1e-3 * float(expected.abs().max())):
            sys.exit("onnxruntime's answers differ from PyTorch's")


def main(folder: Path, file: Path) -> None:
    for package in ("onnxruntime", "onnxscript"):
        importlib.import_module(package)  # So that a missing one shows before any work.
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    settings = json.loads((folder / "preprocessing.json").read_text(encoding="utf-8"))
    inputs = example_inputs(folder, settings, 2)
    module, outputs = module_and_outputs(folder, settings, list(inputs))
    free = {0: "batch", 1: "tokens"} if settings["kind"] == "text" else {0: "batch"}
    program = torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=(tuple(free for _ in inputs),),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They have the paths of this computer's files.
    program.model.metadata_props.update(metadata_of(folder, settings))
    program.save(file, external_data=False)
    if len(list(file.parent.glob(f"{file.name}*"))) > 1:
        sys.exit("the weights do not fit in one ONNX file, which holds 2 GB")
    require_same_answers(file, module, example_inputs(folder, settings, 3))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
