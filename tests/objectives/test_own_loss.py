"""Models that return their own loss, against plain PyTorch loops."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

from exported_models import EXPORTED, labelled_texts
from gpus import GPU
from images import make_image, write_folder
from named import TEN_STEPS, assert_logs, assert_resumes, example, export_model, fit_example
from support import LATEST, column, fit, fit_on, predictions, trainctl
from tables import write_columns
from text_jobs import eval_metrics

OWN = "objective=own_loss", EXPORTED
IN_ORDER = "val_fraction=None", "train_dataset.shuffle=false", *TEN_STEPS


def with_trained_weights(model):
    stored = load_file(LATEST)
    model.load_state_dict({name: stored[f"model.{name}"] for name in model.state_dict()})
    return model.eval()


def make_vae(noise):
    model = example("vae.py", "VAE", noise=noise)
    pixels = torch.rand(320, 64)
    np.save("pixels.npy", pixels)
    export_model(model, pixels, "vae.pt2")
    return model, pixels


def test_a_vae_follows_pytorch_and_gives_each_output():
    model, pixels = make_vae(noise=0)
    scored = "val_dataset={tensors: {path: pixels.npy, held_out: false}}", "eval_batch_size=50"
    ran = fit_example("vae", *IN_ORDER, *scored, "save_best_metric=kl")
    assert_logs(model, lambda step: model(pixels.chunk(10)[step]))
    outputs = {name: value.detach() for name, value in with_trained_weights(model)(pixels).items()}
    expected = {"Loss": outputs["loss"], "bce": outputs["bce"], "kl": outputs["kl"], "samples": 320}
    assert eval_metrics(ran) == pytest.approx({name: float(value) for name, value in expected.items()}, abs=1e-4)
    assert (ran.result["best_metric"], ran.result["best_mode"]) == ("metrics/eval/kl", "min")

    for name in ("mu", "image", "mu"):
        trainctl("predict", "a", "pixels.npy", "--output", name, "-o", "out.npy")
        np.testing.assert_allclose(np.load("out.npy"), outputs[name], atol=1e-5, strict=True)
    assert list(predictions("pixels.npy", "--output", "mu")[0]) == [f"prediction_mu_{i}" for i in range(8)]
    for arguments, message in [
        ([], "--output: missing; choose from mu, image"),
        (["--output", "m"], "--output: the model returns no m; choose from loss, bce, kl, mu, image"),
        (["--output", "kl"], "kl has no row for each sample; choose from mu, image"),
    ]:
        assert message in trainctl("predict", "a", "pixels.npy", *arguments, code=2).err
    for key, message in [
        ("save_best_metric=elbo", "choose from metrics/eval/Loss, metrics/eval/bce, metrics/eval/kl"),
        ("objective={own_loss: {loss: elbo}}", "the model returns no elbo; choose from loss, bce, kl, mu, image"),
        ("objective={own_loss: {loss: mu}}", "mu is not a single number; return its mean()"),
        (
            "objective={own_loss: {loss: kl}}",
            "decoder.0.bias, decoder.0.weight, decoder.2.bias, decoder.2.weight would",
        ),
        ("model.inputs={x: pixels}", "the model has no input x; choose from pixels"),
    ]:
        assert message in fit_example("vae", "run_name=b", key, code=2).err

    fit_example("vae", *IN_ORDER, "run_name=ranks", "-n", "2", "grad_accum=3")
    for key in ("loss/train", "loss/train/kl"):
        assert column("ranks", key) == pytest.approx(column("a", key), abs=1e-4)


def test_a_vae_that_draws_noise_resumes_exactly_and_runs_on_a_gpu(simulated):
    make_vae(noise=1)
    assert_resumes(functools.partial(fit_example, "vae"))
    on_gpu = fit_example("vae", *GPU, "max_duration=7ba")
    assert eval_metrics(on_gpu)["kl"] == pytest.approx(column("whole", "metrics/eval/kl")[-1], rel=0.5)


def test_simclr_follows_pytorch_resumes_and_embeds_plain_images():
    model = example("simclr.py", "SimCLR")
    first = torch.randn(80, 3, 32, 32)
    second = first + torch.randn_like(first)
    export_model(model, (first, second), "simclr.pt2")
    np.savez("views.npz", view2=second, view1=first)
    arrays = "train_dataset={tensors: {path: views.npz}}", "train_batch_size=8"
    fit_example("simclr", *arrays, *IN_ORDER, "run_name=arrays")
    assert_logs(model, lambda step: model(first.chunk(10)[step], second.chunk(10)[step]), "arrays")

    Path("photos").mkdir()
    for number in range(40):
        make_image(32, 32, number).save(f"photos/{number:02}.png")
    assert_resumes(functools.partial(fit_example, "simclr"), "train_batch_size=8")
    fit_example("simclr", "train_batch_size=8", "max_duration=2ba", "train_dataset.mean=0", "train_dataset.std=1")
    trainctl("predict", LATEST, "photos", "-o", "out.npy")
    images = torch.tensor(np.array([Image.open(file) for file in sorted(Path("photos").iterdir())])) / 255
    images = images.permute(0, 3, 1, 2)
    np.testing.assert_allclose(
        np.load("out.npy"), with_trained_weights(model)(images, images)["embedding"].detach(), atol=1e-5
    )
    for keys, message in [
        (["train_dataset={image_folder: {path: photos, crop_size: 32, views: 2}}"], "the two views would be the same"),
        (["views=1"], "for a second view of each image, set the data's views: 2"),
        (["algorithms=cutout"], "would change only one of the two views"),
    ]:
        assert message in fit_example("simclr", "run_name=b", "train_batch_size=8", *keys, code=2).err


class Views(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, first, second):
        is_mirrored = ((first - second.flip(3)).abs().amax((1, 2, 3)) < 1e-5).float()
        return {"loss": (self.scale * first).mean(), "mirrored": is_mirrored.mean()}


def test_the_two_views_are_of_one_image_and_are_drawn_apart_in_evaluation_too():
    export_model(Views(), (torch.zeros(2, 3, 12, 12),) * 2, "m.pt2")
    write_folder(count=60)
    data = "{image_folder: {path: pets, crop_size: 12, views: 2, flip: true}}"
    fit_on(data, *OWN)
    assert np.mean(column("a", "loss/train/mirrored")) == pytest.approx(0.5, abs=0.1)
    [evaluated] = set(column("a", "metrics/eval/mirrored"))
    assert evaluated == pytest.approx(0.5, abs=0.15)
    error = fit_on(data, *OWN, "run_name=b", "save_best_metric=mirrored", code=2).err
    assert "does not say whether more or less is better; set save_best_mode" in error


class Survival(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.wards = nn.Linear(2, 1), nn.Embedding(4, 1)

    def forward(self, event, x, ward, dose, days):
        log_hazard = (self.linear(x) + self.wards(ward)).squeeze(1) + dose / 100 - 3
        return {
            "nll": (days * log_hazard.exp() - event * log_hazard).mean(),
            "hazard": log_hazard.exp(),
            "due": days + 1,
        }


def test_columns_go_by_name_in_their_own_units_and_are_no_features():
    torch.manual_seed(0)
    x, dose, days, ward = torch.randn(80, 2), 50 + 10 * torch.rand(80), torch.randint(1, 4, [80]), torch.arange(80) % 3
    event = torch.arange(80) % 2
    columns = {"days (total)": days, "a": x[:, 0], "Dose": dose, "b": x[:, 1], "event": event}
    write_columns(ward=["xyz"[i] for i in ward], **{name: values.tolist() for name, values in columns.items()})
    model = Survival()
    inputs = [event.float(), (x - x.mean(0)) / x.std(0, correction=0), ward + 1, dose, days.float()]
    export_model(model, inputs, "m.pt2")
    data = "train_dataset={table: {path: t.csv, target: [event, days (total)], shuffle: false}}"
    usual = *OWN, data, "val_dataset=None", "train_batch_size=8", *TEN_STEPS
    assert "give each of the rest one of ward, days (total), a, Dose, b, event" in fit(*usual, code=2).err
    fit(*usual, "model.inputs={days: days (total)}")

    def scalars(step):
        loss = model(*(values.chunk(10)[step] for values in inputs))["nll"]
        return {"loss": loss, "nll": loss}

    assert_logs(model, scalars)
    write_columns("new.csv", b=[x[0, 1].item()], a=[x[0, 0].item()], dose=[dose[0].item()], ward=["new"])
    [row] = predictions("new.csv")
    expected = model(event[:1], inputs[1][:1], torch.tensor([0]), dose[:1], days[:1])["hazard"]
    assert float(row["prediction_hazard"]) == pytest.approx(expected.item(), rel=1e-4)
    assert "due is computed from the targets" in trainctl("predict", "a", "new.csv", "--output", "due", code=2).err
    error = fit(*usual, "model.inputs={days: days (total)}", "run_name=b", "train_dataset.table.weight=a", code=3).err
    assert "the weight is negative" in error


class Focal(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(512, 8), nn.Linear(8, 2)

    def forward(self, input_ids, attention_mask, labels):
        logits = self.head((self.embed(input_ids) * attention_mask[..., None]).sum(1) / attention_mask.sum(1, True))
        losses = F.cross_entropy(logits, labels, reduction="none")
        return logits, ((1 - (-losses).exp()) ** 2 * losses).mean()


def test_text_brings_its_mask_and_its_labels_and_a_tuple_is_numbered():
    _, data = labelled_texts()
    ids = torch.zeros(2, 40, dtype=torch.long)
    export_model(Focal(), (ids, ids + 1, ids[:, 0]), "m.pt2")
    ran = fit_on(data, *OWN, "max_duration=2ba")
    trainctl("predict", LATEST, "t.csv", "--output", "output_0", "-o", "out.npy")
    losses = F.cross_entropy(torch.tensor(np.load("out.npy")), (torch.arange(16) + 1) % 2, reduction="none")
    assert eval_metrics(ran)["output_1"] == pytest.approx(((1 - (-losses).exp()) ** 2 * losses).mean().item(), abs=1e-5)


def test_output_still_names_a_file_for_any_other_model():
    fit("max_duration=1ba")
    np.save("x.npy", np.zeros((2, 1, 8, 8), np.float32))
    trainctl("predict", "a", "x.npy", "--output", "results", "--format", "jsonl")
    assert "prediction" in json.loads(Path("results").read_text().splitlines()[0])
    assert "returns no loss of its own" in fit("objective=own_loss", "run_name=b", code=2).err
