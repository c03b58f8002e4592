"""PyTorch's models for the GPU workloads, set up as for the fastest eager loop."""

# Some functions of PyTorch and `transformers` have no annotations.
# mypy: disable-error-code="no-untyped-call, no-any-return, call-overload"

import copy
import importlib.util

import torch
import transformers
from torch import Tensor, nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from gpu_workloads import CLASSES, Settings, Workload

# Under its usual name, `transformers` looks into each batch to choose a mask, and so waits for the GPU. Under another
# it makes none: a decoder then takes the causal flash kernel, which never sees padding at a row's end.
SDPA = "direct"
transformers.AttentionInterface.register(SDPA, sdpa_attention_forward)


class Logits(nn.Module):
    """A model of `transformers` as a function of one tensor."""

    def __init__(self, model: nn.Module, masks_padding: bool = False) -> None:
        super().__init__()
        self.model = model
        self.masks_padding = masks_padding

    def forward(self, inputs: Tensor) -> Tensor:
        mask = {"attention_mask": inputs.ne(0)[:, None, None, :]} if self.masks_padding else {}
        logits: Tensor = self.model(inputs, **mask).logits
        return logits


class LoraLinear(nn.Module):
    """A frozen layer, and a trained change of low rank beside it (Hu and others, 2021)."""

    def __init__(self, base: nn.Linear, rank: int, alpha: float) -> None:
        super().__init__()
        self.weight = base.weight
        self.lora_A = nn.Linear(base.in_features, rank, bias=False)
        self.lora_B = nn.Linear(rank, base.out_features, bias=False)
        nn.init.zeros_(self.lora_B.weight)
        self.scale = alpha / rank

    def forward(self, inputs: Tensor) -> Tensor:
        # One cast serves both products.
        inputs = inputs.to(self.weight.dtype)
        return nn.functional.linear(inputs, self.weight).add(self.lora_B(self.lora_A(inputs)), alpha=self.scale)


def add_lora(model: nn.Module, settings: Settings, dtype: torch.dtype) -> None:
    model.requires_grad_(False)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if name in settings["targets"] and isinstance(child, nn.Linear):
                # Autocast would round a frozen weight in every step, to these same values.
                setattr(parent, name, LoraLinear(child.to(dtype), settings["rank"], settings["alpha"]))


def resnet50() -> nn.Module:
    if importlib.util.find_spec("timm"):
        import timm

        return timm.create_model("resnet50", num_classes=CLASSES["resnet"])
    # There is no timm for the newest PyTorch. This is the same network, but its ReLUs are not in place.
    config = transformers.AutoConfig.for_model("resnet", num_labels=CLASSES["resnet"])
    return Logits(transformers.AutoModelForImageClassification.from_config(config))


def build_model(workload: Workload, dtype: torch.dtype = torch.bfloat16) -> nn.Module:
    """On the default device, with float32 weights. `dtype` is what the loop computes in."""
    if workload.model == "resnet":
        return resnet50().to(memory_format=torch.channels_last)

    settings = copy.deepcopy(workload.config) | {"use_cache": False, "bos_token_id": None, "eos_token_id": None}
    if workload.model == "bert_classification":
        config = transformers.AutoConfig.for_model("bert", num_labels=CLASSES[workload.model], **settings)
        model = transformers.AutoModelForSequenceClassification.from_config(config, attn_implementation=SDPA)
        return Logits(model, masks_padding=workload.is_padded)
    config = transformers.AutoConfig.for_model(workload.model, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=SDPA)
    if workload.lora:
        add_lora(model, workload.lora, dtype)
    return Logits(model)
