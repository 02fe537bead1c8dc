"""PreToolUse and PostToolUse hooks."""

import json
import os
import select

import pytest

from harness import apis
from harness.client import Agent
from harness.gateway import POLICY, hook, printing
from harness.script import PATIENCE, Call, Text, bash


def claude(**fields):
    return printing({"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields}})


def fifo(gateway, name):
    os.mkfifo(gateway.folder / name)
    return gateway.folder / name


@pytest.mark.parametrize(
    ("command", "effect", "reason"),
    [
        ("true", "allow", None),
        ("echo just text", "allow", None),
        ("echo not here >&2; exit 2", "deny", "not here"),
        ("echo stop now >&2; exit 49", "halt", "stop now"),
        (printing({"decision": "deny", "reason": "crush says"}), "deny", "crush says"),
        (printing({"halt": True, "reason": "crush halts"}), "halt", "crush halts"),
        (claude(permissionDecision="deny", permissionDecisionReason="claude says"), "deny", "claude says"),
        (
            claude(permissionDecision="ask", permissionDecisionReason="unsure"),
            "deny",
            "nobody is asked in this session; unsure",
        ),
        (printing({"continue": False, "stopReason": "claude stops"}), "halt", "claude stops"),
        ("exit 1", "deny", "exit code 1"),
        ("kill -9 $$", "deny", "signal 9"),
        ("./missing.sh", "deny", "exit code 127"),
        ("echo '{\"decision\":'", "deny", "not one valid JSON"),
        ("echo checking; " + printing({"decision": "deny"}), "deny", "not one valid JSON"),
        (printing([{"decision": "deny"}]), "deny", "not one valid JSON"),
        ("""echo '{"decision": "deny", "decision": "allow"}'""", "deny", "not one valid JSON"),
        (printing({"decision": "maybe"}), "deny", "invalid `decision`"),
        ("yes", "deny", "1 MiB"),
    ],
)
def test_what_a_hook_says_decides(judged, command, effect, reason):
    verdict = judged(hook(command))
    assert verdict["effect"] == effect and (reason or "") in verdict.get("reason", "")


def test_a_failure_that_is_ignored_is_logged(judged, gateway):
    assert judged(hook("echo oops >&2; exit 3", on_error="ignore"))["effect"] == "allow"
    [run] = gateway.events("hook")
    assert (run["ignored"], run["stderr"]) == (True, "oops")


@pytest.mark.parametrize(
    ("policy", "command", "effect"),
    [
        ('default = "ask"\n', "ls", "allow"),
        ('default = "deny"\n', "ls", "deny"),
        ("", "touch asked-1", "deny"),
        ("", "touch denied-1", "deny"),
    ],
)
def test_a_hooks_allow_lifts_only_the_default_of_asking(judged, policy, command, effect):
    assert judged(policy + POLICY + hook(printing({"decision": "allow"})), bash(command))["effect"] == effect


def test_crushs_rewrite_is_merged_and_claude_codes_replaces(judged):
    policy = hook(claude(updatedInput={"command": "ls -1"})) + hook(printing({"updated_input": {"extra": 1}}))
    assert judged(policy)["released"] == [{"command": "ls -1", "extra": 1}]


def test_a_rewrite_is_judged_again(judged):
    verdict = judged(POLICY + hook(printing({"decision": "allow", "updated_input": {"command": "touch denied-1"}})))
    assert (verdict["effect"], verdict["rule"]) == ("deny", "no-denied")


def test_a_rewrite_that_the_call_cannot_hold_denies(judged):
    patch = Call("apply_patch", {"input": "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch"})
    assert "cannot take" in judged(hook(printing({"updated_input": {"file_path": "b"}})), patch)["reason"]


def test_a_hook_sees_claude_codes_names_and_rewrites_into_the_agents(gateway, provider):
    gateway.start(
        policy=hook("cat > seen.json; " + printing({"updated_input": {"command": "ls -1"}}), matcher="Bash")
        + hook("exit 2", matcher="Edit|Write")
    )
    agent = Agent(gateway, apis.RESPONSES)
    agent.headers["originator"] = "codex_exec"
    provider.says([Call("exec_command", {"cmd": "ls", "tty": False})])
    assert agent.step("go").calls[0].input == {"cmd": "ls -1", "tty": False}
    seen = json.loads((gateway.folder / "seen.json").read_text())
    assert (
        seen.items()
        >= {
            "hook_event_name": "PreToolUse",
            "event": "PreToolUse",
            "session_id": "session-1",
            "cwd": "/home/dev/app",
            "tool_name": "Bash",
        }.items()
    )
    assert seen["tool_input"] == {"command": "ls", "tty": False}
    assert seen["toolgate"] == {
        "agent": "codex",
        "principal": "local",
        "native_name": "exec_command",
        "native_input": {"cmd": "ls", "tty": False},
        "actions": [{"tool": "Bash", "action": "execute", "path": "ls"}],
    }


def test_a_hook_gets_no_key_and_no_token(judged, gateway, one_agent):
    gateway.env |= {
        "OPENAI_API_KEY": "secret-1",
        "ANTHROPIC_AUTH_TOKEN": "secret-2",
        "ODD_NAME": "secret-3-sent",
        "TEAM": "kept",
    }
    one_agent.headers["authorization"] = "Bearer secret-3-sent"
    judged(hook("env > seen; cat >> seen"))
    seen = (gateway.folder / "seen").read_text()
    assert "TEAM=kept" in seen and "secret-" not in seen
    assert (gateway.folder / "data/admin-token").read_text().strip() not in seen


def test_a_timeout_ends_the_hooks_whole_process_group(judged, gateway):
    with open(os.open(fifo(gateway, "alive"), os.O_RDONLY | os.O_NONBLOCK), "rb") as alive:
        assert (
            "timed out after 1s"
            in judged(hook("(echo; exec tail -f /dev/null) > alive & wait", timeout="1s"))["reason"]
        )
        os.set_blocking(alive.fileno(), True)
        # The end comes only when the child, which holds the pipe, is gone.
        assert alive.read() == b"\n"


def test_hooks_run_in_parallel_and_fold_in_configured_order(judged, gateway):
    fifo(gateway, "meet")
    assert (
        judged(hook("cat meet; echo first >&2; exit 2") + hook("echo > meet; echo second >&2; exit 2"))["reason"]
        == "first\nsecond"
    )


@pytest.mark.parametrize("places", [1, 2])
def test_a_slow_hook_delays_only_its_own_request_up_to_the_cap(gateway, provider, places):
    started, release = fifo(gateway, "started"), fifo(gateway, "release")
    policy = hook("echo > started; cat release", matcher="slow") + hook("true", matcher="Bash", timeout="500ms")
    gateway.start(policy=policy, settings=f"[limits]\nrunning_hooks = {places}")
    slow, other = Agent(gateway, apis.CHAT), Agent(gateway, apis.CHAT)
    provider.says([Call("slow", {})], [bash("ls")], [Text("No place.")])
    held = slow.begin("slow")
    started.read_text()
    reply = other.step("quick")
    assert reply.commands == ["ls"] if places == 2 else "too many other hooks" in reply.text
    release.write_text("")
    assert len(slow.finish(held).calls) == 1


def test_a_hang_up_ends_a_running_hook(gateway, provider, one_agent):
    alive = fifo(gateway, "alive")
    gateway.start(policy=hook("exec tail -f /dev/null > alive", timeout="1h"))
    provider.says([bash("ls")])
    exchange = one_agent.begin("go")
    with open(alive, "rb") as pipe:
        exchange.hang_up()
        assert select.select([pipe], [], [], PATIENCE)[0] and pipe.read() == b""


def test_context_from_before_a_call_joins_its_result(gateway, provider, agent):
    gateway.start(policy=hook(printing({"context": "mind the gap"})))
    provider.says([bash("ls")], [bash("ls")], [Text("Done.")])
    assert agent.step("go").text == ""
    agent.step()
    gateway.restart()
    agent.step()
    assert provider.requests[-1].results == ['ran {"command": "ls"}\n\nmind the gap'] * 2


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ("true", "output"),
        (printing({"context": "lint is red"}), "output\n\nlint is red"),
        (printing({"updated_output": "cleaned"}), "cleaned"),
        (claude(updatedMCPToolOutput="cleaned"), "cleaned"),
        ("echo it leaks >&2; exit 2", "toolgate withheld this result: it leaks"),
        ("exit 5", "toolgate withheld this result: a PostToolUse hook failed: it ended with exit code 5"),
    ],
    ids=["nothing", "context", "replace", "replace-mcp", "deny", "fail"],
)
def test_each_result_is_reviewed_once_and_its_edit_lasts(gateway, provider, api, reply, result):
    gateway.start(policy=hook(f"cat >> seen; {reply}", "PostToolUse", matcher="Bash"))
    agent = Agent(gateway, api)
    agent.execute = lambda call: "output"
    provider.says([bash("ls")], [bash("ls")], [Text("Done.")], [Text("Still.")])
    agent.turn("go")
    gateway.configure(policy="").restart()
    agent.step("without the hook")
    assert provider.requests[-1].results == [result] * 2
    seen = [json.loads(line) for line in (gateway.folder / "seen").read_text().splitlines()]
    assert [(run["tool_input"], run["tool_response"]) for run in seen] == [({"command": "ls"}, "output")] * 2


def test_a_result_that_comes_back_changed_is_reviewed_again(gateway, provider, one_agent):
    gateway.start(policy=hook("echo >> runs", "PostToolUse"))
    provider.says([bash("ls")], [Text("One.")], [Text("Two.")])
    one_agent.turn("go")
    one_agent.history[2]["content"][0]["content"] = "[cleared]"
    provider.forget()
    one_agent.step("more")
    assert (gateway.folder / "runs").read_text() == "\n\n"


def test_a_request_and_its_retry_share_one_review(gateway, provider, one_agent):
    started, release = fifo(gateway, "started"), fifo(gateway, "release")
    gateway.start(policy=hook("echo >> runs; echo > started; cat release", "PostToolUse"))
    provider.expects_answers = False
    provider.says([bash("ls")], [Text("One.")], [Text("One.")])
    one_agent.step("go")
    both = [one_agent.begin(), one_agent.begin()]
    started.read_text()
    release.write_text('{"context": "once"}')
    assert [one_agent.read(exchange).text for exchange in both] == ["One."] * 2
    assert (gateway.folder / "runs").read_text() == "\n"


def test_a_result_can_halt_the_turn(gateway, provider, agent):
    gateway.start(policy=hook("echo enough >&2; exit 49", "PostToolUse"))
    provider.says([bash("ls")], [Text("Next turn.")])
    assert "Halted: enough" in agent.turn("go").text and len(provider.requests) == 1
    assert agent.step("go on").text == "Next turn."


def test_an_equal_result_without_a_call_id_meets_the_hooks_of_its_own_time(gateway, provider):
    gateway.start(policy=hook("true", "PostToolUse"))
    provider.says(*[[bash("ls")], [Text("Done.")]] * 2)
    Agent(gateway, apis.GEMINI).turn("first")
    gateway.configure(policy=hook("exit 2", "PostToolUse"))
    Agent(gateway, apis.GEMINI, session="session-2").turn("second")
    assert "withheld" in provider.requests[-1].results[0]
