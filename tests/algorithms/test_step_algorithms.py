"""Algorithms that change the loss, the gradients or the weights, against the same written in PyTorch."""

import copy
import math

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F
from torch.optim import swa_utils

from following import STEPS, fit_in_order
from support import LATEST, column, fit, probabilities, trainctl

NET = "model={layers: [{linear: 8}, batch_norm, tanh, {linear: 8}, tanh, {linear: outputs}]}"


class Twin:
    """The same run in PyTorch."""

    def __init__(self, algorithms, *arguments, epochs=1, targets=None):
        torch.manual_seed(0)
        self.model = nn.Sequential(
            nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 3)
        )
        self.inputs = torch.randn(8 * STEPS, 6)
        self.targets = torch.arange(8 * STEPS) % 3 if targets is None else targets
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.05, momentum=0.9)
        self.batches = list(zip(self.inputs.chunk(STEPS), self.targets.chunk(STEPS), strict=True)) * epochs
        self.losses = []
        save_file(self.model.state_dict(), "start.safetensors")
        settings = NET, f"algorithms={algorithms}", "load_path=start.safetensors", f"max_duration={epochs}ep"
        self.ran = fit_in_order([self.inputs], self.targets, *settings, *arguments, lr=0.05)

    def backward(self, batch, **options):
        self.optimizer.zero_grad()
        loss = F.cross_entropy(self.model(batch[0]), batch[1], **options)
        loss.backward()
        return loss.item()

    def step(self, batch, **options):
        self.losses.append(self.backward(batch, **options))
        self.optimizer.step()

    def assert_followed(self, *export_arguments):
        assert column("a", "loss/train") == pytest.approx(self.losses, rel=1e-4)
        assert_exported(self.model, *export_arguments)


def assert_exported(model, *arguments, only_parameters=False):
    trainctl("export", LATEST, "-o", "out", "--overwrite", *arguments)
    ours = load_file("out/model.safetensors")
    for name, expected in model.named_parameters() if only_parameters else model.state_dict().items():
        if expected.is_floating_point():
            torch.testing.assert_close(ours[name], expected, atol=2e-5, rtol=1e-3, msg=name)


def test_label_smoothing_is_pytorchs_and_leaves_ignored_targets_out():
    twin = Twin("{label_smoothing: {smoothing: 0.3}}", targets=torch.tensor([0, 1, 2, -100, 1] * 16))
    for batch in twin.batches:
        twin.step(batch, label_smoothing=0.3)
    twin.assert_followed()


def test_agc_clips_each_unit_after_the_global_clipping_and_lets_zero_biases_move():
    twin = Twin("{agc: {clipping_threshold: 0.05}}", "grad_clip_norm=0.2")

    def norms(tensor):
        return tensor.norm(dim=1, keepdim=True) if tensor.dim() > 1 else tensor.norm()

    for batch in twin.batches:
        twin.losses.append(twin.backward(batch))
        nn.utils.clip_grad_norm_(twin.model.parameters(), 0.2)
        for weights in twin.model.parameters():
            weights.grad *= (0.05 * norms(weights.data).clamp(min=1e-3) / norms(weights.grad)).clamp(max=1)
        twin.optimizer.step()
    twin.assert_followed()
    assert load_file(LATEST)["model.1.bias"].all()


def test_sam_takes_the_gradient_from_uphill_at_every_second_step():
    twin = Twin("{sam: {rho: 0.3, interval: 2}}")
    for number, batch in enumerate(twin.batches, 1):
        twin.losses.append(twin.backward(batch))
        if number % 2 == 0:
            parameters = list(twin.model.parameters())
            before = nn.utils.parameters_to_vector(parameters).detach()
            uphill = nn.utils.parameters_to_vector([weights.grad for weights in parameters])
            nn.utils.vector_to_parameters(before + 0.3 * uphill / uphill.norm(), parameters)
            twin.backward(batch)
            nn.utils.vector_to_parameters(before, parameters)
        twin.optimizer.step()
    twin.assert_followed()


@pytest.mark.parametrize("warmup", [False, True])
def test_ema_averages_parameters_and_buffers_and_stands_for_the_model_outside_training(warmup):
    twin = Twin(f"{{ema: {{half_life: 5ba, update_interval: 2ba, warmup: {warmup}}}}}", "validate_every_n_batches=3")

    def moved(average, own, updates):
        decay = min(2 ** (-2 / 5), (1 + updates) / (10 + updates) if warmup else 1)
        return decay * average + (1 - decay) * own

    average = swa_utils.AveragedModel(twin.model, avg_fn=moved, use_buffers=True)
    for number, batch in enumerate(twin.batches, 1):
        twin.step(batch)
        if number % 2 == 0:
            average.update_parameters(twin.model)
    twin.assert_followed("--no-average")
    assert_exported(average.module)
    logits = average.eval()(twin.inputs).detach()
    assert twin.ran.result["metrics"]["metrics/eval/CrossEntropy"] == pytest.approx(
        F.cross_entropy(logits, twin.targets), rel=1e-4
    )
    assert probabilities("t.npz") == pytest.approx(logits.softmax(-1).numpy(), abs=1e-4)


def test_an_evaluation_that_is_cut_short_does_not_leave_the_average_in_the_checkpoint():
    settings = "algorithms={ema: {half_life: 5ba}}", "validate_every_n_batches=2", "max_duration=2ba"
    fit(*settings, "run_name=b")
    fit(*settings, "--resume", "max_wall_time=0.001s", code=75)
    fit(*settings, "--resume", "max_wall_time=0.001s", code=75)
    assert column("a", "loss/train") == column("b", "loss/train")
    assert not column("a", "metrics/eval/Accuracy")
    assert torch.equal(
        load_file(LATEST)["model.fc1.weight"], load_file("b/checkpoints/latest-rank0")["model.fc1.weight"]
    )


@pytest.mark.parametrize("shape", ["linear", "cos"])
def test_swa_averages_anneals_the_rate_and_goes_on_from_its_average(shape):
    settings = f"swa_start: 0.3dur, swa_end: 5ep, anneal_steps: 3, anneal_strategy: {shape}"
    twin = Twin(f"{{swa: {{{settings}, schedule_swa_lr: true, swa_lr: 0.01}}}}", epochs=6)
    average = swa_utils.AveragedModel(twin.model)
    annealing = swa_utils.SWALR(twin.optimizer, 0.01, 3, shape)
    rates = []
    for number, batch in enumerate(twin.batches, 1):
        rates.append(twin.optimizer.param_groups[0]["lr"])
        twin.step(batch)
        if number in (20, 30, 40, 50):
            average.update_parameters(twin.model)
            annealing.step()
        if number == 50:
            for weights, mean in zip(twin.model.parameters(), average.parameters(), strict=True):
                weights.data.copy_(mean)
            twin.optimizer.param_groups[0]["lr"] = 0.05
    assert column("a", "lr") == pytest.approx(rates)
    twin.assert_followed()
    assert_exported(average.module, "--averaged", only_parameters=True)


def test_layer_freezing_stops_the_first_layers_but_never_the_last():
    twin = Twin("{layer_freezing: {freeze_start: 0.2}}", epochs=5)
    layers = [twin.model[index] for index in (0, 1, 3, 5)]
    counts = [math.floor(max(0, epoch - 1) / 4 * 3) for epoch in range(1, 6)]
    for number, batch in enumerate(twin.batches, 1):
        twin.step(batch)
        for layer in layers[: counts[number // STEPS - 1] if number % STEPS == 0 else 0]:
            layer.requires_grad_(False)
    twin.assert_followed()
    assert column("a", "layer_freezing/layers_frozen") == counts == [0, 0, 1, 2, 3]


def test_ghost_batchnorm_normalises_groups_of_nearly_equal_size():
    twin = Twin("{ghost_batchnorm: {ghost_batch_size: 3}}")
    norm = twin.model[1]
    norm.momentum /= 3
    whole = copy.copy(norm.forward)
    norm.forward = lambda x: torch.cat([whole(part) for part in x.split([3, 3, 2])])
    for batch in twin.batches:
        twin.step(batch)
    twin.assert_followed()


def test_no_op_model_is_one_number_times_the_targets():
    twin = Twin("[no_op_model]", "load_path=None")
    weight = torch.tensor([1.5], requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.05, momentum=0.9)
    for loss, (_, targets) in zip(column("a", "loss/train"), twin.batches, strict=True):
        optimizer.zero_grad()
        expected = F.mse_loss(weight * targets, targets.float())
        expected.backward()
        optimizer.step()
        assert loss == pytest.approx(expected.item(), rel=1e-4, abs=1e-7)


def test_scale_schedule_replaces_the_ratio():
    assert (
        fit("algorithms={scale_schedule: {ratio: 0.5}}", "scale_schedule_ratio=3", "max_duration=20ba").result["batch"]
        == 10
    )
    assert column("a", "lr") == pytest.approx(
        [0.01 * (0.55 + 0.45 * math.cos(math.pi * step / 20)) for step in range(10)]
    )


def test_of_ema_and_swa_the_evaluated_average_is_exported_and_eval_can_leave_it_out():
    averaged = fit("algorithms={ema: {half_life: 20ba}, swa: {}}").result["metrics"]["metrics/eval/CrossEntropy"]
    trainctl("export", LATEST, "-o", "out", "--averaged")
    stored = load_file(LATEST)
    assert torch.equal(load_file("out/model.safetensors")["fc1.weight"], stored["state.algorithms.ema.fc1.weight"])
    plain = fit("algorithms=swa", "run_name=b").result["metrics"]["metrics/eval/CrossEntropy"]
    assert (
        trainctl("eval", LATEST, "algorithms-=ema").result["metrics"]["metrics/eval/CrossEntropy"] == plain != averaged
    )


def test_swa_averages_again_in_a_longer_run():
    fit("algorithms=swa", "max_duration=4ep")
    fit("algorithms=swa", "max_duration=10ep", "--resume")
    stored = load_file(LATEST)
    assert torch.equal(stored["state.algorithms.swa.fc1.weight"], stored["model.fc1.weight"])
