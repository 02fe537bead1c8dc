"""The store that the released version wrote, in PostgreSQL."""

import json
import subprocess

from . import apis
from .client import Agent
from .gateway import ROOT
from .script import bash

STORED = ROOT / "tests/stores/1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


def released_database(postgres):
    """A server and a URL, as a `Gateway` takes them."""
    url = postgres.new_database()
    subprocess.run([*postgres.psql(url), "-f", STORED / "postgres.sql"], check=True, stdout=subprocess.DEVNULL)
    return postgres, url


def resume(gateway, api=apis.ANTHROPIC):
    """Takes a stored conversation one step on. Its notices have to be restored, and its grant has to hold."""
    agent, conversation = Agent(gateway, api, session=api.name), EXPECTED["conversations"][api.name]
    agent.history = json.loads(json.dumps(conversation["history"]))
    gateway.provider.says([bash("touch asked-1")])
    assert agent.step().commands == ["touch asked-1"]
    assert gateway.provider.requests[-1].raw.decode() == conversation["sent"]
    return agent


def replicas_of(gateway):
    return json.loads(gateway.output("replicas", "--json"))
