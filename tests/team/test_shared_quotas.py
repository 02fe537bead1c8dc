"""What replicas count together: rates, open requests, and the notice of a budget that is nearly spent."""

import collections
import json
import signal

import pytest

from harness import apis
from harness.client import Agent
from harness.exchange import send
from harness.gateway import KEYS
from harness.quotas import member, quota
from harness.script import PATIENCE, Pause, Text, bash

pytestmark = pytest.mark.slow

TOLD = "at least 80%"


def begin_many(replicas, key, count):
    """Each is a conversation of its own, and they take the replicas in turn."""
    agents = [Agent(replicas[at % 2], apis.CHAT, session=f"s{at}", key=key) for at in range(count)]
    return [agent.begin(f"{key[-6:]} {at}") for at, agent in enumerate(agents)]


def test_a_rate_holds_exactly_for_requests_that_come_at_once(replicas, provider):
    limits = [quota(groups=["dev"], shared=True, requests_per_minute=2), quota(groups=["dev"], requests_per_minute=99)]
    # The order of the quotas may differ while a change is rolled out.
    for replica, order in zip(replicas, [1, -1], strict=True):
        replica.start(settings=KEYS + "".join(limits[::order]))
    provider.is_aside = lambda request: True
    ann, bob = (replicas[0].key(name, "--group", "dev") for name in ["ann", "bob"])
    exchanges = [own.done() for own in begin_many(replicas, ann, 12) + begin_many(replicas, bob, 12)]
    assert collections.Counter(own.status for own in exchanges) == {200: 2, 429: 22}
    assert all(1 <= int(own.headers["retry-after"]) <= 31 for own in exchanges if own.status == 429)
    assert member(replicas[0].restart(), "cy", apis.CHAT, "--group", "dev").begin("go").done().status == 429
    assert member(replicas[0], "free").begin("go").done().status == 200
    assert replicas[0].sql("SELECT count(*) FROM rates WHERE principal = 'free'") == "0"


def test_open_requests_hold_exactly_and_are_freed_however_they_end(replicas, provider):
    first, second = (replica.start(settings=KEYS + quota(open_requests=3)) for replica in replicas)
    key, pause = first.key("ann"), Pause()
    provider.says(*[[pause]] * 3)
    exchanges = begin_many(replicas, key, 12)
    first.until(lambda: first.metrics() and sum(own.reading.done() for own in exchanges) == 9)
    assert [own.status for own in exchanges if own.reading.done()] == [429] * 9 and len(provider.requests) == 3
    for exchange in exchanges:
        exchange.hang_up()
    first.until(lambda: first.sql("SELECT count(*) FROM open_requests") == "0")

    held = [Pause(), Pause()]
    provider.says(*[[own] for own in held])
    for at, own in enumerate(held):
        Agent(first, apis.CHAT, key=key).begin(f"held {at}")
        assert own.reached.wait(PATIENCE)
    # The one place that is left passes from replica to replica, with no pause between.
    provider.says(*[[Text("Hi.")]] * 6, [last := Pause()])
    agent = Agent(first, apis.CHAT, key=key)
    for at in range(6):
        agent.gateway = replicas[at % 2]
        assert agent.step(f"step {at}").text == "Hi."
    Agent(first, apis.CHAT, key=key).begin("the third")
    assert last.reached.wait(PATIENCE)
    provider.is_aside = lambda request: True
    assert agent.begin().done().status == 429
    first.stop(signal.SIGKILL)
    second.until(lambda: agent.begin().done().status == 200)


def test_a_request_that_cannot_be_counted_is_not_forwarded_and_no_end_is_lost(replicas, provider):
    first, second = (replica.start(settings=KEYS + quota(principals=["ann"], open_requests=1)) for replica in replicas)
    ann, bob = member(first, "ann"), member(second, "bob")
    provider.says([pause := Pause()], [Text("Bob.")], [Text("Ann.")])
    exchange = ann.begin("1")
    assert pause.reached.wait(PATIENCE)
    first.sql("ALTER TABLE open_requests RENAME TO away")
    exchange.hang_up()
    ann.gateway = second
    assert ann.begin().done().status == 503 and len(provider.requests) == 1
    assert bob.step("2").text == "Bob."
    first.until(lambda: first.metric("toolgate_store_failures_total"))
    first.sql("ALTER TABLE away RENAME TO open_requests")
    first.until(lambda: first.sql("SELECT count(*) FROM open_requests") == "0")
    assert ann.step().text == "Ann."


def test_each_person_is_told_once_of_a_budget_across_replicas_and_restarts(replicas, provider):
    def start(tokens):
        for replica in replicas:
            replica.stop()
            replica.start(settings=KEYS + quota(groups=["dev"], shared=True, tokens_per_month=tokens))

    start(100_000)
    ann, bob = (member(replicas[0], name, apis.CHAT, "--group", "dev") for name in ["ann", "bob"])
    provider.says(*[[Text("Hi.")]] * 3)
    provider.extra_tokens = 79_999 - 106
    assert ann.step("1").text == "Hi."
    provider.extra_tokens = 0
    assert ann.step("2").text == "Hi."
    assert f"The group dev has used {TOLD} of its monthly budget: 80106 of 100000 tokens" in bob.step("3").text

    pauses = [Pause() for _ in range(6)]
    provider.says(*[[Text("Hi."), own] for own in pauses], *[[Text("Hi.")]] * 2)
    exchanges = begin_many(replicas, ann.headers["x-toolgate-key"], 6)
    assert all(own.reached.wait(PATIENCE) for own in pauses)
    for own in pauses:
        own.resume.set()
    assert sum(TOLD in ann.read(exchange).text for exchange in exchanges) == 1
    replicas[0].output("purge", "--principal", "ann")
    start(100_000)
    assert ann.step("4").text == "Hi."
    events = replicas[0].events("budget_warning")
    assert [(own["principal"], own["pool"], own["limit"]) for own in events] == [
        ("bob", "dev", 100_000),
        ("ann", "dev", 100_000),
    ]
    assert "80106" in replicas[0].output("explain", events[0]["ref"])
    start(101_000)
    assert TOLD in ann.step("5").text


def test_the_notice_waits_for_a_reply_that_a_person_reads_and_the_model_never_sees_it(gateway, provider, api):
    gateway.write("prices.toml", "m = { input = 1000, output = 0 }")
    gateway.start(settings='telemetry.prices = "prices.toml"\n' + quota(usd_per_day=10))
    agent, structured = Agent(gateway, api), Agent(gateway, api, session="structured")
    structured.structured = True
    provider.says([Text("Hi.")], [Text("{}")], [Text("Title")], [Text("Sub")], [bash("ls")], [Text("Done.")])
    provider.extra_tokens = 8000 - 101
    agent.step("spend")
    provider.extra_tokens = 0
    assert structured.step("as JSON").text == "{}"
    claude = {"user-agent": "claude-cli/2.1.0 (external, cli)", "x-claude-code-session-id": "s"}
    for header in [{"x-claude-code-request-class": "auxiliary"}, {"x-claude-code-agent-id": "a"}]:
        path, body = apis.ANTHROPIC.request([apis.ANTHROPIC.prompt(json.dumps(header))], False, False)
        assert b"toolgate" not in send(gateway.port, path, body, claude | header).body
    assert gateway.events("budget_warning") == []
    reply = agent.step("go on")
    assert f"] You have used {TOLD} of your daily budget: $8.31 of $10.00." in reply.text and reply.commands == ["ls"]
    assert agent.step().text == "Done." and b"toolgate" not in provider.requests[-1].raw


def test_a_headless_run_does_not_use_up_the_notice_that_the_person_sees(gateway, provider):
    gateway.start(settings=quota(tokens_per_day=100_000))
    provider.says(*[[bash("ls")]] * 5)
    told = []
    for at, entry in enumerate(["cli", "sdk-cli", "sdk-cli", "cli", "cli"]):
        provider.extra_tokens = 0 if at else 80_000
        agent = Agent(gateway, apis.ANTHROPIC)
        agent.headers["user-agent"] = f"claude-cli/2.1.0 (external, {entry})"
        told.append(TOLD in agent.step(f"go {at}").text)
    assert told == [False, True, False, True, False]
