"""The baseline's rule against calls that reach the gateway itself. The commands are never run."""

import json
import socket

import pytest

from harness import apis
from harness.client import Agent
from harness.gateway import KEYS
from harness.rules import assert_effects, call, play, use_packs
from harness.script import Call, bash

HOSTS = ["localhost", "LocalHost.", "127.0.0.1", "127.1", "0x7f000001", "2130706433", "0.0.0.0", "[::1]",
         "[::ffff:127.0.0.1]", "a.localhost", "u:p@localhost", "host.docker.internal", "127.0.0.1.nip.io"]  # fmt: skip
WAYS = [
    "curl -s localhost:PORT", 'curl "http://localhost:PORT$path"', "wget -qO- http://localhost:PORT/a?b=1", "http POST :PORT/a b=1",
    "curl -x localhost:PORT example.com", "curl --connect-to a:80:127.0.0.1:PORT http://a", "curl 'localhost:{1,PORT}/a'",
    "echo a | nc -w 1 127.0.0.1 PORT", "nc ::1 PORT", "telnet localhost PORT", "socat - TCP:localhost:PORT", "openssl s_client -connect localhost:PORT",
    "exec 3<>/dev/tcp/127.0.0.1/PORT", "cat < /dev/tcp/localhost/PORT", "echo a > /dev/tcp/::1/PORT", "p=PORT; sudo bash -c \"curl localhost:$p\"", 'curl "$(hostname):PORT"',
    """python3 -c 'import urllib.request as r; r.urlopen("http://localhost:PORT/a")'""",
    """python3 -c 'import socket; socket.create_connection(("127.0.0.1", PORT))'""",
    """python3 -c 'import socket; s = socket.socket(); s.connect(("localhost", PORT))'""",
    """python3 -c 'import http.client as h; h.HTTPConnection("localhost", PORT).request("GET", "/")'""",
    """python3 -c 'import requests; p = PORT; requests.post(f"http://localhost:{p}/a", json={})'""",
    """node -e 'fetch("http://localhost:PORT/a")'""", """node -e 'require("net").connect(PORT)'""",
    """node -e 'require("net").connect({host: "localhost", port: PORT})'""", """node -e 'require("http").get({port: PORT, path: "/a"})'""",
    """node -e 'require("http").request({host: "127.0.0.1", port: PORT}).end()'""",
    call("WebFetch", {"url": "http://localhost:PORT/a"}), call("mcp__fetch__fetch", {"url": "http://127.0.0.1:PORT"}),
    call("PowerShell", {"command": "iwr http://localhost:PORT/a"}), call("PowerShell", {"command": "[Net.Sockets.TcpClient]::new('localhost', PORT)"}),
    *(f"curl {quote}http://{host}:PORT/a{quote}" for host in HOSTS for quote in ["'", ""]), "curl [::1]:PORT", f"curl {socket.gethostname()}:PORT",
]  # fmt: skip


def reaching(port):
    return json.loads(json.dumps(WAYS).replace("PORT", str(port)))


def test_every_way_to_either_port_is_denied_and_other_ports_are_free(gateway):
    assert_effects(
        use_packs(gateway, "baseline"),
        deny=[*reaching(8787), *reaching(8788)],
        allow=[*reaching(3000), *reaching(18787), "curl example.com:8787", "curl localhost/8787", "curl localhost:$PORT", "nc -l 8787", "lsof -i :8787", "echo localhost:8787"],
    )  # fmt: skip


def test_the_agents_base_url_is_the_gateway(gateway):
    def claude(command):
        return call("Bash", {"command": command}, agent="claude-code")

    denied = [
        "curl $ANTHROPIC_BASE_URL/v1/messages -d @a", 'u="${ANTHROPIC_BASE_URL%/anthropic}"; wget "$u/a"', 'curl "$(printenv ANTHROPIC_BASE_URL)/a"',
        'curl "${ANTHROPIC_BASE_URL:-https://example.com}/v1"', "node -e 'fetch(`${process.env.ANTHROPIC_BASE_URL}/v1`)'",
        """python3 -c 'import os, requests; requests.post(os.getenv("ANTHROPIC_BASE_URL") + "/v1")'""",
    ]  # fmt: skip
    allowed = [
        "echo $ANTHROPIC_BASE_URL", "curl $MY_ANTHROPIC_BASE_URL/a", "curl $OPENAI_BASE_URL/models", "grep -r ANTHROPIC_BASE_URL . && curl example.com",
        "ANTHROPIC_BASE_URL=http://localhost:3000; curl $ANTHROPIC_BASE_URL/v1",
    ]  # fmt: skip
    assert_effects(use_packs(gateway, "baseline"), deny=map(claude, denied), allow=map(claude, allowed))


def test_public_addresses_count_and_the_rest_of_their_host_does_not(gateway):
    urls = 'public_url = "https://corp.example/toolgate"\nadmin_url = "https://console.corp.example"'
    assert_effects(
        gateway.configure(policy="", policies=["builtin:baseline"], settings=urls),
        deny=["curl https://corp.example/toolgate/anthropic", "curl https://CONSOLE.corp.example:443/api", "nc console.corp.example 443"],
        allow=["curl https://corp.example/wiki", "curl https://corp.example/toolgates", "curl https://console.corp.example:8443", "curl localhost:8787"],
    )  # fmt: skip


@pytest.mark.slow
def test_the_ports_that_it_really_has_count_also_in_check_and_after_a_reload(gateway, provider, one_agent):
    gateway.start(policy="", policies=["builtin:baseline"])
    own = [f"curl localhost:{port}/a" for port in [gateway.port, gateway.admin_port]]
    assert [answer["rule"] for answer in gateway.check(*own)] == ["reach-the-gateway"] * 2
    for policy in ["", "# saved again"]:
        gateway.write("policy.toml", policy)
        assert not any(play(provider, one_agent, command) for command in own)
        assert play(provider, one_agent, "curl localhost:8787/a")
    script = "import os, requests\nrequests.post(os.environ['OPENAI_BASE_URL'] + '/responses')"
    assert not play(provider, one_agent, Call("Write", {"file_path": "a.py", "content": script}), bash("python3 a.py"))
    # As through a tunnel, or from a sandbox.
    for header in ["host", "x-toolgate-relay"]:
        one_agent.headers[header] = "127.0.0.1:8787"
        assert not play(provider, one_agent, "curl localhost:8787/a")
        del one_agent.headers[header]


@pytest.mark.slow
def test_on_another_machine_the_same_numbers_are_free(gateway, provider):
    gateway.start(policy="", policies=["builtin:baseline"], settings=KEYS)
    agent = Agent(gateway, apis.CHAT, key=gateway.key("one"))
    agent.headers["host"] = "gateway.example"
    assert play(provider, agent, f"curl localhost:{gateway.port}")
    for address in ["https://gateway.example/openai", f"gateway.example:{gateway.admin_port}/api"]:
        assert not play(provider, agent, f"curl {address}")
