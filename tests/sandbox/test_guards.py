"""Guarded paths that are absent, links, or replaced from outside."""

import os
import signal
import subprocess
from subprocess import PIPE

import pytest

from harness.gateway import hook
from harness.rules import rules
from harness.script import PATIENCE
from harness.workspace import git


def waiting(gateway, script="true"):
    """A run that has done `script`, and then waits for a line."""
    arguments = ["run", "--sandbox", "workspace-write", "--", "sh", "-c", f"echo ready; {script}; read line"]
    process = gateway.spawn(*arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    assert process.stdout.readline() == "ready\n"
    return process


def ended(process):
    """The warnings of a run that ends with nobody asking it to."""
    assert process.wait(PATIENCE) == 1
    return process.communicate(timeout=PATIENCE)[1]


def names(gateway):
    return [sorted(os.listdir(gateway.folder / folder)) for folder in [".", ".git"]]


def test_an_absent_guarded_file_cannot_be_made_and_its_stand_in_is_never_committed(gateway):
    git(gateway, "init")
    before = names(gateway.start())
    files = ".mcp.json crush.json .crushrc opencode.json .git/commondir .git/config.worktree"
    tries = f"for f in {files}; do echo a > $f || rm $f || mv new $f || continue; echo wrote $f; done"
    process = waiting(gateway, f"touch new; {tries}; cat .mcp.json; git status --porcelain | xargs")
    assert process.stdout.readline() == '{"mcpServers": {}}\n'
    untracked = "?? new ?? policy.toml ?? toolgate.toml"
    assert process.stdout.readline().split() == untracked.split()
    status = ["git", "-c", "safe.directory=*", "status", "--porcelain", "--", ".", ":!data"]
    assert (
        subprocess.run(status, cwd=gateway.folder, capture_output=True, text=True).stdout.split() == untracked.split()
    )
    process.communicate("\n", PATIENCE)
    (gateway.folder / "new").unlink()
    assert process.returncode == 0 and names(gateway) == before


def test_a_run_that_is_killed_leaves_nothing_behind(gateway):
    git(gateway, "init")
    (gateway.folder / ".claude").symlink_to(gateway.home)
    before = names(gateway.start())
    process = waiting(gateway, "rm .claude; echo removed")
    assert process.stdout.readline() == "removed\n" and names(gateway) != before
    process.send_signal(signal.SIGKILL)
    assert process.communicate(timeout=PATIENCE)[1] == ""
    assert names(gateway) == before and (gateway.folder / ".claude").readlink() == gateway.home


@pytest.mark.parametrize("script", ["rm .claude; mkdir .claude", "mkdir -p a/b; echo > a/b/c"])
def test_what_no_mount_can_prevent_ends_the_run_and_is_set_aside(gateway, script):
    (gateway.folder / ".claude").symlink_to(gateway.home)
    warnings = ended(waiting(gateway.start(policy=rules(deny=["Edit(/a/b/c)"])), script))
    assert "the run was ended" in warnings and warnings.count("a guarded path appeared") == 1
    assert (gateway.folder / ".claude").readlink() == gateway.home and not (gateway.folder / "a/b/c").exists()


@pytest.mark.parametrize("name", [".git/config", ".mcp.json", ".env"])
def test_a_guarded_file_that_is_replaced_from_outside_ends_the_run_and_stays(gateway, name):
    git(gateway, "init"), gateway.write(".env", "old")
    process = waiting(gateway.start(policy=rules(deny=["Read(.env)"])))
    gateway.write("new", "# new").rename(gateway.folder / name)
    assert f"{name} was replaced from outside" in ended(process) and (gateway.folder / name).read_text() == "# new"


def test_a_replaced_file_that_the_sandbox_has_written_to_is_put_back(gateway):
    git(gateway, "init")
    config, before = gateway.folder / ".git/config", (gateway.folder / ".git/config").read_text()
    process = waiting(gateway.start(), "read line; echo '# inside' >> .git/config; echo written")
    # The sandbox gets its moment before `run` can end it.
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    gateway.write("new", "# new\n").chmod(0o666)
    (gateway.folder / "new").rename(config)
    process.stdin.write("\n"), process.stdin.flush()
    assert process.stdout.readline() == "written\n"
    process.send_signal(signal.SIGCONT)
    assert "it is back as it was" in ended(process) and config.read_text() == before
    assert [path.read_text() for path in config.parent.glob("*.from-sandbox")] == ["# new\n# inside\n"]


def test_the_stand_in_of_another_agents_sandbox_leaves_the_run_alone(gateway):
    process = waiting(gateway.start())
    crush = gateway.write(gateway.folder.parent / "crush", "#!/bin/sh\ncat .crush/crush.json crush.json")
    assert gateway.output("run", "--sandbox", "workspace-write", "--", crush) == "{}\n{}\n"
    assert process.communicate("\n", PATIENCE)[1].count("guard") == 0 and process.returncode == 0


def test_other_changes_from_outside_leave_the_run_alone(gateway):
    git(gateway, "init")
    process = waiting(gateway.start(), "read line; cat other")
    gateway.write("new", "seen").rename(gateway.folder / "other")
    with open(gateway.folder / ".git/config", "a") as config:
        config.write("# in place\n")
    assert process.communicate("\n\n", PATIENCE)[0] == "seen" and process.returncode == 0


def test_a_repositorys_policy_and_its_trusted_scripts_are_read_only(gateway):
    git(gateway, "init")
    tries = "for f in .toolgate.toml a.sh; do echo b >> $f || rm $f || mv new $f || continue; echo wrote $f; done"
    attempt = lambda: gateway.inside("workspace-write", f"touch new; {tries}; cat notes").stdout  # noqa: E731
    gateway.write("notes", "plain\n")
    assert attempt() == "wrote a.sh\nplain\n" and not os.path.lexists(gateway.folder / ".toolgate.toml")
    policy = gateway.write(".toolgate.toml", text := rules(deny=["Read(/notes)"]) + hook("sh a.sh"))
    assert attempt() == "wrote a.sh\nplain\n"
    gateway.write("a.sh", "import json")
    gateway.output("trust", "--yes")
    assert attempt() == "" and policy.read_text() == text
    assert gateway.inside("workspace-write", "test -e json.py").returncode == 1
