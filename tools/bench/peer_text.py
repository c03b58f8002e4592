"""Does a recipe of text understanding with transformers or sentence-transformers, and prints its score.

Usage: peer_text.py RECIPE DATA_FOLDER OUTPUT_FOLDER
"""

import csv
import random
import re
import sys
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import transformers
import yaml  # type: ignore[import-untyped]


def training_settings(recipe: dict[str, Any], output: str) -> dict[str, Any]:
    return {
        "output_dir": output,
        "learning_rate": recipe["optimizer"]["adamw"]["lr"],
        "warmup_steps": float(recipe["schedulers"]["linear_decay_with_warmup"]["t_warmup"].removesuffix("dur")),
        "max_grad_norm": recipe["grad_clip_norm"],
        "per_device_train_batch_size": recipe["train_batch_size"],
        "per_device_eval_batch_size": recipe["eval_batch_size"],
        "num_train_epochs": int(recipe["max_duration"].removesuffix("ep")),
        "seed": recipe["seed"],
        "save_strategy": "epoch",
        "use_cpu": True,
        "disable_tqdm": True,
        "report_to": [],
    }


def read_queries(file: Path) -> tuple[list[str], list[str]]:
    with file.open(newline="") as lines:
        rows = list(csv.DictReader(lines))
    return [row["text"] for row in rows], [row["category"] for row in rows]


def last_score(settings: dict[str, Any], **parts: Any) -> float:
    """It evaluates after each epoch, as trainctl does."""
    trainer = transformers.Trainer(args=transformers.TrainingArguments(**settings, eval_strategy="epoch"), **parts)
    trainer.train()
    return float([entry["eval_score"] for entry in trainer.state.log_history if "eval_score" in entry][-1])


def intents(name: str, data: Path, settings: dict[str, Any]) -> float:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    classes = sorted(set(read_queries(data / "train.csv")[1]))

    def encoded(file: str) -> datasets.Dataset:
        texts, labels = read_queries(data / file)
        return datasets.Dataset.from_dict({**tokenizer(texts), "labels": [classes.index(label) for label in labels]})

    return last_score(
        settings,
        model=transformers.AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(classes)),
        train_dataset=encoded("train.csv"),
        eval_dataset=encoded("test.csv"),
        processing_class=tokenizer,
        compute_metrics=lambda found: {"score": np.mean(found.predictions.argmax(-1) == found.label_ids)},
    )


def embeddings(name: str, data: Path, settings: dict[str, Any]) -> float:
    import sentence_transformers as library
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    texts, labels = read_queries(data / "train.csv")
    members: dict[str, list[str]] = {}
    for text, label in zip(texts, labels, strict=True):
        members.setdefault(label, []).append(text)
    pairs = datasets.Dataset.from_dict({"anchor": texts, "positive": [random.choice(members[own]) for own in labels]})
    model = library.SentenceTransformer(name, device="cpu")
    arguments = library.SentenceTransformerTrainingArguments(**settings)
    library.SentenceTransformerTrainer(model, arguments, pairs, loss=MultipleNegativesRankingLoss(model)).train()

    queries, wanted = read_queries(data / "test.csv")
    size = settings["per_device_eval_batch_size"]
    nearest = model.similarity(model.encode(queries, batch_size=size), model.encode(texts, batch_size=size)).argmax(1)
    return float(np.mean(np.array(labels)[nearest] == np.array(wanted)))


def entities(name: str, data: Path, settings: dict[str, Any]) -> float:
    from seqeval.metrics import f1_score

    def sentences(file: str) -> list[list[list[str]]]:
        blocks = re.split(r"\n[ \t]*\n", (data / file).read_text().strip())
        return [[line.split("\t") for line in block.split("\n")] for block in blocks]

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tags = sorted({tag for sentence in sentences("train.conll") for _, tag in sentence})

    def encoded(sentence: list[list[str]]) -> dict[str, Any]:
        tokens = tokenizer([word for word, _ in sentence], is_split_into_words=True)
        words = tokens.word_ids()
        labels = [
            tags.index(sentence[word][1]) if word not in (None, before) else -100
            for before, word in zip([None, *words], words, strict=False)
        ]
        return {**tokens, "labels": labels}

    def score(found: transformers.EvalPrediction) -> dict[str, float]:
        rows = list(zip(np.asarray(found.label_ids), np.asarray(found.predictions).argmax(-1), strict=True))
        wanted = [[tags[tag] for tag in labels[labels >= 0]] for labels, _ in rows]
        return {"score": f1_score(wanted, [[tags[tag] for tag in given[labels >= 0]] for labels, given in rows])}

    return last_score(
        settings,
        model=transformers.AutoModelForTokenClassification.from_pretrained(name, num_labels=len(tags)),
        train_dataset=datasets.Dataset.from_list(list(map(encoded, sentences("train.conll")))),
        eval_dataset=datasets.Dataset.from_list(list(map(encoded, sentences("dev.conll")))),
        data_collator=transformers.DataCollatorForTokenClassification(tokenizer),
        compute_metrics=score,
    )


def main(file: str, data: str, output: str) -> None:
    recipe = yaml.safe_load(Path(file).read_text())
    transformers.set_seed(recipe["seed"])
    job = {None: intents, "embedding": embeddings, "token_classification": entities}[recipe.get("objective")]
    print(job(recipe["model"]["from_pretrained"]["name"], Path(data), training_settings(recipe, output)))


if __name__ == "__main__":
    main(*sys.argv[1:])
