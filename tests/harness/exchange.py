"""Requests and output that can be watched as they come."""

import concurrent.futures
import contextlib
import http.client
import json
import re
import socket
import threading

from . import eventstream
from .script import PATIENCE


class Watched:
    """Text that grows, and can be waited on."""

    def __init__(self):
        self.text, self.has_ended, self.changed = "", False, threading.Condition()

    def add(self, text):
        with self.changed:
            self.text += text
            self.has_ended = not text
            self.changed.notify_all()

    def follow(self, lines):
        def copy():
            for line in lines:
                self.add(line)
            self.add("")

        threading.Thread(target=copy, daemon=True).start()
        return self

    def wait_for(self, pattern, count=1):
        """The `count`th match."""
        with self.changed:
            self.changed.wait_for(lambda: len(re.findall(pattern, self.text)) >= count or self.has_ended, PATIENCE)
            found = re.findall(pattern, self.text)
        assert len(found) >= count, f"no {pattern!r} in: {self.text[-2000:]}"
        return found[count - 1]


class Exchange:
    """One request, whose response can be watched as it comes."""

    def __init__(self, port, path, body=None, headers=None, method="POST"):
        self.sent = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        self.connection.request(method, path, self.sent, {"content-type": "application/json", **(headers or {})})
        self.socket, self.seen, self.body, self.is_broken = self.connection.sock, Watched(), b"", False
        # Where this is a binary stream, `body` has its events as text.
        self.raw = b""
        self.reading = concurrent.futures.ThreadPoolExecutor(1).submit(self.read)

    def read(self):
        try:
            response = self.connection.getresponse()
            self.status, self.headers = response.status, response.headers
            is_binary = self.headers.get("content-type") == eventstream.CONTENT_TYPE
            as_text = eventstream.Reader().read if is_binary else bytes
            while chunk := response.read1():
                text = as_text(chunk)
                self.body += text
                self.raw = self.raw + chunk if is_binary else self.body
                if text:
                    self.seen.add(text.decode(errors="replace"))
        except (http.client.HTTPException, ConnectionError):
            self.is_broken = True
        finally:
            self.connection.close()
            self.seen.add("")

    def done(self):
        self.reading.result(PATIENCE)
        return self

    def hang_up(self):
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        return self.done()

    @property
    def json(self):
        return json.loads(self.body)


def send(*arguments, **options):
    return Exchange(*arguments, **options).done()
