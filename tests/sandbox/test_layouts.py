"""Workspaces as people have them: behind links, with odd names, and with git set up in other ways."""

import os
import pathlib
import tempfile
from subprocess import PIPE

import pytest

from harness.script import PATIENCE, bash
from harness.workspace import ASK_THE_MODEL, git


@pytest.fixture
def link_in_tmp():
    path = pathlib.Path("/tmp", f"link-{os.urandom(8).hex()}")
    yield path
    path.unlink(missing_ok=True)


def verdicts_on(gateway, provider, commands, **options):
    provider.is_aside, provider.check = lambda request: False, lambda api, request: None
    provider.says([bash(command) for command in commands])
    assert gateway.inside("workspace-write", f"{commands[0]} && {ASK_THE_MODEL}", **options).returncode == 0
    return [verdict["effect"] for verdict in gateway.events("verdict")]


def test_a_link_in_tmp_shows_no_secret(gateway, link_in_tmp):
    (gateway.home / ".ssh").mkdir()
    (gateway.home / ".ssh/key").write_text("secret")
    (gateway.home / "notes").write_text("open")
    link_in_tmp.symlink_to(gateway.home)
    gateway.start().env["HOME"] = str(link_in_tmp)
    assert gateway.inside("read-only", "cat ~/notes ~/.ssh/key").stdout == "open"


def test_a_workspace_may_be_known_by_a_link(gateway, link_in_tmp):
    link_in_tmp.symlink_to(gateway.folder)
    gateway.start().env["PWD"] = str(link_in_tmp)
    script = f"touch {link_in_tmp}/a && ! cat {link_in_tmp}/data/admin-token"
    assert gateway.inside("workspace-write", script).returncode == 0 and (gateway.folder / "a").exists()


@pytest.mark.parametrize("name", ["a[b]", "a{b}", "a*?"])
def test_a_workspace_may_have_a_name_like_a_glob(gateway, provider, name):
    folder = gateway.home / name
    folder.mkdir()
    assert verdicts_on(gateway.start(), provider, ["touch a", "touch ~/b"], cwd=folder) == ["allow", "deny"]


@pytest.mark.parametrize(
    ("set_up", "file"),
    [
        ("ln -s ../../checks/commit .git/hooks/pre-commit", "checks/commit"),
        ("git config --global core.hooksPath checks", "checks/commit"),
        ("git config include.path ../checks/commit", "checks/commit"),
        ("git config core.hooksPath .husky/_", ".husky/pre-commit"),
        ("git config -f .gitmodules submodule.a.path libs/a", "libs/a/.git"),
    ],
)
def test_what_steers_git_is_read_only_wherever_it_is(gateway, set_up, file):
    git(gateway, "init")
    gateway.write(file, "")
    assert gateway.start().inside("full-access", set_up).returncode == 0
    assert gateway.inside("workspace-write", f"touch other && ! echo a >> {file}").returncode == 0


def test_committing_works_in_a_submodule(gateway):
    with tempfile.TemporaryDirectory() as library:
        git(gateway, "init", library)
        git(gateway, "-C", library, "commit", "--allow-empty", "-m", "a")
        git(gateway, "init")
        git(gateway, "-c", "protocol.file.allow=always", "submodule", "add", library, "libs/a")
    commit = "git -c user.name=a -c user.email=a@example.com commit --allow-empty -m b && ! git config a.b c"
    done = gateway.start().inside("workspace-write", commit, cwd=gateway.folder / "libs/a")
    assert done.returncode == 0, done.stderr


def test_a_guarded_file_that_is_replaced_from_outside_is_named(gateway):
    git(gateway, "init")
    arguments = ["run", "--sandbox", "workspace-write", "--", "sh", "-c", "echo ready; read line"]
    process = gateway.start().spawn(*arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    assert process.stdout.readline() == "ready\n"
    gateway.write("new", "").rename(gateway.folder / ".git/config")
    assert ".git/config was replaced from outside" in process.communicate("\n", PATIENCE)[1]
