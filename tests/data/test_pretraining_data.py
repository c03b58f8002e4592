"""`lm` and `c4`."""

from pathlib import Path

import datasets
import numpy as np
import pytest
import torch

from language import assert_steps_match, fit_text, from_config, padded, pretrained, sentences, tiny, write_c4
from support import LATEST, assert_same_run, column, scoring, trainctl

datasets.disable_progress_bars()
LOSS = "metrics/eval/HFCrossEntropy"


def save(folder, shards=1, **columns):
    split = datasets.Dataset.from_dict(columns)
    datasets.DatasetDict(train=split, validation=split).save_to_disk(
        folder, num_shards={"train": shards, "validation": 1}
    )


def lm(**settings):
    return {"lm": {"datadir": "saved", "use_masked_lm": False} | settings}


@pytest.mark.parametrize("side", ["right", "left"])
def test_saved_folders_are_joined_and_padding_counts_for_nothing(side):
    model, tokenizer = tiny("llama")
    rows = tokenizer(sentences(12), padding="max_length", max_length=40, padding_side=side)
    save("one", 2, **{name: values[:7] for name, values in rows.items()})
    save("two", **{name: values[7:] for name, values in rows.items()})
    data = lm(datadir=["one", "two"])
    result = fit_text(pretrained("llama"), data, *scoring(data), "lr=0").result

    ids, mask = torch.tensor(rows.input_ids), torch.tensor(rows.attention_mask)
    # The first real token has nothing before it.
    labels = ids.where((mask == 1) & (mask.cumsum(1) > 1), -100)
    loss = model(input_ids=ids, attention_mask=mask, labels=labels).loss.item()
    assert result["metrics"][LOSS] == pytest.approx(loss, rel=1e-5)
    assert result["token"] == mask.sum()


def test_stored_labels_are_the_targets():
    model, _ = tiny("gpt2")
    ids = torch.randint(300, (12, 10))
    labels = ids.where(torch.rand(12, 10) < 0.5, -100)
    save("saved", input_ids=ids.tolist(), labels=labels.tolist())
    result = fit_text(pretrained("gpt2"), lm(), *scoring(lm()), "lr=0").result
    assert result["metrics"][LOSS] == pytest.approx(model(input_ids=ids, labels=labels).loss.item(), rel=1e-5)


def test_a_part_of_the_rows_is_chosen_by_its_own_seed():
    save("saved", input_ids=np.random.default_rng(0).integers(0, 256, (50, 10)).tolist())
    model = from_config("gpt2")
    assert "(20 samples)" in fit_text(model, lm(num_tokens=200)).err
    assert "(15 samples)" in fit_text(model, lm(subsample_ratio=0.3, seed=6), "run_name=b").err
    assert column("a", "loss/train")[0] != column("b", "loss/train")[0]
    for settings, code, message in [
        ({"num_tokens": 205}, 2, "write 210"),
        ({"num_tokens": 600}, 2, "more than the 500"),
        ({"split": "test"}, 3, "has no split test"),
        ({"datadir": "."}, 3, "holds no saved data set"),
    ]:
        assert message in fit_text(model, lm(**settings), "run_name=c", code=code).err
    [file] = Path("saved/train").glob("*.arrow")
    file.write_bytes(file.read_bytes()[:1000])
    assert "cannot be read as Arrow" in fit_text(model, lm(), "run_name=c", code=3).err


def test_masks_are_drawn_anew_in_training_and_stay_in_evaluation():
    _, tokenizer = tiny("bert")
    save("saved", **tokenizer(sentences(4, most=30), padding="max_length", truncation=True, max_length=40))
    data = lm(use_masked_lm=True, mlm_probability=0.3)
    fit_text(pretrained("bert"), data, *scoring(data), "lr=0")
    assert len(set(column("a", "loss/train"))) == 3
    assert len(set(column("a", "metrics/eval/LanguageCrossEntropy"))) == 1


def c4(**settings):
    return {"c4": {"num_samples": 12, "max_seq_len": 8, "group_method": "concat"} | settings}


def test_c4_joins_documents_into_rows_and_fetches_only_the_shards_that_it_reaches(hub):
    model, tokenizer = tiny("llama")
    shards = [sentences(8, seed) for seed in range(5)]
    write_c4("files", "train", shards, 1024)
    hub.publish("datasets/allenai/c4", "files")
    fit_text(pretrained("llama"), c4())
    streams = [torch.tensor([token for ids in tokenizer(shard).input_ids for token in ids]) for shard in shards]
    rows = torch.cat([stream.unfold(0, 8, 8) for stream in streams])
    assert_steps_match(model, [{"input_ids": part, "labels": part} for part in rows.split(4)])
    assert len(streams[0]) // 8 < 12
    assert not any("00003-of" in path for _, path, _ in hub.requests)


def test_c4_truncates_documents_and_repeats_them():
    model, tokenizer = tiny("gpt2")
    documents = sentences(5)
    write_c4("c4", "train", [documents[:2], documents[2:]], 2)
    result = fit_text(pretrained("gpt2"), c4(group_method="truncate", datadir="c4")).result
    rows = tokenizer(documents * 3, truncation=True, max_length=8).input_ids[:12]
    assert_steps_match(model, [padded(rows[at : at + 4], rows[at : at + 4]) for at in (0, 4, 8)])
    assert result["token"] == sum(map(len, rows))


def test_shuffled_and_masked_c4_resumes_exactly():
    tiny("bert")
    for split in ("train", "validation"):
        write_c4("c4", split, [sentences(20, seed) for seed in range(4)], 4)
    data = c4(datadir="c4", mlm=True, mlm_probability=0.5, shuffle=True, shuffle_buffer_size=10, num_samples=45)
    fit_text(pretrained("bert"), data, "max_duration=2ep", "run_name=b")
    fit_text(pretrained("bert"), data, "max_duration=2ep", "--pause-at", "7ba", code=75)
    fit_text(pretrained("bert"), data, "max_duration=2ep", "--resume")
    assert_same_run("a", "b")
    assert "add val_dataset" in trainctl("eval", LATEST, code=2).err
