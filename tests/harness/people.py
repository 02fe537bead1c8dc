"""A team with roles, and short ways to act as one of its people."""

import json

from .exchange import send
from .gateway import KEYS
from .script import Raw, Text

TEAM = KEYS + '\nadmins.groups = ["platform"]\nauditors.groups = ["security"]\n'
PROXY = '[auth.proxy]\naddresses = ["127.0.0.1"]\nheader = "X-User"\n'


def console(gateway, name, *groups):
    return {"authorization": f"Bearer {gateway.key(name, '--console', *(f'--group={own}' for own in groups))}"}


def status(gateway, headers):
    gateway.provider.script.clear()
    gateway.provider.says(Raw(b"{}"))
    return send(gateway.port, "/openai/v1/models", headers=headers, method="GET").status


def begin(agent, *response):
    provider = agent.gateway.provider
    provider.forget(), provider.script.clear(), agent.history.clear()
    provider.says(list(response), [Text("I may not.")])
    return agent.begin("go")


def listed(gateway):
    return {own["principal"]: own for own in json.loads(gateway.output("principals", "list", "--json"))}
