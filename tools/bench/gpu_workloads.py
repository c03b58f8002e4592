"""The GPU benchmark's workloads. trainctl's recipe and PyTorch's loop are both made from these definitions."""

from dataclasses import dataclass, field, replace
from typing import Any

Settings = dict[str, Any]

CLASSES = {"resnet": 1000, "bert_classification": 2}
WINDOWS = 3  # Of timed steps. One more comes first, as the warm-up.
ADAMW = {"adamw": {"lr": 1e-4, "weight_decay": 0.01}}


@dataclass(frozen=True)
class Workload:
    title: str
    model: str  # trainctl's key.
    batch_size: int
    length: int  # Tokens in a row, or pixels in an image's side.
    config: Settings = field(default_factory=dict)  # `transformers` and trainctl spell these keys alike.
    optimizer: Settings = field(default_factory=lambda: ADAMW)
    grad_clip_norm: float | None = 1.0
    lora: Settings | None = None
    is_padded: bool = False  # Whether rows differ in length.
    is_small: bool = False  # Whether launching its kernels takes longer than running them.
    window: int = 20  # Steps that are timed together.

    @property
    def steps(self) -> int:
        return (1 + WINDOWS) * self.window


NO_DROPOUT = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
# As in nanoGPT, the vocabulary is rounded up to a multiple of 64, and GELU is one kernel.
GPT2 = NO_DROPOUT | {
    "n_layer": 12,
    "n_embd": 768,
    "n_head": 12,
    "n_positions": 1024,
    "vocab_size": 50304,
    "activation_function": "gelu_pytorch_tanh",
}
BERT_BASE = {
    "num_hidden_layers": 12,
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_attention_heads": 12,
    "max_position_embeddings": 512,
    "vocab_size": 30522,
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.1,
}
LLAMA_3_2_1B = {
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "vocab_size": 128256,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "rope_parameters": {
        "rope_type": "llama3",
        "rope_theta": 500000.0,
        "factor": 32.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
}
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]

WORKLOADS = {
    "resnet50": Workload(
        "ResNet-50",
        "resnet",
        batch_size=256,
        length=224,
        optimizer={"sgd": {"lr": 1e-3, "momentum": 0.9, "weight_decay": 1e-4}},
        grad_clip_norm=None,
    ),
    "bert": Workload("BERT-base", "bert_classification", batch_size=128, length=128, config=BERT_BASE),
    "gpt2": Workload("GPT-2 124M", "gpt2", batch_size=16, length=1024, config=GPT2),
    "llama_lora": Workload(
        "Llama 3.2 1B with LoRA",
        "llama",
        batch_size=8,
        length=1024,
        config=LLAMA_3_2_1B,
        lora={"rank": 16, "alpha": 32, "targets": PROJECTIONS},
        window=10,
    ),
    "small_gpt": Workload(
        "A GPT of 4 layers of width 128",
        "gpt2",
        batch_size=12,
        length=64,
        config=GPT2 | {"n_layer": 4, "n_embd": 128, "n_head": 4, "n_positions": 64, "vocab_size": 256},
        is_small=True,
        window=200,
    ),
}

# Heads are 32 wide, which the fused attention kernels take.
REDUCED_SIZES = {
    "n_embd": 64,
    "n_head": 2,
    "n_positions": 32,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "vocab_size": 256,
}
REDUCED_DEPTHS = {"n_layer": 2, "num_hidden_layers": 2}


def reduced(workload: Workload, keeps_depth: bool = False) -> Workload:
    """The same operators on tensors that a CPU gets through in moments. ResNet-50 keeps its weights."""
    sizes = REDUCED_SIZES if keeps_depth else REDUCED_SIZES | REDUCED_DEPTHS
    config = {key: sizes.get(key, value) for key, value in workload.config.items()}
    return replace(workload, config=config, batch_size=4, length=32, window=2)


def variants(keeps_depth: bool = False) -> dict[str, Workload]:
    """For tests: the large workloads reduced, and also with padding, and Llama trained in full."""
    found = {name: reduced(workload, keeps_depth) for name, workload in WORKLOADS.items() if not workload.is_small}
    found["llama"] = replace(found["llama_lora"], lora=None)
    return found | {f"{name}_padded": replace(found[name], is_padded=True) for name in ("bert", "llama", "llama_lora")}
