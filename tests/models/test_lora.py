"""LoRA against PEFT."""

import copy
from pathlib import Path

import peft
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from export_model import export_model
from following import exported_module, fit_in_order
from language import (
    CLASSES,
    assert_same_weights,
    assert_steps_match,
    exported,
    fit_text,
    pretrained,
    sentences,
    stored_weights,
    tiny,
    windows,
)
from support import LATEST, assert_same_run, fit, probabilities, trainctl

TEXT = {"text": {"path": "t.txt", "seq_len": 8}}


@pytest.fixture(autouse=True)
def text(workplace):
    Path("t.txt").write_text("\n".join(sentences(100)))
    return Path("t.txt").read_text()


def with_adapter(model, folder, checkpoint=LATEST, **options):
    trainctl("export", checkpoint, "-o", folder, "--adapter")
    adapted = peft.PeftModel.from_pretrained(copy.deepcopy(model), folder, **options)
    assert peft.get_peft_model_state_dict(adapted).keys() == load_file(f"{folder}/adapter_model.safetensors").keys()
    return adapted


@pytest.mark.parametrize(
    ("key", "lora"), [("gpt2", "4"), ("llama", "{rank: 2, alpha: 3, targets: [q_proj, '*.1.mlp']}")]
)
def test_training_follows_peft_and_both_exports_give_its_model(key, lora, text):
    model, tokenizer = tiny(key)
    fit_text(pretrained(key), TEXT, f"lora={lora}", "lr=0", "run_name=start")
    theirs = with_adapter(model, "start/adapter", "start/checkpoints/latest-rank0", is_trainable=True)
    fit_text(pretrained(key), TEXT, f"lora={lora}")
    assert_steps_match(theirs, windows(tokenizer(text).input_ids, 8))

    assert_same_weights(with_adapter(model, "adapter"), theirs)
    assert_same_weights(exported(key), theirs.merge_and_unload())
    ours = stored_weights()
    assert all(torch.equal(ours[name], tensor) for name, tensor in load_file("base/model.safetensors").items())
    assert len([name for name in ours if "lora_B" in name]) == (8 if key == "gpt2" else 5)


@pytest.mark.parametrize("lora", ["2", "{rank: 2, also_train: []}"])
def test_a_classifiers_new_head_and_pooler_are_saved_with_the_adapter(lora):
    _, tokenizer = tiny("bert", initializer_range=0.5)
    model = CLASSES["bert_classification"].from_pretrained("base")
    lines = sentences(12)
    Path("t.csv").write_text("text,label\n" + "".join(f"{line},{at % 2}\n" for at, line in enumerate(lines)))
    fit_text(pretrained("bert_classification"), {"table": {"path": "t.csv", "target": "label"}}, f"lora={lora}")
    assert stored_weights()["classifier.bias"].any() == (lora == "2")
    logits = with_adapter(model, "adapter")(**tokenizer(lines, padding=True, return_tensors="pt")).logits
    assert probabilities("t.csv") == pytest.approx(logits.softmax(-1).detach().numpy(), abs=1e-5)


def test_a_convolutional_network_is_adapted_from_load_path():
    inputs, targets = torch.randn(40, 1, 8, 8), torch.arange(40) % 3
    fit_in_order([inputs], targets, "model=mnist_classifier", "run_name=base")
    trainctl("export", "base/checkpoints/latest-rank0", "-o", "before")
    start = "load_path=before/model.safetensors", "lora={rank: 2, dropout: 0.1}"
    fit_in_order([inputs], targets, "model=mnist_classifier", *start, lr=0.1)
    trainctl("export", LATEST, "-o", "out")
    base = exported_module("before")
    assert not torch.equal(exported_module().conv2.weight, base.conv2.weight)
    for model in (exported_module(), with_adapter(base, "adapter").eval()):
        assert probabilities("t.npz") == pytest.approx(model(inputs).softmax(-1).detach().numpy(), abs=1e-5)


def test_an_exported_model_is_adapted():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 3))
    inputs, targets = torch.randn(40, 6), torch.arange(40) % 3
    export_model(model, (inputs,), "m.pt2")
    fit_in_order([inputs], targets, "model={exported: {path: m.pt2}}", "lora=2", lr=0.1)
    assert torch.equal(stored_weights()["2.weight"], model[2].weight)
    adapted = with_adapter(model, "adapter")
    trainctl("export", LATEST, "-o", "out")
    model.load_state_dict(load_file("out/model.safetensors"), strict=True)
    for one in (model, adapted):
        assert probabilities("t.npz") == pytest.approx(one(inputs).softmax(-1).detach().numpy(), abs=1e-5)


def test_a_run_with_adapters_resumes_exactly():
    lora = "lora={rank: 2, dropout: 0.1, on_random_weights: true}"
    fit(lora, "run_name=b")
    fit(lora, "--pause-at", "1ep", code=75)
    assert "lora.rank: was 2" in fit(lora, "lora.rank=3", "--resume", code=2).err
    fit(lora, "--resume")
    assert_same_run("a", "b")
    for other in ("lora=None", "lora={rank: 2, alpha: 1}"):
        assert (
            "rank 2 and alpha 4"
            in fit(other, f"load_path={LATEST}", "load_weights_only=true", "run_name=c", code=2).err
        )


@pytest.mark.parametrize(
    ("lora", "message"),
    [
        ("{targets: [q_proj]}", "matches no linear layer"),
        ("{targets: [lm_head]}", "shares its weight"),
        ("{also_train: [nothing]}", "lora.also_train"),
        ("{r: 4}", "the key is rank"),
    ],
)
def test_settings_that_do_not_suit_the_model_are_refused(lora, message):
    tiny("gpt2")
    assert message in fit_text(pretrained("gpt2"), TEXT, f"lora={lora}", code=2).err


def test_an_adapter_on_loaded_weights_names_no_base():
    tiny("gpt2")
    fit_text(pretrained("gpt2"), TEXT, "run_name=full")
    loaded = "load_path=full/checkpoints/latest-rank0", "load_weights_only=true"
    assert "lacks" not in fit_text(pretrained("gpt2"), TEXT, "lora=2", *loaded).err
    assert "names no base model" in trainctl("export", LATEST, "-o", "out", "--adapter").err
    assert peft.PeftConfig.from_pretrained("out").base_model_name_or_path is None


def test_a_short_name_for_one_of_its_keys_leads_to_the_full_one():
    assert "did you mean lora.rank?" in fit("lora=2", "--rank=4", code=2).err


def test_it_cannot_be_added_in_mid_run():
    fit("--pause-at=1ep", code=75)
    assert "lora: was None and cannot become set" in fit("lora=2", "--resume", code=2).err


class Tagger(nn.Module):
    """Its names are not in the alphabet's order, and its body is frozen."""

    def __init__(self, convolves):
        super().__init__()
        self.words, self.mix = nn.Embedding(50, 6), nn.Linear(6, 6).requires_grad_(False)
        self.head, self.axis = (nn.Conv1d(6, 3, 1), 1) if convolves else (nn.Linear(6, 3), 2)

    def forward(self, tokens):
        return self.head(self.mix(self.words(tokens)).transpose(self.axis, 2))


@pytest.mark.parametrize("convolves", [False, True])
def test_an_exported_taggers_head_is_trained_and_its_frozen_body_adapted(convolves):
    model, tokens = Tagger(convolves), torch.randint(50, (40, 5))
    export_model(model, tokens, "m.pt2")
    fit_in_order([tokens], tokens % 3, "model={exported: {path: m.pt2}}", "lora=2")
    trained = {name.split(".", 1)[1].rsplit(".", 1)[0] for name in load_file(LATEST) if name.startswith("optimizer.")}
    assert trained == {"head.weight", "head.bias", "mix.lora_A.weight", "mix.lora_B.weight"}
