"""`export --format onnx`, as onnxruntime runs it."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tokenizers
import transformers

from language import fit_text, sentences, write_records
from shipped import answers_of_trainctl, exported_script, on_a_table, on_images, on_texts
from support import LATEST, fit, probabilities, trainctl
from text_jobs import BASE, saved_model


def exported_session():
    trainctl("export", LATEST, "-o", "m.onnx", "--python", sys.executable)
    assert sys.prefix.encode() not in Path("m.onnx").read_bytes()
    return onnxruntime.InferenceSession("m.onnx")


def output_of(session, inputs):
    return session.run(None, {given.name: np.asarray(inputs[given.name]) for given in session.get_inputs()})[0]


@pytest.mark.parametrize(
    ("train", "names"),
    [
        (lambda: on_a_table("kind", "model=tabular"), ["numbers", "categories"]),
        (lambda: on_images("", "model={resnet_cifar: {model_name: resnet_9}}", "max_duration=2ba"), ["pixels"]),
        (on_texts, ["input_ids", "attention_mask", "token_type_ids"]),
    ],
)
def test_onnxruntime_gives_the_probabilities_of_predict_for_any_batch_size(train, names):
    file, samples = train()
    session, read_samples, expected = exported_session(), exported_script()["read_samples"], probabilities(file)
    assert [given.name for given in session.get_inputs()] == names
    for count in (1, len(samples)):
        assert output_of(session, read_samples(samples[:count])) == pytest.approx(expected[:count], abs=1e-4)
    labels = session.get_modelmeta().custom_metadata_map["labels"]
    assert json.loads(labels) == json.loads(Path("out/labels.json").read_text())


def test_the_metadata_alone_turns_a_row_into_inputs_and_numbers_come_in_their_own_units():
    file, rows = on_a_table("price", more="types: {day: ignore}")
    session = exported_session()
    metadata = session.get_modelmeta().custom_metadata_map
    plain = rows[9:]
    columns = json.loads(metadata["categories"])
    inputs = {
        "numbers": [[float(row[name]) for name in json.loads(metadata["numbers"])] for row in plain],
        "categories": [[1 + one["categories"].index(row[one["name"]].casefold()) for one in columns] for row in plain],
    }
    expected = [answer["prediction"] for answer in answers_of_trainctl(file)[9:]]
    assert output_of(session, inputs)[:, 0] == pytest.approx(expected, rel=1e-4)


def test_the_tokenizer_in_the_metadata_truncates_and_pads_as_the_run_did():
    file, rows = on_texts()
    session = exported_session()
    tokenizer = tokenizers.Tokenizer.from_str(session.get_modelmeta().custom_metadata_map["tokenizer"])
    texts = tokenizer.encode_batch([row["text"] for row in rows])
    assert any(text.overflowing for text in texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = {name: [getattr(text, field) for text in texts] for name, field in fields.items()}
    assert output_of(session, inputs) == pytest.approx(probabilities(file), abs=1e-4)


def test_each_head_is_an_output():
    file, rows = on_a_table("[price, kind]")
    session, expected = exported_session(), answers_of_trainctl(file, "--probabilities")
    inputs = {name: values.numpy() for name, values in exported_script()["read_samples"](rows).items()}
    prices, kinds = session.run(["prediction_price", "probabilities_kind"], inputs)
    assert prices[:, 0] == pytest.approx([answer["prediction_price"] for answer in expected], rel=1e-4)
    for place, label in enumerate(json.loads(session.get_modelmeta().custom_metadata_map["heads"])[1]["labels"]):
        assert kinds[:, place] == pytest.approx([answer[f"probability_kind_{label}"] for answer in expected], abs=1e-4)


def test_onnxruntime_gives_each_token_the_probabilities_of_transformers():
    _, tokenizer = saved_model(transformers.AutoModel)
    Path("t.conll").write_text("the O\ndog B-PET\n\na O\nfox B-PET\nsaw O\n\n" * 6)
    fit_text(BASE, {"tagged_text": {"path": "t.conll"}})
    trainctl("export", LATEST, "-o", "out")
    inputs = tokenizer(sentences(5), padding=True, return_tensors="pt")
    expected = transformers.AutoModelForTokenClassification.from_pretrained("out")(**inputs).logits.softmax(-1)
    assert output_of(exported_session(), inputs) == pytest.approx(expected.detach().numpy(), abs=1e-4)


def test_onnxruntime_gives_the_embeddings_of_predict():
    _, tokenizer = saved_model(transformers.AutoModel)
    texts = sentences(12)
    write_records("t.jsonl", [{"text": text, "label": "xy"[at % 2]} for at, text in enumerate(texts)])
    fit_text(BASE, {"table": {"path": "t.jsonl", "text": "text", "target": "label"}}, "objective=embedding")
    trainctl("predict", LATEST, "t.jsonl", "-o", "v.npy")
    assert output_of(exported_session(), tokenizer(texts, padding=True)) == pytest.approx(np.load("v.npy"), abs=1e-4)


def test_a_missing_python_or_package_is_named_and_no_file_is_touched():
    fit()
    assert "pip install torch" in trainctl("export", LATEST, "-o", "m.onnx", code=5, env={"PATH": "/absent"}).err
    bare = trainctl("export", LATEST, "-o", "m.onnx", "--python", sys.executable, code=5, env={"PYTHONPATH": ""})
    assert "has no module onnxruntime" in bare.err
    assert "pip install torch" in bare.err
    assert not Path("m.onnx").exists()
    Path("m.onnx").write_text("mine")
    assert "exists already" in trainctl("export", LATEST, "-o", "m.onnx", code=2).err
    assert "always fp32" in trainctl("export", LATEST, "-o", "n.onnx", "--dtype", "fp16", code=2).err
    assert Path("m.onnx").read_text() == "mine"
