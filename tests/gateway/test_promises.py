"""The six promises, on every API, streamed and not."""

import contextlib
import json
import re

import pytest

from harness.exchange import send
from harness.gateway import POLICY, REWRITE, hook
from harness.script import PATIENCE, Call, Pause, Text, Think, bash

NOTICE = r"\n\n\[toolgate [0-9A-Z]{12}\] [^\n]+\n\n"

pytestmark = pytest.mark.with_clouds


@contextlib.contextmanager
def store_refusing(gateway, table):
    gateway.sql(f"ALTER TABLE {table} RENAME TO gone")
    yield
    gateway.sql(f"ALTER TABLE gone RENAME TO {table}")


def test_no_byte_of_a_call_comes_before_its_verdict_is_stored(gateway, provider, agent):
    gateway.start()
    pause = Pause()
    provider.says([Text("Looking."), bash("ls unique"), pause])
    exchange = agent.begin("go")
    assert pause.reached.wait(PATIENCE)
    if agent.streamed:
        exchange.seen.wait_for("ing\\.")
    assert "unique" not in exchange.seen.text and gateway.effects() == []
    pause.resume.set()
    exchange.seen.wait_for("unique")
    assert gateway.effects() == ["allow"]
    assert agent.finish(exchange).commands == ["ls unique"]


def test_a_failed_write_releases_nothing(gateway, provider, agent):
    gateway.start()
    provider.says([Text("Looking."), bash("ls unique")])
    with store_refusing(gateway, "events"):
        exchange = agent.begin("go").done()
    assert b"unique" not in exchange.body and b"the store failed" in exchange.body


def test_a_failed_read_forwards_nothing(gateway, provider, agent):
    gateway.start()
    with store_refusing(gateway, "memories"):
        exchange = agent.begin("go").done()
    assert exchange.status == 503 and "the store failed" in exchange.json.get("error", exchange.json)["message"]
    assert provider.requests == []


def test_a_denied_call_is_answered_and_the_reply_goes_on(gateway, provider, agent):
    gateway.start()
    provider.says(
        [Think("One."), Text("First."), bash("touch denied-1")],
        [Think("Two."), Text("Second."), bash("touch fine")],
        [Text("Done.")],
    )
    reply = agent.step("go")
    assert re.fullmatch(f"First\\.{NOTICE}Second\\.", reply.text)
    assert "Denied Bash: those files are forbidden (rule no-denied)" in reply.text and b"denied-1" not in reply.body
    assert reply.commands == ["touch fine"] and reply.input_tokens == 102
    assert "those files are forbidden" in provider.requests[1].results[0]
    gateway.restart()
    assert agent.step().text == "Done."
    verdicts = gateway.events("verdict")
    assert [(v["effect"], v["tool"], v["session"], v["input"]) for v in verdicts] == [
        ("deny", "Bash", "session-1", {"command": "touch denied-1"}),
        ("allow", "Bash", "session-1", {"command": "touch fine"}),
    ]
    assert f"[toolgate {verdicts[0]['ref']}]" in reply.text


def test_the_third_round_with_every_call_denied_halts(gateway, provider, agent):
    gateway.start()
    provider.says(*([Think(f"Try {n}."), bash(f"touch denied-{n}")] for n in range(3)), [Text("Sorry.")])
    reply = agent.step("go")
    assert reply.calls == [] and "Halted: every call was denied, 3 times" in reply.text
    assert len(provider.requests) == 3 and gateway.effects() == ["deny"] * 3
    gateway.restart()
    agent.step("why?")
    assert len(provider.requests[-1].results) == 3


def test_of_a_mixed_response_the_allowed_calls_run(gateway, provider, agent):
    gateway.start()
    provider.says(
        [Think("Hm."), Text("All three."), bash("touch denied-1"), bash("touch fine"), bash("touch denied-2")],
        [bash("ls")],
        [Text("Done.")],
    )
    assert agent.step("go").commands == ["touch fine"]
    gateway.restart()
    agent.turn()
    first, second, third = provider.requests[1].results
    assert "forbidden" in first and second == 'ran {"command": "touch fine"}' and "forbidden" in third


def test_a_halt_releases_no_call_and_ends_the_turn_normally(gateway, provider, agent):
    gateway.start()
    provider.says([Think("Hm."), Text("Both."), bash("touch fine"), bash("touch halted-1")], [Text("I see.")])
    reply = agent.step("go")
    assert reply.calls == [] and "Halted Bash: that ends the turn" in reply.text
    assert gateway.effects() == ["halt", "halt"] and len(provider.requests) == 1
    gateway.restart()
    agent.step("next")
    assert all("that ends the turn" in result for result in provider.requests[1].results)
    assert isinstance(provider.requests[1].entries[-2], Text)


def test_the_agent_runs_a_rewrite_and_the_model_keeps_its_own_call(gateway, provider, agent):
    gateway.start(policy=POLICY + hook(REWRITE))
    provider.says([Think("Hm."), bash("touch draft-1", description="kept")], [Text("Done.")])
    assert [call.input for call in agent.step("go").calls] == [{"command": "touch final-1", "description": "kept"}]
    gateway.restart()
    agent.step()
    assert "in place of yours" in provider.requests[1].results[0]
    [verdict] = gateway.events("verdict")
    assert (verdict["input"]["command"], verdict["rewritten_input"]["command"]) == ("touch draft-1", "touch final-1")


def test_an_asked_call_waits_for_a_yes(gateway, provider, agent):
    gateway.start()
    provider.says([Think("Hm."), Text("May I?"), bash("touch asked-1")], [Text("Done.")])
    exchange = agent.begin("go")
    id = gateway.next_question()
    if agent.streamed:
        exchange.seen.wait_for(f"toolgate approvals allow {id} --config {gateway.config}")
    assert [question["id"] for question in gateway.questions()] == [id] and "asked-1" not in exchange.seen.text
    gateway.output("approvals", "allow", id)
    assert agent.finish(exchange).commands == ["touch asked-1"]
    gateway.restart()
    assert agent.step().text == "Done."
    assert [(verdict["effect"], verdict["by"]) for verdict in gateway.events("verdict")] == [("allow", "person")]


def test_a_no_reaches_the_model_with_its_reason(gateway, provider, agent):
    gateway.start()
    provider.says([Think("Hm."), bash("touch asked-1")], [Think("Oh."), Text("Then not.")], [Text("Bye.")])
    exchange = agent.begin("go")
    gateway.answer("deny", "--reason", "not today")
    assert agent.finish(exchange).text.endswith("Then not.")
    agent.step("thanks")
    assert "not today" in provider.requests[-1].results[0] and agent.ran == []


def test_an_unanswered_question_denies_and_later_ones_are_not_put(gateway, provider, agent):
    gateway.start(settings='[approvals]\ntimeout = "100ms"')
    provider.says(
        [bash("touch asked-1")],
        [bash("ls")],
        [bash("touch asked-2")],
        [Text("Done.")],
        [bash("touch asked-3")],
        [Text("Done.")],
    )
    agent.turn("go")
    assert agent.ran == ["ls"] and len(gateway.events("question")) == 1
    assert ["nobody answered" in result for result in provider.requests[-1].results] == [True, False, True]
    agent.turn("a new turn asks again")
    assert len(gateway.events("question")) == 2


def test_a_broken_hook_denies_and_says_why(gateway, provider, agent):
    gateway.start(policy=hook("exit 7"))
    provider.says([bash("ls")], [Text("Oh.")])
    assert "exit code 7" in agent.turn("go").text and agent.ran == []


def test_a_loop_halts_without_forwarding_the_sixth_result(gateway, provider, agent):
    gateway.start()
    provider.says(*([bash("ls", description=f"try {n}")] for n in range(6)), [Text("Right.")])
    agent.execute = lambda call: "the same"
    assert "Halted: a loop" in agent.turn("go").text
    assert len(provider.requests) == 6 and len(agent.ran) == 6
    gateway.restart()
    assert agent.turn("stop that").text == "Right."
    assert [halt["cause"] for halt in gateway.events("halt")] == ["loop"]


def test_a_request_and_a_response_without_calls_keep_their_bytes(gateway, provider, agent):
    gateway.start()
    provider.says([Think("Hm."), Text("Héllo.")])
    path, body = agent.api.request([agent.api.prompt("gö")], agent.streamed)
    sent = json.dumps(body | {"unknown": 1.50}, indent=3).replace("1.5", "1.50").encode()
    exchange = send(
        gateway.port, path, sent, {"x-new-feature": "on", "x-api-key": "made-up", "x-toolgate-session": "s"}
    )
    [request] = provider.requests
    assert (request.raw, exchange.raw) == (sent, request.answer)
    assert request.path == "/" + path.split("/", 2)[2]
    assert (request.headers["x-new-feature"], request.headers["x-api-key"]) == ("on", "made-up")
    assert not any(name.startswith("x-toolgate") for name in request.headers)


def test_a_history_of_allowed_calls_keeps_its_bytes(gateway, provider, agent):
    gateway.start()
    provider.says([Think("Hm."), bash("ls"), Call("mcp__db__query", {"sql": "select 1"})], [Text("Done.")])
    assert agent.step("go").text == ""
    assert agent.begin().done().sent == provider.requests[1].raw
