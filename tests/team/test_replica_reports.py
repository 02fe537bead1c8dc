"""What each replica runs, as the command, the API, the console and the metrics show it."""

import signal
import tomllib

import pytest

from harness.gateway import KEYS, POLICY, ROOT
from harness.released import replicas_of

pytestmark = pytest.mark.slow

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
SETTINGS = f'profiles = ["profile.toml"]\n{KEYS}\nauditors.groups = ["security"]'


def of(replica, asked):
    """What `replica` has reported, as `asked` lists it."""
    [own] = [own["id"] for own in replicas_of(replica) if own["is_answering"]]
    return next(listed for listed in replicas_of(asked) if listed["id"] == own)


def test_replicas_show_their_policies_and_a_failure_to_load_one(replicas):
    a, b = replicas
    # Another folder, another address and other line endings are the same policy.
    b.listen = "127.0.0.2:0"
    for replica, policy in [(a, POLICY), (b, "\ufeff" + POLICY.replace("\n", "\r\n"))]:
        replica.write("profile.toml", 'name = "ours"')
        replica.start(policy=policy, settings=SETTINGS)
    digest = a.events("start")[0]["policy"]
    assert [(own["version"], own["policy"], own["config_error"]) for own in replicas_of(a)] == [
        (VERSION, digest, None)
    ] * 2
    assert "different" not in a.output("replicas") and a.output("replicas").count(digest[:12]) == 2
    assert b.metric("toolgate_replica_info", version=VERSION, policy=digest) == 1

    a.write("policy.toml", POLICY + '[[rules]]\nmatch = ["Read"]\neffect = "deny"')
    b.write("policy.toml", POLICY + '[[rules]]\nmatch = ["Read"]\neffect = "<b>"')
    a.until(lambda: of(b, a)["config_error"] and of(a, b)["policy"] != digest)
    assert of(b, a)["policy"] == digest and "policy.toml:21" in of(b, a)["config_error"]
    assert "failed to load" in a.output("replicas") and "different policies" in a.output("replicas")
    a.until(lambda: [own.metric("toolgate_replicas_differing") for own in replicas] == [1, 1])
    assert [own.metric("toolgate_policy_load_failed") for own in replicas] == [0, 1]
    assert a.metric("toolgate_replica_info") == 1 and a.metric("toolgate_replica_info", policy=digest) is None

    member, auditor = (
        {"authorization": f"Bearer {a.key(group, '--console', '--group', group)}"} for group in ["dev", "security"]
    )
    page = a.admin("/policy", headers=auditor).body.decode()
    assert all(text in page for text in [digest[:12], "failed to load", "different policies"]) and "`<b>`" not in page
    assert a.admin("/api/replicas", headers=member).status == 403
    assert digest[:12] not in a.admin("/policy", headers=member).body.decode()

    b.write("policy.toml", (a.folder / "policy.toml").read_text())
    a.until(lambda: a.metric("toolgate_replicas_differing") == b.metric("toolgate_policy_load_failed") == 0)
    b.write("profile.toml", 'name = "theirs"')
    a.until(lambda: a.metric("toolgate_replicas_differing") == 1)
    b.stop(signal.SIGTERM)
    assert len(replicas_of(a)) == 1
    a.until(lambda: a.sql("SELECT count(*) FROM gateway_reports") == "1")


def test_one_gateway_lists_itself_and_its_console_has_no_word_of_replicas(gateway):
    gateway.start().restart()
    assert [own["is_answering"] for own in replicas_of(gateway)] == [True]
    assert "Replicas" not in gateway.admin("/policy").body.decode()
