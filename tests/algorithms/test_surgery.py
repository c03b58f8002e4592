"""Algorithms that rewrite the model, against the same changes made to PyTorch's modules."""

from pathlib import Path

import pytest
import timm
import torch
import torchvision
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

from following import exported_module, fit_in_order
from language import assert_steps_match, fit_text, pretrained, sentences, stored_weights, tiny, windows
from support import LATEST, column, records, scoring, trainctl
from vision import assert_predicts_as, calibrated, opened_by_timm, samples, save


def operated(model, name, algorithms, inputs, targets, *arguments, steps=0, **options):
    save(calibrated(model, inputs))
    calibrated(model, inputs)
    Path("base/model.safetensors").unlink()
    timm.models.save_for_hf(model, "base", safe_serialization=True)
    settings = f"model={{timm: {{model_name: {name}, pretrained_model_name: base}}}}", f"algorithms={algorithms}"
    return fit_in_order([inputs], targets, *settings, "--pause-at", f"{steps}ba", *arguments, code=75, **options)


def blurred(x, stride):
    taps = torch.tensor([[1.0, 2, 1], [2, 4, 2], [1, 2, 1]]) / 16
    return F.conv2d(x, taps.expand(x.shape[1], 1, 3, 3), stride=stride, padding=1, groups=x.shape[1])


def assert_exports_as(model, inputs):
    assert "no config.json" in trainctl("export", LATEST, "-o", "out").err
    torch.testing.assert_close(exported_module()(inputs), model(inputs), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("first", [True, False])
def test_blurpool_keeps_the_weights_and_blurs_at_every_stride(first):
    inputs, targets = samples(64, count=20)
    model = timm.create_model("resnet18", num_classes=5)
    operated(model, "resnet18", f"{{blurpool: {{blur_first: {first}}}}}", inputs, targets)
    for module in model.modules():
        if isinstance(module, nn.Conv2d) and module.stride[0] > 1 and module.in_channels >= 16 and first:
            module.register_forward_pre_hook(lambda _, given: blurred(given[0], 1))
        elif isinstance(module, nn.MaxPool2d) or (
            isinstance(module, nn.Conv2d) and module.stride[0] > 1 and module.in_channels >= 16
        ):
            module.stride = 1
            module.register_forward_hook(lambda _, __, output: blurred(output, 2))
    assert_predicts_as(model, inputs)
    assert_exports_as(model, inputs)


def test_squeeze_excite_gates_the_wide_convolutions():
    inputs, targets = samples(32, count=20)
    model = timm.create_model("resnet18", num_classes=5)
    operated(model, "resnet18", "{squeeze_excite: {latent_channels: 0.25, min_channels: 256}}", inputs, targets)
    weights = stored_weights()
    for name, module in model.named_modules():
        if isinstance(module, nn.Conv2d) and module.in_channels >= 256:
            narrow, wide = (weights.pop(f"{name}_se.{part}.weight") for part in ("reduce", "expand"))
            assert len(narrow) == module.out_channels // 4
            module.register_forward_hook(
                lambda _, __, y, a=narrow, b=wide: y * F.conv2d(F.conv2d(y.mean((2, 3), True), a).relu(), b).sigmoid()
            )
    assert weights.keys() == model.state_dict().keys()
    assert_predicts_as(model, inputs)
    assert_exports_as(model, inputs)


def test_factorize_starts_from_the_nearest_product_to_pretrained_weights():
    inputs, targets = samples(32, count=20)
    model = timm.create_model("resnet18", num_classes=5)
    operated(
        model, "resnet18", "{factorize: {latent_channels: 100, min_features: 4, latent_features: 4}}", inputs, targets
    )
    factorized = {name.split(".module0")[0] for name in stored_weights() if "module0" in name}
    assert factorized == {"layer4.0.conv2", "layer4.1.conv1", "layer4.1.conv2", "fc"}
    for name in factorized:
        weight, rank = model.get_submodule(name).weight.data, 4 if name == "fc" else 100
        left, values, right = torch.linalg.svd(weight.flatten(1), full_matrices=False)
        weight.copy_((left[:, :rank] * values[:rank] @ right[:rank]).view_as(weight))
    assert_predicts_as(model, inputs)


def test_factorize_leaves_layers_that_it_would_not_shrink():
    settings = "model={mlp: {hidden: [64, 64, 8]}}", "algorithms={factorize: {min_features: 8, latent_features: 30}}"
    fit_in_order([torch.randn(40, 70)], torch.arange(40) % 8, *settings)
    shapes = {name: list(tensor.shape) for name, tensor in stored_weights().items() if name.endswith("weight")}
    assert list(shapes.values()) == [[30, 70], [64, 30], [30, 64], [64, 30], [8, 64], [8, 8]]
    assert column("a", "factorize/num_linear_replacements") == [2]


def test_stochastic_depth_keeps_the_weights_scales_in_evaluation_and_exports_a_plain_resnet():
    inputs, targets = samples(32, count=20)
    model = timm.create_model("resnet26", num_classes=5)
    operated(model, "resnet26", "{stochastic_depth: {drop_rate: 0.4}}", inputs, targets)
    assert stored_weights().keys() == model.state_dict().keys()
    blocks = [module for module in model.modules() if isinstance(module, timm.models.resnet.Bottleneck)]
    for number, block in enumerate(blocks, 1):
        block.bn3.register_forward_hook(lambda _, __, y, kept=1 - 0.4 * number / 8: y * kept)
    assert_predicts_as(model, inputs)
    assert_predicts_as(opened_by_timm(), inputs)


def test_stochastic_depth_skips_blocks_at_their_rates_after_its_warm_up():
    inputs, targets = samples(8)
    settings = (
        "model={resnet: {model_name: resnet50, width_per_group: 1}}",
        "max_duration=100ba",
        "val_dataset=None",
        "save_interval=100ba",
    )
    fit_in_order(
        [inputs], targets, *settings, "algorithms={stochastic_depth: {drop_rate: 0.8, drop_warmup: 0.04dur}}", lr=0
    )
    assert column("a", "stochastic_depth/drop_rate")[:6] == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 0.8])
    blocks = [name for name, module in torchvision.models.resnet50().named_modules() if hasattr(module, "bn3")]
    skipped = torch.tensor([1 - load_file(LATEST)[f"model.{name}.bn3.num_batches_tracked"] / 100 for name in blocks])
    assert skipped.view(4, 4).mean(1).tolist() == pytest.approx([0.125, 0.325, 0.525, 0.725], abs=0.07)
    assert records("a")[0]["stochastic_depth/num_stochastic_layers"] == 16


def test_alibi_follows_transformers_with_the_papers_slopes_and_takes_longer_text():
    model, tokenizer = tiny("gpt2", n_head=6, n_embd=12)
    Path("t.txt").write_text("\n".join(sentences(100)))
    shipped = "position_embedding_attribute: module.transformer.wpe, attr_to_replace: _attn, heads_per_layer: 6"
    data = {"text": {"path": "t.txt", "seq_len": 16}}
    fit_text(pretrained("gpt2"), data, f"algorithms={{alibi: {{train_sequence_length_scaling: 0.5, {shipped}}}}}")

    def with_bias(rows):
        length = rows.shape[1]
        slopes = torch.tensor([1 / 4, 1 / 16, 1 / 64, 1 / 256, 1 / 2, 1 / 8]).view(1, 6, 1, 1)
        bias = slopes * torch.arange(length) + torch.full((length, length), -1e30).triu(1)
        return {"input_ids": rows, "labels": rows, "attention_mask": bias, "position_ids": torch.zeros_like(rows)}

    model.transformer.wpe.requires_grad_(False).weight.zero_()
    ids = tokenizer(Path("t.txt").read_text()).input_ids
    assert_steps_match(model, [with_bias(rows) for rows in torch.tensor(ids).unfold(0, 9, 8).split(8)])
    longer = trainctl("eval", LATEST, *scoring("{text: {path: t.txt, seq_len: 100}}"), "eval_subset_num_batches=1")
    expected = model(**with_bias(windows(ids, 100)[0]["input_ids"])).loss.item()
    assert longer.result["metrics"]["metrics/eval/HFCrossEntropy"] == pytest.approx(expected, rel=1e-4)
