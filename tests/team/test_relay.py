"""The agent's credential stays in `run`, in `relay` or in a private file, and is kept fresh there."""

import json
import os
import pathlib
import random
import re
import socket
import subprocess
import urllib.parse

import pytest
import trustme

from harness.exchange import Exchange, send
from harness.gateway import KEYS
from harness.laptop import HELD_KEY, printed_json, sign_in_to_team, start_relay, start_team, use_team
from harness.script import PATIENCE, Pause, Raw, Text, bash

pytestmark = pytest.mark.slow
CHAT = "/openai/v1/chat/completions"


def prompt(text, **more):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **more}


class Run:
    """A program that tells its environment and waits, while the test makes the requests in its place."""

    def __init__(self, laptop, *arguments, env=None):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = laptop.spawn("run", "--", "sh", "-c", "env; echo; read a", *arguments, env=env, **pipes)
        self.env = dict(line.strip().split("=", 1) for line in iter(self.process.stdout.readline, "\n"))
        self.port, self.key = urllib.parse.urlsplit(self.env["OPENAI_BASE_URL"]).port, self.env["TOOLGATE_KEY"]

    def begin(self, body, path=CHAT):
        return Exchange(self.port, path, body, {"authorization": f"Bearer {self.key}"})

    def end(self):
        return self.process.communicate("\n", timeout=PATIENCE)[1]


@pytest.fixture
def team(gateway, provider):
    team = start_team(gateway.folder, provider, policies=["builtin:baseline"])
    use_team(gateway, team)
    yield team
    team.stop()


def test_the_agent_gets_a_pass_that_works_only_at_its_own_run(gateway, provider, team):
    key, token = team.key("ann"), team.key("ann", "--console")
    run = Run(gateway, f"--key={key}", env={"TOOLGATE_KEY": key, "TOOLGATE_TOKEN": token, "COPY": f"a {key}"})
    other = Run(gateway, env={"TOOLGATE_KEY": key})
    assert key not in str(run.env) and token not in str(run.env) and run.env["COPY"] == f"a {run.key}"
    for name in ["environ", "cmdline"] if os.geteuid() == 0 else ["cmdline"]:
        assert not re.search(rb"tg[kc]_", pathlib.Path(f"/proc/{run.process.pid}/{name}").read_bytes())

    in_path = urllib.parse.urlsplit(run.env["OPENAI_BASE_URL"]).path + "/chat/completions"
    places = [(in_path, {}), (f"{CHAT}?key={run.key}", {}), (CHAT, {"x-toolgate-key": run.key, "x-copy": run.key})]
    places += [(CHAT, {name: run.env["OPENAI_API_KEY"]}) for name in ["x-api-key", "x-amz-security-token"]]
    for number, (path, headers) in enumerate(places):
        provider.says([Text("Served.")])
        assert send(run.port, path, prompt(f"{number}: {run.key}"), headers).status == 200
        assert send(other.port, path, prompt("a"), headers).status == 401
        assert send(team.port, path, prompt("a"), headers).status == 401
    assert all(HELD_KEY in str(own.headers) and not re.search("tg[kr]_", repr(own)) for own in provider.requests)
    assert {event["principal"] for event in team.events("request")} == {"ann"}

    chance = random.Random(1)
    for _ in range(60):
        at = chance.randrange(len(run.key))
        wrong = run.key[:at] + chance.choice(["", "x", "%", "?", "tgr_", "00"]) + run.key[at + 1 :]
        path, headers = chance.choice([(f"/~relay-{wrong}{CHAT}", {}), (CHAT, {"authorization": f"Bearer {wrong}"})])
        assert send(run.port, path, prompt("a"), headers).status == 401, wrong

    provider.says([bash(f"curl localhost:{run.port}/a")], [bash("toolgate token")], [Text("No way.")])
    assert b"No way." in run.begin(prompt("reach it")).done().body
    assert [verdict["rule"] for verdict in team.events("verdict")] == ["reach-the-gateway", "use-the-users-sign-in"]

    inner = Run(gateway, env=run.env)
    provider.says([Text("Nested.")])
    assert inner.key != run.key and b"Nested." in inner.begin(prompt("nested")).done().body
    assert "made no request" not in inner.end() + run.end()
    other.end()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", run.port))


def test_the_relay_changes_nothing_of_how_a_reply_comes_or_fails(gateway, provider, team):
    run = Run(gateway, env={"TOOLGATE_KEY": team.key("ann")})
    first = f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': 'Early'}}]})}\n\n".encode()
    provider.says(Raw([first, left := Pause()]), Raw([first, killed := Pause()]))
    leaving = run.begin(prompt("leave", stream=True))
    leaving.seen.wait_for("Early")
    leaving.hang_up()
    assert left.hung_up.wait(PATIENCE)
    assert (
        send(run.port, "/openai/v1/responses", None, {"x-api-key": run.key, "upgrade": "websocket"}, "GET").status
        == 426
    )

    cut = run.begin(prompt("cut", stream=True))
    cut.seen.wait_for("Early")
    team.stop()
    assert cut.done().is_broken and killed.hung_up.wait(PATIENCE)
    refused = run.begin(prompt("away")).done()
    assert refused.is_broken and not hasattr(refused, "status")
    team.start()
    provider.says([Text("Back.")])
    assert b"Back." in run.begin(prompt("long " * 400_000)).done().body
    team.output("keys", "revoke", "ann")
    assert b"revoked" in run.begin(prompt("revoked")).done().body
    run.end()


def test_the_relay_checks_the_gateways_certificate_as_the_commands_do(gateway, provider, request):
    authority, files = trustme.CA(), 'tls = { certificate = "../both.pem", key = "../both.pem" }'
    authority.cert_pem.write_to_path(gateway.folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(gateway.folder / "both.pem")
    team = start_team(gateway.folder, provider, f"{files}\n{KEYS}")
    request.addfinalizer(team.stop)
    gateway.config.write_text('extra_ca = "ca.pem"')
    run = Run(gateway, env={"TOOLGATE_URL": f"https://127.0.0.1:{team.port}", "TOOLGATE_KEY": team.key("ann")})
    provider.says([Text("Served.")])
    assert b"Served." in run.begin(prompt("trusted")).done().body
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(gateway.folder / "both.pem")
    team.restart()
    assert run.begin(prompt("another authority")).done().is_broken
    run.end()


def test_a_token_that_the_gateway_refuses_is_renewed_until_the_sign_in_ends(gateway, provider, request):
    issuer, team = sign_in_to_team(gateway, request, seconds=3)
    old, run = gateway.output("token").strip(), Run(gateway)
    assert "eyJ" not in str(run.env)
    team.until(lambda: send(team.port, "/~toolgate", None, {"authorization": f"Bearer {old}"}, "GET").status == 401)
    issuer.change(seconds=600)
    provider.says([Text("Expired.")], [Text("Refused.")])
    assert b"Expired." in run.begin(prompt("after the expiry")).done().body

    # The token seems fresh, as on a laptop whose clock is behind.
    [file] = gateway.folder.glob("home/.local/share/toolgate/logins/*.json")
    file.write_text(file.read_text().replace(gateway.output("token").strip(), old))
    assert b"Refused." in run.begin(prompt("after a 401")).done().body
    assert gateway.output("token").strip() != old
    gateway.output("logout")
    ended = run.begin(prompt("signed out")).done()
    assert ended.status == 401 and "toolgate login" in ended.json["error"]["message"]
    run.end()


def test_connect_gives_a_helper_or_the_relay_and_never_the_key(gateway, provider, team, request):
    key = team.key("ann")
    assert "token --save" in gateway.run("token").stderr and "token --save" in gateway.output("connect", "claude")
    for wrong in ["", "tgk_0", team.key("ann", "--console")]:
        assert gateway.run("token", "--save", input=wrong).returncode == 1
    gateway.output("token", "--save", input=f"\ufeff {key}\r\n")
    [file] = gateway.folder.glob("home/.local/share/toolgate/logins/*.key")
    assert file.stat().st_mode & 0o077 == 0 and "knows you as ann" in gateway.run("doctor", env={"PATH": ""}).stdout
    helper = json.loads(printed_json(gateway.output("connect", "claude")))["apiKeyHelper"]
    assert subprocess.check_output(helper, shell=True, env={"HOME": gateway.env["HOME"]}, text=True) == f"{key}\n"

    start_relay(gateway, request)
    printed = gateway.output("connect", "other", "--service", "systemd")
    assert key not in printed and re.search(r'ExecStart=.* "relay"\n', printed) and "Do this first" not in printed
    url = urllib.parse.urlsplit(re.search(r"OPENAI_BASE_URL=(\S+)", printed)[1])
    provider.says([Text("Served.")])
    body = prompt("hi")
    assert b"Served." in send(url.port, f"{url.path}/chat/completions", body).body
    assert send(url.port, CHAT, body).status == 401 and "--port" in gateway.run("relay").stderr
    assert gateway.output("run", "--", "true", env={"OPENAI_BASE_URL": url.geturl()}) == ""
    gateway.output("token", "--forget")
    assert not file.exists()


def test_an_agent_whose_address_is_fixed_gets_the_key_with_a_warning(gateway, team):
    key, agent = team.key("ann"), gateway.write("bin/dsh", "#!/bin/sh\necho $DEEPSEEK_API_KEY")
    gateway.write("home/.dsh/settings.yaml", f"baseURL: {team.url}/deepseek/anthropic")
    done = gateway.run("run", "--", agent, env={"TOOLGATE_KEY": key})
    assert done.stdout.strip() == key and "commands can read" in done.stderr
    gateway.write("home/.dsh/settings.yaml", f"baseURL: http://127.0.0.1:1/~relay-tgr_{'0' * 64}/deepseek/anthropic")
    refused = gateway.run("run", "--", agent, env={"TOOLGATE_KEY": key})
    assert refused.returncode == 1 and f"put {team.url}/NAME" in refused.stderr
