"""`generate` against `transformers`."""

from pathlib import Path

import pytest
import torch

from language import edit_json, fit_text, from_config, pretrained, sentences, tiny
from support import LATEST, fit, trainctl


def generate(*arguments, **options):
    return trainctl("generate", LATEST, *arguments, **options).out


def keep(key, **settings):
    model, tokenizer = tiny(key, **settings)
    Path("t.txt").write_text("\n".join(sentences(100)))
    fit_text(pretrained(key), {"text": {"path": "t.txt", "seq_len": 8}}, "lr=0")
    return model, tokenizer


def learn(text, tokenizer="bytes"):
    Path("t.txt").write_text(text * 100)
    data = {"text": {"path": "t.txt", "seq_len": 16, "tokenizer": tokenizer, "shuffle": True}}
    fit_text(from_config("gpt2", n_embd=32), data, "max_duration=150ba", "optimizer={adamw: {lr: 0.005}}")


@pytest.mark.parametrize("key", ["gpt2", "llama"])
def test_greedy_text_is_that_of_transformers_also_once_the_window_slides(key):
    model, tokenizer = keep(key)
    ids = tokenizer("the quick fox").input_ids
    while len(ids) < len(tokenizer("the quick fox").input_ids) + 70 and ids[-1] != tokenizer.eos_token_id:
        ids.append(model(torch.tensor([ids[-48:]])).logits[0, -1].argmax().item())
    assert len(ids) > 48
    ours = generate("--prompt", "the quick fox", "--temperature", 0, "--max_new_tokens", 70)
    expected = tokenizer.decode(ids[1:] if key == "llama" else ids).removesuffix(tokenizer.eos_token) + "\n"
    assert ours.replace("\ufffd", "") == expected.replace("\ufffd", "").replace("\r\n", "\n").replace("\r", "\n")


def test_a_seed_repeats_a_text_and_the_narrowest_filters_are_greedy():
    keep("gpt2")
    assert generate("--seed", 1) == generate("--seed", 1) != generate("--seed", 2)
    greedy = generate("--temperature", 0)
    assert generate("--top_k", 1) == generate("--top-p", 1e-6) == greedy != generate("--seed", 1)


def test_characters_of_several_bytes_come_whole_and_a_stop_text_ends_the_output():
    learn("aé日😀 end.")
    options = "--prompt", "aé", "--temperature", 0
    assert generate(*options, "--max_new_tokens", 15) == "aé日😀 end.aé\n"
    assert generate(*options, "--stop", "nothing", "--stop", " end", "--no_prompt") == "日😀\n"


def test_a_completion_ends_at_the_end_token():
    tiny("gpt2")
    Path("t.jsonl").write_text('{"prompt": "the fox", "completion": " jumps"}\n' * 4)
    fit_text(pretrained("gpt2"), {"text": {"path": "t.jsonl"}}, "max_duration=100ba", "optimizer={adamw: {lr: 0.01}}")
    assert generate("--prompt", "the fox", "--top_k", 1) == "the fox jumps\n"


def test_what_cannot_be_generated_is_explained():
    learn("abc", "chars")
    assert 'has the character "x"' in trainctl("generate", LATEST, "--prompt", "ax", code=3).err
    assert "above 0 and at most 1" in trainctl("generate", LATEST, "--top_p", 0, code=2).err
    assert "at least 0" in trainctl("generate", LATEST, "--temperature", -1, code=2).err
    fit("run_name=b", "max_duration=1ba")
    assert "use trainctl predict" in trainctl("generate", "b/checkpoints/latest-rank0", code=2).err


def test_it_stops_at_an_end_token_of_the_generation_config():
    model, tokenizer = tiny("llama")
    prompt = tokenizer("the fox", return_tensors="pt")
    third = model.generate(**prompt, do_sample=False, max_new_tokens=3)[0, -1].item()
    edit_json("base/generation_config.json", eos_token_id=[0, third])
    Path("t.txt").write_text("\n".join(sentences(100)))
    fit_text(pretrained("llama"), {"text": {"path": "t.txt", "seq_len": 8}}, "lr=0")
    ids = model.generate(**prompt, do_sample=False, max_new_tokens=9, eos_token_id=third)[0, :-1]
    ours = trainctl("generate", LATEST, "--prompt", "the fox", "--temperature", 0, "--max_new_tokens", 9).out
    assert ours == tokenizer.decode(ids, skip_special_tokens=True) + "\n"
