"""The wheel's launcher and backend, with stand-ins for the program and the build. `tools/package wheel` has none."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

import pytest

from support import ROOT, TRAINCTL

# It tells how it was started.
PROGRAM = """#!/bin/sh
echo "$0"
echo "$$"
echo "${LD_LIBRARY_PATH-unset}"
sed -n 's/^SigIgn:\t//p' /proc/self/status
printf '%s\n' "$@"
echo "${GOMP_SPINCOUNT-unset}" >spins
exit 7
"""
NEWEST = re.search(r"^newest_torch=(.+)", (ROOT / "tools/env.sh").read_text(), re.M)[1]


def write(path, text="", mode=0o644):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    Path(path).chmod(mode)


def install_torch(folder, version):
    write(f"{folder}/torch/__init__.py", "raise RuntimeError('importing it takes seconds')")
    write(f"{folder}/torch/lib/libgomp.so.1")
    write(f"{folder}/torch/version.py", f"__all__ = ['__version__']\n__version__ = '{version}'\n")
    write(f"{folder}/torch-{version}.dist-info/METADATA", f"Name: torch\nVersion: {version}\n")


def install_pyarrow(folder, major):
    write(f"{folder}/pyarrow/__init__.py")
    write(f"{folder}/pyarrow/libparquet.so.{major}00")


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Starts the trainctl of a wheel that is installed in site/. Python also looks in other/."""
    shutil.copytree(ROOT / "packaging/wheel/trainctl", "site/trainctl")
    write("site/trainctl/built_for.json", json.dumps({"torch": "2.11.0", "libparquet": "libparquet.so.2500"}))
    for folder in ("bin", "bin-parquet"):
        write(f"site/trainctl/{folder}/trainctl", PROGRAM, 0o755)
    write("bin/trainctl", f"#!{sys.executable} -S\nfrom trainctl.launcher import main\nmain()\n", 0o755)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}/other:{tmp_path}/site")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)

    def start(*arguments, name="trainctl"):
        process = subprocess.Popen([name, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        out, process.errors = process.communicate()
        process.lines = out.splitlines()
        return process

    return start


@pytest.mark.parametrize("version", ["2.11.0", "2.11.0+cpu", "2.11.0+cu130"])
def test_the_launcher_becomes_the_program_and_leaves_nothing_of_pythons_behind(launch, version):
    install_torch("site", version)
    process = launch("fit", "a b", "")
    program, pid, library_path, ignored_signals, *arguments = process.lines
    assert program.endswith("site/trainctl/bin/trainctl")
    assert (int(pid), process.returncode, arguments) == (process.pid, 7, ["fit", "a b", ""])
    assert library_path == "unset"
    assert not any(int(ignored_signals, 16) >> (number - 1) & 1 for number in (signal.SIGPIPE, signal.SIGXFSZ))


@pytest.mark.parametrize(
    ("own", "spins"), [({}, "3000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "active"}, "unset")]
)
def test_waiting_threads_spin_briefly_unless_the_user_has_chosen(launch, monkeypatch, own, spins):
    install_torch("site", "2.11.0")
    for name in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    launch()
    assert Path("spins").read_text().strip() == spins


def test_packages_in_another_folder_come_before_the_users_libraries(launch, tmp_path, monkeypatch):
    install_torch("other", "2.11.0")
    install_pyarrow("other", 25)
    Path("other/nvidia/cu13/lib").mkdir(parents=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/mine")
    folders = [f"{tmp_path}/other/{folder}" for folder in ("torch/lib", "nvidia/cu13/lib", "pyarrow")]
    assert launch().lines[2].split(":") == [*folders, "/mine"]


@pytest.mark.parametrize(
    ("installed", "cause"),
    [
        ({}, "has no PyTorch"),
        ({"site": "2.11.1+cpu"}, "is PyTorch 2.11.1, but this trainctl is built for 2.11.0"),
        ({"other": "2.11.0a0+git1234"}, "is PyTorch 2.11.0a0, but"),
        ({"site": "2.12.0", "other": "2.11.0"}, "is PyTorch 2.12.0, but"),  # The RPATH would load this one.
    ],
)
def test_a_missing_or_other_pytorch_gets_one_line(launch, installed, cause):
    for folder, version in installed.items():
        install_torch(folder, version)
    process = launch("--version")
    [line] = process.errors.splitlines()
    assert (process.returncode, process.lines) == (5, [])
    assert cause in line
    assert "install torch==2.11.0" in line


def test_condas_build_of_the_same_release_is_refused(launch):
    install_torch("site", "2.11.0")
    Path("site/torch/lib/libgomp.so.1").unlink()
    process = launch("--version")
    assert process.returncode == 5
    assert "is not from PyTorch's own wheel" in process.errors


@pytest.mark.parametrize(("major", "folder"), [(25, "bin-parquet"), (26, "bin")])
def test_only_the_pyarrow_that_it_is_built_for_gives_the_program_with_parquet(launch, major, folder):
    install_torch("site", "2.11.0")
    install_pyarrow("site", major)
    program, _, library_path, *_ = launch().lines
    assert (Path(program).parent.name, library_path) == (folder, "unset")


@pytest.mark.parametrize("name", ["trainctl", "bin/trainctl"])
def test_printed_commands_start_with_what_was_typed(launch, name):
    install_torch("site", "2.11.0")
    Path("site/trainctl/bin/trainctl").unlink()
    Path("site/trainctl/bin/trainctl").symlink_to(TRAINCTL)
    lines = launch("sweep", "small.yaml", "--grid", "lr=0.1,0.2", "--print-commands", name=name).lines
    assert [line.split()[:2] for line in lines] == [[name, "fit"]] * 2


@pytest.fixture
def backend():
    """Calls a hook as pip does, from a new environment in env/. Its build only names a file after the PyTorch."""
    shutil.copytree(ROOT / "packaging/wheel", "source/packaging/wheel")
    shutil.copy(ROOT / "meson.build", "source")
    build = 'build_wheel() { touch "$2/$1.whl" && echo "$2/$1.whl"; }\n'
    write("source/tools/env.sh", (ROOT / "tools/env.sh").read_text() + build)
    venv.create("env", symlinks=True)
    # In this way pip hides the environment's packages.
    write(
        "isolation/sitecustomize.py",
        "import sys\nsys.path[:] = [one for one in sys.path if 'site-packages' not in one]",
    )
    os.mkdir("out")

    def call(hook, settings=None):
        code = f"import backend; print(backend.{hook}('out', {settings!r}))"
        environment = os.environ | {"PYTHONPATH": "isolation:source/packaging/wheel", "PYTHONNOUSERSITE": "1"}
        return subprocess.run(["env/bin/python", "-c", code], env=environment, capture_output=True, text=True)

    return call


@pytest.mark.parametrize(
    ("installed", "settings", "expected"),
    [
        (None, None, NEWEST),
        ("2.11.0", None, "2.11.0"),
        ("2.12.1+cpu", {}, "2.12.1"),
        ("2.9.1", None, NEWEST),
        ("2.14.0.dev20260601+cu130", None, NEWEST),
        ("2.12.1", {"torch": "2.13.0"}, "2.13.0"),
    ],
)
def test_a_source_is_built_for_the_pytorch_that_is_asked_for_or_installed(backend, installed, settings, expected):
    if installed:
        install_torch(next(Path("env").glob("lib/*/site-packages")), installed)
    assert backend("build_wheel", settings).stdout == f"{expected}.whl\n"
    assert os.listdir("out") == [f"{expected}.whl"]


def test_a_misspelt_config_setting_is_refused(backend):
    done = backend("build_wheel", {"pytorch": "2.11.0"})
    assert done.returncode != 0
    assert done.stderr.startswith("pytorch: unknown config setting")


def test_a_source_distribution_has_the_commit_and_its_metadata(backend):
    git = ["git", "-C", "source", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    name = backend("build_sdist").stdout.strip()
    folder = name.removesuffix(".tar.gz")
    with tarfile.open(f"out/{name}") as archive:
        assert f"{folder}/packaging/wheel/backend.py" in archive.getnames()
        assert (
            f"Version: {folder.removeprefix('trainctl-')}\n"
            in archive.extractfile(f"{folder}/PKG-INFO").read().decode()
        )


@pytest.mark.parametrize("version", ["2.9.1", "2.11", "latest"])
def test_a_pytorch_that_cannot_be_built_for_is_refused_before_any_download(version):
    done = subprocess.run([ROOT / "tools/gpu_check", "pack", version], capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode == 5
    assert line.startswith(f"{version}: trainctl cannot be built for this PyTorch")
    assert not Path("cache").exists()
