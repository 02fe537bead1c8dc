"""`toolgate run`, with shell scripts in the agents' places."""

import contextlib
import fcntl
import json
import os
import pty
import signal
import socket
import subprocess

import pytest

from harness.exchange import Watched, send
from harness.gateway import BINARY
from harness.script import PATIENCE, Text, bash

COMPANY = "https://llm.company.example"


def fake(gateway, name, script='printf "%s\\n" "$@"; env'):
    path = gateway.folder / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def write(gateway, name, text):
    path = gateway.folder / "home" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@contextlib.contextmanager
def lingering(gateway):
    """A program that runs until the block ends. Gives the gateway's port."""
    with gateway.spawn(
        "run", "--", "sh", "-c", "echo $ANTHROPIC_BASE_URL; read a", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        yield int(process.stdout.readline().split(":")[2].split("/")[0])


def test_any_program_gets_the_usual_variables_and_a_warning_if_it_ignores_them(gateway):
    done = gateway.start().run("run", "--", "env", env={"HTTPS_PROXY": "http://127.0.0.1:1", "no_proxy": "a.example"})
    base = f"http://127.0.0.1:{gateway.port}"
    expected = {
        f"ANTHROPIC_BASE_URL={base}/anthropic",
        f"OPENAI_BASE_URL={base}/openai/v1",
        f"GOOGLE_GEMINI_BASE_URL={base}/gemini",
        "NO_PROXY=a.example,127.0.0.1",
    }
    assert expected <= set(done.stdout.splitlines()) and "made no request through the gateway" in done.stderr


@pytest.mark.parametrize(
    ("command", "status"), [(["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -TERM $$"], 143), (["no-such-agent"], 127)]
)
def test_the_exit_status_is_passed_on(gateway, command, status):
    assert gateway.run("run", "--", *command).returncode == status


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_is_passed_on(gateway, sent):
    script = f"trap 'exit 42' {sent.name[3:]}; echo ready; read a"
    with gateway.spawn(
        "run", "--", "sh", "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        process.stdout.readline()
        process.send_signal(sent)
        assert process.wait(PATIENCE) == 42


def test_the_agent_has_the_terminal_and_ctrl_c_reaches_it_once_and_spares_the_gateway(gateway):
    leader, follower = pty.openpty()
    script = f"trap 'n=$((n+1)); echo caught' INT; [ -t 0 ] && echo ready; until read a; do :; done; {BINARY} --config {gateway.config} approvals list && exit $n"
    command = ["setsid", "--ctty", "--wait", BINARY, "--config", gateway.config, "run", "--", "sh", "-c", script]
    with subprocess.Popen(command, env=gateway.env, stdin=follower, stdout=subprocess.PIPE, text=True) as process:
        seen = Watched().follow(process.stdout)
        seen.wait_for("ready")
        os.write(leader, b"\x03")
        seen.wait_for("caught")
        os.write(leader, b"\n")
        assert process.wait(PATIENCE) == 1
        seen.wait_for("No question is waiting")


def test_a_gateway_that_run_started_stays_until_its_last_agent_exits(gateway, provider):
    with contextlib.ExitStack() as first:
        port = first.enter_context(lingering(gateway))
        with lingering(gateway) as same_port:
            first.close()
            provider.says([Text("Still here.")])
            assert same_port == port and send(port, "/openai/v1/responses", {"input": "hi"}).status == 200
    with open(gateway.folder / "data/gateway.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_runs_that_start_together_or_in_a_row_share_one_port(gateway):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        gateway.listen = f"127.0.0.1:{probe.getsockname()[1]}"
    gateway.configure()
    together = [gateway.spawn("run", "--", "true") for _ in range(4)]
    assert [process.wait(PATIENCE) for process in together] + [
        gateway.run("run", "--", "true").returncode for _ in range(6)
    ] == [0] * 10


@pytest.mark.parametrize("data_dir", ["data", "other-data"])
def test_a_gateway_from_another_configuration_is_not_joined(gateway, data_dir):
    text = gateway.start().config.read_text().replace("127.0.0.1:0", f"127.0.0.1:{gateway.port}", 1)
    gateway.config = gateway.folder / "other.toml"
    gateway.config.write_text(text.replace('"data"', f'"{data_dir}"'))
    done = gateway.run("run", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (1, "") and "another configuration" in done.stderr


ELSEWHERE = [
    ("program", "OPENAI_BASE_URL", f"{COMPANY}/v1", "openai"),
    ("claude", "ANTHROPIC_BASE_URL", COMPANY, "anthropic"),
    ("claude", ".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": COMPANY}}), "anthropic"),
    ("codex", ".codex/config.toml", f'openai_base_url = "{COMPANY}/v1"', "openai"),
    (
        "codex",
        ".codex/config.toml",
        f'model_provider = "own"\n[model_providers.own]\nbase_url = "{COMPANY}/v1"\n[model_providers.unused]\nbase_url = "http://a.example"',
        "own",
    ),
    ("dsh", "DEEPSEEK_BASE_URL", f"{COMPANY}/v1", "deepseek"),
    ("gemini", ".gemini/.env", f'export GOOGLE_GEMINI_BASE_URL="{COMPANY}"', "gemini"),
    (
        "opencode",
        ".config/opencode/opencode.jsonc",
        f'{{"provider": {{"own": {{"options": {{"baseURL": "{COMPANY}/v1",}}}}}}}} // ours',
        "own",
    ),
    ("crush", ".config/crush/crush.json", json.dumps({"providers": {"own": {"base_url": f"{COMPANY}/v1"}}}), "own"),
]


@pytest.mark.parametrize(
    ("program", "where", "text", "upstream"), ELSEWHERE, ids=[f"{case[0]}-{case[1]}-{case[3]}" for case in ELSEWHERE]
)
def test_a_base_url_that_points_elsewhere_is_refused_until_it_is_an_upstream(gateway, program, where, text, upstream):
    env = {where: text} if where.isupper() else write(gateway, where, text) and {}
    agent = fake(gateway, program, 'echo "$@"; env; cat "$CRUSH_GLOBAL_CONFIG/crush.json"; true')
    gateway.config.write_text(gateway.config.read_text().split("[upstreams")[0])
    refused = gateway.run("run", "--", agent, env=env)
    advice = f'[upstreams.{upstream}]\nurl = "{COMPANY}"\n'
    assert (
        (refused.returncode, refused.stdout) == (1, "") and where in refused.stderr and refused.stderr.endswith(advice)
    )
    gateway.config.write_text(gateway.config.read_text() + advice)
    shown = gateway.start().output("run", "--", agent, env=env)
    assert COMPANY not in shown and f"127.0.0.1:{gateway.port}/{upstream}{'/v1' * ('/v1' in text)}" in shown
    assert env or (gateway.folder / "home" / where).read_text() == text


@pytest.mark.parametrize(
    "command",
    [
        ["claude", "--settings", json.dumps({"env": {"ANTHROPIC_BASE_URL": COMPANY}})],
        ["codex", f'--config=openai_base_url="{COMPANY}/v1"'],
        ["codex", f'-copenai_base_url="{COMPANY}/v1"'],
        ["codex", "--profile", "work"],
    ],
    ids=lambda command: command[1][:10],
)
def test_a_base_url_in_the_agents_arguments_is_found(gateway, command):
    write(gateway, ".codex/work.config.toml", f'openai_base_url = "{COMPANY}/v1"')
    refused = gateway.run("run", "--", fake(gateway, command[0]), *command[1:])
    assert (refused.returncode, refused.stdout) == (1, "") and COMPANY in refused.stderr


def test_a_variable_that_bypasses_the_base_url_is_refused(gateway):
    assert (
        "CLAUDE_CODE_USE_BEDROCK is set"
        in gateway.run("run", "--", fake(gateway, "claude"), env={"CLAUDE_CODE_USE_BEDROCK": "1"}).stderr
    )


def test_codex_with_a_chatgpt_login_goes_to_that_upstream(gateway):
    write(gateway, ".codex/auth.json", '{"tokens": {"access_token": "made-up"}}')
    assert '/chatgpt/backend-api/codex"\nexec\n' in gateway.output("run", "--", fake(gateway, "codex"), "exec")


def test_no_ask_and_a_session_join_the_agents_own_headers(gateway):
    shown = gateway.output(
        "run", "--no-ask", "--", fake(gateway, "gemini"), env={"GEMINI_CLI_CUSTOM_HEADERS": "x-team: a"}
    )
    assert (
        "GEMINI_CLI_CUSTOM_HEADERS=x-team: a, x-toolgate-session: run-" in shown
        and ", x-toolgate-ask: never\n" in shown
    )


def test_no_ask_holds_for_a_program_that_takes_no_headers(gateway, provider):
    base = gateway.start().output("run", "--no-ask", "--", "printenv", "OPENAI_BASE_URL").strip()
    provider.says([bash("touch asked-1")], [Text("Oh.")])
    assert (
        b"nobody is asked" in send(gateway.port, base.split(str(gateway.port))[1] + "/responses", {"input": "hi"}).body
    )
    assert provider.requests[0].path == "/v1/responses"
