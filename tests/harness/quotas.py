"""Quotas, and callers for them to cover."""

import json

from . import apis
from .client import Agent


def quota(**keys):
    return "\n[[quotas]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def member(gateway, name, api=apis.CHAT, *flags):
    return Agent(gateway, api, session=name, key=gateway.key(name, *flags))
