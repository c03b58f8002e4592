"""Checkpoints that leave frozen weights to the pretrained model."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from forgery import asset, forge
from language import fit_text, pretrained, sentences, stored_weights, tiny
from ranks import PIPELINE, ZERO_1
from support import LATEST, assert_same_run, records, trainctl

TEXT = {"text": {"path": "t.txt", "seq_len": 8}}
CACHE = Path("cache/huggingface")


@pytest.fixture(autouse=True)
def commit(workplace, hub):
    Path("t.txt").write_text("\n".join(sentences(100)))
    tiny("llama", tie_word_embeddings=True)[0].bfloat16().save_pretrained("base")
    return hub.publish("me/tiny", "base")


def tune(*arguments, base="me/tiny", lora="{rank: 2, dropout: 0.1}", **options):
    usual = f"lora={lora}", "optimizer={adamw: {lr: 0.01}}", "max_duration=4ba"
    return fit_text(pretrained("llama", base), TEXT, *usual, *arguments, **options)


def change_weights(file="base/model.safetensors"):
    save_file({name: tensor + 1 for name, tensor in load_file(file).items()}, "changed", {"format": "pt"})
    shutil.copy("changed", file)


def base_of(checkpoint=LATEST):
    return json.loads(bytes(load_file(checkpoint)["asset.base_weights.json"].numpy()))


def exported_bytes(run):
    trainctl("export", run, "-o", f"{run}.out", "--dtype=fp32", "--overwrite")
    return Path(f"{run}.out/model.safetensors").read_bytes()


def test_it_holds_what_was_trained_and_every_command_gives_what_a_whole_one_does(commit):
    tune("lora.also_train=[model.norm]")
    tune("lora.also_train=[model.norm]", "save_base_weights=true", "run_name=whole")
    assert {name for name in stored_weights() if "lora_" not in name} == {"model.norm.weight"}
    assert stored_weights("whole/checkpoints/latest-rank0").keys() >= load_file("base/model.safetensors").keys()
    assert (base_of()["source"], base_of()["commit"]) == ("me/tiny", commit)

    Path("new.txt").write_text("\n".join(sentences(20, seed=1)))
    for command, *arguments in [("predict", "new.txt"), ("generate", "--prompt=the", "--seed=1")]:
        assert trainctl(command, "a", *arguments).out == trainctl(command, "whole", *arguments).out
    ours, whole = (trainctl("eval", run, "new.txt").result["metrics"] for run in ("a", "whole"))
    assert ours == whole
    assert exported_bytes("a") == exported_bytes("whole")
    assert f"me/tiny@{commit}" in trainctl("inspect", "a").out


def test_freeze_leaves_out_only_what_it_names():
    tune("freeze=[model.layers.0]", lora="None")
    assert base_of()["tensors"].keys() == {name for name in load_file("base/model.safetensors") if ".0." in name}
    assert stored_weights().keys() == load_file("base/model.safetensors").keys() - base_of()["tensors"].keys()


def test_frozen_weights_that_are_no_longer_the_bases_are_saved():
    tune("freeze=[model.layers.0]", "run_name=first", lora="None")
    tune("load_path=first", "load_weights_only=true")
    first, ours = stored_weights("first/checkpoints/latest-rank0"), stored_weights()
    assert {name for name in ours if "lora_" not in name} == first.keys()
    assert all(torch.equal(ours[name], tensor) for name, tensor in first.items())


@pytest.mark.parametrize(
    "how",
    [("algorithms=ema",), ("-n", "2"), ("-n", "2", ZERO_1, "algorithms=ema"), ("-n", "2", PIPELINE)],
    ids=" ".join,
)
def test_it_resumes_exactly_from_its_commit_on_an_empty_cache_after_the_branch_has_moved(how, hub):
    tune(*how, "run_name=whole", "save_base_weights=true")
    tune(*how, "--pause-at=2ba", code=75)
    change_weights()
    hub.publish("me/tiny", "base")
    shutil.rmtree(CACHE)
    tune(*how, "--resume")
    assert records("a") == records("whole")
    assert all("lora_" in name for name in stored_weights())
    assert exported_bytes("a") == exported_bytes("whole")


def test_it_resumes_offline_with_the_same_bytes():
    tune("run_name=b")
    tune("--pause-at=2ba", code=75)
    tune("--resume", env={"HF_HUB_OFFLINE": "1"})
    assert_same_run("a", "b")


def test_a_resume_can_make_it_whole():
    tune("--pause-at=2ba", code=75)
    tune("--resume", "save_base_weights=true")
    shutil.rmtree(CACHE)
    assert exported_bytes("a")


def test_load_path_keeps_the_commit_that_it_was_trained_on(hub, commit):
    tune("run_name=first")
    change_weights()
    hub.publish("me/tiny", "base")
    tune("load_path=first", "load_weights_only=true", "lr=0")
    assert base_of()["commit"] == commit
    assert exported_bytes("a") == exported_bytes("first")


def test_a_missing_base_is_not_downloaded_on_the_checkpoints_word(hub, commit):
    tune()
    shutil.rmtree(CACHE)
    hub.requests.clear()
    for command in (["generate", "a"], ["eval", "a", "t.txt"], ["export", "a", "-o", "out"], ["inspect", "a"]):
        assert f"fetch them with trainctl inspect me/tiny@{commit}" in trainctl(*command, code=3).err
    assert not hub.requests
    trainctl("inspect", f"me/tiny@{commit}")
    trainctl("generate", "a", "--max_new_tokens=1")


def test_a_base_that_the_hub_has_lost_stops_a_resume_and_spoils_nothing(hub):
    tune("--pause-at=2ba", code=75)
    before = Path(LATEST).read_bytes()
    shutil.rmtree(CACHE)
    hub.commits.clear()
    assert "needs its frozen weights: me/tiny@" in tune("--resume", code=3).err
    assert Path(LATEST).read_bytes() == before


def test_a_base_that_differs_is_an_error():
    tune()
    change_weights(next(CACHE.rglob("snapshots/*/model.safetensors")))
    assert "that the run started from; remove that model from" in trainctl("generate", "a", code=3).err


def test_a_folders_weights_are_saved_unless_the_key_says_otherwise():
    tune("run_name=whole", base="base")
    tune("save_base_weights=false", base="base")
    assert all("lora_" in name for name in stored_weights())
    assert exported_bytes("a") == exported_bytes("whole")
    change_weights()
    assert "put the original weights back" in trainctl("generate", "a", code=3).err
    shutil.rmtree("base")
    assert "that folder is gone" in trainctl("generate", "a", code=3).err
    assert exported_bytes("whole")


def test_the_key_says_so_if_nothing_can_be_left_out():
    assert "checkpoints stay whole" in tune("save_base_weights=false", lora="None").err
    assert "asset.base_weights.json" not in load_file(LATEST)


def test_a_record_that_is_no_id_and_commit_is_refused():
    tune()
    for change in ({"source": "../../x"}, {"commit": "main"}, {"commit": ""}, {"tensors": {"x": 1}}):
        forge(tensors={"asset.base_weights.json": asset(json.dumps(base_of() | change))})
        assert "base_weights.json is damaged" in trainctl("generate", "forged", code=3).err


def test_a_sweep_starts_from_one_and_keeps_its_runs_small():
    tune("run_name=first")
    arguments = "first/recipe.yaml", "load_path=first", "load_weights_only=true", "output_dir=s"
    trainctl("sweep", *arguments, "run_name=None", "--grid", "lr=0.01,0.02")
    saved = list(Path("s").rglob("latest-rank0"))
    assert len(saved) == 2
    assert all("lora_" in name for checkpoint in saved for name in stored_weights(checkpoint))
