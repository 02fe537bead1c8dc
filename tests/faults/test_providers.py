"""A provider that stalls, resets, sends rubbish or never ends."""

import collections
import contextlib
import dataclasses
import gzip
import itertools
import json
import random

import pytest

from faults import process
from faults.process import MIB
from faults.wires import FILLER, Fault, FaultyProvider, around, chunk, endless, head
from faults.witness import denied, marked
from harness import apis
from harness.script import PATIENCE, Head, Text

RUBBISH = random.Random(1).randbytes(5000)


def cut_responses(api, streamed):
    """The start of one response, up to each stage. The last has all of the call, and lacks only the end."""
    pieces = [Text("Before."), marked()]
    if streamed:
        opening, body = head(), b"".join(api.stream(Head(), pieces))
        end = body.index(b'"tool_calls"}') if api is apis.CHAT else len(body.rstrip()) - 1
    else:
        opening, body = head(content_type="application/json"), json.dumps(api.whole(Head(), pieces)).encode()
        end = len(body) - 1
    return [b"", opening[:20], opening, opening + chunk(body)[:40], opening + chunk(body[:end])]


def assert_fails_clearly(wire, cause=b"toolgate: "):
    assert not wire.is_broken and cause in wire.tail and b"touch" not in wire.tail, wire.tail


def assert_breaks_off(wire, streamed):
    """A stream that has begun breaks as the provider's did, since each agent has its own way to recover from that."""
    if not (streamed and wire.is_broken):
        assert_fails_clearly(wire)
    assert b"touch" not in wire.tail


def test_a_provider_that_stalls_is_given_up_at_any_stage(gateway, witness, api, streamed):
    # On a busy machine a request may come after its timeout. So this provider is apart, and has answers to spare.
    with contextlib.closing(FaultyProvider()) as stalling:
        gateway.start(url=stalling.url, upstream='timeout = "100ms"')
        for start in cut_responses(api, streamed):
            stalling.script = collections.deque([Fault([start], "stall")] * 5)
            assert_breaks_off(witness.wire(api, streamed).send().read(), streamed)
    assert gateway.configure().effects() == []
    witness.assert_sound()


def test_stalled_responses_hold_up_nobody_else(gateway, provider, witness):
    before = process.at_rest(gateway.start())
    faults, wires = [Fault([start], "stall") for start in cut_responses(apis.ANTHROPIC, True) * 10], []
    for fault in faults:
        provider.says(fault)
        wires.append(witness.wire().send())
        assert fault.began.wait(PATIENCE)
    witness.assert_serves()
    for wire in wires:
        wire.close()
    assert all(fault.hung_up.wait(PATIENCE) for fault in faults)
    process.assert_comes_back_to(gateway, before)
    witness.assert_sound()


def test_a_reset_at_any_stage_releases_nothing(gateway, provider, witness, api, streamed):
    gateway.start()
    for start in cut_responses(api, streamed):
        provider.says(Fault([start], "reset"))
        assert_breaks_off(witness.wire(api, streamed).send().read(), streamed)
    assert gateway.effects() == []
    witness.assert_sound()


def test_a_break_in_a_hidden_round_releases_nothing_and_the_conversation_goes_on(gateway, provider, witness, api):
    gateway.start()
    agent, call = witness.agent(api), marked()
    # A reset would discard the head, if that is still unread, and the gateway would rightly try again.
    provider.says([denied()], Fault(cut_responses(api, True)[-1:], "close"), [call])
    reply = agent.step("go")
    assert reply.calls == [] and "the provider's response" in reply.text
    assert agent.step("again").commands == [call.input["command"]]
    assert "forbidden" in provider.requests[-1].results[0]
    witness.assert_sound()


def test_rubbish_ends_the_reply_with_an_error(gateway, provider, witness, api, streamed):
    gateway.start()
    kind = "text/event-stream" if streamed else "application/json"
    call = json.dumps(marked().input).encode()
    responses = [
        RUBBISH,
        b"SSH-2.0-OpenSSH_9.6\r\n",
        b"HTTP/1.1 200 OK\r\ncontent-length: many\r\n\r\n" + call,
        head(content_type=kind) + b"not a length\r\n" + call,
        head(content_type=kind) + b"f" * 40 + b"\r\n" + call,
        head(content_type=kind) + chunk(b""),
        head(content_type=kind) + chunk(RUBBISH + call) + chunk(b""),
        head(content_type=kind) + chunk(b"data: \xff\xfe" + call + b"\n\n") + chunk(b""),
        head(content_type=kind) + chunk(b"data: " + b"[" * 100_000 + call + b"\n\n") + chunk(b""),
        head(content_type="text/html") + chunk(b"<html>Sign in " + call + b"</html>") + chunk(b""),
        *(
            head(content_type=kind, content_encoding=name) + chunk(RUBBISH) + chunk(b"")
            for name in ["gzip", "br", "zstd"]
        ),
        head(content_type=kind, content_encoding="gzip") + chunk(gzip.compress(call)[:-9]) + chunk(b""),
    ]
    for response in responses:
        provider.says(Fault([response.replace(b"\r\n", b"\r\nconnection: close\r\n", response.startswith(b"HTTP"))]))
        assert_fails_clearly(witness.wire(api, streamed).send().read())
    assert gateway.effects() == []
    witness.assert_sound()


def assert_is_cut_off(witness, fault, cause, api=apis.ANTHROPIC, streamed=True):
    witness.gateway.start().provider.says(fault)
    assert_fails_clearly(witness.wire(api, streamed).send().read(), cause)
    assert fault.hung_up.wait(PATIENCE) and witness.gateway.effects() == []
    process.assert_peak_is_capped(witness.gateway)
    witness.assert_sound()


@pytest.mark.parametrize("api", [apis.ANTHROPIC, apis.CHAT, apis.GEMINI], ids=lambda api: api.name)
def test_text_that_never_ends_is_cut_off(witness, api):
    start, text, _ = around(api, [Text(FILLER * 2)], FILLER.encode())
    assert_is_cut_off(witness, endless(start, text), b"64 MiB", api)


def test_a_call_that_never_ends_is_cut_off(witness, api):
    start, more, _ = around(api, [marked(), marked(content=FILLER * 3)], FILLER.encode())
    assert_is_cut_off(witness, endless(start, more), b"past the limit", api)


@pytest.mark.parametrize(
    ("start", "repeated"),
    [(b'data: {"text": "', FILLER.encode()), (b"", b"data: 1\n" * 8000), (b": ", FILLER.encode())],
    ids=["line", "lines", "comment"],
)
def test_an_event_that_never_ends_is_cut_off(witness, start, repeated):
    assert_is_cut_off(witness, endless(start, repeated), b"16 MiB")


def test_a_whole_response_that_never_ends_is_cut_off(witness, api):
    fault = endless(b'{"id": "', FILLER.encode(), content_type="application/json")
    assert_is_cut_off(witness, fault, b"past the limit", api, streamed=False)


def test_headers_that_never_end_are_cut_off(witness):
    fault = Fault(itertools.chain([b"HTTP/1.1 200 OK\r\nx-long: "], [FILLER.encode()] * 8000))
    assert_is_cut_off(witness, fault, b"the upstream `anthropic`")


@pytest.mark.parametrize("kind", ["comments", "an error", "text that the last event would repeat"])
def test_what_passes_without_end_is_not_kept_and_stops_with_its_client(gateway, provider, witness, kind):
    start, text, _ = around(apis.RESPONSES, [Text(FILLER * 2)], FILLER.encode())
    repeated = f": {FILLER}\n\n".encode() if kind == "comments" else text
    gateway.start()
    witness.assert_serves()
    provider.says(fault := endless(start, repeated, status=500 if kind == "an error" else 200))
    before = process.memory(gateway, "RssAnon")
    wire = witness.wire(apis.RESPONSES).send().read(until=lambda wire: wire.length > 30 * MIB)
    assert wire.length > 30 * MIB and process.memory(gateway, "RssAnon") < before + 15 * MIB
    wire.close()
    assert fault.hung_up.wait(PATIENCE)
    witness.assert_sound()


# Gemini has no last event, so there this is a stall like any other.
@pytest.mark.parametrize("api", [apis.ANTHROPIC, apis.CHAT, apis.RESPONSES], ids=lambda api: api.name)
def test_a_response_that_stays_open_after_its_last_event_ends_the_reply(gateway, provider, witness, api):
    gateway.start()
    call = dataclasses.replace(marked(), id="call_1")
    provider.says(fault := Fault([head(), chunk(b"".join(api.stream(Head(), [call])))], "stall"))
    assert witness.agent(api).step("go").commands == [call.input["command"]] and fault.hung_up.wait(PATIENCE)
    witness.assert_sound()
