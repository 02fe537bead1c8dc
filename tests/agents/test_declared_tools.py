"""Each tool and field that a pinned agent declares is either read, or listed as ignored in its profile."""

import re

import pytest

from harness.declared import assert_classified, declared_in
from harness.real import INSTALLED

AGENTS = ["claude-code", "codex", "codex-code-mode", "dsh", "opencode", "gemini-cli", "crush"]


def published_by_claude_code():
    """Its package also describes the tools that only a login or a terminal brings."""
    types = (INSTALLED / "claude-code/node_modules/@anthropic-ai/claude-code/sdk-tools.d.ts").read_text()
    for name, body in re.findall(r"(?ms)^export interface (?:File)?(\w+)Input\b(.*?)(?=^export)", types):
        if name != "Mcp":
            yield name, re.findall(r'(?m)^  "?([\w-]+)"?\??:', body)


@pytest.mark.parametrize("real", AGENTS, indirect=True)
def test_every_declared_tool_and_field_is_classified(real, gateway, provider):
    requests = []
    provider.is_aside = lambda request: not requests.append(request)
    # Claude Code would keep most of its tools back until the model searches for them.
    gateway.output("run", "--", *real.command("say hello"), cwd=real.project, env={"ENABLE_TOOL_SEARCH": "false"})
    tools = declared_in([request.body for request in requests if request.method == "POST"])
    tools += published_by_claude_code() if real.profile == "claude-code" else []
    assert len(tools) >= 7
    assert_classified(gateway, real.profile, tools)
