"""Make an installed tree carry the libraries that it takes from a conda environment, with their licences.

bundle_libraries.py TREE ENVIRONMENT
"""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

# MKL loads one of these for the processor that it finds.
LOADED_LATER = re.compile(r"libmkl_(vml_)?(def|mc3|avx2|avx512|avx10|cmpt)\.so\.\d+")
# Their code is in the program itself, or for the certificates in share/.
NOT_LIBRARIES = ["ca-certificates", "cli11", "fast_float", "nlohmann_json"]
# In place of the environment's folder, where libraries would look for settings that only root should write.
NEUTRAL_PREFIX = b"/opt/trainctl"


@dataclass
class Package:
    name: str
    version: str
    licence: str
    files: list[str]
    licence_texts: Path


def packages_of(environment: Path) -> list[Package]:
    records = [json.loads(path.read_text()) for path in sorted(environment.glob("conda-meta/*.json"))]
    return [
        Package(
            record["name"],
            record["version"],
            record.get("license", ""),
            record["files"],
            Path(record["extracted_package_dir"], "info/licenses"),
        )
        for record in records
    ]


def patchelf(environment: Path, *arguments: str | Path) -> str:
    return subprocess.check_output([environment / "bin/patchelf", *arguments], text=True)


def needed_names(binary: Path, environment: Path) -> list[str]:
    return patchelf(environment, "--print-needed", binary).split()


def needed_libraries(programs: Sequence[Path], environment: Path, left_out: Collection[str]) -> set[Path]:
    """Under the names that they are asked for by. Those of the C library are not in the environment."""
    found = {path for path in (environment / "lib").iterdir() if LOADED_LATER.fullmatch(path.name)}
    waiting = [*programs, *found]
    while waiting:
        names = [name for name in needed_names(waiting.pop(), environment) if name.split(".")[0] not in left_out]
        new = {path for name in names if (path := environment / "lib" / name).exists()} - found
        found |= new
        waiting += new
    return found


def without_prefix(binary: bytes, prefix: Path) -> bytes:
    """Each string keeps its place and is padded with zeros."""
    old = bytes(prefix)
    return re.sub(
        re.escape(old) + rb"[^\0]*",
        lambda text: text[0].replace(old, NEUTRAL_PREFIX).ljust(len(text[0]), b"\0"),
        binary,
    )


def copy_libraries(libraries: set[Path], folder: Path, environment: Path) -> None:
    """Two names of one library stay one file, or it would be loaded twice."""
    folder.mkdir(parents=True, exist_ok=True)
    copies: dict[Path, str] = {}
    for library in sorted(libraries):
        first_name = copies.setdefault(library.resolve(), library.name)
        if first_name == library.name:
            (folder / library.name).write_bytes(without_prefix(library.read_bytes(), environment))
        else:
            (folder / library.name).symlink_to(first_name)


def write_notices(packages: list[Package], manual: Path) -> None:
    lines = [
        "# Bundled libraries",
        "",
        "These are conda-forge's builds, with the folder that they were installed in struck out. Each package's",
        "recipe at conda-forge names its source. The files in `lib/trainctl` may be replaced by your own builds.",
        "`licenses` has the licence texts that came with them.",
        "",
        "| Package | Version | Licence |",
        "|---|---|---|",
    ]
    for package in packages:
        lines.append(f"| {package.name} | {package.version} | {package.licence} |")
        if package.licence_texts.is_dir():
            shutil.copytree(package.licence_texts, manual / "licenses" / package.name)
    (manual / "BUNDLED.md").write_text("\n".join(lines) + "\n")


def bundle(
    tree: Path,
    programs: Sequence[Path],
    environment: Path,
    left_out: Collection[str] = (),
    more_folders: Sequence[str] = (),
) -> None:
    """The libraries that are left out are found in the further folders, which are relative to a program's."""
    libraries = needed_libraries(programs, environment, left_out)
    copy_libraries(libraries, tree / "lib/trainctl", environment)
    # Unlike RUNPATH, RPATH comes before a user's LD_LIBRARY_PATH, which may well name another LibTorch.
    search_path = ":".join(f"$ORIGIN/{folder}" for folder in ["../lib/trainctl", *more_folders])
    patchelf(environment, "--force-rpath", "--set-rpath", search_path, *programs)
    shutil.copy(environment / "ssl/cacert.pem", tree / "share/trainctl")

    files = {str(library.resolve().relative_to(environment)) for library in libraries}
    used = [one for one in packages_of(environment) if one.name in NOT_LIBRARIES or not files.isdisjoint(one.files)]
    write_notices(used, tree / "share/doc/trainctl")


def main() -> None:
    tree, environment = (Path(argument).resolve() for argument in sys.argv[1:])
    bundle(tree, [tree / "bin/trainctl"], environment)


if __name__ == "__main__":
    main()
