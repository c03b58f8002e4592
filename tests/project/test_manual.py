"""The manual's commands run, its recipes are valid, and its links lead somewhere."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import transformers
import yaml
from sklearn.datasets import load_digits

from chat import conversations, tiny_chat
from dense import write_coco, write_masks
from images import write_folder
from language import sentences, write_records
from ranks import free_port
from support import QUICKSTART, ROOT, TRAINCTL, trainctl
from text_jobs import saved_model

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

# What cannot run inside a test, and where it is run.
ELSEWHERE = {
    "tools/test": "it is running now",
    "tools/run --cuda": "tools/test --release builds it",
    "tools/package": "tools/test --release",
    "meson ": "tools/env.sh and the conda recipe",
    "srun ": "test_slurm.py",
    "sbatch ": "test_slurm.py",
    "--master_addr host0": "test_launch.py, in network namespaces",
    "owner/adapter": "test_peft_adapters.py, on a Hub of its own",
    "held_out.txt": "test_pretrained_checkpoints.py, on a Hub of its own",
    "llama-cli": "test_gguf.py, with llama.cpp's server",
    "ollama ": "by hand",
}


def blocks(language):
    return [
        pytest.param(found[1], id=f"{page.relative_to(ROOT)}-{number}")
        for page in PAGES
        for number, found in enumerate(re.finditer(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S), 1)
    ]


def write_sales(path, rows):
    Path(path).write_text("size,town,price\n" + "".join(f"{n % 17},t{n % 3},{n % 17 * 9.5 + n}\n" for n in range(rows)))


@pytest.fixture
def readers_folder(monkeypatch):
    """The files that the manual takes for granted."""
    for name in ("recipes", "hparams", "python"):
        os.symlink(ROOT / name, name)
    Path("recipe.yaml").write_text(Path(QUICKSTART).read_text().replace("15ep", "2ep"))
    write_sales("sales.csv", 200)
    write_sales("new.csv", 3)
    Path("book.txt").write_text(" ".join(sentences(3000)))
    Path("bin").mkdir()
    os.symlink(TRAINCTL, "bin/trainctl")
    Path("tools").mkdir()
    os.symlink(TRAINCTL, "tools/run")  # The real one would build under the other tests.
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(Path("bin").resolve()), os.path.dirname(sys.executable), os.environ["PATH"]])
    )
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")
    monkeypatch.setenv("PET_MASTER_PORT", str(free_port()))


def write_chat_files():
    """A folder with the name of the draft's model stands in for it."""
    tiny_chat("HuggingFaceTB/SmolLM2-135M-Instruct", max_position_embeddings=512)
    chats = [{"messages": chat} for chat in conversations(24)]
    for name, rows in (("chats", chats[:20]), ("questions", chats[20:]), ("test", chats[20:])):
        write_records(f"{name}.jsonl", rows)
    Path("letter.txt").write_text("a lazy dog")
    trainctl("init", "chats.jsonl", "seq_len=128", "-o", "recipe.yaml.chat")
    Path("recipe.yaml.chat").replace("recipe.yaml")


def write_encoder_files(data):
    texts = [f"who is the {text}" for text in sentences(30)]
    for name in ("news.txt", "questions.txt"):
        Path(name).write_text("\n".join(texts))
    Path("reviews.csv").write_text("review,mood\n" + "".join(f"{text},m{len(text) % 2}\n" for text in texts))
    Path("new_reviews.csv").write_text(f"review\n{texts[0]}\n")
    Path("people.conll").write_text("".join(text.replace(" ", " O\n") + " B-PER\n\n" for text in texts))
    write_records("pairs.jsonl", [{"query": text, "positive": text[4:]} for text in texts])
    name = yaml.safe_load(trainctl("init", data).out)["model"]["from_pretrained"]["name"]
    saved_model(transformers.AutoModel, folder=name, max_position_embeddings=128)


def write_churn_files():
    for name, rows in (("churn", range(200)), ("test", range(200, 240)), ("new", range(3))):
        cells = "".join(f"{n * 0.37},{n % 7},{'Yes' if n % 7 + n % 3 > 4 else 'No'}\n" for n in rows)
        Path(f"{name}.csv").write_text("charges,tenure,Churn\n" + cells)


def write_module():
    """The guide's module, and the export script under the name that it has in the wheel."""
    guide = (ROOT / "docs/guides/pytorch-model.md").read_text()
    Path("net.py").write_text(re.search(r"^```python\n(.*?)^```", guide, re.M | re.S)[1])
    os.symlink(ROOT / "python", "trainctl")


def fit_earlier_run(name):
    """For a block that goes on from the one before it."""
    if data := {"churn": "churn.csv", "photos": "photos"}.get(name):
        trainctl("init", data, "-o", "drafted.yaml")
        trainctl("fit", "drafted.yaml", f"run_name={name}", "max_duration=4ba")
    else:
        trainctl("fit", "recipe.yaml", "run_name=a")


@pytest.mark.parametrize("block", blocks("sh"))
def test_a_block_of_commands_runs(block, readers_folder):
    lines = [line for line in block.splitlines() if not any(mark in line for mark in ELSEWHERE)]
    if not lines:
        pytest.skip(f"run elsewhere: {next(place for mark, place in ELSEWHERE.items() if mark in block)}")
    if re.search(r"chats\.jsonl|--system|\.gguf", block):
        write_chat_files()
    if data := re.search(r"people\.conll|pairs\.jsonl|reviews\.csv", block):
        write_encoder_files(data[0])
    if re.search(r"init (cells|blood)", block):
        write_masks("cells")
        write_coco("blood/boxes.json", "blood/JPEGImages")
        # The draft in full takes minutes, and needs the Hub.
        lines = [line + " model.pretrained=false max_duration=2ba" * ("trainctl fit" in line) for line in lines]
    if "pixels.npy" in block:
        np.save("pixels.npy", load_digits().data[:200] / 16)
    if "photos" in block:
        write_folder("photos", 24)
        write_folder("new", 1)
    if "churn" in block:
        write_churn_files()
    if "net.py" in block:
        write_module()
    if used := re.search(r"trainctl \w+ runs/?(\w*)", lines[0]):
        fit_earlier_run(used[1])
    command = ["bash", "-exo", "pipefail", "-c", "\n".join(lines)]
    done = subprocess.run(command, input="a dog", capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("block", blocks("yaml"))
def test_a_part_of_a_recipe_is_valid(block):
    Path("policies").mkdir()
    Path("policies/bert.json").write_text('{"use_fused_adam": true}')
    block = re.sub(r"Habana/[\w-]+, revision: main", "policies/bert.json", block)  # The tests are offline.
    keys = re.findall(r"^(\w+):", block, re.M)
    for part in [block] if len(set(keys)) == len(keys) else block.splitlines():  # A repeated key shows alternatives.
        own = yaml.safe_load(part)
        Path("part.yaml").write_text(part)
        for name in ("base.yaml", "tuned.yaml"):
            Path(name).write_text(Path("small.yaml").read_text())
        trainctl("check", "small.yaml", "part.yaml", *(["val_dataset=None"] if "val_fraction" in own else []))


def test_the_examples_code_is_that_of_their_files():
    examples = "".join(file.read_text() for file in ROOT.glob("recipes/examples/*.py"))
    shown = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/own-loss.md").read_text(), re.M | re.S)
    assert all(textwrap.indent(block, "    ") in examples for block in shown)
    assert shown


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.is_file(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    linked = re.findall(r"\((docs/[\w./-]+)", PAGES[0].read_text())
    assert {str(page.relative_to(ROOT)) for page in PAGES[1:]} <= set(linked)


def test_the_man_page_shows_every_command_and_option_without_a_warning():
    Path("trainctl.1").write_text(trainctl("describe", "--man").out)
    try:
        shown = subprocess.run(["man", "--warnings", "-l", "trainctl.1"], capture_output=True, text=True, check=True)
    except FileNotFoundError:
        pytest.skip("needs man")
    assert not shown.stderr
    for command in re.findall(r"^  (\w+) ", trainctl("--help").out, re.M):
        assert f"\n   {command} " in shown.stdout
        for option in set(re.findall(r"--[\w-]+", trainctl(command, "--help").out)) - {"--help"}:
            assert option in shown.stdout
