"""The memory of models that hardly fit, and what frozen_dtype costs: large_models.py TEXT GSM8K [CASE...]

TEXT is running text, and GSM8K a file of that set. The cases are 7b, lora, zero and gsm8k. The first needs 14 GB of
disk for its random weights.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

from measuring import TRAINCTL

HERE = Path(__file__).resolve().parent
LLAMA_400M = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 26, "num_attention_heads": 16}
# A child's peak counts from its parent's, so a small process starts it. That sees the largest rank's.
WATCHER = """
import resource, subprocess, sys
code = subprocess.run(sys.argv[1:]).returncode
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss if code in (0, 75) else "failed")
"""


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


class Run:
    """A whole command."""

    def __init__(self, *arguments: object) -> None:
        start, sent = time.perf_counter(), loopback_bytes()
        command = [sys.executable, "-S", "-c", WATCHER, str(TRAINCTL), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        self.seconds = time.perf_counter() - start
        self.traffic = loopback_bytes() - sent
        *lines, peak = done.stdout.splitlines()
        if peak == "failed":
            raise RuntimeError(done.stderr)
        self.peak = int(peak)
        self.result = json.loads(lines[-1]) if lines else {}


def report(name: str, *runs: Run, plan: Run | None = None) -> None:
    planned = f"{plan.result['memory']['peak'] / 1e6:,.0f}" if plan else ""
    peaks = ", ".join(f"{run.peak / 1e6:,.0f}" for run in runs)
    print(f"| {name} | {peaks} | {planned} | {', '.join(f'{run.seconds:.0f}' for run in runs)} |", flush=True)


def write_random_llama_7b(folder: Path) -> None:
    """In bfloat16, a file for each tensor."""
    config = transformers.LlamaConfig()
    config.save_pretrained(folder)
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config)  # type: ignore[no-untyped-call]
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    draws = (0.02 * torch.randn(max(shape.numel() for shape in shapes.values()) + len(shapes))).bfloat16()
    for number, (name, shape) in enumerate(shapes.items()):
        values = draws[number : number + shape.numel()].view(shape) + (len(shape) == 1)
        save_file({name: values}, folder / f"{name}.safetensors")
    index = {"weight_map": {name: f"{name}.safetensors" for name in shapes}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def llama_7b(folder: Path, text: str, _gsm8k: str) -> None:
    write_random_llama_7b(folder / "base")
    keys = {"pretrained_model_name": str(folder / "base"), "tokenizer_name": "bytes", "gradient_checkpointing": True}
    fit = "fit", HERE / "lora.yaml", f"model={json.dumps({'llama': keys})}", f"train_dataset.path={text}"
    step = *fit, "seq_len=512", "train_batch_size=1", "frozen_dtype=nf4", "max_duration=2ba", f"output_dir={folder}"
    saving = "save_folder={run_name}/checkpoints", "save_base_weights=false"
    report("7B, LoRA, nf4: two steps and a save", Run(*step, *saving), plan=Run(*step, *saving, "--dry-run"))


def lora(folder: Path, text: str, _gsm8k: str) -> None:
    for dtype in ("fp32", "None", "int8", "nf4"):
        fit = "fit", HERE / "lora.yaml", f"train_dataset.path={text}", f"frozen_dtype={dtype}", f"output_dir={folder}"
        plan = Run(*fit, "--dry-run")
        report(f"lora.yaml, frozen_dtype={dtype}", Run(*fit), plan=plan)


def zero(folder: Path, text: str, _gsm8k: str) -> None:
    model = {"llama": {"model_config": LLAMA_400M | {"vocab_size": 32000}}}
    fit = "fit", HERE / "llama.yaml", f"model={json.dumps(model)}", f"train_dataset.path={text}", "max_duration=4ba"
    for ranks in (1, 4):
        with tempfile.TemporaryDirectory(dir=folder) as own:
            saving = f"output_dir={own}", "save_folder={run_name}/checkpoints", "run_name=a", "--resume"
            run = *fit, *saving, "deepspeed={zero_optimization: {stage: 3}}", "-n", ranks
            plan = Run(*run, "--dry-run")
            start, resume = Run(*run, "--pause-at=2ba"), Run(*run)
            traffic = f"{resume.traffic / 2 / ranks / 1e6:,.0f} MB sent by a rank in a step"
            report(f"400M on {ranks}, with {traffic}: a start, a resume", start, resume, plan=plan)
            report("Its export", Run("export", f"{own}/a", "-o", f"{own}/out"))


def gsm8k(folder: Path, _text: str, problems: str) -> None:
    fit = "fit", HERE.parents[1] / "recipes/gsm8k.yaml", f"train_dataset.path={problems}", f"output_dir={folder}"
    for dtype in ("fp32", "int8", "nf4"):
        run = Run(*fit, f"frozen_dtype={dtype}", f"run_name={dtype}")
        runs = [run] if dtype == "fp32" else [run, Run("eval", folder / dtype, "frozen_dtype=fp32")]
        losses = [f"{one.result['metrics']['metrics/eval/HFCrossEntropy']:.4f}" for one in runs]
        report(f"gsm8k.yaml, {dtype}: a loss of {', and merged '.join(losses)}", run)


def main() -> None:
    cases: dict[str, Callable[[Path, str, str], None]] = {"7b": llama_7b, "lora": lora, "zero": zero, "gsm8k": gsm8k}
    text, problems = (str(Path(name).resolve()) for name in sys.argv[1:3])
    print("| Case | Peak, MB | Planned, MB | Seconds |\n|---|---|---|---|")
    for name in sys.argv[3:] or cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Path(folder), text, problems)


if __name__ == "__main__":
    main()
