"""The PEP 517 backend, through which pip and uv install trainctl from its source. tools/env.sh does the building."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:\+.*)?")


def outside_isolation() -> dict[str, str]:
    """pip hides the target environment's packages from a build with these variables."""
    return {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")}


def shell(script: str, *arguments: str) -> str:
    """Runs a line of bash that uses tools/env.sh, and gives what it prints. Its errors explain themselves."""
    command = ["bash", "-euo", "pipefail", "-c", f'source "$0/tools/env.sh"; {script}', str(ROOT), *arguments]
    done = subprocess.run(command, env=outside_isolation(), stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(done.returncode)
    return done.stdout.strip()


def installed_torch() -> str:
    """Its version, or nothing. pip builds with the target environment's interpreter; uv does not."""
    command = [sys.executable, "-c", "import importlib.metadata as packages; print(packages.version('torch'))"]
    return subprocess.run(command, env=outside_isolation(), capture_output=True, text=True).stdout.strip()


def numbers_of(version: str) -> tuple[int, ...]:
    """None for a nightly or a private build, of which there is no wheel to build against."""
    found = RELEASE.fullmatch(version)
    return tuple(map(int, found.groups())) if found else ()


def torch_to_build_for(settings: Mapping[str, object]) -> str:
    if unknown := sorted(settings.keys() - {"torch"}):
        sys.exit(f"{unknown[0]}: unknown config setting; the only one is torch, as in torch=2.11.0")
    if "torch" in settings:
        return str(settings["torch"])
    oldest, newest = shell('echo "$oldest_torch $newest_torch"').split()
    installed = installed_torch()
    return installed.partition("+")[0] if numbers_of(installed) >= numbers_of(oldest) else newest


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, object] | None = None, metadata_directory: str | None = None
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        wheel = Path(shell('build_wheel "$@"', torch_to_build_for(config_settings or {}), scratch))
        shutil.move(wheel, Path(wheel_directory, wheel.name))
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: Mapping[str, object] | None = None) -> str:
    """Of the newest commit."""
    version = shell("project_version")
    name = f"trainctl-{version}"
    metadata = f"Metadata-Version: 2.1\nName: trainctl\nVersion: {version}\n"
    output = Path(sdist_directory, f"{name}.tar.gz").resolve()
    contents = [f"--prefix={name}/", f"--add-virtual-file={name}/PKG-INFO:{metadata}", "HEAD"]
    subprocess.run(["git", "-C", ROOT, "archive", "--output", output, *contents], check=True)
    return output.name
