"""GGUF files in the real llama.cpp, against `transformers`."""

import json
import re
import unicodedata
from functools import partial
from pathlib import Path

import pytest
import torch
import transformers
from tokenizers import AddedToken, Tokenizer, normalizers
from tokenizers import pre_tokenizers as pre

import family_tokenizers as family
from family_tokenizers import mixed_texts, save_family_tokenizer, training_text
from language import AWKWARD, fit_text, from_config, sentences
from llama_cpp import llama_cpp, needs_llama_cpp
from support import LATEST, fit, trainctl

TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.role }}: {{ message.content }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)
MESSAGES = [{"role": "user", "content": "What is the capital of France?"}]
TEXTS = [unicodedata.normalize("NFC", text) for text in (*AWKWARD[:8], *mixed_texts(60), *training_text()[110:150])]
# Where llama.cpp knows only ASCII: the case of letters in Tekken's pattern, and the white space that a token strips.
BEYOND_LLAMA_CPP = {"tekken": r"[^\x00-\x7f]", "phi-3": r">\s*[^\S\x00-\x7f]"}
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "pad_token_id": None,
}
GEMMA = {"head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 5}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, "rope_theta": 100.0}
LLAMA_3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LINEAR = {"rope_type": "linear", "factor": 3.0, "rope_theta": 100.0}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.5, 2.0], "long_factor": [5.0, 9.0]}
GEMMA_3_ROPES = {"full_attention": LINEAR, "sliding_attention": {"rope_type": "default", "rope_theta": 30.0}}
PHI_3_LONG = {"max_position_embeddings": 1024, "original_max_position_embeddings": 256, "partial_rotary_factor": 0.5}
MODELS = {
    "gpt-2": ("gpt2", family.gpt2, {}),
    "llama 2": ("llama", partial(family.llama2, add_prefix_space=False), {"rope_parameters": LINEAR}),
    "llama 3": ("llama", family.llama3, {"rope_parameters": LLAMA_3, "tie_word_embeddings": True, "head_dim": 16}),
    "tekken": ("llama", family.tekken, {"attention_bias": True, "mlp_bias": True, "rope_parameters": YARN}),
    "mistral": ("mistral", family.llama2, {"sliding_window": None}),
    "qwen 2": ("qwen2", family.qwen, {"rope_parameters": YARN | {"attention_factor": 1.5}}),
    "qwen 3": ("qwen3", family.qwen, {"head_dim": 16}),
    "gemma 2": ("gemma2", family.gemma, GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 5.0}),
    "gemma 3": ("gemma3_text", family.gemma, GEMMA | {"num_hidden_layers": 6, "rope_parameters": GEMMA_3_ROPES}),
    "phi-3": ("phi3", family.phi3, {}),
    "longrope": ("phi3", family.llama3, PHI_3_LONG | {"rope_parameters": LONGROPE}),
    "smollm 3": ("smollm3", family.smollm3, {"num_hidden_layers": 4}),
}


def save_model(model_type, made_tokenizer, settings=None, **tokenizer_config):
    """All its tensors are random, and it has more rows than the tokenizer has tokens."""
    size = save_family_tokenizer(made_tokenizer, **tokenizer_config) + 3
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 256} if model_type == "gpt2" else SIZES
    settings = sizes | {"vocab_size": size, "bos_token_id": None, "eos_token_id": None} | (settings or {})
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **json.loads(json.dumps(settings)))
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained("base")
    return model.eval(), transformers.AutoTokenizer.from_pretrained("base")


def tune(*arguments, name="base", lr=0):
    Path("t.txt").write_text(" ".join(sentences(30)))
    model = "model=" + json.dumps({"from_pretrained": {"name": name}})
    fit_text(model, {"text": {"path": "t.txt", "seq_len": 8}}, "max_duration=2ba", f"lr={lr}", *arguments)


def export(*arguments, **options):
    return trainctl("export", LATEST, "-o", "tuned.gguf", *arguments, **options)


def fragments(tokenizer):
    """The tokens that are part of a character. llama-server fails on an answer that is not UTF-8."""
    texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    return [token for token, text in enumerate(texts) if "\ufffd" in text]


def worst_error(server, model, prompt, banned):
    """Over the log-probabilities of the five best next tokens."""
    expected = model(torch.tensor([prompt])).logits[0, -1].log_softmax(-1)
    best = server.complete(prompt, 1, banned)["completion_probabilities"][0]["top_logprobs"]
    assert len(best) == 5
    return max(abs(token["logprob"] - expected[token["id"]].item()) for token in best)


def greedy(model, prompt, count, banned=None):
    output = model.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False, suppress_tokens=banned)
    return output[0, len(prompt) :].tolist()


@needs_llama_cpp
@pytest.mark.parametrize("kind", MODELS)
def test_llama_cpp_gives_the_ids_scores_and_greedy_answer_of_transformers(kind):
    model_type, make_tokenizer, settings = MODELS[kind]
    model, tokenizer = save_model(model_type, make_tokenizer(), settings)
    tune()
    assert "warning" not in export().err
    prompt = tokenizer(" ".join(sentences(6))).input_ids
    banned = fragments(tokenizer)
    with llama_cpp("tuned.gguf") as server:
        for text in TEXTS:
            if kind in BEYOND_LLAMA_CPP and re.search(BEYOND_LLAMA_CPP[kind], text):
                continue
            assert server.ids(text) == tokenizer(text).input_ids, ascii(text)
        assert server.text(tokenizer(AWKWARD[2], add_special_tokens=False).input_ids).strip() == AWKWARD[2]
        assert worst_error(server, model, prompt, banned) < 3e-3
        assert server.complete(prompt, 8, banned)["tokens"] == greedy(model, prompt, 8, banned)


@needs_llama_cpp
def test_each_type_holds_the_merged_adapters_in_its_size():
    _, tokenizer = save_model("llama", family.llama3(), {"intermediate_size": 48})
    tune("lora={rank: 2}", lr=3)
    trainctl("export", LATEST, "-o", "out")
    base, tuned = (transformers.AutoModelForCausalLM.from_pretrained(name) for name in ("base", "out"))
    prompt = list(range(100, 120))
    sizes = []
    for dtype, tolerance in {"fp32": 1e-3, "f16": 0.01, "bf16": 0.05, "q8_0": 0.2}.items():
        said = export("--format", "gguf", "--dtype", dtype, "--overwrite").err
        sizes.append(Path("tuned.gguf").stat().st_size)
        with llama_cpp("tuned.gguf") as server:
            assert worst_error(server, tuned, prompt, fragments(tokenizer)) < tolerance
            assert worst_error(server, base, prompt, fragments(tokenizer)) > 0.3
    assert "these stay f32: model.layers.0.mlp.down_proj.weight" in said
    assert sizes[0] > sizes[1] == sizes[2] > sizes[3]


@needs_llama_cpp
@pytest.mark.parametrize("template", [TEMPLATE, TEMPLATE.replace("{{ bos_token or '' }}", "[INST]")])
def test_a_conversation_gets_the_ids_of_transformers_and_ends_at_each_listed_token(template):
    """This tokenizer puts a space before the first word only, and llama.cpp has no window for the model."""
    model, tokenizer = save_model("mistral", family.mistral(), {"sliding_window": 100}, chat_template=template)
    messages = [*MESSAGES, {"role": "assistant", "content": "Paris."}, *MESSAGES]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids
    answer = greedy(model, prompt, 3, fragments(tokenizer))
    Path("base/generation_config.json").write_text(json.dumps({"eos_token_id": [2, answer[-1]]}))
    tune()
    said = export().err
    assert "prepend_scheme" in said
    assert "context length is 100 tokens" in said
    with llama_cpp("tuned.gguf") as server:
        assert server.context_length() == 100
        assert server.chat_ids(messages) == prompt
        assert server.complete(prompt, 8, fragments(tokenizer))["tokens"] == answer[: answer.index(answer[-1]) + 1]


@needs_llama_cpp
@pytest.mark.parametrize("is_legacy", [False, True])
def test_a_plain_prompt_gets_its_leading_space(is_legacy):
    _, tokenizer = save_model("llama", family.llama2(legacy=is_legacy))
    tune()
    assert "prepend_scheme" in export().err
    with llama_cpp("tuned.gguf") as server:
        for text in AWKWARD[:3]:
            assert server.ids(text) == tokenizer(text).input_ids


@needs_llama_cpp
def test_a_model_that_was_trained_on_bytes_from_the_start_runs():
    Path("t.txt").write_text(" ".join(sentences(30)))
    fit_text(from_config("gpt2", n_embd=32), {"text": {"path": "t.txt", "seq_len": 8}})
    export()
    trainctl("export", LATEST, "-o", "out")
    prompt = list("the naïve fox\n".encode())
    with llama_cpp("tuned.gguf") as server:
        assert server.ids("the naïve fox\n") == prompt
        model = transformers.AutoModelForCausalLM.from_pretrained("out")
        assert worst_error(server, model, prompt, banned=range(128, 256)) < 3e-3


@needs_llama_cpp
def test_smollm2_answers_through_its_template_as_in_transformers(on_hub):
    name = on_hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    tune("lora={rank: 1}", "train_batch_size=1", name=name)
    assert "in bf16" in export().err
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True).input_ids
    with llama_cpp("tuned.gguf") as server:
        as_trained = Tokenizer.from_pretrained(name)
        for text in [*AWKWARD[:4], *AWKWARD[5:8], *training_text()[110:]]:
            assert server.ids(text) == as_trained.encode(text).ids, ascii(text)
        assert server.chat_ids(MESSAGES) == prompt
        [choice] = server.chat(MESSAGES, 40)["choices"]
    assert choice["finish_reason"] == "stop"
    assert choice["message"]["content"] == tokenizer.decode(greedy(model, prompt, 40), skip_special_tokens=True)


@pytest.mark.parametrize(
    ("model_type", "settings", "named"),
    [
        ("gpt2", {"activation_function": "relu"}, "the activation relu"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("llama", {"rope_parameters": YARN | {"beta_fast": 8}}, "a beta_fast other than 32"),
        ("qwen2", {"rope_parameters": LLAMA_3}, "the rope_type llama3"),
        ("qwen3", {"attention_bias": True}, "attention_bias"),
        ("gemma2", GEMMA | {"query_pre_attn_scalar": 9}, "a query_pre_attn_scalar other than 16"),
        ("gemma2", GEMMA | {"layer_types": ["sliding_attention"] * 2}, "layer_types"),
        ("smollm3", {"no_rope_layers": [1, 0]}, "no_rope_layers"),
    ],
)
def test_a_config_that_llama_cpp_would_treat_differently_is_refused_by_name(model_type, settings, named):
    save_model(model_type, family.qwen(), settings)
    tune()
    assert f"its config has {named}" in export(code=2).err
    assert not list(Path().glob("*gguf*"))


def with_stage(made, **stages):
    for name, stage in stages.items():
        setattr(made[0], name, stage)
    return made


def with_token(token):
    made = family.gpt2()
    made[0].add_tokens([token])
    return made


def without_last_merge():
    tokenizer, config = family.llama2()
    saved = json.loads(tokenizer.to_str())
    saved["model"]["merges"].pop()
    return Tokenizer.from_str(json.dumps(saved)), config


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: with_stage(family.llama3(), normalizer=normalizers.Lowercase()), "this normalizer Lowercase"),
        (lambda: with_stage(family.mistral(), pre_tokenizer=pre.Metaspace()), "Metaspace with split"),
        (lambda: (family.byte_level([], [pre.Split("-", "isolated")]), {}), '"String":"-"'),
        (lambda: with_token(AddedToken("<tag>", rstrip=True)), "rstrip for the token <tag>"),
        (without_last_merge, "without a merge of"),
    ],
)
def test_a_tokenizer_that_llama_cpp_would_treat_differently_is_refused_by_name(make, named):
    save_model("mistral", make())
    tune()
    assert named in export(code=2).err


def test_only_a_gguf_file_is_replaced_and_only_on_request():
    save_model("llama", family.llama3())
    tune()
    export()
    first = Path("tuned.gguf").read_bytes()
    assert "add --overwrite" in export("--dtype", "f16", code=2).err
    assert Path("tuned.gguf").read_bytes() == first
    for output, cause in {LATEST: "is not a GGUF file", "t.txt": "is not a GGUF file", "base": "is a folder"}.items():
        assert cause in trainctl("export", LATEST, "--format", "gguf", "-o", output, "--overwrite", code=2).err
    trainctl("export", LATEST, "--format", "gguf", "-o", "new/model")
    assert Path("new/model").read_bytes() == first


def test_other_models_and_options_are_refused():
    fit("max_duration=1ba")
    assert "GGUF is for the built-in language models" in export(code=2).err
    assert "--adapter" in export("--adapter", code=2).err
    assert "q8_0 is for --format gguf" in trainctl("export", LATEST, "-o", "out", "--dtype", "q8_0", code=2).err
    assert "--format" in export("--format", "ggml", code=2).err
