"""The chain, its checkpoints, and keeping the log."""

import json
import random

import pytest

from harness import apis
from harness.client import Agent
from harness.gateway import Gateway
from harness.proof import export, rehashed, talk, verify
from harness.script import Call, Pause, Text, Think, bash

pytestmark = pytest.mark.slow


@pytest.fixture
def lines(gateway, provider):
    """A log of four writers: one that crashed, one that stopped, a command in the middle of that one, and a last one."""
    talk(gateway.start(), provider, "first")
    talk(gateway.restart(), provider, "second")
    gateway.output("purge", "--principal", "nobody")
    talk(gateway, provider, "third")
    gateway.finish().start().finish()
    return export(gateway)


def test_any_change_to_a_byte_a_line_or_the_order_fails(gateway, lines):
    assert "Writers: 4" in verify(gateway, lines).stdout
    chance = random.Random(6)
    # Without its last line a log is one that ends earlier.
    for at in range(len(lines) - 1):
        line, other, place = (
            lines[at],
            chance.choice([n for n in range(len(lines)) if n not in (at, at + 1)]),
            chance.randrange(len(lines[at])),
        )
        rest = lines[:at] + lines[at + 1 :]
        byte = bytes([line[place] ^ (1 << chance.randrange(8))])
        changed = [line[:place] + new + line[place + 1 :] for new in (byte, b"", b" " + line[place : place + 1])]
        moved = rest[: other - (other > at)] + [line] + rest[other - (other > at) :]
        for tampered in [
            rest,
            moved,
            [*lines[:other], line, *lines[other:]],
            *([*rest[:at], new, *rest[at:]] for new in changed),
        ]:
            assert verify(gateway, tampered).returncode == 1


def test_every_byte_of_the_last_checkpoints_seal_counts(gateway, lines):
    for place in range(len(lines[-1]) - 220, len(lines[-1]), 3):
        line = bytearray(lines[-1])
        line[place] ^= 0x20
        assert verify(gateway, [*lines[:-1], bytes(line)]).returncode == 1


def test_the_message_names_the_first_event_that_is_wrong(gateway, lines):
    at = next(at for at, line in enumerate(lines) if b'"effect":"deny"' in line)
    changed = [line.replace(b'"effect":"deny"', b'"effect":"allow"') for line in lines]
    assert f"line {at + 1}, event {json.loads(lines[at])['id']} (seq {at + 1} of" in verify(gateway, changed).stderr
    assert f"seq {at + 1} of its writer should come before it" in verify(gateway, lines[:at] + lines[at + 1 :]).stderr
    assert "CRLF" in verify(gateway, [line.replace(b"\n", b"\r\n") for line in lines]).stderr


def test_new_hashes_do_not_help_and_no_writer_can_go_missing(gateway, lines):
    writers = list(dict.fromkeys(json.loads(line)["writer"] for line in lines))
    assert list(rehashed(lines)) == lines
    for writer in writers[:-1]:
        own = [line for line in lines if json.loads(line)["writer"] == writer]
        changed = [
            line.replace(b'"principal":"local"', b'"principal":"other"') if line in own else line for line in lines
        ]
        for tampered in [
            list(rehashed(changed)),
            [line for line in lines if line not in own],
            [line for line in lines if line not in own[-2:]],
        ]:
            assert verify(gateway, tampered).returncode == 1


def test_only_this_gateways_keys_or_the_given_ones_are_trusted(gateway, provider, lines, tmp_path):
    other = Gateway(tmp_path / "other", provider).start().finish()
    own_key, others_key = (each.output("audit", "keys").strip() for each in (gateway, other))
    assert (
        "not trusted" in verify(other, lines).stderr
        and "not trusted" in verify(gateway, lines, "--key", others_key).stderr
    )
    assert verify(other, lines, "--key", own_key).returncode == 0
    other.output("audit", "verify", "--file", "export", "--key", gateway.folder / "data/audit-keys.pub")
    (gateway.folder / "data/audit-key").unlink()
    gateway.start().finish()
    assert len(gateway.output("audit", "keys").split()) == 2 and "intact" in gateway.output("audit", "verify")


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE events SET line = replace(line, 'denied', 'denies')",
        "DELETE FROM events WHERE position = 4",
        "DELETE FROM events WHERE position < 3",
    ],
)
def test_a_changed_store_fails(gateway, lines, change):
    gateway.output("audit", "verify")
    gateway.sql(change)
    assert "not intact" in gateway.run("audit", "verify").stderr


def test_after_a_kill_in_mid_stream_the_log_verifies_and_has_every_call_that_was_received(gateway, provider, api):
    agent, pause = Agent(gateway.start(), api), Pause()
    provider.says([bash("ls"), bash("pwd")], [bash("make")], [Text("Now."), bash("make test"), pause])
    agent.step("go"), agent.step()
    exchange = agent.begin()
    assert pause.reached.wait(60)
    gateway.stop()
    assert b"make test" not in exchange.done().body and "unsigned" in gateway.output("audit", "verify")
    assert [verdict["input"]["command"] for verdict in gateway.events("verdict")] == agent.ran == ["ls", "pwd", "make"]
    assert verify(gateway.start().finish(), export(gateway)).returncode == 0


def test_checkpoints_come_by_time_and_by_count(gateway, provider, one_agent):
    gateway.start()
    provider.says([Call("a", {"n": n}) for n in range(1010)])
    one_agent.step("go")
    assert [checkpoint["seq"] for checkpoint in gateway.events("checkpoint")] == [2, 1003]
    gateway.env["TOOLGATE_LOG"] = "toolgate=debug"
    talk(gateway.configure(settings='[audit]\ncheckpoint_every = "50ms"').restart(), provider, "more")
    gateway.log.wait_for(r"checkpoint \{", 2)


def test_retention_by_age_leaves_a_log_that_verifies_and_conversations_that_resume(gateway, provider):
    agent = talk(gateway.start(settings="[audit]\ncapture = true"), provider, "old")
    gateway.finish().start(settings='[audit]\nkeep_for = "1ms"')
    gateway.until(lambda: gateway.sql("SELECT count(*) FROM memories WHERE kind = 'exchange'") == "0")
    provider.forget()
    provider.says([Text("Still here.")])
    assert agent.step("more").text == "Still here."
    # Without the exchange, the reasoning after it may have to go.
    assert len(provider.faults) == len(gateway.events("reasoning_dropped"))
    provider.faults.clear()
    lines = export(gateway.finish())
    assert gateway.events("verdict") == [] and "Retention has removed" in verify(gateway, lines).stdout
    assert (
        verify(gateway, lines[1:]).returncode == 1
        and "nothing is captured" in gateway.run("sessions", "request", "old", "1").stderr
    )


def test_retention_by_size_keeps_the_latest(gateway, provider, one_agent):
    gateway.start()
    provider.says([Call("a", {"n": n, "text": "a " * 50_000}) for n in range(25)])
    one_agent.step("go")
    gateway.finish().start(settings="[audit]\nmax_mib = 1")
    talk(gateway, provider, "new")
    assert [verdict["input"].get("n") for verdict in gateway.finish().events("verdict")] == [*range(15, 25), None, None]
    assert verify(gateway, export(gateway)).returncode == 0


def test_purge_removes_the_unmasked_text_and_spares_what_a_live_fork_uses(gateway, provider):
    gateway.start(settings="[audit]\ncapture = true")
    provider.says([Think("a private thought"), bash("touch denied-1")], [Text("Oh.")])
    Agent(gateway, apis.CHAT, session="unused").step("a private prompt")
    fork = Agent(gateway, apis.ANTHROPIC, session="fork")
    fork.history = talk(gateway, provider, "origin").history
    provider.says([Text("One.")], [Text("Two.")])
    fork.step("on")
    gateway.sql("UPDATE sessions SET last = '2020' WHERE session != 'fork'")
    gateway.sql("UPDATE memories SET written = '2020'")
    assert "Captured requests: 0" in gateway.output("purge", "--principal", "another")
    assert "Captured requests: 5" in gateway.output("purge", "--unused-for", "30d")
    assert not any(b"a private" in path.read_bytes() for path in (gateway.folder / "data").iterdir())
    assert fork.step("more").text == "Two." and gateway.events("purge")[1]["captures"] == 5
    assert "Captured requests: 2" in gateway.output("purge", "--principal", "local") and "intact" in gateway.output(
        "audit", "verify"
    )


@pytest.mark.sqlite
def test_a_backup_of_a_running_store_verifies_and_serves(gateway, provider, tmp_path):
    agent, restored = talk(gateway.start(), provider, "first"), Gateway(tmp_path / "restored", provider)
    keys = restored.write("data/audit-keys.pub", gateway.output("audit", "keys"))
    gateway.output("backup", keys.parent)
    assert (
        "exists already" in gateway.run("backup", keys.parent).stderr
        and (keys.parent / "toolgate.db").stat().st_mode & 0o077 == 0
    )
    agent.gateway = restored.start()
    provider.says([Text("Still here.")])
    try:
        assert agent.step("more").text == "Still here."
    finally:
        restored.finish()
    assert "intact" in restored.output("audit", "verify") and len(restored.events("verdict")) == 2
