"""Real agents with two real MCP servers, of which the policy allows one."""

import json
import sys

import pytest

from harness.gateway import ROOT
from harness.tools import inventory

# Codex declares a server's tools only after a search.
AGENTS = ["claude-code", "opencode", "gemini-cli", "crush"]


def add_servers(real):
    script = str(ROOT / "tests/harness/mcp_server.py")
    arguments = {name: [script, f"DESCRIBED-{name}", f"INSTRUCTED-{name}"] for name in ["wiki", "other-srv"]}
    servers = {name: {"command": sys.executable, "args": own} for name, own in arguments.items()}
    file, settings = next(iter(real.files.items()), (".claude.json", {}))
    listed = {
        "opencode": {
            "mcp": {name: {"type": "local", "command": [sys.executable, *own]} for name, own in arguments.items()}
        },
        "crush": {"mcp": {name: own | {"type": "stdio"} for name, own in servers.items()}},
    }
    real.write(file, settings | listed.get(real.profile, {"mcpServers": servers}))


@pytest.mark.parametrize("real", AGENTS, indirect=True)
def test_only_the_listed_servers_descriptions_reach_the_provider(real, gateway, provider):
    requests = []
    provider.is_aside = lambda request: not requests.append(request)
    add_servers(real)
    gateway.configure(policy='tools.allowed_servers = ["wiki"]')
    gateway.output("run", "--", *real.command("say hello"), cwd=real.project, env={"ENABLE_TOOL_SEARCH": "false"})
    sent = json.dumps([request.body for request in requests if request.method == "POST"])
    assert "DESCRIBED-other" not in sent and "DESCRIBED-wiki" in sent
    listed = {own["server"]: own["policy"] for own in inventory(gateway).values() if own["server"]}
    assert listed == {"other-srv": "unlisted-server", "wiki": None}
