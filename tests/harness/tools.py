"""Declaring tools as each API and agent does."""

import json

from . import apis
from .conversations import Conversation
from .script import Text

SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
AGENTS = {
    "claude-code": {"user-agent": "claude-cli/2.1.0 (external, cli)"},
    "codex": {"originator": "codex_cli_rs"},
    "gemini-cli": {"user-agent": "GeminiCLI/0.30.0"},
    "opencode": {"user-agent": "opencode/1.2.0"},
}


def tool(name, description="Searches the wiki.", schema=SCHEMA, **more):
    return {"name": name, "description": description, "input_schema": schema, **more}


def function(name, description="Searches the wiki.", input_schema=SCHEMA, **more):
    return {"name": name, "description": description, "parameters": input_schema, **more}


def spec(name, input_schema=SCHEMA, **more):
    return {"name": name, "inputSchema": {"json": input_schema}, **more}


def spelt(api, tools):
    """The list of tools in the API's shape."""
    return {
        "anthropic": tools,
        "bedrock": tools,
        "converse": [{"toolSpec": spec(**own)} for own in tools],
        "chat": [{"type": "function", "function": function(**own)} for own in tools],
        "responses": [{"type": "function", **function(**own)} for own in tools],
        "gemini": [{"functionDeclarations": [function(**own) for own in tools]}],
    }[api.name]


def namespace(name, *tools, description=""):
    return {"type": "namespace", "name": name, "description": description, "tools": spelt(apis.RESPONSES, tools)}


def talk(gateway, *declared, api=apis.ANTHROPIC, agent=None, key=None, **fields):
    tools = {"tools": spelt(api, list(declared))}
    own = Conversation(gateway, api=api, **({"toolConfig": tools} if api is apis.CONVERSE else tools) | fields)
    own.headers |= AGENTS.get(agent, {}) | ({"x-toolgate-key": key} if key else {})
    return own


def declare(gateway, *declared, history=(), **options):
    """Sends one request. Returns the body that the provider gets."""
    own = talk(gateway, *declared, **options)
    own.history = list(history)
    own.respond([Text("Done.")])
    return gateway.provider.requests[-1].body


def inventory(gateway, *filters):
    return {own["name"]: own for own in json.loads(gateway.output("tools", "list", "--json", *filters))}
