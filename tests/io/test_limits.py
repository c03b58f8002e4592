"""The refusals of docs/limits.md, and inputs that are large but within them. Large files here are mostly holes."""

import json
import os
import re
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import tokenizers

from forgery import TEXT, fit_language_model, forge
from support import LATEST, fit, fit_on, metadata, predictions, preprocessing, resolved, trainctl

MEMORY = 1024 * sum(map(int, re.findall(r"(?:Mem|Swap)Total: +(\d+)", Path("/proc/meminfo").read_text())))
MIB = 2**20


def write_sparse(path, size, start=b""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(start)
    os.truncate(path, size)


def keys(count):
    return dict.fromkeys((f"k{number}" for number in range(count)), 1)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (lambda: {"run_name": "x" * MIB}, "at most 1 MiB"),
        (lambda: {"freeze": [1] * 100_000}, "the limit is 100,000 values"),
        (lambda: {"train_dataset": {"table": {"types": keys(10_001)}}}, "more than 10,000 keys"),
        (lambda: {"model": {"layers": ["relu"] * 2001}}, "model.layers.net: has more than 2,000 entries"),
        (lambda: {"inherits": ["small.yaml"] * 201}, "above 200 inherited files"),
        (lambda: keys(5000), "and at least 950 more"),
    ],
)
def test_a_recipe_past_a_limit_is_refused(recipe, message):
    Path("large.yaml").write_text(json.dumps(recipe()))
    assert message in trainctl("check", "small.yaml", "large.yaml", code=2).err


def test_a_long_network_and_a_weight_for_each_of_imagenet_21ks_classes_fit_in_a_recipe():
    model = {"layers": {"net": ["relu"] * 2000, "class_weights": [1] * 21_841}}
    Path("large.yaml").write_text(json.dumps({"model": model}))
    net = resolved("small.yaml", "large.yaml")["model"]["layers"]["net"]
    assert [next(iter(layer)) for layer in net] == ["relu", *(f"relu+{repeat}" for repeat in range(1, 2000))]


def test_a_sweep_has_a_most_points_and_lists_only_its_first_problems():
    values = ",".join(map(str, range(1, 401)))
    grids = "--grid", f"seed={values}", "--grid", f"lr={values}"
    assert "more than 100000 points" in trainctl("sweep", "small.yaml", *grids, code=2).err
    assert trainctl("sweep", "small.yaml", "--grid", f"dropout={values}", code=2).err.count("out of range") == 50


@pytest.mark.parametrize(
    ("model", "code", "message"),
    [
        ({"layers": [{"repeat": {"times": 10**9, "net": ["relu"]}}]}, 2, "more than 100,000 layers"),
        ({"mlp": {"hidden": [1] * 10_001}}, 2, "more than 10,000 layers"),
        ({"layers": [{"conv2d": {"out": 64, "padding": 10**6}}]}, 5, "conv2d: its output for one sample needs"),
        ({"mlp": {"hidden": [16384] * (2 + MEMORY // 2**29)}}, 5, "the run needs at least"),
    ],
)
def test_a_model_past_a_limit_is_refused(model, code, message):
    assert message in fit(f"model={json.dumps(model)}", code=code).err


def test_a_language_model_whose_layers_fit_only_one_by_one_is_refused():
    Path("t.txt").write_text(TEXT)
    model = f"model={{gpt2: {{model_config: {{n_embd: 6144, n_layer: {2 + MEMORY // 2**30}}}}}}}"
    assert "the run needs at least" in fit_on("{text: {path: t.txt, seq_len: 8}}", model, code=5).err


@pytest.mark.parametrize("columns", [1_000_001, 3_000_000])
def test_a_table_has_a_most_columns(columns):
    Path("t.csv").write_text("1," * (columns - 1) + "1\n")
    data = "{table: {path: t.csv, target: y, header: false}}"
    assert "t.csv: has more than 1,000,000 columns" in fit_on(data, code=3).err


def test_a_wide_table_with_one_name_for_all_columns_is_trained_on_and_predicted_from():
    values = np.random.default_rng(0).uniform(1, 9, (16, 20_000))
    lines = [",".join(["y"] + ["x"] * 20_000)]
    lines += [",".join(["ab"[number % 2], *(f"{value:.3f}" for value in row)]) for number, row in enumerate(values)]
    Path("t.csv").write_text("\n".join(lines))
    fit_on("{table: {path: t.csv, target: y}}", "max_duration=1ba")
    last = preprocessing()["features"][-1]
    assert (last["name"], last["mean"]) == ("x.19999", pytest.approx(values[:, -1].mean(), abs=1e-3))
    assert len(predictions("t.csv")) == 16


def test_an_image_has_a_most_pixels_and_bytes():
    fit("max_duration=1ba")
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0)
    Path("wide.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)))
    assert "250,000,000" in trainctl("predict", LATEST, "wide.png", code=3).err
    write_sparse("long.png", 1024 * MIB + 1)
    assert "more than 1 GiB" in trainctl("predict", LATEST, "long.png", code=3).err


@pytest.mark.parametrize(
    ("file", "mebibytes", "setting"),
    [
        ("base/config.json", 32, "model={gpt2: {pretrained_model_name: base}}"),
        ("base/tokenizer.json", 256, "train_dataset={text: {path: small.yaml, tokenizer: base}}"),
        ("base/train/meta.json", 32, "train_dataset={wds_mnist: {remote: base}}"),
    ],
)
def test_a_file_that_is_read_whole_has_a_largest_size(file, mebibytes, setting):
    write_sparse(file, mebibytes * MIB + 1)
    assert f"at most {mebibytes} MiB" in fit(setting, code=3).err


def test_a_tokenizer_has_a_most_stages_and_ids():
    data = "train_dataset={text: {path: small.yaml, tokenizer: t.json}}"
    stages = {"type": "Sequence", "pretokenizers": [{"type": "Digits"}] * 100}
    for more, largest_id, message in ({"pre_tokenizer": stages}, 0, "more than 100 stages"), ({}, 2**22, "4194304"):
        Path("t.json").write_text(json.dumps(more | {"model": {"merges": [], "vocab": {"a": largest_id}}}))
        assert message in fit(data, code=3).err


def test_thousands_of_added_tokens_that_start_alike_are_matched_as_in_python():
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({character: id for id, character in enumerate("é<>0123456789")}, [])
    )
    tokenizer.add_tokens([f"<{number}{end}" for number in range(2500) for end in ("", ">", "é")])
    tokenizer.save("t.json")
    text = "".join(f"<{number * 7}{'>é<'[number % 3]}" for number in range(500))
    Path("many.txt").write_text(text)
    fit_language_model("{text: {path: many.txt, tokenizer: t.json, seq_len: 8}}", "val_dataset=None")
    [cached] = Path("cache/trainctl/tokens").glob("*.tokens")
    assert np.frombuffer(cached.read_bytes()[:-40], np.uint16).tolist() == tokenizer.encode(text).ids


def test_a_file_larger_than_memory_is_mapped_and_such_an_archive_is_refused_unread():
    header = json.dumps({"w": {"dtype": "U8", "shape": [2 * MEMORY], "data_offsets": [0, 2 * MEMORY]}}).encode()
    write_sparse("large", 8 + len(header) + 2 * MEMORY, struct.pack("<Q", len(header)) + header)
    assert f"{2 * MEMORY:,} bytes" in trainctl("inspect", "large").out
    member = tarfile.TarInfo("checkpoint.safetensors")
    member.size = 2 * MEMORY
    Path("large.tar").write_bytes(member.tobuf() + bytes(1024))
    assert "large.tar: reading it needs" in trainctl("inspect", "large.tar", code=5).err


def test_a_checkpoints_header_has_limits_of_its_own():
    fit("max_duration=1ba")
    nested = json.loads("[" * 200 + "]" * 200)
    for entries in (
        {"shards": {"rank": 0, "files": list(keys(65_537))}},
        {"preprocessing": preprocessing() | {"num_classes": 10**8 + 1}},
        {"preprocessing": preprocessing() | {"unused": nested}},
    ):
        forge(**entries)
        assert "header is damaged" in trainctl("inspect", "forged", code=3).err


def test_one_long_name_does_not_widen_all_that_inspect_shows():
    fit("max_duration=1ba")
    forge(aliases=json.loads(metadata(LATEST)["aliases"]) | {"x" * 100_000: "model.fc1.weight"})
    assert len(trainctl("inspect", "forged").out) < 20_000
