"""`toolgate approvals watch` in a real terminal."""

import contextlib
import os
import pty
import signal
import termios
import time

import pyte
import pytest

from harness.exchange import Watched
from harness.script import PATIENCE, Text, bash

pytestmark = pytest.mark.slow

PROMPT = r"\[q\] quit > "
# Keys that come closer together count as a paste.
KEY_GAP = 0.05
PAUSED = "Typing answers nothing"
CONFIRM = "\x19"


class Terminal:
    def __init__(self, gateway):
        self.ours, self.theirs = pty.openpty()
        self.process = gateway.spawn("approvals", "watch", stdin=self.theirs, stdout=self.theirs, stderr=self.theirs)
        self.output = Watched().follow(self.read())
        self.output.wait_for("No question is waiting")

    def read(self):
        with contextlib.suppress(OSError), open(self.ours, "rb", buffering=0, closefd=False) as stream:
            yield from (chunk.decode(errors="replace") for chunk in iter(lambda: stream.read(1 << 16), b""))

    def type(self, keys):
        os.write(self.ours, keys.encode())

    def screen(self):
        screen = pyte.Screen(100, 40)
        pyte.Stream(screen).feed(self.output.text)
        return "\n".join(line.rstrip() for line in screen.display)


@pytest.fixture
def terminal(gateway):
    terminal = Terminal(gateway.start())
    yield terminal
    terminal.process.kill()
    os.close(terminal.theirs)


@pytest.mark.parametrize(
    ("key", "said", "told"),
    [
        ("a", "Allowed.", "Allowed Bash"),
        ("s", "remembered for this session", "Allowed Bash"),
        ("w", "stored as an exception", "Allowed Bash"),
        ("d", "Denied.", "a person said no"),
        ("r", "Denied.", "a person said no: use staging"),
        ("x", "Stopped the turn", "a person stopped the turn"),
    ],
)
def test_a_letter_and_ctrl_y_answer(gateway, provider, one_agent, terminal, key, said, told):
    provider.says([Text("I need it."), bash("ls; touch asked-1")], [Text("Oh.")])
    exchange = one_agent.begin("go")
    terminal.output.wait_for(PROMPT)
    for fact in [
        "/home/dev/app",
        "rule ask-first",
        "I need it.",
        "exactly touch asked-1",
        "ls; touch asked-1",
        "time left",
    ]:
        assert fact in terminal.screen()
    terminal.type(key)
    terminal.output.wait_for("goes back")
    if key == "r":
        for keys, echo in [("use stagingg", "stagingg"), ("\x7f", "\x08"), ("\n", "with this reason: use staging")]:
            terminal.type(keys)
            terminal.output.wait_for(echo)
    terminal.type(CONFIRM)
    reply = one_agent.finish(exchange)
    assert told in reply.text and bool(reply.calls) == (key in "asw")
    terminal.output.wait_for("No question is waiting", 2)
    terminal.type("q")
    assert terminal.process.wait(PATIENCE) == 0 and said in terminal.screen()


def test_arrow_keys_and_pastes_answer_nothing_and_an_answer_from_elsewhere_says_whose(
    gateway, provider, one_agent, terminal
):
    provider.says([bash("touch asked-1")], [Text("Oh.")])
    one_agent.begin("go")
    terminal.output.wait_for(PROMPT)
    terminal.type("\x1b[A a paste")
    gateway.answer("deny")
    terminal.output.wait_for(r"Denied by local \(admin token\)")
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.process.wait(PATIENCE) == 0 and termios.tcgetattr(terminal.theirs)[3] & termios.ECHO


def test_a_command_can_neither_steer_the_terminal_nor_hide_its_end(gateway, provider, one_agent, terminal):
    command = "touch asked-1\n" + "echo fine\n" * 500 + "echo '\x1b[2J\x1b]0;t\x07\r\u202e' THE END" + "\n" * 300
    provider.says([Text("\x1b[8m"), bash(command)])
    one_agent.begin("go")
    terminal.output.wait_for(PROMPT)
    for text in ["touch asked-1", r"\u{1b}[2J", r"\r\u{202e}' THE END", "more characters", "[300 line breaks]"]:
        assert text in terminal.screen()
    assert not any(text in terminal.output.text for text in ["\x1b[2J", "\x1b]", "\x1b[8m", "\u202e"])
    terminal.type("v")
    terminal.output.wait_for("echo fine", 500)


def test_without_a_terminal_it_says_what_to_use(gateway):
    assert "approvals list --json" in gateway.start().run("approvals", "watch").stderr


def test_a_reason_is_read_to_its_end_and_esc_goes_back(gateway, provider, one_agent, terminal):
    provider.says([bash("touch asked-1"), bash("touch asked-2")], [Text("Oh.")])
    one_agent.begin("go")
    terminal.output.wait_for(PROMPT)
    terminal.type("r")
    terminal.output.wait_for("goes back")
    terminal.type("\x1b")
    terminal.output.wait_for(PROMPT, 2)
    terminal.type("r")
    terminal.output.wait_for("goes back", 2)
    gateway.output("approvals", "deny", gateway.questions()[0]["id"])
    terminal.type("as you were")
    terminal.output.wait_for("as you were")
    terminal.type(CONFIRM)
    terminal.output.wait_for("is waiting. Denied by local")
    assert len(gateway.questions()) == 1


def test_it_outlasts_a_restart_of_the_gateway(gateway, provider, one_agent, terminal):
    gateway.restart()
    provider.says([bash("touch asked-1")])
    one_agent.begin("go")
    terminal.output.wait_for(PROMPT)


def test_no_typing_and_no_paste_answers(gateway, provider, one_agent, terminal):
    provider.says([bash("touch asked-1")])
    exchange = one_agent.begin("go")
    terminal.output.wait_for(PROMPT)
    texts = [*"asdx", "a\n", "add a test\n", "run it\n", "s\n\n"]
    for text in texts:
        for key in text + "\x1b":
            terminal.type(key)
            time.sleep(KEY_GAP)
        assert len(gateway.questions()) == 1, text
    for paste in ["a" + CONFIRM, f"\x1b[200~a\n{CONFIRM}\x1b[201~", "a\n" * 5000 + CONFIRM]:
        for keys in [paste, CONFIRM, "\x1b"]:
            terminal.type(keys)
            time.sleep(KEY_GAP)
        assert len(gateway.questions()) == 1, paste[:20]
    assert PAUSED in terminal.output.text and gateway.events("answer") == []
    gateway.answer("allow")
    assert one_agent.finish(exchange).calls
