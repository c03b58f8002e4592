"""The real llama.cpp, serving one GGUF file on loopback."""

import contextlib
import os
from pathlib import Path

import pytest

from ranks import free_port
from support import wait_until
from viewers import answers, ask, running

SERVER = Path(os.environ.get("LLAMA_CPP_ENV", "/nonexistent"), "bin/llama-server")

needs_llama_cpp = pytest.mark.skipif(not SERVER.is_file(), reason="needs LLAMA_CPP_ENV, which tools/test sets")


class LlamaCpp:
    def __init__(self, address):
        self.address = address

    def ids(self, text):
        return ask(f"{self.address}/tokenize", {"content": text, "add_special": True})["tokens"]

    def text(self, ids):
        return ask(f"{self.address}/detokenize", {"tokens": ids})["content"]

    def complete(self, ids, count, banned):
        """The greedy continuation without the `banned` ids. Each step has its five best tokens, banned or not."""
        request = {"prompt": ids, "n_predict": count, "temperature": 0, "n_probs": 5, "return_tokens": True}
        return ask(f"{self.address}/completion", request | {"logit_bias": [[token, False] for token in banned]})

    def chat_ids(self, messages):
        return self.ids(ask(f"{self.address}/apply-template", {"messages": messages})["prompt"])

    def chat(self, messages, count):
        request = {"messages": messages, "max_tokens": count, "temperature": 0}
        return ask(f"{self.address}/v1/chat/completions", request)

    def context_length(self):
        return ask(f"{self.address}/v1/models")["data"][0]["meta"]["n_ctx_train"]


@contextlib.contextmanager
def llama_cpp(file):
    """Attention is computed in float32, so that only the weights' type limits the agreement."""
    port = free_port()
    place = ["--model", Path(file).resolve(), "--host", "127.0.0.1", "--port", port, "--offline"]
    small = ["--threads", 1, "--parallel", 1, "--fit", "off", "--no-warmup", "--cache-ram", 0]
    exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    with running(SERVER, *place, *small, *exact, home=Path.cwd()) as process:
        address = f"http://127.0.0.1:{port}"
        wait_until(lambda: process.poll() is not None or answers(f"{address}/health"))
        assert process.poll() is None, f"llama.cpp cannot load {file}"
        yield LlamaCpp(address)
