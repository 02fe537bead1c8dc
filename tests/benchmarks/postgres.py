"""The work that one step makes for PostgreSQL, with a key, a budget and the baseline policy.

Usage: TOOLGATE_BINARY=target/release/toolgate target/python/bin/python tests/benchmarks/postgres.py
"""

import os
import pathlib
import sys
import tempfile

sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))

from harness import apis
from harness.client import Agent
from harness.gateway import KEYS, Gateway
from harness.provider import Provider
from harness.script import bash
from harness.servers import Postgres

SESSIONS, STEPS = 20, 100
SETTINGS = KEYS + "\n[[quotas]]\ntokens_per_month = 1_000_000_000"
FIGURES = {
    "statements": "SELECT sum(calls) FROM pg_stat_statements",
    "commits that write": "SELECT pg_current_xact_id()",
    "bytes of WAL": "SELECT pg_current_wal_lsn() - '0/0'",
    "bytes stored": "SELECT pg_database_size(current_database())",
}


def cpu_milliseconds(pid):
    """With its children, running or ended."""
    times = pathlib.Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:15]
    children = pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return 1000 * sum(map(int, times)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_milliseconds, children))


def read(gateway, postgres):
    cpu = {
        "ms of its CPU": cpu_milliseconds(postgres.process.pid),
        "ms of the gateway's": cpu_milliseconds(gateway.process.pid),
    }
    return cpu | {name: float(gateway.sql(query)) for name, query in FIGURES.items()}


def talk(gateway, name):
    agent = Agent(gateway, apis.ANTHROPIC, session=name, key=gateway.key(name))
    agent.execute = lambda call: os.urandom(1000).hex()
    for number in range(STEPS):
        gateway.provider.says([bash(f"git diff --stat src/{number}.rs | head")])
        agent.step(None if number else name)
        gateway.provider.requests.clear()
        gateway.provider.stored.clear()


with tempfile.TemporaryDirectory() as scratch:
    postgres = Postgres(pathlib.Path(scratch), "fsync=on", "shared_preload_libraries=pg_stat_statements")
    gateway = Gateway(pathlib.Path(scratch), Provider(), (postgres, postgres.url()))
    try:
        gateway.start(settings=SETTINGS, policy="", policies=["builtin:baseline"]).sql(
            "CREATE EXTENSION pg_stat_statements"
        )
        talk(gateway, "warm")
        before = read(gateway, postgres)
        for number in range(SESSIONS):
            talk(gateway, f"developer-{number}")
        for name, value in read(gateway, postgres).items():
            print(f"{(value - before[name]) / (SESSIONS * STEPS):.1f} {name}")
    finally:
        gateway.stop()
        postgres.stop()
