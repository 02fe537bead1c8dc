"""What `toolgate run` tells its person: of a question that waits, and how to resume."""

import fcntl
import os
import pty
import select
import shlex
import signal
import subprocess
import termios
import urllib.parse

import pytest

from harness import apis
from harness.client import Agent
from harness.exchange import Exchange
from harness.gateway import KEYS
from harness.script import PATIENCE, Text, bash

CLAUDE = {"user-agent": "claude-cli/2.1.0 (external, cli)"}
WAITS = 'echo "${ANTHROPIC_BASE_URL}|${ANTHROPIC_CUSTOM_HEADERS}" | tr "\\n" "|"; echo; read a'


class Run:
    """A program on a terminal of its own, which waits while the test makes the requests in its place."""

    def __init__(self, gateway, *flags, name="program", env=None):
        ours, theirs = pty.openpty()

        def take_terminal():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        program = gateway.write(name, f"#!/bin/sh\n{WAITS}")
        pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
        options = {"start_new_session": True, "preexec_fn": take_terminal, "stdin": theirs, "env": env}
        self.process = gateway.spawn("run", *flags, "--", program, **pipes, **options)
        os.close(theirs)
        self.terminal, self.shown = ours, b""
        url, *headers = self.process.stdout.readline().strip().split("|")
        self.url, self.headers = urllib.parse.urlsplit(url), dict(own.split(": ") for own in headers if own)

    def ask(self, prompt, **headers):
        _, body = apis.ANTHROPIC.request([apis.ANTHROPIC.prompt(prompt)], True, False)
        return Exchange(self.url.port, f"{self.url.path}/v1/messages", body, self.headers | headers)

    def read_until(self, end):
        while not self.shown.endswith(end):
            assert select.select([self.terminal], [], [], PATIENCE)[0], self.shown
            self.shown += os.read(self.terminal, 4096)
        return self.shown.decode()

    def end(self):
        """Returns what `run` has printed, and all that its terminal got."""
        # The end of input, which the terminal does not echo.
        os.write(self.terminal, b"\x04")
        said = self.process.communicate(timeout=PATIENCE)[1]
        try:
            self.read_until(b"never")
        except OSError:
            os.close(self.terminal)
        return said, self.shown.decode()


@pytest.mark.parametrize("elsewhere", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["joined", "elsewhere"])
def test_only_the_run_that_asks_is_notified_once_and_without_the_models_text(gateway, provider, elsewhere):
    gateway.start(settings=KEYS if elsewhere else "")
    flags = ["--gateway", f"http://127.0.0.1:{gateway.port}"] if elsewhere else []
    env = {"TOOLGATE_KEY": gateway.key("one")} if elsewhere else {}
    asking, other = Run(gateway, *flags, env=env), Run(gateway, *flags, env=env)
    provider.says([bash("touch asked-1 # \x1b]0;title\x07")])
    exchange = asking.ask("go")
    id = gateway.next_question()
    text = f"program waits for approval (rule ask-first). Answer at {gateway.admin_url}/questions/{id}"
    codes = f"\x1b]9;toolgate: {text}\x07\x1b]777;notify;toolgate;{text}\x07\x07"
    assert asking.read_until(b"\x07\x07") == codes
    gateway.output("approvals", "allow", id)
    assert exchange.done().status == 200 and asking.end() == ("", codes) and other.end()[1] == ""


@pytest.mark.slow
def test_the_desktop_is_told_of_each_question_and_the_terminal_only_rings(gateway, provider):
    gateway.write("bin/notify-send", f'#!/bin/sh\necho "$*" > {gateway.folder}/told')
    os.mkfifo(gateway.folder / "told")
    with open(os.open(gateway.folder / "told", os.O_RDWR)) as pipe:
        run = Run(gateway.start(), name="claude", env={"PATH": f"{gateway.folder}/bin:{gateway.env['PATH']}"})
        for number, (who, headers) in enumerate(
            [("claude", {}), ("A sub-agent of claude", {"x-claude-code-agent-id": "a"})]
        ):
            provider.says([bash("touch asked-1")])
            run.ask(f"go {number}", **CLAUDE, **headers)
            told = pipe.readline()
            assert told.startswith(f"--app-name toolgate -- toolgate {who} waits") and gateway.next_question() in told
            assert run.read_until(b"\x07" * (number + 1)) == "\x07" * (number + 1)
    run.end()


@pytest.mark.slow
def test_inside_tmux_the_notification_is_wrapped(gateway, provider):
    run = Run(gateway.start(), env={"TMUX": f"{gateway.folder}/no-server,1,0", "TERM_PROGRAM": "ghostty"})
    provider.says([bash("touch asked-1")])
    run.ask("go")
    assert run.read_until(b"\x1b\\\x07").startswith("\x1bPtmux;\x1b\x1b]777;notify;toolgate;program waits")
    run.end()


@pytest.mark.slow
def test_one_setting_turns_it_off(gateway, provider):
    gateway.start()
    loud = Run(gateway)
    gateway.configure(settings="approvals.notify = false")
    quiet = Run(gateway)
    for number, run in enumerate([quiet, loud]):
        provider.says([bash("touch asked-1")])
        run.ask(f"go {number}")
        gateway.next_question()
    loud.read_until(b"\x07\x07")
    assert quiet.end()[1] == ""
    loud.end()


@pytest.mark.slow
def test_a_run_that_waits_for_questions_does_not_keep_the_gateway_from_stopping(gateway, provider):
    run = Run(gateway.start(settings='shutdown_timeout = "10s"'))
    provider.says([Text("Done.")])
    run.ask("go").done()
    gateway.stop(signal.SIGTERM)
    assert "still open" not in gateway.log.text
    run.end()


def resume_after(gateway, provider, requests, **options):
    run = Run(gateway, name="my tools/claude", **options)
    for number, headers in enumerate(requests):
        provider.says([Text("Done.")])
        assert run.ask(f"go {number}", **CLAUDE, **headers).done().status == 200
    # Another run's session is the newest.
    provider.says([Text("Done.")])
    Agent(gateway, apis.ANTHROPIC).step("other")
    return run.end()[0]


def test_the_way_to_resume_goes_through_toolgate_with_the_runs_last_session(gateway, provider):
    session, packs = "x-claude-code-session-id", "x-toolgate-pack: careful"
    requests = [
        {session: "first"},
        {session: "it's $second"},
        {session: "title", "x-claude-code-request-class": "auxiliary"},
    ]
    said = resume_after(gateway.start(), provider, requests, env={"ANTHROPIC_CUSTOM_HEADERS": packs})
    assert shlex.split(said.splitlines()[-1]) == [
        f"ANTHROPIC_CUSTOM_HEADERS={packs}",
        *[gateway.binary, "--config", str(gateway.config), "run"],
        *["--", f"{gateway.folder}/my tools/claude", "--resume", "it's $second"],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("session", [None, "--dangerously-skip-permissions", "a\tb"])
def test_no_way_to_resume_is_printed_without_a_session_that_can_be_typed(gateway, provider, session):
    said = resume_after(gateway.start(), provider, [{"x-claude-code-session-id": session} if session else {}])
    assert "resume" not in said
