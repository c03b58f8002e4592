"""Lay out the files of a wheel, from a build against PyTorch's wheel. `wheel pack` makes the folder into one."""

import argparse
import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

from bundle_libraries import bundle, needed_names, patchelf

ROOT = Path(__file__).resolve().parents[2]
GLIBC = (2, 28)
TAG = f"py3-none-manylinux_{GLIBC[0]}_{GLIBC[1]}_x86_64"
# PyTorch's wheel and pyarrow's bring these. A second OpenMP runtime would start a second pool of threads.
FROM_OTHER_WHEELS = ["libgomp", "libarrow", "libparquet"]
# From a program's folder. NVRTC opens its second library by name, and has no search path of its own.
OTHER_WHEELS = ["../../torch/lib", "../../nvidia/cu13/lib", "../../pyarrow"]


def binutil(environment: Path, name: str) -> Path:
    return environment / f"bin/x86_64-conda-linux-gnu-{name}"


def strip(binaries: list[Path], environment: Path) -> None:
    subprocess.run([binutil(environment, "strip"), "--strip-unneeded", *binaries], check=True)


def install(build: Path, package: Path, environment: Path, has_parquet: bool) -> list[Path]:
    """Gives the programs. They lie equally deep, since each finds the recipes from its own place."""
    meson = environment / "bin/meson"
    subprocess.run([meson, "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", package], check=True)
    programs = [package / "bin/trainctl"]
    if has_parquet:
        (package / "bin").rename(package / "bin-parquet")
        (package / "bin").mkdir()
        programs.append(package / "bin-parquet/trainctl")
    shutil.copy(build / "packaging/trainctl_without_parquet", programs[0])
    for module in [*ROOT.glob("packaging/wheel/trainctl/*.py"), ROOT / "python/export_model.py"]:
        shutil.copy(module, package)
    return programs


def check_platform(binaries: list[Path], environment: Path) -> None:
    for binary in binaries:
        if binary.is_symlink():
            raise SystemExit(
                f"{binary.name}: is a second name of a library, and a wheel cannot hold a link; link to one"
            )
        headers = subprocess.check_output([binutil(environment, "objdump"), "--private-headers", binary], text=True)
        references = headers.partition("Version References:")[2]
        for major, minor in re.findall(r"\bGLIBC_(\d+)\.(\d+)", references):
            if (int(major), int(minor)) > GLIBC:
                raise SystemExit(f"{binary.name}: needs glibc {major}.{minor}, so it is not {TAG}; pin an older build")


def write_metadata(tree: Path, version: str, built_for: dict[str, str]) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    fields = [
        "Metadata-Version: 2.4",
        f"Name: {project['name']}",
        f"Version: {version}",
        f"Summary: {project['description']}",
        f"License-Expression: {project['license']}",
        f"Requires-Python: {project['requires-python']}",
        f"Requires-Dist: torch=={built_for['torch']}",
        "Requires-Dist: numpy",  # Without it, importing torch for the export script warns.
    ]
    if "libparquet" in built_for:
        arrow = int(built_for["libparquet"].rpartition(".")[2]) // 100  # libparquet.so.2500 is of Arrow 25.0.
        fields += ["Provides-Extra: parquet", f'Requires-Dist: pyarrow=={arrow}.0.*; extra == "parquet"']
    scripts = [f"{name} = {function}" for name, function in project["scripts"].items()]

    folder = tree / f"trainctl-{version}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("\n".join(fields) + "\n")
    (folder / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: trainctl\nRoot-Is-Purelib: false\nTag: {TAG}\n")
    (folder / "entry_points.txt").write_text("\n".join(["[console_scripts]", *scripts]) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path)
    parser.add_argument("build", type=Path)
    parser.add_argument("torch", help="the release of PyTorch that it is built against")
    parser.add_argument("tree", type=Path)
    parser.add_argument("--without-parquet", action="store_true")
    options = parser.parse_args()
    environment, tree = options.environment.resolve(), options.tree.resolve()
    package = tree / "trainctl"

    programs = install(options.build, package, environment, has_parquet=not options.without_parquet)
    modules = list(package.glob("lib/trainctl/*"))
    strip([*programs, *modules], environment)
    bundle(package, programs, environment, left_out=FROM_OTHER_WHEELS, more_folders=OTHER_WHEELS)
    # Of the libraries, only GCC's come with debugging information.
    strip([package / "lib/trainctl" / name for name in ("libstdc++.so.6", "libgcc_s.so.1")], environment)
    for module in modules:
        patchelf(environment, "--force-rpath", "--set-rpath", "$ORIGIN", module)
    check_platform([*programs, *package.glob("lib/trainctl/*")], environment)

    built_for = {"torch": options.torch}
    for name in needed_names(programs[-1], environment):
        if name.startswith("libparquet."):
            built_for["libparquet"] = name
    (package / "built_for.json").write_text(json.dumps(built_for) + "\n")

    # The label gives the wheels for two releases of PyTorch two names.
    release = json.loads((options.build / "meson-info/intro-projectinfo.json").read_text())["version"]
    version = f"{release}+torch{options.torch}"
    write_metadata(tree, version, built_for)
    # These go under the environment's own prefix, where man and the shells look.
    shared = tree / f"trainctl-{version}.data/data/share"
    shared.mkdir(parents=True)
    for name in ("man", "bash-completion", "zsh"):
        (package / "share" / name).rename(shared / name)


if __name__ == "__main__":
    main()
