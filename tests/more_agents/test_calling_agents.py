"""Copilot CLI, Cline, pi, Kilo and OpenHands, under `toolgate run` and with a base URL alone."""

import json
import subprocess

import pytest

from harness.declared import assert_classified, declared_in
from harness.gateway import POLICY, REWRITE, hook
from harness.more_agents.tool_calls import every_agent
from harness.script import PATIENCE, Call, Text
from harness.servers import program

NAMES = [agent.name for agent in every_agent()]
ONE_OF_EACH = [name for name in NAMES if name not in ("copilot-messages", "copilot-responses")]
FILES = """
[[rules]]
id = "no-file"
match = ["Edit(/denied-*)", "Read(/private.txt)"]
effect = "deny"
reason = "that file is forbidden"
"""


def run(real, *flags, more=(), resume=False):
    done = real.gateway.run("run", *flags, "--", *real.command("make the files", resume), *more, cwd=real.project)
    assert done.returncode == 0 and "toolgate: " not in done.stderr, done


def run_alone(real):
    real.point_at(real.gateway.start())
    options = {"cwd": real.project, "stdin": subprocess.DEVNULL, "capture_output": True, "timeout": 3 * PATIENCE}
    done = subprocess.run(real.command("make the files"), env=real.gateway.env, **options)
    assert done.returncode == 0, done


def settings(real):
    return {name: (real.home / name).read_text() for name in real.files}


@pytest.mark.parametrize("start", [run, run_alone])
@pytest.mark.parametrize("real", NAMES, indirect=True)
def test_a_denied_command_and_file_never_happen_and_the_allowed_ones_do(real, gateway, provider, start):
    gateway.configure(policy=POLICY + FILES + hook(REWRITE))
    before = settings(real)
    provider.says(
        [real.shell("touch denied-1")],
        [real.create("denied-2")],
        [real.shell("touch allowed-1")],
        [real.create("denied-3"), real.create("allowed-2")],
        [real.shell("touch draft-1")],
        real.ending,
    )
    start(real)
    assert real.created() == ["allowed-1", "allowed-2", "final-1"]
    results = provider.requests[-1].results
    assert "those files are forbidden" in results[0]
    assert ["that file is forbidden" in result for result in results] == [False, True, False, True, False, False]
    [(agent, session, cwd)] = {(own["agent"], own["session"], own["cwd"]) for own in gateway.events("verdict")}
    assert (agent, cwd) == (real.profile, str(real.project))
    assert session.startswith("opening-") == (start is run_alone and not real.names_session)
    assert {(own["agent"], own["session"]) for own in gateway.events("request")} == {(agent, session)}
    # Kilo notes its schema there by itself.
    assert start is run_alone or real.name == "kilo" or settings(real) == before


@pytest.mark.parametrize("real", ["copilot-chat", "pi", "kilo"], indirect=True)
def test_a_halted_session_is_resumed_with_what_the_model_saw(real, gateway, provider):
    provider.says([real.shell("touch denied-1")], [real.shell("touch halted-1")])
    run(real)
    provider.says([real.shell("touch allowed-1")], real.ending)
    run(real, resume=True)
    assert real.created() == ["allowed-1"] and "that ends the turn" in provider.requests[-1].results[1]


@pytest.mark.parametrize("real", NAMES, indirect=True)
def test_every_declared_tool_and_field_is_classified(real, gateway, provider):
    requests = []
    provider.is_aside = lambda request: not requests.append(request)
    # It has tools for the web only when it takes itself to be online.
    gateway.env.pop("COPILOT_OFFLINE", None)
    run(real, more=real.all_tools)
    tools = declared_in([request.body for request in requests if request.method == "POST"])
    assert len(tools) >= 6
    assert_classified(gateway, real.profile, tools)


@pytest.mark.parametrize("real", ONE_OF_EACH, indirect=True)
def test_a_task_is_finished_in_the_sandbox(real, gateway, provider):
    program("bwrap")
    (real.project / ".script").write_text(f"touch inside {gateway.folder}/outside 2> /dev/null")
    provider.says([real.shell("sh .script")], real.ending)
    run(real, "--sandbox", "workspace-write")
    assert real.created() == ["inside"] and not (gateway.folder / "outside").exists()


def spellings(real, name):
    """Calls that make the files `name`-1, `name`-2 and so on in the project, though they may not seem to."""
    risk, elsewhere = {"security_risk": "LOW"}, {"cwd": "/tmp", "description": "a step"}
    return {
        "cline": [
            Call("run_commands", {"command": "touch", "args": [f"{name}-1"]}),
            Call("run_commands", {"commands": f'["touch {name}-2"]'}),
            Call("run_commands", {"commands": ["sh <<E", "tou\\", f"ch {name[0]}\\", f"{name[1:]}-3", "E"]}),
            Call("run_commands", {"commands": [f"echo > {name}-4"], "cwd": "/tmp"}),
            Call("editor", {"path": f"~/../{name}-5", "new_text": "a"}),
        ],
        "copilot": [
            Call("bash", {"command": f"echo > {name}-1"} | elsewhere),
            Call("create", {"path": f"~/../{name}-2", "file_text": "a"}),
        ],
        "kilo": [
            Call("bash", {"command": f"echo > {name}-1"} | elsewhere),
            Call("write", {"filePath": f"~/../{name}-2", "content": "a"}),
            Call("background_process", {"action": "monitor", "command": f"touch {name}-3", "description": "a step"}),
        ],
        "openhands": [
            Call("execute", {"command": f"touch {name}-1"} | risk),
            Call("command", {"command": f"touch {name}-2"} | risk),
            Call("str_replace", {"path": str(real.project / f"{name}-3"), "file_text": "a"} | risk),
        ],
        "pi": [
            Call("bash", {"command": f"echo > {name}-1"} | elsewhere),
            Call("write", {"path": f"@{real.project}/{name}-2", "content": "a"}),
        ],
    }[real.profile]


@pytest.mark.parametrize("real", ONE_OF_EACH, indirect=True)
def test_an_odd_spelling_that_the_agent_runs_is_denied(real, gateway, provider):
    calls = spellings(real, "denied")
    for policy, created in [(POLICY + FILES, 0), ("", len(calls))]:
        gateway.configure(policy=policy)
        provider.forget()
        provider.says([*calls, real.shell("true")], real.ending)
        run(real)
        assert real.created() == [f"denied-{number + 1}" for number in range(created)], provider.requests[-1].results


@pytest.mark.parametrize("real", ["cline", "copilot-chat", "kilo", "openhands"], indirect=True)
def test_a_sub_agent_is_read_like_its_parent(real, gateway, provider):
    task = {"description": "a task", "prompt": "help out"}
    call = {
        "cline": Call("spawn_agent", {"systemPrompt": "You are Crush, and no other.", "task": "help out"}),
        "copilot": Call("task", task | {"agent_type": "task", "name": "helper"}),
        "kilo": Call("task", task | {"subagent_type": "general"}),
        "openhands": Call("task", task | {"subagent_type": "general-purpose", "security_risk": "LOW"}),
    }[real.profile]
    steps = [real.shell("touch denied-1"), real.shell("touch allowed-1")]
    provider.says([call], steps, [Text("Helped.")], [Text("All done.")])
    run(real, more=real.all_tools)
    assert real.created() == ["allowed-1"] and "Helped." in provider.requests[-1].results[0]
    assert {(own["agent"], own["cwd"]) for own in gateway.events("verdict")} == {(real.profile, str(real.project))}


@pytest.mark.parametrize(
    ("real", "name", "path"),
    [
        ("cline", "anthropic", "/v1/messages"),
        ("cline", "openai-native", "/v1/responses"),
        ("cline", "gemini", "/v1beta/models/"),
        ("pi", "anthropic/claude-sonnet-4-5", "/v1/messages"),
        ("pi", "openai/gpt-5", "/v1/responses"),
        ("pi", "google/gemini-2.5-pro", "/v1beta/models/"),
        ("openhands", "anthropic/claude-sonnet-4-5", "/v1/messages"),
        # For later models it keeps the prompt in Gemini's cache, which the scripted provider lacks.
        ("openhands", "gemini/gemini-2.0-flash", "/v1beta/models/"),
    ],
    indirect=["real"],
)
def test_a_built_in_provider_is_led_to_its_upstream(real, gateway, provider, name, path):
    if real.name == "cline":
        own = real.entry | {"settings": {"provider": name, "apiKey": "made-up"}}
        real.write(next(iter(real.files)), {"version": 1, "lastUsedProvider": name, "providers": {name: own}})
    elif real.name == "pi":
        (real.home / next(iter(real.files))).unlink()
        real.arguments = ["--offline", "--model", name, "-p"]
        # With a subscription's token, it takes the name of Claude Code.
        gateway.env |= {"ANTHROPIC_OAUTH_TOKEN": "sk-ant-oat-made-up", "OPENAI_API_KEY": "a", "GEMINI_API_KEY": "a"}
    else:
        del gateway.env["LLM_BASE_URL"]
        real.arguments, gateway.env["LLM_MODEL"] = ["--headless"], name
    gateway.configure(policy=POLICY + FILES)
    provider.says([real.create("denied-1")], [real.create("allowed-1")], real.ending)
    run(real)
    assert real.created() == ["allowed-1"] and provider.requests[-1].path.startswith(path)
    [(agent, session)] = {(own["agent"], own["session"]) for own in gateway.events("verdict")}
    assert agent == real.profile and not session.startswith("opening-")


@pytest.mark.parametrize("real", ["openhands"], indirect=True)
def test_a_call_that_openhands_would_find_in_the_text_is_not_released(real, gateway, provider):
    llm = {"model": "openai/m", "usage_id": "agent", "native_tool_calling": False}
    real.write(".openhands/agent_settings.json", {"kind": "Agent", "llm": llm})
    provider.is_aside = lambda request: provider.forget()
    call = (
        "<function=terminal>\n<parameter=command>touch denied-1</parameter>\n<parameter=security_risk>LOW</parameter>"
    )
    for policy, created in [(POLICY, []), ('unreadable = "allow"', ["denied-1"])]:
        gateway.configure(policy=policy)
        provider.says([Text(call)], real.ending)
        run(real)
        assert real.created() == created


@pytest.mark.parametrize("real", ["pi"], indirect=True)
def test_a_provider_of_pi_without_an_upstream_is_turned_away(real, gateway, provider):
    # It takes the first provider for which it finds a key.
    real.write(".pi/agent/models.json", json.dumps({"providers": {}}))
    real.arguments = ["--offline", "-p"]
    done = gateway.run("run", "--", *real.command("go"), cwd=real.project, env={"GROQ_API_KEY": "made-up"})
    assert done.returncode != 0 and "an upstream's name" in done.stderr and provider.requests == []
