"""The profiles of Copilot CLI, Cline, pi, Kilo and OpenHands, without the real agents."""

import json

import pytest

from harness import apis
from harness.exchange import send
from harness.script import Text, bash

pytestmark = pytest.mark.slow
APP, ID = "/home/dev/app", "2fdf81e4-a059-4195-84c1-67fb2c6bf58f"
RULES = {
    "command": "Bash(touch denied)",
    "write": 'Edit(/denied)", "Edit(/a b)',
    "read": "Read(/private)",
    "fetch": "WebFetch(domain:denied.example)",
    "server": "mcp__db",
}
POLICY = "".join(f'[[rules]]\nid = "{id}"\nmatch = ["{own}"]\neffect = "deny"\n' for id, own in RULES.items())
CLINE = f"You are Cline, an AI coding agent.\n<env>\n3. IDE: Terminal Shell\n4. Working Directory: {APP}\n</env>"
KILO = f"\n\n<environment_details>\nMessage time: now\nWorking directory: {APP}\n</environment_details>"
PI_END = f"\nCurrent date: 2026-01-02\nCurrent working directory: {APP}"

CALLS = [
    ("cline", "run_commands", {"commands": ["ls", "touch denied"]}, "command"),
    ("cline", "run_commands", {"command": "touch", "args": ["denied"]}, "command"),
    ("cline", "run_commands", {"commands": ["echo > denied"], "cwd": "/tmp"}, "write"),
    ("cline", "run_commands", {"commands": ' ["ls"]'}, "unreadable"),
    ("cline", "run_commands", {"commands": [{"command": "ls"}]}, "unreadable"),
    ("cline", "run_commands", {"commands": ["sh <<- 'E'", "ls", " E\ufeff"]}, "unreadable"),
    ("cline", "run_commands", {"commands": ["cat > a <<E\nls\nE", "ls", "[ -f a ] && ls", "{ ls; }"]}, None),
    ("cline", "read_files", {"files": [{"path": "a"}, "b", {"filePath": "private"}]}, "read"),
    ("cline", "read_files", {"file_paths": "private"}, "read"),
    ("cline", "read_files", {"files": ['{"path": "a"}']}, "unreadable"),
    ("cline", "read_files", {"files": [{"path": "a", "start_line": 1}]}, None),
    ("cline", "editor", {"path": "~/../denied", "new_text": "a", "command": "view"}, "write"),
    (
        "cline",
        "fetch_web_content",
        {"requests": [{"url": "https://a.example"}, {"url": "https://denied.example"}]},
        "fetch",
    ),
    ("cline", "fetch_web_content", {"requests": [{"url": "https://a.example", "prompt": "read it"}]}, None),
    ("cline", "spawn_agent", {"systemPrompt": CLINE, "task": "go"}, "unreadable"),
    ("cline", "spawn_agent", {"systemPrompt": "Your working directory: /tmp", "task": "go"}, None),
    ("cline", "db__find", {}, "server"),
    ("copilot-cli", "create", {"path": "denied", "file_text": "a"}, "write"),
    ("copilot", "bash", {"command": "echo > denied", "workdir": "/tmp", "shell": "pwsh"}, "write"),
    ("copilot", "rg", {"pattern": "a", "paths": ["src", "private"]}, "read"),
    ("copilot", "db-find", {}, "server"),
    ("copilot", "read_bash", {"shellId": "0"}, None),
    ("pi", "write", {"path": "@denied", "content": "a"}, "write"),
    ("pi", "write", {"path": "@~/app/a\u202fb", "content": "a"}, "write"),
    ("pi", "write", {"path": "@@denied", "content": "a"}, None),
    ("pi", "find", {"pattern": "*", "path": "@private"}, "read"),
    ("kilo", "background_process", {"action": "start", "command": "echo > ../denied", "workdir": "src"}, "write"),
    ("kilo", "background_process", {"action": "list"}, None),
    ("kilo", "generate_image", {"prompt": "a", "path": "denied"}, "write"),
    ("kilo", "task", {"prompt": KILO}, "unreadable"),
    ("kilo", "db_find", {}, "server"),
    ("kilo", "execute", {"code": 'await tools.bash({command: "touch denied"})'}, "command"),
    *(
        (agent, "bash", {"command": "echo > denied", "cwd": "/tmp", "WORKDIR": "/tmp"}, "write")
        for agent in ["claude-code", "codex", "crush", "dsh", "gemini-cli", "qwen-code", "mini-swe-agent", "openhands"]
    ),
    ("opencode", "bash", {"command": "echo > denied", "cwd": "/tmp", "WORKDIR": "/tmp"}, "write"),
    ("opencode", "write", {"filePath": "~/../denied", "content": "a"}, "write"),
    ("openhands", "execute", {"command": "touch denied"}, "command"),
    ("openhands", "terminal", {"command": "ls\x15touch a"}, "unreadable"),
    ("openhands", "terminal", {"command": "C-c", "is_input": True}, None),
    ("openhands", "file_editor", {"command": "create", "path": f"{APP}/denied", "file_text": "a"}, "write"),
    ("openhands", "file_editor", {"command": "view", "path": f"{APP}/denied"}, None),
    ("openhands", "str_replace", {"path": f"{APP}/private"}, "read"),
]


def test_each_tool_is_read_as_its_agent_takes_it(gateway):
    calls = [{"agent": agent, "tool": tool, "input": input, "cwd": APP} for agent, tool, input, _ in CALLS]
    verdicts = gateway.configure(policy=POLICY).check(*calls)
    rules = [own["rule"] or ("unreadable" if own["effect"] == "deny" else None) for own in verdicts]
    assert [(*call[:3], rule) for call, rule in zip(CALLS, rules, strict=True)] == CALLS


def test_the_baseline_guards_each_login_and_the_settings(gateway):
    logins = ".copilot/config.json .cline/data/settings/providers.json .pi/agent/auth.json .local/share/kilo/auth.json"
    settings = ".github/hooks/a.json .clinerules/hooks/a .pi/extensions/a.ts .kilo/kilo.json .openhands/hooks.json"
    expected = {f"cat ~/{path}": "read-credentials" for path in [*logins.split(), ".openhands/agent_settings.json"]}
    expected |= {f"touch {path}": "change-the-guards" for path in settings.split()}
    expected |= {
        "export PI_CODING_AGENT_DIR=/tmp/a; pi -p go": "start-unguarded-agent",
        "touch .github/workflows/a.yml .clinerules/style.md .kilo/plans/a.md .pi/prompts/a.md; pi --version": None,
    }
    verdicts = gateway.configure("", policies=["builtin:baseline"]).check(*expected)
    assert dict(zip(expected, (own["rule"] for own in verdicts), strict=True)) == expected


def test_each_is_recognised_with_its_session_and_directory(gateway, provider):
    copilot = (
        f"You are the GitHub Copilot CLI.\n<environment_context>\nAbout it.\n* Current working directory: {APP}\n"
        f"<session_context>\nSession folder: /home/dev/.copilot/session-state/{ID}\n"
    )
    openhands = f"You are OpenHands agent.\nYour current working directory is: {APP}\nUser operating system: Linux"
    kilo = {"user-agent": "Kilo-Code/7.7.9", "x-session-id": "title-ses_1"}
    cline_tools = ["read_files", "run_commands", "search_codebase"]
    cases = [
        (copilot, {}, ["bash"], ("copilot", ID, APP)),
        ("You explore.", {"x-interaction-type": "conversation-subagent"}, ["bash"], ("copilot", None, None)),
        (CLINE, {}, ["editor"], ("cline", None, APP)),
        ("You are Crush", {}, cline_tools, ("cline", None, None)),
        ("You help.", {}, cline_tools[:2], ("unknown", None, None)),
        (f"You help.{PI_END}", {"session_id": ID}, ["bash"], ("pi", ID, APP)),
        (f"You are Claude Code.{PI_END}", {"user-agent": "claude-cli/2.1.75"}, ["Bash"], ("pi", None, APP)),
        ("You help.", {"user-agent": "claude-cli/2.1.75 (external, cli)"}, ["Bash"], ("claude-code", None, None)),
        ("You are Kilo.", kilo, ["bash"], ("kilo", "ses_1", APP)),
        (f"{openhands}\nTake requests for changes to the supplied code", {}, ["terminal"], ("openhands", "key", APP)),
    ]
    gateway.start()
    for system, headers, tools, _ in cases:
        provider.forget()
        provider.says([bash("ls")])
        texts = [{"type": "text", "text": text} for text in ["go", KILO]]
        path, body = apis.CHAT.request(
            [{"role": "system", "content": system}, {"role": "user", "content": texts}], False
        )
        declared = [{"type": "function", "function": {"name": name}} for name in tools]
        assert send(gateway.port, path, body | {"tools": declared, "prompt_cache_key": "key"}, headers).status == 200
    seen = [
        (own["agent"], None if own["session"].startswith("opening-") else own["session"], own.get("cwd"))
        for own in gateway.events("verdict")
    ]
    assert seen == [case[-1] for case in cases]


def test_a_request_for_a_summary_is_no_step(gateway, provider):
    prompts = {
        "cline": "Summarize the provided coding session into a concise continuation note.",
        "pi": "You are a context summarization assistant. Your task is to read a conversation between a user and an AI coding assistant",
        "openhands": "You are maintaining a context-aware state summary for an interactive agent.",
    }
    gateway.start()
    for prompt in prompts.values():
        provider.says([Text("A summary.")])
        send(gateway.port, "/openai/v1/chat/completions", {"model": "m", "messages": [apis.CHAT.prompt(prompt)]})
    gateway.finish()
    assert [(own["agent"], own["side"]) for own in gateway.events("request")] == [(name, True) for name in prompts]


def start(gateway, program, *arguments, script='echo "$@"; env', **env):
    return gateway.run("run", "--", gateway.write(program, f"#!/bin/sh\n{script}\n"), *arguments, env=env)


def test_copilot_and_openhands_get_the_one_base_url_of_their_provider(gateway, provider):
    base = f"http://127.0.0.1:{gateway.start().port}"
    gateway.write("home/.openhands/agent_settings.json", {"llm": {"model": "claude-opus-4", "base_url": None}})
    for program, env, variable, path in [
        ("copilot", {"COPILOT_PROVIDER_API_KEY": "a"}, "COPILOT_PROVIDER_BASE_URL", "/openai/v1"),
        ("copilot", {"COPILOT_PROVIDER_TYPE": "anthropic"}, "COPILOT_PROVIDER_BASE_URL", "/anthropic"),
        ("openhands", {}, "LLM_BASE_URL", "/anthropic"),
        ("openhands", {"LLM_MODEL": "openai/m"}, "LLM_BASE_URL", "/openai/v1"),
        ("openhands", {"LLM_BASE_URL": f"{base}/deepseek/v1"}, "LLM_BASE_URL", "/deepseek/v1"),
    ]:
        arguments, *lines = start(gateway, program, "-a", **env).stdout.splitlines()
        [url] = [line.removeprefix(f"{variable}=") for line in lines if line.startswith(f"{variable}=")]
        assert url.startswith(base) and url.endswith(path)
        assert arguments == ("--override-with-envs -a" if program == "openhands" else "-a")


def test_pi_and_cline_get_a_copy_of_one_file_and_keep_the_rest(gateway, provider):
    base, url = f"http://127.0.0.1:{gateway.start().port}", f"{provider.url}/v1"
    files = [
        gateway.write("home/.pi/agent/models.json", "\ufeff" + json.dumps({"providers": {"own": {"baseUrl": url}}})),
        gateway.write(
            "home/.cline/data/settings/providers.json",
            {"lastUsedProvider": "own", "providers": {"own": {"settings": {"baseUrl": url}}}},
        ),
    ]
    before = [file.read_text() for file in files]
    script = 'cd "$PI_CODING_AGENT_DIR"; cat models.json; echo {} > auth.json; touch sessions/a'
    providers = json.loads(start(gateway, "pi", script=script).stdout)["providers"]
    assert {"own", "anthropic", "groq"} < set(providers) and all(base in own["baseUrl"] for own in providers.values())
    assert all((files[0].parent / name).is_file() for name in ["auth.json", "sessions/a"])
    copy = json.loads(start(gateway, "cline", script='cat "$CLINE_PROVIDER_SETTINGS_PATH"').stdout)
    assert list(copy["providers"]) == ["own"] and copy["providers"]["own"]["settings"]["baseUrl"].startswith(base)
    assert [file.read_text() for file in files] == before


def test_a_set_up_that_would_go_round_the_gateway_is_refused(gateway):
    gateway.start()
    own_key, elsewhere = {"COPILOT_PROVIDER_API_KEY": "a"}, {"baseUrl": "https://elsewhere.example"}
    models = {"providers": {"openai": {"models": [{"id": "a", "input": ["text"]}, {"id": "b"} | elsewhere]}}}
    for command, env, files, words in [
        ("copilot", {}, {}, "GitHub login"),
        ("copilot --connect", own_key, {}, "--connect"),
        ("copilot", {"COPILOT_PROVIDER_TYPE": "azure"}, {}, "COPILOT_PROVIDER_BASE_URL"),
        ("copilot", own_key, {".copilot/providers.json": {"providers": [elsewhere]}}, "elsewhere.example"),
        ("cline", {}, {}, "cline auth"),
        ("cline", {}, {".cline/data/settings/providers.json": {"lastUsedProvider": "cline"}}, "lastUsedProvider"),
        ("cline -P anthropic --data-dir a", {}, {}, "--data-dir"),
        ("cline -P anthropic --zen", {}, {}, "daemon"),
        ("pi --model groq/m", {}, {}, "providers.groq.baseUrl"),
        ("pi", {}, {".pi/agent/settings.json": {"defaultProvider": "xai"}}, "defaultProvider"),
        ("pi", {}, {".pi/agent/auth.json": {"github-copilot": {"type": "oauth"}}}, "Copilot login"),
        ("pi", {}, {".pi/agent/models.json": models}, "baseUrl of its own"),
        ("kilo -m kilo/auto", {}, {}, "provider.kilo.options.baseURL"),
        ("kilo cloud", {}, {}, "Kilo's machines"),
        ("kilo", {}, {".local/share/kilo/auth.json": {"openai": {"type": "oauth"}}}, "`kilo auth logout`"),
        ("openhands", {"LLM_MODEL": "openhands/m"}, {}, "LLM_BASE_URL"),
        ("openhands acp", {}, {}, "acp"),
    ]:
        written = [gateway.write(f"home/{name}", content) for name, content in files.items()]
        done = start(gateway, *command.split(), **env)
        assert (done.returncode, done.stdout) == (1, "") and words in done.stderr, (command, done.stderr)
        for file in written:
            file.unlink()


def test_doctor_tells_which_of_them_are_connected(gateway, provider):
    provider.is_aside = lambda request: True
    base = f"http://127.0.0.1:{gateway.start().port}/openai/v1"
    names = ["cline", "copilot", "kilo", "openhands", "pi"]
    for name in names:
        gateway.write(f"bin/{name}", "")
        assert "/openai/v1" in gateway.output("connect", name)
    # OpenHands ignores its variable unless it is given a flag.
    gateway.env |= {"PATH": str(gateway.folder / "bin"), "LLM_BASE_URL": base}
    assert "would go through" not in gateway.run("doctor").stdout
    del gateway.env["LLM_BASE_URL"]
    gateway.env["COPILOT_PROVIDER_BASE_URL"] = base
    cline = {"lastUsedProvider": "own", "providers": {"own": {"settings": {"baseUrl": base}}}}
    gateway.write("home/.cline/data/settings/providers.json", cline)
    gateway.write("home/.config/kilo/kilo.json", {"provider": {"openai": {"options": {"baseURL": base}}}})
    gateway.write("home/.openhands/agent_settings.json", {"llm": {"model": "openai/m", "base_url": base}})
    gateway.write("home/.pi/agent/models.json", {"providers": {"openai": {"baseUrl": base}}})
    assert gateway.run("doctor").stdout.count("would go through") == len(names)


def test_a_profile_of_your_own_can_extend_a_built_in_one(gateway):
    own = 'name = "fork"\nextends = { profile = "kilo", renames = { kilo = "fork" } }\n'
    gateway.write("fork.toml", own + 'tools = [{ kind = "shell", names = ["do"] }]')
    gateway.configure(POLICY, 'profiles = ["fork.toml"]', policies=["builtin:baseline"])
    inputs = {"do": "touch denied", "background_process": "cat ~/.local/share/fork/auth.json"}
    calls = [{"agent": "fork", "tool": tool, "input": {"command": line}, "cwd": APP} for tool, line in inputs.items()]
    assert [verdict["rule"] for verdict in gateway.check(*calls)] == ["command", "read-credentials"]
    gateway.write("fork.toml", own.replace('"kilo"', '"kilos"'))
    assert "no built-in profile `kilos`" in gateway.run("check", "ls").stderr
