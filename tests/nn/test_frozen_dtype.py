"""Frozen weights in 16, 8 and 4 bits."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from scipy.stats import norm

from language import assert_steps_match, cached_ids, fit_text, pretrained, sentences, stored_weights, tiny, windows
from support import assert_same_run, column, fit, trainctl

TEXT = {"text": {"path": "t.txt", "seq_len": 12}}
LORA = "lora={rank: 4}", "optimizer={adamw: {lr: 0.01}}", "val_fraction=0.2"
WIDE = {"llama": {"hidden_size": 64, "intermediate_size": 128}, "gpt2": {"n_embd": 64}}
LOSS = "metrics/eval/HFCrossEntropy"


@pytest.fixture(autouse=True)
def text():
    Path("t.txt").write_text("\n".join(sentences(150)))


def as_nf4(matrix):
    """NormalFloat4 (Dettmers and others, 2023): even quantiles of a normal distribution, scaled for each 64 values."""
    edge = 1 - (1 / 32 + 1 / 30) / 2
    above, below = (torch.tensor(norm.ppf(torch.linspace(edge, 0.5, steps)[:-1])) for steps in (9, 8))
    levels = torch.cat([above, torch.zeros(1), -below]).float() / above[0].float()
    blocks = matrix.reshape(-1, 64)
    scales = blocks.abs().amax(1, keepdim=True)
    return (levels[((blocks / scales)[..., None] - levels).abs().argmin(-1)] * scales).view_as(matrix)


@pytest.mark.parametrize(("key", "dtype"), [("llama", "bf16"), ("llama", "nf4"), ("gpt2", "nf4")])
def test_training_goes_as_in_pytorch_on_the_rounded_weights(key, dtype):
    model, _ = tiny(key, **WIDE[key])
    frozen = {name: weight for name, weight in model.named_parameters() if weight.dim() == 2 and "wpe" not in name}
    fit_text(pretrained(key), TEXT, f"freeze=[{', '.join(frozen)}]", f"frozen_dtype={dtype}")
    for name, weight in frozen.items():
        weight.requires_grad_(False)
        if dtype == "bf16" or not ("proj" in name or ".c_" in name):
            weight.copy_(weight.bfloat16())
        else:
            weight.copy_(as_nf4(weight.T).T if key == "gpt2" else as_nf4(weight))
    assert_steps_match(model, windows(cached_ids(), 12))


def test_int8_stays_near_fp32():
    tiny("llama", **WIDE["llama"])
    fit_text(pretrained("llama"), TEXT, *LORA)
    fit_text(pretrained("llama"), TEXT, *LORA, "frozen_dtype=int8", "run_name=b")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=0.01)
    assert column("b", "loss/train") != column("a", "loss/train")


@pytest.mark.parametrize("published", [torch.bfloat16, torch.float16])
def test_weights_of_16_bits_stay_so_and_lose_nothing(published):
    tiny("llama")[0].to(published).save_pretrained("base")
    fit_text(pretrained("llama"), TEXT, *LORA)
    fit_text(pretrained("llama"), TEXT, *LORA, "frozen_dtype=fp32", "run_name=b")
    assert column("a", "loss/train") == pytest.approx(column("b", "loss/train"), rel=1e-5)
    assert stored_weights()["lm_head.weight"].dtype == published


def test_checkpoints_and_exports_have_the_original_weights():
    tiny("llama", **WIDE["llama"])
    score = fit_text(pretrained("llama"), TEXT, *LORA, "frozen_dtype=nf4").result["metrics"][LOSS]
    base, stored = load_file("base/model.safetensors"), stored_weights()
    assert all(torch.equal(stored[name], weight) for name, weight in base.items())

    message = trainctl("export", "a", "-o", "out").err
    assert "are those of their nf4 copies" in message and "trainctl eval a frozen_dtype=fp32" in message
    layer = "model.layers.0.mlp.up_proj"
    change = 2 * stored[f"{layer}.lora_B.weight"] @ stored[f"{layer}.lora_A.weight"]
    torch.testing.assert_close(load_file("out/model.safetensors")[f"{layer}.weight"], base[f"{layer}.weight"] + change)

    def scored(*arguments):
        return trainctl("eval", *arguments).result["metrics"][LOSS]

    assert scored("a") == pytest.approx(score, rel=1e-6)
    Path("new.txt").write_text("\n".join(sentences(30, seed=1)))
    shipped = scored("out", "new.txt", "val_dataset.text.seq_len=12")
    assert scored("a", "new.txt", "frozen_dtype=fp32") == pytest.approx(shipped, rel=1e-5)
    assert scored("a", "new.txt") != pytest.approx(shipped, rel=1e-4)


@pytest.mark.parametrize("base", ["base", "me/tiny"])
def test_a_resume_is_exact(hub, base):
    tiny("llama")
    hub.publish("me/tiny", "base")
    run = pretrained("llama", base), TEXT, *LORA, "frozen_dtype=nf4", "validate_every_n_batches=1"
    fit_text(*run)
    fit_text(*run, "run_name=b", "--pause-at", "2ba", code=75)
    fit_text(*run, "run_name=b", "--resume")
    assert_same_run("a", "b")


def test_a_base_that_changes_during_the_run_is_saved_as_it_was():
    tiny("llama")
    base = {name: weight.clone() for name, weight in load_file("base/model.safetensors").items()}
    overwriting = "callbacks={command: {args: [truncate, -s0, base/model.safetensors], events: [batch_end]}}"
    fit_text(pretrained("llama"), TEXT, *LORA, "frozen_dtype=nf4", overwriting)
    assert Path("base/model.safetensors").stat().st_size == 0
    assert all(torch.equal(stored_weights()[name], weight) for name, weight in base.items())
    assert not list(Path("a/checkpoints").glob(".*.part"))


def test_an_export_does_not_replace_the_base_that_its_run_needs():
    tiny("llama")
    fit_text(pretrained("llama"), TEXT, *LORA, "save_base_weights=false")
    assert "holds the frozen weights" in trainctl("export", "a", "-o", "base", "--overwrite", code=2).err
    trainctl("eval", "a")


def test_it_is_refused_where_it_would_do_nothing():
    assert "frozen_dtype: has no effect" in fit("frozen_dtype=int8", code=2).err
    assert "frozen_dtype: has no effect" in fit("frozen_dtype=int8", "freeze=[fc2]", code=2).err
    fit("frozen_dtype=int8", "freeze=[fc1]")
