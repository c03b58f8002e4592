"""No default undoes trained weights, and a run goes on under the defaults that it began with."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import save_file

from language import fit_text, pretrained, sentences, stored_weights, tiny
from support import LATEST, assert_same_training, fit, resolved, trainctl
from tables import write_table

TEXT = {"text": {"path": "t.txt", "seq_len": 8}}


@pytest.fixture(autouse=True)
def text(workplace):
    Path("t.txt").write_text("\n".join(sentences(200)))


def test_decoupled_adamw_decays_like_pytorchs_adamw_by_default():
    fit("optimizer={decoupled_adamw: {lr: 0.02}}", "max_duration=1ep")
    fit("optimizer={adamw: {lr: 0.02}}", "max_duration=1ep", "run_name=b")
    torch.testing.assert_close(stored_weights(), stored_weights("b/checkpoints/latest-rank0"))
    optimizer = resolved("small.yaml", "optimizer={decoupled_adamw: {lr: 1e-4}}")["optimizer"]
    assert float(optimizer["decoupled_adamw"]["weight_decay"]) == pytest.approx(1e-6)


def test_a_run_resumes_with_the_earlier_defaults_that_it_stored():
    tiny("gpt2")
    earlier = pretrained("gpt2", use_pretrained=False), TEXT, "optimizer={decoupled_adamw: {weight_decay: 0.01}}"
    fit_text(*earlier, "run_name=b")
    fit_text(*earlier, "--pause-at=1ba", code=75)
    fit_text("model={gpt2: {pretrained_model_name: base}}", TEXT, "optimizer={decoupled_adamw: {}}", "--resume")
    assert_same_training("a", "b")


def test_trained_weights_need_a_named_optimizer_unless_the_default_trained_them():
    tiny("gpt2")
    recipe = yaml.safe_load(Path("small.yaml").read_text())
    del recipe["optimizer"]
    Path("bare.yaml").write_text(yaml.safe_dump(recipe | {"max_duration": "2ba"}))
    language = pretrained("gpt2"), f"train_dataset={TEXT}", "val_dataset=None", "train_batch_size=4"
    for rate in ([], ["--lr=3e-5"]):
        assert "optimizer: missing" in trainctl("fit", "bare.yaml", *language, *rate, code=2).err

    fit("max_duration=2ba", "run_name=adam")
    trainctl("fit", "bare.yaml", "run_name=sgd")
    assert "optimizer: missing" in trainctl("fit", "bare.yaml", "load_path=adam", "load_weights_only=true", code=2).err
    trainctl("fit", "bare.yaml", "load_path=sgd", "load_weights_only=true")


def test_lora_on_random_weights_must_be_asked_for():
    assert "lora.on_random_weights=true" in fit("lora=2", code=2).err
    asked = "lora={rank: 2, on_random_weights: true}"
    fit(asked, "max_duration=1ba")
    assert "weights are loaded" in fit(asked, f"load_path={LATEST}", "run_name=b", code=2).err


def test_load_path_with_weights_to_spare_is_refused_until_they_are_named():
    fit("max_duration=1ba", "run_name=b")
    save_file(stored_weights("b/checkpoints/latest-rank0") | {"fc3.bias": torch.zeros(1)}, "more")
    assert "'load_ignore_keys=[fc3.bias]'" in fit("load_path=more", code=3).err
    fit("load_path=more", "load_ignore_keys=[fc3.bias]", "max_duration=1ba")


@pytest.mark.parametrize("name", ["t.txt", "t.npz"])
def test_a_draft_with_muon_decays_matrices_and_neither_norms_nor_biases(name):
    np.savez("t.npz", inputs=np.random.default_rng(0).random((40, 1, 8, 8), np.float32), targets=np.arange(40) % 2)
    trainctl("init", name, "-o", "r.yaml")
    one_step = "max_duration=1ba", "schedulers=None", "eval_subset_num_batches=1", "output_dir=."
    trainctl("fit", "r.yaml", *one_step, "run_name=a")
    trainctl("fit", "r.yaml", *one_step, "run_name=b", "optimizer.weight_decay=0")
    undecayed = stored_weights("b/checkpoints/latest-rank0")
    for key, weights in stored_weights().items():
        assert torch.equal(weights, undecayed[key]) == (weights.dim() <= 1), key


def test_a_tables_draft_decays_matrices_and_neither_norms_nor_biases():
    write_table()
    trainctl("init", "t.csv", "-o", "r.yaml")
    # With this eps, a step is nothing but decay.
    only_decay = (
        "max_duration=1ba",
        "schedulers=None",
        "optimizer.eps=1e30",
        "eval_subset_num_batches=1",
        "output_dir=.",
    )
    trainctl("fit", "r.yaml", *only_decay, "run_name=b", "lr=0")
    trainctl("fit", "r.yaml", *only_decay, "run_name=a", "lr=1")
    draft = yaml.safe_load(Path("r.yaml").read_text())
    before = stored_weights("b/checkpoints/latest-rank0")
    for key, after in stored_weights().items():
        decay = draft["optimizer"]["adamw"]["weight_decay"] if after.dim() > 1 and not key.endswith("bias") else 0
        if key.startswith(("embedding.", "members.")):
            decay = draft["param_groups"][0]["weight_decay"] if key == "embedding.weight" else 0
        torch.testing.assert_close(after, before[key] * (1 - decay), msg=key)


@pytest.mark.parametrize("setting", ["save_weights_only=true", "save_num_checkpoints_to_keep=0"])
def test_a_gap_between_saves_is_refused_where_there_is_nothing_to_resume_from(setting):
    assert (
        "save_max_gap: is for saves to resume"
        in trainctl("check", "small.yaml", "save_max_gap=1m", setting, code=2).err
    )
    Path("whole.yaml").write_text(trainctl("check", "small.yaml").out)
    trainctl("check", "whole.yaml", setting)
