"""An upgrade from the released version's store, while a replica of that version seems to run.

That replica is played by its own statements here. tests/upgrade has the real program.
"""

import json
import subprocess

import pytest

from harness.gateway import Gateway
from harness.released import EXPECTED, STORED, released_database, replicas_of, resume

pytestmark = pytest.mark.slow

OLD = "01D0000000ZZ"
HEARTBEAT = f"INSERT INTO gateways VALUES ('{OLD}', 0) ON CONFLICT (id) DO UPDATE SET beats = gateways.beats + 1"
# With every field that the released version writes, and cannot read a question without.
QUESTION = {
    "id": "01D0000000QQ", "time": "2026-12-29T00:00:00.000Z", "expires": "2999-01-01T00:00:00.000Z", "ref": "01D0000000QQ",
    "principal": "local", "agent": "unknown", "session": "old", "sub_agent": "", "parent": None, "trace": None, "cwd": None,
    "tool": "Bash", "input": {"command": "touch asked-old"}, "is_rewritten": False, "said": "", "actions": [], "approvers": [],
    "exhibits": [{"kind": "command", "title": "Bash", "folder": None, "text": "touch asked-old", "marks": [], "fields": []}],
    "rule": "ask-first", "reason": "those files need a yes (rule ask-first)", "remembers": [], "not_remembered": None,
}  # fmt: skip
# A statement of the released version fails on a table with other columns, or with another constraint.
SHAPES = """SELECT table_name, column_name, data_type, is_nullable FROM information_schema.columns WHERE table_schema = 'public'
    UNION SELECT tablename, indexdef, '', '' FROM pg_indexes WHERE schemaname = 'public' AND indexdef LIKE '%UNIQUE%'
    UNION SELECT conrelid::regclass::text, conname, '', '' FROM pg_constraint WHERE contype IN ('c', 'f') AND conrelid > 0"""


@pytest.fixture
def new(tmp_path, provider, postgres):
    gateway = Gateway(tmp_path, provider, released_database(postgres))
    yield gateway
    gateway.stop()


@pytest.fixture
def old(new):
    """A process that sends the heartbeats."""
    new.sql(HEARTBEAT)
    with subprocess.Popen(new.database[0].psql(new.database[1]), stdin=subprocess.PIPE, text=True) as process:
        print(HEARTBEAT, r"\watch 0.5", file=process.stdin, flush=True)
        yield process
        process.kill()


def test_the_new_version_joins_an_old_replica_and_outlives_it(new, old):
    new.sql(
        f"INSERT INTO questions VALUES ('{QUESTION['id']}', 1, '{OLD}', '{QUESTION['expires']}', NULL, '{json.dumps(QUESTION)}')"
    )
    before = set(new.sql(SHAPES).splitlines())
    new.start(policy=EXPECTED["policy"])
    tables = {line.split("|")[0] for line in before}
    assert {line for line in new.sql(SHAPES).splitlines() if line.split("|")[0] in tables} == before
    assert new.output("audit", "export").startswith((STORED / "log.jsonl").read_text())
    resume(new)

    unreported = dict.fromkeys(["host", "version", "policy", "config_error"]) | {"id": OLD, "is_answering": False}
    assert replicas_of(new)[0] == unreported
    assert "reports nothing" in new.output("replicas") and "different versions" in new.output("replicas")
    new.until(lambda: new.metric("toolgate_replicas_differing") == 1)

    assert [question["id"] for question in new.questions()] == [QUESTION["id"]]
    new.output("approvals", "allow", QUESTION["id"])
    assert json.loads(new.sql(f"SELECT answer FROM questions WHERE id = '{QUESTION['id']}'"))["answer"] == "allow"

    old.kill()
    new.until(lambda: new.sql(f"DELETE FROM gateways WHERE id = '{OLD}'") == "" and len(replicas_of(new)) == 1)
    new.until(lambda: new.metric("toolgate_replicas_differing") == 0)
    assert "intact" in new.finish().output("audit", "verify")
