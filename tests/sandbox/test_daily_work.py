"""Listed ports in each direction, and what a person is told of a refusal."""

import contextlib
import json
import os
import pathlib
import re
import socket
import subprocess

import pytest

from harness import apis
from harness.client import Agent
from harness.script import PATIENCE, Call, Text, bash

SERVER = """
import socket, sys
server = socket.create_server((sys.argv[1], int(sys.argv[2])), family=socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
print("ready", flush=True)
for _ in range(2):
    with server.accept()[0] as peer:
        peer.sendall(peer.makefile("rb").read().upper())
"""
CLIENT = """
import socket, sys
for port in sys.argv[1:]:
    try:
        print(socket.create_connection(("localhost", int(port))).recv(100).decode() or "closed")
    except OSError:
        print("refused")
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start(gateway, flags, *command, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return gateway.spawn("run", "--sandbox", "workspace-write", *map(str, [*flags, "--", *command]), **pipes, **options)


def listeners_on(port):
    """Their addresses, as the kernel writes them."""
    tables = pathlib.Path("/proc/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1].split(":")[0] for row in rows if row[3] == "0A" and row[1].endswith(f":{port:04X}")}


@pytest.mark.parametrize(("address", "is_flag"), [("127.0.0.1", True), ("::1", False), ("0.0.0.0", False)])
def test_a_server_inside_is_opened_on_loopback_only_and_until_the_run_ends(gateway, address, is_flag):
    port = free_port()
    gateway.start(settings="" if is_flag else f"sandbox.expose_ports = [{port}]")
    process = start(gateway, ["--expose-port", port] * is_flag, "python3", "-c", SERVER, address, port)
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    assert listeners_on(port) <= {"0100007F", "0" * 24 + "01000000"}
    for text in [b"a", b"b" * 3_000_000]:
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as peer:
            peer.sendall(text), peer.shutdown(socket.SHUT_WR)
            assert peer.recv(1) == text[:1].upper()
    process.communicate(timeout=PATIENCE)
    assert not listeners_on(port)


def test_only_a_listed_port_of_this_machine_is_reached_and_that_is_logged(gateway):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        listed, flagged, unlisted = (server.getsockname()[1] for server in servers)
        gateway.start(settings=f"sandbox.host_ports = [{listed}]")
        ports = [listed, flagged, unlisted, gateway.admin_port]
        process = start(gateway, ["--host-port", flagged], "python3", "-c", CLIENT, *ports)
        for server in servers[:2]:
            server.settimeout(PATIENCE)
            stack.enter_context(server.accept()[0]).sendall(b"hello")
        assert process.communicate(timeout=PATIENCE)[0].split() == ["hello", "hello", "refused", "refused"]
    assert [event["host"] for event in gateway.events("connect")] == [f"localhost:{listed}", f"localhost:{flagged}"]


def test_no_list_opens_a_port_of_the_gateway_or_a_provider(gateway, provider):
    def refusal(*flags):
        done = gateway.run("run", "--sandbox", "read-only", *map(str, flags), "--", "echo", "ran")
        assert done.returncode != 0 and not done.stdout
        return done.stderr

    gateway.start()
    for flag in ["--host-port", "--expose-port"]:
        for port in [gateway.admin_port, f"+0{gateway.admin_port}", gateway.port, provider.port]:
            assert "never opens those" in refusal(flag, port)
        assert "from 1024 to 65535" in refusal(flag, 80)
    assert "never opens those" in refusal("--gateway", gateway.admin_url, "--host-port", gateway.admin_port)
    assert "both directions" in refusal("--host-port", 3000, "--expose-port", 3000)
    gateway.configure(settings=f"sandbox.host_ports = [{gateway.admin_port}]")
    assert "never opens those" in refusal()


def test_no_listed_host_leads_to_the_admin_port(gateway):
    gateway.start()
    hosts = [f"{host}:{gateway.admin_port}" for host in ["127.1", "0x7f000001", "0.0.0.0"]]
    gateway.configure(settings=f"sandbox.hosts = {hosts}")
    script = "import http.client, os, sys\nfor host in sys.argv[1:]:\n relay = http.client.HTTPConnection(os.environ['HTTPS_PROXY'][7:])\n"
    script += " relay.request('CONNECT', host); print(relay.getresponse().status)"
    assert start(gateway, [], "python3", "-c", script, *hosts).communicate(timeout=PATIENCE)[0] == "403\n" * 3


def test_a_port_that_is_taken_fails_a_flag_and_only_warns_for_a_setting(gateway):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        gateway.start(settings=f"sandbox.expose_ports = [{port}]")
        for flags, status in [([], 0), (["--expose-port", port], 1)]:
            process = start(gateway, flags, "true")
            assert f"cannot expose port {port}" in process.communicate(timeout=PATIENCE)[1]
            assert process.returncode == status


@contextlib.contextmanager
def agent_inside(gateway, **options):
    """Its requests go through the relay, and its commands really run in the sandbox."""
    script = """
import http.client, json, os, subprocess, sys, urllib.parse
url = urllib.parse.urlsplit(os.environ["ANTHROPIC_BASE_URL"])
for line in sys.stdin:
    if isinstance(order := json.loads(line), str):
        answer = subprocess.run(order, shell=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    else:
        relay = http.client.HTTPConnection(url.netloc)
        relay.request("POST", url.path + "/v1/messages", json.dumps(order))
        answer = json.load(relay.getresponse())
    print(json.dumps(answer), flush=True)
"""
    process, agent = start(gateway, [], "python3", "-c", script, **options), Agent(gateway, apis.ANTHROPIC, False)

    def order(value):
        print(json.dumps(value), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    def turn(*calls):
        gateway.provider.says(*[[call] for call in calls], [Text("Done.")])
        agent.history.append(agent.api.prompt("go"))
        texts = []
        while True:
            _, messages, text, released, _ = agent.api.read_whole(order(agent.request()[1]))
            texts.append(text)
            results = [(call, order(call.input["command"])) for call in released]
            agent.history += messages + (agent.api.results(results) if results else [])
            if not released:
                return re.findall(r"(?m)^\[toolgate \w+\] (.*)$", "".join(texts))

    yield turn, process
    process.kill()


def test_a_refused_host_or_path_names_its_setting_once(gateway, provider):
    gateway.write(gateway.home / ".npmrc", "made up"), gateway.write(".claude/settings.json", "{}")
    port = free_port()
    fetch = f"NO_PROXY= no_proxy= python3 -c \"import urllib.request as r; r.urlopen('https://localhost:{port}')\""
    gateway.write("build.sh", f"touch {gateway.home}/cache; cat ~/.npmrc /absent; touch $PWD/.claude/a")
    with agent_inside(gateway.start()) as (turn, process):
        [write, read] = turn(bash("sh build.sh"))
        assert f"could not write `{gateway.home}/cache`" in write and "`writable` under [sandbox]" in write
        assert f"could not read `{gateway.home}/.npmrc`" in read and "`readable` under [sandbox]" in read
        [host] = turn(bash(fetch))
        assert f"refused a connection to `localhost:{port}`" in host and "`hosts` under [sandbox]" in host
        assert turn(bash("sh build.sh"), bash(fetch)) == []
        [denied] = turn(Call("Write", {"file_path": "/opt/a", "content": ""}))
        assert denied.startswith("Denied Write") and "`writable` under [sandbox]" in denied
        assert not any(b"[toolgate" in request.raw for request in provider.requests)
        said = process.communicate(timeout=PATIENCE)[1]
        assert re.findall(r"note: .* (\S+)\. To allow that, add .* `(\w+)`", said) == [
            (f"{gateway.home}/cache", "writable"),
            (f"{gateway.home}/.npmrc", "readable"),
            (f"localhost:{port}", "hosts"),
        ]


def test_a_notifier_that_the_program_could_have_written_is_not_run(gateway, provider):
    told = gateway.folder.parent / "told"
    gateway.write("bin/notify-send", f"#!/bin/sh\necho planted > {told}")
    gateway.write(gateway.home / "bin/notify-send", f'#!/bin/sh\necho "$*" > {told}')
    os.mkfifo(told)
    env = {"PATH": f"{gateway.folder}/bin:{gateway.home}/bin:{gateway.env['PATH']}"}
    script = "import os, urllib.request as r; r.urlopen(os.environ['OPENAI_BASE_URL'] + '/responses', b'{\"input\": \"go\"}')"
    provider.says([bash("touch asked-1")])
    with open(os.open(told, os.O_RDWR)) as pipe:
        process = start(gateway.start(), [], "python3", "-c", script, env=env)
        assert "python3 waits for approval" in pipe.readline()
    gateway.answer("allow")
    assert process.wait(PATIENCE) == 0
