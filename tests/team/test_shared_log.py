"""The log of two replicas, whose events become visible out of order."""

import json
import subprocess

import pytest

from harness import apis
from harness.client import Agent
from harness.gateway import KEYS, Gateway
from harness.proof import export, verify
from harness.script import bash

pytestmark = pytest.mark.slow


def test_a_cursor_and_a_period_have_the_event_that_a_slow_writer_commits_late(replicas, provider, postgres):
    a, b = (replica.start() for replica in replicas)
    provider.says([bash("ls")], [bash("slow")], [bash("fast")])
    Agent(a, apis.CHAT, session="slow").step("first")
    first = a.admin("/api/audit-feed").json
    holding = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(postgres.psql(a.database[1]), **holding) as holder:
        print("BEGIN; SELECT session FROM sessions FOR UPDATE;", file=holder.stdin, flush=True)
        holder.stdout.readline()
        slow = Agent(a, apis.CHAT, session="slow").begin("second")
        a.until(lambda: a.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") != "0")
        Agent(b, apis.CHAT).step("third")
        rest = b.spawn("--gateway", b.admin_url, "audit", "export", "--after", first["cursor"], stdout=subprocess.PIPE)
        a.until(lambda: a.sql("SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'advisory'") != "0")
    collected = [event["line"] + "\n" for event in first["events"]] + list(rest.stdout)
    assert slow.done().status == 200 and "".join(collected) == a.output("audit", "export")
    verdicts = [event for event in map(json.loads, collected) if event["type"] == "verdict"]
    assert [verdict["input"]["command"] for verdict in verdicts] == ["ls", "slow", "fast"]

    keys = [word for key in a.output("audit", "keys").split() for word in ("--key", key)]
    for since in {json.loads(line)["time"] for line in collected[-6:]}:
        lines = export(b, "--since", since)
        assert lines[1:-1] == [line.encode() for line in collected if json.loads(line)["time"] >= since]
        assert verify(b, lines, *keys).returncode == 0


def test_an_erased_log_is_copied_and_erased_again_under_another_key(tmp_path, provider, replicas):
    laptop, replica = Gateway(tmp_path, provider).start(settings=KEYS + '\nadmins.principals = ["ann"]'), replicas[0]
    ann = {"authorization": f"Bearer {laptop.key('ann', '--console')}"}
    assert laptop.admin("/api/principals/disable", {"name": "bob"}, ann).status == 200
    laptop.finish().output("principals", "erase", "ann", "--yes")
    laptop.output("store", "copy", replica.database[1])
    replica.output("principals", "erase", "bob", "--yes")
    keys = [(own.folder / "data/audit-keys.pub").read_text().strip() for own in (laptop, replica)]
    assert replica.events("disable")[0]["erasure"]["keys"] == keys
    replica.output("audit", "verify", "--key", keys[0], "--key", keys[1])
