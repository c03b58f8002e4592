"""Logits over a large vocabulary are made in chunks, and give what whole ones give."""

from pathlib import Path

import pytest
import torch

from decoders import DECODERS, tiny_decoder
from language import assert_steps_match, cached_ids, fit_text, pretrained, sentences, tiny, windows, write_records
from ranks import PIPELINE
from support import column, measures_memory

# A batch has 160 rows, and a chunk at most 128.
TEXT = {"text": {"path": "t.txt", "seq_len": 40}}
LARGE = {"vocab_size": 70_001}


@pytest.fixture(autouse=True)
def text():
    Path("t.txt").write_text("\n".join(sentences(300)))


def test_a_tied_and_capped_head_trains_as_in_transformers():
    model, _ = tiny_decoder("gemma2", DECODERS["gemma2"] | LARGE)
    fit_text("model={from_pretrained: {name: base}}", TEXT)
    assert_steps_match(model, windows(cached_ids(), 40))


def test_smoothing_and_metrics_take_every_chunk():
    model, _ = tiny("llama", **LARGE)
    scoring = "val_dataset={text: {path: t.txt, seq_len: 40, held_out: false}}", "eval_subset_num_batches=1"
    unmoved = "optimizer={sgd: {lr: 0}}", "algorithms={label_smoothing: {smoothing: 0.3}}"
    metrics = fit_text(pretrained("llama"), TEXT, *scoring, *unmoved).result["metrics"]
    rows = windows(cached_ids(), 40)[0]["input_ids"]
    logits, targets = model(rows[:, :-1]).logits.flatten(0, 1), rows[:, 1:].flatten()
    smoothed, plain = (torch.nn.functional.cross_entropy(logits, targets, label_smoothing=share) for share in (0.3, 0))
    assert column("a", "loss/train")[0] == pytest.approx(smoothed.item(), rel=1e-5)
    assert metrics["metrics/eval/HFCrossEntropy"] == pytest.approx(plain.item(), rel=1e-5)


@pytest.mark.parametrize(
    ("how", "tolerance"), [(["-n", 2, PIPELINE, "num_microbatches=1"], 1e-4), (["precision=fp16"], 2e-3)]
)
def test_a_pipeline_and_a_loss_scale_change_nothing(how, tolerance):
    tiny("llama", **LARGE)
    fit_text(pretrained("llama"), TEXT)
    fit_text(pretrained("llama"), TEXT, *how, "run_name=b")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=tolerance)


def test_dpo_has_the_gradients_of_a_batch_that_is_one_chunk():
    tiny("llama", **LARGE)
    texts = iter(sentences(200))
    write_records("p.jsonl", [{name: next(texts) for name in ("prompt", "chosen", "rejected")} for _ in range(60)])
    run = pretrained("llama"), {"text": {"path": "p.jsonl", "seq_len": 48}}, "objective=dpo", "train_batch_size=16"
    fit_text(*run)
    fit_text(*run, "grad_accum=16", "run_name=b")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-4)


@measures_memory
def test_a_step_and_an_evaluation_never_hold_all_the_logits():
    data = "{text: {path: t.txt, seq_len: 40, held_out: false}}"
    tiny("llama", **LARGE)
    peaks = []
    for batch in (4, 64):
        arguments = f"train_batch_size={batch}", f"val_dataset={data}", "callbacks=memory_monitor", f"run_name={batch}"
        fit_text(
            pretrained("llama"),
            TEXT,
            *arguments,
            "max_duration=2ba",
            "validate_every_n_batches=1",
            "eval_subset_num_batches=1",
        )
        peaks.append(column(str(batch), "memory/peak_resident_mem")[-1])
    assert peaks[1] - peaks[0] < 0.2 * (64 * 40 * 70_001 * 4)
