"""A tiny chat model, and conversations for it."""

import json
import re

import torch
import transformers

from language import SIZES, fit_text, padded, sentences, trained_tokenizer

MODEL = "model={from_pretrained: {name: base}}"
# With marks for transformers' own mask. The saved model has the template without them, as published models do.
MARKED_TEMPLATE = (
    "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}{% generation %}{{ m.content }}"
    "{% for call in m.tool_calls or [] %}{{ call.function.name }}{{ call.function.arguments | tojson }}{% endfor %}"
    "<|im_end|>\n{% endgeneration %}{% else %}{{ m.content }}<|im_end|>\n{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{{ prefill }}{% endif %}"
)
TEMPLATE = re.sub(r"\{% (end)?generation %\}", "", MARKED_TEMPLATE)


def tiny_chat(folder="base", kind="llama", template=TEMPLATE, **settings):
    tokenizer = trained_tokenizer("gpt2")
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|im_start|>", "<|im_end|>"]})
    tokenizer.chat_template = template
    sizes = (
        SIZES["gpt2"] | {"n_positions": 256} if kind == "gpt2" else SIZES["llama"] | {"max_position_embeddings": 256}
    )
    special = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **sizes | special | settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.eval(), tokenizer


def turns(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


def conversations(count):
    """Of one to three exchanges. Every third has a system message."""
    made = [turns(*sentences(2 * (i % 3 + 1), seed=i, most=6)) for i in range(count)]
    return [[{"role": "system", "content": "sing"}] * (i % 3 == 1) + messages for i, messages in enumerate(made)]


def masked_batches(tokenizer, chats, **options):
    rows = [
        tokenizer.apply_chat_template(chat, chat_template=MARKED_TEMPLATE, return_assistant_tokens_mask=True, **options)
        for chat in chats
    ]
    ids = [row["input_ids"] for row in rows]
    labels = [[i if m else -100 for i, m in zip(r["input_ids"], r["assistant_masks"], strict=True)] for r in rows]
    return [padded(ids[i : i + 4], labels[i : i + 4]) for i in range(0, len(rows), 4)]


def fit_chat(path, *arguments, data=None, **options):
    return fit_text(MODEL, {"text": {"path": str(path)} | (data or {})}, *arguments, **options)


def first_sample(path, *arguments, **data):
    """What --dry-run shows, with the learnt parts in square brackets."""
    shown = fit_chat(path, "--dry-run", "train_batch_size=1", *arguments, data=data).err
    spans = re.findall(r"^  (given|learnt) +(\".*\")$", shown, re.MULTILINE)
    return "".join(f"[{json.loads(text)}]" if kind == "learnt" else json.loads(text) for kind, text in spans)
