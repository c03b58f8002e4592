"""What the tests of entities, embeddings and rerankers share."""

import pytest
import torch
import transformers

from language import NO_DROPOUT, fit_text, trained_tokenizer
from support import LATEST, column, tensors

BASE = "model={from_pretrained: {name: base}}"
TEN_STEPS = "max_duration=10ba", "optimizer={sgd: {lr: 0.01}}"
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 96}
NARROW = {"intermediate_size": 24}
FAMILIES = {
    **dict.fromkeys(["bert", "xlm-roberta", "mpnet"], NARROW | NO_DROPOUT["bert"]),
    "distilbert": {"hidden_dim": 24} | NO_DROPOUT["distilbert"],
    "modernbert": NARROW | {"local_attention": 6, "cls_token_id": 2, "sep_token_id": 3},
    "gpt2": NO_DROPOUT["gpt2"] | {"classifier_dropout": 0},
    "llama": NARROW | {"classifier_dropout": 0},
}


def saved_model(auto_class, family="bert", folder="base", **settings):
    """A tiny model with its tokenizer. All its tensors are random, so that none can be left out."""
    tokenizer = trained_tokenizer(family if family in ("gpt2", "llama") else "bert")
    tokenizer.model_input_names = ["input_ids", "attention_mask", *["token_type_ids"] * (family == "bert")]
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
    torch.manual_seed(0)
    model = auto_class.from_config(
        transformers.AutoConfig.for_model(family, **(SIZES | FAMILIES[family] | tokens | settings))
    )
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.eval(), tokenizer


def assert_ten_losses_match(model, loss_of_step, run="a"):
    """Under TEN_STEPS."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    losses = []
    for step in range(10):
        optimizer.zero_grad()
        loss = loss_of_step(step)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert column(run, "loss/train") == pytest.approx(losses, abs=1e-4)


def assert_resumes_and_ranks_agree(data, *more):
    def run(*arguments, **options):
        [(key, settings)] = data.items()
        usual = "max_duration=6ba", "val_fraction=0.3", "train_batch_size=5"
        return fit_text(BASE, {key: settings | {"shuffle": True}}, *usual, *more, *arguments, **options)

    on_two = run("-n", "2")
    run("-n", "2", "run_name=b", "--pause-at", "3ba", code=75)
    run("-n", "2", "run_name=b", "--resume")
    assert column("b", "loss/train") == column("a", "loss/train")
    assert tensors("b/checkpoints/latest-rank0") == tensors(LATEST)
    on_one = run("run_name=c", "grad_accum=1")
    assert column("c", "loss/train") == pytest.approx(column("a", "loss/train"), abs=1e-4)
    assert on_one.result["metrics"] == pytest.approx(on_two.result["metrics"], abs=1e-4)


def eval_metrics(ran):
    return {key.split("/")[2]: value for key, value in ran.result["metrics"].items() if key.startswith("metrics/eval/")}
