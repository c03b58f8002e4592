"""Chat templates give the text and ids of `transformers`, and the masks of TRL's templates for training."""

import collections
import functools
import importlib.util
import itertools
import json
import re
from pathlib import Path

import huggingface_hub
import pytest
import tokenizers
import transformers

import family_tokenizers
from templates import (
    CALLED,
    CALLING,
    CONVERSATIONS,
    FIRST,
    SECOND,
    TOOLS,
    ask,
    assistant,
    fixed_date,  # noqa: F401
    is_error,
    system,
    user,
)

pytestmark = pytest.mark.usefixtures("fixed_date")
FOLDER = Path(importlib.util.find_spec("trl").origin).with_name("chat_templates")
SOURCES = {path.stem: path.read_text() for path in sorted(FOLDER.glob("*.jinja"))}
FAMILIES = [name for name in SOURCES if re.match(r"llama|qwen|mistral|gemma|phi|smollm", name)]
SPECIAL = (
    r"<[|｜][\w▁|]+[|｜]?>|<\w+\|>|<(?:start|end)_of_\w+>|\[/?(?:INST|TOOL_\w+|SYSTEM_PROMPT|ARGS)\]|</?assistant>"  # noqa: RUF001
)


@functools.cache
def shared_tokenizer():
    """A small one, with the special tokens of all the templates."""
    made = tokenizers.ByteLevelBPETokenizer()
    words = re.findall(r"\w+", json.dumps(CONVERSATIONS))
    made.train_from_iterator([*words, " ".join(words), *["\n\n"] * 99], 400, show_progress=False)
    made.add_special_tokens(sorted({"<s>", "</s>", *re.findall(SPECIAL, "".join(SOURCES.values()))}))
    made.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=made._tokenizer, bos_token="<s>", eos_token="</s>")


def files_of(tokenizer, source=None, **config):
    files = {
        "tokenizer.json": tokenizer.backend_tokenizer.to_str(),
        "tokenizer_config.json": json.dumps(tokenizer.special_tokens_map | config),
    }
    return files if source is None else files | {"chat_template.jinja": source}


def in_python(tokenizer, source, conversation):
    def apply(**options):
        options |= conversation.get("variables", {}) | {"chat_template": source, "tools": conversation.get("tools")}
        try:
            return tokenizer.apply_chat_template(conversation["messages"], **options)
        except Exception as error:
            return {"error": repr(error)}

    marks = re.search(r"{%-?\s*generation\s*-?%}", source) is not None
    encoded = apply(return_assistant_tokens_mask=marks)
    return {
        "text": apply(tokenize=False),
        "prompt_text": apply(tokenize=False, add_generation_prompt=True),
        "ids": encoded.get("input_ids"),
        "mask": encoded.get("assistant_masks"),
    }


def outcomes(tokenizer, names):
    """Ours and Python's for each template and conversation. Python's mask is that of TRL's variant for training."""
    conversations = list(CONVERSATIONS.values())
    answers = ask({"files": files_of(tokenizer, SOURCES[name]), "conversations": conversations} for name in names)
    assert not [answer for answer in answers if is_error(answer)]
    found = {}
    for name, answer in zip(names, answers, strict=True):
        for (kind, conversation), ours in zip(CONVERSATIONS.items(), answer["results"], strict=True):
            found[name, kind] = ours, in_python(tokenizer, SOURCES[name], conversation)
    for (name, kind), (_, theirs) in found.items():
        _, variant = found.get((f"{name}_training", kind), (None, theirs))
        if theirs["mask"] is None and variant["ids"] == theirs["ids"]:
            theirs["mask"] = variant["mask"]
    return found


def learnt_texts(tokenizer, ids, mask):
    runs = itertools.groupby(zip(ids, mask, strict=True), key=lambda pair: pair[1])
    return [tokenizer.decode([token for token, _ in run]) for is_learnt, run in runs if is_learnt]


def verdict(tokenizer, name, kind, ours, theirs):
    """Text and ids must be Python's. The mask may be refused or differ from TRL's, but must hold just the answers."""
    for key in ("text", "prompt_text"):
        assert (is_error(ours[key]) and is_error(theirs[key])) or ours[key] == theirs[key], (name, kind)
    if is_error(theirs["text"]):
        return "both fail"
    if is_error(ours["encoded"]):
        return "left out" if "leaves out" in ours["encoded"]["error"] else "no mask"
    assert ours["encoded"]["ids"] == theirs["ids"], (name, kind)
    if ours["encoded"]["mask"] == theirs["mask"]:
        return "equal"
    learnt = learnt_texts(tokenizer, **ours["encoded"])
    answers = [message for message in CONVERSATIONS[kind]["messages"] if message["role"] == "assistant"]
    assert len(learnt) == len(answers), (name, kind)
    for message in CONVERSATIONS[kind]["messages"]:
        text = message["content"][0]["text"] if kind == "parts" else message["content"].split("</think>")[-1].strip()
        assert ("".join(text.split()) in "".join("".join(learnt).split())) == (message["role"] == "assistant"), (
            name,
            kind,
        )
    assert not re.search("assistant|user", "".join(learnt), re.IGNORECASE), (name, kind)
    return "no oracle" if theirs["mask"] is None else "other mask"


def verdicts(tokenizer, found):
    return {key: verdict(tokenizer, *key, *pair) for key, pair in found.items()}


def having(wanted, found):
    return {key for key, value in found.items() if value == wanted}


def test_trls_templates_give_pythons_text_ids_and_masks():
    """With -s, it prints the counts of docs/chat-templates.md."""
    found = verdicts(shared_tokenizer(), outcomes(shared_tokenizer(), list(SOURCES)))
    for names in (FAMILIES, SOURCES.keys() - FAMILIES):
        kinds = collections.Counter(value for (name, _), value in found.items() if name in names)
        templates = {value: len({name for name, _ in having(value, found) if name in names}) for value in kinds}
        print(len(names), "templates; conversations:", dict(kinds), "templates:", templates)
    assert len(having("equal", found)) > 1800
    # With thinking off, TRL does not learn the start of an answer's own reasoning.
    in_families = {key for key in having("other mask", found) if key[0] in FAMILIES}
    assert in_families == {("qwen3_5_nothink", "reasoning"), ("gemma4_v10", "reasoning")}
    others = {name for name, _ in having("other mask", found) | having("no mask", found)} - set(FAMILIES)
    assert {re.match("[a-z]+", name)[0] for name in others} == {"deepseekv", "glm", "inkling", "nemotron", "olmo"}
    assert not [key for key in having("no mask", found) if key[0] in FAMILIES]


def assert_all_equal(tokenizer, names):
    found = outcomes(tokenizer, [*names, *(f"{name}_training" for name in names)])
    judged = verdicts(tokenizer, found)
    assert not having("no mask", judged) | having("no oracle", judged)
    # Phi-3's header takes the white space that an answer starts with, and transformers then learns the header.
    assert having("other mask", judged) == {key for key in found if key[0].startswith("phi3") and "awkward" in key[1]}
    assert {(name, "several turns") for name in names} <= having("equal", judged)
    for key in having("equal", judged):
        ours, theirs = found[key]
        assert ours["prompt"] == tokenizer.encode(theirs["prompt_text"], add_special_tokens=False)


def test_smollm2s_own_tokenizer_and_template_give_pythons_ids_and_trls_mask(on_hub):
    name = on_hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    files = {file: huggingface_hub.hf_hub_download(name, file) for file in ("tokenizer.json", "tokenizer_config.json")}
    tokenizer = transformers.AutoTokenizer.from_pretrained(Path(files["tokenizer.json"]).parent, tokenizer_type="gpt2")
    conversations = [each for kind, each in CONVERSATIONS.items() if "tool" not in kind and kind != "parts"]
    texts = {file: Path(path).read_text() for file, path in files.items()}
    (answer,) = ask([{"files": texts, "conversations": conversations}])
    assert answer["end_of_turn"] == tokenizer.convert_tokens_to_ids("<|im_end|>")
    for conversation, ours in zip(conversations, answer["results"], strict=True):
        messages = conversation["messages"]
        assert ours["prompt"] == tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        assert ours["encoded"]["ids"] == tokenizer.apply_chat_template(messages, return_dict=False)
        assert ours["encoded"]["mask"] == in_python(tokenizer, SOURCES["smollm2_training"], conversation)["mask"]


@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("llama2", ["mistral", "mistral_v3"]),
        ("mistral", ["mistral", "mistral_v3"]),
        ("phi3", ["phi3", "phi3_5"]),
        ("gemma", ["gemma", "gemma3"]),
    ],
)
def test_masks_hold_for_sentencepiece_which_adds_and_drops_spaces(family, names):
    made, _ = getattr(family_tokenizers, family)()
    made.add_special_tokens(["<|im_end|>"])
    roles = (
        {"bos_token": "<bos>", "eos_token": "<eos>"} if family == "gemma" else {"bos_token": "<s>", "eos_token": "</s>"}
    )
    assert_all_equal(transformers.PreTrainedTokenizerFast(tokenizer_object=made, **roles), names)


def applied(source, *conversations, **config):
    files = files_of(shared_tokenizer(), SOURCES.get(source, source), **config)
    return ask([{"files": files, "conversations": conversations}])[0]


def learnt_in(source, messages, **more):
    """The texts that are learnt, or the error."""
    encoded = applied(source, {"messages": messages, **more})["results"][0]["encoded"]
    if is_error(encoded):
        assert encoded["code"] is None
        return encoded["error"]
    return learnt_texts(shared_tokenizer(), **encoded)


def test_masks_hold_where_the_tokenizer_normalises_the_text():
    made, _ = family_tokenizers.qwen()
    made.normalizer = tokenizers.normalizers.NFC()
    assert_all_equal(transformers.PreTrainedTokenizerFast(tokenizer_object=made, eos_token="<|im_end|>"), ["qwen2_5"])


def test_qwen3_learns_the_turns_that_it_rewrites():
    messages = CONVERSATIONS["reasoning in turns"]["messages"]
    last = "<think>\nAny will do.\n</think>\n\nViolet.<|im_end|>\n"
    assert learnt_in("qwen3", messages) == ["Good day.<|im_end|>\n", last]
    without_thinking = learnt_in("qwen3", [*FIRST, *SECOND], variables={"enable_thinking": False})
    assert without_thinking == ["Good day to you.<|im_end|>\n", "Violet, I think.<|im_end|>\n"]


@pytest.mark.parametrize("name", ["llama3_1", "llama3_1_training", "phi3", "phi3_training", "mistral_v2"])
def test_answers_before_the_first_learnt_message_are_not_learnt(name):
    messages = CONVERSATIONS["several turns"]["messages"]
    everything = learnt_in(name, messages)
    assert len(everything) == 3
    conversations = [{"messages": messages, "first_learnt": first} for first in range(8)]
    for first, result in enumerate(applied(name, *conversations)["results"]):
        assert learnt_texts(shared_tokenizer(), **result["encoded"]) == everything[first // 2 :]


@pytest.mark.parametrize("name", ["smollm2", "smollm2_training"])
def test_the_assistant_may_speak_first_and_twice(name):
    messages = [assistant("One"), assistant("Two"), user("One"), assistant("One")]
    assert learnt_in(name, messages) == ["One<|im_end|>\n", "Two<|im_end|>\n", "One<|im_end|>\n"]
    assert learnt_in(name, messages, first_learnt=1) == ["Two<|im_end|>\n", "One<|im_end|>\n"]


@pytest.mark.parametrize(
    ("name", "token"),
    [
        ("llama3_1", "<|eot_id|>"),
        ("llama3_1_v2", "<|eot_id|>"),
        ("qwen3", "<|im_end|>"),
        ("mistral", "</s>"),
        ("gemma3_training", "<end_of_turn>"),
        ("phi3", "<|end|>"),
        ("cohere2", "<|END_OF_TURN_TOKEN|>"),
        ("gptoss", "<|return|>"),
        ("smolvlm", "<end_of_utterance>"),
        ("glm4moe", None),
    ],
)
def test_the_end_of_a_turn_is_found(name, token):
    assert applied(name)["end_of_turn"] == (token and shared_tokenizer().convert_tokens_to_ids(token))


def each_message(body, after="{% if add_generation_prompt %}assistant: {% endif %}", messages="messages"):
    return "{% for m in " + messages + " %}" + body + "{% endfor %}" + after


TURN = "{{ m.role }}: {{ m.content }}</s>"
WITH_TEXT_ARGUMENTS = [user("Go"), assistant("", tool_calls=[{"function": {"name": "f", "arguments": '{"a": 1}'}}])]


@pytest.mark.parametrize(
    ("source", "conversation", "cause"),
    [
        ("gemma", {"messages": [system("Hi"), *FIRST]}, 'line 1: it says "System role not supported"'),
        ("smollm2", {"messages": [user(None)]}, "line 3: cannot add none to a string"),
        ("smollm2", {"messages": []}, "has no messages"),
        ("smollm2", {"messages": [FIRST[0], "Hi"]}, "message 2 has no role"),
        ("smollm2", {"messages": FIRST, "tools": ["f"]}, "not a list of objects"),
        ("smollm2", {"messages": FIRST, "variables": {"messages": []}}, "`messages` is set by trainctl"),
        ("smollm2", {"messages": CALLING}, "leaves out a tool call in message 2"),
        ("smollm2", {"messages": FIRST, "tools": TOOLS}, "leaves out the tools"),
        ("phi3", {"messages": [*FIRST, CALLED[2]]}, 'leaves out message 3, whose role is "tool"'),
        (
            each_message(TURN, messages="messages if m.role != 'system'"),
            {"messages": [system("Hi"), *FIRST]},
            "message 1",
        ),
        (
            each_message(TURN + "{{ m.tool_calls | map(attribute='function.name') | join }}"),
            {"messages": WITH_TEXT_ARGUMENTS},
            "leaves out the arguments of a tool call in message 2",
        ),
        (each_message(TURN, after=""), {"messages": FIRST}, "its generation prompt lacks the header"),
        (each_message("{{ m.role }}: {{ m.content }} "), {"messages": FIRST}, "would not learn to stop"),
        (each_message(TURN, after="{{ messages[0].content }}"), {"messages": FIRST}, "{% generation %}"),
        (
            each_message(TURN, messages="messages if m.content"),
            {"messages": [user("A"), assistant(""), *FIRST]},
            "start",
        ),
        ("mistral_medium_3_5", {"messages": [*FIRST, SECOND[1]]}, "does not show the end of message 2"),
        ("mistral_v2", {"messages": [*FIRST, SECOND[1]], "first_learnt": 2}, "does not part message 3"),
        (
            "{% macro turn(m) %}{{ m.role }}{% generation %}{{ m.content }}{% endgeneration %}{% endmacro %}"
            + each_message("{{ turn(m) }}"),
            {"messages": FIRST},
            "{% generation %} within a macro",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_conversation_that_cannot_be_learnt_as_it_is_meant_is_refused(source, conversation, cause):
    error = learnt_in(source, **conversation)
    assert isinstance(error, str)
    assert cause in error


def test_a_message_that_the_template_obeys_need_not_be_shown():
    source = each_message("{% if m.content != '/no_think' %}" + TURN + "{% endif %}")
    assert learnt_in(source, [system("/no_think"), *FIRST]) == ["Good day to you.</s>"]


def test_templates_are_picked_by_name_and_get_the_special_tokens():
    source = "{{ bos_token }} {{ image_token }} {{ unk_token is defined }} {{ tools }} {{ documents }} {{ more }}"
    named = [{"name": "tool_use", "template": "tools " + source}, {"name": "default", "template": source}]
    conversations = [{"messages": FIRST, "tools": tools, "variables": {"more": [1]}} for tools in (None, [], TOOLS)]
    files = files_of(shared_tokenizer(), chat_template=named, extra_special_tokens={"image_token": "<think>"})
    in_files = {"chat_template.jinja": "file " + source}
    for more in ({}, in_files, in_files | {"additional_chat_templates/tool_use.jinja": "tool file"}):
        for name, text in (files | more).items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)
        theirs = transformers.PreTrainedTokenizerFast.from_pretrained(".")
        (answer,) = ask([{"files": files | more, "conversations": conversations}])
        for conversation, ours in zip(conversations, answer["results"], strict=True):
            assert ours["text"] == theirs.apply_chat_template(FIRST, conversation["tools"], tokenize=False, more=[1])


def test_a_template_outside_the_subset_is_bad_data_with_its_line():
    assert applied(None) is None
    answer = applied("\n{% include 'other' %}")
    assert answer["code"] == 3
    assert answer["error"].startswith("the-model: its chat template, line 2: the tag `include` is not implemented; ")

    named = {"default": "fine", "tool_use": "{{ 1 | wordwrap }}"}
    plain, with_tools = applied(None, {"messages": FIRST}, {"messages": FIRST, "tools": []}, chat_template=named)[
        "results"
    ]
    assert plain["text"] == "fine"
    assert "tool_use, line 1: the filter `wordwrap`" in with_tools["text"]["error"]
