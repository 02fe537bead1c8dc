"""Limits, and requests and responses that are not what they should be."""

import gzip
import json
import random

import pytest

from harness import apis
from harness.client import Agent
from harness.exchange import send
from harness.script import Call, Head, Raw, StreamError, Text, bash

MIB = 1 << 20


def assert_has_shape(api, exchange, status):
    expected = api.error("")
    assert exchange.status == status and exchange.json.keys() == expected.keys()
    assert exchange.json["error"].keys() == expected["error"].keys()


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff",
        b'{"messages": 1, "input": 1, "contents": 1}',
        b'{"messages": [1], "input": [1], "contents": [1]}',
        b"[" * MIB,
    ],
    ids=lambda body: repr(body[:20]),
)
def test_an_invalid_request_gets_a_400_in_its_apis_shape(gateway, provider, api, body):
    path, _ = api.request([], True)
    assert_has_shape(api, send(gateway.start().port, path, body), 400)
    assert provider.requests == []


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_request_past_64_mib_gets_a_413(gateway, provider, api, is_compressed):
    path, _ = api.request([], True)
    body = b" " * (64 * MIB + 1)
    exchange = send(
        gateway.start().port,
        path,
        *((gzip.compress(body, 1), {"content-encoding": "gzip"}) if is_compressed else (body,)),
    )
    assert_has_shape(api, exchange, 413)
    assert "64 MiB" in exchange.json["error"]["message"] and provider.requests == []


def test_deep_nesting_in_a_request_passes(gateway, provider):
    body = b'{"messages": [], "metadata": ' + b"[" * MIB + b"]" * MIB + b"}"
    provider.says(Raw(b'{"content": []}', content_type="application/json"))
    assert send(gateway.start().port, "/anthropic/v1/messages", body).status == 200 and provider.requests[0].raw == body


@pytest.mark.slow
def test_a_call_past_16_mib_ends_the_reply_with_an_error(gateway, provider, agent):
    gateway.start()
    provider.says([Text("Big."), bash("ls"), Call("Write", {"file_path": "a", "content": "x" * 16 * MIB})])
    exchange = agent.begin("go").done()
    assert b"16 MiB" in exchange.body and b"Bash" not in exchange.body and gateway.effects() == []


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (Call("other", nested(129)), "128"),
        (bash("echo " + "$(echo " * 129 + ")" * 129), "128"),
        (bash("(" * 100_000), "128"),
        (bash("echo " + "x" * MIB), "1 MiB"),
        (Call("Bash", {"command": "ls", "COMMAND": "touch denied-1"}), "letter case"),
    ],
    ids=["input", "script", "parentheses", "length", "case"],
)
def test_a_call_past_a_limit_is_denied_and_the_turn_goes_on(gateway, provider, api, call, reason):
    gateway.start()
    provider.expects_answers = False
    provider.says([call], [Call("other", nested(128))])
    assert [call.name for call in Agent(gateway, api).step("go").calls] == ["other"]
    assert reason in provider.requests[1].results[0]


@pytest.mark.parametrize("api", [apis.ANTHROPIC, apis.CHAT, apis.RESPONSES], ids=lambda api: api.name)
@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ('{"command": "ls"', "not valid JSON"),
        ('{"command": "ls", "command": "ls"}', "duplicate key"),
        ('"{}"', "not a JSON object"),
    ],
)
def test_arguments_that_agents_could_read_differently_are_denied(gateway, provider, api, arguments, reason):
    gateway.start()
    provider.expects_answers = False
    provider.says([Call("Bash", arguments)], [Text("Oh.")])
    assert Agent(gateway, api).step("go").calls == [] and reason in provider.requests[1].results[0]


@pytest.mark.parametrize("is_broken", [False, True], ids=["ended", "broken"])
def test_a_cut_stream_releases_no_call(gateway, provider, api, is_broken):
    gateway.start()
    stream = b"".join(api.stream(Head(), [Text("Before."), bash("ls unique")]))
    # Chat is complete with its finish reason, and the others with their last event.
    end = stream.index(b'"tool_calls"}') if api is apis.CHAT else len(stream.rstrip()) - 1
    for cut in [*range(0, end, 97), stream.rindex(b"data:", 0, end), end]:
        provider.says(Raw(stream[:cut], broken=is_broken))
        exchange = Agent(gateway, api).begin("go").done()
        assert b"unique" not in exchange.body and b"Bash" not in exchange.body
        assert exchange.is_broken or b"toolgate: the provider's response" in exchange.body
    assert gateway.effects() == []


def test_an_unreadable_event_ends_the_reply_with_an_error(gateway, provider, api):
    gateway.start()
    first, *rest = api.stream(Head(), [Text("Before."), bash("ls")])
    provider.says(Raw([first, b"data: {not json}\n\n", *rest]))
    agent = Agent(gateway, api)
    with pytest.raises(StreamError, match="cannot be read"):
        agent.step("go")
    assert gateway.effects() == [] and len(gateway.events("refusal")) == 1


@pytest.mark.slow
def test_mangled_traffic_never_releases_a_denied_call_or_stops_the_gateway(gateway, provider, api):
    gateway.start()
    chance, agent = random.Random(1), Agent(gateway, api)
    provider.says([Text("One."), bash("touch denied-1"), bash("ls")])
    agent.step("go")
    path, body = agent.request()
    stream = b"".join(api.stream(Head(), [Text("Two."), bash("touch denied-2")]))
    values = [None, 0, -1, 2**70, "", "x", [], [[]], [{}], {}, True]

    def mangle(value):
        if chance.random() < 0.04:
            return chance.choice(values)
        if isinstance(value, dict):
            return {key: mangle(inner) for key, inner in value.items() if chance.random() > 0.02}
        return [mangle(inner) for inner in value] if isinstance(value, list) else value

    for _ in range(150):
        lines = [
            b"data: " + json.dumps(mangle(json.loads(line[5:]))).encode() if line.startswith(b"data: {") else line
            for line in stream.splitlines()
        ]
        provider.script.clear()
        provider.says(Raw(b"\n".join(lines) + b"\n"), Raw(b"{}", 401))
        exchange = send(gateway.port, path, mangle(body))
        assert not exchange.is_broken
        assert not (b'"Bash"' in exchange.body and b"touch denied-2" in exchange.body), exchange.body
