"""Erasing a person from all of the store, and restoring a backup without what was withdrawn since."""

import json
import shutil
import subprocess

import pytest

from harness import apis
from harness.asking import ClaudeCode
from harness.client import Agent
from harness.gateway import POLICY, Gateway
from harness.people import PROXY, TEAM, begin, console, listed, status
from harness.script import Pause, Text, bash

pytestmark = pytest.mark.slow

NAME, WORD, ADDRESS = "leaver@example.com", "zebrafinch", "192.0.2.77"
SETTINGS = f"{TEAM}{PROXY}[audit]\ncapture = true\n[[quotas]]\ntokens_per_day = 1000000\nrequests_per_minute = 1000\n"


def dump(gateway):
    postgres, url = gateway.database
    return subprocess.run([postgres.bin / "pg_dump", url], check=True, stdout=subprocess.PIPE).stdout


def traces(gateway, words=(NAME, WORD, ADDRESS)):
    """Those of the words that the store's files have, or its dump, which has blobs in hex."""
    files = [path.read_bytes() for path in (gateway.folder / "data").rglob("*") if path.is_file()]
    data = b"".join(files + ([dump(gateway)] if gateway.database else []))
    return [word for word in words if word.encode() in data or word.encode().hex().encode() in data]


def answered(agent, command, headers, **answer):
    exchange = begin(agent, bash(command))
    path = f"/api/questions/{agent.gateway.next_question()}/answer"
    assert agent.gateway.admin(path, {"answer": "allow"} | answer, headers).status == 200
    agent.finish(exchange)


@pytest.fixture(params=["sqlite", "postgres"])
def pair(request, tmp_path, provider):
    """A gateway to send commands to, and the one that serves. They are the same with SQLite."""
    if request.param == "postgres":
        yield [replica.start(settings=SETTINGS) for replica in request.getfixturevalue("replicas")]
        return
    gateway = Gateway(tmp_path, provider).start(settings=SETTINGS)
    yield gateway, gateway
    gateway.stop()


def test_nothing_of_an_erased_person_stays_or_comes_back(pair, provider):
    other, gateway = pair
    key, own = gateway.key(NAME), console(gateway, NAME, "platform") | {"x-forwarded-for": ADDRESS}
    gateway.browser(gateway.admin("/api/sign-in-links", {}, own).json["url"].removeprefix(gateway.admin_url))
    agent = Agent(gateway, apis.ANTHROPIC, session=f"{WORD}-session", key=key)
    agent.headers |= {"x-forwarded-for": ADDRESS, "user-agent": f"{WORD}/1.0", "x-toolgate-cwd": f"/home/{WORD}"}
    provider.says([bash(f"touch denied-{WORD}")], [bash(f"echo {WORD}")], [Text(f"Done, {WORD}.")])
    agent.turn(f"My text is {WORD}")
    answered(agent, f"touch asked-{WORD}-1", own, remember=True)
    answered(agent, f"touch asked-{WORD}-2", own, always=True)
    in_screen = ClaudeCode(gateway, session=f"{WORD}-screen", key=key)
    in_screen.finish(begin(in_screen, bash(f"touch asked-{WORD}-3")))
    # What they do to another stays, without their name.
    bob = Agent(gateway, apis.ANTHROPIC, key=gateway.admin("/api/keys", {"name": "bob"}, own).json["key"])
    answered(bob, "touch asked-bob", own, remember=True, always=True)
    gateway.admin("/api/events?principal=bob", headers=own)
    gateway.admin("/api/sessions/stop", {"session": "session-1"}, own)
    assert NAME in bob.finish(begin(bob, bash("ls"))).text
    gateway.output("sessions", "list", "--principal", NAME)
    assert status(gateway, {"x-toolgate-key": "tgk_revoked", "x-forwarded-for": ADDRESS}) == 401
    gateway.database or gateway.output("backup", f"before-{NAME}.db")
    waiting = begin(agent, bash(f"touch asked-{WORD}-4"))
    gateway.next_question()
    assert traces(gateway) == [NAME, WORD, ADDRESS]
    before = [own["id"] for own in gateway.events(None, "--principal", "bob")]

    assert "nobody has used" in other.run("principals", "erase", NAME.upper(), "--yes").stderr
    assert "--yes" in other.run("principals", "erase", NAME).stderr
    other.output("principals", "disable", NAME)
    assert agent.finish(waiting).calls == []
    assert "stays disabled" in other.output("principals", "erase", NAME, "--yes")
    assert traces(gateway) == []

    assert [own["id"] for own in gateway.events(None, "--principal", "bob")] == before
    assert [own["answered_by"] for own in gateway.events("answer")] == ["[erased]"]
    assert "[erased] has stopped" in bob.finish(begin(bob, bash("ls"))).text
    for headers in [{"x-toolgate-key": key}, {"x-user": NAME, "x-forwarded-for": ADDRESS}]:
        assert status(gateway, headers) == gateway.admin("/api/status", headers={"x-user": NAME}).status == 401
    assert "disabled" in other.run("keys", "create", NAME).stderr and other.run("keys", "create", "[erased]").returncode
    other.output("principals", "disable", NAME), other.output("audit", "search", "--principal", NAME)
    assert NAME not in listed(gateway) and traces(gateway) == []
    report, requests = json.loads(gateway.output("report", "--by", "principal", "--json")), gateway.events("request")
    assert report["totals"]["requests"] == len(requests) > 0
    assert report["totals"]["input_tokens"] == sum(own["usage"]["input_tokens"] for own in requests)
    keys = [f"--key={path}" for own in pair for path in (own.folder / "data").glob("audit-keys.pub")]
    assert "intact" in gateway.finish().output("audit", "verify", *keys) and traces(gateway) == []
    other.output("principals", "enable", NAME)
    assert status(gateway.start(), {"x-user": NAME}) == 200


def test_erasing_ends_open_requests_and_leaves_an_enabled_name_free(gateway, provider):
    gateway.start(settings=SETTINGS)
    key, admin = gateway.key(NAME), console(gateway, "root", "platform")
    asking, streaming = (Agent(gateway, apis.ANTHROPIC, session=f"{WORD}-{number}", key=key) for number in range(2))
    asked = begin(asking, bash(f"touch asked-{WORD}"))
    gateway.next_question()
    streamed = begin(streaming, pause := Pause(), bash(f"echo {WORD}"))
    pause.reached.wait()
    assert gateway.admin("/api/principals/erase", {"name": "root"}, admin).status == 403
    assert gateway.admin("/api/principals/erase", {"name": NAME}, admin).json["disabled"] is False
    pause.resume.set()
    assert asking.finish(asked).calls == streaming.finish(streamed).calls == []
    assert status(gateway, {"x-toolgate-key": key}) == 401 and traces(gateway.finish()) == []
    assert status(gateway.start(), {"x-user": NAME}) == 200


def test_all_of_a_store_without_auth_can_be_erased(gateway, provider, one_agent):
    gateway.start()
    one_agent.finish(begin(one_agent, bash(f"echo {WORD}")))
    assert traces(gateway.finish()) == [WORD]
    assert "disable" not in gateway.output("principals", "erase", "local", "--yes") and traces(gateway) == []
    gateway.start()
    assert one_agent.finish(begin(one_agent, bash("ls"))).commands == ["ls"]
    assert "intact" in gateway.output("audit", "verify")


def restored(gateway, folder, backup):
    """A gateway on a new store that has been filled from a backup."""
    if not gateway.database:
        (folder / "data").mkdir(parents=True)
        shutil.copy(backup, folder / "data/toolgate.db")
        return Gateway(folder, gateway.provider).configure(POLICY, SETTINGS)
    postgres = gateway.database[0]
    url = postgres.new_database()
    subprocess.run([*postgres.psql(url), "-f", backup], check=True, stdout=subprocess.DEVNULL)
    return Gateway(folder, gateway.provider, (postgres, url)).configure(POLICY, SETTINGS)


def test_a_restored_backup_brings_back_nothing_that_was_withdrawn(pair, tmp_path):
    _, gateway = pair
    keys = {name: gateway.key(name) for name in ["kept", "revoked", "disabled", NAME]}
    own = console(gateway, "kept")
    browser = gateway.browser(gateway.admin("/api/sign-in-links", {}, own).json["url"].removeprefix(gateway.admin_url))
    for name, command in [("kept", "touch asked-1"), (NAME, f"touch asked-{WORD}")]:
        answered(Agent(gateway, apis.CHAT, key=keys[name]), command, gateway.token, remember=True)
    backup, access = tmp_path / "backup", tmp_path / "access.json"
    backup.write_bytes(dump(gateway)) if gateway.database else gateway.output("backup", backup)
    gateway.output("store", "save-access", access)
    gateway.admin("/api/sessions/stop", {"session": "session-1", "principal": "kept"})
    gateway.output("keys", "revoke", "revoked"), gateway.output("grants", "revoke", "--all")
    gateway.output("principals", "disable", "disabled"), gateway.output("principals", "disable", NAME)
    gateway.output("principals", "erase", NAME, "--yes"), gateway.output("store", "save-access", access)
    assert not any(word in access.read_text() for word in [NAME, "kept", "tgk_"])

    new = restored(gateway, tmp_path / "new", backup)
    assert traces(new, [NAME, WORD]) == [NAME, WORD] and new.run("store", "restore-access").returncode == 2
    assert "is no file from" in new.run("store", "restore-access", backup.with_name("new") / "toolgate.toml").stderr
    saved, refused = access.read_text(), new.run("store", "save-access", access)
    assert refused.returncode == 1 and "restore-access" in refused.stderr and access.read_text() == saved
    assert "Names disabled again: 2. Erased again: 1." in new.output("store", "restore-access", access)
    assert "Keys: 0." in (again := new.output("store", "restore-access", access)) and "Erased again: 0." in again
    try:
        new.start()
        assert [status(new, {"x-toolgate-key": key}) for key in keys.values()] == [200, 401, 401, 401]
        assert [status(new, {"x-user": name}) for name in keys] == [200, 200, 401, 401]
        cookie = {"cookie": browser["cookie"].replace(str(gateway.admin_port), str(new.admin_port), 1)}
        assert new.admin("/api/status", headers=browser | cookie).status == 401
        assert "has stopped" in Agent(new, apis.CHAT, key=keys["kept"]).step("go").text
        new.output("store", "save-access", access)
        assert new.admin("/api/grants").json == [] and listed(new)["disabled"]["disabled"]
        assert traces(new, [NAME, WORD]) == [] and len(new.events("restore")) == 2
        new.output("store", "restore-access", "--revoke-all")
        assert status(new, {"x-toolgate-key": keys["kept"]}) == 401
    finally:
        new.stop()
