"""What a run will take is known before it starts, and nothing else is held."""

import json
import os
from pathlib import Path

import pytest

from language import sentences
from ranks import ZERO_3
from support import measures_memory, peak_memory, scoring, trainctl

WIDTH, DEPTH, VOCABULARY = 512, 8, 8192
IN_BLOCKS = DEPTH * (4 * WIDTH * WIDTH + 3 * WIDTH * 3 * WIDTH)
MATRICES = IN_BLOCKS + 2 * VOCABULARY * WIDTH
LORA = "lora={rank: 1, on_random_weights: true}"


def llama(width=WIDTH, depth=DEPTH):
    sizes = {"hidden_size": width, "intermediate_size": 3 * width, "num_hidden_layers": depth}
    config = sizes | {"num_attention_heads": width // 64, "vocab_size": VOCABULARY, "tie_word_embeddings": False}
    return "model=" + json.dumps({"llama": {"model_config": config}})


RUN = "fit", "small.yaml", llama(), "train_dataset={text: {path: t.txt, seq_len: 64}}", "val_dataset=None"
RUN = *RUN, "train_batch_size=4", "max_duration=2ba"


@pytest.fixture(autouse=True)
def text():
    Path("t.txt").write_text("\n".join(sentences(300)))


def plan(*arguments):
    return trainctl(*RUN, *arguments, "--dry-run").result["memory"]


def test_a_plan_for_more_ranks_than_this_machine_has_follows_the_formula():
    parameters = 80 * 13 * 4096**2 + 2 * VOCABULARY * 4096
    ran = trainctl(*RUN, llama(4096, 80), ZERO_3, "train_batch_size=256", "seq_len=8", "--world_size=256", "--dry-run")
    memory = ran.result["memory"]
    held = memory["weights"], memory["gradients"], memory["optimizer"]
    assert held == pytest.approx([bytes_each * parameters / 256 for bytes_each in (4, 4, 8)], rel=0.05)
    assert "no step is taken" in ran.err


def test_a_run_that_cannot_fit_stops_at_once_and_names_what_would_help():
    error = trainctl(*RUN, llama(16384, 2000), LORA, code=5).result["error"]
    assert "GB of memory" in error and "frozen_dtype=int8 or nf4" in error and "stage=3" in error
    assert not Path("a").exists()
    Path("t.txt").write_text("many words " * 400_000)
    error = trainctl(*RUN, llama(512, 400), "train_batch_size=60000", code=5).result["error"]
    assert "activations" in error and "gradient_checkpointing=true" in error and "grad_accum" in error


def test_the_plan_has_evaluation_and_auto_splits_the_batch_until_it_fits():
    data = "{synthetic: {shape: [2], num_classes: 10, num_samples: 4000000}}"
    run = "fit", "small.yaml", "hidden=[200000]", f"train_dataset={data}", "max_duration=1ba", "--dry-run"
    refused = trainctl(*run, *scoring(data), "eval_batch_size=4000000", code=5).result
    assert refused["memory"]["evaluation"] > 4 * 200_000 * 4_000_000 and "a lower eval_batch_size" in refused["error"]
    # The evaluation is still refused, which spares the step.
    split = trainctl(*run, *scoring(data), "train_batch_size=4000000", "grad_accum=auto", code=5).result
    assert split["memory"]["activations"] < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@measures_memory
@pytest.mark.parametrize("arguments", [[], [LORA, "frozen_dtype=nf4", "train_batch_size=8"]], ids=["in full", "nf4"])
def test_the_plan_is_within_a_fifth_of_the_peak(arguments):
    memory = plan(*arguments)
    in_nf4 = IN_BLOCKS * (0.5 + 4 / 64) + 2 * (MATRICES - IN_BLOCKS)
    assert memory["weights"] == pytest.approx(in_nf4 if arguments else 4 * MATRICES, rel=0.03)
    assert memory["peak"] == pytest.approx(peak_memory(*RUN, *arguments), rel=0.2)


@measures_memory
def test_no_command_holds_a_whole_checkpoint():
    model = llama(1024, 8)
    weights = 4 * (8 * 13 * 1024**2 + 2 * VOCABULARY * 1024)
    idle = peak_memory("check", "small.yaml")
    run = *RUN, model, LORA, "frozen_dtype=nf4", "seq_len=8", "--resume"
    trainctl(*run, "--pause-at", "1ba", code=75)
    for command in [run, ("inspect", "a"), ("export", "a", "-o", "out")]:
        assert peak_memory(*command) - idle < 0.45 * weights, command[0]
    assert Path("out/model.safetensors").stat().st_size > weights
