"""The `trainctl` that pip puts on the PATH. It finds PyTorch without importing it, and becomes the program."""

import importlib.util
import json
import os
import re
import signal
import sys
from pathlib import Path
from typing import NoReturn

PACKAGE = Path(__file__).resolve().parent
EXIT_SURROUNDINGS = 5


def fail(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(EXIT_SURROUNDINGS)


def package_folder(name: str) -> Path | None:
    """One beside this package comes first, because the program's RPATH names it."""
    if (PACKAGE.parent / name / "__init__.py").is_file():
        return PACKAGE.parent / name
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def release_of(torch: Path) -> str:
    """Without a label such as +cpu or +cu130, since those builds share one C++ interface."""
    file = torch / "version.py"
    found = re.search(r"^__version__\b.*?['\"]([^'\"+]+)", file.read_text(), re.M) if file.is_file() else None
    return found[1] if found else "of an unknown version"


def find_torch(wanted: str) -> Path:
    torch = package_folder("torch")
    if torch is None:
        fail(f"{sys.executable}: has no PyTorch, whose libraries trainctl runs on; install torch=={wanted}")
    if (release := release_of(torch)) != wanted:
        fail(
            f"{torch}: is PyTorch {release}, but this trainctl is built for {wanted}; "
            f"install torch=={wanted}, or install trainctl again from its source"
        )
    # conda's build, and one from the source, have another OpenMP and export other symbols.
    if not any(torch.glob("lib/libgomp*")):
        fail(
            f"{torch}: is not from PyTorch's own wheel, which trainctl is built against; "
            f"install torch=={wanted} with pip, in a virtual environment"
        )
    return torch


def typed_name() -> str:
    """The program prints commands with this name. A script gets its whole path even if the shell searched for it."""
    folder, name = os.path.split(sys.argv[0])
    first = next((one for one in os.get_exec_path() if os.path.isfile(os.path.join(one, name))), None)
    return name if first == folder else sys.argv[0]


def main() -> NoReturn:
    built_for = json.loads((PACKAGE / "built_for.json").read_text())
    program = PACKAGE / "bin/trainctl"
    torch = find_torch(built_for["torch"])
    # Whatever the program starts inherits LD_LIBRARY_PATH, so that names only what the RPATH cannot reach.
    elsewhere = [] if torch.parent == PACKAGE.parent else [torch / "lib", *torch.parent.glob("nvidia/cu13/lib")]

    pyarrow = package_folder("pyarrow") if "libparquet" in built_for else None
    if pyarrow and (pyarrow / built_for["libparquet"]).is_file():
        program = PACKAGE / "bin-parquet/trainctl"
        if pyarrow.parent != PACKAGE.parent:
            elsewhere.append(pyarrow)

    if elsewhere:
        folders = [*map(str, elsewhere), os.getenv("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))

    # By default a waiting thread of PyTorch's OpenMP spins for milliseconds. Two runs on the same cores then crawl.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")

    # Python ignores these, and an ignored signal stays so across exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program, [typed_name(), *sys.argv[1:]])
    except OSError as error:
        fail(f"{program}: cannot be run ({error.strerror}); install trainctl again")
