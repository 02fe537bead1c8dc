"""The export of a period, checkpoints that are kept elsewhere, and where the signing key comes from."""

import json
import random

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from harness.gateway import EVENT_SCHEMA, KEYS, POLICY, Gateway, hook
from harness.proof import export, rehashed, talk, verify

pytestmark = pytest.mark.slow


def times(lines):
    return [json.loads(line)["time"] for line in lines]


@pytest.fixture
def period(gateway, provider):
    """Its flags. Three writers have events in it, and the sessions `before` and `after` are outside."""
    talk(gateway.start(), provider, "before")
    gateway.output("purge", "--principal", "first")
    talk(gateway, provider, "inside")
    gateway.output("purge", "--principal", "second")
    talk(gateway.finish().start(), provider, "after")
    first, _ = gateway.events("purge")
    return "--since", first["time"], "--until", gateway.events("start")[1]["time"]


def test_a_period_has_exactly_its_events_and_any_change_shows(gateway, period):
    lines, whole = export(gateway, *period), export(gateway)
    assert lines[1:-1] == [line for line in whole if period[1] <= json.loads(line)["time"] < period[3]]
    assert all(period[1] <= time < period[3] for time in times(lines))
    for line in lines:
        EVENT_SCHEMA.validate(json.loads(line))
    assert f"Events: {len(lines) - 2}. Writers: 3." in verify(gateway, lines).stdout
    gateway.output("audit", "verify", "--file", "export", *period)
    assert "does not have all" in gateway.run("audit", "verify", "--file", "export", "--since", "1h").stderr

    chance, later = random.Random(4), export(gateway, "--since", period[3])
    moved = [line.replace(period[1].encode(), b"2020-01-01T00:00:00.000Z") for line in lines]
    tampered = [
        lines[1:-1],
        [*lines[:-1], whole[-1], lines[-1]],
        [*lines, whole[-1]],
        [*lines, *later],
        [*lines[:-1], later[-1]],
        [later[0], *lines[1:]],
        [lines[0], lines[2], lines[1], *lines[3:]],
        [*rehashed(moved[:1]), *lines[1:]],
        [*lines[:-1], *rehashed(moved[-1:])],
        list(rehashed(line.replace(b'"effect":"deny"', b'"effect":"allow"') for line in lines)),
    ]
    for at, line in enumerate(lines):
        place = chance.randrange(len(line) - 1)
        changed = line[:place] + bytes([line[place] ^ 1]) + line[place + 1 :]
        tampered += [lines[:at], lines[:at] + lines[at + 1 :], [*lines[:at], changed, *lines[at + 1 :]]]
    for own in tampered:
        assert verify(gateway, own).returncode == 1


def test_a_period_may_be_empty_running_or_pruned_and_a_broken_log_is_not_sealed(gateway, period):
    empty = export(gateway, "--since", "2020-01-01", "--until", "2020-04-01")
    assert len(empty) == 2 and "Events: 0." in verify(gateway, empty).stdout
    running = export(gateway, "--since", "1h", "--until", "2999-01-01")
    assert "still running" in verify(gateway, running).stdout
    assert gateway.run("audit", "verify", "--file", "export", "--until", "2999-01-01").returncode == 1
    assert verify(gateway, running[:-1]).returncode == verify(gateway, running[1:]).returncode == 1
    verify(gateway, running[1:-1])
    assert "not sealed" in gateway.run("audit", "verify", "--file", "export", "--since", "1h").stderr
    assert "before it begins" in gateway.run("audit", "export", "--since", "1h", "--until", "2h").stderr

    remote = ["--gateway", gateway.admin_url]
    sealed = export(gateway, *period, *remote)
    assert sealed[1:-1] == export(gateway, *period)[1:-1] and verify(gateway, sealed).returncode == 0
    gateway.sql("""DELETE FROM events WHERE session = 'inside' AND line LIKE '%"effect":"deny"%'""")
    for flags in [[], remote]:
        done = gateway.run("audit", "export", *period, *flags)
        assert done.returncode == 1 and "not sealed" in done.stderr and '"inside"' in done.stdout
        assert verify(gateway, done.stdout.encode().splitlines(keepends=True)).returncode == 1

    gateway.finish().start(settings='[audit]\nkeep_for = "1ms"')
    gateway.until(lambda: not gateway.events("verdict"))
    pruned = export(gateway.finish(), *period)
    assert len(pruned) == 2 and "Retention had removed" in verify(gateway, pruned).stdout
    assert gateway.run("audit", "verify", "--file", "export", *period).returncode == 1


def test_a_member_gets_their_own_events_unsealed(gateway):
    gateway.start(settings=KEYS).key("bob")
    ann = {"TOOLGATE_TOKEN": gateway.key("ann", "--console")}
    done = gateway.run("--gateway", gateway.admin_url, "audit", "export", "--since", "1h", env=ann)
    assert {json.loads(line)["principal"] for line in done.stdout.splitlines()} == {"ann"}
    assert done.returncode == 0 and "not sealed" in done.stderr


def test_a_kept_checkpoint_shows_a_cut_and_a_rollback(gateway, provider):
    def pinned(*flags):
        return gateway.run("audit", "verify", "--checkpoint", "pins", *flags)

    talk(gateway.start(), provider, "first")
    early = gateway.output("--gateway", gateway.admin_url, "audit", "checkpoint")
    talk(gateway, provider, "second")
    late = gateway.finish().output("audit", "checkpoint")
    gateway.write("pins", f"\ufeff# daily\r\n{early.strip()}\r\n\r\nINFO checkpoint {late}")
    assert "that it holds: 2." in pinned().stdout
    verify(gateway, export(gateway, "--since", "1h"))
    assert pinned("--file", "export").returncode == 0
    verify(gateway, export(gateway, "--until", "2020-01-01"))
    assert "outside its period" in pinned("--file", "export").stderr

    gateway.sql(f"DELETE FROM events WHERE position > {json.loads(early)['pos']}")
    gateway.sql("DELETE FROM heads")
    gateway.output("audit", "verify", "--checkpoint", early)
    assert "cut, rolled back or replaced" in pinned().stderr
    talk(talk(gateway.start(), provider, "third").gateway, provider, "fourth")
    gateway.finish().output("audit", "verify")
    assert "cut, rolled back or replaced" in pinned().stderr
    for text, cause in [("", "no checkpoint"), ("{}", "is no checkpoint"), (late.replace("true", "false"), "changed")]:
        gateway.write("pins", text)
        assert cause in pinned().stderr


def test_a_checkpoint_that_retention_has_removed_is_no_success(gateway, provider):
    pin = talk(gateway.start(), provider, "first").gateway.finish().output("audit", "checkpoint")
    gateway.start(settings='[audit]\nkeep_for = "1ms"')
    gateway.until(lambda: int(gateway.sql("SELECT min(position) FROM events")) > json.loads(pin)["pos"])
    done = gateway.finish().run("audit", "verify", "--checkpoint", pin)
    assert done.returncode == 1 and "give a newer one" in done.stderr


def test_an_export_says_when_it_makes_a_new_key(gateway, provider):
    talk(gateway.start(), provider, "first").gateway.finish()
    assert gateway.run("audit", "export", "--since", "1h").stderr == ""
    (gateway.folder / "data/audit-key").unlink()
    assert "a new one seals" in gateway.run("audit", "export", "--since", "1h").stderr


def test_gateways_with_empty_folders_share_a_configured_key(gateway, provider, tmp_path):
    key = Ed25519PrivateKey.generate()
    seed, public = key.private_bytes_raw().hex(), key.public_key().public_bytes_raw().hex()
    forms = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    pem = key.private_bytes(*forms).decode()
    gateway.write("key.pem", "\ufeff" + pem.replace("\n", "\r\n"))
    sources = {"env": "SIGNER", "file": f"{gateway.folder}/key.pem", "command": f"echo {seed.upper()}"}
    for source, value in sources.items():
        own = Gateway(tmp_path / source, provider)
        own.configure(POLICY + hook("env >> seen"), f'[audit]\nsigning_key_{source} = "{value}"')
        own.env |= {"SIGNER": seed} if source == "env" else {}
        assert own.output("audit", "keys").split() == [public]
        talk(own.start(), provider, source)
        assert seed not in own.output("run", "--", "env") + (own.folder / "seen").read_text()
        own.output("purge", "--principal", "nobody")
        assert verify(gateway, export(own.finish(), "--since", "1h"), "--key", public).returncode == 0
        assert not (own.folder / "data/audit-key").exists()
    for settings, cause in [
        ('signing_key_env = "ABSENT"', "ABSENT is not set"),
        (f'signing_key_env = "{seed}"', "and not its value"),
        ('signing_key_command = "echo not-a-secret-key"', "openssl rand"),
        ('signing_key_command = "exit 3"', "signing_key_command"),
        ('signing_key_env = "A"\nsigning_key_file = "b"', "only one of"),
    ]:
        done = gateway.configure(settings=f"[audit]\n{settings}").run("serve")
        assert done.returncode != 0 and cause in done.stderr and "not-a-secret" not in done.stderr, done.stderr
