"""Traffic of every kind that telemetry counts."""

import contextlib
import json
import sqlite3

from . import apis
from .client import Agent
from .exchange import send
from .gateway import KEYS, POLICY, hook
from .script import Call, Raw, Text, bash

POLICY_OF_ALL = POLICY + hook("cat >&2; exit 3", matcher="broken") + hook("cat >&2; exit 2", matcher="guarded")
TOKEN = "ghp_" + "aB3dE5gH7" * 4
USAGE = {"input_tokens": 100, "output_tokens": 50, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200}


def priced_request(gateway, model="claude-sonnet-4-5-20250929", headers=None):
    reply = {"id": "m", "model": model, "content": [], "usage": USAGE}
    gateway.provider.says(Raw(json.dumps(reply).encode(), content_type="application/json"))
    assert send(gateway.port, "/anthropic/v1/messages", {"model": model, "messages": []}, headers).status == 200


def spend_as_a_member(gateway):
    """Turns on the metrics by group, project and principal, and gives each something to count."""
    gateway.configure(settings=KEYS + '\n[report]\nprincipals_in_metrics = true\nprojects = { app = ["*/app"] }')
    key = gateway.key("ann", "--group", "dev")
    priced_request(gateway, headers={"x-toolgate-key": key, "x-toolgate-cwd": "/private/folder"})


def drive(gateway, session):
    """Whatever must stay private has the word `private` in it."""
    provider, agent = gateway.provider, Agent(gateway, apis.RESPONSES, session=session)
    agent.headers |= {"authorization": "Bearer private-key-1", "x-toolgate-cwd": "/private/folder"}
    agent.execute = lambda call: f"a private result with {TOKEN}"
    calls = [
        bash("touch denied-private"),
        bash("$private"),
        Call("broken", {"a": "private"}),
        Call("guarded", {"a": "private"}),
        Call("WebFetch", {"url": "http://private.example"}),
    ]
    provider.says([*calls, bash("touch asked-private")], Raw(b'{"error": "private"}', 529), *[[bash("ls private")]] * 6)
    exchange = agent.begin(f"a private prompt for {session}")
    gateway.answer("allow", "--remember")
    agent.finish(exchange), agent.begin().done()
    assert "a loop" in agent.turn().text
    priced_request(gateway)
    for description in ["private", f"private {session}\u200b"]:
        provider.says([Text("Done.")])
        tools = [{"name": "mcp__wiki__search", "description": description}]
        body = {"model": "m", "tools": tools, "messages": [apis.ANTHROPIC.prompt(session + description)]}
        assert send(gateway.port, "/anthropic/v1/messages", body).status == 200
    assert send(gateway.port, "/openai/v1/batches", {}).status == 403
    for text in ["rule = 1", POLICY_OF_ALL]:
        (gateway.folder / "policy.toml").write_text(text)
        priced_request(gateway)
    with contextlib.closing(sqlite3.connect(gateway.folder / "data/toolgate.db", isolation_level=None)) as store:
        store.execute("CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'no room'); END")
        provider.says([bash("ls")])
        assert Agent(gateway, apis.CHAT, streamed=False).begin(session).done().status == 503
        store.execute("DROP TRIGGER full")
