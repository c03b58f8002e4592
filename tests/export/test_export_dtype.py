"""The type of exported weights."""

import json
import re
from pathlib import Path

import pytest
import torch
from safetensors.numpy import load_file as load_arrays
from safetensors.torch import load_file

from forgery import forge
from language import exported, fit_text, pretrained, sentences, tiny
from support import LATEST, fit, trainctl

TEXT = {"text": {"path": "t.txt", "seq_len": 8}}


def tune(dtype, *arguments, **sizes):
    Path("t.txt").write_text("\n".join(sentences(100)))
    model, _ = tiny("llama", **sizes)
    model.to(dtype).save_pretrained("base")
    fit_text(pretrained("llama"), TEXT, *arguments)


def export(folder, *arguments, checkpoint=LATEST):
    said = trainctl("export", checkpoint, "-o", folder, *arguments).err
    return load_file(f"{folder}/model.safetensors"), said


def types(weights):
    return {tensor.dtype for tensor in weights.values()}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_the_default_is_the_sources_type_and_the_config_agrees(dtype):
    tune(dtype)
    assert exported("llama").dtype == dtype
    assert types(load_file("out/model.safetensors")) == {dtype}


def test_a_run_that_has_no_note_of_its_source_stays_fp32():
    tune(torch.bfloat16)
    forge(tensors={"asset.source_dtype": None})
    assert types(export("out", checkpoint="forged")[0]) == {torch.float32}


@pytest.mark.parametrize(("name", "dtype"), [("f16", torch.float16), ("bf16", torch.bfloat16)])
def test_weights_of_32_bits_are_rounded_as_pytorch_does(name, dtype):
    tune(torch.float32)
    exact, rounded = export("exact", "--dtype", "f32")[0], export("out", "--dtype", name)[0]
    assert all(torch.equal(rounded[key], tensor.to(dtype)) for key, tensor in exact.items())
    assert f"torch.{json.loads(Path('out/config.json').read_text())['dtype']}" == str(dtype)


@pytest.mark.parametrize("lora", ["4", "None"])
def test_changes_that_are_smaller_than_the_gaps_of_bf16_are_kept(lora):
    rate = "optimizer={adamw: {lr: 1e-4, weight_decay: 0}}"
    tune(torch.bfloat16, f"lora={lora}", rate, hidden_size=128, intermediate_size=256)
    base, exact = load_file("base/model.safetensors"), export("exact", "--dtype", "fp32")[0]
    rounded, said = export("out")

    def change(weights):
        return torch.cat([(weights[name].double() - base[name].double()).flatten() for name in base])

    def kept(weights):
        return (change(weights) @ change(exact) / change(exact).square().sum()).item()

    by_nearest = kept({name: tensor.bfloat16() for name, tensor in exact.items()})
    assert by_nearest < 0.7
    assert kept(rounded) == pytest.approx(1, abs=0.05)
    for name, tensor in exact.items():
        torch.testing.assert_close(rounded[name].float(), tensor, rtol=2**-7, atol=0)
    assert not change(rounded)[change(exact) == 0].any()
    shares = [int(share) / 100 for share in re.findall(r"(\d+)%", said)]
    assert shares == pytest.approx([kept(rounded), by_nearest] if lora == "4" else [], abs=0.01)
    export("again")
    assert Path("again/model.safetensors").read_bytes() == Path("out/model.safetensors").read_bytes()


def test_an_adapter_stays_fp32_unless_a_type_is_asked_for():
    tune(torch.bfloat16, "lora=2")
    for arguments, dtype in [((), torch.float32), (("--dtype", "bf16"), torch.bfloat16)]:
        trainctl("export", LATEST, "-o", "out", "--adapter", "--overwrite", *arguments)
        assert types(load_file("out/adapter_model.safetensors")) == {dtype}


def test_a_regressor_keeps_the_precision_that_its_units_need():
    tiny("bert")[0].bfloat16().save_pretrained("base")
    rows = [f"{line},{2000 + at / 4}\n" for at, line in enumerate(sentences(12))]
    Path("t.csv").write_text("text,year\n" + "".join(rows))
    fit_text(pretrained("bert_classification"), {"table": {"path": "t.csv", "target": "year"}})
    weights, said = export("out")
    assert types(weights) == {torch.float32}
    assert "stay fp32" in said


def test_a_value_beyond_fp16_and_an_unknown_type_are_errors():
    fit("max_duration=1ba")
    forge(tensors={"model.fc1.bias": load_arrays(LATEST)["model.fc1.bias"] * 0 + 70_000})
    refusal = trainctl("export", "forged", "-o", "out", "--dtype", "fp16", code=2).err
    assert "fc1.bias holds 7" in refusal
    assert "too large for fp16" in refusal
    assert not Path("out").exists()
    weights, _ = export("out", "--dtype", "bf16", checkpoint="forged")
    assert weights["fc1.bias"][0].item() == pytest.approx(70_000, rel=2**-8)
    assert "--dtype" in trainctl("export", LATEST, "-o", "other", "--dtype", "int8", code=2).err
