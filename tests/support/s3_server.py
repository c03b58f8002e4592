"""MinIO on loopback."""

import os
import secrets
import socket
import ssl
import subprocess

import pytest

from ranks import free_port
from support import wait_until

KEY, SECRET = "test-" + secrets.token_hex(4), secrets.token_hex(16)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def self_signed(certificate, key):
    """Writes the two files, for loopback, and gives a server's context with them."""
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


def start_minio(folder, port):
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = [
        "minio",
        "server",
        folder / "data",
        "--address",
        f"127.0.0.1:{port}",
        "--certs-dir",
        folder / "certs",
        "--quiet",
    ]
    server = subprocess.Popen(
        command,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), **settings},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    wait_until(lambda: is_listening(port))
    return server


@pytest.fixture(scope="module")
def minio_port(tmp_path_factory):
    port = free_port()
    server = start_minio(tmp_path_factory.mktemp("minio"), port)
    yield port
    server.kill()
    server.wait()


class Bucket:
    def __init__(self, port, scheme="http", **options):
        import boto3  # Here, because conftest.py must load on a GPU host that lacks it.

        self.port, self.scheme, self.name = port, scheme, "runs-" + secrets.token_hex(4)
        address = f"{scheme}://127.0.0.1:{port}"
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=address, aws_access_key_id=KEY, aws_secret_access_key=SECRET, **options
        )
        self.client.create_bucket(Bucket=self.name)

    def section(self, provider="s3", port=None):
        place = f"host: '{self.scheme}://127.0.0.1', port: {port or self.port}, container: {self.name}"
        return f"{{provider: {provider}, {place}, key_environ: STORE_KEY, secret_environ: STORE_SECRET}}"

    def logger(self, more="", **options):
        return f"loggers={{object_store: {{object_store_hparams: {self.section(**options)}, {more}}}}}"

    def names(self):
        return sorted(item["Key"] for item in self.client.list_objects_v2(Bucket=self.name).get("Contents", []))

    def read(self, name):
        return self.client.get_object(Bucket=self.name, Key=name)["Body"].read()


@pytest.fixture
def bucket(minio_port):
    return Bucket(minio_port)
