"""Checking an export with both verifiers, and changing it as somebody without the key can."""

import hashlib
import json
import re
import runpy

from cryptography.exceptions import InvalidSignature

from . import apis
from .client import Agent
from .gateway import ROOT
from .script import Text, Think, bash

SECOND = runpy.run_path(ROOT / "docs/verify-audit.py")["verify"]


def talk(gateway, provider, name):
    provider.says([Think("One."), bash("touch denied-é")], [bash("ls")], [Text("Done.")])
    agent = Agent(gateway, apis.ANTHROPIC, session=name)
    agent.turn(name)
    return agent


def export(gateway, *flags):
    return gateway.output("audit", "export", *flags).encode().splitlines(keepends=True)


def verify(gateway, lines, *options):
    """Both verifiers have to agree."""
    (gateway.folder / "export").write_bytes(b"".join(lines))
    done = gateway.run("audit", "verify", "--file", "export", *options)
    keys = options[1::2] or (gateway.folder / "data/audit-keys.pub").read_text().split()
    try:
        unsigned = SECOND(b"".join(lines).splitlines(keepends=True), keys)
        assert done.returncode == 0 and re.findall(r"unsigned: (\d+)", done.stdout) == [str(unsigned)] * bool(
            unsigned
        ), done
    except (ValueError, InvalidSignature):
        assert done.returncode == 1 and "not intact" in done.stderr, done
    return done


def rehashed(lines):
    """What someone without the key can do after a change: make every hash fit again."""
    last = {}
    for line in lines:
        event, (hashed, rest) = json.loads(line), line.rsplit(b',"hash":"', 1)
        hashed = hashed.replace(event["prev"].encode(), last.get(event["writer"], event["prev"].encode()))
        last[event["writer"]] = hashlib.sha256(hashed).hexdigest().encode()
        yield hashed + b',"hash":"' + last[event["writer"]] + rest[64:]
