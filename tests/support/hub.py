"""A Hugging Face Hub on loopback. `huggingface_hub` itself is one of its clients in the tests."""

import hashlib
import http.server
import re
from pathlib import Path
from urllib.parse import unquote

import pytest


class Hub:
    def __init__(self, serve):
        self.commits = {}  # By repository and revision.
        self.files = {}  # By commit and name.
        self.requests = []  # The host, the path, and the headers.
        self.tokens = {}  # For private repositories.
        self.moved = {}
        self.failing = set()
        self.amend = lambda status, headers, contents: (status, headers, contents)  # The Hub's answers.
        self.amend_stored = self.amend
        self.send = lambda handler, contents: handler.wfile.write(contents)
        self.takes_ranges = True
        self.address, self.storage = (serve(".", self.handler(host)) for host in ("hub", "storage"))

    def publish(self, name, folder, revision="main"):
        files = {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.commits.setdefault(name, {}).update({revision: commit, commit: commit})
        self.files[commit] = files
        return commit

    def downloads(self):
        return [headers for host, _, headers in self.requests if host == "storage"]

    def handler(self, host):
        hub = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def __init__(self, *arguments, directory):
                super().__init__(*arguments)

            def log_message(self, *_):
                pass

            def do_GET(self):
                hub.requests.append((host, self.path, self.headers))
                answer = (hub.describe if host == "hub" else hub.store)(self.path, self.headers)
                status, headers, contents = (hub.amend if host == "hub" else hub.amend_stored)(*answer)
                self.send_response(status)
                for name, value in ({"Content-Length": len(contents)} | headers).items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command == "GET":
                    hub.send(self, contents) if host == "storage" else self.wfile.write(contents)

            def do_HEAD(self):
                self.do_GET()

        return Handler

    def describe(self, path, asked):
        name, revision, file = map(unquote, re.fullmatch(r"/(.+)/resolve/([^/]+)/(.+)", path).groups())
        if file in self.failing:
            return 503, {"Retry-After": 0}, b""
        if name in self.moved:
            return 307, {"Location": path.replace(name, self.moved[name])}, b""
        if name not in self.commits or (
            name in self.tokens and asked["Authorization"] != f"Bearer {self.tokens[name]}"
        ):
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if revision not in self.commits[name]:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        headers = {"X-Repo-Commit": self.commits[name][revision]}
        contents = self.files[headers["X-Repo-Commit"]].get(file)
        if contents is None:
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        if file.endswith(".json"):
            return (
                200,
                headers | {"ETag": f'"{hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()}"'},
                contents,
            )
        headers |= {"X-Linked-Etag": f'"{hashlib.sha256(contents).hexdigest()}"', "X-Linked-Size": len(contents)}
        return 302, headers | {"Location": f"{self.storage}/{headers['X-Repo-Commit']}/{file}"}, b""

    def store(self, path, asked):
        _, commit, file = path.split("/", 2)
        contents = self.files[commit][file]
        if not asked["Range"] or not self.takes_ranges:
            return 200, {}, contents
        start = int(re.search(r"\d+", asked["Range"])[0])
        return 206, {"Content-Range": f"bytes {start}-{len(contents) - 1}/{len(contents)}"}, contents[start:]


@pytest.fixture
def hub(serve, monkeypatch):
    made = Hub(serve)
    monkeypatch.setenv("HF_ENDPOINT", made.address)
    monkeypatch.delenv("HF_HUB_OFFLINE")
    return made
