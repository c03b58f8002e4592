"""Tokens a second of `generate` beside llama.cpp, on the same weights in each type that both have.

tools/python tools/bench/generating.py [--rounds N] [--llama_bench PROGRAM] [TYPE...]

For a fair figure, name a llama-bench that was built for this processor. The default is conda-forge's, which on x86-64
uses nothing later than SSE3.

Loading is not timed. trainctl's times include tokenizing and choosing each token, which llama-bench leaves out.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measuring import TRAINCTL, run, three_digits

TOOLS = Path(__file__).resolve().parents[1]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GGUF_TYPES = {"fp32": "f32", "bf16": "bf16", "int8": "q8_0"}
PROMPT_TOKENS, NEW_TOKENS = 512, 128
THREADS = len(os.sched_getaffinity(0))
WORD = " the"  # One token.
COUNTING = "1 2 3"  # The model goes on with this, and never ends the text.
# Only a run chooses the type that `generate` keeps weights in. This one changes none of them.
RECIPE = f"""
model: {{llama: {{pretrained_model_name: {MODEL}, use_pretrained: true}}}}
freeze: [model.embed_tokens, model.layers, lm_head]
train_dataset: {{text: {{path: "{{recipe_dir}}/text.txt", seq_len: 8}}}}
optimizer: {{sgd: {{lr: 0}}}}
train_batch_size: 1
max_duration: 1ba
precision: fp32
"""


def conda_llama_bench() -> Path:
    script = 'source "$1/env.sh"; environment "$1/environments/llama-cpp.yml"'
    prefix = subprocess.run(["bash", "-c", script, "-", TOOLS], check=True, stdout=subprocess.PIPE, text=True).stdout
    return Path(prefix.strip(), "bin/llama-bench")


def prepare(folder: Path, kind: str) -> tuple[Path, Path]:
    """Return a run for trainctl, and a GGUF file for llama.cpp."""
    (folder / "recipe.yaml").write_text(RECIPE)
    (folder / "text.txt").write_text(WORD * 1000)
    run("fit", folder / "recipe.yaml", f"output_dir={folder}", f"run_name={kind}", f"frozen_dtype={kind}")
    run("export", folder / kind, "-o", folder / "model.gguf", "--dtype", GGUF_TYPES[kind])
    return folder / kind, folder / "model.gguf"


def trainctl_seconds(checkpoint: Path, prompt: str, new_tokens: int) -> float:
    """Between the answers to two equal prompts, of which the first is the warm-up."""
    prompts = checkpoint.with_name("prompts.jsonl")
    prompts.write_text(2 * (json.dumps({"prompt": prompt}) + "\n"))
    options = ["--raw", "--batch_size=1", "--temperature=0", f"--max_new_tokens={new_tokens}"]
    command = [str(TRAINCTL), "generate", str(checkpoint), f"--prompts={prompts}", *options]
    environment = os.environ | {"OMP_NUM_THREADS": str(THREADS)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout is not None
        answers = [(time.perf_counter(), json.loads(line)) for line in process.stdout]
    if [answer["finish_reason"] for _, answer in answers] != ["length", "length"]:
        raise RuntimeError(f"trainctl did not generate {new_tokens} tokens")
    return answers[1][0] - answers[0][0]


def llama_cpp_rates(program: Path, gguf: Path) -> tuple[float, float]:
    """For the prompt and for decoding, each with or without flash attention, whichever is faster."""
    options = f"-p {PROMPT_TOKENS} -n {NEW_TOKENS} -t {THREADS} -fa 0,1 -ngl 0 -r 1 -o json".split()
    done = subprocess.run([program, "-m", gguf, *options], check=True, capture_output=True)
    tests = json.loads(done.stdout)
    prompt, decoding = (max(test["avg_ts"] for test in tests if test[size] > 0) for size in ("n_prompt", "n_gen"))
    return prompt, decoding


def trainctl_rates(checkpoint: Path) -> tuple[float, float]:
    prompt = PROMPT_TOKENS / trainctl_seconds(checkpoint, WORD * PROMPT_TOKENS, 1)
    return prompt, NEW_TOKENS / trainctl_seconds(checkpoint, COUNTING, NEW_TOKENS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("types", nargs="*", metavar="TYPE", help=f"of {', '.join(GGUF_TYPES)}; by default all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--llama_bench", type=Path, metavar="PROGRAM")
    arguments = parser.parse_args()
    program = arguments.llama_bench or conda_llama_bench()
    print("| Weights | Work | trainctl, tokens/s | llama.cpp | Share | Range |\n|---|---|---|---|---|---|")
    for kind in arguments.types or GGUF_TYPES:
        with tempfile.TemporaryDirectory() as scratch:
            checkpoint, gguf = prepare(Path(scratch), kind)
            rounds = [(trainctl_rates(checkpoint), llama_cpp_rates(program, gguf)) for _ in range(arguments.rounds)]
        for index, work in enumerate([f"A prompt of {PROMPT_TOKENS}", f"Decoding {NEW_TOKENS}"]):
            pairs = [(ours[index], theirs[index]) for ours, theirs in rounds]
            medians = " | ".join(three_digits(statistics.median(rates)) for rates in zip(*pairs, strict=True))
            shares = [own / peer for own, peer in pairs]
            share = f"{statistics.median(shares):.0%} | {min(shares):.0%} to {max(shares):.0%}"
            print(f"| {kind} | {work} | {medians} | {share} |", flush=True)


if __name__ == "__main__":
    main()
