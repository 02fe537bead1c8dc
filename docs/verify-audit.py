"""A second verifier for toolgate's exports, written from audit-format.md alone.

Usage: python3 verify-audit.py EXPORT KEY...    It needs the package `cryptography`.
"""

import hashlib
import itertools
import json
import re
import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

LINE = re.compile(rb'((.*),"hash":"([0-9a-f]{64})")(?:,"signature":"([0-9a-f]{128})")?}\n?')
PURPOSES = {"checkpoint": "checkpoint", "period_end": "period"}
T = TypeVar("T")


def require(holds: T | None, number: int, rule: str) -> T:
    if not holds:
        raise ValueError(f"line {number} breaks the rule of {rule}")
    return holds


def unsealed(line: bytes, number: int, keys: list[str]) -> dict[str, Any]:
    """The event of a line whose hash and signature are right."""
    parts = require(LINE.fullmatch(line), number, "the hash")
    event: dict[str, Any] = json.loads(line)
    is_replaced = event.get("type") == "erased" or "erasure" in event
    purpose = PURPOSES.get(event.get("type", ""), "erasure" if is_replaced else None)
    digest = hashlib.sha256(parts[1] if purpose == "erasure" else parts[2]).hexdigest()
    require(purpose == "erasure" or digest.encode() == parts[3], number, "the hash")
    require(bool(purpose) == bool(parts[4]), number, "signatures")
    if purpose:
        signers = event.get("erasure", {}).get("keys", []) if purpose == "erasure" else [event["key"]]
        require(signers and set(signers) <= set(keys), number, "signatures")
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signers[-1]))
        key.verify(bytes.fromhex(event["signature"]), f"toolgate {purpose} {digest}".encode())
    return event


def verify_log(lines: Iterable[bytes], keys: list[str]) -> int:
    heads: dict[str, tuple[int, int, str]] = {}
    unsigned: dict[str, int] = {}
    ended: set[str] = set()
    absent: list[tuple[int, int]] = []
    erasures: dict[int, int] = {}
    last = pruned = 0
    for number, line in enumerate(lines, 1):
        event = unsealed(line, number, keys)
        writer, before = event["writer"], (event["seq"] - 1, event["after"], event["prev"])
        is_of_period = event["type"] in ("period_start", "period_end")
        require(event["v"] == 1 and event["pos"] > last and not is_of_period, number, "order")
        if writer not in heads and event["seq"] > 1:
            absent.append((number, event["after"]))
        else:
            require(writer not in ended and before == heads.get(writer, (0, 0, "0" * 64)), number, "the chain")
        unsigned[writer] = unsigned.get(writer, 0) + 1
        if event["type"] == "erasure":
            erasures.pop(event["pos"], None)
        if "erasure" in event and event["erasure"]["pos"] > event["pos"]:
            erasures.setdefault(event["erasure"]["pos"], number)
        if event["type"] == "checkpoint":
            for other, head in event["heads"].items():
                named = (head["seq"], head["pos"], head["hash"])
                if other in heads:
                    require(heads[other] == named or heads[other][0] > named[0], number, "heads")
                else:
                    absent.append((number, head["pos"]))
            unsigned[writer], pruned = 0, max(pruned, event["pruned"] or 0)
            ended.update([writer] if event["final"] else [])
        heads[writer], last = (event["seq"], event["pos"], event["hash"]), event["pos"]
    for number, position in [*absent, *((number, position) for position, number in erasures.items())]:
        require(0 < position <= pruned, number, "absent events")
    return sum(unsigned.values())


def verify_period(lines: Iterable[bytes], keys: list[str]) -> int:
    digest, period = hashlib.sha256(), None
    for number, line in enumerate(lines, 1):
        event = unsealed(line, number, keys)
        require(period is None, number, "the last line")
        if event["type"] == "period_end":
            period = event["period"]
            require((period["events"], period["digest"]) == (number - 2, digest.hexdigest()), number, "the digest")
            require(set(period["keys"]) <= set(keys), number, "signatures")
        digest.update(line)
    return int(require(period, number, "the last line")["unsigned"])


def verify(lines: Iterable[bytes], keys: list[str]) -> int:
    """Returns how many events are unsigned."""
    lines = iter(lines)
    first = next(lines, b"")
    is_period = unsealed(first, 1, keys)["type"] == "period_start"
    return (verify_period if is_period else verify_log)(itertools.chain([first], lines), keys)


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as export:
        print(f"Intact. Unsigned events: {verify(export, sys.argv[2:])}.")
