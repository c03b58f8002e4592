"""`fit --find-lr`."""

import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F

from following import STEPS, fit_in_order
from support import LATEST, TRAINCTL, finish, fit, start


def files():
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in Path().rglob("*")}


def test_the_losses_are_those_of_a_pytorch_loop_with_groups_and_clipping_over_several_epochs():
    torch.manual_seed(0)
    inputs = torch.randn(80, 6)
    targets = inputs[:, :3].argmax(1)
    model = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))
    save_file(model.state_dict(), "start.safetensors")
    ran = fit_in_order(
        [inputs],
        targets,
        *("model={layers: [linear: 8, tanh, linear]}", "load_path=start.safetensors", "--find-lr"),
        *("param_groups=[{params: '2', lr: 0.03}]", "grad_accum=2", "grad_clip_norm=0.5", "schedulers=linear_decay"),
    )
    points = ran.result["points"][:80]
    rates = [10 ** (step / 12 - 7) for step in range(80)]
    assert [point["lr"] for point in points] == pytest.approx(rates, rel=1e-9)

    optimizer = torch.optim.SGD([{"params": model[index].parameters()} for index in (0, 2)], momentum=0.9)
    losses = []
    for step, rate in enumerate(rates):
        optimizer.param_groups[0]["lr"], optimizer.param_groups[1]["lr"] = rate, 3 * rate
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs.chunk(STEPS)[step % STEPS]), targets.chunk(STEPS)[step % STEPS])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        losses.append(loss.item())
    assert [point["loss"] for point in points] == pytest.approx(losses, rel=1e-4)
    assert f"multiply them by {ran.result['suggested_lr'] / 0.01:.3g}" in ran.err


def fit_line(inputs, targets, *arguments, **options):
    """Gradient descent on all the samples at once, from a weight of 0."""
    np.savez("t.npz", x=np.float32(inputs)[:, None], targets=np.float32(targets)[:, None])
    save_file({"0.weight": torch.zeros(1, 1)}, "start.safetensors")
    return fit(
        *("model={layers: [linear: {bias: false}]}", "load_path=start.safetensors", "optimizer={sgd: {lr: 1}}"),
        *("train_dataset={tensors: {path: t.npz, inputs: [x]}}", "val_dataset=None", f"train_batch_size={len(inputs)}"),
        *("--find-lr", *arguments),
        **options,
    )


def test_the_suggestion_is_below_the_rate_at_which_descent_on_a_parabola_diverges():
    scale = 30
    result = fit_line([-scale, scale], [-1, 1]).result
    limit = 1 / scale**2  # 2 over the second derivative.
    assert limit / 10 < result["suggested_lr"] < limit
    assert result["points"][-1]["lr"] < 50 * limit


@pytest.mark.parametrize(
    ("inputs", "reason"), [([0, 0], "the loss never falls"), ([-0.05, 0.05], "the loss falls, but never rises")]
)
def test_no_rate_is_invented_for_a_curve_without_a_valley(inputs, reason):
    ran = fit_line(inputs, [-1, 1])
    assert (ran.result["status"], ran.result["suggested_lr"]) == ("inconclusive", None)
    assert reason in ran.result["reason"] and reason in ran.err and "^" not in ran.err


def test_noise_is_not_taken_for_a_valley():
    random = np.random.default_rng(0)
    ran = fit_line(random.normal(size=2000), random.normal(size=2000), "train_batch_size=8")
    assert "the loss never falls" in ran.result["reason"]


def test_a_loss_that_is_never_finite_is_an_error():
    assert "not finite even at a rate of 1e-7" in fit_line([-1e30, 1e30], [-1, 1], code=4).result["error"]


def test_it_writes_nothing_and_leaves_a_run_of_its_name_alone():
    fit("max_duration=1ep")
    before = files()
    outputs = "loggers={file: {}}", "callbacks={command: {args: [touch, ran], events: [batch_end]}}", "autoresume=true"
    ran = fit("--find-lr", *outputs, "-n", 2)
    assert "--find-lr runs in one process" in ran.err
    assert ran.result == fit("--find-lr", "run_name=new").result
    continued = fit("--find-lr", f"load_path={LATEST}").result["points"][0]
    assert continued["lr"] == 1e-7 and continued["loss"] < 0.95 * ran.result["points"][0]["loss"]
    assert files() == before


def test_the_chart_marks_the_suggestion_on_a_logarithmic_axis():
    ran = fit("--find-lr", env={"LC_ALL": "C.UTF-8"})
    assert ran.err.isascii()
    lines = ran.err.splitlines()
    axis = next(index for index, line in enumerate(lines) if "+---" in line)
    ticks = [found.start() for found in re.finditer(r"\+", lines[axis])][1:]
    assert lines[axis + 1].index("1e-7") == ticks[0] and lines[axis + 1].index("1e-2") == ticks[5]
    power = np.interp(lines[axis + 2].index("^"), ticks, range(-7, len(ticks) - 7))
    assert power == pytest.approx(np.log10(ran.result["suggested_lr"]), abs=0.15)


@pytest.mark.parametrize(("locale", "has_braille"), [("C.UTF-8", True), ("C", False)])
def test_a_terminal_gets_braille_only_in_a_locale_that_has_it(locale, has_braille):
    screen, terminal = pty.openpty()
    command = [TRAINCTL, "fit", "small.yaml", "--find-lr", "progress_bar=false"]
    environment = os.environ | {"LC_ALL": locale, "TERM": "xterm"}
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment, check=True)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert bool(re.search("[\u2801-\u28ff]", shown)) == has_braille
    assert shown.isascii() != has_braille


def test_ctrl_c_stops_it_without_a_suggestion():
    process = start("fit", "small.yaml", "--find-lr", "model={mlp: {hidden: [2048, 2048]}}", "train_batch_size=1000")
    while "range test of" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    result = finish(process, 75).result
    assert (result["status"], result["suggested_lr"]) == ("interrupted", None)
    assert not Path("a").exists()


@pytest.mark.parametrize("flag", [["--dry-run"], ["--resume"], ["--pause-at", "1ep"], ["--profile"]])
def test_a_flag_that_conflicts_is_refused(flag):
    assert fit("--find-lr", *flag, code=2).result["error"].startswith(f"{flag[0]}: --find-lr ")


def test_a_rate_of_0_is_refused_since_nothing_is_in_proportion_to_it():
    assert "optimizer.adamw.lr: is 0" in fit("--find-lr", "lr=0", code=2).err
