"""The real programs that people look at a run through. Servers listen on loopback, and none of them calls home."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from ranks import free_port
from support import wait_until

VIEWERS = Path(os.environ.get("VIEWERS_ENV", "/nonexistent"), "bin")

needs_viewers = pytest.mark.skipif(not VIEWERS.is_dir(), reason="needs VIEWERS_ENV, which tools/test sets")


def ask(address, body=None, **query):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(
        f"{address}?{urllib.parse.urlencode(query)}", data, {"Content-Type": "application/json"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
        return json.load(answer)


def answers(address, **query):
    with contextlib.suppress(OSError):
        return ask(address, **query)


@contextlib.contextmanager
def running(program, *arguments, home, **variables):
    process = subprocess.Popen(
        [VIEWERS / program, *map(str, arguments)],
        env={"PATH": f"{VIEWERS}:/usr/bin:/bin", "HOME": str(home), "TMPDIR": str(home), **variables},
        cwd=home,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class TensorBoard:
    def __init__(self, address):
        self.address = address

    def scalars(self, tag, run="."):
        return [
            (step, value)
            for _, step, value in answers(f"{self.address}/data/plugin/scalars/scalars", run=run, tag=tag) or []
        ]

    def texts(self, tag, run="."):
        return [event["text"] for event in answers(f"{self.address}/data/plugin/text/text", run=run, tag=tag) or []]


@contextlib.contextmanager
def tensorboard(folder, load_fast):
    """`load_fast` chooses between its two readers, one in Rust and one in Python."""
    port = free_port()
    options = ["--host=127.0.0.1", f"--port={port}", "--reload_interval=1", f"--load_fast={str(load_fast).lower()}"]
    with running("tensorboard", f"--logdir={Path(folder).resolve()}", *options, home=Path.cwd(), NO_GCE_CHECK="true"):
        yield TensorBoard(f"http://127.0.0.1:{port}")


class Mlflow:
    def __init__(self, port):
        self.port = port
        self.address = f"http://127.0.0.1:{port}"

    def ask(self, endpoint, body=None, **query):
        return ask(f"{self.address}/api/2.0/mlflow/{endpoint}", body, **query)

    def runs(self, experiment):
        found = answers(f"{self.address}/api/2.0/mlflow/experiments/get-by-name", experiment_name=experiment)
        return found and self.ask("runs/search", {"experiment_ids": [found["experiment"]["experiment_id"]]}).get("runs")

    def history(self, run, key):
        metrics = self.ask("metrics/get-history", run_id=run["info"]["run_id"], metric_key=key, max_results=25000)
        return sorted((metric["step"], metric["value"]) for metric in metrics.get("metrics", []))


@pytest.fixture(scope="session")
def mlflow(tmp_path_factory):
    home, server = tmp_path_factory.mktemp("mlflow"), Mlflow(free_port())
    options = ["--host=127.0.0.1", f"--port={server.port}", "--workers=1", "--backend-store-uri=sqlite:///runs.db"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with running("mlflow", "server", *options, home=home, **quiet):
        wait_until(lambda: answers(f"{server.address}/api/2.0/mlflow/experiments/get", experiment_id=0))
        yield server


def start_chromium():
    from selenium import webdriver  # Here, because conftest.py must load on a GPU host that lacks it.

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless=new", "no-sandbox", "window-size=1400,1100", "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})

    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@pytest.fixture(scope="module")
def chromium():
    if not shutil.which("chromedriver"):
        pytest.skip("needs Debian's chromium and chromium-driver")
    with start_chromium() as browser:
        yield browser
