"""The files beside model.py.

The modules of this folder, but for to_onnx.py, are joined into an export's model.py, without their first comment and
their imports of each other. So each import stands on one line.
"""

import functools
import json
from pathlib import Path
from typing import Any


def export_folder() -> Path:
    return Path(__file__).resolve().parent


@functools.cache
def stored(name: str) -> Any:
    """A JSON file of the export, or None if it has no such file."""
    file = export_folder() / name
    return json.loads(file.read_text(encoding="utf-8")) if file.exists() else None
