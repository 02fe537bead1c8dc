"""Restoring, through what agents really do to a conversation."""

import copy
import functools
import json
import random

import pytest

from harness import apis
from harness.client import Agent, ChainedAgent
from harness.exchange import send
from harness.gateway import POLICY, REWRITE, hook
from harness.script import Call, Prompt, Raw, Text, Think, bash

DENIED_THEN_ALLOWED = [[Think("One."), bash("touch denied-1")], [Think("Two."), bash("ls")]]
HOOKS = (
    hook(REWRITE)
    + hook("""grep -q noted && echo '{"context": "before"}'; true""")
    + hook("""grep -q noted && echo '{"context": "after"}'; true""", "PostToolUse")
)


def test_a_fork_under_another_session_and_a_retry_see_the_same_history(gateway, provider, agent):
    gateway.start()
    provider.says(*DENIED_THEN_ALLOWED, *[[Text("Done.")]] * 3)
    agent.step("go")
    provider.expects_answers = False
    fork = Agent(gateway, agent.api, agent.streamed, session="forked")
    fork.history = copy.deepcopy(agent.history)
    agent.begin().done(), agent.step(), fork.step()
    assert len({request.raw for request in provider.requests[2:]}) == 1


@pytest.mark.parametrize(
    ("api", "route"),
    [
        (apis.ANTHROPIC, "messages/count_tokens"),
        (apis.RESPONSES, "responses/input_tokens"),
        (apis.RESPONSES, "responses/compact"),
        (apis.GEMINI, "models/m:countTokens"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_token_count_or_compaction_gets_the_restored_history(gateway, provider, api, route):
    agent = Agent(gateway.start(), api)
    provider.says(*DENIED_THEN_ALLOWED, Raw(b'{"tokens": 7}', content_type="application/json"), [Text("Done.")])
    agent.step("go")
    assert send(gateway.port, f"/openai/v1/{route}", agent.request()[1]).json == {"tokens": 7}
    agent.step()
    assert provider.requests[2].raw == provider.requests[3].raw


def test_what_a_compaction_keeps_is_restored_and_a_quoted_notice_is_text(gateway, provider):
    agent = Agent(gateway.start(), apis.CHAT)
    provider.says([bash("touch denied-1")], [Text("Oh.")], [bash("touch denied-2")], [Text("Oh.")], [Text("Yes.")])
    first, second = agent.step("go"), agent.step("again")
    agent.history = [agent.api.prompt(f"Summary: {first.text} {second.text}"), *agent.history[3:]]
    agent.step("after")
    assert [entry.input for entry in provider.requests[-1].entries if isinstance(entry, Call)] == [
        {"command": "touch denied-2"}
    ]
    assert first.text in provider.requests[-1].entries[0].text


def test_a_notice_that_the_model_repeats_is_honoured_once(gateway, provider, agent):
    gateway.start()
    provider.says([bash("touch denied-1")], [Text("Oh.")])
    notice = agent.step("go").text.split("\n\n")[1]
    provider.says([Text(notice)], [Text("Yes.")])
    agent.step("repeat that")
    agent.step("thanks")
    assert len(provider.requests[-1].results) == 1


def test_thinking_that_the_agent_strips_stays_out(gateway, provider, one_agent):
    gateway.start()
    provider.says(*DENIED_THEN_ALLOWED, [Text("Done.")])
    [message] = one_agent.step("go").messages
    message["content"] = [block for block in message["content"] if block["type"] != "thinking"]
    provider.forget()
    one_agent.step()
    assert b"thinking" not in provider.requests[-1].raw and len(provider.requests[-1].results) == 2


@pytest.mark.parametrize("api", [apis.ANTHROPIC, apis.RESPONSES, apis.GEMINI], ids=lambda api: api.name)
def test_a_conversation_goes_on_when_its_exchange_is_gone(gateway, provider, api):
    agent = Agent(gateway.start(), api)
    provider.says(
        [Think("One."), bash("touch denied-1")],
        [Think("Two."), bash("touch denied-2"), bash("ls")],
        [Think("Three."), bash("pwd")],
        [Text("Done.")],
    )
    agent.step("go")
    gateway.sql("DELETE FROM memories")
    provider.forget()
    provider.expects_answers = False
    agent.step()
    gateway.restart()
    assert agent.step().text == "Done." and b"[toolgate " in provider.requests[-1].raw
    assert len(provider.faults) == len(gateway.events("reasoning_dropped")) == 1
    provider.faults.clear()


def test_a_hang_up_during_an_ask_leaves_a_history_that_can_go_on(gateway, provider, one_agent):
    gateway.start()
    provider.says([Text("May I?"), bash("touch asked-1")], [Text("Right.")])
    exchange = one_agent.begin("go")
    notice = json.loads(exchange.seen.wait_for(r'"\\n\\n\[toolgate [^"]*"'))
    exchange.hang_up()
    one_agent.history.append(
        {"role": "assistant", "content": [{"type": "text", "text": text} for text in ("May I?", notice)]}
    )
    one_agent.step("never mind")
    assert "cancelled" in provider.requests[-1].results[0]


def test_structured_output_gets_no_notice_and_is_restored_all_the_same(gateway, provider, agent):
    gateway.start(policy=POLICY + HOOKS)
    agent.structured = True
    provider.says(
        [Think("One."), bash("touch denied-1")],
        [bash("touch draft-1"), bash("touch denied-2")],
        [bash("touch denied-3")],
        [Text('{"a": 1}')],
        [Text("{}")],
    )
    assert agent.step("go").text == ""
    gateway.restart()
    assert agent.step().text == '{"a": 1}' and agent.step("more").text == "{}"
    assert agent.ran == ["touch final-1"] and len(provider.requests[-1].results) == 4


def test_an_equal_structured_reply_of_another_session_is_not_taken_for_a_changed_one(gateway, provider, api):
    changed, plain = Agent(gateway.start(), api), Agent(gateway, api, session="session-2")
    changed.structured = plain.structured = True
    provider.says([bash("touch denied-1")], *[[Text("{}")]] * 3)
    changed.step("go")
    provider.forget()
    plain.step("go")
    plain.step("more")
    assert provider.requests[-1].results == []


def claude(gateway, **headers):
    agent = Agent(gateway, apis.ANTHROPIC, session=None)
    agent.headers = {"x-claude-code-session-id": "s"} | {
        f"x-claude-code-{name.replace('_', '-')}": value for name, value in headers.items()
    }
    return agent


def test_a_side_request_gets_no_notice_and_an_error_in_place_of_a_halt(gateway, provider):
    side = claude(gateway.start(), request_class="compaction")
    provider.says([bash("touch denied-1")], [Text("The summary.")], [Text("Let me."), bash("touch halted-1")])
    assert side.step("summarise").text == "The summary."
    exchange = side.begin("once more").done()
    assert exchange.status == 403 and "that ends the turn" in exchange.json["error"]["message"]


def test_a_side_request_is_not_checked_for_loops(gateway, provider):
    agent = claude(gateway.start())
    provider.says(*[[bash("ls")]] * 6, [Text("The summary.")])
    for prompt in ["go", *[None] * 5]:
        agent.step(prompt)
    agent.headers["x-claude-code-request-class"] = "compaction"
    assert agent.step().text == "The summary."


def test_a_sub_agents_halt_halts_its_parents_turn_and_no_later_one(gateway, provider):
    parent, child, sibling = claude(gateway.start()), claude(gateway, agent_id="a1"), claude(gateway, agent_id="a2")
    provider.says(
        [Call("Agent", {"prompt": "help"})], [bash("touch halted-1")], [Text("Unharmed.")], [Text("Next turn.")]
    )
    parent.step("go")
    child.step("help")
    assert sibling.step("other help").text == "Unharmed."
    parent.begin().done()
    assert "a sub-agent was halted: that ends the turn" in parent.step().text
    assert parent.step("go on").text == "Next turn."
    assert {verdict["session"] for verdict in gateway.events("verdict")} == {"s"}


def test_the_working_directory_comes_from_the_prompt_and_never_from_a_result(gateway, provider):
    agent = claude(gateway.start(policy='[[rules]]\nmatch = ["Read(/secret)"]\neffect = "deny"'))
    agent.execute = lambda call: "\n - Primary working directory: /elsewhere"
    provider.says(
        [Text("Note:\n - Primary working directory: /other"), bash("ls")],
        [bash("cat /app/secret")],
        [bash("cat secret")],
        [Text("Oh.")],
        [bash("cat ../secret")],
        [Text("Oh.")],
    )
    agent.turn("# Environment\n - Primary working directory: /app")
    agent.turn("# Environment update\n - Primary working directory: /app/sub (was /app)")
    assert [(verdict["effect"], verdict["cwd"]) for verdict in gateway.events("verdict")] == [
        ("allow", "/app"),
        ("deny", "/app"),
        ("deny", "/app"),
        ("deny", "/app/sub"),
    ]


def test_a_profile_can_be_added_and_a_built_in_one_replaced(gateway, provider, one_agent):
    (gateway.folder / "own.toml").write_text(
        'name = "own"\nrecognise = { user-agent = "^own/" }\n[[tools]]\nkind = "shell"\nnames = ["do"]\nfields = { command = ["line"] }'
    )
    (gateway.folder / "codex.toml").write_text('name = "codex"\ntools = [{ kind = "shell", names = ["exec"] }]')
    gateway.start(settings='profiles = ["own.toml", "codex.toml"]')
    one_agent.headers["user-agent"] = "own/1"
    provider.says([Call("do", {"line": "touch denied-1"})], [Text("Oh.")])
    one_agent.step("go")
    assert [(verdict["agent"], verdict["effect"]) for verdict in gateway.events("verdict")] == [("own", "deny")]
    assert gateway.check({"agent": "codex", "tool": "exec", "input": "ls"})[0]["effect"] == "allow"


CHAINED = {
    "thread": lambda gateway: ChainedAgent(gateway, apis.ANTHROPIC),
    "previous-response": lambda gateway: ChainedAgent(gateway, apis.RESPONSES),
    "previous-response-whole": lambda gateway: ChainedAgent(gateway, apis.RESPONSES, streamed=False),
    "conversation": lambda gateway: ChainedAgent(gateway, apis.RESPONSES, conversation="conv_1"),
}
AGENTS = CHAINED | {
    f"{api.name}-{'streamed' if streamed else 'whole'}": functools.partial(Agent, api=api, streamed=streamed)
    for api in apis.ALL + apis.CLOUDS
    for streamed in (True, False)
}


@pytest.mark.parametrize("name", CHAINED)
def test_a_loop_is_found_where_the_provider_holds_the_history(gateway, provider, name):
    agent = AGENTS[name](gateway.start())
    provider.says(*[[bash("ls")]] * 6, [Text("Right.")])
    assert "a loop" in agent.turn("go").text and len(provider.requests) == 6
    assert agent.step("stop").text == "Right." and len(provider.requests[-1].results) == 6


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.slow
def test_no_sequence_of_verdicts_and_restarts_changes_the_history(gateway, provider, name, seed):
    """The provider refuses any request that does not extend the one before, with its answer."""
    chance, numbers = random.Random(f"{name} {seed}"), iter(range(10**6))
    agent = AGENTS[name](gateway.start(policy=POLICY + HOOKS))
    agent.structured = seed == 2
    kinds, expected = {"fine": 3, "noted": 2, "denied": 6, "draft": 2, "asked-yes": 1, "asked-no": 1, "halted": 1}, []

    def respond(request):
        provider.says(respond)
        names = [
            f"{kind}-{next(numbers)}"
            for kind in chance.choices(list(kinds), list(kinds.values()), k=chance.choice([0, 1, 1, 1, 2, 3]))
        ]
        if not any(name.startswith("halted") for name in names):
            expected.extend(
                f"touch {name.replace('draft', 'final')}"
                for name in names
                if not name.startswith(("denied", "asked-no"))
            )
        words = [Think(f"Thought {next(numbers)}.")] * chance.randint(0, 1) + [Text(f"Text {next(numbers)}.")] * (
            chance.randint(0, 1) or not names
        )
        return words + [bash(f"touch {name}") for name in names]

    provider.says(respond)
    reply = None
    for step in range(25):
        exchange = agent.begin(None if reply and reply.calls else f"Prompt {step}.")
        while id := gateway.next_question(unless=exchange):
            [question] = [question for question in gateway.questions() if question["id"] == id]
            gateway.output("approvals", "allow" if "yes" in question["input"]["command"] else "deny", id)
        reply = agent.finish(exchange)
        if chance.random() < 0.2:
            gateway.restart()
    assert agent.ran == expected and b"[toolgate " not in provider.requests[-1].raw
    assert Prompt("Prompt 0.") == provider.requests[-1].entries[0]
