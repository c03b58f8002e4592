"""Real pretrained models against the libraries that they come from."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers

from following import fit_in_order
from language import AWKWARD, CLASSES, assert_same_ids, exported, fit_text, manual_text, pretrained
from support import LATEST, probabilities, trainctl

MODELS = {
    "gpt2": "distilbert/distilgpt2",
    "bert": "google-bert/bert-base-uncased",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


@pytest.mark.parametrize(
    "name", [*MODELS.values(), "google-bert/bert-base-multilingual-cased", "FacebookAI/roberta-base"]
)
def test_published_tokenizers_give_pythons_ids(name, on_hub):
    assert_same_ids(on_hub(name), [*AWKWARD, manual_text()])


@pytest.mark.parametrize("key", MODELS)
def test_a_language_models_logits_match_before_and_after_training(key, on_hub):
    name = on_hub(MODELS[key])
    Path("t.txt").write_text(manual_text()[:5000])
    lines = ["The capital of France is", "Él said 你好 to 12 of them, and then"]
    lines = [f"{line} [MASK]." for line in lines] if key == "bert" else lines
    Path("lines.txt").write_text("\n".join(lines))

    def differences(model, tokenizer):
        for line, ours in zip(lines, probabilities("lines.txt"), strict=True):
            with torch.no_grad():
                logits = model(**tokenizer(line, return_tensors="pt")).logits[0, -3 if key == "bert" else -1]
            yield np.abs(np.log(ours) - logits.log_softmax(-1).numpy()).max()

    data = {"text": {"path": "t.txt", "seq_len": 24}}
    fit_text(pretrained(key, name), data, "lr=0", "max_duration=1ba")
    original = CLASSES[key].from_pretrained(name, dtype=torch.float32), transformers.AutoTokenizer.from_pretrained(name)
    assert max(differences(*original)) < 1e-3
    if key != "bert":
        model, tokenizer = original
        ids = model.generate(**tokenizer(lines[0], return_tensors="pt"), do_sample=False, max_new_tokens=12)[0]
        ours = trainctl("generate", LATEST, "--prompt", lines[0], "--temperature", 0, "--max_new_tokens", 12).out
        assert ours == tokenizer.decode(ids, skip_special_tokens=True) + "\n"

    fit_text(pretrained(key, name), data, "lr=0.001", "save_overwrite=true")
    assert max(differences(exported(key, "--dtype", "fp32"), transformers.AutoTokenizer.from_pretrained("out"))) < 1e-3
    assert max(differences(*original)) > 1e-2


def test_resnet18s_logits_match_before_and_after_training(on_hub):
    name = on_hub("timm/resnet18.a1_in1k")
    torch.manual_seed(0)
    inputs, targets = torch.randn(20, 3, 96, 96), torch.arange(980, 1000)

    def difference(source):
        with torch.no_grad():
            expected = timm.create_model(source, pretrained=True).eval()(inputs).log_softmax(-1)
        return np.abs(np.log(probabilities("t.npz")) - expected.numpy()).max()

    # Training moves batch norm's statistics even at a rate of 0, so the start is scored by a run that takes no step.
    model = "model={resnet: {model_name: resnet18, pretrained: true}}"
    fit_in_order([inputs], targets, model, "--pause-at", "0ba", code=75)
    assert difference(f"hf-hub:{name}") < 1e-3
    fit_in_order([inputs], targets, model, "--resume")
    trainctl("export", LATEST, "-o", "out")
    assert difference("local-dir:out") < 1e-3 < difference(f"hf-hub:{name}")
