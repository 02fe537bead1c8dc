"""The stores that released versions wrote."""

import json
import shutil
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


def install_store(gateway, format):
    """Gives a gateway that has not started the store of a format. Returns that store's folder."""
    stored, data = ROOT / "tests/stores" / format, gateway.folder / "data"
    data.mkdir()
    shutil.copy(stored / "audit-keys.pub", data)
    if gateway.database:
        subprocess.run([*gateway.database[0].psql(gateway.database[1]), "-f", stored / "postgres.sql"], check=True)
    else:
        shutil.copy(stored / "toolgate.db", data)
    return stored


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
