"""A scripted provider for every API, which is as strict as the real ones and then some."""

import collections
import contextlib
import dataclasses
import http.server
import itertools
import json
import re
import select
import socket
import sys
import threading

from . import apis, eventstream
from .apis.bedrock import model_in
from .script import PATIENCE, Call, Head, Pause, Prompt, Raw, Refused, Result, Text, Think, parsed, require


@dataclasses.dataclass
class Request:
    method: str
    path: str
    headers: dict
    raw: bytes
    entries: list = dataclasses.field(default_factory=list)
    # The body that it was answered with.
    answer: bytes = b""

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def results(self):
        return [entry.text for entry in self.entries if isinstance(entry, Result)]


def model_on_vertex(path):
    found = re.search(r"/publishers/anthropic/models/([^/:]+):", path)
    return found and found[1]


def one_time_tokens(body):
    tokens = [body.get("fallback_credit_token"), body.get("continuationToken"), body.get("resumption", {}).get("token")]
    return [json.dumps(token) for token in tokens if token]


class Provider:
    """Answers each request with the next of its script: a list of pieces, a `Raw`, or a function of the request."""

    def __init__(self, tls=None):
        self.script = collections.deque()
        self.requests = []
        # Whatever it had to refuse. A test that expects a refusal takes it out.
        self.faults = []
        # A request for which this is true gets a fixed text, and is neither checked nor listed.
        self.is_aside = lambda request: False
        # It gives a `Raw` for a request whose credentials are not accepted, which is then not listed.
        self.authorize = lambda request: None
        # The last history of each conversation, by its first entry.
        self.sent = {}
        # Whether the model's own answer has to come back whole too, as it does from a faithful agent.
        self.expects_answers = True
        # Added to the usage that it reports, so that an agent takes its context for full.
        self.extra_tokens = 0
        self.stored = {}
        self.used_tokens = set()
        self.numbers = itertools.count(1)
        self.lock = threading.Lock()
        self.server = Server(("127.0.0.1", 0), Handler)
        self.server.provider = self
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.port = self.server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def says(self, *responses):
        self.script.extend(responses)

    def forget(self):
        """For an agent that rewrites its history on purpose, as when it forks or compacts."""
        self.sent.clear()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def respond(self, request):
        if refusal := self.authorize(request):
            return refusal
        api = next(
            (
                api
                for api in apis.ALL + apis.CLOUDS
                if request.method == "POST" and api.serves(request.path.split("?")[0])
            ),
            None,
        )
        if self.is_aside(request):
            return self.write(api, request, [Text("An aside")]) if api else Raw(b"{}", content_type="application/json")
        self.requests.append(request)
        if self.script and isinstance(self.script[0], Raw):
            return self.script.popleft()
        try:
            require(api, f"no such route: {request.method} {request.path}")
            self.check(api, request)
            require(self.script, "the script has ended")
        except Refused as refusal:
            self.faults.append(str(refusal))
            return Raw(json.dumps((api or apis.CHAT).error(str(refusal))).encode(), 400, "application/json")
        response = self.script.popleft()
        response = response(request) if callable(response) else response
        return response if isinstance(response, Raw) else self.write(api, request, response)

    def check(self, api, request):
        follows = api.follows(request.body)
        require(follows is None or follows in self.stored or "conversation" in request.body, f"{follows} is not found")
        for token in one_time_tokens(request.body):
            require(token not in self.used_tokens, f"the token {token} has been used, or is for another request")
            self.used_tokens.add(token)
        request.entries = entries = api.entries(request.body, self.stored.get(follows, []))
        waiting, previous = [], None
        for entry in entries:
            if isinstance(entry, Result):
                require(entry.id in waiting, f"No tool call found for the result {entry.id}")
                waiting.remove(entry.id)
            else:
                is_same_message = not isinstance(entry, Prompt) and not isinstance(previous, Result)
                require(not waiting or is_same_message, f"No tool output found for {waiting}")
                waiting += [entry.id] if isinstance(entry, Call) else []
            previous = entry
        require(not waiting, f"No tool output found for {waiting}")
        before = self.sent.get(repr(entries[0]), [])
        changed = next(((old, new) for old, new in itertools.zip_longest(before, entries) if old and old != new), None)
        require(not changed, f"the history has changed: {changed}")
        self.sent[repr(entries[0])] = entries

    def write(self, api, request, pieces):
        id, history, written = f"resp_{next(self.numbers)}", list(request.entries), []
        for piece in pieces:
            if isinstance(piece, Call):
                number = str(sum(isinstance(entry, Call) for entry in history))
                piece = dataclasses.replace(
                    piece, id=number if api is apis.GEMINI else piece.id or f"call_{next(self.numbers)}"
                )
                history.append(dataclasses.replace(piece, input=parsed(piece.arguments)))
            elif isinstance(piece, Think):
                piece = Think(
                    piece.text,
                    api.signature([*(entry for entry in history if not isinstance(entry, Think)), piece.text]),
                )
                history.append(piece)
            elif isinstance(piece, Text):
                history.append(piece)
            written.append(piece)
        self.stored[request.body.get("conversation") or id] = history
        if self.expects_answers and request.entries:
            self.sent[repr(history[0])] = history
        tokens = 100 + len(self.requests) + self.extra_tokens
        head = Head(
            id,
            request.body.get("model") or model_in(request.path) or model_on_vertex(request.path) or "m",
            tokens,
            "safeguards" in request.body,
        )
        if api.is_streamed(request.path, request.body):
            return Raw(list(api.stream(head, written)))
        pauses = [piece for piece in written if isinstance(piece, Pause)]
        return Raw([*pauses, json.dumps(api.whole(head, written)).encode()], content_type="application/json")


def as_bedrock_sends(request, response):
    """Events become binary frames, and a refusal gets its type."""
    if response.status == 400:
        return dataclasses.replace(response, headers={"x-amzn-errortype": "ValidationException"} | response.headers)
    if response.content_type != "text/event-stream" or not request.path.endswith("-stream"):
        return response
    parts = [response.body] if isinstance(response.body, bytes) else response.body
    frames = eventstream.framed(parts, in_chunks=request.path.endswith("-response-stream"))
    return dataclasses.replace(response, body=list(frames), content_type=eventstream.CONTENT_TYPE)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            self.provider.faults.append(repr(sys.exception()))
            super().handle_error(request, client_address)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        provider = self.server.provider
        request = Request(
            self.command, self.path, {key.lower(): value for key, value in self.headers.items()}, self.read_body()
        )
        request.connection = self.client_address
        with provider.lock:
            response = provider.respond(request)
        response = as_bedrock_sends(request, response) if model_in(request.path) else response
        self.send_response(response.status)
        for key, value in {
            "content-type": response.content_type,
            "transfer-encoding": "chunked",
            **response.headers,
        }.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        parts = [response.body] if isinstance(response.body, bytes) else response.body
        request.answer = b"".join(part for part in parts if isinstance(part, bytes))
        for part in parts:
            if isinstance(part, Pause):
                self.pause(part)
            elif part:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        if response.broken:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_HEAD = do_DELETE = do_PATCH = serve

    def read_body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = iter(lambda: self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2], b"")
        return b"".join(chunks)

    def pause(self, pause):
        woken, waker = socket.socketpair()

        def wake():
            pause.resume.wait(PATIENCE)
            with contextlib.suppress(OSError), waker:
                waker.send(b".")

        threading.Thread(target=wake, daemon=True).start()
        pause.reached.set()
        with woken:
            if self.connection in select.select([self.connection, woken], [], [])[0]:
                pause.hung_up.set()

    def log_message(self, *arguments):
        pass
