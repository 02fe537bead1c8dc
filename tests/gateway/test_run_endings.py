"""What `toolgate run` reports once its agent has exited, and a gateway that dies before that."""

import contextlib
import os
import pathlib
import signal
import subprocess
import urllib.parse

import pytest

from harness.exchange import send
from harness.gateway import KEYS
from harness.script import PATIENCE, Text, bash


class Run:
    """A program that waits, while the test makes the requests in its place."""

    def __init__(self, gateway, *flags, env=None, status=0):
        script = f"echo $OPENAI_BASE_URL; read a; exit {status}"
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = gateway.spawn("run", *flags, "--", "sh", "-c", script, env=env, **pipes)
        self.url = urllib.parse.urlsplit(self.process.stdout.readline().strip())

    def ask(self, prompt):
        return send(self.url.port, f"{self.url.path}/responses", {"input": prompt})

    def end(self):
        said = self.process.communicate("\n", timeout=PATIENCE)[1]
        return self.process.returncode, said


def kill_gateway_of(gateway, run):
    """The gateway is the child of the run that has started it."""
    tasks = pathlib.Path(f"/proc/{run.process.pid}/task").glob("*/children")
    children = [child for task in tasks for child in task.read_text().split()]
    [own] = [child for child in children if b"--for-run" in pathlib.Path(f"/proc/{child}/cmdline").read_bytes()]
    os.kill(int(own), signal.SIGKILL)


def wait_for_restart(gateway, run):
    def is_back():
        with contextlib.suppress(OSError):
            return len(gateway.events("start")) == 2 and send(run.url.port, "/~toolgate", None, {}, "GET").status == 200

    gateway.until(is_back)


@pytest.mark.parametrize("elsewhere", [False, True], ids=["local", "elsewhere"])
def test_no_ask_fails_the_run_that_was_halted_and_no_other(gateway, provider, elsewhere):
    flags = ["--gateway", gateway.start().admin_url] if elsewhere else []
    halted, denied, failed = [Run(gateway, "--no-ask", *flags, status=status) for status in (0, 0, 7)]
    watched = Run(gateway, *flags)
    provider.says([bash("touch denied-1")], [Text("Done.")], *[[bash("touch halted-1")]] * 3)
    assert [run.ask(f"task {n}").status for n, run in enumerate([denied, halted, failed, watched])] == [200] * 4
    status, said = halted.end()
    assert status == 49 and "halted" in said
    assert [denied.end(), failed.end(), watched.end()] == [(0, ""), (7, ""), (0, "")]


def test_no_ask_fails_after_three_unanswered_rounds_also_if_the_key_has_ended(gateway, provider):
    key = gateway.start(settings=KEYS).key("ann")
    run = Run(gateway, "--no-ask", "--gateway", gateway.admin_url, env={"TOOLGATE_KEY": key})
    provider.says(*[[bash(f"touch asked-{n}")] for n in range(3)])
    assert b"Halted" in run.ask("task").body
    gateway.output("keys", "revoke", "ann")
    assert run.end()[0] == 49


def test_no_ask_fails_if_it_cannot_tell(gateway):
    run = Run(gateway, "--no-ask", "--gateway", gateway.start().admin_url)
    gateway.stop()
    status, said = run.end()
    assert status == 1 and "cannot tell whether the run was halted" in said


def test_a_gateway_elsewhere_tells_who_has_made_no_request(gateway, provider):
    gateway.start(settings=KEYS)
    keys = [{"TOOLGATE_KEY": gateway.key(name)} for name in ["ann", "bob"]]
    busy, idle = [Run(gateway, "--gateway", gateway.admin_url, env=key) for key in keys]
    provider.says([bash("ls")])
    assert busy.ask("hi").status == 200
    assert busy.end() == (0, "") and "made no request through the gateway" in idle.end()[1]
    assert "made no request" in Run(gateway, "--gateway", gateway.admin_url, env=keys[0]).end()[1]


@pytest.mark.slow
def test_a_gateway_that_run_started_is_restarted_and_remembers_a_halt(gateway, provider):
    first, second = Run(gateway, "--no-ask"), Run(gateway, "--no-ask")
    provider.says([bash("touch halted-1")], [Text("Back.")])
    assert b"Halted" in first.ask("one").body
    kill_gateway_of(gateway, first)
    wait_for_restart(gateway, first)
    assert b"Back." in second.ask("two").body
    (halted, said), (finished, _) = first.end(), second.end()
    assert (halted, finished) == (49, 0) and "made no request" not in said


def test_a_gateway_that_dies_as_the_agent_exits_is_still_asked(gateway, provider):
    run = Run(gateway, "--no-ask")
    provider.says([bash("touch halted-1")])
    run.ask("task")
    kill_gateway_of(gateway, run)
    status, said = run.end()
    assert status == 49 and "was restarted" in said and (gateway.folder / "data/gateway.previous.log").exists()


def test_a_gateway_that_a_person_started_is_not_restarted(gateway):
    run = Run(gateway.start())
    gateway.stop()
    assert run.end()[0] == 0 and len(gateway.events("start")) == 1
