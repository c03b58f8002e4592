"""Run clang-tidy on the C++ files that recent changes touch, skipping any that have passed with the same contents.

Recent means since the branch left origin/main or, on main itself, within a day of the newest commit. That keeps a
machine with an empty cache fast. Files that the build joins into one unity file are checked together.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONFIGURATION = [ROOT / ".clang-tidy", ROOT / "tests/.clang-tidy", ROOT / "tools/environments/lint.yml"]


def git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip()


def changed_files() -> set[Path] | None:
    """None if there is nothing to compare with."""
    base = git("merge-base", "HEAD", "origin/main")
    if base in ("", git("rev-parse", "HEAD")):
        day_before = int(git("log", "-1", "--format=%ct") or 0) - 86400
        base = git("rev-list", "-1", f"--before={day_before}", "HEAD")
    if not base:
        return None
    names = (
        git("diff", "--name-only", base).splitlines() + git("ls-files", "--others", "--exclude-standard").splitlines()
    )
    return {ROOT / name for name in names}


@functools.cache
def with_headers(path: Path) -> frozenset[Path]:
    """The file and the project's headers that it includes, directly or not."""
    files = {path}
    for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
        for header in (ROOT / "src" / name, ROOT / "tests" / name, path.parent / name):
            if header.exists():
                files |= with_headers(header)
    return frozenset(files)


def sources_in(unit: Path) -> list[Path]:
    """The files that Meson has joined in a unity file. Any other stands for itself."""
    return [Path(name) for name in re.findall(r"^#include<(.+)>$", unit.read_text(), re.MULTILINE)] or [unit]


def inputs_of(unit: Path) -> frozenset[Path]:
    return frozenset().union(*map(with_headers, sources_in(unit)))


def units_with_commands() -> dict[Path, str]:
    database = json.loads((ROOT / "build/compile_commands.json").read_text())
    built = {(ROOT / "build" / entry["file"]).resolve(): entry["command"] for entry in database}
    commands = {source: command for unit, command in built.items() for source in sources_in(unit)}
    # The tests have settings of their own, which clang-tidy finds by a file's folder.
    units = {unit: command for unit, command in built.items() if sources_in(unit)[0].is_relative_to(ROOT / "src")}
    covered = {source for unit in units for source in sources_in(unit)}
    # Files that this build leaves out, such as the stand-ins for absent libraries, borrow another file's flags.
    borrowed = commands[ROOT / "src/cli/main.cpp"]
    for path in sorted({*(ROOT / "src").rglob("*.cpp"), *(ROOT / "tests").rglob("*.cpp")} - covered):
        if "ProcessGroupNCCL" not in path.read_text() or path in commands:  # That needs CUDA's headers.
            units[path] = commands.get(path, borrowed)
    return units


def clang_flags(command: str, toolchain: Path) -> list[str]:
    """A GCC command's flags, with GCC's own search paths spelt out."""
    words = shlex.split(command.replace("-isystem ", "-isystem"))
    flags = [word for word in words if word.startswith(("-I", "-D", "-std", "-isystem/"))]
    [library] = toolchain.glob("lib/gcc/*/*/include/c++")
    target = library.parents[2].name
    folders = [library, library / target, toolchain / "include"]
    return [
        *flags,
        f"-I{ROOT / 'tests'}",
        "-nostdinc++",
        f"--sysroot={toolchain / target / 'sysroot'}",
        *(f"-isystem{path}" for path in folders),
    ]


def tidy(path: Path, flags: list[str], cache: Path) -> bool:
    contents = b"\0".join(file.read_bytes() for file in [*CONFIGURATION, *sorted(inputs_of(path))])
    stamp = cache / hashlib.sha256(contents).hexdigest()
    if stamp.exists():
        return True
    command = ["clang-tidy", "--quiet", str(path), "--", *flags]
    result = subprocess.run(command, cwd=ROOT / "build", capture_output=True, text=True, check=False)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toolchain", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--all", action="store_true")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)

    commands = units_with_commands()
    files = list(commands)
    changed = None if args.all else changed_files()
    if changed is not None and changed.isdisjoint(CONFIGURATION):
        files = [path for path in files if not changed.isdisjoint(inputs_of(path))]

    def check(path: Path) -> bool:
        return tidy(path, clang_flags(commands[path], args.toolchain), args.cache)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, files))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
