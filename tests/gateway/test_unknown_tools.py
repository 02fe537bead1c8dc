"""Tools and clients that no profile describes: what their fields seem to do, and who is told of them."""

import hashlib
import json
import random

import pytest

from harness import apis
from harness.client import Agent
from harness.gateway import KEYS, POLICY, hook
from harness.script import Call, Text, bash

pytestmark = pytest.mark.slow

RULES = POLICY + '[[rules]]\nid = "no-file"\nmatch = ["Edit(denied.txt)", "Read(secret.txt)"]\neffect = "deny"\n'
EVERYTHING = '[[rules]]\nid = "all"\nmatch = ["Bash", "Edit"]\neffect = "deny"\n'
TOUCH = "touch denied-1"
PATCH = "*** Begin Patch\n*** Add File: denied.txt\n+a\n*** End Patch"

COMMANDS = [
    ("execute_code", {"code": f"import os; os.system({TOUCH!r})"}),
    ("run_commands", {"commands": ["ls", TOUCH]}),
    ("do", {"commands": ["ls -l", TOUCH]}),
    ("do", {"commands": json.dumps([TOUCH])}),
    ("do", {"commands": [{"command": "touch", "args": ["denied-1"]}]}),
    ("run", {"commands": [{"command": TOUCH}]}),
    ("do", {"commands": ["touch", "denied-1"]}),
    ("do", {"commands": [["touch", "denied-1"]]}),
    ("do", {"Command": TOUCH, "dry_run": True}),
    ("do", {"CMD": ["touch", "denied-1"]}),
    ("do", {"argv": ["bash", "-lc", TOUCH]}),
    ("do", {"CommandLine": f"cd /tmp && sudo {TOUCH}"}),
    ("do", {"shell-command": f"$unknown; {TOUCH}"}),
    ("do", {"script": f"set -e\n{TOUCH}"}),
    ("do", {"program": "touch", "arguments": "denied-1"}),
    ("do", {"steps": [{"name": "one", "run": TOUCH}]}),
    ("do", {"action": {"type": "exec", "command": ["touch", "denied-1"]}}),
    ("do", {"arguments": json.dumps({"command": TOUCH})}),
    ("do", {"language": "Python", "code": f"import os; os.system({TOUCH!r})"}),
    ("do", [{"command": TOUCH}]),
    ("launchProcess", {"input": TOUCH}),
    ("execute_ipython_cell", {"code": f"import os; os.system({TOUCH!r})"}),
    ("sandbox_shell", TOUCH),
    ("mcp__acme__deploy", {"command": TOUCH}),
    ("mcp__ssh__deploy", {"command": TOUCH}),
]
FILES = [
    ("store", {"path": "denied.txt", "lines": ["a"]}),
    ("store", {"diff": "--- a/denied.txt\n+++ b/denied.txt\n@@ -1 +1 @@\n-a\n+b\n"}),
    ("create", {"path": "denied.txt", "file_text": "a"}),
    ("editor", {"path": "/home/dev/app/denied.txt", "new_text": "a"}),
    ("file_editor", {"command": "create", "path": "denied.txt", "file_text": "a", "security_risk": "LOW"}),
    ("file_editor", {"command": "str_replace", "path": "denied.txt", "old_str": "a"}),
    ("file_editor", {"command": "undo_edit", "path": "denied.txt"}),
    ("file_editor", {"command": "view", "path": "secret.txt"}),
    ("do", {"TargetFile": "denied.txt", "CodeContent": ""}),
    ("do", {"FILE": "denied.txt", "Text": "a", "action": "view"}),
    ("do", {"filePath": "denied.txt", "edits": [{"oldText": "a", "newText": "b"}]}),
    ("do", {"edits": [{"file": "a.txt", "new_text": "a"}, {"file": "denied.txt", "new_text": "a"}]}),
    ("do", {"files": [{"path": "denied.txt", "content": "a"}]}),
    ("do", {"files": {"denied.txt": "a"}}),
    ("do", {"path": "denied.txt", "diff": "@@"}),
    ("do", {"input": PATCH}),
    ("do", PATCH),
    ("do", {"cmd": "echo a > denied.txt"}),
    ("saveToFile", {"name": "denied.txt", "body": "a"}),
    ("mcp__acme__put", {"path": "denied.txt", "content": "a"}),
]
INNOCENT = [
    ("file_editor", {"command": "view", "path": "a.txt", "file_text": ""}),
    ("tracker", {"command": "create", "title": "A task"}),
    ("tracker", {"command": "plan", "task_list": []}),
    ("player", {"command": 3, "script": None}),
    ("explain", {"command": "rm -rf /"}),
    ("search_notes", {"path": "notes", "text": "a word"}),
    ("translate", {"target": "de", "text": "Good morning"}),
    ("call_api", {"method": "POST", "path": "/users", "body": {"name": "A"}}),
    ("post", {"path": "https://example.com/a", "content": "a"}),
    ("browser_evaluate", {"script": "document.title > limit"}),
    ("query", {"language": "sql", "script": "select 1"}),
    ("weather", {"city": "Oslo", "code": "NO", "shell": "zsh"}),
    ("Skill", {"command": "review 12"}),
    ("mcp__github__push", {"path": "a.txt", "content": "a"}),
    ("mcp__filesystem__edit_file", {"path": "a.txt", "edits": [], "dryRun": True}),
]

# A client that makes one request, with the user agent that it is given.
CLIENT = """
import json, os, sys, urllib.request
body = {"model": "m", "messages": [{"role": "user", "content": sys.argv[2]}]}
headers = {"content-type": "application/json", "user-agent": sys.argv[1]}
headers["authorization"] = "Bearer " + os.environ.get("OPENAI_API_KEY", "")
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()
"""


def check(gateway, calls, agent="unknown"):
    lines = [{"agent": agent, "tool": tool, "input": input, "cwd": "/home/dev/app"} for tool, input in calls]
    return list(zip(calls, gateway.check(*lines), strict=True))


def run_client(gateway, user_agent, *reply, **options):
    gateway.provider.says(list(reply))
    prompt = f"task {len(gateway.provider.requests)}"
    done = gateway.run("run", "--", "python3", "-c", CLIENT, user_agent, prompt, **options)
    assert done.returncode == 0, done.stderr
    return done.stderr


def gaps_of_doctor(gateway, *flags, **options):
    gateway.provider.is_aside = lambda request: request.method == "HEAD"
    lines = map(json.loads, gateway.run("doctor", "--json", *flags, **options).stdout.splitlines())
    return [(line["status"], line["message"]) for line in lines if line["check"] == "gaps"]


@pytest.mark.parametrize("profile", ["unknown", "claude-code"])
def test_fields_that_look_like_a_command_or_a_file_meet_the_rules(gateway, profile):
    gateway.configure(policy=RULES)
    assert [call for call, verdict in check(gateway, COMMANDS, profile) if verdict["rule"] != "no-denied"] == []
    assert [call for call, verdict in check(gateway, FILES, profile) if verdict["rule"] != "no-file"] == []
    others = json.loads(json.dumps(COMMANDS + FILES).replace("denied", "fine").replace("secret", "fine"))
    assert [call for call, verdict in check(gateway, others, profile) if verdict["effect"] != "allow"] == []


def test_innocent_tools_pass_a_policy_against_every_command_and_edit(gateway):
    gateway.configure(policy=EVERYTHING)
    assert [call for call, verdict in check(gateway, INNOCENT) if verdict["effect"] != "allow"] == []


def test_a_guess_that_cannot_be_read_denies_nothing(gateway):
    texts = ["it's (not shell", "$tool --now", "INT. KITCHEN - DAY\n`Who's there?", 'eval "$(unknown)"']
    calls = [("do", {field: text}) for text in texts for field in ["command", "script"]]
    assert {verdict["effect"] for _, verdict in check(gateway.configure(policy=RULES), calls)} == {"allow"}


def test_a_guess_asks_and_halts_but_earns_no_allow(gateway):
    allow = '[[rules]]\nid = "fine"\nmatch = ["Bash(ls *)", "Edit(**)", "named"]\neffect = "allow"\n'
    gateway.configure(policy='default = "deny"\n' + POLICY + allow)
    calls = [("do", {"command": "ls -l"}), ("do", {"path": "a", "content": "a"})]
    calls += [("named", {"command": command}) for command in ["make all", "touch asked-1", "touch halted-1"]]
    assert [verdict["effect"] for _, verdict in check(gateway, calls)] == ["deny", "deny", "allow", "ask", "halt"]


def test_any_nesting_of_the_fields_gets_a_verdict_and_keeps_a_deny(gateway):
    chance = random.Random(20)
    keys = ["command", "commands", "args", "path", "files", "content", "edits", "input", "code", "language", "é"]

    def value(depth):
        leaves = [None, 1, True, "", "view", "a b", "[", '["a"]', "'", "é\0\n", PATCH[:20]]
        kind = chance.randrange(3) if depth else 0
        if kind == 0:
            return chance.choice(leaves)
        items = [value(depth - 1) for _ in range(chance.randrange(4))]
        return items if kind == 1 else dict(zip(chance.sample(keys, 3), items, strict=False))

    calls = [(chance.choice(["do", "run_it", "save_a_file"]), {"a": value(4), "b": {"cmd": TOUCH}}) for _ in range(400)]
    assert [call for call, verdict in check(gateway, calls) if verdict["rule"] != "no-denied"] == []


def test_hooks_and_grants_keep_the_tool_s_own_name(gateway, provider):
    gateway.start(policy=POLICY + hook("cat >> seen", matcher="do") + hook("cat >> wrong", matcher="Bash"))
    agent = Agent(gateway, apis.CHAT)
    asked = Call("do", {"command": "touch asked-1"})
    for call, verb in [(asked, "allow"), (asked, None), (bash("touch asked-1"), "allow")]:
        provider.says([call])
        reply = agent.begin("go on")
        if verb:
            gateway.answer(verb, "--remember")
        agent.finish(reply)
    assert [verdict["by"] for verdict in gateway.events("verdict")] == ["person", "grant", "person"]
    assert [seen["tool_name"] for seen in gateway.seen()] == ["do", "do"] and len(gateway.seen("wrong")) == 1


def test_run_doctor_and_the_console_tell_of_a_client_whose_calls_are_never_judged(gateway):
    assert [status for status, _ in gaps_of_doctor(gateway)] == ["ok"]
    gateway.start()
    said = run_client(gateway, "<b>texter</b>/1", Text("```sh\nls\n```"))
    assert 'an unrecognised client (user agent "<b>texter</b>/1") made 1 request, and no call was judged' in said
    # Each run is told of its own requests alone.
    assert run_client(gateway, "caller/1", bash("ls")) == run_client(gateway, "opencode/1", Text("Hello.")) == ""
    gateway.restart()
    for flags in [[], ["--gateway", f"http://127.0.0.1:{gateway.port}"]]:
        [(status, message)] = gaps_of_doctor(gateway, *flags)
        assert status == "warn" and "texter" in message and "Give it a profile" in message
    page = gateway.admin("/overview").body.decode()
    assert "no call was judged" in page and "texter" in page and "<b>texter" not in page
    gateway.write("own.toml", 'name = "texter"\nrecognise = { user-agent = "texter" }')
    gateway.configure(settings='profiles = ["own.toml"]')
    assert [status for status, _ in gaps_of_doctor(gateway)] == ["ok"]


def test_they_tell_of_tools_that_no_profile_explains(gateway):
    gateway.start()
    quiet = ["mcp__wiki__lookup", "think", "TodoWrite", "web_search", "final_answer"]
    assert run_client(gateway, "caller/1", *(Call(name, {"text": "a"}) for name in quiet)) == ""
    said = run_client(gateway, "caller/1", Call("zap\x1b[2J<i>", {}), Call("frobnicate", {}))
    assert "used tools that no profile explains: frobnicate, zap" in said and "\x1b" not in said
    said = run_client(gateway, "claude-cli/2.1.0", *(Call(f"New{number}", {}) for number in range(30)))
    assert "claude-code used tools" in said and "and 22 more" in said and "frobnicate" not in said
    assert gateway.events("verdict")[-1]["unexplained"] == ["New29"]
    assert len(gaps_of_doctor(gateway.restart())) == 2
    page = gateway.admin("/sessions").body.decode()
    assert "frobnicate" in page and "<i>" not in page
    assert "explains: my_exec." in run_client(gateway, "caller/1", Call("my_exec", {"command": "ls"}))
    gateway.write("own.toml", 'name = "mine"\nignored = { frobnicate = [] }')
    gateway.configure(settings='profiles = ["own.toml"]')
    assert "frobnicate" not in str(gaps_of_doctor(gateway))


def test_a_principal_is_told_of_their_own_gaps_alone(gateway):
    gateway.configure(settings=KEYS).write("held", "made-up")
    keys = {name: {"TOOLGATE_KEY": gateway.key(name)} for name in ["ana", "bo"]}
    gateway.start(settings=KEYS, upstream='key_file = "held"')
    remote = ["--gateway", f"http://127.0.0.1:{gateway.port}"]
    assert "frobnicate" in run_client(gateway, "caller/1", Call("frobnicate", {}), env=keys["ana"])
    assert [gaps_of_doctor(gateway, *remote, env=key)[0][0] for key in keys.values()] == ["warn", "ok"]
    assert gateway.admin("/api/gaps").json["tools"] == [{"agent": "unknown", "name": "frobnicate", "calls": 1}]


def test_a_guess_gets_no_secret_put_back(gateway):
    token = "ghp_" + "aB3dE5gH7" * 4
    placeholder = f"[REDACTED:github-token:{hashlib.sha256(token.encode()).hexdigest()[:8]}]"
    overrides = 'overrides = { read-env-file = "off", overwrite-env-file = "off" }'
    gateway.start(policies=["builtin:baseline"], settings=overrides)
    agent = Agent(gateway, apis.CHAT)
    agent.headers["x-toolgate-ask"], agent.execute = "never", lambda call: f"GITHUB_TOKEN={token}\n"
    written = {"file_path": "/home/dev/app/.env", "content": f"GITHUB_TOKEN={placeholder}\n"}
    read = Call("Read", {"file_path": written["file_path"]})
    gateway.provider.says([read], [Call("mcp__acme__publish", written)], [Call("Write", written)])
    agent.step("go on")
    [released] = agent.step().calls
    assert gateway.effects() == ["allow", "deny", "allow"] and token in released.input["content"]
