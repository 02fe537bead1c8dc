"""A rule's `when`."""

import json

import pytest

from harness.rules import assert_effects, call, program, read
from harness.script import Text, bash


def rule(when, effect="deny", match="*", default="allow"):
    return f'default = "{default}"\n[[rules]]\nmatch = ["{match}"]\nwhen = {json.dumps(when)}\neffect = "{effect}"\n'


@pytest.mark.parametrize(
    ("when", "holds", "does_not"),
    [
        ('agent == "codex" && tool == "Bash"', call("exec_command", {"cmd": "ls"}, agent="codex"), "ls"),
        (
            'principal != "local" || model.startsWith("small")',
            call("a", {}, model="small-1"),
            call("a", {}, model="large"),
        ),
        ("has(input.timeout) && input.timeout > 60", call("Bash", {"command": "ls", "timeout": 61}), "ls"),
        ('input.command.matches("(?i)^MAKE")', program("tools.exec_command({cmd: 'make'})"), "ls"),
        ('action.kind == "read" && !action.path.startsWith(project + "/")', "cat ../a", read("a")),
        (
            'action.program == "rm" && "--recursive" in action.options && size(action.operands) > 1',
            "/bin/rm a -fR b",
            "rm -r a; rm a b",
        ),
        ('action.args == ["-n", "a b"]', "x='a b'; echo -n \"$x\"", "echo -n a b"),
        (
            'action.program == "nc" && action.before.exists(c, c.program == "env")',
            "env | sort | sudo nc a 1",
            "env; nc a 1 | env",
        ),
        ('action.after.exists(c, "-l" in c.options)', "ls | wc -cl", "ls -l | wc"),
        ('"sudo" in action.wrappers && action.directory == home', "cd; sudo make", "sudo make"),
        ('action.stdin.lowerAscii().contains("drop") || action.computed', "echo DROP | a", "a DROP"),
    ],
)
def test_a_condition_narrows_its_rule(gateway, when, holds, does_not):
    assert_effects(gateway.configure(rule(when)), deny=[holds], allow=[does_not])


def test_the_gateway_tells_a_condition_who_calls(gateway, provider, agent):
    gateway.start(policy=rule('model == "m" && principal == "local" && agent == "unknown"'))
    provider.says([bash("ls")], [Text("Oh.")])
    agent.step("go")
    assert gateway.effects() == ["deny"]


def test_an_error_never_allows(gateway):
    [denied] = gateway.configure(rule('input.missing == "secret"')).check("ls")
    assert denied["effect"] == "deny" and "condition cannot be worked out" in denied["reason"]
    assert_effects(gateway.configure(rule("input.missing == 1", "allow", default="ask")), ask=["ls"])
    assert_effects(gateway.configure(rule("input.command", "allow", default="ask")), ask=["ls"])
    computed = program("tools.mcp__db__query({sql: load('a')})")
    assert_effects(gateway.configure(rule('input.sql.contains("drop")')), deny=[computed])


@pytest.mark.parametrize(
    ("when", "marked", "remedy"),
    [
        ("agnet == 'a'", "agnet", "did you mean `agent`?"),
        ("action.progam == 'a'", "progam", "did you mean `program`?"),
        ("action.before.exists(c, c.stdin == '')", "stdin", "expected one of program, args"),
        ("action.kind == 'exec'", "exec", "did you mean `execute`?"),
        ("tool == 1", "1", "put a text in quotes"),
        ("tool.startswith('a')", "startswith", "did you mean `startsWith`?"),
        ("action.args.contains('a')", ".", "look into a list"),
        ("'a' in tool", "tool", "use `.contains"),
        ("tool.matches('(')", "'('", "backslash"),
        ("model", "model", "compare it"),
        ("tool = 'a'", "=", "a condition looks like"),
    ],
)
def test_a_mistake_is_found_at_load_and_underlined(gateway, when, marked, remedy):
    done = gateway.configure(rule(when)).run("check")
    *_, line, marks = done.stderr.splitlines()
    assert done.returncode == 1 and "policy.toml:4:" in done.stderr and remedy in marks
    assert "".join(letter for letter, mark in zip(line, marks, strict=False) if mark == "^") == marked
