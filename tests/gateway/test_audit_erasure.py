"""What erasing a person does to the log, and what cannot pass for that."""

import hashlib
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from harness import apis
from harness.client import Agent
from harness.gateway import KEYS
from harness.proof import export, verify
from harness.released import install_store
from harness.script import Text, bash

pytestmark = pytest.mark.slow

ANN, CAROL = "ann@example.com", "carol@example.com"
CHAIN = ["v", "pos", "writer", "seq", "after", "prev", "hash"]


def erase(gateway, name):
    return json.loads(gateway.output("principals", "erase", name, "--yes", "--json"))


def line_of(event):
    return json.dumps(event, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def signed(event, key):
    """A replacement as the holder of a key makes it."""
    event = {name: value for name, value in event.items() if name != "signature"}
    event["erasure"] = event["erasure"] | {"keys": [key.public_key().public_bytes_raw().hex()]}
    digest = hashlib.sha256(line_of(event)[:-2]).hexdigest()
    return line_of(event | {"signature": key.sign(f"toolgate erasure {digest}".encode()).hex()})


def put(gateway, line):
    text = line.decode().strip().replace("'", "''")
    gateway.sql(f"UPDATE events SET line = '{text}' WHERE position = {json.loads(line)['pos']}")


@pytest.fixture
def before(gateway, provider):
    """The events of a log in which Ann has worked, and has answered and stopped Bob, and Carol has made Ann's key."""
    gateway.start(settings=KEYS + '\nadmins.groups = ["platform"]')
    carol = {"authorization": f"Bearer {gateway.key(CAROL, '--console', '--group', 'platform')}"}
    key = gateway.admin("/api/keys", {"name": ANN, "console": True, "groups": ["platform"]}, carol).json
    ann = {"authorization": f"Bearer {key['key']}"}
    provider.says([bash("touch denied-private")], [bash("ls private")], [Text("Done.")])
    Agent(gateway, apis.CHAT, session="private", key=gateway.key(ANN)).turn("go")
    provider.forget()
    bob = Agent(gateway, apis.CHAT, session="bobs", key=gateway.key("bob"))
    provider.says([bash("touch asked-1")], [bash(f"git log --author={ANN}")])
    exchange, reason = bob.begin("go"), f"ask {ANN} or jo{ANN}."
    answer = gateway.admin(
        f"/api/questions/{gateway.next_question()}/answer", {"answer": "deny", "reason": reason}, ann
    )
    assert answer.status == 200 and bob.finish(exchange).commands
    assert gateway.admin("/api/sessions/stop", {"session": "bobs"}, ann).status == 200
    assert ANN in bob.step().text
    assert gateway.admin("/api/events?principal=bob", headers=ann).status == 200
    assert gateway.admin(f"/api/events?principal={ANN}", headers=carol).status == 200
    assert gateway.admin("/api/principals/disable", {"name": ANN}, carol).status == 200
    return gateway.events()


def test_the_persons_events_go_and_the_others_keep_all_but_the_name(gateway, before):
    end = gateway.events()[-1]["time"]
    assert erase(gateway, ANN)["mentions"] == 1
    after, lost = gateway.events(), {"erased": 0, "redacted": 0}
    for old, new in zip(before, after, strict=False):
        assert [new[name] for name in [*CHAIN, "time"]] == [old[name] for name in [*CHAIN, "time"]]
        if old["principal"] == ANN and old["type"] not in ("read", "disable"):
            assert new["type"] == "erased" and new["id"] != old["id"]
            assert {name for name in new if new[name] is not None} == {
                *CHAIN,
                "id",
                "time",
                "type",
                "erasure",
                "signature",
            }
            lost["erased"] += 1
        elif new != old:
            text = json.dumps(old | ({"principal": None} if old["principal"] == ANN else {}))
            meant = json.loads(text.replace(f'"{ANN}', '"[erased]').replace(f" {ANN}", " [erased]"))
            dropped = ["credential", "address"] if ANN in (old.get("actor"), old.get("answered_by")) else []
            meant = {name: value for name, value in meant.items() if name not in dropped}
            assert new == meant | {"erasure": new["erasure"], "signature": new["signature"]}
            lost["redacted"] += 1
    kept = {event["type"] for event in after if "erasure" in event}
    assert kept >= {"erased", "answer", "verdict", "session_stop", "halt", "read", "disable"}
    text = gateway.output("audit", "export").replace(f"jo{ANN}", "").replace(f"--author={ANN}", "")
    assert ANN not in text and "private" not in text
    assert json.loads(gateway.output("audit", "verify", "--json")).items() >= lost.items()
    assert f"have been erased: {lost['erased']}." in verify(gateway, export(gateway)).stdout
    period = export(gateway, "--since", before[3]["time"], "--until", end)
    assert b'"type":"erasure"' not in b"".join(period) and "have been erased" in verify(gateway, period).stdout

    erase(gateway, CAROL)
    assert CAROL not in gateway.output("audit", "export") and verify(gateway, export(gateway)).returncode == 0
    [disabling] = gateway.events("disable")
    assert (disabling["actor"], disabling["principal"]) == ("[erased]", None)
    stub = gateway.events("erased")[0]["id"]
    for command in ["audit search", "audit search --csv", "report", "backtest policy.toml", f"explain {stub}"]:
        gateway.output(*command.split())
    for page in ["/activity", f"/activity/{stub}", "/overview", "/sessions", "/session?session=bobs"]:
        assert gateway.admin(page).status == 200, page
    size = gateway.finish().sql("SELECT sum(amount) FROM tallies WHERE hour = ''")
    assert float(size) == sum(len(line) - 1 for line in export_without_logging(gateway))

    gateway.start(settings='[audit]\nkeep_for = "1ms"')
    gateway.until(lambda: not gateway.events("erased"))
    assert "Retention" in gateway.finish().output("audit", "verify")


def export_without_logging(gateway):
    return export(gateway.configure())


def test_nothing_else_passes_for_an_erasure(gateway, before):
    erase(gateway.finish(), ANN)
    lines = export_without_logging(gateway)
    events = [json.loads(line) for line in lines]
    stub, answer, erasure = (
        next(event for event in events if event["type"] == kind) for kind in ["erased", "answer", "erasure"]
    )
    victim = next(event for event in events if event["type"] == "question")
    as_victim = stub | {name: victim[name] for name in CHAIN}
    own = Ed25519PrivateKey.from_private_bytes(bytes.fromhex((gateway.folder / "data/audit-key").read_text()))
    stranger = Ed25519PrivateKey.generate()

    def with_line(line):
        return [
            line if event["pos"] == json.loads(line)["pos"] else old for old, event in zip(lines, events, strict=True)
        ]

    assert verify(gateway, with_line(signed(as_victim, own))).returncode == 0
    for forged in [
        line_of(as_victim),
        line_of({name: value for name, value in as_victim.items() if name != "signature"}),
        signed(as_victim, stranger),
        line_of(answer | {"answer": "allow"}),
        *(line_of(stub | {name: "0" * 64}) for name in ["prev", "hash"]),
        line_of(stub | {"time": "2020-01-01T00:00:00.000Z"}),
    ]:
        assert verify(gateway, with_line(forged)).returncode == 1, forged
    assert "tells of its erasure" in verify(gateway, lines[: events.index(erasure)]).stderr
    assert verify(gateway, [line for line in lines if line != line_of(stub)]).returncode == 1

    # A later erasure must not put the gateway's signature on what somebody has planted for it.
    key = ["--key", own.public_key().public_bytes_raw().hex()]
    for name, planted, cause in [
        ("dan", signed(answer | {"answer": "allow", "answered_by": "dan"}, stranger), "not trusted"),
        ("eve", line_of(answer | {"answer": "allow", "answered_by": "eve"}), "nobody has signed"),
        ("fay", line_of(victim | {"principal": "fay"}), "nobody has signed"),
    ]:
        put(gateway, planted)
        erase(gateway, name)
        assert f'"{name}"' not in gateway.output("audit", "export")
        assert cause in gateway.run("audit", "verify", *key).stderr
        put(gateway, lines[events.index(answer)]), put(gateway, lines[events.index(victim)])


def test_the_events_of_the_first_format_can_be_erased(gateway):
    stored = install_store(gateway, "1")
    old = (stored / "log.jsonl").read_bytes().splitlines(keepends=True)
    assert erase(gateway, "ci")["events"] == 1
    changed = [(own, new) for own, new in zip(old, export(gateway), strict=False) if own != new]
    assert [[json.loads(line)["type"] for line in pair] for pair in changed] == [["key", "erased"]]
    assert "have been erased" in gateway.output("audit", "verify")
    assert verify(gateway, export(gateway)).returncode == verify(gateway, old).returncode == 0
