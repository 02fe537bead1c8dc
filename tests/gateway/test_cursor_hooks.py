"""Hooks in Cursor's `hooks.json`."""

import json

import pytest

from harness.gateway import printing
from harness.script import Call, Text, bash

pytestmark = pytest.mark.slow

A = "/home/dev/app/a"
SHELL = "beforeShellExecution"


def cursor(gateway, event, command, name="app/.cursor/hooks.json", **more):
    return gateway.write(name, {"version": 1, "hooks": {event: [{"command": command, **more}]}})


@pytest.mark.parametrize(
    ("event", "matcher", "made", "fields"),
    [
        (SHELL, "^ls|curl", Call("exec_command", {"cmd": "ls -l"}), {"command": "ls -l", "cwd": "/home/dev/app"}),
        ("beforeMCPExecution", "", Call("mcp__db__query", {"a": 1}), {"tool_name": "query", "tool_input": '{"a":1}'}),
        ("beforeReadFile", "Read", Call("read_file", {"file_path": "a"}), {"file_path": A, "content": "", "attachments": []}),
        ("subagentStart", "explore", Call("Agent", {"subagent_type": "explore", "prompt": "a"}), {"subagent_type": "explore", "task": "a"}),
        ("preToolUse", "Shell", bash("ls"), {"tool_name": "Shell", "tool_input": {"command": "ls"}}),
        ("preToolUse", "Write", Call("Edit", {"file_path": "a", "old_string": "", "new_string": ""}), {"tool_name": "Write"}),
        ("preToolUse", "Delete", Call("apply_patch", {"input": "*** Begin Patch\n*** Delete File: a\n*** End Patch\n"}), {"tool_name": "Delete"}),
        ("preToolUse", "MCP:query", Call("mcp_db_query", {}), {"tool_name": "MCP:query"}),
    ],
)  # fmt: skip
def test_a_hook_gets_cursors_input_and_can_deny(gateway, judged, event, matcher, made, fields):
    reply = printing({"permission": "deny", "user_message": "for the person", "agent_message": "for the model"})
    verdict = judged(call=made, policies=[cursor(gateway, event, f"cat >> seen; {reply}", matcher=matcher)])
    assert (verdict["effect"], verdict["reason"]) == ("deny", "for the model")
    [seen] = gateway.seen("app/seen")
    assert seen | fields == seen and seen["hook_event_name"] == event
    assert seen["workspace_roots"] == ["/home/dev/app"] and seen["conversation_id"] == seen["session_id"]


def test_an_event_is_for_its_own_tools_and_its_matcher(gateway):
    for event, matcher, made in [(SHELL, "", "Read(a)"), (SHELL, "Shell", "ls"), ("beforeMCPExecution", "", "ls")]:
        gateway.configure(policies=[cursor(gateway, event, "exit 2", matcher=matcher)])
        assert "No PreToolUse hook matches" in gateway.output("hooks", "test", made)


def test_replies_mean_what_they_do_in_cursor(gateway):
    cases = [
        (printing({"permission": "allow", "continue": True}), False, "no objection"), (printing({"permission": "ask"}), False, "ask"),
        (printing({"permission": "deny", "continue": False}), False, "deny"), (printing({"permission": "maybe"}), False, "deny"),
        ("exit 2", False, "deny"), ("echo words", False, "deny"), ("exit 1", False, "no objection"), ("exit 1", True, "deny"),
        ("true", False, "no objection"), ("true", True, "deny"),
    ]  # fmt: skip
    for command, fails_closed, result in cases:
        gateway.configure(policies=[cursor(gateway, SHELL, command, failClosed=fails_closed)])
        assert f"Result: {result}" in gateway.output("hooks", "test", "ls"), command


@pytest.mark.parametrize(
    ("event", "made", "shown"),
    [
        ("beforeReadFile", "Read(a)", '"content":"a key"'),
        ("afterShellExecution", "ls", '"output":"a key"'),
        ("postToolUse", "ls", '"tool_output":"a key"'),
        ("afterFileEdit", "Write(a)", '"edits":[{"old_string"'),
    ],
)
def test_a_result_is_shown_in_cursors_fields(gateway, event, made, shown):
    gateway.configure(policies=[cursor(gateway, event, "exit 2")])
    output = gateway.output("hooks", "test", "--event", "PostToolUse", "--text", "a key", made)
    assert shown in output and "Result: deny" in output


def test_one_script_runs_for_each_of_its_events_and_beside_a_file_that_is_no_projects(gateway, judged):
    hooks = {event: [{"command": "cat >> seen"}] for event in [SHELL, "preToolUse", "afterAgentThought"]}
    judged(policies=[gateway.write("mine/guards.json", json.dumps({"version": 1, "hooks": hooks}))])
    assert len(gateway.events("hook")) == 2 and (gateway.folder / "mine/seen").exists()
    assert "the hooks for afterAgentThought are not run" in gateway.run("check").stderr


def test_a_stop_hook_sends_the_model_back_up_to_its_limit(gateway, provider, agent):
    command = "cat >> seen; " + printing({"followup_message": "run the tests"})
    gateway.start(policies=[cursor(gateway, "stop", command, loop_limit=2)])
    provider.says([Text("a")], [Text("b")], [Text("c")])
    agent.step("go")
    assert [(seen["loop_count"], seen["status"]) for seen in gateway.seen("app/seen")] == [
        (0, "completed"),
        (1, "completed"),
    ]
