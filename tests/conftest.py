import functools
import http.server
import os
import sys
import threading
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support", "following", "language", "named", "vision")

from gpus import gpus, simulated  # noqa: E402, F401
from hub import hub  # noqa: E402, F401
from published import on_hub  # noqa: E402, F401
from report_page import page  # noqa: E402, F401
from s3_server import bucket, minio_port  # noqa: E402, F401
from support import ROOT, SMALL  # noqa: E402
from viewers import chromium, mlflow  # noqa: E402, F401

sys.path += [str(ROOT / "tools/bench"), str(ROOT / "tests/gpu_host")]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """An empty working directory, and an environment with none of the user's settings or credentials."""
    for name in list(os.environ):
        if name.startswith(
            (
                "TRAINCTL_",
                "AWS_",
                "SLURM_",
                "MASTER_",
                "GLOO_",
                "HF_",
                "HUGGING",
                "MLFLOW_",
                "WANDB_",
                "PT_HPU_",
                "LOWER_LIST",
                "FP32_LIST",
            )
        ) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # The tests run side by side.
    monkeypatch.chdir(tmp_path)
    Path("small.yaml").write_text(SMALL)


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Serves a folder on loopback, and gives its address."""
    servers = []

    def start(folder, handler=QuietHandler, tls=None):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, directory=str(folder)))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        return f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
