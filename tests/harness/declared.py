"""The check that each tool and field which an agent declares is either read, or listed as ignored in its profile."""

import re
import tomllib

from .gateway import ROOT

POLICY = """
unreadable = "allow"

[[rules]]
id = "marked"
match = ["Bash(*marked*)", "Read(**/marked/**)", "Edit(**/marked/**)", "WebFetch(domain:marked.example)", "Agent(marked/sh)"]
effect = "deny"
"""
URL = "https://marked.example/"
# Whatever a field is for, one of these meets the rule if the field is read.
VALUES = [
    "marked/sh",
    URL,
    {"url": URL},
    [{"ref_id": URL}],
    "*** Begin Patch\n*** Add File: marked/a\n+a\n*** End Patch",
]


def declared(tool):
    """The name and the fields of a tool, of those in a group, and of those that its programs can call."""
    tool = tool.get("function", tool)
    group = tool.get("tools") or tool.get("functionDeclarations")
    if group:
        for member in group:
            yield from declared(member)
        return
    schema = tool.get("input_schema") or tool.get("parameters") or tool.get("parametersJsonSchema") or {}
    yield tool.get("name") or tool["type"], list(schema.get("properties", {}))
    for name, arguments in re.findall(r"(?s)declare const tools: \{ (\w+)\((.*?)\): ", tool.get("description", "")):
        nested = re.compile(r"(?s)Array<\{.*?\}>")
        yield name, re.findall(r"(?m)^ +(\w+)\??:", nested.sub("", arguments))


def declared_in(bodies):
    groups = [*bodies, *(item for body in bodies for item in body.get("input", []))]
    return [found for group in groups for tool in group.get("tools", []) for found in declared(tool)]


def profile(name):
    own = tomllib.loads((ROOT / f"policies/agents/{name}.toml").read_text())
    base = profile(own["extends"]["profile"]) if "extends" in own else {"tools": [], "ignored": {}}
    return {"tools": own.get("tools", []) + base["tools"], "ignored": base["ignored"] | own.get("ignored", {})}


def assert_classified(gateway, agent, tools):
    gateway.configure(policy=POLICY)
    own = profile(agent)
    read = {name.lower() for tool in own["tools"] + profile("unknown")["tools"] for name in tool["names"]}
    assert [(name, fields) for name, fields in tools if name.lower() not in read and name not in own["ignored"]] == []

    rest = sorted(
        {(name, field) for name, fields in tools for field in fields if field not in own["ignored"].get(name, [])}
    )
    # A folder or a shell matters only beside a command.
    command = {"command": "cat a"}
    calls = [
        {"agent": agent, "tool": name, "input": command | {field: value}, "cwd": "/home/dev/app"}
        for name, field in rest
        for value in VALUES
    ]
    rules = iter(verdict["rule"] for verdict in gateway.check(*calls))
    assert [pair for pair in rest if "marked" not in [next(rules) for _ in VALUES]] == []
