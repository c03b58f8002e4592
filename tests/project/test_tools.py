"""The set-up script, with a stand-in installer served on loopback."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import ROOT

INSTALLER = b'#!/bin/sh\necho "$@" >> "$CALLS"\necho chatter\nsleep 0.2\nmkdir -p "$5"\n[ ! -e "$FAIL" ]\n'


@pytest.fixture
def set_up(serve, tmp_path):
    """Starts `environment` on a machine that has no installer on its PATH."""
    os.mkdir("bin")
    for tool in "bash sh curl flock sed cut sha256sum basename dirname mkdir rm mv chmod touch uname sleep".split():  # noqa: SIM905
        os.symlink(subprocess.check_output(["which", tool], text=True).strip(), f"bin/{tool}")
    version = re.search(r"micromamba_version=(\S+)", (ROOT / "tools/env.sh").read_text())[1]
    release = Path("releases", version)
    release.mkdir(parents=True)
    (release / "micromamba-linux-64").write_bytes(INSTALLER)
    (release / "micromamba-linux-64.sha256").write_text(hashlib.sha256(INSTALLER).hexdigest())
    env = {
        "PATH": str(tmp_path / "bin"),
        "HOME": str(tmp_path / "home"),
        "MICROMAMBA_RELEASES": serve("releases"),
        "CALLS": "calls",
        "FAIL": "fail",
    }
    command = ["bash", "-euc", 'source "$0/tools/env.sh"; environment "$0/tools/environments/build.yml"', ROOT]
    return lambda **more: subprocess.Popen(command, env=env | more, stdout=subprocess.PIPE, text=True)


def test_calls_at_the_same_time_install_once_and_print_only_the_folder(set_up):
    [output] = {call.communicate()[0] for call in [set_up() for _ in range(5)]}
    assert re.fullmatch(r".*/home/\.cache/trainctl/envs/environment-build-\w+\n", output)
    [call] = Path("calls").read_text().splitlines()
    assert "--channel conda-forge libtorch=" in call


def test_a_failed_install_is_done_again(set_up):
    Path("fail").touch()
    assert set_up().wait() == 5
    Path("fail").unlink()
    assert set_up().wait() == 0
    assert len(Path("calls").read_text().splitlines()) == 2


def test_an_installer_that_fails_its_checksum_is_not_run(set_up):
    next(Path("releases").glob("*/micromamba-linux-64")).write_bytes(INSTALLER + b"# changed")
    assert set_up().wait() == 5
    assert not Path("calls").exists()


def test_a_cache_with_a_space_in_its_path_is_refused(set_up, tmp_path, capfd):
    assert set_up(XDG_CACHE_HOME=str(tmp_path / "my cache")).wait() == 5
    assert "set XDG_CACHE_HOME to a folder without one" in capfd.readouterr().err
    assert not Path("calls").exists()


def test_a_later_file_replaces_a_package_or_drops_it():
    Path("first.yml").write_text("dependencies:\n  - a=1\n  - b=1\n  - c=1\n")
    Path("second.yml").write_text("dependencies:\n  - d\n  - c=none\n  - a=2=x*  # Why.\n")
    command = ["bash", "-euc", 'source "$0/tools/env.sh"; packages_in first.yml second.yml', ROOT]
    assert subprocess.check_output(command, text=True).split() == ["a=2=x*", "b=1", "d"]
