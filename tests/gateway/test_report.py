"""`toolgate report`: its totals, the time spent waiting, and the titles of sessions."""

import json
import re

import pytest

from harness import apis, scene
from harness.asking import ClaudeCode
from harness.client import Agent
from harness.gateway import KEYS, POLICY, hook
from harness.script import Text, bash

TOKEN = "ghp_" + "aB3dE5gH7" * 4


def report(gateway, *flags, **options):
    return json.loads(gateway.output("report", "--json", *(flags or ["--since", "1h"]), **options))


def titles(gateway):
    return {own["session"]: own["title"] for own in report(gateway)["sessions"]}


def by_rule(found, *fields):
    return {own["rule"] or own["by"]: [own[field] for field in fields] for own in found["rules"]}


def move(gateway, event, time):
    gateway.sql(f"UPDATE events SET line = replace(line, '{event['time']}', '{time}') WHERE id = '{event['id']}'")


def test_the_totals_are_the_logs_with_or_without_a_gateway(gateway):
    scene.fill(gateway.start(policy=scene.POLICY, policies=["builtin:baseline"]))
    gateway.until(lambda: any("cost_usd" in event for event in gateway.events("request")))
    remote = report(gateway, env={"TOOLGATE_URL": gateway.admin_url})
    found, requests, verdicts = report(gateway.finish()), gateway.events("request"), gateway.events("verdict")
    assert found | {"since": ""} == remote | {"since": ""}
    stopped = [verdict for verdict in verdicts if verdict["effect"] != "allow"]
    totals = found["totals"]
    assert [totals["requests"], totals["calls"], totals["denied"] + totals["halted"], totals["asked"]] == [
        len(own) for own in [requests, verdicts, stopped, gateway.events("question")]
    ]
    assert totals["cost_usd"] == sum(own.get("cost_usd", 0) for own in requests) > 0
    assert totals["unpriced_requests"] == len(requests) - 1
    for field in ["input_tokens", "output_tokens"]:
        assert totals[field] == sum(own["usage"][field] for own in requests)
    for field in ["requests", "calls", "denied", "asked", "input_tokens"]:
        assert sum(own[field] for own in found["sessions"]) == totals[field]
    assert [own["title"] for own in found["sessions"]] == ["Fix the rounding of the cart's total", "Tidy the invoices"]
    assert by_rule(found, "asked", "approved") == {own["rule"]: [0, 0] for own in stopped} | {"discard-work": [1, 1]}
    text = gateway.output("report", "--since", "1h")
    assert re.search(rf"{scene.SHOP} +claude-code +\$0.69 +1 +1 +\d+s +Fix the rounding", text)
    assert re.search(r"asked, approved +discard-work +Bash git reset --hard origin/main", text)
    assert "No session" in gateway.output("report", "--since", "2020-01-01", "--until", "2020-01-02")
    assert "ends before it begins" in gateway.run("report", "--until", "2020-01-02").stderr


@pytest.mark.slow
def test_waits_count_once_where_they_overlap_and_only_within_the_local_day(gateway, provider, one_agent):
    provider.says([bash(f"touch asked-{number}") for number in range(4)], [Text("Done.")])
    gateway.start()
    exchange = one_agent.begin("go")
    for _ in range(4):
        gateway.answer("deny")
    one_agent.finish(exchange)
    answers = {event["question"]: event for event in gateway.finish().events("answer")}
    # In Berlin that day has 23 hours, from 23:00 to 22:00 in UTC.
    waits = [("28T22:59:00", "28T23:00:10"), ("29T10:00:00", "29T10:01:00"), ("29T10:00:30", "29T10:01:40")]
    waits += [("29T21:59:59", "29T22:03:00")]
    for question, times in zip(gateway.events("question"), waits, strict=True):
        for event, time in zip([question, answers[question["id"]]], times, strict=True):
            move(gateway, event, f"2026-03-{time}.000Z")
    found = report(gateway, "--since", "2026-03-29", "--until", "2026-03-30", env={"TZ": "Europe/Berlin"})
    assert (found["since"], found["until"]) == ("2026-03-28T23:00:00.000Z", "2026-03-29T22:00:00.000Z")
    for own in [found["totals"], *found["sessions"], *found["rules"]]:
        assert (own["asked"], own["waited_seconds"]) == (3, 10 + 100 + 1)


@pytest.mark.slow
def test_a_question_in_the_agents_screen_counts_like_any_other(gateway, provider):
    provider.says([bash("touch asked-1")])
    agent = ClaudeCode(gateway.start())
    agent.step("go")
    assert agent.choose("Allow once").step().commands == ["touch asked-1"]
    [question], [answer] = gateway.finish().events("question"), gateway.events("answer")
    move(gateway, question, "2020-01-01T10:00:00.000Z"), move(gateway, answer, "2020-01-01T10:00:42.500Z")
    found = report(gateway, "--since", "2020-01-01")
    assert by_rule(found, "asked", "approved", "denied", "waited_seconds") == {"ask-first": [1, 1, 0, 42.5]}
    assert (found["totals"]["calls"], found["calls"][0]["via"], found["sessions"][0]["title"]) == (1, "agent", "go")


@pytest.mark.slow
def test_nobody_waits_beyond_a_questions_expiry(gateway, provider, one_agent):
    provider.expects_answers = False
    provider.says([bash("touch asked-1")])
    gateway.start(), one_agent.begin("go"), gateway.next_question(), gateway.stop()
    move(gateway, gateway.events("question")[0], "2020-01-01T10:00:00.000Z")
    gateway.sql("UPDATE questions SET expires = '2020-01-01T10:10:00.000Z'")
    found = report(gateway, "--since", "2020-01-01")
    assert (found["totals"]["waited_seconds"], found["calls"][0]["answer"]) == (600, None)
    gateway.start().until(lambda: gateway.events("answer"))
    found = report(gateway, "--since", "2020-01-01")
    assert (found["totals"]["waited_seconds"], found["calls"][0]["answer"]) == (600, "cancelled")


@pytest.mark.slow
def test_each_denial_has_its_cause_and_observing_denies_nothing(gateway, provider, one_agent):
    policy = POLICY + hook("grep -q hooked && exit 2; exit 0")
    gateway.start(policy=policy)
    one_agent.headers["x-toolgate-ask"] = "never"
    provider.says([bash(f"touch {name}") for name in ["denied-1", "asked-1", "hooked", "fine"]])
    provider.says([bash("touch halted-1")], [bash("touch denied-2")])
    one_agent.step("go"), one_agent.step()
    gateway.configure(policy=policy, settings='mode = "observe"')
    one_agent.step("again")
    found = report(gateway.finish())
    assert by_rule(found, "denied", "halted", "asked", "observed") == {
        "no-denied": [1, 0, 0, 1],
        "ask-first": [1, 0, 0, 0],
        "hook": [1, 0, 0, 0],
        "no-halted": [0, 1, 0, 0],
    }
    assert (found["totals"]["denied"], found["halts"], len(found["calls"])) == (3, {"call": 1}, 4)


@pytest.mark.slow
def test_a_title_is_short_masked_not_in_the_log_and_can_be_removed(gateway, provider, api):
    gateway.start(policy=hook("grep -q forbidden && exit 2; exit 0", "UserPromptSubmit"))
    prompts = {
        "lines": ["<system-reminder>Be brief.</system-reminder>\n\n Mend\tthe \x1b[2Jcart\nsecond line", "later"],
        "secret": [f"{'a' * 60} {TOKEN} tail"],
        "blocked": ["forbidden words", "Allowed words"],
    }
    for session, own in prompts.items():
        agent = Agent(gateway, api, session=session)
        provider.says(*[[Text("Done.")]] * sum("forbidden" not in prompt for prompt in own))
        for prompt in own:
            agent.step(prompt)
    assert titles(gateway.finish()) == {
        "lines": "Mend the \x1b[2Jcart",
        "secret": f"{'a' * 60} [REDACTED:github-to…",
        "blocked": "Allowed words",
    }
    assert "\x1b" not in gateway.output("report", "--since", "1h") and "Mend" not in gateway.output("audit", "export")
    gateway.output("purge", "--principal", "local")
    assert titles(gateway) == dict.fromkeys(prompts)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "answer", "title"),
    [
        ("", '{"title": "Cart rounding"}', "Cart rounding"),
        ('mode = "observe"', "<think>Hm.\n</think>\nCart rounding", "Cart rounding"),
        ("", "I cannot say.\nTell me more.", "Mend the cart"),
        ("audit.titles = false", "Cart rounding", None),
        ('audit = { keep_for = "1s", checkpoint_every = "100ms" }', "Cart rounding", None),
    ],
)
def test_the_agents_own_title_comes_first(gateway, provider, settings, answer, title):
    gateway.start(settings=settings)
    provider.says([Text(answer)], [Text("Done.")])
    scene.claude_code(gateway, **{"x-claude-code-request-class": "auxiliary"}).step("Write a title for: Mend the cart")
    scene.claude_code(gateway).step("Mend the cart")
    if "keep_for" in settings:
        gateway.until(lambda: gateway.sql("SELECT count(*) FROM memories WHERE kind = 'title'") == "0")
    else:
        assert titles(gateway.finish()) == {scene.SHOP: title}
        assert report(gateway)["sessions"][0]["first_prompt"] == (title and "Mend the cart")


@pytest.mark.slow
def test_a_member_gets_only_their_own(gateway, provider):
    gateway.start(settings=KEYS)
    for name in ["ann", "bob"]:
        provider.says([bash(f"touch denied-{name}")], [Text("Done.")])
        Agent(gateway, apis.CHAT, key=gateway.key(name)).step(f"Work of {name}")
    ann = {"TOOLGATE_URL": gateway.admin_url, "TOOLGATE_TOKEN": gateway.key("ann", "--console")}
    assert [own["title"] for own in report(gateway)["sessions"]] == ["Work of ann", "Work of bob"]
    own = report(gateway, env=ann)
    assert "bob" not in json.dumps(own) and own["totals"]["denied"] == 1
    assert own["totals"] == report(gateway, "--since", "1h", "--principal", "ann")["totals"]
    assert report(gateway, "--since", "1h", "--principal", "bob", env=ann)["sessions"] == []
