"""Questions, grants, and the modes that do without them."""

import json
import signal

import pytest

from harness import apis
from harness.client import Agent
from harness.exchange import send
from harness.gateway import POLICY, REWRITE, hook
from harness.script import Call, Raw, Text, bash


def is_asked(gateway, provider, call, **agent):
    """Whether a call would be put to a person."""
    agent = Agent(gateway, apis.CHAT, **agent)
    agent.headers["x-toolgate-ask"] = "never"
    provider.script.clear()
    provider.forget()
    provider.says([call], [Text("Oh.")])
    return agent.step("probe").calls == []


def remember(gateway, provider, agent, call):
    provider.says([call])
    exchange = agent.begin("go")
    said = gateway.answer("allow", "--remember")
    assert len(agent.finish(exchange).calls) == 1
    return said


def test_a_grant_covers_one_command_in_one_session_until_it_is_revoked(gateway, provider, one_agent):
    remember(gateway.start(), provider, one_agent, bash("touch asked-1"))
    gateway.restart()
    assert not is_asked(gateway, provider, bash("touch  asked-1", description="other words"))
    assert gateway.events("verdict")[-1]["by"] == "grant"
    for other in [
        "touch asked-2",
        "touch asked-1 > log",
        "A=1 touch asked-1",
        "touch asked-1 | cat",
        "cd /tmp && touch asked-1",
        "touch asked-1; touch asked-2",
    ]:
        assert is_asked(gateway, provider, bash(other)), other
    assert is_asked(gateway, provider, bash("touch asked-1"), session="another")
    [grant] = json.loads(gateway.output("grants", "list", "--json"))
    assert (grant["session"], grant["tool"], grant["action"], grant["path"]) == (
        "session-1",
        "Bash",
        "execute",
        "touch asked-1 (in /home/dev/app)",
    )
    gateway.output("grants", "revoke", grant["id"])
    assert (
        is_asked(gateway, provider, bash("touch asked-1"))
        and "no such grant" in gateway.run("grants", "revoke", grant["id"]).stderr
    )


def test_a_grant_for_a_file_covers_any_content_and_no_other_action(gateway, provider, one_agent):
    remember(
        gateway.start(policy='default = "ask"'),
        provider,
        one_agent,
        Call("Write", {"file_path": "a.txt", "content": "1"}),
    )
    assert not is_asked(gateway, provider, Call("Edit", {"file_path": "/home/dev/app/./a.txt", "new_string": "2"}))
    assert is_asked(gateway, provider, Call("Read", {"file_path": "a.txt"})) and is_asked(
        gateway, provider, Call("Write", {"file_path": "b.txt"})
    )


def test_a_grant_lifts_no_deny(gateway, provider, one_agent):
    remember(gateway.start(), provider, one_agent, bash("touch asked-1"))
    gateway.configure(settings='[overrides]\nask-first = "deny"')
    assert is_asked(gateway, provider, bash("touch asked-1")) and gateway.events("verdict")[-1]["by"] == "rule"


@pytest.mark.parametrize(
    ("session", "command", "why"), [(None, "touch asked-1", "no session"), ("s", "touch asked-$(date)", "computed")]
)
def test_remember_says_when_it_cannot(gateway, provider, session, command, why):
    said = remember(gateway.start(), provider, Agent(gateway, apis.CHAT, session=session), bash(command))
    assert "not remembered" in said and why in said and gateway.output("grants", "list", "--json") == "[]\n"


def test_the_first_answer_wins(gateway, provider, one_agent):
    gateway.start()
    provider.says([bash("touch asked-1")], [Text("Oh.")])
    exchange = one_agent.begin("go")
    id = gateway.next_question()
    answers = {verb: gateway.spawn("approvals", verb, id.lower()) for verb in ("allow", "deny")}
    [winner] = [verb for verb, process in answers.items() if process.wait() == 0]
    assert len(one_agent.finish(exchange).calls) == (winner == "allow")
    assert [answer["answer"] for answer in gateway.events("answer")] == [winner]


def test_each_asked_call_has_a_question_of_its_own(gateway, provider, agent):
    gateway.start()
    provider.says([bash("touch asked-1"), bash("ls"), bash("touch asked-2")], [Text("Done.")])
    exchange = agent.begin("go")
    gateway.answer("deny")
    gateway.answer("allow")
    assert agent.finish(exchange).commands == ["ls", "touch asked-2"]
    agent.step()
    assert "a person said no" in provider.requests[-1].results[0]


def test_a_question_shows_the_rewrite_and_no_control_character(gateway, provider, one_agent):
    gateway.start(policy='default = "ask"' + hook(REWRITE))
    provider.says([bash("touch draft-1", description="\x1b[2J\x9b\u202e")])
    one_agent.begin("go")
    gateway.next_question()
    listed = gateway.output("approvals", "list")
    assert "touch final-1" in listed and "draft-1" not in listed
    assert (listed + gateway.output("audit", "export")).replace("\n", "").isprintable()


def test_an_unstreamed_ask_is_denied_before_the_clients_own_timeout(gateway, provider):
    agent = Agent(gateway.start(), apis.ANTHROPIC, streamed=False)
    agent.headers["x-stainless-timeout"] = "1"
    provider.says([bash("touch asked-1")], [Text("Oh.")])
    assert "nobody answered" in agent.step("go").text


@pytest.mark.sqlite
def test_a_crash_leaves_no_question_behind(gateway, provider, one_agent):
    gateway.start()
    provider.says([bash("touch asked-1")])
    one_agent.begin("go")
    gateway.next_question()
    gateway.stop()
    assert "no gateway is running" in gateway.run("approvals", "list").stderr
    assert gateway.start().questions() == []


def test_yolo_answers_yes_and_changes_nothing_else(gateway, provider, agent):
    gateway.start(settings='mode = "yolo"')
    provider.says([bash("touch asked-1"), bash("touch denied-1")])
    assert agent.step("go").commands == ["touch asked-1"]
    assert [(verdict["effect"], verdict["by"]) for verdict in gateway.events("verdict")] == [
        ("allow", "yolo"),
        ("deny", "rule"),
    ]


@pytest.mark.with_clouds
def test_observe_records_and_changes_nothing(gateway, provider, agent):
    gateway.start(settings='mode = "observe"')
    provider.says([Text("All."), bash("touch denied-1"), bash("touch asked-1"), bash("ls")])
    exchange = agent.begin("go").done()
    assert exchange.raw == provider.requests[0].answer
    assert [(verdict["effect"], verdict["mode"]) for verdict in gateway.events("verdict")] == [
        (effect, "observe") for effect in ("deny", "ask", "allow")
    ]


def test_observe_only_records_hooks_and_loops(gateway, provider):
    gateway.start(policy=hook("exit 2") + hook("exit 49", "PostToolUse"), settings='mode = "observe"')
    agent = Agent(gateway, apis.ANTHROPIC, streamed=False)
    provider.says(*[[bash("ls")]] * 6, [Text("Done.")])
    assert agent.turn("go").text == "Done." and provider.requests[-1].results == ['ran {"command": "ls"}'] * 6
    gateway.stop(signal.SIGTERM)
    assert gateway.effects() == ["deny"] * 6 and len(gateway.events("hook")) == 12
    assert [halt["cause"] for halt in gateway.events("halt")] == ["loop"]


def test_observe_passes_and_logs_what_it_cannot_judge(gateway, provider, one_agent):
    gateway.start(settings='mode = "observe"')
    provider.says(*[Raw(b"data: {broken\n\n")] * 3)
    exchanges = [
        one_agent.begin("go").done(),
        send(gateway.port, "/openai/v1/batches", {}),
        send(gateway.port, "/openai/v1/responses", b"{"),
    ]
    assert [exchange.body for exchange in exchanges] == [b"data: {broken\n\n"] * 3 and len(
        gateway.events("unjudged")
    ) == 3


def test_observe_still_restores(gateway, provider, agent):
    gateway.start()
    provider.says([bash("touch denied-1")], [Text("Oh.")], [Text("Yes.")])
    agent.step("go")
    gateway.configure(POLICY, 'mode = "observe"')
    agent.step("still there?")
    assert "forbidden" in provider.requests[-1].results[0]


def test_a_question_can_be_answered_while_the_configuration_has_a_wrong_key(gateway, provider, one_agent):
    gateway.start()
    provider.says([bash("touch asked-1")])
    exchange = one_agent.begin("go")
    id = gateway.next_question()
    gateway.configure(settings="mod = 1").output("approvals", "allow", id)
    assert one_agent.finish(exchange).commands == ["touch asked-1"]
