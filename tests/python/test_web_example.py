"""The example page, in Chromium."""

import contextlib
import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

import small_graphs as graphs
from browsers import start_chromium
from scripted_model import MARKDOWN, PLAIN

pytestmark = pytest.mark.wasm
EXAMPLE = Path(__file__).resolve().parents[2] / "examples/web"
COLOUR = (200, 90, 30)


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as chromium:
        yield chromium


@contextlib.contextmanager
def serving(*command):
    words = [sys.executable, "-u", *map(str, command)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            line = server.stdout.readline().decode()
            yield "http:" + line.partition("http:")[2].partition("/)")[0].strip()
        finally:
            server.terminate()


class Page:
    def __init__(self, browser, url):
        self.browser = browser
        browser.get(url)

    def __getitem__(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def wait(self, condition):
        WebDriverWait(self.browser, 120, 0.02).until(lambda _: condition())

    def status(self, section, *endings):
        self.wait(lambda: not self[f"#{section} progress"].is_displayed())
        self.wait(lambda: any(end in self[f"#{section} .status"].text for end in endings))
        return self[f"#{section} .status"].text

    def ask(self, text):
        self["#text"].send_keys(text + "\n")
        self.wait(self["#send"].is_displayed)
        return self["#messages > :last-child"].get_attribute("textContent")


def write_plain_png(path):
    def chunk(content):
        return (len(content) - 4).to_bytes(4) + content + zlib.crc32(content).to_bytes(4)

    header = b"IHDR" + (64).to_bytes(4) * 2 + bytes([8, 2, 0, 0, 0])
    rows = b"IDAT" + zlib.compress((b"\0" + bytes(COLOUR) * 64) * 64)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(rows) + chunk(b"IEND"))
    return str(path)


def test_it_downloads_classifies_and_chats_on_threads(browser, scripted_file, tmp_path):
    model = graphs.classifier()
    (tmp_path / "labels.txt").write_text("".join(f"<b>{index}\r\n" for index in range(10)))
    options = ["--classifier", graphs.saved(model, tmp_path), "--labels", tmp_path / "labels.txt"]
    with serving(EXAMPLE / "serve.py", *options, "--chat", scripted_file, "--port", 0) as url:
        browser.set_network_conditions(latency=0, throughput=scripted_file.stat().st_size)
        page = Page(browser, url)
        page.wait(lambda: 0 < page["#chat progress"].get_property("value") < 1)
        browser.delete_network_conditions()
        status = page.status("chat", "Ready")
        assert "relaxed" in status
        assert status.endswith("threads: 1.") == (os.cpu_count() == 1)
        assert page.ask("Hi") == PLAIN.text
        assert page.ask(MARKDOWN.cue) == MARKDOWN.text

        page["#text"].send_keys("[endless]\n")
        page.wait(lambda: "tock tick" in page["#messages"].text)
        page["#stop"].click()
        page.wait(page["#send"].is_displayed)
        assert page.ask(PLAIN.cue) == PLAIN.text

        page.status("classify", "Ready")
        page["#picture"].send_keys(write_plain_png(tmp_path / "plain.png"))
        page.status("classify", "Classified")
    pixel = (np.array(COLOUR) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    image = np.broadcast_to(np.float32(pixel)[None, :, None, None], (1, 3, 224, 224))
    (logits,) = graphs.onnx_runtime_session(model).run(["logits"], {"image": image})[0]
    assert page["#classes"].text.split()[1::2] == [f"<b>{i}" for i in np.argsort(-logits)[:5]]
    assert browser.get_log("browser") == []


def test_a_page_that_is_not_isolated_gets_one_thread(browser, scripted_file, tmp_path):
    for file in [*EXAMPLE.iterdir(), EXAMPLE.parents[1] / "build/wasm/js/idaten"]:
        (tmp_path / file.name).symlink_to(file)
    (tmp_path / "bad.gguf").write_text("Not a model")
    with serving("-m", "http.server", "--bind", "127.0.0.1", "--directory", tmp_path, 0) as url:
        page = Page(browser, url)
        page.wait(lambda: page["#chat .model"].get_property("onchange") is not None)
        page["#chat .model"].send_keys(str(tmp_path / "bad.gguf"))
        assert page.status("chat", "GGUF").startswith("bad.gguf: ")
        page["#chat .model"].send_keys(str(scripted_file))
        assert page.status("chat", "Ready").endswith("threads: 1.")
        assert page.ask("Hi") == PLAIN.text
