"""Real agents under one file of Claude Code's hooks, and with secrets kept home."""

import json
import re

import pytest

from harness.script import Call, Prompt, Text

GUARD = """
import json, sys
given = json.load(sys.stdin)
print(json.dumps(given), file=open(sys.argv[1], "a"))
event, command = given["hook_event_name"], given.get("tool_input", {}).get("command")
if "hunter2" in given.get("prompt", "") or (given.get("tool_name") == "Bash" and "guarded" in command):
    print("the guard says no", file=sys.stderr)
    sys.exit(2)
if event == "SessionStart":
    print("We use make here.")
if event == "Stop" and not given["stop_hook_active"]:
    print(json.dumps({"decision": "block", "reason": "check your work"}))
"""
EVENTS = ["SessionStart", "UserPromptSubmit", "PreToolUse", "Stop"]


@pytest.fixture
def everything(provider):
    """Every request, side requests included."""
    requests, is_aside = [], provider.is_aside
    provider.is_aside = lambda request: requests.append(request) or is_aside(request)
    return requests


def guard(gateway):
    command = f"python3 {gateway.write('guard.py', GUARD)} {gateway.folder / 'seen'}"
    hooks = {event: [{"hooks": [{"type": "command", "command": command}]}] for event in EVENTS}
    gateway.configure(
        policy="", policies=[gateway.write("team/.claude/settings.json", {"hooks": hooks}), "builtin:secrets"]
    )


def test_one_hook_file_guards_the_whole_turn_and_no_secret_leaves(real, gateway, provider, everything):
    guard(gateway)
    token = gateway.write("project/.conf", "ghp_" + "aB3dE5gH7" * 4).read_text()
    provider.says(
        [real.shell("touch guarded-1")], [real.shell("cat .conf; touch allowed-1")], [Text("Done.")], [Text("Checked.")]
    )
    gateway.output("run", "--", *real.command("make the files"), cwd=real.project)
    assert real.created() == ["allowed-1"] and "the guard says no" in provider.requests[-1].results[0]
    assert "[REDACTED:github-token:" in provider.requests[-1].results[1]
    assert not any(token.encode() in request.raw for request in everything)
    told = [entry.text for entry in provider.requests[-1].entries if isinstance(entry, Prompt)]
    assert "We use make here." in told and told[-1].endswith("check your work")
    seen = gateway.seen()
    assert [run["hook_event_name"] for run in seen] == [*EVENTS[:3], *EVENTS[2:], "Stop"]
    assert seen[1]["prompt"].strip('"') == "make the files"


def test_a_blocked_prompt_is_in_no_request_of_any_kind(real, gateway, provider, everything):
    guard(gateway)
    gateway.output("run", "--", *real.command("log in with hunter2"), cwd=real.project)
    assert [halt["cause"] for halt in gateway.events("halt")] == ["prompt"]
    if real.resumes is not None:
        provider.says([Text("Done.")], [Text("Checked.")])
        gateway.output("run", "--", *real.command("go on", resume=True), cwd=real.project)
        assert not provider.script
    assert [json.dumps(request.body)[-3000:] for request in everything if b"hunter2" in request.raw] == []


@pytest.mark.parametrize("real", ["claude-code", "codex", "codex-code-mode"], indirect=True)
def test_a_file_with_secrets_is_edited_and_the_provider_gets_none_of_them(real, gateway, provider, everything):
    gateway.configure(policy="", policies=["builtin:baseline"], settings='overrides.read-env-file = "off"')
    secrets = ["ghp_" + "aB3dE5gH7" * 4, "c0rrect$H0rse"]
    path = gateway.write("project/.env", "GITHUB_TOKEN={}\nDB_PASSWORD={}\nPORT=3000\n".format(*secrets))

    def edit(request):
        old = re.findall(r"[A-Z_]+=\[REDACTED:[\w:-]+\]", request.results[0])
        new = [f"export {line}" for line in old]
        if real.name == "claude-code":
            return [Call("Edit", {"file_path": str(path), "old_string": "\n".join(old), "new_string": "\n".join(new)})]
        lines = [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
        patch = "\n".join(["*** Begin Patch", "*** Update File: .env", "@@", *lines, "*** End Patch"])
        if real.name == "codex":
            return [Call("apply_patch", patch, is_free_text=True)]
        return [real.program_call(f"text(await tools.apply_patch({json.dumps(patch)}));")]

    read = Call("Read", {"file_path": str(path)}) if real.name == "claude-code" else real.shell("cat .env")
    provider.says([read], edit, [real.shell("cut -d= -f2 .env")], [Text("Done.")], [Text("Still.")])
    real.arguments = [own.replace("Tools=Bash", "Tools=Bash,Edit,Read") for own in real.arguments]
    gateway.output("run", "--", *real.command("export the secrets"), cwd=real.project)
    assert path.read_text() == "export GITHUB_TOKEN={}\nexport DB_PASSWORD={}\nPORT=3000\n".format(*secrets)
    assert gateway.effects() == ["allow"] * 3 and "[REDACTED:env-secret:" in provider.requests[-1].results[2]
    gateway.output("run", "--", *real.command("go on", resume=True), cwd=real.project)
    assert not provider.script and not any(own.encode() in request.raw for own in secrets for request in everything)
