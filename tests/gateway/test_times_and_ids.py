"""Times are local wherever a person types or reads them, and an id can be cut to a unique start."""

import datetime
import json
import os
import zoneinfo

import pytest

from harness import apis
from harness.client import Agent
from harness.gateway import KEYS, POLICY
from harness.script import Text, bash


def unique_start(id, others):
    return id[: 1 + max((len(os.path.commonprefix([id, other])) for other in others if other != id), default=0)]


def refusal(gateway, *arguments, **options):
    done = gateway.run(*arguments, **options)
    assert done.returncode != 0 and done.stdout == "", arguments
    return done.stderr


def test_times_are_typed_and_read_in_the_persons_zone_and_stored_in_utc(gateway, provider, one_agent):
    gateway.env["TZ"] = "America/Los_Angeles"
    provider.says([bash("ls")])
    gateway.start(), one_agent.step("go")
    [verdict] = gateway.events("verdict")
    local = datetime.datetime.fromisoformat(verdict["time"]).astimezone(zoneinfo.ZoneInfo("Asia/Kathmandu"))
    written, here = f"{local:%Y-%m-%d %H:%M:%S}", {"TZ": "Asia/Kathmandu"}
    for env in [here, here | {"TOOLGATE_URL": gateway.admin_url}]:
        for command in [["audit", "search"], ["sessions", "list"], ["sessions", "show", "session-1"]]:
            assert written in gateway.output(*command, env=env), command
        assert f"{written} +05:45" in gateway.output("explain", verdict["id"], env=env)
        for flag, found in [("--since", [verdict]), ("--until", [])]:
            lines = gateway.output("audit", "export", "--type", "verdict", flag, written, env=env).splitlines()
            assert list(map(json.loads, lines)) == found
    assert verdict["time"] in gateway.output("audit", "export", "--csv", "--since", "yesterday", env=here)
    unknown = gateway.run("sessions", "list", env={"TZ": "Europe/Atlantis"})
    assert "TZ=Europe/Atlantis" in unknown.stderr and verdict["time"][11:19] in unknown.stdout


@pytest.mark.slow
def test_a_start_names_a_question_an_event_a_grant_or_a_key(gateway, provider, one_agent):
    provider.says([bash("touch asked-1"), bash("touch asked-2")])
    gateway.start()
    exchange, ids = one_agent.begin("go"), [gateway.next_question(), gateway.next_question()]
    for command in ["approvals allow", "approvals deny", "explain", "grants revoke", "keys revoke", "sessions stop"]:
        assert "empty" in refusal(gateway, *command.split(), ""), command
    assert "no question U is waiting" in refusal(gateway, "approvals", "allow", "U")
    gateway.output("approvals", "allow", unique_start(ids[0], ids).lower(), "--remember")
    assert "Not released so far" in refusal(gateway, "approvals", "deny", ids[0][:8])
    gateway.output("approvals", "deny", unique_start(ids[1], ids))
    assert one_agent.finish(exchange).commands == ["touch asked-1"]

    first, second = gateway.events("verdict")
    assert gateway.output("explain", f"[toolgate {first['ref'][:8].lower()}") == gateway.output("explain", first["ref"])
    assert gateway.output("explain", first["id"][:9], "--json") == gateway.output("explain", first["id"], "--json")
    assert "hook matches Bash" in gateway.output("hooks", "test", "--recorded", second["id"][:9])
    ids = [event["id"] for event in gateway.events()]
    shared = next(id[:3] for id in ids if sum(other[:3] == id[:3] for other in ids) > 1)
    assert min(id for id in ids if id.startswith(shared)) in refusal(gateway, "explain", shared)
    assert gateway.output("grants", "revoke", gateway.events("grant")[0]["id"][0].lower()) == "Revoked 1.\n"

    kept, other = (json.loads(gateway.output("keys", "create", name, "--json"))["id"] for name in ["ann", "bob"])
    assert gateway.output("keys", "revoke", other[:8].lower()) == "Revoked 1.\n"
    gateway.key(kept[:4])
    assert gateway.output("keys", "revoke", kept[:4]) == "Revoked 1.\n"
    assert "no key has" in refusal(gateway, "keys", "revoke", kept[:4])
    assert [key["id"] for key in json.loads(gateway.output("keys", "list", "--json"))] == [kept]


@pytest.mark.slow
def test_a_whole_session_id_means_itself_and_a_shared_start_is_refused(gateway, provider):
    gateway.start(settings="audit.capture = true")
    for session in ["job-1", "job-10", "Other%"]:
        provider.says([Text("Done.")])
        Agent(gateway, apis.ANTHROPIC, session=session).step(f"work for {session}")
    gateway.until(lambda: len(gateway.events("request")) == 3)
    for typed, meant in [("job-1", ["job-1"]), ("O", ["Other%"]), ("o", []), ("%", []), ("j_b-10", [])]:
        assert [event["session"] for event in gateway.events("request", "--session", typed)] == meant, typed
    for command in ["sessions show", "sessions stop", "audit tail --session", "grants revoke --session"]:
        assert "job: job-1, job-10;" in refusal(gateway, *command.split(), "job"), command
    assert "empty" in refusal(gateway, "audit", "export", "--session", "")
    assert "work for Other%" in gateway.output("sessions", "request", "Ot", "1")
    assert gateway.output("sessions", "stop", "Ot").startswith("Stopped Other%,")
    assert gateway.output("sessions", "resume", "O") == "Resumed Other%.\n"


@pytest.mark.slow
def test_a_start_neither_reveals_nor_reaches_what_is_anothers(gateway, provider):
    gateway.start(settings=KEYS, policy=POLICY + 'approvers = ["release"]\n')
    for name, command in [("ann", "ls"), ("bob", "touch asked-1")]:
        provider.says([bash(command)])
        agent = Agent(gateway, apis.ANTHROPIC, session=f"work-{name}", key=gateway.key(name))
        agent.step(name) if name == "ann" else agent.begin(name)
    question = gateway.next_question()
    ann, approver = (
        {"TOOLGATE_URL": gateway.admin_url, "TOOLGATE_TOKEN": gateway.key(name, "--console", *flags)}
        for name, flags in [("ann", []), ("cy", ["--group", "release"])]
    )
    assert "work-ann, work-bob" in refusal(gateway, "sessions", "show", "work")
    assert "Bash ls" in gateway.output("sessions", "show", "work", env=ann)
    for command in [
        ["sessions", "show", "work-b"],
        ["sessions", "stop", "work-b", "--principal", "bob"],
        ["explain", question[:8]],
        ["approvals", "deny", question[:8]],
    ]:
        said = refusal(gateway, *command, env=ann)
        assert "work-bob" not in said and question not in said, command
    assert "touch asked-1" in gateway.output("explain", question[:8], env=approver)
    assert gateway.output("approvals", "allow", question[0], env=approver) == "Allowed.\n"
