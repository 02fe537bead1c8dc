"""A provider and a client that work on bare sockets, so that they can break the rules of HTTP."""

import contextlib
import http.client
import itertools
import socket
import struct
import threading
import weakref

from harness import apis
from harness.provider import Handler, Provider
from harness.script import PATIENCE, Head, Text

FILLER = "x" * (1 << 16)


def head(status=200, content_type="text/event-stream", **headers):
    fields = {"content_type": content_type, "transfer_encoding": "chunked", **headers}
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items() if value]
    return f"HTTP/1.1 {status} Status\r\n{''.join(lines)}\r\n".encode()


def chunk(data):
    """An empty one ends the body."""
    return b"%x\r\n%s\r\n" % (len(data), data)


def endless(start, repeated, **headers):
    """It does stop, far past every limit, so that a gateway without one fails its test before the machine does."""
    repeats = itertools.repeat(chunk(repeated), (512 << 20) // len(repeated))
    return Fault(itertools.chain([head(**headers), start and chunk(start)], repeats))


def flood(length, call):
    """So much text, and then the call."""
    start, text, rest = around(apis.ANTHROPIC, [Text(FILLER * 2), call], FILLER.encode())
    texts = itertools.repeat(chunk(text), length // len(FILLER))
    return Fault(itertools.chain([head(connection="close"), chunk(start)], texts, [chunk(rest), chunk(b"")]))


def around(api, pieces, filler):
    """The events of a response before the first that has the filler, that one, and the rest."""
    events = list(api.stream(Head(), pieces))
    at = next(at for at, event in enumerate(events) if filler in event)
    return b"".join(events[:at]), events[at], b"".join(events[at + 1 :])


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    # A plain close would wait for the file objects that read from it.
    socket.close(connection.detach())


class Fault:
    """An entry of the provider's script: bytes to send as they are, and then a `close`, a `reset` or a `stall`."""

    def __init__(self, parts, then="close"):
        self.parts, self.then, self.sent = parts, then, 0
        self.began, self.hung_up = threading.Event(), threading.Event()

    def play(self, connection):
        self.began.set()
        try:
            for part in self.parts:
                connection.sendall(part)
                self.sent += len(part)
            if self.then == "reset":
                reset(connection)
            elif self.then == "stall" and not connection.recv(1):
                self.hung_up.set()
        except OSError:
            self.hung_up.set()


class FaultyHandler(Handler):
    def setup(self):
        super().setup()
        with self.server.provider.lock:
            self.server.provider.connections.add(self.connection)

    def do_POST(self):
        script = self.server.provider.script
        if not (script and isinstance(script[0], Fault)):
            return self.serve()
        self.read_body()
        self.close_connection = True
        script.popleft().play(self.connection)


class FaultyProvider(Provider):
    def __init__(self):
        super().__init__()
        self.connections, self.server.RequestHandlerClass = weakref.WeakSet(), FaultyHandler

    def drop_connections(self):
        """Empties the gateway's pool."""
        with self.lock:
            for connection in list(self.connections):
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


class Wire:
    """A client that sends and reads only when it is told to, and keeps just the end of a long reply."""

    def __init__(self, port, path, body, saw):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.path, self.body, self.saw = path, body, saw
        self.response, self.tail, self.length, self.is_broken = None, b"", 0, False

    def head(self, **headers):
        fields = {"host": "127.0.0.1", "content_type": "application/json", "content_length": len(self.body), **headers}
        lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items() if value]
        return f"POST {self.path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()

    @property
    def request(self):
        return self.head() + self.body

    def send(self, body=None, **headers):
        self.body = self.body if body is None else body
        self.socket.sendall(self.head(**headers) + self.body)
        return self

    def read(self, until=lambda wire: False, size=1 << 16):
        """To the reply's end, unless `until` holds before."""
        try:
            if not self.response:
                self.response = http.client.HTTPResponse(self.socket)
                self.response.begin()
            while not until(self) and (data := self.response.read1(size)):
                # With some of what came before, as a mark may lie across two reads.
                self.saw(self.tail[-20:] + data)
                self.tail, self.length = (self.tail + data)[-4000:], self.length + len(data)
        except (http.client.HTTPException, ConnectionError):
            self.is_broken = True
        return self

    @property
    def status(self):
        return self.response.status

    def close(self):
        socket.close(self.socket.detach())

    def vanish(self):
        reset(self.socket)
