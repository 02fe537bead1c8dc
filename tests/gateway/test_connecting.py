"""`toolgate connect` and `toolgate doctor`."""

import json
import plistlib
import re
import shlex
import socket

import pytest

from harness.gateway import BINARY, hook


@pytest.fixture
def doctor(gateway, provider):
    """Runs it with only these programs installed."""
    provider.is_aside = lambda request: request.method == "HEAD"

    def doctor(*programs, **env):
        folder = gateway.folder / "bin"
        folder.mkdir(exist_ok=True)
        for program in programs:
            (folder / program).touch()
        done = gateway.run("doctor", env={"PATH": str(folder), **env})
        assert done.returncode == ("FAIL" in done.stdout), done
        return done.stdout

    return doctor


@pytest.mark.parametrize(
    ("agent", "program", "file"),
    [
        ("claude-code", "claude", ".claude/settings.json"),
        ("codex", "codex", ".codex/config.toml"),
        ("crush", "crush", ".config/crush/crush.json"),
        ("opencode", "opencode", ".config/opencode/opencode.json"),
        ("dsh", "dsh", None),
        ("gemini-cli", "gemini", None),
    ],
)
def test_what_connect_prints_is_what_doctor_looks_for(gateway, doctor, agent, program, file):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        gateway.listen = f"127.0.0.1:{probe.getsockname()[1]}"
    gateway.configure()
    assert f"FAIL agent {agent}: its traffic would not go through" in doctor(program)
    printed = gateway.output("connect", agent)
    assert printed == gateway.output("connect", program)
    settings = re.search(r"(?m)(^    .*\n)+", printed)[0]
    if file:
        assert f"~/{file}" in printed
        (gateway.folder / "home" / file).parent.mkdir(parents=True)
        (gateway.folder / "home" / file).write_text(settings)
    assert f"ok   agent {agent}: its traffic would go through" in doctor(
        program, **dict(re.findall(r"export (\w+)=(.*)", settings))
    )


def test_connect_prints_services_that_hold_any_path(gateway):
    gateway.config = gateway.config.rename(gateway.folder / 'a "b" <&> 100%.toml')
    command = [str(BINARY), "serve", "--config", str(gateway.config)]
    start = re.search("ExecStart=(.*)", gateway.output("connect", "other", "--service", "systemd"))[1]
    assert shlex.split(start.replace("%%", "%")) == command
    plist = re.search(r"(?s)<\?xml.*</plist>", gateway.output("connect", "codex", "--service", "launchd"))[0]
    assert plistlib.loads(plist.encode())["ProgramArguments"] == command


def test_connect_knows_subscriptions_and_names_the_agents(gateway):
    assert "/chatgpt/backend-api/codex" in gateway.output("connect", "codex")
    assert "claude-code, cline, codex" in gateway.run("connect", "clod").stderr


def test_doctor_passes_a_healthy_gateway_and_runs_no_hook(gateway, doctor):
    gateway.start(policy=hook("/bin/sh -c 'echo > ran'"))
    report = doctor()
    for subject in ["configuration", "store", "ports: toolgate", "hook", "upstream anthropic"]:
        assert f"ok   {subject}" in report
    assert not (gateway.folder / "ran").exists()


def test_doctor_finds_each_kind_of_trouble(gateway, doctor):
    (gateway.folder / "plain.sh").write_text("#!/bin/sh\n")
    with socket.create_server(("127.0.0.1", 0)) as closed:
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        gateway.listen = f"127.0.0.1:{taken.getsockname()[1]}"
        gateway.configure(
            policy=hook("./plain.sh") + hook("missing --flag") + hook("if") + hook("/bin/sh gone.sh"), url=nowhere
        )
        (gateway.folder / "data").write_text("a file")
        report = doctor("claude", ANTHROPIC_BASE_URL="https://dev:secret@llm.company.example")
    for subject in [
        "store",
        "ports",
        "hook `./plain.sh`",
        "hook `missing",
        "hook `if`",
        "hook `/bin/sh gone",
        "upstream openai",
    ]:
        assert f"FAIL {subject}" in report
    assert f"url = {json.dumps('https://llm.company.example')}" in report and "secret" not in report
    gateway.configure(policy="rule = 1")
    assert "FAIL configuration" in doctor()
