"""The model `tabular`."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

from following import assert_follows, exported_module, fit_in_order
from gpus import GPU
from support import LATEST, column, fit_on, predictions, preprocessing, probabilities
from tables import HEADER, KINDS, make_rows, table, write_columns, write_table

MEMBERS, WIDTH, BINS = 3, 4, [2, 8]
SIZES = f"hidden: [16, 12], members: {MEMBERS}, embedding_width: {WIDTH}, bins: {BINS}"
MODEL = f"model={{tabular: {{{SIZES}, dropout: 0}}}}"
WITH_DROPOUT = f"model={{tabular: {{{SIZES}, dropout: 0.2}}}}"


def weights_of(checkpoint=LATEST):
    return {name[6:]: tensor for name, tensor in load_file(checkpoint).items() if name.startswith("model.")}


class Twin(nn.Module):
    """Written from the definitions: a dense design matrix for each column, and a loop over the members."""

    def __init__(self, weights, codes):
        super().__init__()
        self.codes = codes
        for name, tensor in weights.items():
            layer, own = name.split(".")
            if not hasattr(self, layer):
                self.add_module(layer, nn.Module())
            setattr(getattr(self, layer), own, nn.Parameter(tensor) if own in ("weight", "bias") else nn.Buffer(tensor))

    def design(self, values, index):
        fitted = self.embedding
        gains = fitted.gains[index]
        if self.codes[index]:
            return F.one_hot(values.long(), self.codes[index]) * gains[0]
        scaled = (values - fitted.center[index]) / fitted.scale[index]
        parts = [gains[0] * (scaled / (1 + scaled**2 / 9).sqrt())[:, None]]
        rank = torch.tensor(np.interp(values, fitted.knots[index], fitted.ranks[index])).float()
        for gain, count in zip(gains[1:], BINS, strict=True):
            parts.append(gain * (1 - (rank[:, None] * count - torch.arange(count + 1)).abs()).relu())
        return torch.cat(parts, 1)

    def forward(self, x):
        designs = [self.design(values, index) for index, values in enumerate(x.T)]
        blocks = self.embedding.weight.split([design.shape[1] for design in designs])
        embedded = torch.cat([design @ block for design, block in zip(designs, blocks, strict=True)], 1)
        outputs = []
        heads = self.head.weight.chunk(MEMBERS), self.head.bias.chunk(MEMBERS)
        for factors, weight, bias in zip(self.members.weight, *heads, strict=True):
            hidden = embedded * factors
            for layer in (self.fc1, self.fc2):
                hidden = F.linear(hidden, layer.weight, layer.bias).relu()
            outputs.append(F.linear(hidden, weight, bias))
        return torch.stack(outputs)


def mean_member_loss(model, inputs, targets):
    return torch.stack([F.cross_entropy(logits, targets) for logits in model(*inputs)]).mean()


def encoded(rows):
    """The floats that the model is given, by the stored preprocessing, and each one's number of codes."""
    columns, codes = [], []
    for feature in preprocessing()["features"]:
        cells = [row[HEADER.index(feature["name"])] for row in rows]
        if feature["type"] == "category":
            known = feature["categories"]
            columns.append([1 + known.index(cell.lower()) if cell.lower() in known else 0 for cell in cells])
            codes.append(1 + len(known))
        else:
            columns.append([(cell - feature["mean"]) / feature["std"] for cell in cells])
            codes.append(0)
    return torch.tensor(columns).T.float(), codes


PETS = table(more="types: {day: ignore}, shuffle: false")


def test_ten_steps_are_those_of_a_twin_in_pytorch():
    rows = make_rows(1000)
    write_table(rows)
    steps = MODEL, "train_batch_size=100", "max_duration=1ep", "schedulers=None"
    fit_on(PETS, *steps, "optimizer={sgd: {lr: 0}}", "run_name=start")
    fit_on(PETS, *steps, "optimizer={sgd: {lr: 0.3, momentum: 0.9}}")
    inputs, codes = encoded(rows)
    assert codes == [0, 0, 5, 0]
    targets = torch.tensor([KINDS.index(row[5]) for row in rows])
    twin = Twin(weights_of("start/checkpoints/latest-rank0"), codes)
    assert_follows(twin, [inputs], targets, mean_member_loss, lr=0.3)

    new = make_rows(20, seed=1)
    new[0][3] = "Atlantis"
    new[1][1] = 90.0
    write_table(new, "new.csv")
    inputs, _ = encoded(new)
    with torch.no_grad():
        expected = twin(inputs).mean(0).softmax(1).numpy()
        assert exported_module()(inputs).softmax(1).numpy() == pytest.approx(expected, abs=1e-5)
    assert probabilities("new.csv") == pytest.approx(expected, abs=1e-4)


def test_arrays_are_scaled_robustly_and_ranked():
    draw = np.random.default_rng(0)
    spread = draw.normal(5, 2, 2001)
    spread[0] = 1e30
    sparse = np.where(np.arange(2001) < 1900, 0, 1 + np.arange(2001) % 4)
    inputs = torch.tensor(np.stack([spread, sparse, np.full(2001, 7)], 1)).float()
    fit_in_order([inputs], draw.integers(2, size=2001), MODEL)
    assert np.isfinite(column("a", "loss/train")).all()
    fitted = {name[10:]: tensor.numpy() for name, tensor in weights_of().items() if name.startswith("embedding.")}
    low, median, high = np.quantile(spread, [0.25, 0.5, 0.75])
    assert fitted["center"][:2] == pytest.approx([median, 0])
    assert fitted["scale"][:2] == pytest.approx([high - low, 2])
    assert fitted["knots"][0] == pytest.approx(np.quantile(spread, np.linspace(0, 1, 9)), rel=0.01)
    assert [*fitted["knots"][1][:5]] == [0, 1, 2, 3, 4]
    assert fitted["ranks"][1][1] < 0.5  # The zeros, 95% of the rows, leave room for the rest.
    assert not fitted["gains"][2].any()


def test_a_run_resumes_exactly():
    write_table()
    settings = table(), WITH_DROPOUT, "algorithms=ema"
    fit_on(*settings, "save_interval=4ba", "save_num_checkpoints_to_keep=-1")
    fit_on(*settings, "run_name=b", "load_path=a/checkpoints/ep1-ba8-rank0")
    assert column("b", "loss/train") == column("a", "loss/train")[8:]
    ours, theirs = weights_of(), weights_of("b/checkpoints/latest-rank0")
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize(
    ("change", "tolerance"),
    [
        (["-n", "2"], 1e-4),
        (["grad_accum=3"], 1e-4),
        (["precision=bf16"], 0.05),
    ],
    ids=lambda value: "".join(value) if isinstance(value, list) else "",
)
def test_the_losses_do_not_depend_on_how_the_steps_are_computed(change, tolerance):
    write_table()
    fit_on(table(), MODEL, "max_duration=2ep")
    fit_on(table(), MODEL, "max_duration=2ep", "run_name=b", *change)
    for key in ("loss/train", "metrics/eval/CrossEntropy"):
        assert column("b", key) == pytest.approx(column("a", key), rel=tolerance)


def test_the_gpu_takes_the_cpus_steps(gpus):
    write_table()
    fit_on(table(), MODEL, "max_duration=2ep")
    fit_on(table(), MODEL, "max_duration=2ep", "run_name=b", *GPU)
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-3)


def test_a_rows_prediction_depends_on_that_row_alone():
    rows = make_rows()
    write_table(rows)
    fit_on(table(), WITH_DROPOUT)
    write_table(rows[40:41], "one.csv")
    assert probabilities("one.csv")[0] == pytest.approx(probabilities("t.csv")[40], abs=2e-6)


def test_several_labels_are_learnt():
    x = np.random.default_rng(0).normal(size=(2, 320)).round(3)
    write_columns(p=x[0], q=x[1], a=(x[0] > 0).astype(int), b=(x[1] > 1).astype(int))
    ran = fit_on(table("[a, b]"), "model=tabular", "objective=multi_label", "schedulers=None")
    assert ran.result["metrics"]["metrics/eval/MacroAveragePrecision"] > 0.98


def test_thousands_of_categories_are_learnt_and_a_new_one_is_neutral():
    shops = np.arange(12_000) % 2000
    write_columns(shop=[f"s{shop}" for shop in shops], y=np.where(shops % 2, 10.5, -10.5))
    fit_on(table("y"), MODEL, "train_batch_size=400", "max_duration=4ep", "schedulers=None")
    embeddings = weights_of()["embedding.weight"]
    assert embeddings.shape == (2001, WIDTH)
    assert not embeddings[0].any()
    write_columns("new.csv", shop=["s0", "s1", "unheard of"])
    even, odd, new = (float(row["prediction"]) for row in predictions("new.csv"))
    assert even < -8 and odd > 8 and abs(new) < 4


def test_a_huge_outlier_does_not_round_the_other_values_away():
    x = np.random.default_rng(0).normal(size=320).round(3)
    write_columns(x=[1e15, *x[1:]], y=np.where(x > 0, "up", "down"))
    ran = fit_on(table("y"), MODEL, "max_duration=2ep")
    assert ran.result["metrics"]["metrics/eval/Accuracy"] > 0.9


def test_dates_have_no_bins_that_are_shorter_than_a_year():
    def gains(days, run):
        write_columns(day=(np.datetime64("2015-01-01") + np.arange(days)).astype(str), y=np.arange(days) / 7)
        fit_on(table("y"), MODEL, "max_duration=1ba", f"run_name={run}")
        return (weights_of(f"{run}/checkpoints/latest-rank0")["embedding.gains"][0] > 0).tolist()

    assert gains(1000, "a") == [True, True, False]
    assert gains(500, "b") == [True, False, False]
    assert gains(200, "c") == [False, True, False]  # Nor a trend, which may be a season.


def test_it_takes_the_one_hot_inputs_of_another_models_run():
    write_table()
    fit_on(table(), "run_name=earlier", "max_duration=1ba")
    start = "load_path=earlier/checkpoints/latest-rank0", "load_weights_only=true", "load_strict_model_weights=false"
    fit_on(table(), MODEL, *start, "load_ignore_keys=[embedding, members, fc1.weight, fc2, head]")
    widths = [len(feature.get("categories", [0])) for feature in preprocessing()["features"]]
    assert weights_of()["members.weight"].shape == (MEMBERS, sum(widths) * WIDTH)


def test_mixup_is_refused_for_the_numbers_of_categories():
    write_table()
    assert "would blend the numbers of categories" in fit_on(PETS, MODEL, "algorithms=mixup", code=2).err


def test_a_model_of_arrays_predicts_from_its_checkpoint():
    inputs = np.random.default_rng(0).normal(size=(64, 3))
    np.savez("t.npz", inputs=inputs, targets=1 * (inputs[:, 0] > 0))
    ran = fit_on("{tensors: {path: t.npz}}", MODEL)
    guessed = [row["prediction"] == "1" for row in predictions("t.npz")]
    assert np.mean(guessed == (inputs[:, 0] > 0)) == ran.result["metrics"]["metrics/eval/Accuracy"]
