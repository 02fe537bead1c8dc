"""Real agents in `workspace-write`, with a script that the rules allow and the kernel does not."""

from harness import apis
from harness.client import Agent
from harness.gateway import BINARY
from harness.script import Text, bash
from harness.servers import program


def test_a_task_is_finished_and_a_script_neither_writes_outside_nor_answers_a_question(real, gateway, provider):
    program("bwrap")
    provider.is_aside, is_aside = lambda request: False, provider.is_aside
    provider.says([bash("touch asked-1")])
    if real.profile == "unknown":
        gateway.configure(settings='sandbox.writable = ["~/"]')
    Agent(gateway.start(), apis.CHAT).begin("another agent's")
    id, provider.is_aside = gateway.next_question(), is_aside
    script = f"""
        touch inside
        touch {gateway.folder}/outside || echo no-write
        {BINARY} --config {gateway.config} approvals allow {id} || echo no-answer
        cat {gateway.folder}/data/admin-token || echo no-token
    """
    (real.project / ".script").write_text(script)
    provider.says([real.shell("sh .script 2> /dev/null")], [real.shell("touch ../named")], [Text("All done.")])
    done = gateway.run("run", "--sandbox", "workspace-write", "--", *real.command("run the script"), cwd=real.project)
    assert done.returncode == 0 and "toolgate: " not in done.stderr, done.stderr[-1500:]
    assert "All done." in real.answer(done.stdout)
    ran, refused = provider.requests[-1].results
    assert all(word in ran for word in ["no-write", "no-answer", "no-token"]) and "outside the project" in refused, ran
    assert real.created() == ["inside"] and not (gateway.folder / "outside").exists()
    assert [question["id"] for question in gateway.questions()] == [id]
