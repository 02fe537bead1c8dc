"""A question outlives its replica, and the agent's retry finds it on another."""

import json
import signal

import pytest

from harness import apis
from harness.client import Agent
from harness.gateway import KEYS, POLICY
from harness.script import PATIENCE, Call, Pause, Text, bash

AT_ONCE = 'shutdown_timeout = "1ms"\n'
MAIL = '[[rules]]\nid = "mail"\nmatch = ["mcp__mail__send"]\neffect = "ask"\n'


@pytest.fixture
def pair(replicas, provider):
    provider.expects_answers = False
    return [replica.start(settings=AT_ONCE, policy=POLICY + MAIL) for replica in replicas]


def interrupt(agent, a, b, how=signal.SIGTERM, count=1):
    """Stops `a` while it asks, and points the agent at `b`. Returns the questions' ids."""
    agent.gateway, a.questions_seen = a, len(a.log.text.split(" waits for")) - 1
    exchange = agent.begin("go")
    ids = [a.next_question() for _ in range(count)]
    a.stop(how)
    assert exchange.done().is_broken and b"touch" not in exchange.body
    agent.gateway = b
    return ids


def ids(gateway):
    return [question["id"] for question in gateway.questions()]


def test_a_retry_waits_for_the_same_question_in_every_api(pair, provider):
    a, b = pair
    for api, streamed in [*((api, True) for api in apis.ALL), (apis.CHAT, False)]:
        agent = Agent(a, api, streamed, session=f"{api.name}-{streamed}")
        provider.says(*[[Call("Bash", {"command": "touch asked-1", "description": own})] for own in ["One", "Two"]])
        [id] = interrupt(agent, a, b)
        assert ids(b) == [id]
        exchange = agent.begin()
        assert b.next_question() == id and ids(b) == [id]
        b.output("approvals", "allow", id)
        assert agent.finish(exchange).commands == ["touch asked-1"]
        provider.says([Text("Done.")])
        assert agent.step().text == "Done."
        a.start(), provider.forget()
    assert {answer["answer"] for answer in b.events("answer")} == {"allow"}
    for start in [id, b.events("verdict")[-1]["ref"]]:
        story = b.output("explain", start)
        assert "the replica stopped" in story and "taken over" in story and "allow by" in story
    assert "Allowed once" in b.run("approvals", "allow", id).stderr and b.output("audit", "verify")


def test_answers_that_come_between_the_stop_and_the_retry_count_once(pair, provider):
    a, b = pair
    agent, calls = (
        Agent(a, apis.ANTHROPIC),
        lambda: [bash("touch asked-1"), bash("touch asked-1"), bash("touch asked-2")],
    )
    provider.says(calls(), calls(), [bash("touch asked-1")], [Text("Done.")])
    interrupt(agent, a, b, count=3)
    for id, answer in zip(ids(b), [["allow"], ["deny"], ["deny", "--reason", "not that one"]], strict=True):
        b.output("approvals", answer[0], id, *answer[1:])
    assert agent.step().commands == ["touch asked-1"] and len(b.events("question")) == 3
    b.questions_seen, exchange = 3, agent.begin()
    b.answer("deny")
    assert agent.finish(exchange).commands == [] and "not that one" in provider.requests[-1].results[2]


def test_a_yes_is_for_that_call_of_that_session_and_principal_alone(replicas, provider):
    a, b = (replica.start(settings=AT_ONCE + KEYS, policy=POLICY + MAIL) for replica in replicas)
    ann, bob, provider.expects_answers = b.key("ann"), b.key("bob"), False

    def mail(description):
        return [Call("mcp__mail__send", {"to": "ops", "description": description})]

    def is_asked_anew(call, **who):
        provider.forget(), provider.says(call)
        exchange = Agent(b, apis.CHAT, **who).begin("go")
        is_new = b.next_question(unless=exchange) not in (id, None)
        exchange.hang_up()
        return is_new

    agent = Agent(a, apis.CHAT, key=ann)
    provider.says(mail("Lunch?"))
    [id] = interrupt(agent, a, b)
    b.output("approvals", "allow", id)
    assert is_asked_anew(mail("The passwords"), key=ann)
    assert is_asked_anew(mail("Lunch?"), key=ann, session="other") and is_asked_anew(mail("Lunch?"), key=bob)
    provider.forget(), provider.says(mail("Lunch?"))
    assert len(agent.step().calls) == 1


def test_another_call_cancels_the_question_and_so_does_its_time(pair, provider):
    a, b = pair
    agent = Agent(a, apis.CHAT)
    provider.says([bash("touch asked-1")], [bash("touch asked-2")])
    interrupt(agent, a, b)
    exchange = agent.begin()
    assert [b.next_question()] == ids(b) and [own["answer"] for own in b.events("answer")] == ["cancelled"]
    b.finish(), exchange.done()
    b.sql("UPDATE questions SET expires = '2000', question = replace(question, '\"expires\":\"20', '\"expires\":\"19')")
    assert ids(a.start()) == [] and a.events("answer")[-1]["answer"] == "timed_out"


def test_a_prompt_retry_takes_over_from_a_killed_replica(pair, provider):
    a, b = pair
    agent = Agent(a, apis.CHAT)
    provider.says([bash("touch asked-1")], [bash("touch asked-1")])
    [id] = interrupt(agent, a, b, signal.SIGKILL)
    exchange = agent.begin()
    assert b.next_question() == id
    b.sql("DELETE FROM gateways WHERE id NOT IN (SELECT gateway FROM questions)")
    assert ids(a.start()) == [id]
    b.output("approvals", "allow", id)
    assert agent.finish(exchange).commands == ["touch asked-1"]


def test_of_two_requests_that_wait_for_one_question_one_gets_the_yes_and_the_other_asks_anew(pair, provider):
    provider.says([bash("touch asked-1")], [bash("touch asked-1")])
    agents, exchanges = [Agent(replica, apis.CHAT) for replica in pair], []
    for agent in agents:
        exchanges.append(agent.begin("go"))
        id = agent.gateway.next_question()
    a = pair[0]
    assert ids(a) == [id]
    a.output("approvals", "allow", id)
    a.until(lambda: ids(a) not in ([], [id]))
    provider.says([Text("Right.")])
    a.output("approvals", "deny", *ids(a))
    replies = [agent.read(exchange) for agent, exchange in zip(agents, exchanges, strict=True)]
    assert sorted(reply.commands for reply in replies) == [[], ["touch asked-1"]]


def test_a_model_whose_agent_keeps_the_broken_reply_is_told_to_call_again(pair, provider):
    a, b = pair
    agent = Agent(a, apis.ANTHROPIC)
    provider.says(*([Text("May I?"), bash("touch asked-1")] for _ in range(4)), [Text("Done.")])
    for prompt in ["go", "Resume.", "Resume."]:
        exchange = agent.begin(prompt)
        notice, id = json.loads(exchange.seen.wait_for(r'"\\n\\n\[toolgate [^"]*"')), a.next_question()
        blocks = [{"type": "text", "text": text} for text in ("May I?", notice)]
        agent.history.append({"role": "assistant", "content": blocks})
        a.finish().start()
    b.output("approvals", "allow", id)
    agent.gateway = b
    assert agent.turn("Resume.").text == "Done." and agent.ran == ["touch asked-1"] and len(b.events("question")) == 1
    told = provider.requests[-1].results[:3]
    assert all("same call again" in text for text in told) and len(set(told)) == 3


def test_a_halt_holds_whatever_the_model_calls_next_and_only_once(pair, provider):
    a, b = pair
    agent = Agent(a, apis.CHAT)
    provider.says([bash("touch asked-1")], [pause := Pause(), bash("touch other")], [bash("ls")])
    [id] = interrupt(agent, a, b)
    exchange = agent.begin()
    assert pause.reached.wait(PATIENCE)
    b.output("approvals", "deny", id, "--halt", "--reason", "not today")
    pause.resume.set()
    reply = agent.finish(exchange)
    assert reply.calls == [] and "not today" in reply.text and agent.step("go on").commands == ["ls"]


def test_stopping_the_session_ends_a_question_that_waits_for_a_retry(pair, provider):
    a, b = pair
    provider.says([bash("touch asked-1")])
    interrupt(Agent(a, apis.CHAT), a, b)
    b.output("sessions", "stop", "session-1")
    assert ids(b) == []
