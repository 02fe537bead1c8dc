"""Reaching a provider or Slack: TLS, HTTP/2 and `HTTPS_PROXY`."""

import contextlib

import h2.config
import h2.connection
import h2.events
import pytest

from harness import apis
from harness.provider import Provider
from harness.script import Head, Text, bash
from harness.slack import Slack
from harness.tunnel import certified, serving, tunnelling

EXTRA_CA = 'extra_ca = "ca.pem"'


@pytest.fixture
def tls(tmp_path):
    return certified(tmp_path, "localhost", "provider.test")


@pytest.fixture
def provider(tls):
    with contextlib.closing(Provider(tls)) as provider:
        yield provider


def test_a_certificate_needs_a_platform_root_or_the_extra_ca(gateway, provider, one_agent):
    url = f"https://localhost:{provider.port}"
    gateway.start(url=url)
    assert one_agent.begin("go").done().status == 502 and provider.requests == []
    provider.says([Text("Extra.")], [Text("Platform.")])
    gateway.configure(url=url, settings=EXTRA_CA).restart()
    assert one_agent.step().text == "Extra."
    gateway.env["SSL_CERT_FILE"] = str(gateway.folder / "ca.pem")
    gateway.configure(url=url).restart()
    assert one_agent.step("again").text == "Platform."


def test_http2_is_used_where_it_is_offered(gateway, tls, one_agent):
    tls.set_alpn_protocols(["h2"])
    script, streams = [[bash("touch denied-1")], [bash("ls")]], []

    def speak_http2(connection):
        connection, peer = (
            tls.wrap_socket(connection, server_side=True),
            h2.connection.H2Connection(h2.config.H2Configuration(client_side=False)),
        )
        peer.initiate_connection()
        with connection, contextlib.suppress(OSError):
            while received := connection.recv(65536):
                for ended in (
                    event for event in peer.receive_data(received) if isinstance(event, h2.events.StreamEnded)
                ):
                    streams.append(ended.stream_id)
                    peer.send_headers(ended.stream_id, [(":status", "200"), ("content-type", "text/event-stream")])
                    peer.send_data(
                        ended.stream_id, b"".join(apis.ANTHROPIC.stream(Head(), script.pop(0))), end_stream=True
                    )
                connection.sendall(peer.data_to_send())

    with serving(speak_http2) as port:
        gateway.start(url=f"https://localhost:{port}", settings=EXTRA_CA)
        assert one_agent.step("go").commands == ["ls"] and streams == [1, 3]


@pytest.mark.parametrize(
    ("host", "no_proxy", "tunnels"), [("provider.test", "other.test", 1), ("localhost", "localhost", 0)]
)
def test_https_proxy_is_used_unless_no_proxy_names_the_host(gateway, provider, one_agent, host, no_proxy, tunnels):
    with tunnelling({provider.port: provider.port}) as (port, requests):
        gateway.env |= {"HTTPS_PROXY": f"http://dev:made-up@127.0.0.1:{port}", "NO_PROXY": no_proxy}
        gateway.start(url=f"https://{host}:{provider.port}", settings=EXTRA_CA)
        provider.says([Text("Through.")])
        assert one_agent.step("go").text == "Through."
    assert [request.startswith(f"CONNECT {host}:") and "Basic " in request for request in requests] == [True] * tunnels


@pytest.mark.slow
def test_slack_is_reached_with_the_same_roots_and_proxy(gateway, provider, tls, one_agent):
    with (
        contextlib.closing(Slack(tls, "provider.test")) as slack,
        tunnelling({slack.port: slack.port, slack.socket_port: slack.socket_port}) as proxy,
    ):
        gateway.env |= {"HTTPS_PROXY": f"http://127.0.0.1:{proxy[0]}", "NO_PROXY": "localhost"}
        table = slack.settings(gateway, 'U0ME = { principal = "local" }')
        gateway.start(url=f"https://localhost:{provider.port}", settings=EXTRA_CA + table)
        provider.says([bash("touch asked-1")])
        exchange = one_agent.begin("go")
        slack.click(slack.message(gateway.next_question()), "Allow once", "U0ME")
        assert one_agent.finish(exchange).commands == ["touch asked-1"]
        slack.socket_url = f"ws://provider.test:{slack.socket_port}"
        slack.connections[0].close()
        gateway.log.wait_for("Slack names a WebSocket without TLS")
        gateway.stop()
