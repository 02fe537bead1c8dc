"""What the log records, and explaining, finding and showing it."""

import csv
import hashlib
import io
import json
import os
import pty
import re
import subprocess

import pytest

from harness import apis
from harness.client import Agent, ChainedAgent
from harness.exchange import Watched
from harness.gateway import POLICY, REWRITE, ROOT, hook
from harness.script import Call, Raw, Text, bash


def test_each_request_verdict_and_result_is_logged_once(gateway, provider, agent):
    gateway.start()
    agent.execute = lambda call: "é"
    provider.expects_answers = False
    provider.says([bash("touch denied-1")], [bash("ls")], Raw(b"{}", 529), [Text("Done.")])
    agent.step("go"), agent.begin().done(), agent.step()
    events = gateway.finish().events(None, "--session", "session-1")
    assert [event["type"] for event in events] == [
        "request",
        "verdict",
        "request",
        "verdict",
        "result",
        "request",
        "request",
    ]
    requests = [
        (event["status"], event["hidden"], event.get("usage", {}).get("input_tokens"))
        for event in events
        if event["type"] == "request"
    ]
    assert (
        requests == [(200, False, 101), (200, True, 102), (529, False, None), (200, False, 104)]
        and events[0]["usage"]["output_tokens"] == 5
    )
    result = [events[4][field] for field in ("tool", "call_id", "bytes", "digest", "failed")]
    assert result == ["Bash", events[3]["call_id"], 2, hashlib.sha256("é".encode()).hexdigest(), False]
    rule = events[1]["rule_copy"]
    assert (rule["match"], rule["source"], events[1]["cwd"]) == (
        ["Bash(touch denied-*)"],
        f"{gateway.folder}/policy.toml:3",
        "/home/dev/app",
    )


def test_a_result_names_its_tool_where_the_provider_holds_the_call(gateway, provider):
    provider.says([bash("ls")], [Text("Done.")])
    ChainedAgent(gateway.start(), apis.RESPONSES).turn("go")
    assert [result["tool"] for result in gateway.finish().events("result")] == ["Bash"]


def test_each_event_has_the_digest_of_the_policy_in_force_and_acts_are_logged(gateway, provider, one_agent):
    gateway.start()
    provider.says([bash("touch asked-1")], [bash("ls")])
    exchange = one_agent.begin("go")
    gateway.answer("allow", "--remember")
    one_agent.finish(exchange)
    gateway.configure(policy="")
    one_agent.step()
    gateway.output("grants", "revoke", "--all")
    events = [event for event in gateway.finish().events() if event["type"] not in ("checkpoint", "request", "result")]
    assert [event["type"] for event in events] == [
        "start",
        "question",
        "answer",
        "grant",
        "verdict",
        "reload",
        "verdict",
        "revocation",
        "stop",
    ]
    assert [event["policy"] == events[0]["policy"] for event in events] == [True] * 5 + [False] * 4
    assert gateway.output("audit", "schema") == (ROOT / "docs/audit-event.schema.json").read_text()


def test_no_credential_and_no_recognised_secret_is_logged(gateway, provider, one_agent):
    token, key = "ghp_" + "aB3dE5gH7" * 4, "an-odd-shaped-key"
    gateway.start(policy=POLICY + hook("cat >&2; exit 3", on_error="ignore"))
    one_agent.headers["x-api-key"] = key
    provider.says([bash(f"touch asked-1; curl https://a:hunter22@b -H {token} -H {key}")])
    exchange = one_agent.begin("go")
    id = gateway.next_question()
    assert token in gateway.questions()[0]["input"]["command"]
    gateway.output("approvals", "allow", id)
    assert token in one_agent.finish(exchange).commands[0]
    log = gateway.finish().output("audit", "export")
    assert "[REDACTED:github-token:" in log and not re.search(f"{token}|{key}|hunter22", log)


def test_explain_tells_the_story_from_a_notice_or_any_of_its_events(gateway, provider, one_agent):
    gateway.start(policy=POLICY + hook(REWRITE))
    provider.says([bash("touch asked-1 \x1b[2J"), bash("touch draft-1"), bash("pwd")], [Text("Done.")])
    exchange = one_agent.begin("go")
    gateway.answer("deny", "--reason", "not today")
    notice = re.search(r"\[toolgate \w+\]", one_agent.finish(exchange).text)[0]
    assert gateway.output("explain", notice).count("may not have run") == 2
    one_agent.step()
    story = gateway.finish().output("explain", notice)
    _, asked, rewritten, _ = story.strip().split("\n\n")[:4]
    for line in [
        r"would +execute touch asked-1 \\u\{1b\}",
        r"rule +ask-first says ask, at \S+policy.toml:15",
        r"hook +PreToolUse at .*no objection",
        r"answered +deny by local",
        "model told +toolgate denied this call.*not today",
    ]:
        assert re.search(line, asked), (line, story)
    assert (
        "with a rewrite" in rewritten
        and "final-1" in rewritten
        and re.search(r"result +\d+ bytes", rewritten)
        and "\x1b" not in story
    )
    assert {
        gateway.output("explain", gateway.events(kind)[0]["id"].lower()) for kind in ("hook", "answer", "verdict")
    } == {story}
    assert "no event" in gateway.run("explain", "000000000000").stderr


def test_explain_tells_why_a_prompt_was_blocked(gateway, one_agent):
    gateway.start(policy=hook("echo no keys here >&2; exit 2", "UserPromptSubmit"))
    story = gateway.output("explain", re.search(r"toolgate (\w+)", one_agent.step("go").text)[1])
    assert re.search("UserPromptSubmit at .*deny: no keys here", story) and "cause: prompt" in story


@pytest.fixture
def logged(gateway, provider):
    codex, other = Agent(gateway.start(), apis.RESPONSES, session="one"), Agent(gateway, apis.CHAT, session="=two\t()")
    codex.headers["originator"] = "codex"
    provider.says(
        [Call("exec_command", {"cmd": "touch denied-É"})], [Text("Oh.")], [Call("@SUM(\x1b[2J\u202e\n", {"a": 1})]
    )
    codex.step("go"), other.step("more")
    return gateway.finish()


def test_search_and_export_filter_alike(logged):
    first, second = logged.events("verdict")
    cases = {
        ("--agent", "codex"): [first], ("--session", "one"): [first], ("--tool", "bash"): [first], ("--tool", "exec_command"): [first], ("--effect", "allow"): [second],
        ("--rule", "no-denied"): [first], ("--text", "DENIED-é"): [first], ("--principal", "local"): [first, second], ("--principal", "other"): [],
        ("--since", second["time"]): [second], ("--until", second["time"]): [first], ("--since", "1h"): [first, second], ("--until", "2020-01-01"): [],
        ("--since", second["time"].replace("Z", "+02:00")): [first, second], ("--agent", "codex", "--effect", "allow"): [],
    }  # fmt: skip
    for filters, found in cases.items():
        assert logged.events("verdict", *filters) == found, filters
        assert re.findall(r"(\w{12}) .* verdict ", logged.output("audit", "search", *filters)) == [
            event["id"] for event in found
        ]
    assert "2026-12-25" in logged.run("audit", "search", "--since", "soon").stderr


def test_logged_text_moves_no_cursor_and_becomes_no_formula(logged):
    for command in [
        ("audit", "search"),
        ("audit", "export"),
        ("audit", "export", "--csv"),
        ("sessions", "list"),
        ("sessions", "show", "=two\t()"),
    ]:
        assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", logged.output(*command)), command
    rows = list(csv.DictReader(io.StringIO(logged.output("audit", "search", "--format", "csv", "--type", "verdict"))))
    assert json.loads(rows[0]["input"]) == {"cmd": "touch denied-É"} and (
        rows[1]["session"][:2],
        rows[1]["tool"][:2],
    ) == ("'=", "'@")


def test_tail_shows_the_latest_and_follows(logged, provider, one_agent):
    logged.start()
    with logged.spawn("audit", "tail", "-n", "1", "--type", "verdict", stdout=subprocess.PIPE) as tail:
        try:
            seen = Watched().follow(tail.stdout)
            seen.wait_for("@SUM")
            provider.says([bash("make")])
            one_agent.step("again")
            seen.wait_for("allow +Bash make")
            assert "denied" not in seen.text
        finally:
            tail.kill()


@pytest.mark.parametrize("command", [("audit", "export"), ("audit", "verify"), ("backtest", "builtin:careful")])
def test_a_long_job_shows_progress_on_a_terminal_only(logged, command):
    leader, follower = pty.openpty()
    assert logged.spawn(*command, stdout=subprocess.DEVNULL, stderr=follower).wait() == 0
    assert b"ing " in os.read(leader, 1000) and logged.run(*command).stderr == ""


def test_a_session_shows_its_sub_agents_under_their_parent(gateway, provider):
    gateway.start()
    agents = {}
    for name, ids in {
        "main": {},
        "a": {"agent-id": "a"},
        "b": {"agent-id": "b"},
        "a1": {"agent-id": "a1", "parent-agent-id": "a"},
    }.items():
        agents[name] = Agent(gateway, apis.ANTHROPIC)
        agents[name].headers = {f"x-claude-code-{key}": value for key, value in {"session-id": "s", **ids}.items()}
        provider.says([bash(f"echo {name}")])
        agents[name].step(name)
    provider.says([bash("touch halted-1")])
    agents["main"].step()
    shown = re.findall(r"(?m)^( *)\d.* verdict .* Bash (\S+ \S+)", gateway.output("sessions", "show", "s"))
    assert [(len(indent), call) for indent, call in shown] == [
        (0, "echo main"),
        (4, "echo a"),
        (8, "echo a1"),
        (4, "echo b"),
        (0, "touch halted-1"),
    ]
    assert [verdict["parent"] for verdict in gateway.events("verdict")] == [None, "s", "s", "a", None]
    [session] = json.loads(gateway.output("sessions", "list", "--json"))
    assert [session[field] for field in ("agent", "requests", "calls", "stopped", "output_tokens")] == [
        "claude-code",
        5,
        5,
        1,
        25,
    ]
