"""What is saved and when, the file format, loading, `inspect` and `eval`."""

import io
import json
import os
import resource
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
import xxhash
import yaml
from safetensors.numpy import load_file, save_file

from support import (
    ROOT,
    assert_same_run,
    column,
    fit,
    fit_on,
    is_sanitized,
    metadata,
    records,
    saved_names,
    tensors,
    trainctl,
)

LATEST = "a/checkpoints/latest-rank0"
VERSION_1 = ROOT / "tests/golden/version-1.checkpoint"


def test_python_opens_a_checkpoint_and_finds_what_the_format_page_says():
    fit()
    stored, header = load_file(LATEST), metadata(LATEST)
    parameters = ["fc1.weight", "fc1.bias", "fc2.weight", "fc2.bias"]
    slots = [f"optimizer.{name}.{slot}" for name in parameters for slot in ("exp_avg", "exp_avg_sq", "step")]
    assert set(stored) == {*(f"model.{name}" for name in parameters), *slots, "data.samples", "data.sides"}
    assert header["format_version"] == "2"
    assert json.loads(header["data"])["own_samples"] == len(stored["data.samples"]) == (stored["data.sides"] == 2).sum()
    assert header["recipe"] == Path("a/recipe.yaml").read_text()
    assert json.loads(header["clock"])["sample"] == 4320
    assert json.loads(header["preprocessing"])["divisor"] == 16
    assert json.loads(header["checksums"]) == {
        name: xxhash.xxh3_64_hexdigest(array.tobytes()) for name, array in stored.items()
    }


@pytest.mark.parametrize(
    ("overrides", "names"),
    [
        ([], ["ep2-ba20-rank0", "ep3-ba30-rank0"]),
        (["save_folder=a/checkpoints"], ["ep1-ba10-rank0", "ep2-ba20-rank0", "ep3-ba30-rank0"]),
        (["save_num_checkpoints_to_keep=1"], ["ep3-ba30-rank0"]),
        (["save_num_checkpoints_to_keep=9", "save_interval=2ep"], ["ep2-ba20-rank0", "ep3-ba30-rank0"]),
        (["save_num_checkpoints_to_keep=9", "save_interval=15ba"], ["ep1-ba15-rank0", "ep3-ba30-rank0"]),
        (
            ["save_num_checkpoints_to_keep=9", "save_interval=2000sp"],
            ["ep1-ba14-rank0", "ep2-ba28-rank0", "ep3-ba30-rank0"],
        ),
        (
            ["save_num_checkpoints_to_keep=9", "save_interval=0.4dur"],
            ["ep1-ba12-rank0", "ep2-ba24-rank0", "ep3-ba30-rank0"],
        ),
        (["save_num_checkpoints_to_keep=9", "save_interval=1h"], ["ep3-ba30-rank0"]),
        (
            ["save_num_checkpoints_to_keep=9", "save_interval=0.000000001s", "max_duration=2ba"],
            ["ep0-ba1-rank0", "ep0-ba2-rank0"],
        ),
        (["save_filename=last"], ["last"]),
        (
            [
                "max_duration=13ba",
                "save_filename={run_name}-{batch:04d}-{batch_in_epoch}-{sample}-{sample_in_epoch}-{token}-{token_in_epoch}-{local_rank}{node_rank}{world_size}{local_world_size}",
            ],
            ["a-0010-0-1440-0-0-0-0011", "a-0013-3-1872-432-0-0-0011"],
        ),
    ],
)
def test_checkpoints_come_at_their_interval_and_at_the_end(overrides, names):
    result = fit(*overrides).result
    assert saved_names("a") == sorted([*names, "best-rank0", "latest-rank0"])
    assert os.readlink(LATEST) == names[-1]
    assert result["checkpoint"] == f"a/checkpoints/{names[-1]}"


def test_saving_and_the_link_can_be_turned_off():
    assert fit("save_folder=None").result["checkpoint"] is None
    assert not Path("a/checkpoints").exists()
    fit("run_name=b", "save_latest_filename=None")
    assert saved_names("b") == ["best-rank0", "ep2-ba20-rank0", "ep3-ba30-rank0"]
    assert fit("run_name=c", "save_num_checkpoints_to_keep=0").result["checkpoint"] is None
    assert saved_names("c") == []


@pytest.mark.parametrize(
    ("suffix", "mode"), [(".tar", "r:"), (".tgz", "r:gz"), (".tar.bz2", "r:bz2"), (".tar.lzma", "r:xz")]
)
def test_an_archive_suffix_wraps_the_file_and_the_run_resumes_through_it(suffix, mode):
    fit("run_name=b")
    fit(f"save_filename=ba{{batch}}{suffix}", "max_duration=1ep")
    fit(f"save_filename=ba{{batch}}{suffix}", "--resume")
    with tarfile.open(LATEST, mode) as archive:
        archive.extractall("unpacked", filter="data")
    assert tensors("unpacked/checkpoint.safetensors") == tensors("b/checkpoints/latest-rank0")


def test_load_path_starts_a_new_run_that_continues_the_saved_one(serve):
    fit("save_interval=13ba", "save_num_checkpoints_to_keep=-1")
    address = serve("a").replace("//", "//user:hunter2@")
    ran = fit("run_name=b", "seed=None", f"load_path={address}/checkpoints/ep1-ba13-rank{{rank}}?token=hunter2")
    logged = [{key: line[key] for key in line if not key.startswith("baseline/")} for line in records("b")]
    assert logged == [line for line in records("a") if line["batch"] > 13]
    assert tensors("b/checkpoints/latest-rank0") == tensors(LATEST)
    assert (
        "hunter2" not in ran.err + Path("b/recipe.yaml").read_text() + metadata("b/checkpoints/latest-rank0")["recipe"]
    )


def test_load_path_with_another_batch_size_goes_on_along_the_schedule():
    fit("schedulers=linear_decay", "max_duration=4ep", "--pause-at=2ep", code=75)
    fit("schedulers=linear_decay", "max_duration=4ep", "run_name=b", f"load_path={LATEST}", "train_batch_size=288")
    assert column("b", "lr") == pytest.approx([0.01 * (1 - step / 20) for step in range(10, 20)])


def test_weights_only_starts_the_clock_and_the_optimizer_afresh():
    fit("save_weights_only=true")
    assert all(name.startswith(("model.", "data.")) for name in tensors(LATEST))
    fit("run_name=full")
    fit("run_name=b", f"load_path={LATEST}", "optimizer={sgd: {lr: 0.01}}")
    fit("run_name=c", "load_path=full/checkpoints/latest-rank0", "--load_weights_only", "optimizer={sgd: {lr: 0.01}}")
    assert_same_run("b", "c")
    assert records("b")[0]["batch"] == 1
    assert column("b", "loss/train")[0] < column("a", "loss/train")[0] - 0.2
    assert (
        "load_weights_only"
        in fit("run_name=d", "load_path=full/checkpoints/latest-rank0", "optimizer={sgd: {lr: 1}}", code=2).err
    )


def test_weights_that_do_not_match_the_model():
    save_file({"fc1.bias": np.zeros(16, np.float16), "other": np.zeros(1)}, "some")
    error = fit("load_path=some", code=3).err
    assert "lacks fc1.weight, fc2.bias, fc2.weight, and the model has no other" in error
    assert "'load_ignore_keys=[fc1.weight, fc2, other]'" in error
    partly = "load_path=some", "load_ignore_keys=[fc1.weight, fc2]"
    assert "warning: some: the model has no other" in fit(*partly, "load_strict_model_weights=false").err
    assert "'load_ignore_keys=[fc1.weight, fc2, other]'" in fit("run_name=b", *partly, code=3).err
    assert (
        "fc1.bias has shape [16], but this model needs [8]"
        in fit("run_name=b", "load_path=some", "hidden=8", code=3).err
    )
    save_file({"other": np.zeros(1)}, "none")
    assert "none of its weights" in fit("run_name=b", "load_path=./none", code=3).err


def test_a_full_disk_keeps_the_last_checkpoint_and_leaves_no_fragment():
    fit("max_duration=1ep")
    limit = Path(LATEST).stat().st_size // 2
    ran = fit("--resume", code=5, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert "free some space" in ran.err
    assert ran.result["checkpoint"] == "a/checkpoints/ep1-ba10-rank0"
    assert saved_names("a") == ["best-rank0", "ep1-ba10-rank0", "latest-rank0"]
    fit("--resume")
    fit("run_name=b")
    assert_same_run("a", "b")


def safetensors_file(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def tar_file(member):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.add(VERSION_1, member)
    return data.getvalue()


def floats(shape, offsets, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "is empty"),
        (lambda: b"model: mlp\n", "not a checkpoint"),
        (lambda: struct.pack("<Q", 2**62) + b"{}", "not a safetensors file"),
        (lambda: safetensors_file({"w": floats([2**38], [0, 2**40])}), "truncated inside w"),
        (lambda: safetensors_file({"w": floats([2**40, 2**40], [0, 0])}), "does not match its offsets"),
        (lambda: safetensors_file({"w": floats([-1], [0, 4])}), "sizes of w"),
        (lambda: safetensors_file({"w": floats([1], [0, 4], "F33")}), "unknown type"),
        (lambda: safetensors_file({"w": floats([2], [0, 8]), "v": floats([2], [4, 12])}, bytes(12)), "overlaps"),
        (lambda: tar_file("../outside"), "the archive holds neither"),
        (lambda: VERSION_1.read_bytes().replace(b'"format_version":"1"', b'"format_version":"3"'), "upgrade trainctl"),
    ],
)
def test_an_inconsistent_file_is_refused_without_a_large_allocation(make, cause):
    Path("bad").write_bytes(make())
    limit = resource.RLIM_INFINITY if is_sanitized else 2**29  # A sanitizer maps terabytes for itself.
    ran = trainctl(
        "inspect", "bad", code=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    )
    assert ran.err.startswith("bad: ")
    assert cause in ran.err


def test_a_version_1_checkpoint_opens_evaluates_and_resumes():
    shown = trainctl("inspect", VERSION_1).out
    assert "all checksums match" in shown
    assert "optimizer.fc1.weight.exp_avg" in shown
    header = metadata(VERSION_1)
    recorded = json.loads(header["state"])["metrics"]["metrics/eval/CrossEntropy"]
    assert trainctl("eval", VERSION_1).result["metrics"]["metrics/eval/CrossEntropy"] == pytest.approx(
        recorded, rel=1e-5
    )

    # The same run from its start must reach the same weights: the random draws are part of the format.
    Path("recipe.yaml").write_text(header["recipe"])
    trainctl("fit", "recipe.yaml", "run_name=fresh", "max_duration=40ba")
    Path("a/checkpoints").mkdir(parents=True)
    Path("a/checkpoints/ep3-ba30-rank0").write_bytes(VERSION_1.read_bytes())
    trainctl("fit", "recipe.yaml", "--resume", "max_duration=40ba")
    assert column("a", "loss/train") == pytest.approx(column("fresh", "loss/train")[30:], rel=1e-4)


@pytest.mark.parametrize("data", [[], ["val_dataset=None", "val_fraction=0.2"]])
def test_eval_repeats_the_runs_last_evaluation_and_writes_only_its_output(data):
    store = "loggers={object_store: {object_store_hparams: {provider: local, container: store}}}"
    trained = fit(*data, "seed=None", store).result
    before = sorted(Path().rglob("*"))
    result = trainctl("eval", LATEST, "-o", "out.json").result
    del trained["metrics"]["loss/train"]
    assert result["metrics"] == trained["metrics"]
    assert result["batch"] == trained["batch"]
    assert json.loads(Path("out.json").read_text()) == result
    assert sorted(Path().rglob("*")) == sorted([*before, Path("out.json")])


def test_eval_takes_other_data_and_defaults_to_the_test_split():
    fit("val_dataset=None")
    assert trainctl("eval", LATEST).result["metrics"]["metrics/eval/samples"] == 355
    assert (
        trainctl("eval", LATEST, "val_dataset={digits: {is_train: true}}").result["metrics"]["metrics/eval/samples"]
        == 1442
    )
    assert "has trained on this data" in trainctl("eval", LATEST, "val_fraction=0.2", code=3).err
    assert trainctl("eval", LATEST, "hidden=8", code=3).result["status"] == "failed"
    assert yaml.safe_load(metadata(LATEST)["recipe"])["val_dataset"] is None


def test_safetensors_may_have_rare_types_but_no_stray_bytes():
    import torch
    from safetensors.torch import save_file

    types = torch.complex64, torch.float8_e8m0fnu, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz
    unused = {str(dtype): torch.ones(3).to(dtype) for dtype in types}
    save_file({"inputs": torch.rand(32, 2), "targets": torch.arange(32) % 2} | unused, "t.safetensors")
    data = "{tensors: {path: t.safetensors}}"
    fit_on(data, "--dry-run")
    with open("t.safetensors", "ab") as file:
        file.write(b"x")
    assert "stray bytes after its last tensor" in fit_on(data, "--dry-run", code=3).err
