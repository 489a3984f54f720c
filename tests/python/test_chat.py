"""`idaten chat`, driven through a pseudo-terminal as a person would drive it."""

import fcntl
import os
import select
import signal
import subprocess
import termios
import time

import pytest

from tiny_models import write_bigram_model, write_scripted_model

CTRL_C, CTRL_D, BACKSPACE = b"\x03", b"\x04", b"\x7f"
CTRL_LEFT, CTRL_RIGHT = b"\x1b[1;5D", b"\x1b[1;5C"
PATIENCE_SECONDS = 120  # Only ends a test that would otherwise hang.


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # A shell starts a background job, such as this test run, with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Terminal:
    def __init__(self, command, home):
        self.master, self.slave = os.openpty()
        self.screen = b""
        self.process = subprocess.Popen(
            command,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env=os.environ | {"TERM": "xterm", "HOME": str(home)},
            # Ctrl-C becomes a signal only on a session's controlling terminal.
            start_new_session=True,
            preexec_fn=take_terminal,
        )

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            ended = self.process.poll() is not None
            if condition():
                return
            if select.select([self.master], [], [], 0.01)[0]:
                self.screen += os.read(self.master, 4096)
            elif ended:
                pytest.fail(f"exit {self.process.returncode} after {self.screen[-300:]}")
            assert time.monotonic() < deadline, f"stuck after {self.screen[-300:]}"

    def wait_for_editor(self):
        """The line editor takes the terminal out of line mode while it reads."""
        self.wait_until(lambda: not termios.tcgetattr(self.slave)[3] & termios.ICANON)

    def press(self, keys):
        os.write(self.master, keys)

    def say(self, line, expected):
        self.wait_for_editor()
        self.screen = b""
        self.press(line + b"\n")
        self.wait_until(lambda: expected in self.screen)

    def leave(self):
        self.wait_for_editor()
        self.press(CTRL_D)
        self.wait_until(lambda: self.process.poll() is not None)
        return self.process.returncode


@pytest.fixture
def chat(idaten_path, tmp_path, request):
    def start(model, *options):
        terminal = Terminal([idaten_path, "chat", model, "--temp", "0", *options], tmp_path)
        request.addfinalizer(terminal.close)
        return terminal

    return start


def test_each_line_gets_an_answer_until_ctrl_d(chat, tmp_path):
    terminal = chat(write_scripted_model(tmp_path / "model", b"QWXYZ"))
    terminal.say(b"hello", expected=b"QWXYZ")
    terminal.say(b"agaim" + BACKSPACE + b"n", expected=b"QWXYZ")
    assert terminal.leave() == 0


def test_ctrl_c_stops_the_answer_only(chat, tmp_path):
    # More than a terminal buffers, so the answer cannot end before the key is pressed.
    length = 200_000
    endless = write_bigram_model(tmp_path / "model", {}, {ord("Z"): 0}, context=2 * length)
    terminal = chat(endless, "-n", str(length))
    for line in (b"hello", b"go on"):
        terminal.say(line, expected=b"ZZZZ")
        terminal.press(CTRL_C)
        terminal.wait_for_editor()
        assert terminal.screen.count(b"Z") < length / 2
    assert terminal.leave() == 0


@pytest.fixture
def witness(tmp_path):
    """A model whose template fails at once, and so shows the first message."""
    folder = write_scripted_model(tmp_path / "model", b"QWXYZ")
    template = "{{ raise_exception('got ' + messages[0].content | tojson) }}"
    (folder / "chat_template.jinja").write_text(template)
    return folder


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (b"one\r\ttwo\r\rthree", rb'"one\n\ttwo\n\nthree"'),
        (b"one\ntwo\n", rb'"one\ntwo"'),
        (b"one two" + CTRL_LEFT * 2 + b"A" + CTRL_RIGHT + b"B", b'"AoneB two"'),
    ],
    ids=["paste", "paste of whole lines", "moving by words"],
)
def test_what_the_keys_send(chat, witness, keys, message):
    chat(witness).say(keys, expected=b"got " + message)


@pytest.mark.parametrize("command", [b"/exit", b" /quit "])
def test_a_command_leaves(chat, witness, command):
    terminal = chat(witness)
    terminal.say(b" /clear ", expected=b"\n> ")
    terminal.say(command, expected=b"")
    terminal.wait_until(lambda: terminal.process.poll() is not None)
    assert terminal.process.returncode == 0


def test_piped_input_is_a_message_a_line(idaten, tmp_path):
    model = write_scripted_model(tmp_path, b"QWXYZ")
    result = idaten("chat", model, "--temp", 0, stdin=b"one\n \ntwo\n/exit\nthree\n")
    assert result.stdout.count(b"QWXYZ") == 2
