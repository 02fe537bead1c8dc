"""Every real agent under one policy file, started by `toolgate run`."""

import subprocess

import pytest

from harness.real import every_agent
from harness.real_clouds import on_clouds
from harness.script import PATIENCE, Text, Think

also_on_clouds = pytest.mark.parametrize("real", [agent.name for agent in every_agent() + on_clouds()], indirect=True)


def run(real, task, resume=False):
    done = real.gateway.run("run", "--", *real.command(task, resume), cwd=real.project)
    assert done.returncode == 0 and "toolgate: " not in done.stderr.replace(real.note, ""), done
    return done.stdout + done.stderr


@also_on_clouds
def test_denied_allowed_mixed_rewritten_halted_and_resumed(real, gateway, provider):
    provider.says(
        [Think("One."), Text("First."), real.shell("touch denied-1")],
        [Think("Two."), Text("Second."), real.shell("touch allowed-1")],
        [Think("Three."), real.shell("touch denied-2"), real.shell("touch allowed-2")],
        [real.shell("touch draft-1")],
        [Think("Four."), real.shell("touch allowed-3"), real.shell("touch halted-1")],
    )
    run(real, "make the files")
    assert real.created() == ["allowed-1", "allowed-2", "final-1"]
    told = ["those files are forbidden" in result for result in provider.requests[-1].results]
    assert told == [True, False, True, False, False] and "in place of yours" in provider.requests[-1].results[-1]
    verdicts = gateway.events("verdict")
    assert [verdict["effect"] for verdict in verdicts] == ["deny", "allow", "deny", "allow", "allow", "halt", "halt"]
    [(agent, _, cwd)] = {(verdict["agent"], verdict["session"], verdict.get("cwd")) for verdict in verdicts}
    assert (agent, cwd) == (real.profile, None if real.profile == "unknown" else str(real.project))
    if real.resumes is not None:
        provider.says([Think("Five."), real.shell("touch allowed-4")], [Text("All done.")])
        assert "All done." in run(real, "go on", resume=True)
        assert "allowed-4" in real.created() and "that ends the turn" in provider.requests[-1].results[-2]


@also_on_clouds
def test_a_yes_is_remembered_and_a_no_is_not_run(real, gateway, provider):
    gateway.start()
    asked = [Think("May I?"), real.shell("touch asked-1")]
    provider.says(asked, asked, [real.shell("touch asked-2")], [Text("All done.")])
    with gateway.spawn(
        "run", "--", *real.command("make the files"), cwd=real.project, stdout=subprocess.DEVNULL
    ) as agent:
        has_session = real.profile != "unknown"
        assert ("not remembered" not in gateway.answer("allow", "--remember")) == has_session
        if not has_session:
            gateway.answer("allow")
        gateway.answer("deny", "--reason", "one is enough")
        assert agent.wait(PATIENCE) == 0
    assert real.created() == ["asked-1"] and "one is enough" in provider.requests[-1].results[-1]


@also_on_clouds
def test_a_loop_is_halted(real, gateway, provider):
    # Gemini CLI stops by itself at five equal calls in a row, so a second one comes between.
    steps = [[real.shell("echo again >> count")], [real.shell("true")]] * 3
    gateway.configure(settings="[loops]\nthreshold = 2")
    provider.says(*steps)
    run(real, "try hard")
    assert (real.project / "count").read_text() == "again\n" * 3 and len(provider.requests) == 5
    assert [halt["cause"] for halt in gateway.events("halt")] == ["loop"]


@pytest.mark.parametrize("real", ["codex-code-mode"], indirect=True)
def test_a_program_with_several_commands_runs_whole_or_not_at_all(real, gateway, provider):
    each = "for (const name of {}) await tools.exec_command({{cmd: `touch ${{name}}`}});"
    together = """await Promise.all([
        tools.exec_command({cmd: "touch allowed-4"}),
        tools.exec_command({cmd: "touch draft-1"}),
        tools.apply_patch("*** Begin Patch\\n*** Add File: allowed-5\\n+a\\n*** End Patch"),
    ]);"""
    provider.says(
        [real.program_call(each.format(["allowed-1", "denied-1"]))],
        [real.program_call(each.format(["allowed-2", "allowed-3"]))],
        [real.program_call('await tools.exec_command({cmd: atob("dG91Y2ggZGVuaWVkLTI=") + load("a")});')],
        [real.program_call(together)],
        [Text("All done.")],
    )
    run(real, "make the files")
    assert real.created() == ["allowed-2", "allowed-3", "allowed-4", "allowed-5", "final-1"]
    assert [verdict["by"] for verdict in gateway.events("verdict") if verdict["effect"] == "deny"] == [
        "rule",
        "unreadable",
    ]
