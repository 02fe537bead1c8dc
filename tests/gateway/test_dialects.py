"""Hooks in the files of Claude Code, Codex, Gemini CLI and Crush."""

import json

import pytest

from harness.dialects import FILES, hook_file
from harness.gateway import printing
from harness.rules import assert_effects, call, write
from harness.script import Call, Text, bash

pytestmark = pytest.mark.slow

every_dialect = pytest.mark.parametrize("dialect", FILES)
A = "/home/dev/app/a"
PATCH = "*** Begin Patch\n*** Update File: a\n@@\n-x\n+y\n*** End Patch\n"


def specific(**fields):
    return printing({"hookSpecificOutput": fields})


@pytest.mark.parametrize(
    ("dialect", "made", "name", "input"),
    [
        ("claude-code", Call("run_shell_command", {"command": "ls"}), "Bash", {"command": "ls"}),
        ("claude-code", Call("mcp_my_db_query", {"a": 1}), "mcp__my_db__query", {"a": 1}),
        ("claude-code", Call("apply_patch", {"input": PATCH}), "Edit", {"file_path": A, "old_string": "x\n", "new_string": "y\n"}),
        ("codex", Call("exec_command", {"cmd": "ls", "workdir": "a"}), "Bash", {"command": "ls"}),
        ("codex", Call("apply_patch", {"input": PATCH}), "apply_patch", {"command": PATCH}),
        ("codex", Call("edit", {"filePath": "a", "oldString": "x", "newString": "y"}), "apply_patch", {"command": PATCH.replace(": a", f": {A}")}),
        ("codex", Call("Agent", {"subagent_type": "a"}), "spawn_agent", {"agent_type": "a"}),
        ("gemini-cli", Call("exec_command", {"cmd": "ls", "workdir": "a"}), "run_shell_command", {"command": "ls", "dir_path": "a"}),
        ("gemini-cli", Call("Write", {"file_path": "a", "content": "x"}), "write_file", {"file_path": A, "content": "x"}),
        ("gemini-cli", Call("WebFetch", {"url": "http://a.test", "prompt": "b"}), "web_fetch", {"url": "http://a.test", "prompt": "http://a.test b"}),
        ("gemini-cli", Call("mcp__db__query", {}), "mcp_db_query", {}),
        ("crush", bash("ls"), "bash", {"command": "ls"}),
        ("crush", Call("read_file", {"file_path": "a"}), "view", {"file_path": A}),
    ],
)  # fmt: skip
def test_a_hook_sees_its_own_names_whoever_calls(gateway, judged, dialect, made, name, input):
    judged(call=made, policies=[hook_file(gateway, dialect, "cat >> seen", matcher=name)])
    [seen] = gateway.seen("app/seen")
    assert (seen["tool_name"], seen["tool_input"], seen["cwd"]) == (name, input, "/home/dev/app")
    assert seen["hook_event_name"] == seen["event"] == ("BeforeTool" if dialect == "gemini-cli" else "PreToolUse")


@pytest.mark.parametrize(
    ("dialect", "matching", "others"),
    [
        ("claude-code", ["*", "Edit, Write", "^Wr", "^(?!Read).*"], ["Writ", "write", "Edit"]),
        ("codex", ["Edit|Bash", "Write", "apply_.*"], ["apply", "Bash"]),
        ("gemini-cli", ["write", "replace|write_file"], ["Write", "shell"]),
        ("crush", ["rit", "^write$", ""], ["Write", "^edit$"]),
    ],
)
def test_a_matcher_follows_its_dialects_rules(gateway, dialect, matching, others):
    for matcher in matching + others:
        gateway.configure(policies=[hook_file(gateway, dialect, "exit 2", matcher=matcher)])
        assert ("Result: deny" in gateway.output("hooks", "test", "Write(a)")) == (matcher in matching), matcher


@every_dialect
def test_any_spelling_of_a_refusal_counts_and_only_exit_1_is_a_warning(gateway, dialect):
    cases = {
        "exit 2": "deny", "exit 49": "halt", printing({"decision": "deny"}): "deny", printing({"decision": "Block"}): "deny",
        specific(permissionDecision="deny"): "deny", specific(permissionDecision="ask"): "ask", printing({"decision": "ask"}): "ask",
        printing({"continue": False}): "halt", printing({"halt": True, "hookSpecificOutput": {}}): "halt", printing({"decision": "deny"}) + "; exit 1": "deny",
        "echo careful >&2; exit 1": "no objection", "echo {}": "no objection", "exit 3": "deny", "./missing": "deny", "kill -9 $$": "deny",
        "cd . && python3 missing.py; exit 1": "deny", printing({"decision": "ask"}) + "; exit 3": "deny",
    }  # fmt: skip
    for command, result in cases.items():
        gateway.configure(policies=[hook_file(gateway, dialect, command)])
        assert f"Result: {result}" in gateway.output("hooks", "test", "ls"), command


@every_dialect
def test_a_warning_is_logged_and_strict_hooks_make_it_deny(gateway, judged, dialect):
    policies = [hook_file(gateway, dialect, "echo careful >&2; exit 1")]
    assert judged(policies=policies)["effect"] == "allow" and gateway.events("hook")[0]["warning"] == "careful"
    assert judged(policies=policies, settings="strict_hooks = true")["effect"] == "deny"


@every_dialect
def test_a_timeout_has_its_dialects_unit_and_denies(gateway, judged, dialect):
    file = hook_file(gateway, dialect, "tail -f /dev/null", timeout=200 if dialect == "gemini-cli" else 0.2)
    assert "timed out after 200ms" in judged(policies=[file])["reason"]


@pytest.mark.parametrize(
    ("dialect", "effect"), [("claude-code", "allow"), ("crush", "allow"), ("codex", "deny"), ("gemini-cli", "deny")]
)
def test_an_allow_approves_only_where_it_does_at_home(gateway, judged, dialect, effect):
    file = hook_file(gateway, dialect, specific(permissionDecision="allow"))
    assert judged('default = "ask"', policies=[file])["effect"] == effect


@pytest.mark.parametrize(
    ("dialect", "reply", "released"),
    [
        ("claude-code", {"updatedInput": {"command": "pwd"}}, {"cmd": "pwd"}),
        ("crush", {"updatedInput": {"command": "pwd"}}, {"cmd": "pwd", "workdir": "a"}),
        ("codex", {"updatedInput": {"command": "pwd"}}, {"cmd": "pwd", "workdir": "a"}),
        ("gemini-cli", {"tool_input": {"command": "pwd", "dir_path": "b"}}, {"cmd": "pwd", "workdir": "b"}),
    ],
)
def test_a_rewrite_means_what_it_does_at_home(gateway, judged, dialect, reply, released):
    made = Call("exec_command", {"cmd": "ls", "workdir": "a"})
    assert judged(call=made, policies=[hook_file(gateway, dialect, specific(**reply))])["released"] == [released]


def test_a_rewrite_of_a_patch_that_was_put_together_for_the_hook_denies(gateway, judged):
    file = hook_file(gateway, "codex", specific(updatedInput={"command": PATCH}))
    assert "cannot take" in judged(call=Call("Write", {"file_path": "a", "content": ""}), policies=[file])["reason"]


@pytest.mark.parametrize(
    ("dialect", "response", "result"),
    [
        (
            "claude-code",
            {"stdout": "output", "stderr": "", "interrupted": False, "isImage": False},
            "output\n\nlint is red",
        ),
        ("codex", "output", "toolgate withheld this result: lint is red"),
        (
            "gemini-cli",
            {"llmContent": "output", "returnDisplay": "output"},
            "toolgate withheld this result: lint is red",
        ),
    ],
)
def test_a_block_after_a_call_keeps_the_result_only_where_it_does_at_home(
    gateway, provider, one_agent, dialect, response, result
):
    command = "cat >> seen; " + printing({"decision": "block", "reason": "lint is red"})
    gateway.start(policies=[hook_file(gateway, dialect, command, "PostToolUse")])
    one_agent.execute = lambda call: "output"
    provider.says([bash("ls")], [Text("Done.")])
    one_agent.turn("go")
    assert provider.requests[-1].results == [result] and gateway.seen("app/seen")[0]["tool_response"] == response


def test_claude_codes_structured_output_replaces_a_result(gateway):
    file = hook_file(
        gateway, "claude-code", specific(updatedToolOutput={"stdout": "clean", "stderr": ""}), "PostToolUse"
    )
    assert "output    clean\n" in gateway.configure(policies=[file]).output("hooks", "test", "--event", "PostToolUse")


@every_dialect
def test_a_projects_hooks_run_there_and_a_users_in_the_agents_project(gateway, judged, one_agent, dialect):
    variable = {"crush": "CRUSH_PROJECT_DIR", "gemini-cli": "GEMINI_PROJECT_DIR"}.get(dialect, "CLAUDE_PROJECT_DIR")
    command, work = f'echo "$PWD ${variable}" >&2; exit 2', gateway.write("my work/a", "").parent
    users = hook_file(gateway, dialect, command, folder="home/.config/crush" if dialect == "crush" else "home")
    cases = [
        (hook_file(gateway, dialect, command), work, gateway.folder / "app"),
        (users, work, work),
        (users, "/not/here", users.parent),
    ]
    for file, cwd, folder in cases:
        one_agent.headers["x-toolgate-cwd"] = str(cwd)
        assert judged(policies=[file])["reason"] == f"{folder} {folder}"


def test_variables_reach_a_command_in_each_form(gateway, judged):
    gateway.write("my app/hook.sh", '#!/bin/sh\necho "ran $1$LEVEL" >&2; exit 2')
    gemini = hook_file(gateway, "gemini-cli", "$GEMINI_PROJECT_DIR/hook.sh", folder="my app", env={"LEVEL": "high"})
    claude = hook_file(gateway, "claude-code", "${CLAUDE_PROJECT_DIR}/hook.sh", folder="my app", args=["$(a) b"])
    crush = hook_file(
        gateway, "crush", '[[ $CRUSH_TOOL_NAME = bash ]] && ./hook.sh "$CRUSH_TOOL_INPUT_COMMAND"', folder="my app"
    )
    assert judged(policies=[gemini, claude, crush])["reason"] == "ran high\nran $(a) b\nran ls"


def test_if_narrows_a_hook_and_a_hook_in_two_files_runs_once(gateway, judged):
    names = [".claude/settings.json", ".claude/settings.local.json"]
    files = [
        hook_file(gateway, "claude-code", "cat >> seen", name=name, **{"if": "Bash(git push *)"}) for name in names
    ]
    for command in ["git status", "make && A=1 git push"]:
        judged(call=bash(command), policies=files)
    assert [seen["tool_input"]["command"] for seen in gateway.seen("app/seen")] == ["make && A=1 git push"]


def test_sequential_hooks_see_the_rewrites_before_them_and_the_file_may_have_comments(gateway, judged):
    hooks = [{"command": specific(tool_input={"command": "pwd"})}, {"command": "cat >> seen"}]
    text = "// ours\n" + json.dumps({"hooks": {"BeforeTool": [{"sequential": True, "hooks": hooks}]}})
    judged(policies=[gateway.write("app/.gemini/settings.json", text)])
    assert gateway.seen("app/seen")[0]["tool_input"]["command"] == "pwd"


def test_a_setting_tells_the_dialect_and_a_file_that_is_not_listed_is_not_loaded(gateway, judged, one_agent):
    one_agent.headers["x-toolgate-cwd"] = str(hook_file(gateway, "claude-code", "exit 49").parents[1])
    file = hook_file(gateway, "gemini-cli", "exit 2", matcher="run_shell", folder=".", name="guards.json")
    assert judged()["effect"] == "allow"
    assert judged(policies=[{"file": file, "dialect": "gemini-cli"}])["effect"] == "deny"


def test_what_cannot_work_is_named_at_load(gateway):
    entries = [
        {"type": "prompt", "prompt": "a"},
        {"command": "a", "asyncRewake": True},
        {"command": "a", "shell": "powershell"},
    ]
    hooks = {
        "SessionEnd": [],
        "PreToolUs": [],
        "PreToolUse": [{"matcher": "Bash(rm *)", "hooks": entries}],
        "Stop": [{"hooks": [{"command": "a", "if": "Bash"}]}],
    }
    done = gateway.configure(policies=[gateway.write("app/.claude/settings.json", {"hooks": hooks})]).run("check")
    for named in [
        "SessionEnd are not run",
        "did you mean `PreToolUse`?",
        "type `prompt`",
        "`asyncRewake`",
        "not sh or bash",
        "never matches",
        "`if` holds",
    ]:
        assert named in done.stderr
    assert "Hooks: 1." in done.stdout


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"PreToolUse": {}}, "a list has to stand here"),
        ({"PreToolUse": [{"hooks": [{"type": "command"}]}]}, "needs a `command`"),
        ({"PreToolUse": [{"hooks": [{"command": "a", "timeout": "5"}]}]}, "expected a number"),
        ({"PreToolUse": [{"matcher": "(", "hooks": [{"command": "a"}]}]}, "not a valid regular expression"),
    ],
)
def test_a_mistake_is_an_error_with_its_place(gateway, hooks, message):
    done = gateway.configure(policies=[gateway.write("app/.codex/hooks.json", {"hooks": hooks})]).run("check")
    assert done.returncode == 1 and message in done.stderr and "hooks.json:" in done.stderr


def test_doctor_warns_that_the_agent_would_run_the_hook_too(gateway, provider):
    provider.is_aside = lambda request: True
    copy = hook_file(gateway, "claude-code", "true", folder=".", name="copy.json")
    report = gateway.configure(policies=[hook_file(gateway, "codex", "true"), copy]).run("doctor").stdout
    assert report.count("would run twice") == 1 and "hooks.json: codex loads this file itself" in report


def test_the_baseline_asks_before_a_write_to_a_hooks_script(gateway):
    app = gateway.folder / "app"
    project = hook_file(gateway, "claude-code", 'cat notes.md; uv run "$CLAUDE_PROJECT_DIR"/tools/guard.py >> log')
    users = hook_file(gateway, "codex", "node scripts/check.js", folder="home")
    gateway.configure('[[hooks]]\nevent = "Stop"\ncommand = "./own.sh"', policies=["builtin:baseline", project, users])
    assert_effects(
        gateway,
        ask=[write(app / "tools/guard.py"), call("Bash", {"command": "rm -r tools"}, cwd=str(app)), write("scripts/check.js"), write(gateway.folder / "own.sh")],
        allow=[write(app / "notes.md"), write(app / "log"), write(app / "tools/other.py"), write("lib/scripts/check.js")],
    )  # fmt: skip
