"""A second verifier for toolgate's exports, written from audit-format.md alone.

Usage: python3 verify-audit.py EXPORT KEY...    It needs the package `cryptography`.
"""

import hashlib
import json
import re
import sys
from collections.abc import Iterable

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

LINE = re.compile(rb'(.*),"hash":"([0-9a-f]{64})"(?:,"signature":"([0-9a-f]{128})")?}\n?')


def require(holds: object, number: int, rule: str) -> None:
    if not holds:
        raise ValueError(f"line {number} breaks the rule of {rule}")


def verify(lines: Iterable[bytes], keys: list[str]) -> int:
    """Returns how many events are unsigned."""
    heads: dict[str, tuple[int, int, str]] = {}
    unsigned: dict[str, int] = {}
    ended: set[str] = set()
    absent: list[tuple[int, int]] = []
    last = pruned = 0
    for number, line in enumerate(lines, 1):
        parts = LINE.fullmatch(line)
        require(parts and hashlib.sha256(parts[1]).hexdigest().encode() == parts[2], number, "the hash")
        event = json.loads(line)
        writer, before = event["writer"], (event["seq"] - 1, event["after"], event["prev"])
        require(event["v"] == 1 and event["pos"] > last, number, "order")
        if writer not in heads and event["seq"] > 1:
            absent.append((number, event["after"]))
        else:
            require(writer not in ended and before == heads.get(writer, (0, 0, "0" * 64)), number, "the chain")
        require((event["type"] == "checkpoint") == bool(parts and parts[3]), number, "signatures")
        unsigned[writer] = unsigned.get(writer, 0) + 1
        if event["type"] == "checkpoint":
            require(event["key"] in keys, number, "signatures")
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(event["key"]))
            key.verify(bytes.fromhex(event["signature"]), f"toolgate checkpoint {event['hash']}".encode())
            for other, head in event["heads"].items():
                named = (head["seq"], head["pos"], head["hash"])
                if other in heads:
                    require(heads[other] == named or heads[other][0] > named[0], number, "heads")
                else:
                    absent.append((number, head["pos"]))
            unsigned[writer], pruned = 0, max(pruned, event["pruned"] or 0)
            ended.update([writer] if event["final"] else [])
        heads[writer], last = (event["seq"], event["pos"], event["hash"]), event["pos"]
    require(last, 1, "a log that is not empty")
    for number, position in absent:
        require(0 < position <= pruned, number, "absent events")
    return sum(unsigned.values())


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as export:
        print(f"Intact. Unsigned events: {verify(export, sys.argv[2:])}.")
