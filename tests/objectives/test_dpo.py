"""Direct preference optimisation, against TRL's trainer."""

import json
import math

import datasets
import peft
import pytest
import torch
import trl

from chat import conversations, first_sample, fit_chat, tiny_chat, turns
from language import sentences, stored_weights, write_records
from support import LATEST, column, tensors, trainctl

TEXTS = [
    {"prompt": prompt, "chosen": " " + chosen, "rejected": " " + rejected}
    for prompt, chosen, rejected in zip(sentences(40), sentences(40, 1), sentences(40, 2), strict=True)
]
MESSAGES = [
    {"prompt": chat[:-1], "chosen": chat[-1:], "rejected": turns("", row["rejected"])[1:]}
    for chat, row in zip(conversations(40), TEXTS, strict=True)
]


def trl_log(model, tokenizer, rows, beta=0.1):
    class InOrder(trl.DPOTrainer):
        def _get_train_sampler(self, *_):
            return torch.utils.data.SequentialSampler(rows)

    settings = trl.DPOConfig(
        "trl",
        per_device_train_batch_size=4,
        max_steps=10,
        learning_rate=0.1,
        optim="sgd",
        lr_scheduler_type="constant",
        max_grad_norm=0,
        beta=beta,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        disable_tqdm=True,
    )
    reference = None if isinstance(model, peft.PeftModel) else type(model).from_pretrained("base")
    trainer = InOrder(
        model, reference, settings, train_dataset=datasets.Dataset.from_list(rows), processing_class=tokenizer
    )
    trainer.train()
    return [step for step in trainer.state.log_history if "loss" in step]


@pytest.mark.parametrize(("rows", "options"), [(MESSAGES, {}), (TEXTS, {"kind": "gpt2", "template": None})])
def test_ten_steps_give_trls_losses(rows, options):
    model, tokenizer = tiny_chat(**options)
    write_records("a.jsonl", rows)
    fit_chat("a.jsonl", "max_duration=10ba", "objective={dpo: {beta: 0.2}}")
    expected = [step["loss"] for step in trl_log(model, tokenizer, rows, beta=0.2)]
    assert column("a", "loss/train") == pytest.approx(expected, abs=1e-4)
    assert max(abs(loss - math.log(2)) for loss in expected) > 0.01


def test_under_lora_the_losses_are_trls_and_only_the_adapters_are_copied():
    model, tokenizer = tiny_chat()
    write_records("a.jsonl", MESSAGES)
    fit_chat("a.jsonl", "max_duration=10ba", "lora=4", "grad_accum=2", "model.gradient_checkpointing=true")
    stored = {
        name.removeprefix("state.objective."): values for name, values in tensors(LATEST).items() if "objective" in name
    }
    assert stored
    assert all("lora_" in name for name in stored)

    adapted = peft.get_peft_model(model, peft.LoraConfig(r=4, lora_alpha=8, target_modules="all-linear"))
    for name, parameter in adapted.base_model.model.named_parameters():
        if "lora_A" in name:
            start = torch.frombuffer(bytearray(stored[name.replace(".default", "")]), dtype=torch.float32)
            parameter.data = start.view_as(parameter)
    expected = [step["loss"] for step in trl_log(adapted, tokenizer, MESSAGES)]
    assert column("a", "loss/train") == pytest.approx(expected, abs=1e-4)


def test_the_metrics_follow_from_the_rewards_against_the_model_that_the_run_started_from():
    model, tokenizer = tiny_chat()
    write_records("sft.jsonl", [{"messages": turns(*sentences(2, 100 + i))} for i in range(12)])
    fit_chat("sft.jsonl", "run_name=sft")
    write_records("a.jsonl", MESSAGES[:28])
    write_records("b.jsonl", MESSAGES[28:])
    start = "sft/checkpoints/latest-rank0"
    ran = fit_chat("a.jsonl", f"load_path={start}", "val_dataset={text: {path: b.jsonl}}")
    assert column("a", "loss/train")[0] == pytest.approx(math.log(2), abs=1e-6)

    def log_probability(prompt, answer):
        given = len(tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"])
        ids = torch.tensor(tokenizer.apply_chat_template(prompt + answer)["input_ids"])
        return model(ids[None]).logits[0, given - 1 : -1].log_softmax(-1).gather(1, ids[given:, None]).sum().item()

    def preferences(checkpoint):
        model.load_state_dict(stored_weights(checkpoint))
        scores = [
            [log_probability(row["prompt"], row[side]) for side in ("chosen", "rejected")] for row in MESSAGES[28:]
        ]
        return torch.tensor(scores) @ torch.tensor([1.0, -1.0])

    margins = 0.1 * (preferences(LATEST) - preferences(start))
    expected = {
        "metrics/eval/Loss": -torch.nn.functional.logsigmoid(margins).mean().item(),
        "metrics/eval/RewardMargin": margins.mean().item(),
        "metrics/eval/RewardAccuracy": (margins > 0).float().mean().item(),
        "metrics/eval/samples": 12,
    }
    assert ran.result["metrics"] == pytest.approx(ran.result["metrics"] | expected, abs=1e-4)
    again = trainctl("eval", LATEST, "b.jsonl").result["metrics"]
    assert {key: again[key] for key in expected} == pytest.approx(expected, abs=1e-4)
    assert json.loads(trainctl("predict", LATEST, "-", "--format", "jsonl", input="a dog\n").out)


@pytest.mark.parametrize("more", [["lora=4"], ["deepspeed={zero_optimization: {stage: 2}}"]])
def test_it_resumes_exactly_and_two_ranks_equal_one(more):
    tiny_chat()
    write_records("a.jsonl", MESSAGES)
    run = ["max_duration=6ba", "val_fraction=0.2", "optimizer={adamw: {lr: 0.001}}", *more]
    fit_chat("a.jsonl", *run, "-n", "2")
    fit_chat("a.jsonl", *run, "-n", "2", "run_name=b", "--pause-at", "3ba", code=75)
    fit_chat("a.jsonl", *run, "-n", "2", "run_name=b", "--resume")
    assert column("b", "loss/train") == column("a", "loss/train")
    assert tensors("b/checkpoints/latest-rank0") == tensors(LATEST)
    fit_chat("a.jsonl", *run, "run_name=c")
    assert column("c", "loss/train") == pytest.approx(column("a", "loss/train"), abs=1e-4)


def test_preferences_are_read_in_their_usual_layouts():
    tiny_chat()
    asked = "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n"
    expected = f"{asked}[good<|im_end|>\n]{asked}[bad<|im_end|>\n]"
    for row, data in [
        ({"prompt": "a", "chosen": "good", "rejected": "bad"}, {}),
        (
            {
                "prompt": "a",
                "chosen": turns("a", "good"),
                "rejected": turns("a", "bad"),
                "messages": turns("a", "good"),
            },
            {},
        ),
        ({"chosen": turns("a", "good"), "rejected": turns("a", "bad")}, {}),
        (
            {
                "conversations": turns("a"),
                "chosen": {"from": "gpt", "value": "good"},
                "rejected": {"from": "gpt", "value": "bad"},
            },
            {},
        ),
        ({"question": "a", "j": "good", "k": "bad"}, {"chosen_field": "j", "rejected_field": "k"}),
    ]:
        write_records("a.jsonl", [row])
        assert first_sample("a.jsonl", **data) == expected, row


def test_dropout_is_off_unless_it_is_asked_for():
    tiny_chat(kind="gpt2")
    write_records("a.jsonl", TEXTS)
    fit_chat("a.jsonl")
    assert column("a", "loss/train")[0] == pytest.approx(math.log(2), abs=1e-6)
    fit_chat("a.jsonl", "run_name=b", "objective={dpo: {disable_dropout: false}}")
    assert column("b", "loss/train")[0] != pytest.approx(math.log(2), abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["objective=causal_lm"], "whose fields are for dpo"),
        (["lora={dropout: 0.1}"], "the objective turns dropout off"),
        (["algorithms=[label_smoothing]"], "algorithms.label_smoothing"),
        (["algorithms=[seq_length_warmup]"], "does not work with dpo"),
        (["pipeline={stages: 2}", "-n", "2"], "runs the whole model itself"),
        (["val_dataset={text: {path: b.jsonl}}"], "has no pairs of answers"),
        (["train_dataset.path=b.jsonl", "objective=dpo"], "needs text with the fields chosen and rejected"),
    ],
)
def test_what_would_not_work_is_refused(arguments, cause):
    tiny_chat()
    write_records("a.jsonl", TEXTS)
    write_records("b.jsonl", [{"messages": chat} for chat in conversations(8)])
    assert cause in fit_chat("a.jsonl", *arguments, code=2).err


def test_a_pair_that_is_cut_before_it_differs_is_left_out():
    tiny_chat()
    long = " ".join(sentences(20))
    write_records("a.jsonl", [{"prompt": "a", "chosen": start + "x", "rejected": start + "y"} for start in ("", long)])
    assert "leaving out 1 of 2" in fit_chat("a.jsonl", "train_batch_size=1", data={"seq_len": 40}).err


def test_its_adapter_names_the_base_of_the_adapter_that_it_started_from():
    tiny_chat()
    write_records("sft.jsonl", [{"messages": turns(*sentences(2, 100 + i))} for i in range(12)])
    write_records("a.jsonl", MESSAGES)
    fit_chat("sft.jsonl", "run_name=sft", "lora=4")
    fit_chat("a.jsonl", "load_path=sft/checkpoints/latest-rank0", "lora=4", "save_base_weights=false")
    assert "names no base" not in trainctl("export", LATEST, "-o", "out", "--adapter").err
    trainctl("export", LATEST, "-o", "merged")
    assert "holds a model" in trainctl("export", LATEST, "-o", "merged", "--adapter", "--overwrite", code=2).err
