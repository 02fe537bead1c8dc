"""An agent is one data file: the baseline and the commands follow from its profile."""

import json

import pytest

from harness.gateway import ROOT

pytestmark = pytest.mark.slow
BUILT_IN = sorted(path for path in (ROOT / "policies/agents").glob("*.toml") if path.stem != "unknown")
OWN = """
name = "mine"
aliases = ["my-agent"]
sandbox.login = ["${MINE_HOME:-${XDG_DATA_HOME:-~/.local/share}/mine}/auth.json", "${MINE_LOGIN}"]
sandbox.guarded = [".mine/hooks/", "mine.json", "~/.mine.toml", "/etc/mine"]
launch = { programs = ["mine.sh"], endpoints = [{ variable = "MINE_SERVER", default = "openai/v1" }] }
"""


def test_the_baseline_guards_what_a_profile_names_and_what_a_replaced_one_did(gateway):
    gateway.write("mine.toml", OWN)
    gateway.write("codex.toml", 'name = "codex"')
    gateway.configure("", 'profiles = ["mine.toml", "codex.toml"]', policies=["builtin:baseline"])
    expected = {
        "cat ~/.local/share/mine/auth.json": "read-credentials",
        "cat ~/.codex/auth.json": "read-credentials",
        "touch api/.mine/hooks/a": "change-the-guards",
        "touch ~/.mine.toml": "change-the-guards",
        "touch /etc/mine/a": "change-the-guards",
        "touch ~/.codex/config.toml": "change-the-guards",
        "touch mine.json": "change-the-guards-in-the-project",
        "MINE_SERVER=http://a.example mine.sh go": "start-unguarded-agent",
        "env -u MINE_SERVER mine.sh go": "start-unguarded-agent",
        "mine.sh go": None,
        "cat README.md mine.json; touch .mine/notes.md; rm dist/*.json": None,
    }
    assert dict(zip(expected, (own["rule"] for own in gateway.check(*expected)), strict=True)) == expected
    assert gateway.output("connect", "My-Agent") == gateway.output("connect", "mine")


def test_every_built_in_profile_is_valid_and_is_offered(gateway):
    # The expressions of a built-in profile are compiled only when they are used, and those of a listed one at once.
    listed = [*BUILT_IN, ROOT / "policies/agents/unknown.toml"]
    gateway.configure(settings=f"profiles = {json.dumps(listed, default=str)}")
    calls = [{"agent": path.stem, "tool": "Bash", "input": {"command": "touch denied-1"}} for path in BUILT_IN]
    assert {verdict["rule"] for verdict in gateway.check(*calls)} == {"no-denied"}
    assert ", ".join(path.stem for path in BUILT_IN) in " ".join(gateway.output("connect", "--help").split())
