"""What `init` drafts for conversations."""

import pandas as pd
import pytest
import yaml

from chat import conversations, tiny_chat
from language import sentences, write_records
from support import trainctl

PAIRS = list(zip(sentences(60), sentences(60, 1), strict=True))


@pytest.mark.parametrize(
    "rows",
    [
        [{"messages": chat} for chat in conversations(60)],
        [{"question": a, "answer": b} for a, b in PAIRS],
        [{"prompt": a, "chosen": b, "rejected": a} for a, b in PAIRS],
    ],
    ids=["messages", "questions", "preferences"],
)
def test_the_draft_trains(rows):
    tiny_chat()
    pd.DataFrame(rows).to_csv("a.csv", index=False)
    trainctl("init", "a.csv", "-o", "a.yaml")
    small = ["model.name=base", "seq_len=256", "max_duration=2ba", "run_name=a"]
    metrics = trainctl("fit", "a.yaml", *small).result["metrics"]
    assert ("metrics/eval/RewardMargin" if "chosen" in rows[0] else "metrics/eval/HFCrossEntropy") in metrics


def test_few_conversations_get_enough_steps_and_many_get_one_epoch():
    def draft(count):
        write_records("a.jsonl", [{"question": f"what is {i}", "answer": f"it is {i}"} for i in range(count)])
        recipe = yaml.safe_load(trainctl("init", "a.jsonl").out)
        epochs = int(recipe["max_duration"].removesuffix("ep"))
        return epochs, epochs * (int(count * (1 - recipe["val_fraction"])) // recipe["train_batch_size"])

    assert 80 <= draft(50)[1] <= 120
    assert draft(50_000)[0] == 1


def test_a_table_whose_answers_are_classes_stays_a_table():
    pd.DataFrame({"question": sentences(60), "answer": ["yes", "no"] * 30}).to_csv("a.csv", index=False)
    assert "table" in yaml.safe_load(trainctl("init", "a.csv").out)["train_dataset"]
