"""A student and its frozen teacher, against plain PyTorch loops."""

import functools
import os
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F

from following import exported_module
from gpus import GPU
from images import folder, make_image
from language import fit_text, sentences, write_records
from named import TEN_STEPS, assert_logs, assert_resumes, fit_example
from support import column, fit, fit_on, probabilities, trainctl
from tables import table, write_columns
from text_jobs import BASE, eval_metrics, saved_model

TAUGHT = "objective={distillation: {teacher: teacher, temperature: 3, weight: 0.7}}"
LINEAR = "model={mlp: {hidden: []}}", "load_path=start.safetensors"


def hinton(student, teacher, labels):
    soft = F.kl_div((student / 3).log_softmax(1), (teacher.detach() / 3).softmax(1), reduction="batchmean")
    return {"loss": 0.3 * F.cross_entropy(student, labels) + 0.7 * 9 * soft}


def linear_student(inputs, classes):
    torch.manual_seed(0)
    model = nn.Linear(inputs, classes)
    save_file({f"fc1.{key}": value for key, value in model.state_dict().items()}, "start.safetensors")
    return model


def test_the_manuals_student_resumes_exactly_but_not_under_another_teacher(simulated):
    fit("run_name=teacher", "max_duration=1ep")
    student = functools.partial(fit_example, "student", "teacher=teacher")
    assert_resumes(student)
    for name, layout in [("ranks", ("-n", "2", "grad_accum=2")), ("gpu", GPU)]:
        student("max_duration=7ba", f"run_name={name}", *layout)
        assert column(name, "loss/train") == pytest.approx(column("whole", "loss/train"), abs=1e-4)
    student("--pause-at", "2ba", code=75)
    shutil.rmtree("teacher")
    assert "Accuracy" in eval_metrics(trainctl("eval", "a"))
    fit("run_name=teacher", "max_duration=2ep")
    assert "has other weights than the run's teacher had" in student("--resume", code=2).err


def test_a_teacher_reads_a_table_by_its_own_columns_and_classes():
    draw = np.random.default_rng(0)
    x, secret = draw.normal(size=(2, 160)).round(4)
    labels = np.digitize(x + secret, [-1, 1])
    write_columns(x=x, secret=secret, y=np.array(["a", "b", "c"])[labels])
    fit_on(table("y"), "run_name=teacher")
    taught = torch.tensor(probabilities("t.csv", checkpoint="teacher")).log().float()
    model = linear_student(1, 3)
    data = table("y", more="types: {secret: ignore}, shuffle: false")
    fit(f"train_dataset={data}", "val_dataset=None", "train_batch_size=16", TAUGHT, *LINEAR, *TEN_STEPS)
    inputs = torch.tensor((x - x.mean()) / x.std()).float()[:, None]
    assert_logs(
        model, lambda step: hinton(*(rows.chunk(10)[step] for rows in (model(inputs), taught, torch.tensor(labels))))
    )

    write_columns("other.csv", x=x, secret=secret, y=np.array(["a", "b", "d"])[labels])
    error = fit_on(table("y", "other.csv"), TAUGHT, "run_name=b", code=2).err
    assert "its classes (a, b, c) are not the data's (a, b, d)" in error


def test_no_row_that_the_teacher_trained_on_is_held_out():
    x = np.random.default_rng(0).normal(size=(3, 200)).round(4)
    write_columns(a=x[0], b=x[1], c=x[2], y=1 * (x[0] > 0))
    usual = f"train_dataset={table('y')}", "val_dataset=None", "train_batch_size=16", "max_duration=2ba"
    fit(*usual, "val_fraction=0.2", "run_name=teacher")
    fit(*usual, "val_fraction=0.2", "seed=5", TAUGHT)
    of_student, of_teacher = (trainctl("eval", run, "t.csv").result["metrics"] for run in ("a", "teacher"))
    assert of_student["baseline/eval/CrossEntropy"] == of_teacher["baseline/eval/CrossEntropy"]
    write_columns("seen.csv", **{name: values[:100] for name, values in zip("abcy", [*x, 1 * (x[0] > 0)], strict=True)})
    counts = [eval_metrics(trainctl("eval", run, "seen.csv"))["samples"] for run in ("a", "teacher")]
    assert counts[0] == counts[1]
    fit(*usual, "run_name=teacher", "save_overwrite=true")
    assert "too little is known to be new" in fit(*usual, "val_fraction=0.2", TAUGHT, "run_name=b", code=3).err


def write_images():
    images = [make_image(12, 12, number) for number in range(40)]
    for number, image in enumerate(images):
        os.makedirs(f"pets/{['cat', 'dog'][number // 20]}", exist_ok=True)
        image.save(f"pets/{['cat', 'dog'][number // 20]}/{number:02}.png")
    return torch.tensor(np.array(images)).permute(0, 3, 1, 2) / 255, torch.arange(40) // 20


def test_a_teacher_gets_images_on_its_own_scale_and_at_its_own_size():
    images, labels = write_images()
    fit_on(folder("mean: 0.4, std: 0.2").replace("12", "8"), "run_name=teacher")
    trainctl("export", "teacher", "-o", "out")
    taught = exported_module()((F.interpolate(images, 8, mode="bilinear", antialias=True) - 0.4) / 0.2)
    model = linear_student(3 * 12 * 12, 2)
    data = f"train_dataset={folder('mean: 0.5, std: 2, shuffle: false')}", "val_dataset=None", "train_batch_size=4"
    fit(*data, TAUGHT, *LINEAR, *TEN_STEPS)
    inputs = ((images - 0.5) / 2).flatten(1)
    assert_logs(model, lambda step: hinton(*(rows.chunk(10)[step] for rows in (model(inputs), taught, labels))))


def test_an_image_teacher_in_the_hubs_layout_has_its_classes_matched_by_name():
    images, labels = write_images()
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    names = {0: "bird", 1: "dog", 2: "cat"}
    config = transformers.ViTConfig(image_size=12, patch_size=4, id2label=names, initializer_range=0.5, **sizes)
    teacher = transformers.ViTForImageClassification(config).eval()
    teacher.save_pretrained("teacher")
    transformers.ViTImageProcessor(size={"height": 12, "width": 12}).save_pretrained("teacher")
    model = linear_student(3 * 12 * 12, 2)
    data = f"train_dataset={folder('mean: 0, std: 4, shuffle: false')}", "val_dataset=None", "train_batch_size=4"
    fit(*data, TAUGHT, *LINEAR, *TEN_STEPS)
    taught, inputs = teacher(2 * images - 1).logits[:, [2, 1]], images.flatten(1) / 4
    assert_logs(model, lambda step: hinton(*(rows.chunk(10)[step] for rows in (model(inputs), taught, labels))))


@pytest.mark.parametrize("vocabulary", [{}, {"vocab_size": 70_000}], ids=["small", "in chunks"])
def test_tokens_follow_pytorch(vocabulary):
    teacher, _ = saved_model(transformers.AutoModelForCausalLM, "llama", "teacher", hidden_size=16, **vocabulary)
    model, tokenizer = saved_model(transformers.AutoModelForCausalLM, "llama", num_hidden_layers=1, **vocabulary)
    text = " ".join(sentences(900))
    ids = torch.tensor(tokenizer(text, add_special_tokens=False).input_ids)
    ids.numpy().astype(np.uint16).tofile("t.bin")
    data = {"text": {"path": "t.bin", "seq_len": 40, "token_type": "uint16"}}
    fit_text(BASE, data, TAUGHT, *TEN_STEPS)

    def scalars(step):
        rows = ids.unfold(0, 41, 40)[4 * step : 4 * step + 4]
        student, taught = (one(rows[:, :-1]).logits.flatten(0, 1) for one in (model, teacher))
        return hinton(student, taught, rows[:, 1:].flatten())

    assert_logs(model, scalars)


def test_a_text_classifier_may_have_another_tokenizer_but_a_language_model_may_not():
    names = {"id2label": {0: "good", 1: "bad"}}
    teacher, tokenizer = saved_model(transformers.AutoModelForSequenceClassification, "bert", "teacher", **names)
    model, own = saved_model(transformers.AutoModelForSequenceClassification, "llama", id2label={0: "bad", 1: "good"})
    texts, labels = sentences(40), torch.arange(40) % 2
    write_records("t.jsonl", [{"text": text, "label": ["bad", "good"][i % 2]} for i, text in enumerate(texts)])
    fit_text(BASE, {"table": {"path": "t.jsonl", "target": "label"}}, TAUGHT, *TEN_STEPS)

    def logits(one, reader, step):
        return torch.cat([one(**reader(text, return_tensors="pt")).logits for text in texts[4 * step : 4 * step + 4]])

    assert_logs(
        model, lambda step: hinton(logits(model, own, step), logits(teacher, tokenizer, step).flip(1), labels[:4])
    )
    saved_model(transformers.AutoModelForCausalLM, "gpt2", "teacher")
    error = fit_text(BASE, {"text": {"path": "t.jsonl", "seq_len": 8}}, TAUGHT, "run_name=b", code=2).err
    assert "has other tokens" in error
