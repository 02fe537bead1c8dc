"""Routes, errors, web pages, and stopping."""

import signal
import socket
import subprocess

import pytest

from harness import apis
from harness.client import Agent
from harness.exchange import Watched, send
from harness.gateway import BINARY
from harness.script import PATIENCE, Pause, Raw, Text, bash


def ok(body=b'{"data": []}'):
    return Raw(body, content_type="application/json")


def test_serve_needs_no_configuration(gateway, tmp_path):
    # The usual ports are free in a network of its own, which also keeps the default upstreams out of reach.
    isolated = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*isolated, "true"]).returncode != 0:
        pytest.skip("no network namespace")
    (tmp_path / "toolgate.toml").write_text("this file is in the current folder, and is not read")
    with subprocess.Popen(
        [*isolated, BINARY, "serve"], env=gateway.env, cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as server:
        Watched().follow(server.stdout).wait_for(r"http://127.0.0.1:8787 \(admin: http://127.0.0.1:8788\)")
        server.terminate()
    data = tmp_path / "home/.local/share/toolgate"
    assert server.returncode == 0 and (data / "toolgate.db").exists()
    assert [path.name for path in [data, *data.iterdir()] if path.stat().st_mode & 0o077] == []


def test_another_address_than_loopback_is_refused(gateway):
    gateway.listen = "0.0.0.0:0"
    done = gateway.configure().run("serve")
    assert done.returncode == 1 and "use a loopback address" in done.stderr


def test_a_second_gateway_on_one_store_is_refused(gateway):
    assert "a gateway is running on" in gateway.start().run("serve").stderr


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/v1/models?limit=1000"),
        ("GET", "/v1beta/models/gemini-3"),
        ("HEAD", "/api/hello"),
        ("POST", "/v1/embeddings"),
        ("POST", "/v1beta/models/m:embedContent"),
        ("POST", "/v1/files"),
    ],
)
def test_a_route_that_cannot_return_a_call_passes(gateway, provider, method, path):
    provider.says(ok())
    body = b"any bytes" if method == "POST" else None
    assert send(gateway.start().port, f"/openai{path}", body, method=method).status == 200
    [request] = provider.requests
    assert (request.method, request.path, request.raw) == (method, path, body or b"")


@pytest.mark.parametrize(
    ("method", "path", "shape"),
    [
        ("POST", "/anthropic/v1/messages/batches", {"type", "error"}),
        ("GET", "/anthropic/v1/messages/batches/b/results", {"type", "error"}),
        ("GET", "/openai/v1/responses/resp_1", {"error"}),
        ("GET", "/openai/v1/responses/models", {"error"}),
        ("GET", "/openai/v1/chat/completions", {"error"}),
        ("GET", "/openai/v1/files/f/content", {"error"}),
        ("GET", "/openai/v1/conversations/c/items", {"error"}),
        ("POST", "/openai/v1/threads/t/messages", {"error"}),
        ("POST", "/gemini/v1beta/models/m:batchGenerateContent", {"error"}),
        ("POST", "/gemini/v1beta/interactions", {"error"}),
        ("POST", "/openai/v1/never-heard-of", {"error"}),
    ],
)
def test_any_other_route_is_refused_until_the_named_setting_lets_it_pass(gateway, provider, method, path, shape):
    refused = send(gateway.start().port, path, b"{}", method=method)
    assert (refused.status, refused.json.keys(), provider.requests) == (403, shape, [])
    assert len(gateway.events("refusal")) == 1
    setting = refused.json["error"]["message"].split("add ")[1].split(" under ")[0]
    gateway.configure(upstream=setting)
    provider.says(ok())
    assert send(gateway.port, path, b"{}", method=method).status == 200


def test_a_background_response_is_refused(gateway, provider):
    refused = send(gateway.start().port, "/openai/v1/responses", {"input": "hi", "background": True})
    assert refused.status == 403 and "pass = " in refused.json["error"]["message"] and provider.requests == []


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_websocket_gets_426(gateway, mode):
    gateway.start(settings=f'mode = "{mode}"', upstream='pass = ["**"]')
    assert (
        send(
            gateway.port,
            "/openai/v1/responses",
            headers={"connection": "Upgrade", "upgrade": "websocket"},
            method="GET",
        ).status
        == 426
    )


def test_a_base_url_without_an_upstream_is_explained(gateway):
    refused = send(gateway.start().port, "/v1/messages", {"messages": []})
    assert (
        refused.status == 404 and "/anthropic" in refused.json["error"]["message"] and refused.json["type"] == "error"
    )


def test_a_provider_error_keeps_its_status_headers_and_body(gateway, provider, agent):
    gateway.start()
    provider.says(
        Raw(b'{"error": "slow down"}', 429, "application/json", {"retry-after": "7", "x-should-retry": "true"})
    )
    exchange = agent.begin("go").done()
    assert (exchange.status, exchange.body) == (429, b'{"error": "slow down"}')
    assert (exchange.headers["retry-after"], exchange.headers["x-should-retry"]) == ("7", "true")


def test_a_redirect_does_not_lead_the_agent_past_the_gateway(gateway, provider, one_agent):
    gateway.start()
    provider.says(Raw(b"", 307, headers={"location": f"{provider.url}/v1/messages"}))
    exchange = one_agent.begin("go").done()
    assert exchange.status == 502 and "location" not in exchange.headers


def test_an_upstream_that_is_down_or_silent_is_named(gateway, provider, one_agent):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        gateway.start(url=f"http://127.0.0.1:{silent.getsockname()[1]}", upstream='timeout = "100ms"')
        assert one_agent.begin("go").done().status == 504
    exchange = one_agent.begin().done()
    assert exchange.status == 502 and "cannot reach the upstream `anthropic`" in exchange.json["error"]["message"]


def test_a_hidden_request_is_retried_on_a_pooled_connection(gateway, provider, agent):
    gateway.start()
    provider.says([bash("touch denied-1")], Raw(b"{}", 529, headers={"retry-after-ms": "1"}), [Text("Fine.")])
    agent.headers["idempotency-key"] = "once"
    assert agent.step("go").text.endswith("Fine.")
    assert ["idempotency-key" in request.headers for request in provider.requests] == [True, False, False]
    assert provider.requests[0].connection == provider.requests[1].connection


def test_a_hidden_request_that_fails_for_good_ends_the_reply_normally(gateway, provider, agent):
    gateway.start()
    provider.says([bash("touch denied-1")], Raw(b"{}", 401), [Text("Back.")])
    reply = agent.step("go")
    assert "the provider answered 401" in reply.text and reply.calls == []
    assert agent.step("again").text == "Back." and "forbidden" in provider.requests[-1].results[0]


@pytest.mark.parametrize(
    ("headers", "is_admitted"),
    [
        ({"host": "evil.example:8787"}, False),
        ({"host": "127.0.0.1.evil.example"}, False),
        ({"origin": "https://evil.example"}, False),
        ({"origin": "null"}, False),
        ({"sec-fetch-site": "cross-site"}, False),
        ({"host": "localhost:1", "origin": "http://localhost:3000"}, True),
        ({"host": "[::1]:1"}, True),
        ({"host": "Gate.Example:8787", "origin": "https://app.example"}, True),
    ],
)
def test_a_web_page_is_refused_unless_listed(gateway, provider, headers, is_admitted):
    gateway.start(settings='allowed_hosts = ["gate.example"]\nallowed_origins = ["https://app.example"]')
    provider.says(ok())
    assert send(gateway.port, "/openai/v1/models", headers=headers, method="GET").status == (
        200 if is_admitted else 403
    )
    assert send(gateway.admin_port, "/api/status", headers=headers, method="GET").status == (
        401 if is_admitted else 403
    )


def test_the_admin_api_needs_the_token_and_the_probes_do_not(gateway):
    gateway.start()
    token = (gateway.folder / "data/admin-token").read_text().strip()

    def status(path, token):
        return send(gateway.admin_port, path, headers={"authorization": f"Bearer {token}"}, method="GET").status

    assert [status("/healthz", ""), status("/readyz", "")] == [200, 200]
    assert [status("/api/questions", given) for given in ("", token[:-1], token)] == [401, 401, 200]


def test_sigterm_lets_an_open_reply_finish(gateway, provider, one_agent):
    gateway.start()
    pause = Pause()
    provider.says([Text("One."), pause, bash("ls")])
    exchange = one_agent.begin("go")
    assert pause.reached.wait(PATIENCE)
    gateway.process.terminate()
    gateway.log.wait_for("stopping")
    pause.resume.set()
    assert one_agent.finish(exchange).commands == ["ls"] and gateway.process.wait(PATIENCE) == 0


def test_sigterm_waits_only_so_long(gateway, provider):
    gateway.start(settings='shutdown_timeout = "100ms"')
    provider.says([bash("touch asked-1")])
    exchange = Agent(gateway, apis.CHAT).begin("go")
    gateway.next_question()
    gateway.stop(signal.SIGTERM)
    assert exchange.done().is_broken and "asked-1" not in exchange.seen.text
    assert [answer["answer"] for answer in gateway.events("answer")] == ["cancelled"]
