"""Networks written in YAML."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F

from following import assert_follows, exported_module, fit_in_order
from support import LATEST, assert_same_run, fit, probabilities, resolved, tensors, trainctl, write_files


def sample(*shape, integers=0, targets=()):
    torch.manual_seed(0)
    inputs = torch.randint(integers, (80, *shape)) if integers else torch.randn(80, *shape)
    return [inputs], torch.randint(4, (80, *targets))


NETWORKS = {
    "vectors": (
        """[linear: 16, batch_norm, relu, linear: {out: 2*input, bias: false}, layer_norm, gelu,
        residual: [linear: input, tanh], concat: [identity, sequence: [linear: 3, sigmoid]], leaky_relu: 0.2,
        linear: input/5, silu, linear]""",
        sample(7),
    ),
    "images": (
        """[conv2d: 8, batch_norm, relu, max_pool: {kernel: 3, stride: 2, padding: 1},
        repeat: {times: 2, net: [residual: [conv2d: {out: input, groups: input}, group_norm: 2]]},
        residual: {net: [conv2d: {out: 12, stride: 2}, batch_norm],
                   shortcut: [conv2d: {out: 12, kernel: 1, stride: 2}]},
        relu, concat: [conv2d: {out: 3, dilation: 2}, avg_pool: {kernel: 3, stride: 1, padding: 1}],
        global_avg_pool, linear+head]""",
        sample(3, 13, 11),
    ),
    "signals": (
        "[conv1d: {out: 6, kernel: 5}, batch_norm, relu, avg_pool: 2, conv1d: 4, max_pool: 2, flatten, linear]",
        sample(2, 21),
    ),
    "tokens": (
        "[embedding: 16, positions, residual: [attention: 2], transformer: {heads: 4, causal: true}, linear]",
        sample(9, integers=11, targets=(9,)),
    ),
    "patches": (
        "[conv2d: {out: 8, kernel: 4, stride: 4, padding: 0}, transpose, transformer: 2, mean, linear]",
        sample(1, 8, 12),
    ),
    "integers as numbers": ("[linear: 5, relu, linear]", sample(6, integers=3)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_trains_and_predicts_as_its_exported_module(name):
    net, (inputs, targets) = NETWORKS[name]
    start = fit_in_order(inputs, targets, f"model={{layers: {net}}}", "run_name=start", "max_duration=1ba").result
    trainctl("export", start["checkpoint"], "-o", "start/out")
    model = exported_module("start/out")

    fit_in_order(inputs, targets, f"model={{layers: {net}}}", "load_path=start/out/model.safetensors")
    assert_follows(model, inputs, targets)
    expected = model(*inputs).softmax(-1).flatten(1).detach().numpy()
    np.testing.assert_allclose(probabilities("t.npz"), expected, atol=1e-5)


def test_a_transformer_is_pytorchs_encoder_layer():
    inputs, targets = sample(5, 8, targets=(5,))
    block = nn.TransformerEncoderLayer(8, 2, 32, 0, "gelu", batch_first=True, norm_first=True)
    model = nn.Sequential(block, nn.Linear(8, 4))
    save_file(model.state_dict(), "start.safetensors")
    fit_in_order(inputs, targets, "model={layers: [transformer: 2, linear]}", "load_path=start.safetensors")
    assert_follows(model, inputs, targets)


@pytest.mark.parametrize("targets", [torch.arange(80) % 2, torch.linspace(0, 1, 240).view(80, 3)])
def test_binary_cross_entropy_takes_two_classes_or_probabilities(targets):
    inputs, _ = sample(7)
    model = nn.Sequential(nn.Linear(7, targets[0].numel()))
    save_file(model.state_dict(), "start.safetensors")
    fit_in_order(
        inputs, targets, "model={layers: [linear]}", "--loss=binary_cross_entropy", "load_path=start.safetensors"
    )
    assert_follows(
        model, inputs, targets, lambda model, x, y: F.binary_cross_entropy_with_logits(model(*x).view_as(y), y.float())
    )


SIZED = """
model:
  layers:
    width: 4
    depth: 1
    net:
      - flatten
      - repeat+body:
          - linear: 2*width
          - dropout: 0.1
      - linear+head
"""


def test_width_and_depth_are_ordinary_overrides():
    write_files(sized=SIZED)
    fit("sized.yaml", "--width", 3, "depth=2")
    shapes = {name: [*tensor.shape] for name, tensor in load_file(LATEST).items() if name.endswith(".weight")}
    assert shapes == {"model.body.0.0.weight": [6, 64], "model.body.1.0.weight": [6, 6], "model.head.weight": [10, 6]}


def test_the_stored_recipe_repeats_the_run_and_a_resume_is_exact():
    inputs, targets = sample(9, integers=11)
    model = "model={layers: [embedding: 8, transformer: {heads: 2, dropout: 0.2}, dropout, mean, linear]}"
    fit_in_order(inputs, targets, model, "param_groups=[{params: '*.bias', lr: 0.1}, {params: '0', weight_decay: 1}]")
    assert resolved("a/recipe.yaml")["model"]["layers"]["net"][2] == {"dropout": {"rate": 0.5}}
    trainctl("fit", "a/recipe.yaml", "run_name=b", "max_duration=4ba")
    trainctl("fit", "a/recipe.yaml", "run_name=b", "--resume")
    trainctl("fit", "a/recipe.yaml", "run_name=c")
    assert_same_run("a", "c")
    assert tensors(LATEST) == tensors("b/checkpoints/latest-rank0")


@pytest.mark.parametrize(
    ("net", "message"),
    [
        ("[residual: [conv2d: 4]]", "net.residual: cannot add [1, 8, 8] to the [4, 8, 8] that its layers give"),
        ("[concat: [identity, max_pool]]", "net.concat: cannot join [1, 8, 8] and [1, 4, 4] along dim 1"),
        ("[flatten, concat: [tanh+branch1, relu], linear]", "net.concat: has two branches named branch1"),
        ("[flatten, conv2d+late: 4]", "net.conv2d+late: takes [channels, height, width], but gets [64]"),
        ("[max_pool: 4, max_pool: 4]", "its window of [4, 4] is larger than its input of [1, 2, 2]"),
        ("[flatten, linear: 3]", "gives [3] for a sample, but targets in 10 classes need [10]"),
        ("[transpose, attention: 3]", "cannot split the width of [64, 1] among 3 heads"),
        ("[embedding: 4]", "net.embedding: takes integers, but gets floats"),
        ("[flatten, linear: width]", "uses width, which is not set"),
        ("{net: [flatten, linear], depth: 2}", "depth: no layer uses it"),
        ("[flaten]", "did you mean flatten?"),
        ("[flatten, linear+train]", "train cannot name a PyTorch module"),
    ],
)
def test_a_shape_error_names_the_layer_and_the_shapes(net, message):
    write_files(net=f"\nmodel: {{layers: {net}}}")
    error = fit("net.yaml", code=2).err
    assert message in error and "net.yaml:2: model.layers" in error
