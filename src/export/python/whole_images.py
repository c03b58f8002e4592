"""For masks and boxes, whose steps are in predict.py."""

from typing import Any


def predict(path: Any, *arguments: Any, **options: Any) -> Any:
    """That of predict.py, for one image's file."""
    import predict as steps  # It imports this module.

    return steps.predict(path, *arguments, **options)
