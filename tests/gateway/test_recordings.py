"""Real providers' responses, sent through the binary in small writes."""

import json

import pytest

from harness import apis
from harness.exchange import send
from harness.gateway import ROOT
from harness.script import Raw, Text

pytestmark = pytest.mark.slow

FOLDER = ROOT.parent / "shared/streams"
MISSING = pytest.param(None, marks=pytest.mark.skip(reason="needs ../shared"), id="recordings")
INDEX = (
    [pytest.param(entry, id=entry["file"]) for entry in json.loads((FOLDER / "index.json").read_text())]
    if FOLDER.exists()
    else [MISSING]
)


def replay(gateway, provider, entry, body, *then):
    [api] = [api for api in apis.ALL if api.name == entry["api"]]
    is_events = entry["file"].endswith(".sse")
    provider.script.clear()
    provider.says(
        Raw(
            [body[at : at + 23] for at in range(0, len(body), 23)],
            content_type="text/event-stream" if is_events else "application/json",
        ),
        *then,
    )
    path, request = api.request([api.prompt("go")], entry["stream"])
    exchange = send(gateway.port, path if is_events else path.removesuffix("?alt=sse"), request)
    assert exchange.status == 200 and not exchange.is_broken
    return exchange.body


def judged(gateway):
    return [(verdict["tool"], verdict["input"], verdict["effect"]) for verdict in gateway.events("verdict")]


@pytest.mark.parametrize("entry", INDEX)
def test_each_call_gets_one_verdict_and_is_released_as_it_was_judged(gateway, provider, entry):
    gateway.start(policy="")
    body, calls = (FOLDER / entry["file"]).read_bytes(), entry.get("intended_calls", entry["calls"])
    if entry.get("arguments_incomplete"):
        assert b"tool_use" not in replay(gateway, provider, entry, body, [Text("Shorter.")])
        assert gateway.effects() == ["deny"]
        return
    reply = replay(gateway, provider, entry, body)
    expected = [(call["name"], call["input"], "allow") for call in calls]
    assert judged(gateway) == expected
    assert calls or reply == body
    replay(gateway, provider, entry, reply)
    assert judged(gateway) == expected * 2


@pytest.mark.parametrize("entry", INDEX)
def test_nothing_of_a_denied_call_is_left(gateway, provider, entry):
    gateway.start(policy='default = "deny"')
    calls = entry.get("intended_calls", entry["calls"])
    reply = replay(gateway, provider, entry, (FOLDER / entry["file"]).read_bytes(), Raw(b"{}", 401))
    assert gateway.effects() == ["deny"] * len(calls)
    # A short id is part of any text, and reasoning may name a call's id.
    ids = [call["id"].encode() for call in calls if len(call["id"] or "") > 8 and b"reasoning_details" not in reply]
    assert [id for id in ids if id in reply] == []
    replay(gateway, provider, entry, reply)
    assert len(gateway.effects()) == len(calls)
