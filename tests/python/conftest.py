"""Fixtures that every end-to-end test shares: the binary, hub models and optional data."""

import functools
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("IDATEN_BUILD_DIR", ROOT / "build/release")).resolve()
TEXT_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
]
WEIGHT_FILES = ["model*.safetensors", "model.safetensors.index.json"]

# `import idaten` finds the package of the build under test, before any that is installed.
sys.path.insert(0, str(BUILD_DIR / "python"))


@pytest.fixture(scope="session")
def build_dir():
    return BUILD_DIR


@pytest.fixture(scope="session")
def is_sanitized(build_dir):
    cache = (build_dir / "CMakeCache.txt").read_text()
    return re.search(r"^IDATEN_SANITIZE:STRING=.", cache, re.MULTILINE) is not None


@pytest.fixture(scope="session")
def idaten_path(build_dir):
    path = build_dir / "idaten"
    if not path.is_file():
        pytest.fail(f"{path} is missing; build it, or set IDATEN_BUILD_DIR", pytrace=False)
    return path


@pytest.fixture(scope="session")
def idaten(idaten_path):
    """Runs the binary. Output is bytes, and `env` adds to the environment."""

    def run(*args, stdin=b"", env=None, check=True, timeout=600):
        # Leaks are ignored in a Python that runs under a sanitizer, but not in the program.
        env = {"ASAN_OPTIONS": "detect_leaks=1"} | (env or {})
        result = subprocess.run(
            [idaten_path, *map(str, args)],
            input=stdin,
            env=os.environ | {name: str(value) for name, value in env.items()},
            capture_output=True,
            timeout=timeout,
            check=False,
        )
        if check and result.returncode != 0:
            errors = result.stderr.decode(errors="replace")
            pytest.fail(f"idaten {' '.join(map(str, args))}: exit {result.returncode}\n{errors}")
        return result

    return run


@functools.cache
def hub_refusal(name, file="config.json"):
    """Why the hub cannot serve `name`, or None. The hub's client would retry for minutes."""
    from huggingface_hub import constants, hf_hub_url

    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set"
    request = urllib.request.Request(hf_hub_url(name, file), method="HEAD")
    try:
        urllib.request.urlopen(request, timeout=10).close()
    except OSError as error:
        return str(error)
    return None


@pytest.fixture(scope="session")
def hub_model():
    """Gives the folder of a hub model, and skips the test if it is neither cached nor served."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    def fetch(name, weights=True):
        needed = ["tokenizer.json", "config.json"] + (["model.safetensors"] if weights else [])
        cached = [try_to_load_from_cache(name, file) for file in needed]
        if all(isinstance(path, str) for path in cached):
            return Path(cached[0]).parent
        if reason := hub_refusal(name):
            pytest.skip(f"{name} is not available: {reason}")
        patterns = TEXT_FILES + (WEIGHT_FILES if weights else [])
        return Path(snapshot_download(name, allow_patterns=patterns))

    return fetch


@pytest.fixture
def chat_model(build_dir, request):
    """Gives a chat template by its name, ready to prepare conversations."""
    from chats import models

    with models(build_dir, request) as load:
        yield load


@pytest.fixture(scope="session")
def shared_data():
    """Other projects' tokenizer cases and chat templates, which live beside the checkout."""
    path = ROOT.parent / "shared/data"
    if not path.is_dir():
        pytest.skip(f"the optional test data is not at {path}")
    return path


@pytest.fixture(scope="session")
def scripted_file(tmp_path_factory):
    from scripted_model import write_scripted_gguf

    return write_scripted_gguf(tmp_path_factory.mktemp("model") / "scripted.gguf")


@pytest.fixture(scope="session")
def serve_scripted(idaten_path, scripted_file):
    """Starts a server of that model, with further options, as a context manager."""
    from servers import serving

    return functools.partial(serving, idaten_path, scripted_file, "-t", 1)


@pytest.fixture(scope="session")
def api(idaten_path, tmp_path_factory):
    """One server of the scripted model, with the official clients, for the tests of every API."""
    from api_clients import CONTEXT, serve_with_clients
    from scripted_model import write_scripted_gguf

    model = write_scripted_gguf(tmp_path_factory.mktemp("api") / "model.gguf", context=CONTEXT)
    with serve_with_clients(idaten_path, model) as served:
        yield served
