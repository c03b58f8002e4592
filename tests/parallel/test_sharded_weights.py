"""ZeRO stage 3 trains language models as one process does."""

import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from language import fit_text, from_config, pretrained, sentences, tiny, write_records
from ranks import ENDLESS, ZERO_2, ZERO_3, free_port, ranks_of
from support import column, finish, has_logged, records, start, trainctl, wait_until

TEXT = {"text": {"path": "t.txt", "seq_len": 12}}
ADAMW = "optimizer={adamw: {lr: 0.01}}"
USUAL = "train_batch_size=9", "max_duration=5ba", "grad_clip_norm=0.5", "val_fraction=0.1", "eval_batch_size=5"
# Its logits are made in chunks, and its rows do not divide evenly.
LARGE_VOCABULARY = {"vocab_size": 70_001}


@pytest.fixture(autouse=True)
def text():
    Path("t.txt").write_text("\n".join(sentences(150)))


def weights(run):
    trainctl("export", f"{run}/checkpoints/latest-rank0", "-o", f"{run}.out", "--dtype=fp32", "--overwrite")
    return load_file(f"{run}.out/model.safetensors")


def assert_as_one_process(model, data, arguments, layout, tolerance=1e-4):
    alone = fit_text(model, data, *arguments).result["metrics"]
    sharded = fit_text(model, data, *arguments, *layout, "run_name=b").result["metrics"]
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=tolerance)
    assert sharded == pytest.approx(alone, rel=10 * tolerance)


@pytest.mark.parametrize(
    ("key", "sizes", "keys", "arguments", "ranks"),
    [
        ("llama", {"tie_word_embeddings": True}, {"gradient_checkpointing": True}, ["grad_accum=2"], 4),
        ("llama", {"tie_word_embeddings": True} | LARGE_VOCABULARY, {}, ["seq_len=40"], 2),
        ("llama", {}, {"gradient_checkpointing": True}, ["lora={rank: 4}"], 3),
        ("gpt2", {}, {}, ["lora={rank: 4}", "frozen_dtype=nf4"], 3),
        ("bert", {}, {}, ["algorithms=[ema, agc]"], 2),
    ],
    ids=["tied and checkpointed", "a large vocabulary", "lora", "nf4", "averaged and clipped by unit"],
)
def test_it_gives_the_losses_and_metrics_of_one_process(key, sizes, keys, arguments, ranks):
    tiny(key, **sizes)
    assert_as_one_process(pretrained(key, **keys), TEXT, [ADAMW, *USUAL, *arguments], ["-n", ranks, ZERO_3])


@pytest.mark.parametrize("stage", [ZERO_2, ZERO_3])
def test_muon_orthogonalises_whole_matrices(stage):
    tiny("gpt2")
    # The iteration rounds to bfloat16, which magnifies a last bit of the summed gradient.
    assert_as_one_process(pretrained("gpt2"), TEXT, ["optimizer={muon: {lr: 0.02}}", *USUAL], ["-n", 3, stage], 5e-4)


def test_bf16_gives_the_losses_of_data_parallel_ranks():
    tiny("llama")
    arguments = ADAMW, *USUAL, "precision=bf16", "-n", 2
    assert_as_one_process(pretrained("llama"), TEXT, arguments, [ZERO_3])


def test_dpo_swaps_its_reference_into_the_shards():
    tiny("llama")
    texts = iter(sentences(90, most=5))
    write_records("p.jsonl", [{name: next(texts) for name in ("prompt", "chosen", "rejected")} for _ in range(30)])
    data = {"text": {"path": "p.jsonl", "seq_len": 40}}
    assert_as_one_process(pretrained("llama"), data, [ADAMW, *USUAL, "objective=dpo"], ["-n", 2, ZERO_3])


def test_each_layers_gradient_norm_is_that_of_all_its_rows():
    tiny("llama")
    watched = ADAMW, "callbacks={grad_monitor: {log_layer_grad_norms: true}}"
    fit_text(pretrained("llama"), TEXT, *watched)
    fit_text(pretrained("llama"), TEXT, *watched, "-n", 2, ZERO_3, "run_name=b")
    assert records("b")[0] == pytest.approx(records("a")[0], rel=1e-4)


def test_random_weights_are_the_same_at_any_layout():
    unmoved = "optimizer={sgd: {lr: 0}}", "max_duration=1ba"
    fit_text(from_config("llama"), TEXT, *unmoved)
    fit_text(from_config("llama"), TEXT, *unmoved, "-n", 3, ZERO_3, "run_name=b")
    torch.testing.assert_close(weights("b"), weights("a"), rtol=0, atol=0)


# Other ranks cannot map an archive, so rank 0 sends them what it has read.
@pytest.mark.parametrize("saving", [[], ["save_filename=ep{epoch}-ba{batch}-rank{rank}.tar"]], ids=["mapped", "sent"])
def test_a_resume_with_quantised_shards_is_exact(saving):
    tiny("llama")
    run = pretrained("llama"), TEXT, ADAMW, *USUAL, "lora={rank: 4, dropout: 0.1}", "frozen_dtype=int8", *saving
    run = *run, "algorithms=ema", "-n", 2, ZERO_3
    fit_text(*run)
    fit_text(*run, "run_name=b", "--pause-at", "2ba", code=75)
    fit_text(*run, "run_name=b", "--resume")
    assert column("b", "loss/train") == column("a", "loss/train")
    assert column("b", "metrics/eval/Perplexity")[-1] == column("a", "metrics/eval/Perplexity")[-1]


def test_a_machine_with_other_pretrained_weights_gets_those_of_rank_0():
    model, _ = tiny("llama")
    fit_text(pretrained("llama"), TEXT)
    for node in ("0", "1"):
        shutil.copytree("base", f"{node}/base")
        shutil.copy("t.txt", node)
    model.model.layers[1].mlp.up_proj.weight.data[-1] += 1
    model.save_pretrained("1/base")
    meeting = "--world_size", 2, "--master_addr", "127.0.0.1", "--master_port", free_port()
    run = "fit", "../a/recipe.yaml", pretrained("llama"), ZERO_3, "run_name=b", f"output_dir={Path.cwd()}", *meeting
    for process in [start(*run, "--node_rank", node, cwd=node) for node in ("0", "1")]:
        finish(process, 0)
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-5)


def test_a_rank_that_dies_ends_the_others():
    launcher = start("fit", "small.yaml", "-n", 3, ZERO_3, *ENDLESS)
    wait_until(has_logged("a"))
    os.kill(ranks_of(launcher)[1], signal.SIGKILL)
    assert "rank 1" in finish(launcher, 5).err
