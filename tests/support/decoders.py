"""Tiny random models of Llama's relatives, in which each feature of a family changes the logits."""

import json
from pathlib import Path

import torch
import transformers

from language import trained_tokenizer

# Heads are 16 wide, which the tuned attention kernel takes.
DECODER_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 128,
}
WIDE_HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
GEMMA = WIDE_HEADS | {"sliding_window": 5, "query_pre_attn_scalar": 9, "final_logit_softcapping": 3.0}
YARN = {"rope_type": "yarn", "rope_theta": 50.0, "factor": 4.0, "original_max_position_embeddings": 32}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0, 1.5, 2.0, 3.0, 4.0, 5.0], "long_factor": [7.0] * 6}
LAYER_ROPES = {
    "full_attention": {"rope_type": "linear", "factor": 3.0, "rope_theta": 500.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
}
DECODERS = {
    "mistral": WIDE_HEADS | {"sliding_window": 5},
    "qwen2": {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1, "rope_parameters": YARN},
    "qwen3": WIDE_HEADS | {"attention_bias": True, "tie_word_embeddings": True},
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0},
    "gemma3_text": GEMMA | {"sliding_window_pattern": 2, "rope_parameters": LAYER_ROPES},
    "phi3": {
        "sliding_window": 5,
        "original_max_position_embeddings": 64,
        "rope_parameters": LONGROPE | {"rope_theta": 50.0, "partial_rotary_factor": 0.75},
    },
    "smollm3": {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 5, "mlp_bias": True},
}


def open_decoder(folder="base", auto_class=transformers.AutoModelForCausalLM, **changes):
    """Only eager attention applies a soft cap. No tensor may be missing or left over."""
    options = {"attn_implementation": "eager", "dtype": torch.float32, "output_loading_info": True}
    model, report = auto_class.from_pretrained(folder, **options, **changes)
    assert not any(report.values()), report
    return model


def tiny_decoder(family, settings=None, auto_class=transformers.AutoModelForCausalLM, as_written=False):
    """Saves one to `base`. Its config.json is the one that `transformers` writes, unless `as_written`."""
    tokenizer = trained_tokenizer("llama")
    tokens = {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 0}
    config = DECODER_SIZES | tokens | (DECODERS[family] if settings is None else settings) | {"model_type": family}
    tokenizer.save_pretrained("base")
    Path("base/config.json").write_text(json.dumps(config))
    torch.manual_seed(0)
    model = auto_class.from_config(transformers.AutoConfig.from_pretrained("base"), dtype=torch.float32)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained("base")
    if as_written:
        Path("base/config.json").write_text(json.dumps(config))
    return open_decoder("base", auto_class), tokenizer
