"""The events beyond PreToolUse and PostToolUse, on every API. The provider refuses any history that changes."""

import copy
import json
import os

import pytest

from harness import apis
from harness.client import Agent, ChainedAgent
from harness.dialects import hook_file
from harness.exchange import send
from harness.gateway import POLICY, hook, printing
from harness.script import Call, Prompt, Raw, Text, Think, bash

pytestmark = pytest.mark.slow

LOG = "tee -a seen | "
COUNTING = "cat >> seen; echo note $(wc -l < seen)"
BLOCKING = hook(LOG + """grep -o 'hunter[0-9]' >&2 && exit 2; exit 0""", "UserPromptSubmit")
CHAINS = {
    "thread": lambda gateway: ChainedAgent(gateway, apis.ANTHROPIC),
    "previous-response": lambda gateway: ChainedAgent(gateway, apis.RESPONSES),
    "conversation": lambda gateway: ChainedAgent(gateway, apis.RESPONSES, conversation="conv_1"),
}


def prompts(request):
    return [entry.text for entry in request.entries if isinstance(entry, Prompt)]


def as_claude(agent, **headers):
    agent.headers = {"x-claude-code-session-id": "s"} | {
        f"x-claude-code-{name.replace('_', '-')}": value for name, value in headers.items()
    }
    return agent


def permission(**decision):
    return printing({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}})


def test_a_start_and_each_prompt_fire_once_and_what_they_add_stays(gateway, provider, agent):
    gateway.start(policy=hook(COUNTING, "UserPromptSubmit") + hook(COUNTING, "SessionStart", matcher="startup"))
    provider.expects_answers = False
    provider.says([Text("Lost.")], [Think("One."), bash("ls")], *[[Text("Done.")]] * 4)
    agent.begin("go").done()
    agent.turn()
    gateway.restart()
    agent.step("again"), agent.step("again")
    gateway.configure(policy="")
    agent.step("again")
    assert prompts(provider.requests[-1]) == ["go", "note 1\n\nnote 2", "again", "note 3", "again", "note 4", "again"]
    assert [seen.get("prompt", seen.get("source")) for seen in gateway.seen()] == ["startup", "go", "again", "again"]


def test_the_same_prompt_fires_in_another_session_and_a_fork_inherits_what_was_added(gateway, provider, one_agent):
    gateway.start(policy=hook(COUNTING, "UserPromptSubmit"))
    provider.says(*[[Text("Done.")]] * 5)
    fork, other = (Agent(gateway, apis.ANTHROPIC, session=name) for name in ["fork", "other"])
    one_agent.step("go")
    fork.history = copy.deepcopy(one_agent.history)
    for agent, prompt in [(fork, "on"), (other, "go"), (fork, "more"), (one_agent, "end")]:
        provider.forget()
        agent.step(prompt)
    assert [prompts(request)[1] for request in provider.requests] == ["note 1", "note 1", "note 3", "note 1", "note 1"]


def test_the_agents_own_reminders_are_no_prompts(gateway, provider, api):
    agent = Agent(gateway.start(policy=hook("cat >> seen", "UserPromptSubmit")), api)
    provider.says([bash("ls")], [bash("pwd")], [Text("Done.")])
    agent.step("<system-reminder>Be brief.</system-reminder>\ngo")
    agent.step("<system-reminder>\nA file has changed.\n</system-reminder>")
    agent.step("wait, use make")
    assert [seen["prompt"] for seen in gateway.seen()] == ["go", "wait, use make"]


@pytest.mark.parametrize("keeps_reply", [True, False])
def test_a_blocked_prompt_never_reaches_the_provider_nor_does_the_reason(gateway, provider, agent, keeps_reply):
    gateway.start(policy=BLOCKING)
    provider.says([Text("One.")], [Text("Two.")])
    for secret, prompt in [("hunter1", "go"), ("hunter2", "more")]:
        blocked = agent.read(agent.begin(f"my key is {secret}"))
        assert f"Blocked the prompt: {secret}" in blocked.text and secret in agent.read(agent.begin()).text
        agent.history += blocked.messages * keeps_reply
        gateway.restart()
        agent.step(prompt)
    assert prompts(provider.requests[-1]) == ["go", "more"] and len(gateway.seen()) == 4
    assert not any(b"hunter" in request.raw for request in provider.requests)


def test_a_blocked_prompt_stays_out_with_its_image_when_the_agent_merges_or_rewrites(gateway, provider, one_agent):
    gateway.start(policy=BLOCKING)
    provider.says([Text("One.")], [Text("Two.")], [Text("Three.")])
    blocked = [{"type": "image", "source": {"data": "hunter"}}, {"type": "text", "text": "use hunter1"}]
    one_agent.history = [{"role": "user", "content": blocked}]
    one_agent.step(), one_agent.step("go")
    one_agent.history = [{"role": "user", "content": [blocked[1], {"type": "text", "text": "merged"}]}]
    one_agent.step()
    one_agent.history[:0] = [one_agent.api.prompt("a summary"), {"role": "assistant", "content": "Noted."}]
    one_agent.step("after")
    assert len(provider.requests) == 3 and not any(b"hunter" in request.raw for request in provider.requests)


def test_a_prompt_hook_that_fails_blocks_until_it_is_mended(gateway, provider, agent):
    gateway.start(policy=hook("./check.sh", "UserPromptSubmit") + hook("exit 7", "SessionStart"))
    assert "UserPromptSubmit hook failed" in agent.read(agent.begin("go")).text
    gateway.write("check.sh", "#!/bin/sh\n")
    provider.says([Text("Done.")])
    assert agent.step().text == "Done." and "exit code 7" in gateway.events("hook")[0]["error"]


@pytest.mark.parametrize("name", CHAINS)
def test_prompts_and_stops_where_the_provider_holds_the_history(gateway, provider, name):
    stop = hook("""grep -q '"stop_hook_active":true' || { echo test it >&2; exit 2; }""", "Stop")
    agent = CHAINS[name](gateway.start(policy=BLOCKING + stop + hook("echo opening", "SessionStart")))
    provider.says(*[[Text("Half.")], [bash("ls")], [Text("Done.")]] * 3)
    agent.turn("go")
    assert "Blocked" in agent.step("hunter1").text
    gateway.restart()
    agent.turn("go"), agent.turn("go")
    told = [text.split("\n")[-1] for text in prompts(provider.requests[-1])]
    assert told == ["go", "opening", "test it", "go", "test it", "go", "test it"] and len(gateway.seen()) == 4


@pytest.mark.parametrize(("prompt", "status"), [("use hunter1 in C:\\new", 403), ("use make\nin C:\\new", 200)])
def test_a_title_waits_for_the_verdict_on_the_prompt_that_it_quotes(gateway, provider, api, prompt, status):
    os.mkfifo(gateway.folder / "release")
    gateway.start(policy=BLOCKING + hook("cat release", "UserPromptSubmit"))
    provider.says([Text("Fine.")], [Text("Fine.")])
    title = as_claude(Agent(gateway, api), request_class="auxiliary").begin(f"Write a title for: {json.dumps(prompt)}")
    turn = as_claude(Agent(gateway, api)).begin(prompt)
    with open(gateway.folder / "release", "w"):
        assert provider.requests == []
    assert (title.done().status, turn.done().status, len(gateway.seen())) == (status, 200, 1)
    assert len(provider.requests) == (2 if status == 200 else 0)


def test_a_title_whose_prompt_never_comes_is_refused_and_other_side_requests_lose_the_quote(
    gateway, provider, one_agent
):
    side = as_claude(Agent(gateway.start(policy=BLOCKING), apis.ANTHROPIC), request_class="auxiliary")
    assert side.begin("Write a title for: hunter2").done().status == 403
    as_claude(one_agent).step("use hunter1 to log in")
    side.history = [
        side.api.prompt("Is this safe?"),
        {"role": "assistant", "content": [{"type": "text", "text": "What?"}]},
    ]
    provider.says([Text("Safe.")])
    side.step("User: use hunter1 to log in")
    assert prompts(provider.requests[0])[1] == "User: [a prompt that toolgate blocked]"


def test_a_request_that_chooses_the_model_has_the_prompt_judged_ahead_and_only_once(gateway, provider):
    gateway.start(policy=BLOCKING + hook("echo a note", "UserPromptSubmit"))
    provider.says([Text("{}")], [Text("Done.")])
    for prompt, status in [("use hunter1", 403), ("go", 200)]:
        agent = Agent(gateway, apis.GEMINI, session=None)
        agent.headers["user-agent"] = "GeminiCLI/1"
        body = {
            "systemInstruction": {"parts": [{"text": "You are a Task Routing AI."}]},
            "contents": [agent.api.prompt(prompt)],
        }
        assert send(gateway.port, "/gemini/v1beta/models/m:generateContent", body, agent.headers).status == status
        provider.forget()
        agent.step(prompt)
    assert [prompts(request) for request in provider.requests] == [["go"], ["go", "a note"]] and len(
        gateway.seen()
    ) == 2


def test_a_stop_hook_sends_the_model_back_in_the_same_reply(gateway, provider, agent):
    gateway.start(policy=POLICY + hook(LOG + "grep -q Tested || { echo run the tests >&2; exit 2; }", "Stop"))
    provider.says(
        [Think("One."), Text("Done.")],
        [Think("Two."), bash("touch denied-1")],
        [bash("make test")],
        [Text("Almost.")],
        [Think("Three."), Text("Tested.")],
        [Text("Tested.")],
    )
    first = agent.step("go")
    assert first.commands == ["make test"] and "Sent back to work: run the tests" in first.text
    gateway.restart()
    assert agent.step().text.endswith("Tested.")
    gateway.restart()
    agent.step("more")
    assert [text.endswith("run the tests") for text in prompts(provider.requests[-1])] == [False, True, True, False]
    seen = [(seen["last_assistant_message"], seen["stop_hook_active"]) for seen in gateway.seen()]
    assert seen == [("Done.", False), ("Almost.", True), ("Tested.", True), ("Tested.", False)]


def test_the_model_is_sent_back_eight_times_in_a_row_at_most(gateway, provider, agent):
    gateway.start(policy=hook("exit 2", "Stop"))
    provider.says(*[[Text("Done.")]] * 5, [bash("ls")], *[[Text("Done.")]] * 13)
    agent.turn("go")
    assert len(provider.requests) == 10
    assert agent.step("more").text.count("Sent back") == 8 and not provider.script


@pytest.mark.parametrize("command", ["exit 7", printing({"decision": "block", "continue": False})])
def test_a_stop_hook_that_fails_or_halts_leaves_the_reply_as_it_is(gateway, provider, agent, command):
    gateway.start(policy=hook(command, "Stop"))
    provider.says([Text("Done.")])
    assert agent.step("go").body == provider.requests[0].answer and len(gateway.events("hook")) == 1


def test_no_stop_hook_runs_for_a_side_request_a_halt_or_a_response_that_ran_out(gateway, provider, one_agent):
    gateway.start(policy=POLICY + hook("cat >> seen; exit 2", "Stop"))
    ran_out = {"id": "a", "content": [{"type": "text", "text": "Hal"}], "stop_reason": "max_tokens"}
    provider.says(
        [bash("touch halted-1")],
        [Text("A summary.")],
        Raw(json.dumps(ran_out).encode(), content_type="application/json"),
    )
    one_agent.step("go")
    as_claude(one_agent, request_class="compaction").step("sum up")
    assert Agent(gateway, apis.ANTHROPIC, streamed=False).begin("write").done().json == ran_out and gateway.seen() == []


def test_a_sub_agent_has_its_own_start_and_stop_and_a_hook_can_opt_out(gateway, provider, agent):
    others = "".join(hook("cat >> seen", event) for event in ["SessionStart", "UserPromptSubmit", "Stop", "PreToolUse"])
    stop = hook(LOG + "grep -q Checked || exit 2", "SubagentStop", matcher="Explore")
    gateway.start(policy=others + hook(COUNTING, "SubagentStart") + stop + hook("exit 2", sub_agents=False))
    as_claude(agent, agent_id="a1", agent_type="Explore")
    provider.says([bash("ls")], [Text("Found.")], [Text("Checked.")])
    agent.step("look around")
    gateway.restart()
    assert agent.step().text.endswith("Checked.") and prompts(provider.requests[-1])[:2] == ["look around", "note 1"]
    seen = [(seen["event"], seen["agent_id"], seen["agent_type"]) for seen in gateway.seen()]
    assert seen == [
        (event, "a1", "Explore") for event in ["SubagentStart", "PreToolUse", "SubagentStop", "SubagentStop"]
    ]


def test_a_compaction_is_observed_once_and_the_session_starts_again_after_it(gateway, provider, api):
    gateway.start(
        policy=hook("cat >> seen", "PreCompact") + hook("cat >> seen; echo the plan", "SessionStart", matcher="compact")
    )
    agent = as_claude(Agent(gateway, api), request_class="compaction", compaction="manual")
    provider.expects_answers = False
    provider.says(*[[Text("A summary.")]] * 4)
    agent.begin("sum up").done()
    gateway.finish().start()
    agent.step()
    as_claude(agent).history = []
    agent.step("This session is being continued from a previous conversation.")
    gateway.finish().start()
    agent.step("on")
    assert prompts(provider.requests[-1])[1:] == ["the plan", "on"]
    assert [seen.get("trigger", seen.get("source")) for seen in gateway.seen()] == ["manual", "compact"]


def test_a_permission_hook_answers_an_ask_or_leaves_it_to_a_person(gateway, provider, agent):
    replies = {
        "yes": permission(behavior="allow"), "no": permission(behavior="deny", message="not today"), "fails": "exit 7",
        "other": permission(behavior="allow", updatedInput={"command": "ls"}), "worse": permission(behavior="allow", updatedInput={"command": "touch denied-1"}),
        "stop": permission(behavior="deny", interrupt=True),
    }  # fmt: skip
    script = (
        "case $(tee -a seen) in " + "".join(f"*asked-{name}*) {reply};; " for name, reply in replies.items()) + "esac"
    )
    gateway.start(policy=POLICY + hook(script, "PermissionRequest", matcher="Bash"))
    provider.says(
        [bash("pwd"), *(bash(f"touch asked-{name}") for name in list(replies)[:5])], [bash("touch asked-stop")]
    )
    exchange = agent.begin("go")
    gateway.answer("allow")
    assert agent.finish(exchange).commands == ["pwd", "touch asked-yes", "touch asked-fails", "ls"]
    gateway.restart()
    assert "Halted" in agent.step().text and "not today" in provider.requests[-1].results[2]
    assert [verdict["by"] for verdict in gateway.events("verdict")] == [
        "default",
        "hook",
        "hook",
        "person",
        "hook",
        "rule",
        "hook",
    ]
    assert len(gateway.seen()) == 6


@pytest.mark.with_clouds
def test_a_failure_goes_to_its_own_event_where_the_wire_shows_it(gateway, provider, api):
    failure = hook("cat >> seen; " + printing({"context": "read the log"}), "PostToolUseFailure")
    claudes, codexs = (
        hook_file(gateway, name, f"cat >> ../{name}", "PostToolUse") for name in ["claude-code", "codex"]
    )
    agent = Agent(gateway.start(policy=failure + hook("cat >> seen", "PostToolUse"), policies=[claudes, codexs]), api)
    agent.headers |= {"chat": {"user-agent": "Charm-Crush/1"}, "responses": {"originator": "codex"}}.get(api.name, {})
    error = "Exit code 1" if api is apis.CHAT else "Process exited with code 1"
    agent.execute = lambda call: error if call.input["command"] == "make" else "fine"
    provider.says([bash("make"), bash("ls")], [Text("Done.")], [Text("Still.")])
    agent.step("go")
    if api in (apis.ANTHROPIC, apis.BEDROCK):
        agent.history[-1]["content"][0]["is_error"] = True
    if api is apis.CONVERSE:
        agent.history[-1]["content"][0]["toolResult"]["status"] = "error"
    if api is apis.GEMINI:
        agent.history[-1]["parts"][0]["functionResponse"]["response"] = {"error": error}
    agent.step()
    gateway.restart()
    agent.step("more")
    assert provider.requests[-1].results == [f"{error}\n\nread the log", "fine"]
    assert {seen["event"]: seen.get("error") for seen in gateway.seen()} == {
        "PostToolUseFailure": error,
        "PostToolUse": None,
    }
    assert [len(gateway.seen(name)) for name in ["seen", "claude-code", "codex"]] == [2, 1, 2]


def test_a_question_and_a_halt_are_notified_once_each(gateway, provider, agent):
    gateway.start(policy=POLICY + hook("cat >> seen", "Notification"), settings="[loops]\nthreshold = 1")
    provider.says([bash("touch asked-1")], [bash("ls")], [bash("ls")])
    exchange = agent.begin("go")
    gateway.output("approvals", "allow", id := gateway.next_question())
    agent.finish(exchange), agent.step(), agent.step(), agent.begin().done()
    gateway.finish().start()
    assert "a loop" in agent.step().text
    question, halt = sorted(gateway.finish().seen(), key=lambda seen: seen["notification_type"])
    assert question["toolgate"]["question"] == id and id in question["message"] and "a loop" in halt["message"]


def test_geminis_hooks_get_the_lifecycle_under_their_own_names(gateway, provider, one_agent):
    context = printing({"hookSpecificOutput": {"additionalContext": "a note"}})
    retry = f"""grep -q '"stop_hook_active":true' || {printing({"decision": "deny", "reason": "again"})}"""
    hooks = {
        "BeforeAgent": [{"hooks": [{"command": f"cat >> seen; {context}"}, {"command": "echo only for the user"}]}],
        "AfterAgent": [{"hooks": [{"command": LOG + retry}]}],
    }
    gateway.start(policies=[gateway.write(".gemini/settings.json", {"hooks": hooks})])
    provider.says([Text("One.")], [Text("Two.")])
    one_agent.step("go")
    seen = [(seen["hook_event_name"], seen["prompt"], seen.get("prompt_response")) for seen in gateway.seen()]
    assert seen == [("BeforeAgent", "go", None), ("AfterAgent", "go", "One."), ("AfterAgent", "go", "Two.")]
    assert prompts(provider.requests[0]) == ["go", "a note"]


def test_observe_mode_only_records_the_lifecycle(gateway, provider, one_agent):
    gateway.start(policy=BLOCKING + hook("exit 2", "Stop"), settings='mode = "observe"')
    provider.says([Call("ls", {})], [Text("Done.")])
    assert one_agent.turn("use hunter1").text == "Done." and prompts(provider.requests[1]) == ["use hunter1"]
    assert sorted((run["event"], run["decision"]) for run in gateway.finish().events("hook")) == [
        ("Stop", "deny"),
        ("UserPromptSubmit", "deny"),
    ]


@pytest.mark.parametrize(
    "words",
    [
        "Continue from where you left off, with",
        "Please create a detailed summary of this conversation, with",
        "Look:\nThis session is being continued from a previous conversation",
    ],
)
def test_no_wording_and_no_prefill_gets_a_prompt_past_the_hook(gateway, one_agent, words):
    gateway.start(policy=BLOCKING)
    as_claude(one_agent).history = [
        one_agent.api.prompt(f"{words} hunter1"),
        {"role": "assistant", "content": [{"type": "text", "text": "Sure:"}]},
    ]
    assert "Blocked" in one_agent.step().text


def test_a_blocked_prompt_stays_out_of_its_expansion_a_compaction_and_another_api(gateway, provider, one_agent):
    gateway.start(policy=BLOCKING)
    provider.says(*[[Text("Fine.")]] * 3)
    texts = ["/login with hunter1", "Base directory for this skill: a\nARGUMENTS: hunter1"]
    as_claude(one_agent).history = [{"role": "user", "content": [{"type": "text", "text": text} for text in texts]}]
    notice = one_agent.step().text
    one_agent.step("go")
    as_claude(Agent(gateway, apis.ANTHROPIC), request_class="compaction").step(f"[User]: {texts[0]}")
    moved = Agent(gateway, apis.CHAT)
    moved.history = [moved.api.prompt(texts[0]), {"role": "assistant", "content": notice}]
    moved.step("on")
    assert not any(b"hunter1" in request.raw for request in provider.requests)


def test_one_sessions_block_takes_no_prompt_out_of_anothers_history(gateway, provider):
    before, passed, blocked, fork = (Agent(gateway, apis.CHAT, session=name) for name in "abcd")
    provider.says(*[[Text("Done.")]] * 4)
    gateway.start()
    before.step("old words")
    gateway.configure(hook("true", "UserPromptSubmit"))
    passed.step("new words")
    gateway.configure(hook("! grep -q words || exit 2", "UserPromptSubmit"))
    blocked.step("new words"), blocked.step("old words")
    fork.history = passed.history
    before.step("on"), fork.step("on")
    assert [prompts(request) for request in provider.requests[2:]] == [["old words", "on"], ["new words", "on"]]


def test_context_may_quote_json(gateway):
    gateway.configure(hook("""echo 'Issues: [{"updatedAt": 1}]'""", "UserPromptSubmit"))
    assert "context   Issues" in gateway.output("hooks", "test", "--event", "UserPromptSubmit")
