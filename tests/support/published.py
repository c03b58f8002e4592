"""The real Hugging Face Hub, for tests that are skipped where it cannot be reached."""

import os

import huggingface_hub
import pytest

USERS_SETTINGS = {
    name: value for name, value in os.environ.items() if name.startswith("HF_") or name.lower().endswith("_proxy")
}


@pytest.fixture
def on_hub(monkeypatch):
    """Gives trainctl the user's Hub settings and cache. Call it with a model's name to skip the test without that."""
    monkeypatch.delenv("HF_HUB_OFFLINE")
    for name, value in (USERS_SETTINGS | {"HF_HUB_CACHE": huggingface_hub.constants.HF_HUB_CACHE}).items():
        monkeypatch.setenv(name, value)

    def require(name):
        try:
            huggingface_hub.hf_hub_download(name, "config.json")
        except OSError:
            pytest.skip(f"needs {name} from the Hugging Face Hub")
        return name

    return require
