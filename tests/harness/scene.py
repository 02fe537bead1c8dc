"""A gateway with something on every page of the console."""

import json

from . import apis
from .client import Agent
from .exchange import send
from .gateway import hook
from .script import Call, Raw, Text, bash

POLICY = """
[[rules]]
id = "review-migrations"
match = ["Edit(migrations/**)"]
effect = "ask"
reason = "a migration changes production data"

[[rules]]
id = "unknown-hosts"
match = ["WebFetch"]
effect = "ask"
reason = "only the documentation sites are known"
""" + hook("cat >/dev/null", matcher="Bash")
SHOP = "3f6c1e0a-52b7-4d19-9c8e-7a41d0be25f3"


def claude_code(gateway, session=SHOP, folder="/home/dev/shop", **headers):
    agent = Agent(gateway, apis.ANTHROPIC, session=None)
    own = {"user-agent": "claude-cli/2.1.0 (external, cli)", "x-claude-code-session-id": session}
    agent.headers = own | {"x-toolgate-cwd": folder} | headers
    return agent


def codex(gateway):
    agent = Agent(gateway, apis.RESPONSES, session="019b5a7e-8c31-7f02-b6d4-0e9a2c7f41d8")
    agent.headers |= {
        "user-agent": "codex_cli_rs/0.177.0",
        "originator": "codex_cli_rs",
        "x-toolgate-cwd": "/home/dev/billing",
    }
    return agent


def fill(gateway):
    provider, shop = gateway.provider, claude_code(gateway)
    provider.says([bash("git status"), Call("Read", {"file_path": "src/cart.rs"})], [bash("cargo test cart")])
    provider.says([bash("git push --force origin main")], [bash("git reset --hard origin/main")], [Text("Done.")])
    shop.step("Fix the rounding of the cart's total"), shop.step()
    exchange = shop.begin()
    gateway.answer("allow", "--remember")
    shop.finish(exchange), shop.turn()
    provider.says([Call("Grep", {"pattern": "round", "path": "src"})], [Text("Found.")])
    claude_code(gateway, **{"x-claude-code-agent-id": "a41c9e7"}).turn("Find the rounding")
    provider.says([bash("rg invoice"), bash("rm -rf ~")], [bash("make test")], [Text("Done.")])
    codex(gateway).turn("Tidy the invoices")
    usage = {"input_tokens": 182_000, "output_tokens": 9_400}
    provider.says(Raw(json.dumps({"id": "m", "content": [], "usage": usage}).encode(), content_type="application/json"))
    send(gateway.port, "/anthropic/v1/messages", {"model": "claude-sonnet-4-5", "messages": []}, shop.headers)


def ask(gateway):
    """Returns the exchanges that wait."""
    old = "ALTER TABLE invoices\n    ADD COLUMN total REAL;\n"
    new = "ALTER TABLE invoices\n    ADD COLUMN total NUMERIC(12, 2) NOT NULL;\n"
    said = "The tests pass. My earlier attempts are still in the working tree, so I will drop them before I commit."
    edit = Call("Edit", {"file_path": "migrations/0042_totals.sql", "old_string": old, "new_string": new})
    scripts = [
        (claude_code(gateway), [Text(said), bash("git fetch origin && git checkout -- . && cargo test")]),
        (codex(gateway), [Text("Floats lose cents, so the column needs an exact type."), edit]),
    ]
    exchanges = []
    for number, (agent, pieces) in enumerate(scripts):
        gateway.provider.says(pieces)
        exchanges.append(agent.begin(f"Go on {number}"))
        gateway.next_question()
    return exchanges
