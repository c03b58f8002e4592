"""Conversations in the forms that people have them, through a model's chat template."""

import json
from pathlib import Path

import pandas as pd
import pytest
import transformers

from chat import TEMPLATE, conversations, first_sample, fit_chat, masked_batches, tiny_chat, turns
from language import assert_steps_match, sentences, write_records
from support import LATEST, column, metadata, tensors, trainctl

QUESTION, ANSWER = "why 'é' \"x\"?", "a\\b\n\tc\x1b 😀"
ASKED = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
ONE_TURN = ASKED.format(QUESTION) + f"[{ANSWER}<|im_end|>\n]"
SHAREGPT = [{"from": "human", "value": QUESTION}, {"from": "gpt", "value": ANSWER}]
LAYOUTS = {
    "messages": {"messages": turns(QUESTION, ANSWER), "id": 7},
    "parts": {"messages": turns([{"type": "text", "text": QUESTION}], [{"type": "text", "text": ANSWER}])},
    "sharegpt": {"conversations": SHAREGPT},
    "alpaca": {"instruction": QUESTION, "input": "", "output": ANSWER, "text": "Below is an instruction"},
    "pair": {"prompt": QUESTION, "completion": ANSWER},
    "pair of messages": {"prompt": turns(QUESTION), "completion": turns(QUESTION, ANSWER)[1:]},
    "question": {"Question": QUESTION, "Answer": ANSWER},
}
WRITERS = {
    "a.jsonl": write_records,
    "a.json": lambda path, rows: Path(path).write_text(json.dumps(rows, indent=2)),
    "a.parquet": lambda path, rows: pd.DataFrame(rows).to_parquet(path),
    "a.csv": lambda path, rows: pd.DataFrame(rows).to_csv(path, index=False),
}


@pytest.fixture
def base():
    return tiny_chat()


def test_the_loss_is_that_of_transformers_on_every_assistant_turn(base):
    model, tokenizer = base
    write_records("a.jsonl", [{"messages": chat} for chat in conversations(12)])
    said = fit_chat("a.jsonl").err
    assert "conversations from messages, through the chat template of base" in said
    assert_steps_match(model, masked_batches(tokenizer, conversations(12)))


@pytest.mark.parametrize("file", WRITERS)
def test_every_layout_gives_the_same_sample(base, file):
    for name, row in LAYOUTS.items():
        WRITERS[file](file, [row, row])
        assert first_sample(file) == ONE_TURN, name


def test_a_csv_that_pandas_wrote_from_parquet_reads(base):
    pd.DataFrame([LAYOUTS["messages"]] * 2).to_parquet("a.parquet")
    pd.read_parquet("a.parquet").to_csv("a.csv")
    assert first_sample("a.csv") == ONE_TURN


def test_alpacas_input_system_and_history_are_part_of_the_conversation(base):
    row = {"instruction": "add", "input": "1 2", "output": 3, "system": "sing", "history": [["hi", "ho"]]}
    write_records("a.jsonl", [row])
    before = "<|im_start|>system\nsing<|im_end|>\n" + ASKED.format("hi") + "ho<|im_end|>\n"
    assert first_sample("a.jsonl") == before + ASKED.format("add\n\n1 2") + "[3<|im_end|>\n]"


def test_fields_can_be_named_and_the_others_are_listed(base):
    write_records("a.jsonl", [{"q": QUESTION, "a": ANSWER, "chat": SHAREGPT}])
    assert first_sample("a.jsonl", prompt_field="q", completion_field="a") == ONE_TURN
    assert first_sample("a.jsonl", messages_field="chat") == ONE_TURN
    assert "not used: q, a" in fit_chat("a.jsonl", "train_batch_size=1", data={"messages_field": "chat"}).err
    assert "did you mean chat" in fit_chat("a.jsonl", "run_name=b", data={"messages_field": "chats"}, code=2).err


@pytest.mark.parametrize("file", ["a.jsonl", "a.parquet"])
def test_tool_calls_are_learnt_and_their_results_are_not(base, file):
    call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"b": 1.0, "a": 2}'}}
    messages = [
        *turns("sum"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "3"},
        {"role": "assistant", "content": "three"},
    ]
    WRITERS[file](file, [{"messages": messages, "tools": [{"name": "add", "strict": True}]}])
    assert first_sample(file) == (
        '<|im_start|>tools\n[{"name": "add", "strict": true}]<|im_end|>\n'
        + ASKED.format("sum")
        + '[add{"b": 1.0, "a": 2}<|im_end|>\n]<|im_start|>tool\n3<|im_end|>\n<|im_start|>assistant\n[three<|im_end|>\n]'
    )


def test_a_message_of_weight_0_is_not_learnt(base):
    messages = turns("a", "b", "c", "d", "e", "f")
    messages[3]["weight"] = 0
    write_records("a.jsonl", [{"messages": messages}])
    expected = [ASKED.format("a"), "[b<|im_end|>\n]", ASKED.format("c"), "d<|im_end|>\n", ASKED.format("e")]
    assert first_sample("a.jsonl") == "".join(expected) + "[f<|im_end|>\n]"


def test_cut_conversations_are_counted_and_those_without_a_target_are_left_out(base):
    long = " ".join(sentences(20))
    chats = [turns("a", "b")] * 4 + [turns("a", long), turns(long, "b"), turns("a"), turns("a", " ")]
    write_records("a.jsonl", [{"messages": chat} for chat in chats])
    said = fit_chat("a.jsonl", data={"seq_len": 40}).err
    assert "a.jsonl:7: leaving out 1 record with no answer to learn" in said
    assert "a.jsonl:8: leaving out 1 record with an empty answer" in said
    assert "seq_len 40 cuts 1 of 6 conversations short" in said
    assert "leaving out 1 of 6 conversations, with nothing to learn within seq_len 40" in said
    assert "(5 samples)" in said


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([{"role": "usr", "content": "a"}], 'message 1: its role "usr" is unknown'),
        ([*turns("a"), {"role": "assistant"}], "message 2: has no content"),
        (["a", "b"], "message 1: has no role"),
        ("hello", "is not a list"),
        (None, "is missing"),
        (turns([{"type": "image_url"}], "b"), 'message 1: has a part of the type "image_url"'),
        ([*turns("a"), {"role": "assistant", "content": "b", "weight": 0.5}], "message 2: its weight is 0.5"),
    ],
)
def test_a_broken_row_gives_its_line_and_cause(base, messages, cause):
    write_records("a.jsonl", [{"messages": turns("a", "b")}] * 2 + [{"messages": messages}])
    assert f"a.jsonl:3: messages: {cause}" in fit_chat("a.jsonl", code=3).err


def test_a_templates_own_complaint_gives_the_row():
    tiny_chat(template="{% if messages[0].role == 'system' %}{{ raise_exception('no system') }}{% endif %}" + TEMPLATE)
    write_records("a.jsonl", [{"messages": chat} for chat in conversations(3)])
    said = fit_chat("a.jsonl", code=3).err
    assert "a.jsonl:2: " in said
    assert "no system" in said


def test_pairs_stay_bare_if_told_to_or_if_their_markers_are_written_out(base):
    write_records("a.jsonl", [{"prompt": "a ", "completion": "b"}])
    assert first_sample("a.jsonl", use_chat_template=False) == "a [b<|endoftext|>]"
    write_records("a.jsonl", [{"prompt": ASKED.format("a"), "completion": "b<|im_end|>"}])
    assert first_sample("a.jsonl") == ASKED.format("a") + "[b<|im_end|><|endoftext|>]"


def test_a_run_that_began_without_the_template_goes_on_without(base):
    write_records(
        "a.jsonl", [{"prompt": a, "completion": b} for a, b in zip(sentences(8), sentences(8, 1), strict=True)]
    )
    fit_chat("a.jsonl", data={"use_chat_template": False})
    assert json.loads(metadata(LATEST)["preprocessing"])["text"]["chat"] is False
    write_records("b.jsonl", [{"prompt": "a ", "completion": "b"}])
    assert first_sample("b.jsonl", f"load_path={LATEST}", "run_name=b") == "a [b<|endoftext|>]"


def test_a_base_model_needs_a_template_and_its_export_has_it():
    tiny_chat(template=None)
    write_records("a.jsonl", [{"messages": turns("a", "b")}] * 4)
    assert "chat_template: missing, and the tokenizer base has none" in fit_chat("a.jsonl", code=2).err
    assert first_sample("a.jsonl", chat_template="simple") == "User:\na\nAssistant:\n[b<|endoftext|>]"
    tiny_chat("other")
    assert first_sample("a.jsonl", chat_template="other") == ASKED.format("a") + "[b<|im_end|>\n]"

    Path("mine.jinja").write_text(TEMPLATE)
    fit_chat("a.jsonl", data={"chat_template": "mine.jinja"})
    Path("mine.jinja").unlink()
    trainctl("export", LATEST, "-o", "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    assert tokenizer.apply_chat_template(turns("a"), add_generation_prompt=True, tokenize=False) == ASKED.format("a")
    ends = transformers.GenerationConfig.from_pretrained("out").eos_token_id
    assert tokenizer.convert_ids_to_tokens(ends) == ["<|endoftext|>", "<|im_end|>"]


def test_it_resumes_exactly_and_two_ranks_equal_one(base):
    write_records("a.jsonl", [{"messages": chat} for chat in conversations(30)])
    run = ["max_duration=2ep", "val_fraction=0.2", "lora=4", "optimizer={adamw: {lr: 0.01}}"]
    data = {"shuffle": True}
    fit_chat("a.jsonl", *run, data=data)
    fit_chat("a.jsonl", *run, "run_name=b", "--pause-at", "4ba", data=data, code=75)
    fit_chat("a.jsonl", *run, "run_name=b", "--resume", data=data)
    assert column("b", "loss/train") == column("a", "loss/train")
    assert tensors("b/checkpoints/latest-rank0") == tensors(LATEST)
    fit_chat("a.jsonl", *run, "run_name=c", "-n", "2", data=data)
    for key in ("loss/train", "metrics/eval/HFCrossEntropy"):
        assert column("c", key) == pytest.approx(column("a", key), rel=1e-4)


def test_eval_scores_another_layout_before_and_after_training(base):
    model, tokenizer = base
    write_records("a.jsonl", [{"messages": chat} for chat in conversations(12)])
    fit_chat("a.jsonl", "optimizer={sgd: {lr: 1e-12}}")
    write_records("b.jsonl", [{"question": "a lazy dog", "answer": "five wizards"}])
    expected = model(**masked_batches(tokenizer, [turns("a lazy dog", "five wizards")])[0]).loss.item()
    for checkpoint in (LATEST, "base"):
        metrics = trainctl("eval", checkpoint, "b.jsonl").result["metrics"]
        assert metrics["metrics/eval/HFCrossEntropy"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("layout", ["answers", "turns", "preferences"])
def test_rows_that_share_a_prompt_are_held_out_together(base, layout):
    def rows_of(number):
        texts = sentences(6, seed=number, most=5)
        texts[0] += f" {number}"
        if layout == "answers":
            return [{"question": texts[0], "answer": f"{i} {texts[i]}"} for i in (1, 2, 3)]
        if layout == "turns":
            return [{"messages": turns(*texts[:end])} for end in (2, 4, 6)]
        return [{"prompt": texts[0], "chosen": texts[1], "rejected": f"{i} {texts[i]}"} for i in (2, 3, 4)]

    write_records("a.jsonl", [row for number in range(20) for row in rows_of(number)])
    ran = fit_chat("a.jsonl", "val_fraction=0.25", "max_duration=1ba")
    assert ran.result["metrics"]["metrics/eval/samples"] == 15
    # With one row of each prompt, exactly those of the five held-out prompts are unseen.
    for place in range(3):
        write_records("b.jsonl", [rows_of(number)[place] for number in range(20)])
        assert trainctl("eval", LATEST, "b.jsonl").result["metrics"]["metrics/eval/samples"] == 5
    assert "val_group" in fit_chat("a.jsonl", "val_fraction=0.25", "val_group=x", "run_name=b", code=2).err


def test_a_prompt_that_all_rows_share_is_no_group(base):
    write_records("a.jsonl", [{"question": "sing", "answer": f"song {number}"} for number in range(20)])
    assert fit_chat("a.jsonl", "val_fraction=0.25").result["metrics"]["metrics/eval/samples"] == 5


def test_csv_cells_keep_their_spaces_unless_the_file_is_padded(base):
    for text, expected in [
        ('prompt,completion\na," b\n  c"\n', "a[ b\n  c"),
        ("prompt,completion\na, b\n", "a[ b"),
        ("prompt, completion\na, b\n", "a[b"),
    ]:
        Path("a.csv").write_text(text)
        assert first_sample("a.csv", use_chat_template=False) == expected + "<|endoftext|>]"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"instruction": "a", "output": "b"}, "has the field instruction"),
        ({"prompt": "a", "completion": {"x": 1}}, "completion: holds a list or an object that is no message"),
        ({"prompt": "a", "completion": "\ud83d"}, "has a broken escape"),
        ({"system": "x", "prompt": [{"role": "system", "content": "y"}], "completion": "b"}, "system: differs"),
    ],
)
def test_a_row_of_another_form_stops_the_run(base, row, cause):
    write_records("a.jsonl", [{"prompt": "a", "completion": "b"}, row])
    assert f"a.jsonl:2: {cause}" in fit_chat("a.jsonl", code=3).err
