"""`generate` with a chat model, against transformers."""

import json
import os
import pty
import subprocess
from pathlib import Path

import pytest
import transformers

from chat import conversations, fit_chat, tiny_chat, turns
from language import edit_json, sentences, write_records
from support import LATEST, TRAINCTL, probabilities, trainctl

SHORT = ("--max_new_tokens", 8)


def answer(model, tokenizer, messages, **options):
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    ends = [tokenizer.eos_token_id, tokenizer.convert_tokens_to_ids("<|im_end|>")]
    ids = model.generate(**prompt, **{"max_new_tokens": 8, "eos_token_id": ends} | options)[0]
    return tokenizer.decode([i for i in ids[prompt["input_ids"].shape[1] :].tolist() if i not in ends])


def generated(*arguments, checkpoint="base", **options):
    return trainctl("generate", checkpoint, *arguments, **options).out


def text_only(model, tokenizer):
    """A random model writes broken characters and control codes, which no text comparison survives."""
    unwanted = [i for i in range(len(tokenizer)) if not tokenizer.decode([i]).strip().isalpha()]
    model.generation_config.suppress_tokens = unwanted
    model.save_pretrained("base")
    return model, tokenizer


def test_it_answers_through_the_template_with_a_system_message():
    model, tokenizer = text_only(*tiny_chat())
    assert generated("--prompt", "a dog", *SHORT) == answer(model, tokenizer, turns("a dog")) + "\n"
    with_system = [{"role": "system", "content": "sing"}, *turns("a dog")]
    assert generated("--prompt", "a dog", "--system", "sing", *SHORT) == answer(model, tokenizer, with_system) + "\n"
    ids = model.generate(**tokenizer("a dog", return_tensors="pt"), max_new_tokens=8)[0]
    assert generated("--prompt", "a dog", "--raw", "--temperature", 0, *SHORT) == tokenizer.decode(ids) + "\n"


def test_a_tuned_model_stops_at_the_end_of_its_turn_in_trainctl_and_in_transformers():
    tiny_chat()
    write_records("a.jsonl", [{"messages": turns(text, "five wizards")} for text in sentences(40)])
    fit_chat("a.jsonl", "max_duration=60ba", "optimizer={adamw: {lr: 0.02}}")
    assert generated("--prompt", "a dog", checkpoint=LATEST) == "five wizards\n"
    trainctl("export", LATEST, "-o", "out")
    talk = transformers.pipeline("text-generation", "out")
    assert talk(turns("a dog"))[0]["generated_text"][-1]["content"] == "five wizards"


def test_it_follows_the_generation_config_and_flags_win():
    model, tokenizer = text_only(*tiny_chat())
    greedy = generated("--prompt", "a dog", *SHORT)
    edit_json("base/generation_config.json", repetition_penalty=3.0, max_new_tokens=12)
    penalised = answer(model, tokenizer, turns("a dog"), repetition_penalty=3.0, max_new_tokens=12)
    assert penalised != answer(model, tokenizer, turns("a dog"), max_new_tokens=12)
    assert generated("--prompt", "a dog") == penalised + "\n"
    assert generated("--prompt", "a dog", "--repetition_penalty", 1, *SHORT) == greedy

    edit_json("base/generation_config.json", repetition_penalty=1.0, do_sample=True, temperature=5.0, max_new_tokens=8)
    assert len({generated("--prompt", "a dog", "--seed", seed) for seed in range(3)}) == 3
    assert generated("--prompt", "a dog", "--min_p", 1) == greedy
    edit_json("base/generation_config.json", top_k=1)
    assert generated("--prompt", "a dog") == greedy

    edit_json("base/generation_config.json", num_beams=4)
    assert "has num_beams: 4" in trainctl("generate", "base", "--prompt", "a", code=3).err
    trainctl("generate", "base", "--prompt", "a", "--no_generation_config", *SHORT, errors="replace")


@pytest.mark.parametrize(
    "options", [{"kind": "llama"}, {"kind": "gpt2"}, {"kind": "mistral", "sliding_window": 6}], ids=lambda o: o["kind"]
)
def test_a_file_of_prompts_gets_in_batches_what_each_would_get_alone(options):
    model, tokenizer = text_only(*tiny_chat(**options))
    chats = conversations(7)
    write_records("a.jsonl", [{"messages": chat} for chat in chats])
    lines = [json.loads(line) for line in generated("--prompts", "a.jsonl", "--batch_size", 4, *SHORT).splitlines()]
    assert [line["completion"] for line in lines] == [answer(model, tokenizer, chat[:-1]) for chat in chats]
    assert [line["prompt"] for line in lines] == [chat[-2]["content"] for chat in chats]
    assert {line["finish_reason"] for line in lines} == {"length"}

    Path("a.txt").write_text("\n".join(sentences(5)) + "\n\n")
    sampled = ["--prompts", "a.txt", "--temperature", 1, "--seed", 3, "--stop", "o", *SHORT]
    together = generated(*sampled)
    assert together == generated(*sampled, "--batch_size", 1)
    assert [json.loads(line)["prompt"] for line in together.splitlines()] == sentences(5)
    assert '"stop"' in together


def test_on_a_terminal_it_holds_a_conversation():
    model, tokenizer = text_only(*tiny_chat())
    first = answer(model, tokenizer, turns("a dog"))
    second = answer(model, tokenizer, turns("a dog", first, "a fox"))
    assert second != answer(model, tokenizer, turns("a fox"))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"a dog\n\na fox\n\x04")
    done = subprocess.run(
        [TRAINCTL, "generate", "base", *map(str, SHORT)], stdin=terminal, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stdout) == (0, f"{first}\n{second}\n")
    assert done.stderr.count("> ") == 4


def test_a_prompt_that_does_not_fit_is_refused_and_an_answer_ends_with_the_window():
    text_only(*tiny_chat())
    assert "but the model takes 1 to 256" in trainctl("generate", "base", "--prompt", "a " * 300, code=3).err
    assert "the answer was cut off" in trainctl("generate", "base", "--prompt", "a " * 200).err


def test_predict_gives_the_first_token_of_the_answer():
    model, tokenizer = tiny_chat()
    prompt = tokenizer.apply_chat_template(turns("a dog"), add_generation_prompt=True, return_tensors="pt")
    expected = model(**prompt).logits[0, -1].softmax(-1).tolist()
    Path("a.txt").write_text("a dog\n")
    assert probabilities("a.txt", checkpoint="base")[0] == pytest.approx(expected, abs=1e-5)


def test_what_is_piped_in_is_one_message_and_a_run_knows_its_prompt_field():
    model, tokenizer = text_only(*tiny_chat())
    assert generated(*SHORT, input="a dog\na fox\n") == answer(model, tokenizer, turns("a dog\na fox")) + "\n"
    assert len(generated("--prompts", "-", *SHORT, input="a dog\na fox\n").splitlines()) == 2
    write_records("a.jsonl", [{"frage": text, "antwort": "ja"} for text in sentences(4)])
    fit_chat("a.jsonl", data={"prompt_field": "frage", "completion_field": "antwort"})
    lines = generated("--prompts", "a.jsonl", *SHORT, checkpoint=LATEST).splitlines()
    assert [json.loads(line)["prompt"] for line in lines] == sentences(4)
