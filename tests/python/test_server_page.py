"""The chat page, in Chromium, against a server with a scripted model."""

import re
from pathlib import Path

import pytest
from selenium.webdriver.common.keys import Keys

from browsers import Page, start_chromium
from scripted_model import CODE, CONCLUSION, PLAIN, THOUGHT, write_scripted_gguf
from servers import serving

SOURCES = Path(__file__).resolve().parents[2] / "apps/server/page"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_scripted_gguf(tmp_path_factory.mktemp("page") / "<i>scripted.gguf")


@pytest.fixture(scope="module")
def server(idaten_path, model):
    with serving(idaten_path, model, "-t", 1, "--draft", "off") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as driver:
        yield driver


@pytest.fixture
def page(browser, server):
    opened = Page(browser, server.url)
    yield opened
    assert opened.console() == []


def test_the_program_holds_each_file_as_it_is_written(server):
    files = [file for file in SOURCES.iterdir() if file.suffix in (".html", ".css", ".js", ".svg")]
    assert files
    for file in files:
        response = server.request("GET", f"/{file.name}".removesuffix("index.html"))
        assert (response.status, response.body) == (200, file.read_bytes())
        assert "script-src 'self';" in response.headers["Content-Security-Policy"]


def test_an_answer_comes_with_its_speed(page):
    assert page["#model"].text == "<i>scripted"
    page.ask("Hello")
    assert page.texts(".user, .content") == ["Hello", PLAIN.text]
    assert re.fullmatch(r"\d+ tokens · \d+\.\d tokens/s", page[".figures"].text)
    assert page.typed == ""


def test_a_conversation_is_remembered_until_a_new_one_begins(page):
    page.ask("[think]")
    page.ask("Again")
    assert page.texts(".content") == [CONCLUSION, CONCLUSION]
    page["#new"].click()
    page.ask("Again")
    assert page.texts(".content") == [PLAIN.text]


def test_reasoning_is_folded_away(page):
    page.ask("[think]")
    assert page[".content"].text == CONCLUSION
    assert not page[".reasoning"].is_displayed()
    page["summary"].click()
    assert page[".reasoning"].text == THOUGHT


def test_html_from_the_user_or_the_model_stays_text(page):
    message = "<img src=x onerror=\"document.title = 'run'\"> **a** [markdown]"
    page.ask(message)
    assert page.texts(".user") == [message]
    shown = page[".content"].text
    assert "<script>document.title = 'run'</script>\n<img src=x onerror=" in shown
    assert "[bad](javascript:alert(1))" in shown
    assert page.texts("#log :is(script, img, b), .user *") == []
    assert page.texts("#log a") == ["good"]
    assert page["#log a"].get_property("href") == "http://127.0.0.1/a_b_c"
    assert page.browser.title == "Idaten"


def test_a_code_block_is_copied_exactly(page):
    page.ask("[markdown]")
    assert page.texts("figcaption span, pre") == ["python", CODE]
    page[".copy"].click()
    page.wait(lambda: page[".copy"].text == "Copied")
    page["#message"].send_keys(Keys.CONTROL, "v")
    assert page.typed == CODE


MARKDOWN_CASES = {
    "# A\r\nb\nc\n\nd": "<h2>A</h2><p>b\nc</p><p>d</p>",
    "**a *b*** `*c*` \\*d\\*": "<p><strong>a <em>b</em></strong> <code>*c*</code> *d*</p>",
    "2 * 3 * 4, a_b_c, **open": "<p>2 * 3 * 4, a_b_c, **open</p>",
    "3. a\n   - b\n\n4. c\n- d": "<ol><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li>"
    "</ol><ul><li><p>d</p></li></ul>",
    "- a\n  ```\n  - b\n\n   c": "<ul><li><p>a</p><figure><pre><code>- b\n\n c</code></pre>"
    "</figure></li></ul>",
    "````\n```\n````\n---": "<figure><pre><code>```</code></pre></figure><hr>",
    "> a\n> > b": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote>",
    "a\n| b | c |\n|--|:-:|\n| d\\|e | f |": "<p>a</p><table><tr><th>b</th><th>c</th></tr>"
    "<tr><td>d|e</td><td>f</td></tr></table>",
    ">" * 5000: "<blockquote>" * 16 + f"<p>{'&gt;' * 4984}</p>" + "</blockquote>" * 16,
}


def test_markdown_ends_up_the_same_however_it_streams(page):
    script = """
        const { markdown } = await import("/markdown.js");
        const { update } = await import("/dom.js");
        const [text] = arguments, shown = markdown("");
        for (let end = 0; end < Math.min(text.length, 100); ++end) {
          update(shown, markdown(text.slice(0, end)));
        }
        update(shown, markdown(text));
        return [shown.innerHTML, markdown(text).innerHTML];"""
    for text, expected in MARKDOWN_CASES.items():
        streamed, whole = page.browser.execute_script(script, text)
        assert streamed == whole
        assert re.sub(r'<figcaption>.*</figcaption>| \w+="\w+"', "", whole) == expected


@pytest.mark.parametrize("control", ["#stop", "#new", Keys.ESCAPE], ids=["stop", "new", "escape"])
def test_an_answer_streams_until_it_is_stopped(page, server, control):
    page.send("[endless]")
    page.wait(lambda: page.texts(".content")[0].startswith(" tick tock"))
    if control == Keys.ESCAPE:
        page["#message"].send_keys(control)
    else:
        page[control].click()
    page.wait_for_answer()
    assert page.texts(".figures") == ([] if control == "#new" else ["Stopped"])
    page.wait(lambda: server.metrics()["idaten_answers_running"] == 0)
    assert not page["#error"].is_displayed()
    assert page.typed == ""


def test_enter_sends_only_a_finished_message(page):
    page.send("  ")
    page["#message"].clear()
    page["#message"].send_keys("one", Keys.SHIFT, Keys.ENTER, Keys.NULL, "two")
    command = page.browser.execute_cdp_cmd
    command("Input.imeSetComposition", {"text": "にほん", "selectionStart": 3, "selectionEnd": 3})
    command("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter"})
    command("Input.insertText", {"text": "日本"})
    assert page.texts(".user") == []
    page.ask("")
    assert page.texts(".user") == ["one\ntwo日本"]


def test_a_failure_is_explained_and_keeps_the_message(browser, idaten_path, model):
    with serving(idaten_path, model, "-t", 1, "--context", 64) as server:
        page = Page(browser, server.url)
        page.ask("9" * 70)
        assert re.search(r"\b64\b", page["#error"].text)
        assert (page.typed, page.texts("article")) == ("9" * 70, [])
        page["#message"].clear()
        page.ask("[endless]")
        assert page[".figures"].text.startswith("Cut short")
        assert not page["#error"].is_displayed()
    page.ask("Still there?")
    assert (page["#error"].text, page.typed) == ("The server cannot be reached.", "Still there?")


def test_a_lost_server_leaves_what_it_had_said(browser, idaten_path, model):
    with serving(idaten_path, model, "-t", 1, "--draft", "off") as server:
        page = Page(browser, server.url)
        page.send("[endless]")
        page.wait(lambda: page.texts(".content")[0])
        server.process.kill()
        server.process.wait()
        page.wait_for_answer()
    assert "connection closed" in page["#error"].text
    assert page.texts(".content")[0].startswith(" tick")
    assert page.texts(".figures") == ["Interrupted"]


def test_it_asks_for_the_key_that_the_server_wants(browser, idaten_path, model):
    with serving(idaten_path, model, "-t", 1, "--api-key", "sesame") as server:
        page = Page(browser, server.url)
        page.send("Hello")
        assert page["#key"].accessible_name == "API key"
        page["#key"].send_keys("barley", Keys.ENTER)
        page.wait(lambda: "did not accept" in page["#error"].text)
        browser.switch_to.active_element.send_keys("sesame", Keys.ENTER)
        page.wait(page["#send"].is_enabled)
        page.ask("")
        assert page.texts(".user, .content") == ["Hello", PLAIN.text]
        assert not page["#key"].is_displayed()


def test_it_waits_for_a_model_that_is_loading(browser, server):
    # A tiny model loads before a browser could see it, so the page's own fetch stands in.
    source = "window.realFetch = fetch; fetch = async () => new Response('', { status: 503 });"
    script = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": source})
    page = Page(browser, server.url)
    browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", script)
    page.send("Hello")
    assert (page["#model"].text, page.texts(".user")) == ("Loading the model…", [])
    browser.execute_script("fetch = realFetch")
    page.wait(page["#send"].is_enabled)
    page.ask("")
    assert page.texts(".user, .content") == ["Hello", PLAIN.text]


def test_it_fits_a_narrow_dark_screen(browser, server):
    page = Page(browser, server.url, width=320, scheme="dark")
    page.ask("w" * 80 + "[markdown]")
    for box in ("html", "main"):
        assert page[box].get_property("scrollWidth") <= page[box].get_property("clientWidth") <= 320
    colour = page["body"].value_of_css_property("background-color")
    assert max(map(int, re.findall(r"\d+", colour)[:3])) < 64
    names = [page[control].accessible_name for control in ("#message", "#send", "#new", "#log")]
    assert names == ["Message", "Send", "New chat", "Conversation"]
