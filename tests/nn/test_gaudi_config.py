"""The precision policy: where it comes from, and what its switches do."""

import json
import re
from pathlib import Path

import pytest
import xxhash
import yaml
from safetensors.numpy import load_file, save_file

from language import fit_text, from_config, write_records
from support import COMPAT, LATEST, ROOT, column, fit, metadata, resolved, trainctl

DEFAULTS = dict.fromkeys(["use_fused_adam", "use_fused_clip_norm", "use_torch_autocast", "use_dynamic_shapes"], False)
DEFAULTS |= {"autocast_bf16_ops": None, "autocast_fp32_ops": None}
POLICY = {"use_torch_autocast": True, "use_fused_adam": True, "autocast_fp32_ops": ["gelu"]}
PUBLISHED = COMPAT.parent / "reference/gaudi"


def write_policy(folder="policy", policy=POLICY, encoding="utf-8"):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "gaudi_config.json").write_text(json.dumps(policy | {"transformers_version": "4.1"}), encoding)


def policy_of(*arguments, **options):
    return resolved("small.yaml", *arguments, **options)["gaudi_config"]


@pytest.mark.parametrize("source", ["policy", "policy/gaudi_config.json", "{from: policy}", json.dumps(POLICY)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_resolved_recipe_keeps_only_the_six_values(source, encoding):
    write_policy(encoding=encoding)
    assert policy_of(f"gaudi_config={source}") == DEFAULTS | POLICY


def test_keys_beside_from_win_and_a_recipe_finds_a_policy_beside_it():
    write_policy()
    Path("policy/more.yaml").write_text("gaudi_config: '{recipe_dir}'")
    changes = "gaudi_config.use_fused_adam=false", "gaudi_config.autocast_fp32_ops=None"
    assert policy_of("policy/more.yaml", *changes) == DEFAULTS | {"use_torch_autocast": True}


def test_a_hub_id_takes_a_revision_a_cache_and_a_token(hub):
    write_policy()
    hub.publish("acme/policy", "policy", "v2")
    hub.tokens["acme/policy"] = "secret"
    source = "gaudi_config={from: acme/policy, revision: v2, cache_dir: kept, token_environ: MY_TOKEN}"
    assert "MY_TOKEN is not set" in fit(source, code=5).err
    assert "does not give it out" in fit(source, code=3, env={"MY_TOKEN": "wrong"}).err
    fit(source, "max_duration=1ba", env={"MY_TOKEN": "secret"})
    assert yaml.safe_load(Path("a/recipe.yaml").read_text())["gaudi_config"] == DEFAULTS | POLICY
    assert len(list(Path("kept").glob("models--acme--policy/snapshots/*/gaudi_config.json"))) == 1


@pytest.mark.parametrize("source", ["acme/policy", {"from": "acme/policy", "token_environ": "HOME"}])
def test_a_checkpoint_cannot_make_anyone_ask_the_hub(hub, source):
    fit("max_duration=1ba")
    header = metadata(LATEST)
    header["recipe"] = yaml.safe_dump(yaml.safe_load(header["recipe"]) | {"gaudi_config": source})
    del header["header_checksum"]
    stored = load_file(LATEST)
    parts = [text for pair in sorted(header.items()) for text in pair]
    for name, array in sorted(stored.items()):
        parts += [
            name,
            {"float32": "F32", "int64": "I64", "uint8": "U8"}[array.dtype.name],
            ",".join(map(str, array.shape)),
        ]
    header["header_checksum"] = xxhash.xxh3_64_hexdigest("".join(part + "\0" for part in parts).encode())
    save_file(stored, "forged", header)
    trainctl("eval", "forged")
    assert hub.requests == []


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="needs the policies in TEST_DATA_DIR/reference/gaudi")
@pytest.mark.parametrize("name", ["bert-large", "stable-diffusion-2"])
def test_a_published_policy_trains_unedited_and_is_exported(name):
    ran = fit(f"gaudi_config={PUBLISHED / name}.json")
    assert "turns bf16 on, though precision is fp32" in ran.err
    fit("run_name=b")
    assert column("a", "loss/train") != column("b", "loss/train")
    assert column("a", "loss/train") == pytest.approx(column("b", "loss/train"), rel=0.02)
    trainctl("export", LATEST, "-o", "out")
    published = json.loads((PUBLISHED / f"{name}.json").read_text())
    assert json.loads(Path("out/gaudi_config.json").read_text()) == DEFAULTS | published


@pytest.mark.parametrize("fragment", sorted(ROOT.glob("hparams/precision/*.yaml")), ids=lambda path: path.stem)
def test_a_fragment_lowers_the_precision(fragment):
    assert re.search(r"thread, (bf|fp)16, ", fit(fragment, "max_duration=1ba").err)


@pytest.mark.parametrize("switch", ["use_fused_adam", "use_fused_clip_norm"])
def test_a_switch_picks_the_plain_twin_which_differs_only_by_rounding(switch):
    fused = {"use_fused_adam": True, "use_fused_clip_norm": True}
    for name, policy in [("a", None), ("fused", fused), ("plain", fused | {switch: False})]:
        fit(f"gaudi_config={json.dumps(policy)}", "grad_clip_norm=0.1", f"run_name={name}")
    assert column("fused", "loss/train") == column("a", "loss/train")
    assert column("plain", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-4)
    # Both norms are summed in doubles, so those two may agree to the bit. test_gpu.py sees which operators run.
    assert column("plain", "loss/train") != column("a", "loss/train") or switch == "use_fused_clip_norm"


def test_static_shapes_pad_to_the_full_length_and_change_no_loss():
    write_records("t.jsonl", [{"prompt": "ab", "completion": "c" * (3 + row % 4)} for row in range(12)])
    run = from_config("llama"), {"text": {"path": "t.jsonl", "tokenizer": "bytes", "seq_len": 40}}
    for name, is_dynamic in [("a", True), ("b", False)]:
        policy = f"gaudi_config={{use_dynamic_shapes: {is_dynamic}}}"
        assert ("[4, 40]" in fit_text(*run, policy, "--dry-run").err) != is_dynamic
        fit_text(*run, policy, f"run_name={name}")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-5)


@pytest.mark.parametrize(
    ("lower", "full"),
    [("LOWER_LIST", "FP32_LIST"), ("PT_HPU_AUTOCAST_LOWER_PRECISION_OPS_LIST", "PT_HPU_AUTOCAST_FP32_OPS_LIST")],
)
def test_variables_name_files_that_replace_the_lists(lower, full):
    write_policy()
    Path("lower.txt").write_bytes(b"\xef\xbb\xbfgelu\r\n\r\n pow.Tensor_Scalar  # a remark\r\n")
    Path("full.txt").write_text("linear")
    env = {lower: "lower.txt", full: "full.txt"}
    lists = {"autocast_bf16_ops": ["gelu", "pow.Tensor_Scalar"], "autocast_fp32_ops": ["linear"]}
    assert policy_of("gaudi_config=policy", env=env) == DEFAULTS | POLICY | lists
    assert policy_of("--bf16", "gaudi_config.autocast_fp32_ops=exp", env=env)["autocast_fp32_ops"] == ["exp"]

    # Without a policy they change nothing else, and the run remembers them.
    fit("--bf16", env={full: "full.txt"})
    fit("run_name=b")
    assert column("a", "loss/train") == pytest.approx(column("b", "loss/train"), rel=1e-5)
    assert yaml.safe_load(Path("a/recipe.yaml").read_text())["gaudi_config"]["use_fused_adam"]


def test_lists_that_have_no_effect_are_reported():
    Path("full.txt").write_text("linear")
    assert "FP32_LIST: has no effect in fp32" in fit("--dry-run", env={"FP32_LIST": "full.txt"}).err
    assert "lists of operators have no effect" in fit("--dry-run", "gaudi_config.autocast_bf16_ops=exp").err


@pytest.mark.parametrize(
    ("policy", "env", "code", "message"),
    [
        ("{autocast_bf16_ops: [lineer]}", {}, 2, "not one of LibTorch's operators; did you mean linear?"),
        ("{autocast_fp32_ops: [pow.Tensor_Scaler]}", {}, 2, "did you mean pow.Tensor_Scalar?"),
        ("{autocast_bf16_ops: [pow], autocast_fp32_ops: [pow.Scalar]}", {}, 2, "is in autocast_bf16_ops too"),
        ("{autocast_fp32_ops: [exp]}", {"LOWER_LIST": "exp.txt"}, 2, "exp is in autocast_bf16_ops too"),
        ("{}", {"LOWER_LIST": "wrong.txt"}, 2, "wrong.txt:2: LOWER_LIST: "),
        ("{}", {"LOWER_LIST": "add,mul"}, 3, "name one with an operator on each line"),
        ("{}", {"FP32_LIST": "exp.txt", "PT_HPU_AUTOCAST_FP32_OPS_LIST": "b"}, 2, "means the same as FP32_LIST"),
        ("misspelt", {}, 2, "gaudi_config.json: use_fused_adan: unknown key; did you mean use_fused_adam?"),
        ("old", {}, 2, "hmp_bf16_ops: is from before autocast"),
        ("{from: misspelt, revision: v2}", {}, 2, "revision: is for a policy that `from` names on the Hub"),
        ("absent.json", {}, 3, "absent.json: "),
        ("exp.txt", {}, 3, "exp.txt"),
        (".", {}, 3, "the folder has no gaudi_config.json"),
    ],
)
def test_a_wrong_policy_is_explained(policy, env, code, message):
    write_policy("misspelt", {"use_fused_adan": True})
    write_policy("old", {"hmp_bf16_ops": ["add"]})
    Path("exp.txt").write_text("exp\n")
    Path("wrong.txt").write_text("exp\nnothing_like_it\n")
    assert message in fit("--bf16", f"gaudi_config={policy}", env=env, code=code).result["error"]
