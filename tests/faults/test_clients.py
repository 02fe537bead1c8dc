"""Clients that read slowly, send slowly or vanish."""

import itertools
import socket

import pytest

from faults import process
from faults.process import MIB
from faults.wires import flood
from faults.witness import IS_LONG, denied, marked
from harness.gateway import POLICY, hook
from harness.script import PATIENCE, Pause, Text

# Far more than the sockets on the way can hold.
LENGTH = 48 * MIB


def wait_until_stuck(witness, response):
    """That is when a whole step of another agent goes by, and no byte more of the response is taken."""

    def is_stuck():
        before = response.sent
        witness.assert_serves()
        return response.sent == before > 0

    assert response.began.wait(PATIENCE)
    witness.gateway.until(is_stuck)


def test_a_client_that_does_not_read_slows_only_its_own_provider_and_loses_nothing(gateway, provider, witness):
    gateway.start()
    provider.says(response := flood(LENGTH, call := marked()))
    wire = witness.wire().send()
    wait_until_stuck(witness, response)
    assert response.sent < LENGTH and gateway.effects().count("allow") == len(witness.received)
    wire.read()
    assert not wire.is_broken and wire.length > LENGTH and call.input["command"].encode() in wire.tail
    witness.assert_sound()


def test_a_client_that_vanishes_with_its_reply_unread_ends_the_upstream_request(gateway, provider, witness):
    before = process.at_rest(gateway.start())
    provider.says(response := flood(LENGTH, marked()))
    wire = witness.wire().send()
    wait_until_stuck(witness, response)
    wire.vanish()
    assert response.hung_up.wait(PATIENCE)
    process.assert_comes_back_to(gateway, before)
    witness.assert_sound()


def test_a_client_that_sends_and_reads_byte_by_byte_is_served(gateway, provider, witness, api):
    gateway.start()
    wire = witness.wire(api)
    for at, byte in enumerate(wire.request[:-1]):
        wire.socket.sendall(bytes([byte]))
        if at % 150 == 0:
            witness.assert_serves()
    provider.says([denied()], [call := marked()])
    wire.socket.sendall(wire.request[-1:])
    assert not wire.read(size=1).is_broken and call.input["description"].encode() in witness.received
    witness.assert_sound()


def unfinished(witness, count):
    """Connections that have sent nothing, a part of the head, or a part of the body."""
    wires = [witness.wire() for _ in range(count)]
    for wire, length in zip(wires, itertools.cycle([0, 30, -100, -1])):
        wire.socket.sendall(wire.request[:length])
    return wires


def test_many_unfinished_requests_hold_up_nobody_and_leave_nothing_behind(gateway, provider, witness):
    before = process.at_rest(gateway.start())
    wires = unfinished(witness, 300)
    witness.assert_serves()
    for wire, end in zip(wires, itertools.cycle(["close", "vanish", "close"])):
        getattr(wire, end)()
    process.assert_comes_back_to(gateway, before)
    assert len(provider.requests) == 2
    witness.assert_sound()


def test_a_promise_of_a_large_body_holds_up_nobody(gateway, witness):
    gateway.start()
    wires = [witness.wire().send(content_length=60 * MIB) for _ in range(20)]
    witness.assert_sound()
    process.assert_peak_is_capped(gateway)
    for wire in wires:
        wire.close()


def test_a_body_that_ends_before_its_length_is_refused_and_not_forwarded(gateway, provider, witness):
    gateway.start()
    wire = witness.wire()
    wire.send(content_length=len(wire.body) + 1).socket.shutdown(socket.SHUT_WR)
    assert (wire.read().is_broken or wire.status == 400) and provider.requests == []
    witness.assert_sound()


@pytest.mark.parametrize("stage", ["text", "call", "hidden round"])
def test_a_client_that_vanishes_in_a_response_leaves_nothing_behind(gateway, provider, witness, streamed, stage):
    before, pause = process.at_rest(gateway.start()), Pause()
    responses = {
        "text": [[Text("Hm."), pause, marked()]],
        "call": [[marked(), pause]],
        "hidden round": [[denied()], [marked(), pause]],
    }
    provider.says(*responses[stage])
    wire = witness.wire(streamed=streamed).send()
    assert pause.reached.wait(PATIENCE)
    wire.vanish()
    assert pause.hung_up.wait(PATIENCE)
    process.assert_comes_back_to(gateway, before)
    assert "allow" not in gateway.effects()
    witness.assert_sound()


def test_clients_that_vanish_in_hooks_and_questions_give_their_places_back(gateway, provider, witness):
    policy = POLICY + hook("exec tail -f /dev/null", matcher="slow", timeout="1h") + hook("true", matcher="Bash")
    gateway.start(policy=policy, settings="[limits]\nrunning_hooks = 1")
    witness.assert_serves()
    before = process.at_rest(gateway)
    for _ in range(3):
        provider.says([marked("asked-")])
        asked = witness.wire().send()
        gateway.next_question()
        provider.says([marked(tool="slow")])
        hooked = witness.wire().send()
        gateway.until(lambda: process.is_paced(gateway) and process.children(gateway))
        asked.vanish(), hooked.vanish()
        process.assert_comes_back_to(gateway, before)
    gateway.until(lambda: gateway.questions() == [])
    witness.assert_sound()


if IS_LONG:
    # The gateway waits one minute for a body and two for a head, and no setting shortens that.
    @pytest.mark.timeout(600)
    def test_a_request_that_stays_unfinished_is_dropped_in_the_end(gateway, provider, witness):
        before = process.at_rest(gateway.start())
        wires = unfinished(witness, 4)
        for wire in wires:
            wire.socket.settimeout(120 + PATIENCE)
            assert wire.read().is_broken or wire.status in (400, 408)
        process.assert_comes_back_to(gateway, before)
        assert provider.requests == []
        witness.assert_sound()
