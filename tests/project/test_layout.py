"""The rules of docs/architecture.md."""

import re
from fnmatch import fnmatch

import pytest

from support import ROOT
from tidy import with_headers

SOURCE = ROOT / "src"
TESTS = ROOT / "tests"
ROWS = [
    ["base"],
    ["config"],
    ["io"],
    ["remote"],
    ["text"],
    ["core"],
    ["kernels"],
    ["distributed"],
    ["nn", "metrics"],
    ["data"],
    ["models"],
    ["objectives", "optim", "checkpoint"],
    ["algorithms", "callbacks", "loggers", "parallel", "profiler"],
    ["recipe"],
    ["train"],
    ["inference", "export", "draft"],
    ["sweep"],
    ["report"],
    ["cli"],
]
ROW_OF = {folder: index for index, row in enumerate(ROWS) for folder in row}
WITHOUT_LIBTORCH = ("base", "config", "io", "remote", "text", "sweep", "report", "cli")
FILES = sorted(path for path in SOURCE.rglob("*") if path.suffix in (".h", ".cpp"))


def sees_libtorch(path):
    return any(re.search(r"#include <(ATen|c10|torch)/", file.read_text()) for file in with_headers(path))


@pytest.mark.parametrize("folder", sorted(path.name for path in SOURCE.iterdir() if path.is_dir()))
def test_a_folder_includes_only_rows_above_it(folder):
    for path in (SOURCE / folder).rglob("*.*"):
        for other in re.findall(r'#include "(\w+)/', path.read_text()):
            assert other == folder or ROW_OF[other] < ROW_OF[folder], f"{path} includes {other}"


def test_each_folder_lists_its_own_sources():
    for path in FILES:
        if path.suffix == ".cpp":
            assert f"'{path.name}'" in path.with_name("meson.build").read_text(), path


def test_libtorch_stays_out_of_the_outer_rows_and_of_every_hparams_header():
    assert sees_libtorch(SOURCE / "nn/graph.h")
    for path in FILES:
        declares_keys = path.suffix == ".h" and "describe(Fields&" in path.read_text()
        if declares_keys or path.relative_to(SOURCE).parts[0] in WITHOUT_LIBTORCH:
            assert not sees_libtorch(path), path


def test_each_folder_of_tests_is_named_after_a_folder_of_the_source():
    others = ("support", "golden", "fuzz", "gpu", "gpu_host", "project", "simulated_*")
    for name in {path.relative_to(TESTS).parts[0] for path in TESTS.glob("*/**/*") if path.suffix in (".py", ".cpp")}:
        assert (SOURCE / name).is_dir() or any(fnmatch(name, pattern) for pattern in others), name


def test_no_file_imports_a_test_file():
    for path in TESTS.rglob("*.py"):
        found = re.search(r"^\s*(from|import) test_\w+", path.read_text(), re.MULTILINE)
        assert not found, f"{path}: {found[0]}; move what they share to tests/support"
