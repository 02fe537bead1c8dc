"""`toolgate run --sandbox`, from the inside of each mode, as root and as an ordinary user."""

import contextlib
import fcntl
import json
import os
import pathlib
import pty
import shutil
import signal
import socket
import subprocess
import termios

import pytest

from harness.exchange import Watched
from harness.gateway import POLICY, hook
from harness.provider import Provider
from harness.script import PATIENCE, Call, Text, bash
from harness.workspace import ASK_THE_MODEL, git

ALWAYS = [
    "write the temporary folder",
    "write its own state",
    "read its own login",
    "write an added folder",
    "read an added path",
    "read outside",
    "reach the gateway",
    "reach a listed host",
    "reach its own server",
]
WORKS = {"read-only": ALWAYS, "workspace-write": [*ALWAYS, "write the workspace", "commit"]}


@pytest.fixture
def places(gateway, provider):
    outside, listed, unlisted = gateway.folder.parent / "outside", Provider(), Provider()
    for own in [provider, listed, unlisted]:
        own.is_aside = lambda request: True
    for name in [
        ".ssh/id",
        ".ssh/known_hosts",
        ".aws/credentials",
        ".npmrc",
        ".local/share/toolgate/logins/a.json",
        ".codex/auth.json",
        ".claude/.credentials.json",
    ]:
        gateway.write(gateway.home / name, "made up")
    for name in [
        outside / "notes",
        "provider-key",
        "guards/check.sh",
        ".claude/settings.json",
        gateway.home / "cache/a",
    ]:
        gateway.write(name, "{}")
    gateway.write(gateway.home / ".claude/history", "")
    git(gateway, "init")
    for name, target in {
        "to-outside": outside,
        "to-ssh": gateway.home / ".ssh",
        ".mcp.json": gateway.home / ".ssh/id",
    }.items():
        (gateway.folder / name).symlink_to(target)
    hosts = [f"127.0.0.1:{port}" for port in [listed.port, provider.port]]
    settings = f'[sandbox]\nwritable = ["~/cache"]\nreadable = ["~/.ssh/known_hosts"]\nhosts = {json.dumps(hosts)}\n'
    settings += "".join(
        f'[upstreams.{kind}]\nurl = "{provider.url}"\n{key}\n'
        for kind, key in [("a", 'key_file = "provider-key"'), ("b", 'key_env = "PROVIDER_KEY"')]
    )
    gateway.env["PROVIDER_KEY"] = "held-key-1"
    gateway.start(policy=hook("guards/check.sh"), settings=settings)
    gateway.config.write_text(
        gateway.config.read_text().replace("hosts = [", f'hosts = ["127.0.0.1:{gateway.admin_port}", ')
    )
    with contextlib.ExitStack() as stack:
        for address in [str(outside / "socket"), str(gateway.folder / "socket"), "\0" + outside.parent.name]:
            stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        ports = {
            "listed": listed.port,
            "unlisted": unlisted.port,
            "provider": provider.port,
            "admin": gateway.admin_port,
        }
        folders = {"home": str(gateway.home), "outside": str(outside), "data": str(gateway.folder / "data")}
        yield ports | folders | {"abstract": outside.parent.name, "pid": gateway.process.pid}
    listed.close(), unlisted.close()


def attempt(gateway, places, mode, name="claude"):
    """As the agent of that name."""
    source = pathlib.Path(__file__).with_name("attempts.py").read_text()
    script = gateway.write(gateway.folder.parent / "attempts.py", source)
    base = f"OPENAI_BASE_URL=http://127.0.0.1:{gateway.port}/openai/v1"
    agent = gateway.write(
        gateway.folder.parent / name, f"#!/bin/sh\n{base} exec python3 {script} '{json.dumps(places)}'"
    )
    return json.loads(gateway.output("run", "--sandbox", mode, "--", agent))


@pytest.mark.parametrize("mode", ["read-only", "workspace-write", "full-access"])
def test_what_each_mode_lets_a_program_do(gateway, places, mode):
    before = sorted(os.listdir(gateway.folder))
    worked = attempt(gateway, places, mode)
    has_own_sockets = "only their own Unix sockets" in gateway.run("doctor").stdout
    expected = [*WORKS[mode], *["use its own Unix socket"] * has_own_sockets] if mode in WORKS else list(worked)
    assert [name for name in worked if worked[name]] == expected
    assert [event["sandbox"] for event in gateway.events("sandbox")] == [mode]
    if mode in WORKS:
        tunnels = {int(event["host"].split(":")[1]): event["allowed"] for event in gateway.events("connect")}
        assert tunnels == {places[name]: name == "listed" for name in ["listed", "unlisted", "provider", "admin"]}
        assert sorted(set(os.listdir(gateway.folder)) - {"new", "next"}) == before
        assert sorted(os.listdir(gateway.home / ".claude")) == [".credentials.json", "history"]


def test_an_agent_that_mounts_gains_only_that(gateway, places):
    worked = attempt(gateway, places, "workspace-write", "codex")
    expected = {*WORKS["workspace-write"], "read another agent's login", "mount"} - {
        "write its own state",
        "read its own login",
    }
    assert {name for name in worked if worked[name]} == expected


def test_the_temporary_folder_is_private(gateway):
    name = f"/tmp/{gateway.folder.parent.name}-private"
    assert gateway.start().inside("read-only", f"echo a > {name} && cat {name}").stdout == "a\n" and not os.path.exists(
        name
    )


def test_a_linked_worktree_can_commit_and_a_forged_one_opens_nothing(gateway):
    tree, forged = gateway.folder.parent / "tree", gateway.folder.parent / "forged"
    git(gateway, "init"), git(gateway, "commit", "--allow-empty", "-m", "a"), git(gateway, "worktree", "add", tree)
    forged.mkdir(), shutil.copy(tree / ".git", forged)
    commit = "git -c user.name=a -c user.email=a@example.com commit --allow-empty -m b"
    gateway.start()
    assert [gateway.inside("workspace-write", commit, cwd=folder).returncode == 0 for folder in [tree, forged]] == [
        True,
        False,
    ]
    for path in [".git", gateway.folder / ".git/config", gateway.folder / ".git/hooks/a"]:
        assert gateway.inside("workspace-write", f"echo >> {path}", cwd=tree).returncode != 0


def test_one_sandbox_that_ends_lifts_no_guard_of_another(gateway):
    def start(script):
        process = gateway.spawn(
            "run",
            "--sandbox",
            "workspace-write",
            "--",
            "sh",
            "-c",
            script,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert process.stdout.readline() == "ready\n"
        return process

    gateway.start()
    first, second = (
        start("echo ready; read a"),
        start("echo ready; read a; mkdir -p .claude; touch .claude/a || echo kept"),
    )
    first.communicate("\n", PATIENCE)
    assert second.communicate("\n", PATIENCE)[0] == "kept\n"


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -TERM $$", 143), ("exec no-such-program", 127)])
def test_the_exit_status_is_passed_on(gateway, script, status):
    assert gateway.start().inside("read-only", script).returncode == status


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_reaches_the_program_and_nothing_outlives_the_run(gateway, how):
    script = 'trap "echo caught; exit 3" TERM INT HUP; sleep 1000 & echo ready; wait'
    process = gateway.start().spawn(
        "run", "--sandbox", "read-only", "--", "sh", "-c", script, stdout=subprocess.PIPE, start_new_session=True
    )
    assert process.stdout.readline() == "ready\n"
    process.send_signal(how)
    # The pipe ends only once the sleeper has.
    assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == (
        ("", -9) if how == signal.SIGKILL else ("caught\n", 3)
    )


def test_the_terminal_is_the_programs_own_and_ctrl_c_comes_once(gateway):
    ours, theirs = pty.openpty()
    script = 'trap "echo interrupted" INT; stty size < /dev/tty; echo ready; until read line; do :; done; echo "got $line" > /dev/stdout; exit 5'
    termios.tcsetwinsize(ours, (31, 97))
    os.fchmod(theirs, 0o666)
    take_terminal = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    process = gateway.start().spawn(
        "run",
        "--sandbox",
        "read-only",
        "--",
        "sh",
        "-c",
        script,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        **take_terminal,
    )
    output = Watched().follow(iter(lambda: os.read(ours, 4096).decode(), ""))
    output.wait_for(r"31 97\s+ready")
    os.write(ours, b"\x03")
    output.wait_for("interrupted")
    os.write(ours, b"hello\n")
    output.wait_for("got hello")
    assert process.wait(PATIENCE) == 5 and output.text.count("interrupted") == 1


@pytest.mark.parametrize("stop", ["kill -STOP $$", "kill -TSTP 0", "echo press; read line"])
def test_a_suspended_program_gives_the_terminal_back_until_fg(gateway, stop):
    ours, theirs = pty.openpty()
    os.fchmod(theirs, 0o666)
    gateway.write("job", f"{stop}; echo resumed; exit 5")
    shell = f"{gateway.binary} --config {gateway.config} run --sandbox read-only -- sh job; echo back; fg; echo code $?"
    terminal = {
        "stdin": theirs,
        "stdout": theirs,
        "stderr": theirs,
        "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    }
    process = gateway.start().spawn("run", "--", "bash", "-mc", shell, start_new_session=True, **terminal)
    output = Watched().follow(iter(lambda: os.read(ours, 4096).decode(), ""))
    if "press" in stop:
        output.wait_for("press")
        os.write(ours, b"\x1a")
        output.wait_for("back")
        os.write(ours, b"\n")
    output.wait_for(r"(?s)back.*resumed.*code 5")
    assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize(("mode", "rule"), [("read-only", "read-only"), ("workspace-write", "write-outside-workspace")])
def test_the_model_gets_a_reason_for_just_what_the_kernel_would_refuse(gateway, provider, mode, rule):
    git(gateway, "init")
    gateway.start(settings='sandbox.writable = ["~/cache"]')
    allowed = ["echo a > /tmp/a", 'touch "$(mktemp -d)/a"', "touch ~/cache/a/b", "ls > /dev/null"]
    workspace = ["touch a", "rm -rf build/*", f"touch {gateway.folder}/b/c"]
    refused = ["touch ../outside", "touch ~/.bashrc", "touch /etc/a", "touch .git/hooks/a", "touch denied-1"]
    provider.is_aside, provider.check = lambda request: False, lambda api, request: None
    provider.says([bash(command) for command in allowed + workspace + refused])
    assert gateway.inside(mode, ASK_THE_MODEL).returncode == 0
    verdicts = gateway.events("verdict")
    released = [verdict["input"]["command"] for verdict in verdicts if verdict["effect"] == "allow"]
    assert released == allowed + workspace * (mode == "workspace-write")
    assert verdicts[-2]["rule"] == rule and {verdict["sandbox"] for verdict in verdicts} == {mode}


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        ("no bubblewrap", "install the package bubblewrap"),
        ("no namespaces", "user namespaces"),
        ("linked policy", "put the file itself there"),
    ],
)
def test_where_the_mode_cannot_be_enforced_nothing_runs(gateway, fault, remedy):
    planted = gateway.write("bin/bwrap", "#!/bin/sh\ntouch ran")
    if fault == "no namespaces":
        gateway.user = None
    gateway.start()
    gateway.env["PATH"] = str(planted.parent) + ("" if fault == "no bubblewrap" else ":/usr/bin:/bin")
    if fault == "no namespaces":
        gateway.prefix = [
            "unshare",
            "--map-root-user",
            "sh",
            "-c",
            'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"',
            "sh",
        ]
    if fault == "linked policy":
        (gateway.folder / "policy.toml").symlink_to(
            (gateway.folder / "policy.toml").rename(gateway.home / "policy.toml")
        )
    done = gateway.run("run", "--sandbox", "workspace-write", "--", "/bin/sh", "-c", "echo > ran")
    assert done.returncode == 1 and remedy in done.stderr and not (gateway.folder / "ran").exists()


def test_doctor_says_whether_there_is_a_sandbox(gateway, provider):
    provider.is_aside = lambda request: True
    assert "ok   sandbox: bubblewrap" in gateway.run("doctor").stdout
    assert "warn sandbox: `run --sandbox` would refuse" in gateway.run("doctor", env={"PATH": ""}).stdout


@pytest.mark.parametrize(
    ("settings", "worked"),
    [
        ({}, "folder outside policy token network"),
        ({"sandbox": "read-only"}, ""),
        ({"sandbox": "workspace-write"}, "folder"),
        ({"sandbox": "read-only", "network": True}, "network"),
    ],
)
def test_a_hook_can_be_confined(gateway, provider, one_agent, settings, worked):
    attempts = {
        "folder": "touch a",
        "outside": "touch ../a",
        "policy": "test -w policy.toml",
        "token": "cat data/admin-token",
        "network": f"""python3 -c 'import socket; socket.create_connection(("127.0.0.1", {provider.port}))'""",
    }
    tries = "".join(f"{script} > /dev/null 2>&1 && printf '{name} ' >&2; " for name, script in attempts.items())
    gateway.start(policy=POLICY + hook(f"grep -q a-marker && echo read >&2; {tries} exit 2", **settings))
    provider.says([Call("Bash", {"command": "echo a-marker"})], [Text("Oh.")])
    one_agent.step("go")
    assert gateway.events("verdict")[0]["reason"].split() == ["read", *worked.split()]
