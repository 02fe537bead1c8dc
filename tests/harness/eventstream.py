"""Amazon's binary event stream, written here and read by botocore.

Tests say and see server-sent events, so that they can search any stream for a text. These turn one into the other.
"""

import base64
import json
import re
import struct
import zlib

from botocore.eventstream import EventStreamBuffer

CONTENT_TYPE = "application/vnd.amazon.eventstream"


def header(name, value, kind=7):
    """`value` is a string, or the bytes of another `kind`."""
    value = struct.pack(">H", len(value.encode())) + value.encode() if isinstance(value, str) else value
    return bytes([len(name)]) + name.encode() + bytes([kind]) + value


def frame(headers, payload=b""):
    start = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    checked = start + struct.pack(">I", zlib.crc32(start)) + headers + payload
    return checked + struct.pack(">I", zlib.crc32(checked))


def event(name, payload, more_headers=b""):
    headers = header(":event-type", name) + header(":content-type", "application/json")
    return frame(headers + header(":message-type", "event") + more_headers, payload)


def chunk(payload):
    return event("chunk", json.dumps({"bytes": base64.b64encode(payload).decode(), "p": "abc"}).encode())


def exception(kind, message):
    headers = header(":exception-type", kind) + header(":content-type", "application/json")
    return frame(headers + header(":message-type", "exception"), json.dumps({"message": message}).encode())


def framed(parts, in_chunks):
    """The frames for parts that hold server-sent events. A part that is no bytes stays, and half an event is half a frame."""

    def of_event(text):
        name, data = (b"".join(re.findall(rb"(?m)^%s: ?(.*)" % field, text)) for field in (b"event", b"data"))
        return chunk(data) if in_chunks else event(name.decode(), data)

    rest = b""
    for part in parts:
        if isinstance(part, bytes):
            *whole, rest = (rest + part).split(b"\n\n")
            part = b"".join(map(of_event, whole))
        yield part
    if rest:
        yield of_event(rest)[:-5]


class Reader:
    """Gives frames as server-sent events. An exception is the event `error`."""

    def __init__(self):
        self.buffer = EventStreamBuffer()

    def read(self, data):
        self.buffer.add_data(data)
        return b"".join(map(self.as_text, self.buffer))

    def as_text(self, message):
        name, data = message.headers.get(":event-type"), message.payload
        if message.headers[":message-type"] != "event":
            error = {"type": message.headers.get(":exception-type")} | json.loads(data or "{}")
            name, data = "error", json.dumps({"type": "error", "error": error}).encode()
        elif name == "chunk":
            data = base64.b64decode(json.loads(data)["bytes"], validate=True)
            name = json.loads(data).get("type")
        elif name == "ping":
            return b": ping\n\n"
        return b"event: %s\ndata: %s\n\n" % (str(name).encode(), data)
