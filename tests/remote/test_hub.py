"""The Hub client, against a Hub on loopback and against `huggingface_hub`."""

import inspect
import os
import signal
import threading
import time
from pathlib import Path

import huggingface_hub
import pytest

from language import fit_text, pretrained, sentences, tiny
from ranks import free_port
from s3_server import self_signed
from support import finish, fit, start, trainctl, wait_until

CACHE = Path("cache/huggingface/hub")
DATA = {"text": {"path": "t.txt", "seq_len": 8}}


@pytest.fixture
def served(hub):
    tiny("gpt2")
    hub.commit = hub.publish("org/tiny", "base")
    Path("t.txt").write_text("\n".join(sentences(50)))
    return hub


def load(name="org/tiny", **options):
    return fit_text(pretrained("gpt2", name), DATA, "--dry-run", **options)


def first_loss(name="org/tiny", **options):
    return load(name, **options).result["metrics"]["loss/train"]


def one_line(code, name="org/tiny", **options):
    [line] = load(name, code=code, **options).err.splitlines()
    return line


def whole_weights():
    return list(CACHE.glob("*/snapshots/*/model.safetensors"))


def test_python_finds_what_trainctl_downloaded_and_nothing_is_downloaded_twice(served):
    assert first_loss() == first_loss() == first_loss("base")
    assert len(served.downloads()) == 1
    for name in ("config.json", "model.safetensors", "tokenizer.json"):
        path = Path(huggingface_hub.hf_hub_download("org/tiny", name, cache_dir=CACHE, local_files_only=True))
        assert path.read_bytes() == Path("base", name).read_bytes()
    assert not huggingface_hub.scan_cache_dir(CACHE).warnings


def test_trainctl_finds_what_python_downloaded_also_offline(served):
    served.storage = served.storage.replace("127.0.0.1", "localhost")  # Python tells hosts apart by name alone.
    for file in Path("base").iterdir():
        huggingface_hub.hf_hub_download(
            "org/tiny", file.name, cache_dir="home/hub", endpoint=served.address, token=False
        )
    served.requests.clear()
    assert first_loss(env={"HF_HOME": "home", "HF_HUB_OFFLINE": "1"}) == first_loss("base")
    assert not served.requests
    load(env={"HF_HUB_CACHE": "home/hub"})
    assert not served.downloads()


def test_revisions_are_told_apart_and_a_branch_is_followed(served):
    old = first_loss()
    tiny("gpt2", "newer", n_layer=1)
    served.publish("org/tiny", "base", "refs/pr/1")
    served.publish("org/tiny", "newer")
    assert first_loss() == first_loss("newer") != old
    assert first_loss("org/tiny@refs/pr/1") == old
    served.requests.clear()
    pinned = fit_text(pretrained("gpt2", "org/tiny", revision=served.commit), DATA, "--dry-run")
    assert pinned.result["metrics"]["loss/train"] == old
    assert not served.requests
    assert "has no revision v9" in one_line(3, "org/tiny@v9")


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_to_no_other_host(served, source):
    served.tokens["org/tiny"] = "hf_secret"
    served.moved["old-name"] = "org/tiny"
    assert "set HF_TOKEN" in one_line(3)
    if source == "file":
        CACHE.parent.mkdir(parents=True, exist_ok=True)
        (CACHE.parent / "token").write_text("hf_secret\n")
    ran = fit_text(pretrained("gpt2", "old-name"), DATA, env={"HF_TOKEN": "hf_secret"} if source == "variable" else {})
    assert [headers["Authorization"] for headers in served.downloads()] == [None]
    assert "hf_secret" not in ran.err
    assert not any(b"hf_secret" in path.read_bytes() for path in Path("a").rglob("*") if path.is_file())


def test_a_wrong_name_or_a_missing_file_gives_one_line(served):
    assert "check the name" in one_line(3, "org/tinny")
    Path("base/model.safetensors").unlink()
    served.publish("org/tiny", "base")
    assert "has no model.safetensors" in one_line(3)


def test_without_a_network_the_cache_serves_or_one_line_says_why_not(served):
    nowhere = {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    assert "cannot be reached" in one_line(5, env=nowhere)
    assert "HF_HUB_OFFLINE is set" in one_line(5, env={"HF_HUB_OFFLINE": "1"})
    load()
    assert "the cache's copy is used" in load(env=nowhere).err


def test_a_file_that_the_hub_fails_on_is_not_taken_for_absent(served):
    served.failing.add("tokenizer_config.json")
    assert "tokenizer_config.json is not in the cache" in load(code=5).result["error"]
    usual = inspect.signature(huggingface_hub.utils.http_backoff).parameters["max_retries"].default
    assert sum(path.endswith("/tokenizer_config.json") for _, path, _ in served.requests) == 1 + usual


def test_a_private_model_that_is_cached_needs_no_token(served):
    load()
    served.tokens["org/tiny"] = "hf_secret"
    assert "the cache's copy is used" in load().err


@pytest.mark.parametrize("answer", [(404, {"X-Error-Code": "RepoNotFound"}), (200, {}), (404, {}), (451, {})])
def test_the_cache_serves_if_the_repository_is_gone_or_a_proxy_answers(served, answer):
    load()
    served.amend = lambda *_: (*answer, b"")
    assert "the cache's copy is used" in load().err


def test_the_cache_serves_if_the_certificate_is_not_trusted(served, serve):
    load()
    untrusted = {"HF_ENDPOINT": serve(".", tls=self_signed("public.crt", "private.key"))}
    assert "the cache's copy is used" in load(env=untrusted).err
    assert "set SSL_CERT_FILE" in one_line(5, "org/other", env=untrusted)


@pytest.mark.parametrize("header", [{"RateLimit": '"resolvers";r=0;t=4'}, {"Retry-After": 4}])
def test_a_busy_hub_is_given_the_time_that_it_asks_for(served, header):
    times = []

    def limit(*answer):
        times.append(time.monotonic())
        return (429, header, b"") if times[-1] - times[0] < 4 else answer

    served.amend = limit
    load()
    assert times[1] - times[0] >= 4


@pytest.mark.parametrize(
    ("status", "header"),
    [(429, {"RateLimit": '"resolvers";r=0;t=2'}), (429, {"Retry-After": 2}), (503, {"Retry-After": 2})],
)
def test_busy_storage_is_given_a_second_more_than_it_asks_for(served, status, header):
    served.amend_stored = lambda *answer: (status, header, b"") if len(served.downloads()) == 1 else answer
    assert f"the server answered {status}; trying again in 3 s" in load().err


def test_a_hub_that_drops_the_first_request_is_asked_again(served):
    def drop_the_first(*answer):
        if len(served.requests) == 1:
            raise ConnectionAbortedError
        return answer

    served.amend = drop_the_first
    assert first_loss() == first_loss("base")


def test_a_download_may_break_any_number_of_times_while_it_advances(served):
    whole = served.send
    served.send = lambda handler, contents: whole(handler, contents[: 900 if len(served.downloads()) <= 6 else None])
    assert load().err.count("trying again in 1 s") == 6
    assert [headers["Range"] for headers in served.downloads()[1:]] == [f"bytes={900 * n}-" for n in range(1, 7)]


def test_a_file_at_a_plain_address_is_continued_too(served):
    fit("max_duration=1ba")
    commit = served.publish("org/run", "a/checkpoints")
    whole = served.send
    served.send = lambda handler, contents: whole(handler, contents[: 900 if len(served.downloads()) <= 3 else None])
    assert "all checksums match" in trainctl("inspect", f"{served.storage}/{commit}/latest-rank0").out
    assert served.downloads()[-1]["Range"] == "bytes=2700-"


def test_a_redirect_to_storage_describes_the_file_with_a_plain_etag_too(served):
    served.amend = lambda status, headers, contents: (
        (302, {"Location": f"{served.storage}/{served.commit}/config.json"} | headers, b"")
        if served.requests[-1][1].endswith("/config.json")
        else (status, headers, contents)
    )
    assert first_loss() == first_loss("base")


def test_variables_mean_what_they_do_in_python(served):
    served.tokens["org/tiny"] = "hf_secret"
    Path("scratch-$UNSET").mkdir()
    Path("scratch-$UNSET/token").write_text("hf_secret")
    load(env={"HF_HOME": "$FIRST${LAST}-$UNSET", "FIRST": "scr", "LAST": "atch"})
    assert list(Path("scratch-$UNSET/hub").glob("*/snapshots/*/model.safetensors"))
    load(env={"HF_HUB_OFFLINE": "0", "TRANSFORMERS_OFFLINE": "1", "HF_TOKEN": "hf_secret"})
    assert "is no Hub id" in one_line(3, "org--tiny", env={"HF_HUB_OFFLINE": "1"})


def test_a_snapshot_points_at_its_own_blob_though_that_is_shared(served):
    load()
    [weights] = whole_weights()
    blob = weights.resolve()
    blob.symlink_to(blob.rename(CACHE.resolve() / "shared"))
    weights.unlink()
    load()
    assert os.readlink(weights) == f"../../blobs/{blob.name}"


def test_a_download_that_does_not_match_its_checksum_is_discarded(served):
    served.send = lambda handler, contents: handler.wfile.write(contents[:-1] + bytes([contents[-1] ^ 1]))
    assert "does not match the Hub's checksum" in one_line(3)
    assert not whole_weights()
    assert not list(CACHE.rglob("*.incomplete"))


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_download_that_breaks_off_is_continued(served, takes_ranges):
    whole = served.send
    served.takes_ranges = takes_ranges
    served.send = lambda handler, contents: whole(handler, contents[: 9000 if len(served.downloads()) == 1 else None])
    assert first_loss() == first_loss("base")
    assert served.downloads()[1]["Range"] == "bytes=9000-"


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 75)])
def test_a_stopped_download_is_never_taken_for_whole(served, stop, code):
    whole, may_end = served.send, threading.Event()
    served.send = lambda handler, contents: (whole(handler, contents[:9000]), may_end.wait(60))
    process = start(
        "fit",
        "small.yaml",
        pretrained("gpt2", "org/tiny"),
        f"train_dataset={DATA}",
        "val_dataset=None",
        "train_batch_size=4",
    )
    wait_until(lambda: any(path.stat().st_size == 9000 for path in CACHE.glob(f"*/blobs/{'?' * 64}.incomplete")))
    process.send_signal(stop)
    finish(process, code)
    may_end.set()
    assert not whole_weights()
    assert "is not in the cache" in one_line(5, env={"HF_HUB_OFFLINE": "1"})

    [part] = CACHE.rglob("*.incomplete")
    part.write_bytes(b"x" * 9000)
    served.send = whole
    assert first_loss() == first_loss("base")


def test_a_download_that_was_stopped_after_its_last_byte_is_not_repeated(served):
    load()
    [weights] = whole_weights()
    blob = weights.resolve()
    blob.rename(f"{blob}.incomplete")
    weights.unlink()
    assert first_loss() == first_loss("base")
    assert len(served.downloads()) == 1


def test_two_ranks_share_one_download(served):
    fit_text(pretrained("gpt2", "org/tiny"), DATA, "-n", "2")
    assert len(served.downloads()) == 1


def test_an_index_cannot_name_a_file_outside_its_repository(served):
    Path("base/model.safetensors").rename("model.safetensors")
    Path("base/model.safetensors.index.json").write_text('{"weight_map": {"a": "../model.safetensors"}}')
    assert "lies outside it" in one_line(3, "base")
