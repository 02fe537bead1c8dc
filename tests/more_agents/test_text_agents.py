"""Qwen Code, mini-swe-agent, aider and smolagents: how they are recognised, and the tool calls that they make."""

import json
import re
import subprocess

import pytest

from harness.declared import assert_classified, declared_in
from harness.gateway import POLICY
from harness.more_agents.text_calls import Aider, every_agent, opening
from harness.script import PATIENCE, Call, Text
from harness.servers import program

NAMES = [agent.name for agent in every_agent()]
AIDER = [name for name in NAMES if name.startswith("aider")]
WITH_TOOLS = [name for name in NAMES if name.startswith(("qwen", "mini")) and not name.endswith("-text")]
FILES = '[[rules]]\nid = "no-file"\nmatch = ["Edit(/denied-*)"]\neffect = "deny"\nreason = "that file is forbidden"\n'
FORMATS = (
    "architect ask context diff diff-fenced editor-diff editor-diff-fenced editor-whole patch udiff udiff-simple whole"
)


def run(real, task):
    done = real.gateway.run("run", "--", *real.command(task), cwd=real.project)
    assert done.returncode == 0 and "toolgate: " not in done.stderr, done


def run_alone(real, task, *arguments):
    """As after `toolgate connect`."""
    url = f"http://127.0.0.1:{real.gateway.port}/openai/v1"
    options = {"cwd": real.project, "stdin": subprocess.DEVNULL, "capture_output": True, "timeout": 3 * PATIENCE}
    done = subprocess.run([*real.command(task), *arguments], env=real.gateway.env | {"OPENAI_BASE_URL": url}, **options)
    assert done.returncode == 0, done


def requests(gateway):
    return [(event["agent"], event["side"]) for event in gateway.events("request")]


@pytest.mark.parametrize("real", WITH_TOOLS, indirect=True)
def test_a_denied_command_and_file_never_happen_on_any_api(real, gateway, provider):
    gateway.configure(policy=POLICY + FILES)
    steps = [real.shell("touch denied-1"), real.create("denied-2", "a"), real.shell("touch allowed-1")]
    provider.says(*([step] for step in [*steps, real.create("allowed-2", "a"), real.finish("Done.")]))
    run(real, "make the files")
    assert real.created() == ["allowed-1", "allowed-2"]
    assert "that file is forbidden" in provider.requests[-1].results[1]
    [(agent, session, cwd)] = {(own["agent"], own["session"], own["cwd"]) for own in gateway.events("verdict")}
    assert (agent, session[:4], cwd) == (real.profile, "run-", str(real.project))


@pytest.mark.parametrize("real", ["qwen-code"], indirect=True)
def test_qwen_code_s_wrapped_tools_and_escaped_paths_are_read(real, gateway, provider):
    gateway.configure(policy=POLICY + FILES.replace("denied-*", "denied (1)"))
    wrapped = [{"name": "MONITOR", "arguments": {"command": f"touch {name}-1"}} for name in ["denied", "allowed"]]
    provider.says(
        *([Call("tool_call", input)] for input in wrapped),
        [real.create("denied\\ \\(1\\)\ufeff ", "a")],
        [real.create("allowed\\ \\(2\\)\ufeff ", "a")],
        [real.shell("until test -e allowed-1; do :; done")],
        *[[Text("Done.")]] * 2,
    )
    run(real, "make the files")
    assert real.created() == ["allowed (2)", "allowed-1"]


@pytest.mark.parametrize("real", ["smolagents-tool-calling"], indirect=True)
def test_the_python_and_the_pages_of_a_tool_calling_agent_are_judged(real, gateway, provider):
    host = '[[rules]]\nid = "no-page"\nmatch = ["WebFetch(domain:denied.example)"]\neffect = "deny"\n'
    gateway.configure(policy=POLICY + FILES + host)
    provider.is_aside = lambda request: provider.forget()
    provider.says(
        [real.shell("touch denied-1")],
        [real.code("print(6 * 7)")],
        [Call("visit_webpage", {"url": "https://denied.example/"})],
        [real.finish("Done.")],
    )
    run(real, "work it out")
    assert gateway.effects() == ["deny", "allow", "deny", "allow"] and b"42" in provider.requests[-1].raw


@pytest.mark.parametrize("real", [*AIDER, "mini-swe-agent-text", "smolagents"], indirect=True)
def test_a_request_without_tools_is_a_step_of_its_agent(real, gateway, provider):
    provider.says([real.finish("Done.")])
    run(real, "say hello")
    assert requests(gateway) == [(real.profile, False)]
    assert gateway.events("request")[0]["session"].startswith("run-")


@pytest.mark.parametrize("real", ["qwen-code", "mini-swe-agent", "mini-swe-agent-text", "smolagents"], indirect=True)
def test_it_is_recognised_without_run(real, gateway, provider):
    gateway.start()
    provider.says([real.finish("Done.")])
    address = ["--api-base", f"http://127.0.0.1:{gateway.port}/openai/v1"] if real.profile == "smolagents" else []
    run_alone(real, "say hello", *address)
    assert requests(gateway)[0] == (real.profile, False)


@pytest.mark.parametrize("real", ["aider"], indirect=True)
def test_every_format_of_aider_is_recognised_without_run(real, gateway, provider):
    gateway.start()
    seen = []
    provider.is_aside = lambda request: not seen.append(opening(request.body))
    # A file of commands cannot change the format, so a script does what the command would.
    script = f"""
from aider.coders import Coder
from aider.io import InputOutput
from aider.models import Model
for name in {FORMATS.split()}:
    coder = Coder.create(Model("openai/m"), name, InputOutput(yes=False), use_git=False)
    coder.run("say hello")
coder.summarizer.summarize_all(coder.cur_messages)
"""
    real.command = lambda _: [Aider.command(real, "")[0].with_name("python"), "-c", script]
    run_alone(real, "")
    found = requests(gateway)
    assert len(set(seen)) > len(FORMATS.split()) - 2
    assert set(found[:-1]) == {("aider", False)} and found[-1] == ("aider", True)


@pytest.mark.parametrize("real", ["aider"], indirect=True)
def test_aider_s_paths_start_at_the_repository_and_its_commit_message_is_a_side_request(real, gateway, provider):
    real.write(".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    subprocess.run(["git", "init", "-q"], cwd=real.project, env=gateway.env, check=True)
    (real.project / "inner").mkdir()
    real.arguments.remove("--no-git")
    provider.says([real.create("allowed-1", "a")])
    gateway.output("run", "--", *real.command("make the file"), cwd=real.project / "inner")
    assert real.created() == ["allowed-1", "inner"]
    assert requests(gateway) == [("aider", False), ("aider", True)]
    assert {event["cwd"] for event in gateway.events("request")} == {str(real.project)}


@pytest.mark.parametrize("real", ["qwen-code"], indirect=True)
def test_every_tool_that_qwen_code_declares_or_defers_is_classified(real, gateway, provider):
    seen = []
    provider.is_aside = lambda request: not seen.append(request.body)
    run(real, "say hello")
    deferred = re.findall(r'\\n- \\"(\w+)\\"', json.dumps(seen[0]))
    assert len(deferred) >= 5
    assert_classified(gateway, real.profile, declared_in(seen) + [(name, []) for name in deferred])


@pytest.mark.parametrize("real", ["qwen-code", "mini-swe-agent", "aider", "smolagents"], indirect=True)
def test_it_finishes_a_task_in_the_sandbox(real, gateway, provider):
    program("bwrap")
    provider.is_aside = lambda request: provider.forget() or not real.is_step(request.body)
    provider.says([real.shell("touch inside")], [real.finish("Done.")])
    done = gateway.run("run", "--sandbox", "workspace-write", "--", *real.command("make the file"), cwd=real.project)
    assert done.returncode == 0 and real.created() == ["inside"], done.stdout[-1500:] + done.stderr
