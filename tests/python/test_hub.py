"""`hf:` models, downloaded from a mock hub into a cache that huggingface_hub shares."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import gguf
import pytest
from huggingface_hub import scan_cache_dir
from huggingface_hub.utils import WeakFileLock
from tokenizers import Tokenizer

from bench.random_model import TYPE_MIXES, Shape
from bench.random_model import write_model as write_gguf
from commands import assert_error, full_disk
from embedding_models import write_bert, write_embedder
from gguf_files import rewrite
from mock_hub import REPOSITORY, Handler, MockHub
from servers import wait_for
from test_tflite_loading import bundle, cnn
from tiny_models import TEXT, VOCABULARY, write_model

FOLDER = f"hf:{REPOSITORY}"
GGUF = "quantised/tiny q4+é.gguf"
FILE = f"{FOLDER}/{GGUF}"
OFFLINE = {"HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp("published"), shards=2)
    writer = gguf.GGUFWriter(tmp_path_factory.mktemp("gguf") / "vocabulary.gguf", "gpt2")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(VOCABULARY.tokens)
    writer.add_token_types([gguf.TokenType.NORMAL] * len(VOCABULARY.tokens))
    writer.add_token_merges([" ".join(pair) for pair in VOCABULARY.merges])
    writer.add_description("Long enough to be cut many times. " * 500)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    unwanted = dict.fromkeys(["README.md", "consolidated.safetensors", "onnx/config.json"], b"no")
    return files | unwanted | {GGUF: writer.path.read_bytes()}


@pytest.fixture
def hub(published):
    mock = MockHub(dict(published))
    yield mock
    mock.close()


@pytest.fixture
def closed_port():
    """An address that is ours, and refuses connections."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


class User:
    """Someone with an empty home folder, whose hub is the mock."""

    def __init__(self, idaten, hub, home):
        self.idaten, self.hub, self.home = idaten, hub, home
        self.cache = home / ".cache/huggingface/hub"
        self.repository = self.cache / "models--owner--name"
        self.env = {"HOME": str(home), "HF_ENDPOINT": hub.url, "no_proxy": "*"}
        self.ids = Tokenizer.from_str(hub.files["tokenizer.json"].decode()).encode(TEXT).ids

    def run(self, command, model, check=True, **env):
        return self.idaten(command, model, stdin=TEXT.encode(), env=self.env | env, check=check)

    def tokenizes(self, model, **env):
        return json.loads(self.run("tokenize", model, **env).stdout) == self.ids

    def error(self, model, command="tokenize", **env):
        result = self.run(command, model, check=False, **env)
        assert result.returncode > 0
        line = result.stderr.decode().splitlines()[-1]
        assert line.startswith(f"error: {model}: ")
        return line

    def downloads_with_python(self, *names):
        script = f"from huggingface_hub import hf_hub_download\nfor name in {names!r}:\n"
        script += f"  hf_hub_download({REPOSITORY!r}, name)"
        subprocess.run([sys.executable, "-c", script], env=os.environ | self.env, check=True)

    def snapshot(self):
        folder = self.repository / "snapshots" / self.hub.commit
        files = (path for path in folder.rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}

    def blobs(self):
        return {path.name: path.read_bytes() for path in self.repository.glob("blobs/*")}

    def leaves_incomplete(self, contents):
        (self.repository / "blobs").mkdir(parents=True)
        (self.repository / f"blobs/{self.hub.tag(GGUF)}.incomplete").write_bytes(contents)


@pytest.fixture
def user(idaten, hub, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_", "XDG_CACHE")):
            monkeypatch.delenv(name)
    return User(idaten, hub, tmp_path / "home")


@pytest.mark.parametrize("redirects", [True, False])
def test_only_the_needed_files_are_fetched(user, hub, redirects):
    hub.redirects = redirects
    text_files = {"config.json", "tokenizer.json", "tokenizer_config.json"}
    assert user.tokenizes(FOLDER)
    assert set(user.snapshot()) == text_files
    user.run("inspect", FOLDER)
    needed = text_files | {name for name in hub.files if name.startswith("model")}
    assert user.snapshot() == {name: hub.files[name] for name in needed}


def test_a_sole_gguf_is_taken_and_several_are_listed(user, hub):
    hub.files = {"README.md": b"", GGUF: hub.files[GGUF]}
    assert user.tokenizes(FOLDER)
    hub.files["other.gguf"] = b""
    assert f"other.gguf, {GGUF}" in user.error(FOLDER)
    assert f"other.gguf, {GGUF}" in user.error(f"{FOLDER}/misspelt.gguf")
    hub.files = {"pytorch_model.bin": b""}
    assert "neither model.safetensors nor a GGUF" in user.error(FOLDER, "inspect")


@pytest.mark.parametrize(
    ("variable", "inside"),
    [("XDG_CACHE_HOME", "huggingface/hub"), ("HF_HOME", "hub"), ("HF_HUB_CACHE", ".")],
)
@pytest.mark.parametrize("home", ["~", "$HOME", "${HOME}"])
def test_the_environment_places_the_cache(user, variable, inside, home):
    assert user.tokenizes(FILE, **{variable: home + "/else $UNSET_ ${"})
    assert (user.home / "else $UNSET_ ${" / inside / "models--owner--name/refs/main").is_file()
    assert not user.cache.exists()


def test_huggingface_hub_uses_what_idaten_fetched(user, hub):
    assert user.tokenizes(FILE) and user.tokenizes(FOLDER)
    report = scan_cache_dir(user.cache)
    assert not report.warnings
    assert [repository.refs["main"].commit_hash for repository in report.repos] == [hub.commit]
    user.cache.rename(user.home / "moved")
    user.env |= OFFLINE | {"HF_HUB_CACHE": str(user.home / "moved")}
    user.downloads_with_python(GGUF, "tokenizer.json")


def test_idaten_uses_what_huggingface_hub_fetched(user, hub):
    user.downloads_with_python(GGUF, "tokenizer.json", "config.json")
    for env in (OFFLINE, {}):
        assert user.tokenizes(FILE, **env) and user.tokenizes(FOLDER, **env)
    assert hub.downloads(GGUF) == hub.downloads("tokenizer.json") == [0]


def test_a_new_commit_fetches_only_what_changed(user, hub):
    assert user.tokenizes(FOLDER)
    hub.commit = "d" * 40
    hub.files["config.json"] += b"\n"
    assert user.tokenizes(FOLDER)
    assert user.snapshot()["config.json"] == hub.files["config.json"]
    assert hub.downloads("tokenizer.json") == [0]
    assert (user.repository / "refs/main").read_text() == hub.commit


@pytest.mark.parametrize(
    ("faults", "first_bytes"),
    [
        (["cut"] * 6, range(0, 7000, 1000)),  # More than the limit on attempts, but each advances.
        ([429, "cut", 503], [0, 0, 1000, 1000]),
        (["stall"], [0, 1000]),
    ],
)
def test_a_troubled_download_resumes(user, hub, faults, first_bytes):
    hub.faults = list(faults)
    assert user.tokenizes(FILE, HF_HUB_DOWNLOAD_TIMEOUT=1)
    assert hub.downloads(GGUF) == list(first_bytes)
    assert user.blobs() == {hub.tag(GGUF): hub.files[GGUF]}


def test_a_server_that_ignores_ranges_starts_again(user, hub):
    hub.faults, hub.honours_ranges = ["cut"], False
    assert user.tokenizes(FILE)
    assert hub.downloads(GGUF) == [0, 1000]


def test_a_failed_download_is_continued_by_the_next_run(user, hub):
    hub.faults = ["cut"] + [500] * 5
    assert "HTTP 500" in user.error(FILE)
    assert user.blobs() == {f"{hub.tag(GGUF)}.incomplete": hub.files[GGUF][:1000]}
    assert not user.snapshot()
    assert user.tokenizes(FILE)
    assert hub.downloads(GGUF) == [0] + [1000] * 6


def test_a_download_that_is_killed_is_continued_by_the_next_run(user, hub, idaten_path):
    hub.faults = ["stall"]
    command, env = [idaten_path, "tokenize", FILE], os.environ | user.env
    with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: any(user.blobs().values()))
        finally:
            process.kill()
    assert not user.snapshot()
    assert user.tokenizes(FILE)
    assert hub.downloads(GGUF) == [0, 1000]
    assert user.blobs() == {hub.tag(GGUF): hub.files[GGUF]}


def test_a_download_that_fills_the_disk_is_continued_by_the_next_run(user, hub, idaten_path):
    command, env = [idaten_path, "tokenize", FILE], os.environ | user.env
    result = subprocess.run(
        command, env=env, input=b"a", capture_output=True, preexec_fn=full_disk(5000), check=False
    )
    assert_error(result, "cannot write")
    assert not user.snapshot()
    assert user.tokenizes(FILE)
    assert hub.downloads(GGUF) == [0, 5000]


@pytest.mark.parametrize(("size", "first_bytes"), [(500, [500, 0]), (10**6, [0])])
def test_wrong_leftovers_are_replaced(user, hub, size, first_bytes):
    user.leaves_incomplete(bytes(size))
    assert user.tokenizes(FILE)
    assert hub.downloads(GGUF) == first_bytes


def test_complete_leftovers_are_only_verified(user, hub):
    user.leaves_incomplete(hub.files[GGUF])
    assert user.tokenizes(FILE)
    assert hub.downloads(GGUF) == []


@pytest.mark.parametrize(("fault", "cause"), [("corrupt", "checksum"), ("excess", "more than")])
def test_a_wrong_download_is_discarded(user, hub, fault, cause):
    hub.faults = [fault]
    assert cause in user.error(FILE)
    assert not user.blobs() and not user.snapshot()


def test_small_files_are_verified_too(user, hub):
    hub.tags["tokenizer.json"] = "0" * 40
    assert "tokenizer.json: the download has the checksum" in user.error(FOLDER)
    assert "tokenizer.json" not in user.snapshot()


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_not_to_its_storage(user, hub, source):
    if source == "variable":
        user.env["HF_TOKEN"] = "hf_example"
    else:
        user.cache.mkdir(parents=True)
        (user.cache.parent / "token").write_bytes(b"hf_example\r\n")
    assert user.tokenizes(FILE) and user.tokenizes(FOLDER)
    main, storage = (server.server_port for server in hub.servers)
    sent = {(request.port, request.authorization) for request in hub.requests}
    assert sent == {(main, "Bearer hf_example"), (storage, None)}


def test_names_from_the_hub_stay_inside_the_cache(user, hub):
    escape = "../../../../escaped"
    hub.files["model.safetensors.index.json"] = json.dumps({"weight_map": {"a": escape}}).encode()
    assert "outside the folder" in user.error(FOLDER, "inspect")
    hub.tags[GGUF] = escape
    assert "no valid checksum" in user.error(FILE)
    hub.files = {f"{escape}.gguf": b"GGUF"}
    assert "neither" in user.error(FOLDER)
    hub.commit = escape
    assert "invalid commit" in user.error(FOLDER)
    assert not list(user.home.rglob("escaped*"))


@pytest.mark.parametrize(
    ("status", "cause"), [(401, "HF_TOKEN"), (403, "gated"), (404, "not found"), (200, "proxy")]
)
def test_a_refusal_is_explained_and_not_retried(user, hub, status, cause):
    hub.refusal = status
    assert cause in user.error(FOLDER)
    assert len(hub.requests) == 1


def test_offline_needs_a_complete_copy_and_sends_nothing(user, hub):
    assert "HF_HUB_OFFLINE" in user.error(FOLDER, **OFFLINE)
    user.run("inspect", FOLDER)
    hub.requests.clear()
    user.run("inspect", FOLDER, **OFFLINE)
    (user.repository / "blobs" / hub.tag("model-00002-of-00002.safetensors")).unlink()
    assert "no complete copy" in user.error(FOLDER, "inspect", **OFFLINE)
    assert user.tokenizes(FOLDER, **OFFLINE)
    assert not hub.requests
    user.run("inspect", FOLDER)


@pytest.mark.parametrize("write", [write_embedder, write_bert])
def test_an_encoder_that_transformers_fetched_is_not_complete(user, hub, tmp_path, write):
    folder = write(tmp_path / "encoder")
    files = (path for path in folder.rglob("*") if path.is_file())
    hub.files = {str(path.relative_to(folder)): path.read_bytes() for path in files}
    user.downloads_with_python("config.json", "tokenizer.json", "model.safetensors")
    assert "whether it has a modules.json" in user.error(FOLDER, "inspect", **OFFLINE)
    assert user.run("inspect", FOLDER).stdout == user.run("inspect", FOLDER, **OFFLINE).stdout


def test_without_a_network_the_cached_copy_is_used(user, hub, closed_port):
    assert "cannot reach 127.0.0.1" in user.error(FILE, HF_ENDPOINT=closed_port)
    assert user.tokenizes(FILE)
    assert user.tokenizes(FILE, HF_ENDPOINT=closed_port)
    hub.refusal = 503
    assert user.tokenizes(FILE)


def test_a_silent_hub_does_not_hold_up_a_cached_copy(user):
    assert user.tokenizes(FILE)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        start = time.monotonic()
        assert user.tokenizes(FILE, HF_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert time.monotonic() - start < 20


def test_a_cache_that_cannot_be_made_is_named(user):
    user.home.write_text("A file is in the way.")
    assert str(user.cache) in user.error(FILE)


def test_processes_share_huggingface_hubs_lock_and_one_download(user, hub):
    locks = user.cache / ".locks/models--owner--name"
    locks.mkdir(parents=True)
    with ThreadPoolExecutor() as pool:
        with WeakFileLock(locks / f"{hub.tag(GGUF)}.lock"):
            runs = [pool.submit(user.tokenizes, FILE) for _ in range(3)]
            while sum(request.method == "HEAD" for request in hub.requests) < len(runs):
                assert not any(run.done() for run in runs)
                time.sleep(0.01)
            time.sleep(0.2)
            assert hub.downloads(GGUF) == []
        assert all(run.result() for run in runs)
    assert hub.downloads(GGUF) == [0]


@pytest.fixture
def shards(hub, tmp_path):
    """Makes the repository's only model a GGUF file in three shards, and gives their names."""
    shape = Shape(1, 64, 64, heads=2, kv_heads=1, head_size=32, vocabulary=300)
    whole = write_gguf(tmp_path / "whole.gguf", shape, TYPE_MIXES["q8_0"])
    rewrite(whole, tmp_path / "part.gguf", split_max_tensors=5)
    files = {f"q8/{path.name}": path.read_bytes() for path in sorted(tmp_path.glob("part-*"))}
    hub.files.clear()
    hub.files.update(files)
    return list(files)


@pytest.mark.parametrize("name", [FOLDER, f"{FOLDER}/q8/part-00002-of-00003.gguf"])
def test_all_shards_are_fetched_when_weights_are_needed(user, hub, shards, name):
    user.run("tokenize", name)
    assert list(user.snapshot()) == shards[:1]
    assert "no complete copy" in user.error(name, "perplexity", **OFFLINE)
    online = user.run("perplexity", name)
    assert user.snapshot() == hub.files
    assert user.run("perplexity", name, **OFFLINE).stdout == online.stdout


def test_a_missing_shard_is_found_before_any_download(user, hub, shards):
    del hub.files[shards[2]]
    assert shards[2] in user.error(FOLDER, "perplexity")
    assert user.blobs() == {}


def test_an_unsupported_model_is_refused_before_its_weights(user, hub):
    hub.files["config.json"] = b'{"model_type": "zebra"}'
    assert "zebra" in user.error(FOLDER, "run")
    assert set(user.snapshot()) == {"config.json"}
    assert user.tokenizes(FOLDER)


def test_a_missing_prompt_file_is_refused_before_any_request(user, hub, tmp_path):
    result = user.idaten("run", FOLDER, "-f", tmp_path / "absent.txt", env=user.env, check=False)
    assert b"absent.txt" in result.stderr
    assert hub.requests == []


def test_a_bundle_is_downloaded_for_the_member_that_the_name_picks(user):
    user.hub.files["both.task"] = bundle(
        {"a.tflite": cnn().serialised(), "b.tflite": b"\0\0\0\0TFL3"}
    )
    report = user.idaten("inspect", f"{FOLDER}/both.task/a.tflite", "--json", env=user.env)
    assert json.loads(report.stdout)["inputs"][0]["shape"] == [1, 6, 6, 16]
    failure = user.run("inspect", f"{FOLDER}/other.tflite", check=False)
    assert b"its TFLite files are both.task" in failure.stderr


def test_a_first_request_keeps_what_another_process_has_written(user, hub, monkeypatch):
    part, send, sizes = user.repository / f"blobs/{hub.tag(GGUF)}.incomplete", Handler.send_file, []

    def beside_another(*arguments):
        sizes.append(part.stat().st_size)
        part.write_bytes(hub.files[GGUF][:5000])
        send(*arguments)

    monkeypatch.setattr(Handler, "send_file", beside_another)
    hub.faults = ["cut"]
    assert user.tokenizes(FILE)
    assert sizes == [0, 5000]


def test_a_refused_update_leaves_the_copy_in_use(user, hub, monkeypatch):
    assert user.tokenizes(FILE)
    hub.commit = "d" * 40
    monkeypatch.setattr(Handler, "resolve", lambda self, *_: self.answer(401))
    assert user.tokenizes(FILE)


def test_an_update_that_cannot_be_stored_leaves_the_copy_in_use(user, hub):
    assert user.tokenizes(FILE)
    hub.commit = "d" * 40
    (user.repository / "snapshots" / hub.commit).write_text("in the folder's way")
    assert user.tokenizes(FILE)


def test_a_long_rate_limit_is_reported_at_once(user, monkeypatch):
    limit = {"RateLimit": '"resolvers";r=0;t=280'}
    monkeypatch.setattr(Handler, "resolve", lambda self, *_: self.answer(429, headers=limit))
    assert "try again in 281 s" in user.error(FILE)


def test_the_hubs_rate_limit_is_waited_out(user, monkeypatch):
    resolve, ends = Handler.resolve, []

    def limited(self, *arguments):
        ends.append(time.monotonic() + 1.5)
        if time.monotonic() < ends[0]:
            self.answer(429, headers={"RateLimit": '"resolvers";r=0;t=1'})
        else:
            resolve(self, *arguments)

    monkeypatch.setattr(Handler, "resolve", limited)
    assert user.tokenizes(FILE)
    assert len(ends) == 3  # One refusal, the description and the download.


def test_a_mirror_may_leave_out_a_small_files_length(user, monkeypatch):
    send = Handler.send_header

    def without_length(self, name, value):
        if (self.command, name) != ("HEAD", "Content-Length"):
            send(self, name, value)

    monkeypatch.setattr(Handler, "send_header", without_length)
    assert user.tokenizes(FOLDER)


def test_the_hubs_other_switches_are_obeyed(user, hub):
    assert "no complete copy" in user.error(FILE, TRANSFORMERS_OFFLINE=1)
    assert not hub.requests
    assert user.tokenizes(FILE, HF_TOKEN="secret", HF_HUB_DISABLE_IMPLICIT_TOKEN=1)
    assert {request.authorization for request in hub.requests} == {None}
    assert {lock.stat().st_mode & 0o777 for lock in user.cache.rglob("*.lock")} == {0o664}
