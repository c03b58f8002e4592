"""Fails if two C++ types have one name outside unnamed namespaces: unique_types.py FILE...

The linker would merge their members without a word. It relies on the layout that clang-format gives.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path


def linked_types(file: Path) -> Iterator[tuple[str, int]]:
    """Each one's qualified name, and its line."""
    namespaces: list[str] = []
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
        if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
            namespaces.append(opened[1])
        elif re.match(r"\}\s+// namespace", line):
            namespaces.pop()
        elif all(namespaces) and (defined := re.match(r"(?:struct|class|union) (\w+)(?: final)?(?: [:{]|$)", line)):
            yield "::".join([*namespaces, defined[1]]), number


def main(files: list[str]) -> None:
    places: dict[str, list[str]] = defaultdict(list)
    for file in files:
        for name, line in linked_types(Path(file)):
            places[name].append(f"{file}:{line}")
    clashes = [f"{' and '.join(found)}: define {name}; rename one" for name, found in places.items() if len(found) > 1]
    if clashes:
        sys.exit("\n".join(clashes))


if __name__ == "__main__":
    main(sys.argv[1:])
