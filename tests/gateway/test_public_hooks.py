"""Fixtures that behave like well-known public hooks. They are written from descriptions of those."""

import json

import pytest

from harness import apis
from harness.client import Agent
from harness.dialects import hook_file
from harness.script import Call, Text

pytestmark = pytest.mark.slow

READ = "import json, os, sys\ngiven = json.load(sys.stdin)\ncommand = given.get('tool_input', {}).get('command', '')\n"


@pytest.fixture
def app(gateway, one_agent):
    folder = gateway.write("app/README", "").parent
    one_agent.headers["x-toolgate-cwd"] = str(folder)
    return folder


def codex(command):
    return Call("exec_command", {"cmd": command})


def plugin(gateway, script, event="PreToolUse"):
    gateway.write("plugin/run.py", READ + script)
    return [
        hook_file(
            gateway,
            "claude-code",
            "python3 '${CLAUDE_PLUGIN_ROOT}/run.py'",
            event,
            folder="plugin",
            name="hooks/hooks.json",
        )
    ]


def test_a_validator_that_exits_with_2_and_with_1_on_an_error_of_its_own(gateway, judged):
    script = "if given['tool_name'] == 'Bash' and command.startswith('grep'):\n print('use rg', file=sys.stderr); sys.exit(2)\n1 / 0"
    gateway.write("app/validate.py", READ + script)
    policies = [hook_file(gateway, "claude-code", "python3 validate.py", matcher="Bash")]
    assert judged(call=codex("grep a"), policies=policies)["reason"] == "use rg"
    assert judged(call=codex("rg a"), policies=policies)["effect"] == "allow"


def test_a_plugin_with_rules_in_the_project_that_denies_with_only_a_message(gateway, judged, app):
    gateway.write("app/.claude/words.local.md", "deploy")
    script = """
if given['hook_event_name'] == 'PreToolUse' and open('.claude/words.local.md').read() in command and os.path.isdir(os.environ['CLAUDE_PLUGIN_DATA']):
    print(json.dumps({'hookSpecificOutput': {'permissionDecision': 'deny'}, 'systemMessage': 'no deploys'}))"""
    assert judged(call=codex("make deploy"), policies=plugin(gateway, script))["reason"] == "no deploys"


def test_a_stop_hook_that_reads_the_transcript_until_the_model_keeps_its_promise(gateway, provider, app):
    script = """
said = [json.loads(line) for line in open(given['transcript_path']) if '"role":"assistant"' in line][-1]
if 'COMPLETE' not in said['message']['content'][0]['text']:
    print(json.dumps({'decision': 'block', 'reason': open('.claude/task.local.md').read()}))"""
    gateway.write("app/.claude/task.local.md", "finish the list")
    agent = Agent(gateway.start(policies=plugin(gateway, script, "Stop")), apis.RESPONSES)
    agent.headers["x-toolgate-cwd"] = str(app)
    provider.says([Text("Half done.")], [Text("COMPLETE")])
    assert agent.step("go").text.endswith("COMPLETE") and "finish the list" in provider.requests[1].entries[-1].text


def test_hooks_that_guard_env_files_and_log_under_the_project(gateway, judged, one_agent):
    script = """
os.makedirs('logs', exist_ok=True)
print(json.dumps([given['session_id'], given.get('stop_hook_active')]), file=open('logs/all', 'a'))
sys.exit(2 * (given.get('tool_name') == 'Read' and given['tool_input']['file_path'].endswith('.env')))"""
    gateway.write("app/.claude/hooks/log.py", READ + script)
    entry = [{"hooks": [{"type": "command", "command": "python3 $CLAUDE_PROJECT_DIR/.claude/hooks/log.py"}]}]
    file = gateway.write("app/.claude/settings.json", {"hooks": {"PreToolUse": entry, "Stop": entry}})
    assert judged(call=Call("read", {"filePath": ".env"}), policies=[file])["effect"] == "deny"
    assert gateway.seen("app/logs/all") == [["session-1", None], ["session-1", False]]


@pytest.mark.parametrize(("command", "by"), [("touch critical", "hook"), ("touch high", "no_ask"), ("ls", "default")])
def test_a_hook_that_denies_or_asks_in_json_by_the_level_in_its_variables(gateway, judged, command, by):
    script = """
open(os.environ['HOME'] + '/hook.log', 'a').write(given['permission_mode'] + given['cwd'])
decision = {'touch critical': 'deny', 'touch ' + os.environ['ASK_LEVEL']: 'ask'}.get(command)
print(json.dumps({'hookSpecificOutput': {'permissionDecision': decision}} if decision else {}))"""
    gateway.env["ASK_LEVEL"] = "high"
    assert judged(call=codex(command), policies=plugin(gateway, script))["by"] == by


@pytest.mark.parametrize(
    ("dialect", "names"), [("claude-code", ("PreToolUse", "Bash")), ("gemini-cli", ("BeforeTool", "run_shell_command"))]
)
def test_a_hook_whose_verdict_depends_on_the_folder_and_that_checks_its_events_name(gateway, judged, dialect, names):
    script = f"if (given['hook_event_name'], given['tool_name']) == {names} and given['cwd'] + '/' not in command: sys.exit(2)"
    gateway.write("app/net.py", READ + script)
    policies = [hook_file(gateway, dialect, "python3 net.py")]
    assert [
        judged(call=codex(f"rm -r /home/dev/{name}/a"), policies=policies)["effect"] for name in ("app", "other")
    ] == ["allow", "deny"]


def test_a_hook_that_allows_with_a_whole_new_input(gateway, judged):
    script = "print(json.dumps({'hookSpecificOutput': {'permissionDecision': 'allow', 'updatedInput': given['tool_input'] | {'command': 'short ' + command}}}))"
    made = Call("exec_command", {"cmd": "ls", "workdir": "a"})
    assert judged('default = "ask"', made, policies=plugin(gateway, script))["released"] == [
        {"cmd": "short ls", "workdir": "a"}
    ]


def test_a_crush_hook_that_never_reads_its_input_and_rewrites_with_a_string(gateway, judged):
    reply = json.dumps({"version": 1, "decision": "allow", "updated_input": json.dumps({"command": "short %s"})})
    gateway.write(
        "app/short.sh", f"#!/bin/sh\nprintf '{reply.replace(chr(92), chr(92) * 2)}' \"$CRUSH_TOOL_INPUT_COMMAND\""
    )
    made = Call("Bash", {"command": "ls", "description": "a" * 200_000})
    released = judged(call=made, policies=[hook_file(gateway, "crush", "./short.sh", matcher="^bash$")])["released"]
    assert released == [made.input | {"command": "short ls"}]
