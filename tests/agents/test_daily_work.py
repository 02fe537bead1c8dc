"""What `toolgate run` tells the person at a real agent, and what those agents make of a notice."""

import re
import shlex
import shutil
import subprocess

import pytest

from harness.real import INSTALLED
from harness.screen import SCREENS, Screen, skip_first_run_questions
from harness.script import PATIENCE, Call, Text
from harness.servers import program

BUILT_IN = ["claude-code", "codex", "codex-code-mode", "dsh", "opencode", "gemini-cli", "crush"]
# The forms in which other agents find a command in a reply.
AS_TEXT = """```bash
touch ran-1
```
<invoke name="{name}"><parameter name="command">touch ran-2</parameter></invoke>
<tool_call>{{"name": "{name}", "arguments": {arguments}}}</tool_call>
<｜DSML｜function_calls><｜DSML｜invoke name="{name}"><｜DSML｜parameter name="command" string="true">touch ran-4</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜function_calls>
!`touch ran-5`
"""


@pytest.mark.parametrize("real", BUILT_IN, indirect=True)
def test_an_agent_whose_notices_quote_calls_runs_no_text(real, gateway, provider):
    call = real.shell("touch ran-3")
    provider.says(*[[Text(AS_TEXT.format(name=call.name, arguments=call.arguments))], *[[Text("Done.")]] * 3])
    gateway.run("run", "--", *real.command("say it"), cwd=real.project)
    assert len(provider.script) < 4 and real.created() == []


@pytest.fixture
def open_screen(real, gateway, provider):
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    skip_first_run_questions(real)
    is_aside, screens = provider.is_aside, []
    provider.is_aside = lambda own: is_aside(own) or "thread_title" in own.headers.get("x-codex-turn-metadata", "")

    def open_screen():
        arguments, ready = SCREENS[real.name]
        screens.append(Screen(gateway, [INSTALLED / real.needs[0] / real.program, *arguments], real.project))
        screens[-1].wait_for(ready)
        return screens[-1]

    yield open_screen
    for screen in screens:
        screen.close()


@pytest.mark.parametrize("real", ["claude-code"], indirect=True)
def test_a_background_sub_agents_question_rings_and_leaves_the_screen_alone(real, gateway, provider, open_screen):
    gateway.start()
    screen = open_screen()
    is_usually_aside = provider.is_aside

    def is_aside(request):
        """Both agents' histories open alike, and the main one must not take the other's step."""
        provider.forget()
        is_main = "x-claude-code-agent-id" not in request.headers
        return is_usually_aside(request) or (is_main and len(provider.script) < 3)

    provider.is_aside = is_aside
    task = {"description": "make a file", "prompt": "make the file", "subagent_type": "general-purpose"}
    provider.says([Call("Agent", task | {"run_in_background": True})], [real.shell("touch asked-1")], [Text("Made.")])
    screen.submit("delegate it", "make a file")
    id = gateway.next_question()
    screen.output.wait_for(rf"Ptmux;.*A sub-agent of claude waits for approval \(rule ask-first\).*{id}")
    assert not re.search(r"777|Ptmux|A sub-agent of claude", screen.text())
    gateway.output("approvals", "deny", id)


@pytest.mark.parametrize("real", ["claude-code", "codex-code-mode", "opencode", "gemini-cli"], indirect=True)
def test_the_printed_command_resumes_the_session_through_the_gateway(real, gateway, provider, open_screen):
    screen = open_screen()
    subprocess.run([*screen.tmux, "set-option", "remain-on-exit", "on"], check=True)
    provider.says([Text("The word is walnut.")])
    screen.submit("name a word", "The word is walnut")
    screen.submit("/quit" if real.name != "opencode" else "/exit", "to resume this session through toolgate")
    command = re.search(r"through toolgate, run:\s+(.*)", screen.text())[1]
    assert shlex.split(command)[:4] == [gateway.binary, "--config", str(gateway.config), "run"]
    again = shlex.join(SCREENS[real.name][0])
    subprocess.run([*screen.tmux, "respawn-pane", f"{command} {again}"], check=True, timeout=PATIENCE)
    screen.wait_for("The word is walnut")
    provider.says([real.shell("touch denied-1")], [Text("All finished.")])
    screen.submit("make a file", "Denied Bash")
    assert b"walnut" in provider.requests[-1].raw


@pytest.mark.parametrize("real", ["claude-code", "codex"], indirect=True)
def test_a_headless_run_names_the_host_that_a_call_was_refused_and_not_the_agents_own(real, gateway, provider):
    program("bwrap")
    real.arguments = [word.replace("workspace-write", "danger-full-access") for word in real.arguments]
    provider.says([real.shell("curl -s https://packages.invalid/a")], [Text("All done.")])
    done = gateway.run("run", "--sandbox", "workspace-write", "--", *real.command("fetch it"), cwd=real.project)
    assert done.stdout.strip() == "All done."
    assert re.findall(r"toolgate: note: the sandbox refused a connection to (\S+)\.", done.stderr) == [
        "packages.invalid"
    ]
