"""A Hub id or a model's folder in the place of a checkpoint."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

from language import edit_json, fit_text, pretrained, sentences, tiny
from support import predictions, probabilities, trainctl


def metric(name, *arguments):
    return trainctl("eval", *arguments).result["metrics"][f"metrics/eval/{name}"]


def write_table(labels, header="text,label"):
    lines = sentences(len(labels))
    Path("t.csv").write_text(f"{header}\n" + "".join(f"{a},{b}\n" for a, b in zip(lines, labels, strict=True)))
    return lines


def logits_of(model, tokenizer, lines):
    return model(**tokenizer(lines, padding=True, return_tensors="pt")).logits.detach()


def test_a_language_model_of_the_hub_is_scored_continued_and_exported(hub):
    model, tokenizer = tiny("llama")
    commit = hub.publish("me/tiny", "base")
    for text, length in [("\n".join(sentences(60)), 48), ("the lazy fox sings", None)]:
        Path("t.txt").write_text(text)
        ids = torch.tensor(tokenizer(text).input_ids)
        rows = ids.unfold(0, length + 1, length) if length else ids[None]
        expected = torch.nn.functional.cross_entropy(model(rows[:, :-1]).logits.transpose(1, 2), rows[:, 1:])
        assert metric("HFCrossEntropy", "me/tiny", "t.txt") == pytest.approx(expected.item(), rel=1e-5)

    best = model(ids[None]).logits[0, -1].softmax(-1).max().item()
    assert float(predictions("t.txt", checkpoint="me/tiny")[0]["confidence"]) == pytest.approx(best, rel=1e-4)
    theirs = model.generate(ids[None], max_new_tokens=5, do_sample=False)[0, len(ids) :]
    greedy = "--prompt", text, "--temperature=0", "--max_new_tokens=5", "--no_prompt"
    assert trainctl("generate", f"me/tiny@{commit}", *greedy).out == tokenizer.decode(theirs) + "\n"

    trainctl("export", "me/tiny", "-o", "out", "--dtype=bf16")
    ours = load_file("out/model.safetensors")
    assert all(torch.equal(ours[name], tensor.bfloat16()) for name, tensor in model.state_dict().items())
    assert not Path("out/recipe.yaml").exists()
    assert "is being read" in trainctl("export", "base", "-o", "base", "--overwrite", code=2).err
    assert "name some after the checkpoint" in trainctl("eval", "base", code=2).err


@pytest.mark.parametrize("key", ["gpt2", "bert"])
def test_an_exported_folder_scores_as_its_run_does(key):
    tiny(key)
    for name, seed in (("t", 0), ("new", 1)):
        Path(f"{name}.jsonl").write_text("".join(json.dumps({"body": line}) + "\n" for line in sentences(60, seed, 30)))
    fit_text(pretrained(key), {"text": {"path": "t.jsonl", "field": "body", "seq_len": 8}}, "lora=2")
    trainctl("export", "a", "-o", "out")
    ours, of_run = (trainctl("eval", source, "new.jsonl").result["metrics"] for source in ("out", "a"))
    assert ours == pytest.approx(of_run, rel=1e-4)


def test_a_classifier_predicts_its_own_labels_and_takes_them_by_name_or_number():
    names = ["sad", "glad", "calm"]
    model, tokenizer = tiny("bert_classification", id2label=dict(enumerate(names)))
    targets = torch.arange(12) % 3
    logits = logits_of(model, tokenizer, write_table([names[target] for target in targets]))
    assert probabilities("t.csv", checkpoint="base") == pytest.approx(logits.softmax(-1).numpy(), abs=1e-5)
    loss = pytest.approx(torch.nn.functional.cross_entropy(logits, targets).item(), rel=1e-5)
    assert metric("CrossEntropy", "base", "t.csv") == loss

    write_table(targets.tolist(), "review,mood")
    assert metric("CrossEntropy", "base", "t.csv", "val_dataset.target=mood") == loss
    rows = predictions("t.csv", "--text=review", checkpoint="base")
    assert [row["prediction"] for row in rows] == [names[best] for best in logits.argmax(-1)]


def test_a_head_with_one_output_gives_a_number():
    model, tokenizer = tiny("bert_classification", num_labels=1)
    targets = torch.arange(12) / 7
    scores = logits_of(model, tokenizer, write_table(targets.tolist()))[:, 0]
    ours = [float(row["prediction"]) for row in predictions("t.csv", checkpoint="base")]
    assert ours == pytest.approx(scores.tolist(), abs=1e-5)
    assert metric("RMSE", "base", "t.csv") == pytest.approx((scores - targets).square().mean().sqrt().item(), rel=1e-4)


def test_a_head_for_several_labels_gives_each_its_own_probability():
    settings = {"id2label": {0: "x", 1: "y", 2: "z"}, "problem_type": "multi_label_classification"}
    model, tokenizer = tiny("bert_classification", **settings)
    logits = logits_of(model, tokenizer, write_table(["x|z", "y", "y|z", "x"] * 3))
    assert probabilities("t.csv", checkpoint="base") == pytest.approx(logits.sigmoid().numpy(), abs=1e-5)
    targets = torch.tensor([[1.0, 0, 1], [0, 1, 0], [0, 1, 1], [1, 0, 0]] * 3)
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets).item()
    assert metric("CrossEntropy", "base", "t.csv") == pytest.approx(loss, rel=1e-5)


def test_weights_without_a_known_head_are_refused():
    tiny("bert")
    Path("t.txt").write_text("the [MASK] fox")
    assert len(predictions("t.txt", checkpoint="base")) == 1
    transformers.AutoModel.from_pretrained("base").save_pretrained("base")
    assert "its outputs would be random" in trainctl("predict", "base", "t.txt", code=3).err
    edit_json("base/config.json", architectures=["BertForQuestionAnswering"])
    assert "whose head is not built in" in trainctl("predict", "base", "t.txt", code=3).err


def test_a_mistyped_path_is_no_such_file_and_stays_on_this_machine(hub):
    Path("runs").mkdir()
    for path in ("runs/b", "latest-rank0", "model.safetensors", "a/checkpoints/x", "./a", "/nowhere"):
        assert "no such file" in trainctl("generate", path, code=3).err.lower()
    assert not hub.requests
    refusal = trainctl("generate", "rnus/a", code=3).err
    assert "rnus/a: cannot read: no such file" in refusal
    assert "the Hub does not have it" in refusal
