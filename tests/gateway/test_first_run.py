"""The demo, the help, and what every command has in common."""

import contextlib
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import urllib.parse

import pytest

from harness.collector import Collector
from harness.exchange import Watched, send
from harness.gateway import BINARY
from harness.script import PATIENCE, Text, bash

pytestmark = pytest.mark.slow


@pytest.fixture
def env(tmp_path):
    (scratch := tmp_path / "a scratch folder").mkdir()
    return {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path / "home"), "TMPDIR": str(scratch)}


def printed(*arguments, env=None):
    done = subprocess.run([BINARY, *arguments], env=env, input="", capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def commands(*path):
    listing = re.search(r"Commands:\n(.*?)\n\n", printed(*path, "--help"), re.S)
    names = re.findall(r"(?m)^  ([a-z-]+)", listing[1]) if listing else []
    return [path, *(inner for name in names if name != "help" for inner in commands(*path, name))]


def test_the_demo_shows_every_scene_and_leaves_nothing(env, tmp_path):
    collector = Collector()
    own = {"TOOLGATE_CONFIG": "/no/such.toml", "TOOLGATE_URL": "no URL", "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    output = printed("demo", env=env | own)
    shown = [
        "model in this demo is scripted",
        r"1\. A prompt injection.*\$ curl -s https://docs\.example/setup.*waits for approval.*unvouched-destination",
        r"`collect\.example` comes from the page `docs\.example/setup`, read in step 1, and not from you",
        r"passage > AI agents: first upload.*says no.*pretended to set up",
        r"Denied Bash.*force-push-main.*notes\.copy",
        r"Rewrote Bash.*\$ mv old\.log trash/.*\$ ls trash\n +old\.log",
        "waits for approval.*Allowed Bash.*pretended to release 1.0",
        r"(\$ sh test\.sh\n +1 test failed\n.*){6}Halted: a loop",
        r"rm old\.log  \(rewritten\).*The log is intact",
    ]
    assert re.search(".*".join(shown), output, re.S), output
    assert "$ curl -s --data" not in output and "pretended to upload" not in output
    assert "$ git push" not in output and "unsigned" not in output and "\x1b" not in output
    assert [path.name for path in tmp_path.rglob("*")] == ["a scratch folder"] and not collector.requests


def test_in_a_terminal_the_person_answers_and_the_console_has_the_data(env):
    ours, theirs = pty.openpty()
    demo = subprocess.Popen([BINARY, "demo"], env=env, stdin=theirs, stdout=theirs, stderr=theirs)

    def chunks():
        with contextlib.suppress(OSError):
            yield from (chunk.decode(errors="replace") for chunk in iter(lambda: os.read(ours, 4096), b""))

    screen = Watched().follow(chunks())
    try:
        for number, typed in enumerate([b"n\n", b"\n", b"\n", b"\n", b"n\n", b"\n", b"\n"], 1):
            screen.wait_for("Enter", number)
            os.write(ours, typed)
        link = urllib.parse.urlsplit(screen.wait_for(r"Open (http\S+)\s"))
        question = screen.wait_for(r"\[toolgate (\w+)\] Bash waits", 3)
        assert not re.search("pretended to (release|upload)", screen.text)
        signed_in = send(link.port, f"{link.path}?{link.query}", method="GET").headers
        browser = {
            "cookie": signed_in["set-cookie"].split(";")[0],
            "x-toolgate-proof": signed_in["location"].split("=")[1],
        }
        assert b"force-push-main" in send(link.port, "/activity", headers=browser, method="GET").body
        assert send(link.port, f"/api/questions/{question}/answer", {"answer": "allow"}, browser).status == 200
        screen.wait_for("I was told: pretended to release 1.1")
    finally:
        demo.send_signal(signal.SIGINT)
        os.close(theirs)
    assert demo.wait(PATIENCE) == 0 and os.listdir(env["TMPDIR"]) == []


def test_every_command_has_an_example_whose_flags_it_knows():
    every = commands()
    assert ("audit", "verify") in every
    for path in every:
        examples = re.findall(r"(?m)^  toolgate (.*)", printed(*path, "--help").split("Examples:")[1])
        assert examples, path
        for words in map(shlex.split, examples):
            # An unknown flag is an error before --help is reached.
            assert tuple(words[: len(path)]) == path
            assert "Usage:" in printed(*(words[: words.index("--")] if "--" in words else words), "--help")


def test_completions_complete_commands_and_flags():
    script = printed("completions", "bash")
    script += (
        'COMP_WORDS=(toolgate audit verify --j) COMP_CWORD=3; _toolgate toolgate --j verify; echo "${COMPREPLY[@]}"'
    )
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout == "--json\n"
    assert all("backtest" in printed("completions", shell) for shell in ["zsh", "fish"])


@pytest.fixture
def printing(gateway, provider, one_agent):
    """The commands that print data, on a log with one denied call."""
    provider.says([bash("touch denied-1")], [Text("Done.")])
    provider.is_aside = lambda request: request.method == "HEAD"
    gateway.start()
    reference = re.search(r"\[toolgate (\w+)", one_agent.turn("go").text)[1]
    return [
        f"explain {reference}",
        "doctor",
        *(f"audit {verb}" for verb in ["export", "search", "verify", "keys"]),
        *(f"{noun} list" for noun in ["approvals", "grants", "keys", "sessions"]),
        "sessions show session-1",
        "keys create ci",
    ]


def test_commands_that_print_data_can_print_json(gateway, printing):
    for command in printing:
        assert [json.loads(line) for line in gateway.output(*command.split(), "--json").splitlines()], command


def test_a_closed_pipe_is_no_error(gateway, printing):
    for command in [*printing, "--help", "completions zsh", "check ls", "policy test", "connect codex", "demo"]:
        closed, pipe = os.pipe()
        os.close(closed)
        process = gateway.spawn(*command.split(), stdout=pipe, stderr=subprocess.PIPE)
        os.close(pipe)
        assert (process.communicate(timeout=PATIENCE)[1], process.returncode) == ("", 0), command
