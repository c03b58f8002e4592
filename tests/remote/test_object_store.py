"""Uploads and downloads, against a real MinIO server on loopback."""

import http.client
import os
import shutil
import socket
import threading
from pathlib import Path

import pytest
from conftest import QuietHandler

from ranks import free_port
from s3_server import KEY, SECRET, Bucket, self_signed, start_minio
from support import assert_same_run, finish, fit, start, tensors, trainctl, wait_until

LARGE = ["hidden=[2048, 2048]", "max_duration=1ba"]  # A checkpoint of 52 MB, in four parts.


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    monkeypatch.setenv("STORE_KEY", KEY)
    monkeypatch.setenv("STORE_SECRET", SECRET)


class FlakyLink:
    """Relays to the server, and goes down once `budget` bytes have been sent up."""

    def __init__(self, target_port, budget):
        self.target_port, self.budget = target_port, budget
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.cuts = 0
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            client, _ = self.listener.accept()
            server = socket.create_connection(("127.0.0.1", self.target_port))
            threading.Thread(target=self.relay, args=(client, server, 1), daemon=True).start()
            threading.Thread(target=self.relay, args=(server, client, 0), daemon=True).start()

    def relay(self, source, target, cost):
        with source, target:
            try:
                while (data := source.recv(65536)) and self.budget > 0:
                    self.budget -= cost * len(data)
                    target.sendall(data)
                self.cuts += self.budget <= 0
                target.shutdown(socket.SHUT_RDWR)
            except OSError:
                pass


@pytest.mark.parametrize("provider", ["s3", "google_storage"])
def test_checkpoints_are_uploaded_and_the_link_points_at_the_last(bucket, provider):
    ran = fit(bucket.logger("object_name: 'team/{artifact_name}'", provider=provider), "python_log_level=debug")
    assert [name for name in bucket.names() if "-ba" in name] == [
        f"team/a/checkpoints/ep{i}-ba{i}0-rank0" for i in (1, 2, 3)
    ]
    target = bucket.read("team/a/checkpoints/latest-rank0.symlink").decode()
    assert bucket.read(target) == Path(ran.result["checkpoint"]).read_bytes()
    everything = (
        ran.out + ran.err + "".join(path.read_text("latin1") for path in Path("a").rglob("*") if path.is_file())
    )
    assert KEY not in everything
    assert SECRET not in everything


@pytest.mark.parametrize("provider", ["s3", "local"])
def test_a_run_resumes_on_an_empty_disk(bucket, provider):
    section = bucket.section() if provider == "s3" else "{provider: local, container: store}"
    options = [
        f"loggers={{object_store: {{object_name: 'x/{{artifact_name}}', object_store_hparams: {section}}}}}",
        "save_best_metric=Accuracy",
    ]
    fit("run_name=b")
    fit(*options, "max_duration=2ep")
    shutil.rmtree("a")
    assert "the object store holds this run already" in fit(*options, code=2).err
    assert "fetched a/checkpoints/ep2-ba20-rank0" in fit(*options, "--resume").err
    assert_same_run("a", "b")
    shutil.rmtree("a")
    ran = fit(*options, "--resume")
    assert "already finished" in ran.err
    assert Path(ran.result["best_checkpoint"]).is_file()
    assert_same_run("a", "b")


def test_a_newer_checkpoint_in_the_store_beats_an_older_one_on_disk(bucket):
    fit(bucket.logger(), "max_duration=1ep")
    shutil.copytree("a", "stale/a", symlinks=True)
    fit(bucket.logger(), "--resume", "max_duration=2ep")
    assert "at batch 20" in fit(bucket.logger(), "--resume", "output_dir=stale").err


def test_a_corrupt_upload_falls_back_to_the_one_before_and_then_to_nothing(bucket):
    fit("run_name=b")
    fit(bucket.logger("num_concurrent_uploads: 1"), "max_duration=2ep")
    shutil.rmtree("a")
    bucket.client.put_object(Bucket=bucket.name, Key="a/checkpoints/ep2-ba20-rank0", Body=b"damaged")
    assert "passing over a/checkpoints/ep2-ba20-rank0" in fit(bucket.logger(), "--resume").err
    assert_same_run("a", "b")

    shutil.rmtree("a")
    for name in bucket.names():
        if "-ba" in name:
            bucket.client.put_object(Bucket=bucket.name, Key=name, Body=b"damaged")
    fit(bucket.logger(), "--resume", code=3)


def test_load_path_follows_a_link_in_a_store(bucket):
    fit(bucket.logger(), "max_duration=2ep", "save_num_checkpoints_to_keep=0")
    load = [f"load_object_store={bucket.section()}", "load_chunk_size=5000", "load_progress_bar=false"]
    fit("run_name=b", *load, "load_path=a/checkpoints/latest-rank{rank}")
    fit("run_name=c")
    assert tensors("b/checkpoints/latest-rank0") == tensors("c/checkpoints/latest-rank0")
    assert "absent: no such object" in fit("run_name=d", *load, "load_path=absent", code=3).err


def test_a_signal_ends_the_wait_for_a_store_to_load_from(bucket):
    link = FlakyLink(bucket.port, budget=0)
    run = start("fit", "small.yaml", f"load_object_store={bucket.section(port=link.port)}", "load_path=x")
    wait_until(lambda: link.cuts >= 1)
    run.terminate()
    assert "stopped by SIGTERM" in finish(run, 75).err


def test_wrong_credentials_fail_before_the_first_step(bucket):
    assert "check the credentials" in fit(bucket.logger(), env={"STORE_SECRET": "wrong-secret"}, code=5).err
    assert (
        "secret_environ: the variable that it names is not set"
        in fit(bucket.logger(), env={"STORE_SECRET": ""}, code=2).err
    )
    assert not Path("a").exists()


def test_an_upload_outlasts_an_outage_and_the_link_waits_for_it(bucket):
    link = FlakyLink(bucket.port, budget=20_000_000)
    run = start("fit", "small.yaml", *LARGE, bucket.logger(port=link.port))
    wait_until(lambda: link.cuts >= 2)
    assert not any("checkpoints" in name for name in bucket.names())
    link.budget = float("inf")
    ran = finish(run, 0)
    assert "trying again" in ran.err
    target = bucket.read("a/checkpoints/latest-rank0.symlink").decode()
    assert bucket.read(target) == Path(ran.result["checkpoint"]).read_bytes()
    assert bucket.client.head_object(Bucket=bucket.name, Key=target)["ETag"].endswith('-4"')


def test_a_store_that_stays_down_fails_the_run_and_a_resume_uploads_what_it_missed(bucket):
    link = FlakyLink(bucket.port, budget=20_000_000)
    logger = bucket.logger("max_retries: 1", port=link.port)
    checkpoint = fit(*LARGE, logger, code=5).result["checkpoint"]
    assert not any("checkpoints" in name for name in bucket.names())
    assert unfinished_uploads(bucket)
    link.budget = float("inf")
    fit(*LARGE, logger, "--resume")
    assert not unfinished_uploads(bucket)
    assert bucket.read(bucket.read("a/checkpoints/latest-rank0.symlink").decode()) == Path(checkpoint).read_bytes()


def relay(bucket, serve, interfere):
    """The port of a relay to the server. `interfere` sees each request and its answer, and may give another status."""

    class Relay(QuietHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            server = http.client.HTTPConnection("127.0.0.1", bucket.port)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.request(self.command, self.path, body, self.headers)
            answer = server.getresponse()
            contents = answer.read()
            if status := interfere(self, contents):
                return self.send_error(status)
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(contents)

        do_POST = do_HEAD = do_GET = do_DELETE = do_PUT

    return serve(".", Relay).rpartition(":")[2]


def unfinished_uploads(bucket):
    return bucket.client.list_multipart_uploads(Bucket=bucket.name).get("Uploads", [])


def test_an_upload_in_parts_counts_though_the_last_answer_is_lost(bucket, serve):
    lost = []

    def lose(_, contents):
        if b"CompleteMultipartUploadResult" in contents and not lost:
            lost.append(contents)
            return 504

    checkpoint = fit(*LARGE, bucket.logger(port=relay(bucket, serve, lose))).result["checkpoint"]
    assert lost
    assert bucket.read(bucket.read("a/checkpoints/latest-rank0.symlink").decode()) == Path(checkpoint).read_bytes()


def test_the_parts_of_a_large_object_travel_together_both_ways(bucket, serve):
    all_four, passed = threading.Barrier(4, timeout=60), []

    def hold_until_all_are_there(request, _):
        is_part = "-ba1-" in request.path.split("?")[0] and (request.command == "GET" or "partNumber" in request.path)
        if is_part and passed.count(request.command) < 4:
            all_four.wait()
            passed.append(request.command)
            return 503 if "partNumber=2" in request.path or "bytes=0-" in request.headers.get("Range", "") else None

    logger = bucket.logger(port=relay(bucket, serve, hold_until_all_are_there))
    checkpoint = Path(fit(*LARGE, logger).result["checkpoint"])
    saved = checkpoint.read_bytes()
    shutil.rmtree("a")
    fit(*LARGE, logger, "--resume")
    assert passed == ["PUT"] * 4 + ["GET"] * 4
    assert checkpoint.read_bytes() == saved


def test_a_failed_upload_leaves_no_parts(bucket, serve):
    port = relay(bucket, serve, lambda request, _: 403 if "partNumber=1" in request.path else None)
    assert "the store answered 403" in fit(*LARGE, bucket.logger(port=port), code=5).err
    assert not unfinished_uploads(bucket)


def test_the_endpoint_variable_stands_in_for_host(bucket):
    section = f"{{provider: s3, container: {bucket.name}, key_environ: STORE_KEY, secret_environ: STORE_SECRET}}"
    # The dead proxy keeps a request for any other host on loopback.
    nowhere = f"http://127.0.0.1:{free_port()}"
    variables = {"http_proxy": nowhere, "https_proxy": nowhere, "no_proxy": "localhost"}
    variables["AWS_ENDPOINT_URL"] = f"http://localhost:{bucket.port}"
    fit(f"loggers={{object_store: {{max_retries: 0, object_store_hparams: {section}}}}}", env=variables)
    assert "a/checkpoints/ep3-ba30-rank0" in bucket.names()


@pytest.mark.parametrize(
    ("status", "region", "remedy"),
    [(301, "eu-west-1", 'is in "eu-west-1", not us-east-1; set AWS_REGION'), (403, "us-east-1", "list the bucket")],
)
def test_a_wrong_region_or_a_missing_right_is_named(serve, status, region, remedy):
    class Refusing(QuietHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("x-amz-bucket-region", region)
            self.end_headers()

    store = f"{{provider: s3, container: runs, host: '{serve('.', Refusing)}'}}"
    assert remedy in fit(f"load_object_store={store}", "load_path=absent", code=5).err


def test_tls_is_verified(tmp_path, serve):
    os.mkdir("certs")
    certificate = str(tmp_path / "certs/public.crt")
    context = self_signed(certificate, "certs/private.key")
    trusting = {"SSL_CERT_FILE": certificate}
    server = start_minio(tmp_path, port := free_port())
    try:
        logger = Bucket(port, "https", verify=certificate).logger()
        assert "certificate is not trusted" in fit(logger, code=5).err
        fit(logger, env=trusting)
    finally:
        server.kill()
        server.wait()

    address = serve("a", tls=context) + "/checkpoints/latest-rank0"
    assert "certificate is not trusted" in trainctl("inspect", address, code=5).err
    assert "all checksums match" in trainctl("inspect", address, env=trusting).out
